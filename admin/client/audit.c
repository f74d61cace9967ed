#include "admin/client/audit.h"

#include "common/memory.h"
#include "common/table.h"

static const struct json *ask_for_entries(struct asker asker, const struct listed_group *group,
                                          const struct audit_search *search, struct error *err)
{
    struct fields fields = {0};
    fields_add_int(&fields, "since", search->since_ms);
    fields_add_int(&fields, "until", search->until_ms);
    fields_add_int(&fields, "count", search->count);
    if (search->account)
        fields_add(&fields, "account", bytes_of(search->account));
    if (search->text)
        fields_add(&fields, "text", bytes_of(search->text));
    return ask_group_json(asker, group, REQ_AUDIT_LIST, &fields, err);
}

static int compare_items(const void *left, const void *right)
{
    const struct audit_item *a = left, *b = right;
    int64_t a_ms = json_int_field(a->entry, "timeMs", 0);
    int64_t b_ms = json_int_field(b->entry, "timeMs", 0);
    if (a_ms != b_ms)
        return a_ms < b_ms ? -1 : 1;
    return a->order < b->order ? -1 : 1;
}

static bool is_undecided(const struct json *entry)
{
    return bytes_equal(json_text_field(entry, "outcome"), BYTES("unknown"));
}

/* A failover can leave an entry in the log twice, and the first time without its outcome. */
static void merge_answers(struct audit_list *list)
{
    struct table best = {0};
    for (size_t i = 0; i < list->answer_count; i++)
        JSON_FOREACH (entry, list->answers[i]) {
            struct bytes id = json_text_field(entry, "id");
            if (id.size && (!table_get(&best, id) || !is_undecided(entry)))
                table_put(&best, id, (void *)entry);
        }
    list->items = allocate_zeroed(best.count + 1, sizeof *list->items);
    for (size_t i = 0; i < list->answer_count; i++)
        JSON_FOREACH (entry, list->answers[i])
            if (table_get(&best, json_text_field(entry, "id")) == entry) {
                list->items[list->count] = (struct audit_item){entry, list->count};
                list->count++;
            }
    table_clear(&best, NULL);
    qsort(list->items, list->count, sizeof *list->items, compare_items);
}

void inquire_audit(struct asker asker, const struct group_list *cluster,
                   const struct audit_search *search, struct audit_list *out, struct error *gap)
{
    out->answers = allocate_zeroed(cluster->count + 1, sizeof(void *));
    for (size_t i = 0; i < cluster->count; i++) {
        struct error err;
        const struct json *answer = ask_for_entries(asker, &cluster->groups[i], search, &err);
        if (answer) {
            out->answers[out->answer_count++] = answer;
        } else {
            error_context(&err, "the audit of %s is left out", cluster->groups[i].broker_name);
            *gap = err;
        }
    }
    merge_answers(out);
    size_t kept = MIN_OF(out->count, (size_t)search->count);
    memmove(out->items, out->items + out->count - kept, kept * sizeof *out->items);
    out->count = kept;
}

void audit_list_free(struct audit_list *list)
{
    for (size_t i = 0; i < list->answer_count; i++)
        json_free(list->answers[i]);
    free((void *)list->answers);
    free(list->items);
}

bool copy_audit(struct asker asker, const struct listed_group *from, const struct listed_group *to,
                struct error *err)
{
    const struct audit_search all = {.until_ms = INT64_MAX, .count = INT32_MAX};
    const struct json *entries = ask_for_entries(asker, from, &all, err);
    const struct json *present = entries ? ask_for_entries(asker, to, &all, err) : NULL;
    struct table ids = {0};
    JSON_FOREACH (entry, present)
        table_put(&ids, json_text_field(entry, "id"), &ids);
    bool ok = present != NULL;
    for (const struct json *entry = json_first(entries); ok && entry; entry = entry->next) {
        if (table_get(&ids, json_text_field(entry, "id")))
            continue;
        struct buffer text = {0};
        json_put_value(&text, entry);
        ok = tell_master(asker, to, REQ_AUDIT_APPEND, NULL, buffer_bytes(&text), err);
        buffer_free(&text);
    }
    table_clear(&ids, NULL);
    if (entries)
        json_free(entries);
    if (present)
        json_free(present);
    return ok;
}

/* NULL unless the text is a JSON object. */
static const struct json *parse_object(struct bytes text)
{
    struct error unused;
    return bytes_start_with(text, BYTES("{")) ? json_parse(text, &unused) : NULL;
}

static void add_step(struct buffer *out, struct bytes before, struct bytes after)
{
    buffer_add(out, before.data ? before : BYTES("(none)"));
    buffer_add(out, BYTES(" -> "));
    buffer_add(out, after.data ? after : BYTES("(none)"));
}

static void add_member_if_changed(struct buffer *out, size_t start, const struct json *before,
                                  const struct json *after)
{
    struct buffer old = {0}, new = {0};
    if (before)
        json_put_value(&old, before);
    if (after)
        json_put_value(&new, after);
    if (!bytes_equal(buffer_bytes(&old), buffer_bytes(&new))) {
        buffer_printf(out, "%s%.*s ", out->size > start ? ", " : "",
                      BYTES_ARG((before ? before : after)->key->text));
        add_step(out, buffer_bytes(&old), buffer_bytes(&new));
    }
    buffer_free(&old);
    buffer_free(&new);
}

static const struct json *same_member(const struct json *object, const struct json *member)
{
    return member->key->text.data ? json_field(object, (const char *)member->key->text.data) : NULL;
}

void audit_describe_change(const struct json *change, struct buffer *out)
{
    struct bytes before = json_text_field(change, "before");
    struct bytes after = json_text_field(change, "after");
    buffer_printf(out, "%.*s %.*s: ", BYTES_ARG(json_text_field(change, "kind")),
                  BYTES_ARG(json_text_field(change, "name")));
    size_t start = out->size;
    const struct json *old = parse_object(before), *new = parse_object(after);
    if (old && new) {
        JSON_FOREACH (member, old)
            add_member_if_changed(out, start, member, same_member(new, member));
        JSON_FOREACH (member, new)
            if (!same_member(old, member))
                add_member_if_changed(out, start, NULL, member);
    } else if (!bytes_equal(before, after)) {
        add_step(out, before, after);
    }
    if (out->size == start)
        buffer_add(out, BYTES("unchanged"));
    if (old)
        json_free(old);
    if (new)
        json_free(new);
}

void audit_describe_arguments(const struct json *entry, struct buffer *out)
{
    const struct json *arguments = json_field(entry, "arguments");
    JSON_FOREACH (argument, arguments)
        buffer_printf(out, "%s%.*s=%.*s", argument == arguments->first ? "" : " ",
                      BYTES_ARG(argument->key ? argument->key->text : NO_BYTES),
                      BYTES_ARG(argument->text));
}
