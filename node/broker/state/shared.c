#include "node/broker/state/shared.h"

#include "common/clock.h"
#include "common/log.h"
#include "common/memory.h"
#include "node/broker/state/replicated_map.h"

#define SINCE_FORMAT 2
#define COPIED_A_STEP 256
#define RETRY_MS 200

struct shared_change {
    struct shared *shared;
    struct table wanted; /* From a key to the sorted_entry that was put. */
    done_callback done;
    void *arg;
    LIST_ENTRY(shared_change) link;
};

struct shared {
    const struct journal *journal;
    struct definitions *table;
    struct replicated_map *map;
    int64_t copied; /* The log has the table's changes up to this sequence. */
    struct task task;
    struct timer *timer;
    struct table wanted; /* Of the operation that has yet to call shared_finish. */
    LIST_HEAD(, shared_change) operations;
    struct spreader spreader;
    arrival_hook arrives;
    void *arrives_arg;
};

struct definitions *shared_table(const struct shared *shared)
{
    return shared->table;
}

bool shared_is_possible(const struct shared *shared)
{
    return store_format(shared->journal->store) >= SINCE_FORMAT;
}

static const struct definition *find_in_log(const struct shared *shared, enum definition_kind kind,
                                            struct bytes name)
{
    struct buffer key = {0};
    buffer_add_byte(&key, (uint8_t)kind);
    buffer_add(&key, name);
    const struct definition *found = replicated_map_latest(shared->map, buffer_bytes(&key));
    buffer_free(&key);
    return found && found->name.size ? found : NULL;
}

static const struct definition *find_latest(const struct shared *shared, enum definition_kind kind,
                                            struct bytes name)
{
    const struct definition *logged = find_in_log(shared, kind, name);
    const struct definition *held = definitions_find(shared->table, kind, name);
    return logged && definition_outranks(logged, held) ? logged : held;
}

struct bytes shared_latest(const struct shared *shared, enum definition_kind kind,
                           struct bytes name)
{
    const struct definition *latest = find_latest(shared, kind, name);
    return latest ? latest->value : NO_BYTES;
}

bool shared_check_current(const struct shared *shared, struct refusal *refusal)
{
    return !shared->spreader.is_current || shared->spreader.is_current(shared->spreader.arg) ||
           refuse(refusal, REASON_OVERLOADED,
                  "no nameserver answers this node, so it may have missed a change; nothing was "
                  "changed");
}

static bool append(struct shared *shared, const struct definition *definition,
                   struct refusal *refusal)
{
    struct buffer key = {0}, stored = {0};
    definition_encode(definition, &key, &stored);
    replicated_map_put(shared->map, buffer_bytes(&key), buffer_bytes(&stored));
    buffer_free(&key);
    buffer_free(&stored);
    return replicated_map_flush(shared->map, refusal);
}

static bool may_append(const struct shared *shared, const struct definition *definition,
                       struct refusal *refusal)
{
    if (!journal_admits(shared->journal, refusal))
        return false;
    if (!shared_is_possible(shared))
        return refuse(refusal, REASON_TURNED_OFF,
                      "this needs record format %d, which the group takes once all its nodes run "
                      "this release",
                      SINCE_FORMAT);
    if (definition->name.size == 0 || definition->name.size > DEFINITION_NAME_MAX_BYTES ||
        definition->value.size > DEFINITION_VALUE_MAX_BYTES)
        return refuse(refusal, REASON_BAD_ARGUMENT,
                      "a definition needs a name of 1 to %d bytes, and may take %d bytes",
                      DEFINITION_NAME_MAX_BYTES, DEFINITION_VALUE_MAX_BYTES);
    refusal->reason = REASON_LIMIT_REACHED;
    return definitions_have_room(shared->table, definition, &refusal->why);
}

/* A later change on this node is no conflict for the operations that still wait. */
static void note_wanted(struct shared *shared, const struct definition *definition)
{
    struct buffer key = {0}, stored = {0};
    definition_encode(definition, &key, &stored);
    struct shared_change *operation;
    LIST_FOREACH (operation, &shared->operations, link)
        free(table_remove(&operation->wanted, buffer_bytes(&key)));
    free(table_put(&shared->wanted, buffer_bytes(&key),
                   sorted_entry_new(buffer_bytes(&key), definition->value, 0)));
    buffer_free(&key);
    buffer_free(&stored);
    loop_defer(shared->journal->loop, &shared->task);
}

bool shared_put(struct shared *shared, enum definition_kind kind, struct bytes name,
                struct bytes value, struct refusal *refusal)
{
    struct definition next = {kind, name, value.size ? value : NO_BYTES, 1, MAX_OF(wall_ms(), 1)};
    if (!may_append(shared, &next, refusal))
        return false;
    const struct definition *latest = find_latest(shared, kind, name);
    bool is_same = latest && latest->revision && bytes_equal(latest->value, value);
    if (latest) {
        next.generation = latest->generation + !latest->value.data;
        next.revision = MAX_OF(next.revision, latest->revision + 1);
    }
    if (!is_same && !append(shared, &next, refusal))
        return false;
    note_wanted(shared, &next);
    return true;
}

bool shared_seed(struct shared *shared, enum definition_kind kind, struct bytes name,
                 struct bytes value, struct refusal *refusal)
{
    INVARIANT(value.size > 0);
    struct definition seed = {kind, name, value, .generation = 1};
    return find_latest(shared, kind, name) ||
           (may_append(shared, &seed, refusal) && append(shared, &seed, refusal));
}

static void end_operation(struct shared_change *operation, const struct refusal *refusal)
{
    LIST_REMOVE(operation, link);
    operation->done(operation->arg, refusal);
    table_clear(&operation->wanted, free);
    free(operation);
}

static bool check_outcome(const struct shared_change *operation, bool heard,
                          struct refusal *refusal)
{
    if (!heard)
        return refuse(refusal, REASON_IN_DOUBT,
                      "the change is stored, but no nameserver has answered this node, so other "
                      "servers get it only later; check its namesrvAddr");
    TABLE_FOREACH (at, &operation->wanted) {
        struct bytes held = definitions_get(
            operation->shared->table, (enum definition_kind)at.key.data[0], bytes_after(at.key, 1));
        if (!bytes_equal(held, sorted_value(at.value)))
            return refuse(refusal, REASON_IN_DOUBT,
                          "%.*s was changed through another replica group meanwhile, and that "
                          "change holds; look at it, and try again",
                          BYTES_ARG(bytes_after(at.key, 1)));
    }
    return true;
}

static void has_spread(void *operation, bool heard)
{
    struct refusal refusal;
    end_operation(operation, check_outcome(operation, heard, &refusal) ? NULL : &refusal);
}

static void is_applied(void *arg, const struct refusal *in_doubt)
{
    struct shared_change *operation = arg;
    const struct spreader *spreader = &operation->shared->spreader;
    if (in_doubt || !spreader->when_spread || operation->wanted.count == 0)
        end_operation(operation, in_doubt);
    else
        spreader->when_spread(spreader->arg, has_spread, operation);
}

void shared_finish(struct shared *shared, bool has_appended, const struct refusal *refusal,
                   done_callback done, void *arg)
{
    struct shared_change *operation = NEW(struct shared_change);
    *operation = (struct shared_change){shared, shared->wanted, done, arg};
    shared->wanted = (struct table){0};
    LIST_INSERT_HEAD(&shared->operations, operation, link);
    journal_finish(shared->journal, has_appended, refusal, is_applied, operation);
}

/* False if a later try may succeed. */
static bool copy_to_log(struct shared *shared, const struct definition *definition)
{
    struct refusal refusal;
    if (!definition_outranks(definition, find_in_log(shared, definition->kind, definition->name)))
        return true;
    if ((!shared->arrives || shared->arrives(shared->arrives_arg, definition, &refusal)) &&
        append(shared, definition, &refusal))
        return true;
    if (refusal.reason >= REASON_NOT_MASTER)
        return false;
    log_warn("this group cannot store the definition of %.*s: %s", BYTES_ARG(definition->name),
             refusal.why.text);
    return true;
}

static void copy_some(void *arg)
{
    struct shared *shared = arg;
    struct refusal refusal;
    table_clear(&shared->wanted, free);
    if (!journal_is_master(shared->journal))
        return;
    bool may_copy = shared_is_possible(shared) && journal_admits(shared->journal, &refusal);
    for (size_t count = 0; shared->copied < definitions_sequence(shared->table); count++) {
        int64_t next = shared->copied;
        if (!may_copy || count == COPIED_A_STEP ||
            !copy_to_log(shared, definitions_next(shared->table, &next))) {
            timer_once(shared->timer, count == COPIED_A_STEP ? 1 : RETRY_MS);
            return;
        }
        shared->copied = next;
    }
}

static void table_changed(void *arg)
{
    struct shared *shared = arg;
    loop_defer(shared->journal->loop, &shared->task);
    if (shared->spreader.changed)
        shared->spreader.changed(shared->spreader.arg);
}

/* One that is no entry keeps an empty name. */
static void parse(struct bytes key, struct bytes value, void *parsed)
{
    (void)definition_decode(key, value, parsed);
}

static void merge_applied(void *module, struct bytes key)
{
    struct shared *shared = module;
    const struct definition *applied = key.size ? replicated_map_get(shared->map, key) : NULL;
    if (applied && applied->name.size)
        definitions_merge(shared->table, applied);
}

static const struct replicated_map_kind shared_kind = {.name = "definitions",
                                                       .parsed_bytes = sizeof(struct definition),
                                                       .parse = parse,
                                                       .changed = merge_applied};

/* The log may have been cut since this node last led. */
static void lead(void *arg)
{
    struct shared *shared = arg;
    shared->copied = 0;
}

static const struct leader_calls leader_calls = {.lead = lead, .resume = table_changed};

struct shared *shared_new(const struct journal *journal)
{
    struct shared *shared = NEW(struct shared);
    *shared = (struct shared){.journal = journal,
                              .table = definitions_new(),
                              .task = {.run = copy_some, .arg = shared},
                              .timer = timer_new(journal->loop, copy_some, shared)};
    shared->map = replicated_map_new(journal, &shared_kind, shared);
    definitions_on_change(shared->table, table_changed, shared);
    leader_watch_add(journal->leader_watch, &leader_calls, shared);
    return shared;
}

void shared_free(struct shared *shared)
{
    loop_cancel(shared->journal->loop, &shared->task);
    timer_free(shared->timer);
    table_clear(&shared->wanted, free);
    replicated_map_free(shared->map);
    definitions_free(shared->table);
    free(shared);
}

void shared_set_spreader(struct shared *shared, struct spreader spreader)
{
    shared->spreader = spreader;
}

void shared_on_arrival(struct shared *shared, arrival_hook hook, void *arg)
{
    shared->arrives = hook;
    shared->arrives_arg = arg;
}
