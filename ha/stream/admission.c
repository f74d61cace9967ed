#include "ha/stream/admission.h"

#include <openssl/rand.h>

#include "common/auth/credentials.h"

static void put_frame(struct buffer *out, uint32_t kind, struct bytes payload)
{
    wire_put_header(out, &(struct wire_header){.kind = kind, .size = (uint32_t)payload.size});
    buffer_add(out, payload);
}

static void put_challenge(struct link_admission *admission, struct buffer *out)
{
    uint8_t *nonce = admission->nonces[admission->dialled];
    INVARIANT(RAND_bytes(nonce, ADMISSION_NONCE_BYTES) == 1);
    put_frame(out, FRAME_CHALLENGE, (struct bytes){nonce, ADMISSION_NONCE_BYTES});
}

static const char *side(bool dialled)
{
    return dialled ? "replication, dialling" : "replication, accepting";
}

static struct bytes both_nonces(const struct link_admission *admission)
{
    return (struct bytes){(const uint8_t *)admission->nonces, sizeof admission->nonces};
}

static void put_proof(const struct link_admission *admission, struct buffer *out)
{
    struct credentials own = {0};
    struct buffer payload = {0};
    if (credentials_refresh(&own)) {
        struct seal proof =
            signer_prove(own.signer, side(admission->dialled), both_nonces(admission));
        buffer_printf(&payload, "%.*s %s", BYTES_ARG(seal_bytes(&proof)), own.access_key);
    }
    put_frame(out, FRAME_PROOF, buffer_bytes(&payload));
    buffer_free(&payload);
    credentials_free(&own);
}

void admission_begin(struct link_admission *admission, struct buffer *out)
{
    if (!admission->dialled)
        return;
    struct credentials own = {0};
    if (credentials_refresh(&own) || access_is_on(admission->access))
        put_challenge(admission, out);
    else
        admission->step = ADMITTED;
    credentials_free(&own);
}

static bool turn_away(struct buffer *out, const char *why, struct error *err)
{
    put_frame(out, FRAME_TURNED_AWAY, NO_BYTES);
    return error_set(err, "access control is on, and %s", why);
}

bool admission_screen(struct link_admission *admission, uint32_t kind, struct buffer *out,
                      struct error *err)
{
    if (kind == FRAME_TURNED_AWAY)
        return error_set(err, "it refused this node's credentials; accessKey and secretKey must be "
                              "those of an admin account there, or if it has no accounts, its "
                              "trustedNetworks must list this machine");
    if (!admission->dialled && admission->step == AWAITS_CHALLENGE &&
        !access_admits_machine(admission->access, &admission->other_end, err)) {
        put_frame(out, FRAME_TURNED_AWAY, NO_BYTES);
        return false;
    }
    if (admission_takes(kind))
        return admission->step == (kind == FRAME_CHALLENGE ? AWAITS_CHALLENGE : AWAITS_PROOF) ||
               error_set(err, "it sent its credentials out of turn");
    if (admission->step == ADMITTED)
        return true;
    if (admission->dialled || admission->step == AWAITS_PROOF)
        return error_set(err, "it broke off the exchange of credentials");
    if (!access_accepts_proof(admission->access, &admission->other_end, NO_BYTES, "", NO_BYTES,
                              NO_BYTES))
        return turn_away(out, "it has no credentials", err);
    admission->step = ADMITTED;
    return true;
}

static bool take_challenge(struct link_admission *admission, struct bytes nonce, struct buffer *out,
                           struct error *err)
{
    if (nonce.size != ADMISSION_NONCE_BYTES)
        return error_set(err, "it sent a challenge of %zu bytes", nonce.size);
    memcpy(admission->nonces[!admission->dialled], nonce.data, nonce.size);
    if (admission->dialled)
        put_proof(admission, out);
    else
        put_challenge(admission, out);
    admission->step = AWAITS_PROOF;
    return true;
}

bool admission_take(struct link_admission *admission, uint32_t kind, struct bytes payload,
                    struct buffer *out, struct error *err)
{
    if (kind == FRAME_CHALLENGE)
        return take_challenge(admission, payload, out, err);
    struct bytes proof = NO_BYTES;
    bytes_split(&payload, ' ', &proof);
    if (!access_accepts_proof(admission->access, &admission->other_end, payload,
                              side(!admission->dialled), both_nonces(admission), proof))
        return turn_away(out, "it has no admin's accessKey and secretKey", err);
    if (!admission->dialled)
        put_proof(admission, out);
    admission->step = ADMITTED;
    return true;
}
