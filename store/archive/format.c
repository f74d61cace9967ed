#include "store/archive/format.h"

#include <inttypes.h>
#include <libdeflate.h>
#include <stdio.h>
#include <stdlib.h>

void object_name(const struct object_id *id, char out[OBJECT_NAME_BYTES])
{
    (void)snprintf(out, OBJECT_NAME_BYTES,
                   "%020" PRIu64 "-%020" PRIu64 "-%016" PRIx64 "-%010" PRIu32 ".gar", id->log_first,
                   id->log_end, id->attempt, id->period_s);
}

static uint64_t take_number(const char **at, int base)
{
    char *end;
    uint64_t number = strtoull(*at, &end, base);
    *at = *end ? end + 1 : end;
    return number;
}

bool object_name_parse(const char *name, struct object_id *id)
{
    const char *at = name;
    *id = (struct object_id){0};
    id->log_first = take_number(&at, 10);
    id->log_end = take_number(&at, 10);
    id->attempt = take_number(&at, 16);
    id->period_s = (uint32_t)take_number(&at, 10);
    char written[OBJECT_NAME_BYTES];
    object_name(id, written);
    return strcmp(name, written) == 0 && id->log_first < id->log_end;
}

int object_id_compare(const struct object_id *a, const struct object_id *b)
{
    const uint64_t left[] = {a->log_first, a->log_end, a->attempt, a->period_s};
    const uint64_t right[] = {b->log_first, b->log_end, b->attempt, b->period_s};
    for (size_t i = 0; i < COUNT_OF(left); i++)
        if (left[i] != right[i])
            return left[i] < right[i] ? -1 : 1;
    return 0;
}

bool queue_name_take(struct bytes *rest, struct bytes *name)
{
    if (rest->size == 0 || rest->size < rest->data[0] + 5U)
        return false;
    *name = (struct bytes){rest->data, rest->data[0] + 5U};
    *rest = bytes_after(*rest, name->size);
    return true;
}

int row_key_compare(struct bytes a, struct bytes b)
{
    size_t common = MIN_OF(a.size, b.size);
    int order = common ? memcmp(a.data, b.data, common) : 0;
    return order ? order : (a.size > b.size) - (a.size < b.size);
}

static uint32_t checksum_more(uint32_t crc, struct bytes bytes)
{
    return bytes.size ? libdeflate_crc32(crc, bytes.data, bytes.size) : crc;
}

uint32_t object_key_hash(struct bytes topic, struct bytes key)
{
    return checksum_more(checksum_more(0, topic), key);
}

uint32_t block_checksum(const struct object_id *id, uint32_t number, uint32_t decoded_size,
                        struct bytes frame)
{
    uint8_t place[20];
    store_be64(place, id->attempt);
    store_be32(place + 8, id->period_s);
    store_be32(place + 12, number);
    store_be32(place + 16, decoded_size);
    return checksum_more(libdeflate_crc32(0, place, sizeof place), frame);
}
