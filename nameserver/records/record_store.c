#include "nameserver/records/record_store.h"

#include <stdio.h>

#include "common/random.h"

void store_id_new(char id[STORE_ID_BYTES])
{
    unsigned words[8];
    for (size_t i = 0; i < COUNT_OF(words); i++)
        words[i] = (uint16_t)random_id();
    (void)snprintf(id, STORE_ID_BYTES, "%04x%04x-%04x-4%03x-%04x-%04x%04x%04x", words[0], words[1],
                   words[2], words[3] & 0xfff, 0x8000 | (words[4] & 0x3fff), words[5], words[6],
                   words[7]);
}

bool record_call_is_for(const struct record_call *call, const char *store_id)
{
    return call->pinned_id.size == 0 || bytes_equal(call->pinned_id, bytes_of(store_id));
}

bool record_call_load(struct record_call *call, struct bytes encoded, struct error *err)
{
    call->found = encoded.data != NULL;
    return !call->found || group_record_decode(encoded, &call->record, err) ||
           error_context(err, "the stored record of %.*s", BYTES_ARG(call->group));
}

bool record_call_matches(const struct record_call *call)
{
    uint64_t stored_version = call->found ? call->record.version : 0;
    return call->wanted && record_call_is_for(call, call->store_id) &&
           call->wanted->version == stored_version + 1;
}
