#include "ha/repair/request.h"

static const struct {
    const char *offset;
    const char *end;
    const char *store_ms;
    const char *fingerprint;
} anchor_keys[DISK_REPAIR_ANCHORS] = {
    {"nextOffset", "nextEnd", "nextTime", "nextFingerprint"},
    {"lastOffset", "lastEnd", "lastTime", "lastFingerprint"},
};

void records_request_encode(const struct disk_repair_request *request, const char *broker_name,
                            struct fields *fields)
{
    fields_add(fields, "brokerName", bytes_of(broker_name));
    fields_add_int(fields, "offset", (int64_t)request->offset);
    fields_add_int(fields, "end", (int64_t)request->end);
    for (size_t i = 0; i < DISK_REPAIR_ANCHORS; i++) {
        const struct log_anchor *anchor = &request->anchors[i];
        fields_add_int(fields, anchor_keys[i].offset, (int64_t)anchor->offset);
        fields_add_int(fields, anchor_keys[i].end, (int64_t)anchor->end);
        fields_add_int(fields, anchor_keys[i].store_ms, anchor->store_ms);
        fields_add_int(fields, anchor_keys[i].fingerprint, anchor->fingerprint);
    }
}

static uint64_t need_offset(struct field_reader *reader, const char *key)
{
    return (uint64_t)need_int(reader, key, 0, INT64_MAX);
}

struct bytes records_request_decode(struct field_reader *reader,
                                    struct disk_repair_request *request)
{
    request->offset = need_offset(reader, "offset");
    request->end = need_offset(reader, "end");
    for (size_t i = 0; i < DISK_REPAIR_ANCHORS; i++) {
        struct log_anchor *anchor = &request->anchors[i];
        anchor->offset = need_offset(reader, anchor_keys[i].offset);
        anchor->end = need_offset(reader, anchor_keys[i].end);
        anchor->store_ms = need_int(reader, anchor_keys[i].store_ms, INT64_MIN, INT64_MAX);
        anchor->fingerprint = (uint32_t)need_int(reader, anchor_keys[i].fingerprint, 0, UINT32_MAX);
    }
    return need_text(reader, "brokerName");
}
