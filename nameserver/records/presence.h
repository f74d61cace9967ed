/* nameserver/records/presence.h: the nodes that have lately read their group's record here. A
 * zeroed one is ready. */
#pragma once

#include "common/table.h"
#include "ha/decide/group_record.h"

struct presence {
    struct table groups;
};

void presence_free(struct presence *presence);
/* connection is only ever compared. */
void presence_note(struct presence *presence, struct bytes group, const struct applicant *applicant,
                   const void *connection, int64_t now_ms);
/* Forgets the nodes on that connection, which may be NULL, and those not heard for long. */
void presence_forget(struct presence *presence, const void *connection, int64_t now_ms);
bool presence_hears(const struct presence *presence, struct bytes group,
                    const struct member *member, int64_t now_ms);
/* Writes a msgpack array of the group's encoded applicants. */
void presence_pack(const struct presence *presence, struct bytes group, int64_t now_ms,
                   struct buffer *out);
