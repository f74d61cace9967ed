#include "nameserver/records/presence.h"

#include "common/memory.h"
#include "common/pack.h"
#include "ha/nameserver_requests.h"

#define MAX_PRESENT_GROUPS 4096

struct presence_visit {
    struct applicant applicant;
    const void *connection; /* NULL marks a free place. */
    int64_t heard_ms;
};

struct visits {
    struct presence_visit nodes[MAX_APPLICANTS];
};

static bool is_recent(const struct presence_visit *visit, int64_t now_ms, int64_t within_ms)
{
    return visit->connection && now_ms - visit->heard_ms <= within_ms;
}

void presence_free(struct presence *presence)
{
    table_clear(&presence->groups, free);
}

void presence_note(struct presence *presence, struct bytes group, const struct applicant *applicant,
                   const void *connection, int64_t now_ms)
{
    struct visits *visits = table_get(&presence->groups, group);
    if (!visits) {
        if (presence->groups.count == MAX_PRESENT_GROUPS)
            return;
        visits = NEW(struct visits);
        table_put(&presence->groups, group, visits);
    }
    /* A wiped node comes back at its old address under a new id, and must not count twice. */
    struct presence_visit *place = &visits->nodes[0];
    for (struct presence_visit *visit = visits->nodes; visit < visits->nodes + MAX_APPLICANTS;
         visit++) {
        const struct member *member = &visit->applicant.member;
        if (member->node_id == applicant->member.node_id ||
            strcmp(member->address, applicant->member.address) == 0)
            *visit = (struct presence_visit){0};
        if (visit->heard_ms < place->heard_ms)
            place = visit;
    }
    *place = (struct presence_visit){*applicant, connection, now_ms};
}

void presence_forget(struct presence *presence, const void *connection, int64_t now_ms)
{
    TABLE_FOREACH (entry, &presence->groups) {
        struct visits *visits = entry.value;
        size_t left = 0;
        for (struct presence_visit *visit = visits->nodes; visit < visits->nodes + MAX_APPLICANTS;
             visit++) {
            if (visit->connection != connection && is_recent(visit, now_ms, APPLICANT_HEARD_MS))
                left++;
            else if (visit->connection)
                *visit = (struct presence_visit){0};
        }
        if (left == 0)
            free(table_remove(&presence->groups, entry.key));
    }
}

bool presence_hears(const struct presence *presence, struct bytes group,
                    const struct member *member, int64_t now_ms)
{
    const struct visits *visits = table_get(&presence->groups, group);
    for (size_t i = 0; visits && i < MAX_APPLICANTS; i++) {
        const struct member *visitor = &visits->nodes[i].applicant.member;
        if (visitor->node_id == member->node_id && visitor->incarnation == member->incarnation)
            return is_recent(&visits->nodes[i], now_ms, MASTER_HEARD_MS);
    }
    return false;
}

void presence_pack(const struct presence *presence, struct bytes group, int64_t now_ms,
                   struct buffer *out)
{
    const struct visits *visits = table_get(&presence->groups, group);
    const struct applicant *recent[MAX_APPLICANTS];
    size_t count = 0;
    for (size_t i = 0; visits && i < MAX_APPLICANTS; i++)
        if (is_recent(&visits->nodes[i], now_ms, APPLICANT_HEARD_MS))
            recent[count++] = &visits->nodes[i].applicant;

    pack_array(out, count);
    struct buffer encoded = {0};
    for (size_t i = 0; i < count; i++) {
        encoded.size = 0;
        applicant_encode(recent[i], &encoded);
        pack_binary(out, buffer_bytes(&encoded));
    }
    buffer_free(&encoded);
}
