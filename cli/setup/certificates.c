#include "cli/setup/certificates.h"

#include <openssl/pem.h>
#include <openssl/x509v3.h>

#include "common/file.h"
#include "common/memory.h"
#include "common/net/tls/context.h"

#define SERIAL_BITS 127
/* A machine whose clock is behind must accept a new certificate too. */
#define BACKDATED_DAYS 1

/* The subject has no common name, since etcd refuses a client with one once it has users. */
static bool begin(struct tls_identity *made, const char *name, const struct tls_identity *issuer)
{
    made->key = EVP_EC_gen("P-256");
    X509 *own = made->certificate = X509_new();
    BIGNUM *serial = BN_new();
    bool ok = made->key && own && serial && X509_set_version(own, X509_VERSION_3) &&
              BN_rand(serial, SERIAL_BITS, BN_RAND_TOP_ONE, BN_RAND_BOTTOM_ANY) &&
              BN_to_ASN1_INTEGER(serial, X509_get_serialNumber(own)) &&
              X509_time_adj_ex(X509_getm_notBefore(own), -BACKDATED_DAYS, 0, NULL) &&
              X509_time_adj_ex(X509_getm_notAfter(own), CERTIFICATE_YEARS * 365, 0, NULL) &&
              X509_NAME_add_entry_by_txt(X509_get_subject_name(own), "O", MBSTRING_ASC,
                                         (const unsigned char *)name, -1, -1, 0) &&
              X509_set_issuer_name(own, X509_get_subject_name(issuer->certificate)) &&
              X509_set_pubkey(own, made->key);
    BN_free(serial);
    return ok;
}

static bool extend(struct tls_identity *made, const struct tls_identity *issuer, int kind,
                   const char *value)
{
    X509V3_CTX context = {0};
    X509V3_set_ctx(&context, issuer->certificate, made->certificate, NULL, NULL, 0);
    X509_EXTENSION *extension = X509V3_EXT_nconf_nid(NULL, &context, kind, value);
    bool ok = extension && X509_add_ext(made->certificate, extension, -1);
    X509_EXTENSION_free(extension);
    return ok;
}

static bool sign(struct tls_identity *made, const struct tls_identity *issuer)
{
    return extend(made, issuer, NID_subject_key_identifier, "hash") &&
           extend(made, issuer, NID_authority_key_identifier, "keyid:always") &&
           X509_sign(made->certificate, issuer->key, EVP_sha256());
}

bool authority_new(const char *name, struct tls_identity *out, struct error *err)
{
    bool ok = begin(out, name, out) &&
              extend(out, out, NID_basic_constraints, "critical,CA:TRUE,pathlen:0") &&
              extend(out, out, NID_key_usage, "critical,keyCertSign,cRLSign") && sign(out, out);
    return ok || error_set(err, "cannot make an authority: %s", tls_take_reason());
}

bool authority_issue(const struct tls_identity *authority, const char *name,
                     const char *alternative_names, struct tls_identity *out, struct error *err)
{
    /* etcd's HTTP gateway dials its own server with the server's certificate, so that one needs
     * clientAuth too. */
    bool ok = begin(out, name, authority) &&
              extend(out, authority, NID_basic_constraints, "critical,CA:FALSE") &&
              extend(out, authority, NID_key_usage, "critical,digitalSignature") &&
              extend(out, authority, NID_ext_key_usage, "serverAuth,clientAuth") &&
              extend(out, authority, NID_subject_alt_name, alternative_names) &&
              sign(out, authority);
    return ok || error_set(err, "cannot make a certificate for %s: %s", alternative_names,
                           tls_take_reason());
}

void identity_free(struct tls_identity *identity)
{
    X509_free(identity->certificate);
    EVP_PKEY_free(identity->key);
}

/* Frees the text. */
static bool save(BIO *text, const char *folder, const char *name, const char *ending,
                 struct error *err)
{
    char *data = NULL, *path = text_format("%s/%s.%s", folder, name, ending);
    size_t size = (size_t)BIO_get_mem_data(text, &data);
    bool ok = file_replace(path, (struct bytes){(const uint8_t *)data, size}, err);
    free(path);
    BIO_free(text);
    return ok;
}

bool identity_save_certificate(const struct tls_identity *identity, const char *folder,
                               const char *name, struct error *err)
{
    BIO *text = BIO_new(BIO_s_mem());
    INVARIANT(text && PEM_write_bio_X509(text, identity->certificate));
    return save(text, folder, name, "pem", err);
}

bool identity_save(const struct tls_identity *identity, const char *folder, const char *name,
                   struct error *err)
{
    BIO *text = BIO_new(BIO_s_mem());
    INVARIANT(text && PEM_write_bio_PrivateKey(text, identity->key, NULL, NULL, 0, NULL, NULL));
    return save(text, folder, name, "key", err) &&
           identity_save_certificate(identity, folder, name, err);
}
