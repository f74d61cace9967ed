/* The console's list of audit entries. */
#include "admin/client/audit.h"

#include "admin/console/api.h"

#define LISTED_MAX 500

/* Empties the line. */
static void put_line(struct buffer *out, struct buffer *line)
{
    if (line->size)
        json_put_text(out, buffer_bytes(line));
    buffer_free(line);
}

static void put_entry(struct buffer *out, const struct json *entry)
{
    const struct json *changes = json_field(entry, "changes");
    struct buffer line = {0};
    json_open_object(out);
    json_put_key(out, BYTES("entry"));
    json_put_value(out, entry);
    json_open_array_field(out, "lines");
    if (!json_first(changes))
        audit_describe_arguments(entry, &line);
    put_line(out, &line);
    JSON_FOREACH (change, changes) {
        audit_describe_change(change, &line);
        put_line(out, &line);
    }
    json_close_array(out);
    json_close_object(out);
}

static bool list_audit(struct console_job *job, struct buffer *out, struct error *err)
{
    (void)err;
    struct audit_search search = {.until_ms = INT64_MAX, .count = LISTED_MAX};
    struct audit_list list = {0};
    group_list_drop_missing(&job->cluster, &job->gap);
    inquire_audit(remote_asker(job->remote), &job->cluster, &search, &list, &job->gap);
    json_open_array(out);
    for (size_t i = list.count; i-- > 0;)
        put_entry(out, list.items[i].entry);
    json_close_array(out);
    audit_list_free(&list);
    return true;
}

const struct console_job_type audit_console_job = {.run = list_audit};
