#include "common/audit.h"

#include <inttypes.h>

#include "common/clock.h"
#include "common/json.h"
#include "common/log.h"
#include "common/memory.h"
#include "common/random.h"
#include "common/unicode.h"

#define NAME_SHOWN_BYTES 255
#define VALUE_SHOWN_BYTES 1536
#define ARGUMENTS_MAX_BYTES 1024
/* A long list of changes is cut into parts of about this size, each a record of its own. */
#define PART_BYTES 2048
#define MAX_PARTS 128

/* Refusals cost their sender nothing, so only so many are written one by one. */
#define REFUSAL_BURST 100
#define REFUSAL_REGAIN_MS 5000

struct refusal_limit {
    int64_t regained_ms;      /* When the whole burst is allowed again. */
    struct audit_entry *last; /* Of those that were held back. */
    int64_t held_back;
    struct timer *timer;
};

struct audit {
    char *server;
    audit_writer write; /* NULL once it is freed. */
    void *arg;
    size_t pins; /* The owner's, and one for each entry. */
    /* Apart, so that strangers cannot crowd out the refusals of accounts. */
    struct refusal_limit strangers;
    struct refusal_limit accounts;
};

struct audit_entry {
    struct audit *audit;
    uint64_t id;
    int64_t time_ms;
    const char *operation;
    struct host from;
    char *account;
    bool is_admin;
    bool is_announced;
    bool is_cancelled;
    struct buffer arguments; /* The members of an object. */
    struct buffer *parts;    /* Each has the items of an array. */
    size_t part_count;
    int64_t omitted; /* Changes past the last part. */
    int64_t others;  /* Refusals that this one stands for too. */
    struct buffer why;
};

/* Whatever was sent, the result is UTF-8 with no control character. */
static void add_plain(struct buffer *out, struct bytes text, size_t max_bytes)
{
    size_t start = out->size;
    while (text.size && out->size - start < max_bytes) {
        uint32_t code_point;
        bool is_plain = utf8_next(&text, &code_point) && code_point >= ' ';
        utf8_add(out, is_plain ? code_point : '?');
    }
    if (text.size)
        buffer_add(out, BYTES("..."));
}

static void put_plain(struct buffer *out, struct bytes text, size_t max_bytes)
{
    struct buffer plain = {0};
    add_plain(&plain, text, max_bytes);
    json_put_text(out, buffer_bytes(&plain));
    buffer_free(&plain);
}

static void put_plain_field(struct buffer *out, const char *key, struct bytes text,
                            size_t max_bytes)
{
    if (!text.data)
        return;
    json_put_key(out, bytes_of(key));
    put_plain(out, text, max_bytes);
}

static void write_part(const struct audit_entry *entry, enum audit_class class, const char *outcome,
                       size_t part)
{
    const struct audit *audit = entry->audit;
    char from[ADDRESS_MAX_BYTES];
    host_format(&entry->from, from);
    struct buffer out = {0};
    buffer_printf(&out, "{\"id\":\"%016" PRIx64 ".%03zu\"", entry->id, part);
    json_put_int_field(&out, "timeMs", entry->time_ms);
    json_put_text_field(&out, "server", bytes_of(audit->server));
    put_plain_field(&out, "account", bytes_of(entry->account), NAME_SHOWN_BYTES);
    json_put_bool_field(&out, "admin", entry->is_admin);
    json_put_text_field(&out, "from", bytes_of(from));
    json_put_text_field(&out, "operation", bytes_of(entry->operation));
    json_open_object_field(&out, "arguments");
    buffer_add(&out, buffer_bytes(&entry->arguments));
    json_close_object(&out);
    json_open_array_field(&out, "changes");
    if (part < entry->part_count)
        buffer_add(&out, buffer_bytes(&entry->parts[part]));
    json_close_array(&out);
    if (entry->omitted && part + 1 == entry->part_count)
        json_put_int_field(&out, "omitted", entry->omitted);
    if (entry->others)
        json_put_int_field(&out, "others", entry->others);
    json_put_text_field(&out, "outcome", bytes_of(outcome));
    if (entry->why.size)
        json_put_text_field(&out, "why", buffer_bytes(&entry->why));
    json_close_object(&out);
    INVARIANT(out.size <= AUDIT_TEXT_MAX_BYTES);
    if (class == AUDIT_CHANGED && part == 0)
        log_info("audit: %.*s", BYTES_ARG(buffer_bytes(&out)));
    if (audit->write)
        audit->write(audit->arg, class, buffer_bytes(&out));
    buffer_free(&out);
}

static void unpin(struct audit *audit)
{
    if (--audit->pins > 0)
        return;
    free(audit->server);
    free(audit);
}

static void entry_free(struct audit_entry *entry)
{
    if (!entry)
        return;
    for (size_t i = 0; i < entry->part_count; i++)
        buffer_free(&entry->parts[i]);
    free(entry->parts);
    free(entry->account);
    buffer_free(&entry->arguments);
    buffer_free(&entry->why);
    unpin(entry->audit);
    free(entry);
}

struct audit_entry *audit_begin(struct audit *audit, const char *operation, const struct host *from)
{
    if (!audit)
        return NULL;
    struct audit_entry *entry = NEW(struct audit_entry);
    *entry = (struct audit_entry){audit, random_id(), wall_ms(), operation, *from};
    audit->pins++;
    return entry;
}

void audit_identify(struct audit_entry *entry, struct bytes account, bool is_admin,
                    const struct host *from)
{
    if (!entry)
        return;
    free(entry->account);
    entry->account = account.size ? bytes_duplicate(account) : NULL;
    entry->is_admin = is_admin;
    entry->from = *from;
}

void audit_add_argument(struct audit_entry *entry, struct bytes key, struct bytes value)
{
    if (!entry || entry->arguments.size >= ARGUMENTS_MAX_BYTES)
        return;
    put_plain(&entry->arguments, key, NAME_SHOWN_BYTES);
    json_end_key(&entry->arguments);
    put_plain(&entry->arguments, value, NAME_SHOWN_BYTES);
}

void audit_announce(struct audit_entry *entry)
{
    if (!entry || entry->is_announced)
        return;
    entry->is_announced = true;
    write_part(entry, AUDIT_ANNOUNCED, "unknown", 0);
}

static struct buffer *part_with_room(struct audit_entry *entry)
{
    if (entry->part_count && entry->parts[entry->part_count - 1].size < PART_BYTES)
        return &entry->parts[entry->part_count - 1];
    if (entry->part_count == MAX_PARTS)
        return NULL;
    entry->parts = reallocate(entry->parts, entry->part_count + 1, sizeof *entry->parts);
    entry->parts[entry->part_count] = (struct buffer){0};
    return &entry->parts[entry->part_count++];
}

void audit_change(struct audit_entry *entry, const char *kind, struct bytes name,
                  struct bytes before, struct bytes after)
{
    if (!entry)
        return;
    struct buffer *out = part_with_room(entry);
    if (!out) {
        entry->omitted++;
        return;
    }
    json_open_object(out);
    json_put_text_field(out, "kind", bytes_of(kind));
    put_plain_field(out, "name", name, 2 * (size_t)NAME_SHOWN_BYTES);
    put_plain_field(out, "before", before, VALUE_SHOWN_BYTES);
    put_plain_field(out, "after", after, VALUE_SHOWN_BYTES);
    json_close_object(out);
    audit_announce(entry);
}

void audit_cancel(struct audit_entry *entry)
{
    if (entry)
        entry->is_cancelled = true;
}

static void write_held_back(void *arg)
{
    struct refusal_limit *limit = arg;
    if (!limit->last)
        return;
    limit->last->others = limit->held_back - 1;
    write_part(limit->last, AUDIT_REFUSED, "refused", 0);
    entry_free(limit->last);
    limit->last = NULL;
    limit->held_back = 0;
}

/* Takes the entry. Past the limit, the last of each period is written with a count of the rest. */
static void end_refused(struct audit_entry *entry)
{
    struct audit *audit = entry->audit;
    struct refusal_limit *limit =
        entry->account || entry->is_admin ? &audit->accounts : &audit->strangers;
    int64_t now_ms = steady_ms();
    int64_t regained_ms = MAX_OF(limit->regained_ms, now_ms) + REFUSAL_REGAIN_MS;
    if (regained_ms - now_ms <= (int64_t)REFUSAL_BURST * REFUSAL_REGAIN_MS) {
        limit->regained_ms = regained_ms;
        write_part(entry, AUDIT_REFUSED, "refused", 0);
        entry_free(entry);
        return;
    }
    if (limit->held_back++ == 0)
        timer_once(limit->timer, REFUSAL_REGAIN_MS);
    entry_free(limit->last);
    limit->last = entry;
}

void audit_end(struct audit_entry *entry, struct bytes why)
{
    if (!entry)
        return;
    add_plain(&entry->why, why, 2 * (size_t)NAME_SHOWN_BYTES);
    bool is_wanted = entry->audit->write && (entry->is_announced || !entry->is_cancelled);
    if (is_wanted && why.data && !entry->is_announced) {
        end_refused(entry);
        return;
    }
    for (size_t part = 0; is_wanted && part < MAX_OF(entry->part_count, 1); part++)
        write_part(entry, AUDIT_CHANGED, why.data ? "failed" : "done", part);
    entry_free(entry);
}

struct audit *audit_new(struct loop *loop, const char *server, audit_writer write, void *arg)
{
    struct audit *audit = NEW(struct audit);
    *audit = (struct audit){text_duplicate(server), write, arg, .pins = 1};
    struct refusal_limit *limits[] = {&audit->strangers, &audit->accounts};
    for (size_t i = 0; i < COUNT_OF(limits); i++)
        limits[i]->timer = timer_new(loop, write_held_back, limits[i]);
    return audit;
}

void audit_free(struct audit *audit)
{
    audit->write = NULL;
    struct refusal_limit *limits[] = {&audit->strangers, &audit->accounts};
    for (size_t i = 0; i < COUNT_OF(limits); i++) {
        timer_free(limits[i]->timer);
        entry_free(limits[i]->last);
    }
    unpin(audit);
}
