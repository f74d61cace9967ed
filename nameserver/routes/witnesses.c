#include "nameserver/routes/witnesses.h"

#include <inttypes.h>

#include "common/clock.h"
#include "common/memory.h"
#include "ha/nameserver_requests.h"

/* A busy master's end moves every second, and each save syncs the file. */
#define SAVE_EVERY_MS 2000
/* A node that is refused tries again several times a second. */
#define STRANGER_MS 3000

struct bytes witnesses_text(const struct registry *registry, struct bytes group)
{
    const struct known_group *known = known_group(&registry->known, group);
    return known && known->witness.size ? buffer_bytes(&known->witness) : BYTES("-");
}

const char *witnesses_stranger(const struct known_group *group)
{
    return group && steady_ms() - group->stranger_ms < STRANGER_MS ? group->stranger : NULL;
}

static void note_stranger(struct known_group *group, struct bytes address)
{
    free(group->stranger);
    group->stranger = bytes_duplicate(address);
    group->stranger_ms = steady_ms();
}

static enum testimony_verdict check_testimony(const struct witness *known,
                                              const struct witness *told, struct bytes address,
                                              bool as_master, struct error *why)
{
    enum testimony_verdict verdict = witness_judge(known, told, address, as_master);
    if (verdict == TESTIMONY_STALE)
        error_set(why,
                  "%.*s leads epoch %" PRIu64 ".%" PRIu64 ", and its group has reached %" PRIu64
                  ".%" PRIu64,
                  BYTES_ARG(address), told->epoch.term, told->epoch.starts, known->epoch.term,
                  known->epoch.starts);
    else if (verdict == TESTIMONY_FOREIGN)
        error_set(why,
                  "the log of %.*s is not that of the group with this brokerName; correct "
                  "brokerName or namesrvAddr, or if that group is gone, run gantry broker forget",
                  BYTES_ARG(address));
    return verdict;
}

bool witnesses_admit(const struct witnesses *witnesses, struct register_request *registration,
                     struct bytes testimony, struct error *why)
{
    struct witness known, told;
    if (!witness_decode(testimony, &told))
        return true;
    witness_decode(witnesses_text(witnesses->registry, registration->group), &known);
    bool as_master = registration->id == MASTER_ID;
    /* A slave's term may come from a copy that ran elsewhere, and must not keep the master out. */
    if (!as_master && !told.group_id)
        registration->term = MIN_OF(registration->term, (int64_t)known.epoch.term);
    enum testimony_verdict verdict =
        check_testimony(&known, &told, registration->address, as_master, why);
    if (verdict == TESTIMONY_FOREIGN)
        note_stranger(known_group(&witnesses->registry->known, registration->group),
                      registration->address);
    return verdict == TESTIMONY_ACCEPTED;
}

static void keep(struct witnesses *witnesses, struct bytes name, struct bytes testimony)
{
    struct known *all = &witnesses->registry->known;
    struct known_group *group = known_group(all, name);
    if (!group || bytes_equal(buffer_bytes(&group->witness), testimony))
        return;
    struct witness known, told;
    witness_decode(buffer_bytes(&group->witness), &known);
    witness_decode(testimony, &told);
    bool same_epoch = epoch_compare(known.epoch, told.epoch) == 0;
    /* Registrations and reports come by two connections, and may overtake each other. */
    if (same_epoch && witness_is_newer(&known, &told))
        return;
    buffer_free(&group->witness);
    buffer_add(&group->witness, testimony);
    if (same_epoch && known.fresh_end == told.fresh_end && known.copies == told.copies &&
        strcmp(known.replicas, told.replicas) == 0)
        table_put(&witnesses->unsaved, name, witnesses);
    else
        known_mark_changed(all, group);
}

void witnesses_note(struct witnesses *witnesses, const struct register_request *registration,
                    struct bytes testimony)
{
    struct known_group *group = known_group(&witnesses->registry->known, registration->group);
    struct witness known, told;
    bool testifies = witness_decode(testimony, &told);
    bool is_master = registration->id == MASTER_ID;
    /* Under a master that does not testify, what is known would soon be wrong. */
    if (is_master)
        keep(witnesses, registration->group, testifies ? testimony : BYTES(""));
    if (!group || !registration->has_lease)
        return;
    witness_decode(buffer_bytes(&group->witness), &known);
    group->is_verified |= is_master || (epoch_compare(known.epoch, told.epoch) == 0 &&
                                        known.deletion.end >= told.deletion.end);
}

void witnesses_add_fields(const struct registry *registry, struct bytes group,
                          struct fields *fields)
{
    const struct known_group *known = known_group(&registry->known, group);
    fields_add(fields, FIELD_WITNESS, witnesses_text(registry, group));
    if (!known || !known->is_verified)
        fields_add(fields, FIELD_UNVERIFIED, BYTES("true"));
}

bool witnesses_disown_record(const struct registry *registry, struct bytes group,
                             const struct member *master)
{
    struct witness known;
    return witness_decode(witnesses_text(registry, group), &known) && !known.group_id &&
           !witness_names(&known, bytes_of(master->address));
}

static void handle_testify(void *module, struct request *request)
{
    struct witnesses *witnesses = module;
    struct field_reader reader = {&request->frame};
    struct bytes name = need_text(&reader, "brokerName");
    struct bytes address = need_text(&reader, "brokerAddr");
    struct bytes testimony = need_text(&reader, FIELD_WITNESS);
    if (reply_if_bad_fields(request, &reader))
        return;
    const struct registered_broker *broker =
        group_broker(registry_group(witnesses->registry, name), address);
    struct witness known, told;
    struct error why;
    witness_decode(witnesses_text(witnesses->registry, name), &known);
    if (!witness_decode(testimony, &told)) {
        reply_error(request, RES_INVALID_PARAMETER, "%s cannot be read", FIELD_WITNESS);
    } else if (!broker || broker->id != MASTER_ID) {
        reply_error(request, RES_ILLEGAL_OPERATION, "it is not the registered master");
    } else if (check_testimony(&known, &told, address, true, &why) != TESTIMONY_ACCEPTED) {
        reply_error(request, RES_ILLEGAL_OPERATION, "%s", why.text);
    } else {
        keep(witnesses, name, testimony);
        reply_ok(request);
    }
}

static const struct request_type witness_requests[] = {
    {REQ_TESTIFY, "testify", NEEDS_MEMBER, REQUEST_MEMBERS_ONLY, handle_testify},
    {0},
};

static void save(void *arg)
{
    struct witnesses *witnesses = arg;
    struct known *all = &witnesses->registry->known;
    TABLE_FOREACH (entry, &witnesses->unsaved)
        if (known_group(all, entry.key))
            known_mark_changed(all, known_group(all, entry.key));
    table_clear(&witnesses->unsaved, NULL);
}

void witnesses_start(struct witnesses *witnesses, struct loop *loop, struct server *server,
                     struct registry *registry)
{
    *witnesses = (struct witnesses){registry, timer_new(loop, save, witnesses)};
    timer_every(witnesses->timer, SAVE_EVERY_MS);
    server_add_handlers(server, witness_requests, witnesses);
}

void witnesses_stop(struct witnesses *witnesses)
{
    if (!witnesses->timer)
        return;
    save(witnesses);
    timer_free(witnesses->timer);
    witnesses->timer = NULL;
}
