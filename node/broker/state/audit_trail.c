/* A key is a section's letter, the log's end when the entry was added, and the entry's id. So the
 * oldest of a section comes first, whatever the clocks said. */
#include "node/broker/state/audit_trail.h"

#include "common/audit.h"
#include "common/memory.h"
#include "node/broker/state/replicated_map.h"

#define SINCE_FORMAT 2
#define ID_MAX_BYTES 32
#define KEY_HEAD_BYTES 9
/* A section is measured again once so much has been added. */
#define TRIM_EVERY_BYTES 8192

enum audit_section {
    BY_ADMINS,
    BY_OTHERS,
    REFUSALS,
    SECTION_COUNT
};

static const struct {
    uint8_t letter;
    size_t max_bytes;
} sections[] = {
    [BY_ADMINS] = {'A', 4 << 20}, [BY_OTHERS] = {'O', 1 << 20}, [REFUSALS] = {'R', 256 << 10}};

struct audit_trail {
    const struct journal *journal;
    struct replicated_map *map;
    struct table announced; /* By id: the key head of an entry whose outcome is to follow. */
    size_t added_bytes[SECTION_COUNT];
};

struct kept_entry {
    int64_t time_ms; /* Negative if the text is no entry. */
    struct bytes text;
};

static void parse(struct bytes key, struct bytes value, void *parsed)
{
    (void)key;
    struct error unused;
    const struct json *entry = json_parse(value, &unused);
    *(struct kept_entry *)parsed = (struct kept_entry){json_int_field(entry, "timeMs", -1), value};
    if (entry)
        json_free(entry);
}

static const struct sorted_entry *
next_of(enum audit_section section, const struct sorted_view *view, struct sorted_cursor *cursor)
{
    const struct sorted_entry *entry = sorted_next(view, cursor);
    return entry && sorted_key(entry).data[0] == sections[section].letter ? entry : NULL;
}

/* Stages the removal of the oldest entries that do not fit. */
static void trim(struct audit_trail *trail, enum audit_section section)
{
    const struct sorted_view *view = replicated_map_view(trail->map);
    struct sorted_cursor start = sorted_seek(view, (struct bytes){&sections[section].letter, 1});
    const struct sorted_entry *entry;
    size_t bytes = 0;
    for (struct sorted_cursor at = start; (entry = next_of(section, view, &at));)
        bytes += entry->value_size;
    while (bytes > sections[section].max_bytes && (entry = next_of(section, view, &start))) {
        bytes -= entry->value_size;
        if (replicated_map_latest(trail->map, sorted_key(entry)))
            replicated_map_remove(trail->map, sorted_key(entry));
    }
}

static bool add(struct audit_trail *trail, const struct json *entry, struct bytes text,
                struct refusal *refusal)
{
    struct bytes id = json_text_field(entry, "id");
    struct bytes outcome = json_text_field(entry, "outcome");
    if (id.size == 0 || id.size > ID_MAX_BYTES)
        return refuse(refusal, REASON_BAD_ARGUMENT, "this is no audit entry");
    enum audit_section section = bytes_equal(outcome, BYTES("refused"))   ? REFUSALS
                                 : json_bool_field(entry, "admin", false) ? BY_ADMINS
                                                                          : BY_OTHERS;
    if (section == REFUSALS && !store_is_writable(trail->journal->store, &refusal->why))
        return refuse(refusal, REASON_BAD_ARGUMENT, "a full disk's reserve is not for refusals");

    uint8_t key[KEY_HEAD_BYTES + ID_MAX_BYTES] = {sections[section].letter};
    store_be64(key + 1, store_ends(trail->journal->store).appended);
    memcpy(key + KEY_HEAD_BYTES, id.data, id.size);
    uint8_t *head = table_remove(&trail->announced, id);
    if (head)
        memcpy(key, head, KEY_HEAD_BYTES);
    free(head);
    if (bytes_equal(outcome, BYTES("unknown")))
        table_put(&trail->announced, id, memcpy(allocate(KEY_HEAD_BYTES), key, KEY_HEAD_BYTES));

    trail->added_bytes[section] += text.size;
    if (trail->added_bytes[section] >= TRIM_EVERY_BYTES) {
        trail->added_bytes[section] = 0;
        trim(trail, section);
    }
    replicated_map_put(trail->map, (struct bytes){key, KEY_HEAD_BYTES + id.size}, text);
    if (replicated_map_flush(trail->map, refusal))
        return true;
    if (refusal->reason == REASON_MESSAGE_TOO_LARGE)
        refusal->reason = REASON_BAD_ARGUMENT;
    return false;
}

bool audit_trail_add(struct audit_trail *trail, struct bytes text, struct refusal *refusal)
{
    if (!journal_admits(trail->journal, refusal))
        return false;
    if (store_format(trail->journal->store) < SINCE_FORMAT)
        return refuse(refusal, REASON_NOT_WRITABLE, "the group has a node of an older release");
    const struct json *entry =
        text.size <= AUDIT_TEXT_MAX_BYTES ? json_parse(text, &refusal->why) : NULL;
    bool ok = add(trail, entry, text, refusal);
    if (entry)
        json_free(entry);
    return ok;
}

static bool contains(struct bytes text, struct bytes part)
{
    return part.size == 0 || memmem(text.data, text.size, part.data, part.size);
}

/* Entries of one millisecond keep the order of the log. */
static int compare_entries(const void *left, const void *right)
{
    const struct sorted_entry *a = *(const struct sorted_entry *const *)left;
    const struct sorted_entry *b = *(const struct sorted_entry *const *)right;
    int64_t a_ms = ((const struct kept_entry *)a->extra)->time_ms;
    int64_t b_ms = ((const struct kept_entry *)b->extra)->time_ms;
    if (a_ms != b_ms)
        return a_ms < b_ms ? -1 : 1;
    return bytes_compare(bytes_after(sorted_key(a), 1), bytes_after(sorted_key(b), 1));
}

void audit_trail_write(const struct audit_trail *trail, const struct audit_query *query,
                       struct buffer *out)
{
    const struct sorted_view *view = replicated_map_view(trail->map);
    const struct sorted_entry **found = allocate_zeroed(view->count + 1, sizeof(void *));
    size_t count = 0;
    /* It is looked for ahead of the arguments, whose names a sender chooses. */
    struct buffer account = {0};
    if (query->account.size)
        json_put_text_field(&account, "account", query->account);
    SORTED_FOREACH (entry, view) {
        const struct kept_entry *kept = (const struct kept_entry *)entry->extra;
        struct bytes head = kept->text;
        const uint8_t *arguments = memmem(head.data, head.size, "\"arguments\":", 12);
        head.size = arguments ? (size_t)(arguments - head.data) : head.size;
        if (kept->time_ms >= MAX_OF(query->since_ms, 0) && kept->time_ms <= query->until_ms &&
            contains(head, buffer_bytes(&account)) && contains(kept->text, query->text))
            found[count++] = entry;
    }
    qsort((void *)found, count, sizeof(void *), compare_entries);
    json_open_array(out);
    for (size_t i = count - MIN_OF(count, query->count); i < count; i++)
        json_put_raw(out, sorted_value(found[i]));
    json_close_array(out);
    buffer_free(&account);
    free((void *)found);
}

static void step_down(void *arg)
{
    table_clear(&((struct audit_trail *)arg)->announced, free);
}

struct audit_trail *audit_trail_new(const struct journal *journal)
{
    static const struct replicated_map_kind kind = {
        .name = "audit", .parsed_bytes = sizeof(struct kept_entry), .parse = parse};
    static const struct leader_calls leader_calls = {.step_down = step_down};
    struct audit_trail *trail = NEW(struct audit_trail);
    trail->journal = journal;
    trail->map = replicated_map_new(journal, &kind, trail);
    leader_watch_add(journal->leader_watch, &leader_calls, trail);
    return trail;
}

void audit_trail_free(struct audit_trail *trail)
{
    step_down(trail);
    replicated_map_free(trail->map);
    free(trail);
}
