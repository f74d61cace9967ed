/* Who is calling, by the header
 * "authorization: MQv2-HMAC-SHA1 Credential=KEY, SignedHeaders=x-mq-date-time, Signature=HEX". */
#include "common/auth/dated_signature.h"
#include "common/grpc/peer.h"

static struct dated_signature read_signature(const struct grpc_call *call)
{
    struct dated_signature signature = {.date = call->date};
    struct bytes rest = call->authorization;
    struct bytes scheme = NO_BYTES;
    if (!bytes_split(&rest, ' ', &scheme) || !bytes_equal(scheme, BYTES("MQv2-HMAC-SHA1")))
        return signature;
    for (struct bytes value; bytes_split(&rest, ',', &value);) {
        struct bytes key = NO_BYTES;
        value = bytes_trim(value);
        bytes_split(&value, '=', &key);
        /* Go's and C++'s SDKs add "/region/service" to the key. */
        if (bytes_equal(key, BYTES("Credential")))
            bytes_split(&value, '/', &signature.access_key);
        else if (bytes_equal(key, BYTES("Signature")))
            signature.hex = value;
    }
    return signature;
}

bool grpc_gate_admits(struct access *access, struct peer_login *login, struct grpc_call *call)
{
    struct signed_caller caller = {.from = &call->origin,
                                   .login = login,
                                   .what = call->method->name,
                                   .asks_for_route = call->method->id == GRPC_QUERY_ROUTE};
    if (access_is_on(access))
        caller.signature = read_signature(call);
    struct error why;
    if (!access_admits_signed(access, &caller, &call->account, &why)) {
        grpc_refuse(call, access_is_on(access) ? CODE_UNAUTHORIZED : CODE_FORBIDDEN,
                    "no permission: %s", why.text);
        return false;
    }
    if (call->client_id.size > 0)
        return true;
    grpc_refuse(call, CODE_CLIENT_ID_REQUIRED, "the header x-mq-client-id is missing");
    return false;
}
