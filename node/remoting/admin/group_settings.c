#include "node/remoting/admin/group_settings.h"

#include "common/log.h"
#include "common/memory.h"
#include "common/settings/audited.h"
#include "common/settings/properties.h"

struct group_settings {
    const struct admin *admin;
    struct settings *settings;
    struct replicated_map *map; /* From a key to its text, which may be empty for the default. */
    struct task announce;
};

struct change {
    struct group_settings *group;
    bool unsets;
    bool lasts;
    int64_t old_permission;
    int old_drain;
    struct request *request; /* Once it is kept. */
};

/* A mark precedes the text, so that no value in the map is empty. */
static void parse(struct bytes key, struct bytes value, void *parsed)
{
    (void)key;
    *(struct bytes *)parsed = bytes_after(value, MIN_OF(value.size, 1));
}

static void follow_key(struct group_settings *group, struct bytes key)
{
    const struct bytes *value = replicated_map_get(group->map, key);
    struct error err;
    if (!value)
        settings_revert(group->settings, key);
    else if (!settings_override(group->settings, key, *value, SOURCE_GROUP, &err))
        log_warn("this node cannot follow a setting of its group: %s", err.text);
}

static void follow(void *module, struct bytes key)
{
    struct group_settings *group = module;
    if (key.data) {
        follow_key(group, key);
        loop_defer(group->admin->journal->loop, &group->announce);
        return;
    }
    const struct setting *row;
    for (size_t i = 0; (row = settings_row(group->settings, i)); i++)
        if (replicated_map_get(group->map, bytes_of(row->key)) ||
            settings_source(group->settings, row->key) == SOURCE_GROUP)
            follow_key(group, bytes_of(row->key));
}

static void announce(void *arg)
{
    struct group_settings *group = arg;
    loop_cancel(group->admin->journal->loop, &group->announce);
    registration_refresh(group->admin->registration);
}

static void stage(struct replicated_map *map, struct bytes key, struct bytes value)
{
    struct buffer marked = {0};
    buffer_add(&marked, BYTES("="));
    buffer_add(&marked, value);
    replicated_map_put(map, key, buffer_bytes(&marked));
    buffer_free(&marked);
}

static bool change_key(void *arg, struct bytes key, struct bytes value, size_t line,
                       struct error *err)
{
    (void)line;
    const struct change *change = arg;
    struct group_settings *group = change->group;
    const struct bytes *shared = replicated_map_get(group->map, key);
    if (change->unsets) {
        follow_key(group, key);
        if (change->lasts)
            replicated_map_remove(group->map, key);
    } else if (change->lasts) {
        stage(group->map, key, value);
    } else {
        bool is_shared = shared && bytes_equal(*shared, value);
        return settings_override(group->settings, key, value,
                                 is_shared ? SOURCE_GROUP : SOURCE_RUNNING, err);
    }
    return true;
}

/* The change holds whether or not a nameserver has heard of it. */
static void answer(void *arg, bool heard)
{
    (void)heard;
    struct change *change = arg;
    struct fields fields = {0};
    if (change->lasts)
        fields_add(&fields, "lasts", BYTES("true"));
    reply(change->request, RES_SUCCESS, &fields, NO_BYTES);
    free(change);
}

/* The next command may go by the routes, so a change to those waits for the nameservers. */
static void finish_change(void *arg, const struct refusal *refusal)
{
    struct change *change = arg;
    const struct admin *admin = change->group->admin;
    if (refusal) {
        reply_refusal(change->request, refusal);
        free(change);
        return;
    }
    announce(change->group);
    if (admin->settings->permission != change->old_permission ||
        admin->settings->drain != change->old_drain)
        registration_when_told(admin->registration, answer, change);
    else
        answer(change, false);
}

/* The keys to unset come in a field and the body is empty, so an older release changes nothing. */
static void handle_update(void *module, struct request *request)
{
    struct group_settings *group = module;
    const struct journal *journal = group->admin->journal;
    struct bytes unset = frame_field(&request->frame, "unset");
    struct bytes text = unset.size ? unset : request->frame.body;
    struct change change = {group, .unsets = unset.size > 0,
                            .lasts =
                                journal_is_master(journal) && store_format(journal->store) >= 2};
    change.old_permission = group->admin->settings->permission;
    change.old_drain = group->admin->settings->drain;
    struct refusal refusal = {REASON_FORBIDDEN};
    bool may_change = settings_check_live(group->settings, text, &refusal.why) &&
                      (!change.lasts || journal_admits(journal, &refusal));
    if (may_change)
        audit_settings(request->to.audit, group->settings, text, change.unsets);
    if (!may_change || !properties_file_parse(text, change_key, &change, &refusal.why) ||
        (change.lasts && !replicated_map_flush(group->map, &refusal))) {
        reply_refusal(request, &refusal);
        return;
    }
    log_info("settings %s %s: %.*s", change.unsets ? "unset" : "changed",
             change.lasts ? "for the group" : "on this node, until its next start",
             BYTES_ARG(bytes_trim(text)));
    struct change *kept = NEW(struct change);
    *kept = change;
    kept->request = request_keep(request);
    if (change.lasts)
        journal_when_applied(journal, finish_change, kept);
    else
        finish_change(kept, NULL);
}

static void handle_get(void *module, struct request *request)
{
    const struct group_settings *group = module;
    struct buffer text = {0}, sources = {0};
    struct fields fields = {0};
    settings_dump(group->settings, &text);
    fields_add(&fields, "version", BYTES("{\"counter\":0,\"timestamp\":0}"));
    if (frame_field(&request->frame, "sources").size) {
        settings_dump_sources(group->settings, &sources);
        fields_add(&fields, "sources", buffer_bytes(&sources));
    }
    reply(request, RES_SUCCESS, &fields, buffer_bytes(&text));
    buffer_free(&text);
    buffer_free(&sources);
}

static const struct request_type requests[] = {
    {REQ_GET_BROKER_CONFIG, "get settings", NEEDS_ADMIN_READ, 0, handle_get},
    {REQ_UPDATE_BROKER_CONFIG, "update settings", NEEDS_ADMIN, 0, handle_update},
    {0},
};

static const struct replicated_map_kind kind = {
    .name = "settings", .parsed_bytes = sizeof(struct bytes), .parse = parse, .changed = follow};

struct group_settings *group_settings_new(const struct admin *admin, struct settings *settings,
                                          struct server *server)
{
    struct group_settings *group = NEW(struct group_settings);
    group->admin = admin;
    group->settings = settings;
    group->announce = (struct task){.run = announce, .arg = group};
    group->map = replicated_map_new(admin->journal, &kind, group);
    server_add_handlers(server, requests, group);
    return group;
}

void group_settings_free(struct group_settings *group)
{
    loop_cancel(group->admin->journal->loop, &group->announce);
    replicated_map_free(group->map);
    free(group);
}
