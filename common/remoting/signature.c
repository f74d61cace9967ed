#include "common/remoting/signature.h"

#include "common/remoting/origin.h"

/* A call into OpenSSL costs more than copying a field, so small pieces go in together. */
#define GATHER_BYTES 1024

/* Fields that a seal may leave out. */
enum field_kind {
    FIELD_SIGNATURE = 1,
    FIELD_PROOF = 2,
    FIELD_FORWARDING = 4,
    FIELD_ZONE = 8,     /* Java adds these after it has signed. */
    FIELD_OPTIONAL = 16 /* Some clients sign these, and some do not. */
};
#define NEVER_SIGNED (FIELD_SIGNATURE | FIELD_PROOF | FIELD_FORWARDING)

struct ordered_fields {
    const struct field *items[SIGNED_MAX_FIELDS];
    size_t count;
    unsigned kinds_seen;
    bool ambiguous;
};

static unsigned kind_of(struct bytes key)
{
    if (key.size < BYTES(FORWARDER_FIELD).size)
        return 0;
    if (bytes_equal(key, BYTES(SIGNATURE_FIELD)))
        return FIELD_SIGNATURE;
    if (bytes_equal(key, BYTES(FORWARDER_PROOF_FIELD)))
        return FIELD_PROOF;
    if (bytes_equal(key, BYTES(FORWARDED_FOR)) || bytes_equal(key, BYTES(FORWARD_ID)) ||
        bytes_equal(key, BYTES(FORWARDER_FIELD)))
        return FIELD_FORWARDING;
    if (bytes_equal(key, BYTES("__ZONE_NAME")) || bytes_equal(key, BYTES("__ZONE_MODE")))
        return FIELD_ZONE;
    if (bytes_equal(key, BYTES("SecurityToken")) || bytes_equal(key, BYTES("_UNIQUE_KEY_QUERY")))
        return FIELD_OPTIONAL;
    return 0;
}

static int compare_keys(struct bytes a, struct bytes b)
{
    for (size_t i = 0; i < a.size && i < b.size; i++)
        if (a.data[i] != b.data[i])
            return a.data[i] - b.data[i];
    return (a.size > b.size) - (a.size < b.size);
}

/* Java's binary header has every field twice once it is signed. A repeat counts once. */
static void order_fields(const struct frame *frame, struct ordered_fields *out)
{
    INVARIANT(frame->field_count <= SIGNED_MAX_FIELDS);
    out->count = 0;
    out->kinds_seen = 0;
    out->ambiguous = false;
    for (size_t i = 0; i < frame->field_count; i++) {
        const struct field *field = &frame->fields[i];
        size_t at = out->count;
        int order = -1;
        while (at > 0 && (order = compare_keys(out->items[at - 1]->key, field->key)) > 0)
            at--;
        if (order == 0) {
            out->ambiguous |= !bytes_equal(out->items[at - 1]->value, field->value);
            continue;
        }
        for (size_t to = out->count++; to > at; to--)
            out->items[to] = out->items[to - 1];
        out->items[at] = field;
        out->kinds_seen |= kind_of(field->key);
    }
}

static struct seal sign(struct signer *signer, const struct ordered_fields *fields,
                        unsigned left_out, struct bytes body)
{
    EVP_MAC_CTX *mac = seal_begin_signature(signer);
    uint8_t gathered[GATHER_BYTES];
    size_t size = 0;
    for (size_t i = 0; i < fields->count; i++) {
        struct bytes value = fields->items[i]->value;
        if (value.size == 0 || kind_of(fields->items[i]->key) & left_out)
            continue;
        if (value.size <= sizeof gathered - size) {
            memcpy(gathered + size, value.data, value.size);
            size += value.size;
        } else {
            seal_add(mac, (struct bytes){gathered, size});
            seal_add(mac, value);
            size = 0;
        }
    }
    seal_add(mac, (struct bytes){gathered, size});
    return seal_end(mac, body);
}

struct seal frame_signature(struct signer *signer, const struct frame *frame)
{
    struct ordered_fields fields;
    order_fields(frame, &fields);
    return sign(signer, &fields, NEVER_SIGNED, frame->body);
}

bool frame_is_signed_by(struct signer *signer, const struct frame *frame)
{
    static const unsigned ways[] = {0, FIELD_ZONE, FIELD_OPTIONAL};
    struct bytes given = frame_field(frame, SIGNATURE_FIELD);
    struct ordered_fields fields;
    order_fields(frame, &fields);
    for (size_t i = 0; i < COUNT_OF(ways) && given.size > 0 && !fields.ambiguous; i++) {
        if (ways[i] && !(fields.kinds_seen & ways[i]))
            continue;
        struct seal seal = sign(signer, &fields, NEVER_SIGNED | ways[i], frame->body);
        if (secrets_equal(seal_bytes(&seal), given))
            return true;
    }
    return false;
}

bool frame_is_ambiguous(const struct frame *frame)
{
    struct ordered_fields fields;
    order_fields(frame, &fields);
    return fields.ambiguous;
}

struct seal frame_forwarding_proof(struct signer *signer, const struct frame *frame)
{
    struct ordered_fields fields;
    order_fields(frame, &fields);
    EVP_MAC_CTX *mac = seal_begin_proof(signer, "forwarding");
    uint8_t code[4];
    store_be32(code, (uint32_t)frame->code);
    seal_add(mac, (struct bytes){code, sizeof code});
    seal_add_counted(mac, frame->body);
    for (size_t i = 0; i < fields.count; i++) {
        const struct field *field = fields.items[i];
        /* A binary header cannot carry what is empty. */
        if (field->key.size == 0 || field->value.size == 0 || kind_of(field->key) == FIELD_PROOF)
            continue;
        seal_add_counted(mac, field->key);
        seal_add_counted(mac, field->value);
    }
    return seal_end(mac, NO_BYTES);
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
