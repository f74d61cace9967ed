#include "common/auth/credentials.h"

#include <pthread.h>
#include <stdatomic.h>

#include "common/memory.h"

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
