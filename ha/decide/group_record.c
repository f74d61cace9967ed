#include "ha/decide/group_record.h"

#include <inttypes.h>

#include "common/pack.h"

#define FORMAT_VERSION 1

const struct member *group_record_member(const struct group_record *record, uint64_t node_id)
{
    for (size_t i = 0; i < record->member_count; i++)
        if (record->members[i].node_id == node_id)
            return &record->members[i];
    return NULL;
}

static void pack_member(struct buffer *out, const struct member *member)
{
    pack_map(out, 4);
    pack_unsigned_field(out, "nodeId", member->node_id);
    pack_unsigned_field(out, "incarnation", member->incarnation);
    pack_text_field(out, "address", bytes_of(member->address));
    pack_text_field(out, "haAddress", bytes_of(member->ha_address));
}

void group_record_encode(const struct group_record *record, struct buffer *out)
{
    pack_map(out, 11);
    pack_unsigned_field(out, "format", FORMAT_VERSION);
    pack_unsigned_field(out, "version", record->version);
    pack_unsigned_field(out, "opId", record->op_id);
    pack_unsigned_field(out, "groupId", record->group_id);
    pack_unsigned_field(out, "epoch", record->epoch);
    pack_unsigned_field(out, "lossyEpoch", record->lossy_epoch);
    pack_unsigned_field(out, "masterId", record->master_id);
    pack_unsigned_field(out, "bootNonce", record->boot_nonce);
    pack_unsigned_field(out, "minInSync", record->min_in_sync);
    pack_bool_field(out, "syncFlush", record->sync_flush);
    pack_text(out, BYTES("members"));
    pack_array(out, record->member_count);
    for (size_t i = 0; i < record->member_count; i++)
        pack_member(out, &record->members[i]);
}

void applicant_encode(const struct applicant *applicant, struct buffer *out)
{
    pack_map(out, 8);
    pack_unsigned_field(out, "format", FORMAT_VERSION);
    pack_text(out, BYTES("member"));
    pack_member(out, &applicant->member);
    pack_unsigned_field(out, "groupId", applicant->group_id);
    pack_unsigned_field(out, "term", applicant->promised.term);
    pack_unsigned_field(out, "starts", applicant->promised.starts);
    pack_unsigned_field(out, "epochId", applicant->promised.id);
    pack_bool_field(out, "led", applicant->led);
    pack_unsigned_field(out, "logEnd", applicant->log_end);
}

static bool read_number(const msgpack_object *map, const char *key, int64_t least, uint64_t *out,
                        struct error *err)
{
    int64_t value = packed_int_field(map, key, -1);
    if (value < least)
        return error_set(err, "%s is missing or below %" PRId64, key, least);
    *out = (uint64_t)value;
    return true;
}

static bool read_address(const msgpack_object *map, const char *key, char out[HA_ADDRESS_BYTES],
                         struct error *err)
{
    struct bytes text = packed_bytes_field(map, key);
    if (text.size == 0 || text.size >= HA_ADDRESS_BYTES || memchr(text.data, 0, text.size))
        return error_set(err, "%s is not a text of 1 to %d bytes", key, HA_ADDRESS_BYTES - 1);
    memcpy(out, text.data, text.size);
    out[text.size] = '\0';
    return true;
}

static bool read_member(const msgpack_object *map, struct member *member, struct error *err)
{
    return read_number(map, "nodeId", 1, &member->node_id, err) &&
           read_number(map, "incarnation", 1, &member->incarnation, err) &&
           read_address(map, "address", member->address, err) &&
           read_address(map, "haAddress", member->ha_address, err);
}

static bool read_format(const msgpack_object *map, struct error *err)
{
    uint64_t format = 0;
    if (!read_number(map, "format", 1, &format, err))
        return false;
    return packed_check_format(map, "format", FORMAT_VERSION, err) ||
           error_set(err, "its format is %" PRIu64 ", and this release reads up to %d", format,
                     FORMAT_VERSION);
}

static bool read_members(const msgpack_object *array, struct group_record *record,
                         struct error *err)
{
    size_t count = packed_count(array);
    if (count > HA_MAX_MEMBERS)
        return error_set(err, "it has %zu members, and the limit is %d", count, HA_MAX_MEMBERS);
    for (size_t i = 0; i < count; i++) {
        if (!read_member(packed_item(array, i), &record->members[i], err))
            return false;
        if (group_record_member(record, record->members[i].node_id))
            return error_set(err, "it names a member twice");
        record->member_count++;
    }
    return group_record_member(record, record->master_id) ||
           error_set(err, "its master is not a member");
}

static bool read_record(const msgpack_object *map, struct group_record *record, struct error *err)
{
    uint64_t min_in_sync = 0;
    if (!read_format(map, err) || !read_number(map, "version", 1, &record->version, err) ||
        !read_number(map, "opId", 0, &record->op_id, err) ||
        !read_number(map, "groupId", 1, &record->group_id, err) ||
        !read_number(map, "epoch", 1, &record->epoch, err) ||
        !read_number(map, "lossyEpoch", 0, &record->lossy_epoch, err) ||
        !read_number(map, "masterId", 1, &record->master_id, err) ||
        !read_number(map, "bootNonce", 1, &record->boot_nonce, err) ||
        !read_number(map, "minInSync", 1, &min_in_sync, err))
        return false;
    if (min_in_sync > HA_MAX_MEMBERS)
        return error_set(err, "minInSync is above %d", HA_MAX_MEMBERS);
    record->min_in_sync = (uint32_t)min_in_sync;
    record->sync_flush = packed_bool_field(map, "syncFlush", true);
    return read_members(packed_field(map, "members"), record, err);
}

bool group_record_decode(struct bytes input, struct group_record *record, struct error *err)
{
    *record = (struct group_record){0};
    msgpack_unpacked unpacked;
    bool ok = unpack(input, &unpacked, err);
    if (ok) {
        ok = read_record(&unpacked.data, record, err);
        msgpack_unpacked_destroy(&unpacked);
    }
    return ok || error_context(err, "cannot read the group's record");
}

static bool read_applicant(const msgpack_object *map, struct applicant *applicant,
                           struct error *err)
{
    applicant->led = packed_bool_field(map, "led", false);
    return read_format(map, err) &&
           read_member(packed_field(map, "member"), &applicant->member, err) &&
           read_number(map, "groupId", 0, &applicant->group_id, err) &&
           read_number(map, "term", 0, &applicant->promised.term, err) &&
           read_number(map, "starts", 0, &applicant->promised.starts, err) &&
           read_number(map, "epochId", 0, &applicant->promised.id, err) &&
           read_number(map, "logEnd", 0, &applicant->log_end, err);
}

bool applicant_decode(struct bytes input, struct applicant *applicant, struct error *err)
{
    *applicant = (struct applicant){0};
    msgpack_unpacked unpacked;
    bool ok = unpack(input, &unpacked, err);
    if (ok) {
        ok = read_applicant(&unpacked.data, applicant, err);
        msgpack_unpacked_destroy(&unpacked);
    }
    return ok || error_context(err, "cannot read a node's description");
}
