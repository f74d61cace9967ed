/* store/index/record_keys.h: the keys by which a record can be looked up. */
#pragma once

#include "store/properties.h"
#include "store/read.h"

struct record_keys {
    struct bytes unique;
    struct bytes words;
};

static inline struct record_keys record_keys_of(const struct record *record)
{
    struct record_keys keys = {0};
    struct bytes rest = record->properties, name, value;
    if ((record->sys_flag & SYS_TRANSACTION_MASK) == SYS_TRANSACTION_ROLLBACK)
        return keys;
    while (properties_next(&rest, &name, &value)) {
        if (bytes_equal(name, BYTES("UNIQ_KEY")))
            keys.unique = value;
        else if (bytes_equal(name, BYTES("KEYS")))
            keys.words = value;
    }
    return keys;
}

static inline bool record_keys_next(struct record_keys *keys, struct bytes *key)
{
    *key = keys->unique;
    keys->unique = NO_BYTES;
    while (key->size == 0)
        if (keys->words.size == 0 || !bytes_split(&keys->words, ' ', key))
            return false;
    return true;
}

static inline bool key_query_matches(const struct key_query *query, const struct record *record)
{
    if (record->store_ms < query->begin_ms || record->store_ms > query->end_ms ||
        !bytes_equal(record->topic, query->topic))
        return false;
    struct record_keys keys = record_keys_of(record);
    struct bytes key;
    while (record_keys_next(&keys, &key))
        if (bytes_equal(key, query->key))
            return true;
    return false;
}
