#include "common/remoting/credentials.h"

#include <pthread.h>
#include <stdatomic.h>

#include "common/memory.h"
#include "common/remoting/origin.h"

static struct {
    pthread_mutex_t lock;
    _Atomic uint64_t generation;
    struct buffer access_key;
    struct buffer secret_key;
} process = {.lock = PTHREAD_MUTEX_INITIALIZER};

void credentials_set(struct bytes access_key, struct bytes secret_key)
{
    pthread_mutex_lock(&process.lock);
    process.access_key.size = 0;
    process.secret_key.size = 0;
    buffer_add(&process.access_key, access_key);
    buffer_add(&process.secret_key, secret_key);
    process.generation++;
    pthread_mutex_unlock(&process.lock);
}

bool credentials_refresh(struct credentials *credentials)
{
    if (credentials->generation != process.generation) {
        credentials_free(credentials);
        pthread_mutex_lock(&process.lock);
        credentials->generation = process.generation;
        if (process.access_key.size > 0 && process.secret_key.size > 0) {
            credentials->access_key = bytes_duplicate(buffer_bytes(&process.access_key));
            credentials->signer = signer_new(buffer_bytes(&process.secret_key));
        }
        pthread_mutex_unlock(&process.lock);
    }
    return credentials->signer != NULL;
}

void credentials_free(struct credentials *credentials)
{
    free(credentials->access_key);
    signer_free(credentials->signer);
    *credentials = (struct credentials){0};
}

const struct frame *credentials_sign(struct credentials *credentials, const struct frame *frame,
                                     struct signed_frame *room)
{
    if (!credentials_refresh(credentials))
        return frame;
    bool forwarded = frame_field(frame, FORWARDED_FOR).data != NULL;
    if (!forwarded && frame_field(frame, ACCESS_KEY_FIELD).data)
        return frame;
    INVARIANT(frame->field_count + 2 <= SIGNED_MAX_FIELDS);
    struct frame *copy = &room->frame;
    *copy = *frame;
    copy->fields = room->fields;
    for (size_t i = 0; i < frame->field_count; i++)
        copy->fields[i] = frame->fields[i];
    copy->fields[copy->field_count++] =
        (struct field){bytes_of(forwarded ? FORWARDER_FIELD : ACCESS_KEY_FIELD),
                       bytes_of(credentials->access_key)};
    room->seal = forwarded ? frame_forwarding_proof(credentials->signer, copy)
                           : frame_signature(credentials->signer, copy);
    copy->fields[copy->field_count++] = (struct field){
        bytes_of(forwarded ? FORWARDER_PROOF_FIELD : SIGNATURE_FIELD), seal_bytes(&room->seal)};
    return copy;
}
