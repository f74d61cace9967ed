#include "common/auth/dated_signature.h"

#include <openssl/crypto.h>
#include <openssl/evp.h>

#include "common/auth/state.h"
#include "common/net/tls/tls.h"

#define SHA1_BYTES 20

/* A remoting signature is the same HMAC over other text, and must not pass for one of these. */
static bool is_date(struct bytes text)
{
    static const char allowed[] = "0123456789TZ:+-.";
    for (size_t i = 0; i < text.size; i++)
        if (!memchr(allowed, text.data[i], sizeof allowed - 1))
            return false;
    return text.size >= sizeof "20260101T000000" - 1 && text.size <= 40 &&
           memchr(text.data, 'T', text.size);
}

static bool is_signed_by(const struct account *account, const struct dated_signature *signature)
{
    uint8_t digest[SHA1_BYTES];
    if (signature->hex.size != 2 * sizeof digest || !is_date(signature->date))
        return false;
    for (size_t i = 0; i < sizeof digest; i++) {
        int high = OPENSSL_hexchar2int(signature->hex.data[2 * i]);
        int low = OPENSSL_hexchar2int(signature->hex.data[2 * i + 1]);
        if (high < 0 || low < 0)
            return false;
        digest[i] = (uint8_t)(high << 4 | low);
    }
    struct seal given;
    given.size = (size_t)EVP_EncodeBlock(given.text, digest, sizeof digest);
    struct seal expected = seal_end(seal_begin_signature(account->signer), signature->date);
    return secrets_equal(seal_bytes(&expected), seal_bytes(&given));
}

static bool authenticate(struct access *access, const struct signed_caller *caller,
                         struct bytes *name, struct error *why)
{
    struct bytes key = caller->signature.access_key;
    if (address_list_has(&access->rules.trusted, caller->from) ||
        (caller->asks_for_route && access->settings->anonymous_routes))
        return true;
    if (key.size == 0)
        return error_set(why, UNSIGNED_REFUSAL);
    const struct account *account = access_find(access, key);
    struct secret_check check = {account, caller->from, caller->login};
    if (!account ||
        !(address_list_has(&account->trusted, caller->from) ||
          (access_may_check(access, check) &&
           access_note_result(access, check, is_signed_by(account, &caller->signature)))))
        return error_set(why, WRONG_SECRET_REFUSAL);
    *name = key;
    return true;
}

static bool is_trusted(const struct access *access, const struct signed_caller *caller,
                       struct error *why)
{
    if (!caller->login->is_trusted)
        caller->login->is_trusted =
            !access || tls_requires_certificates() || access_trusts(access, caller->from, why);
    return caller->login->is_trusted;
}

bool access_admits_signed(struct access *access, const struct signed_caller *caller,
                          struct bytes *account, struct error *why)
{
    if (access_is_on(access) ? authenticate(access, caller, account, why)
                             : is_trusted(access, caller, why))
        return true;
    access_note_refusal(access, caller->what, caller->from, why->text);
    return false;
}
