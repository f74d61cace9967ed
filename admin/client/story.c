#include "admin/client/story.h"

#include <stdarg.h>
#include <stdio.h>

#include "admin/client/message.h"
#include "common/json.h"
#include "common/memory.h"

#define DETAIL_MAX_BYTES 1024
#define TRACE_MAX_FIELDS 16

void story_add_event(struct story *story, int64_t time_ms, const char *kind, struct bytes group,
                     const char *format, ...)
{
    char detail[DETAIL_MAX_BYTES];
    va_list values;
    va_start(values, format);
    (void)vsnprintf(detail, sizeof detail, format, values);
    va_end(values);
    story->events = reallocate(story->events, story->event_count + 1, sizeof *story->events);
    story->events[story->event_count] = (struct story_event){
        time_ms, kind, bytes_duplicate(group), text_duplicate(detail), story->event_count};
    story->event_count++;
}

void story_set_reader(struct story *story, const char *group, struct bytes topic, const char *state)
{
    for (size_t i = 0; i < story->reader_count; i++) {
        struct story_reader *reader = &story->readers[i];
        if (strcmp(reader->group, group) == 0 && bytes_equal(bytes_of(reader->topic), topic)) {
            reader->state = state;
            return;
        }
    }
    story->readers = reallocate(story->readers, story->reader_count + 1, sizeof *story->readers);
    story->readers[story->reader_count++] =
        (struct story_reader){text_duplicate(group), bytes_duplicate(topic), state};
}

/* Where the Java and Go clients put each field of a trace. 0 for a field that the type lacks. */
static const struct trace_type {
    const char *name;
    const char *kind;
    const char *failed_kind;
    int id, time, group, success, cost, retries, decision;
} trace_types[] = {
    {"Pub", "client sent", "client failed to send", 5, 1, 3, .success = 13, .cost = 10},
    {"SubBefore", "client received", NULL, 5, 1, 3, .retries = 6},
    {"SubAfter", "client consumed", "client failed to consume", 2, 7, 8, .success = 4, .cost = 3},
    {"EndTransaction", "client decided", NULL, 5, 1, 3, .decision = 11},
    {"Recall", "client recalled", "client failed to recall", 5, 1, 3, .success = 6},
};

static void add_trace(struct story *story, const struct trace_type *type,
                      const struct bytes *fields, const char *client_address, int64_t stored_ms)
{
    /* Older clients give no time for the end of consuming, so the trace's own stands in. */
    int64_t time_ms;
    if (!bytes_to_int(fields[type->time], &time_ms))
        time_ms = stored_ms;
    struct buffer more = {0};
    if (type->cost)
        buffer_printf(&more, ", in %.*s ms", BYTES_ARG(fields[type->cost]));
    if (type->retries && !bytes_equal(fields[type->retries], BYTES("0")))
        buffer_printf(&more, ", retry %.*s", BYTES_ARG(fields[type->retries]));
    if (type->decision)
        buffer_printf(&more, ", %.*s", BYTES_ARG(fields[type->decision]));
    buffer_add_byte(&more, 0);
    bool failed = type->success && bytes_equal(fields[type->success], BYTES("false"));
    story_add_event(story, time_ms, failed ? type->failed_kind : type->kind, fields[type->group],
                    "at %s%s", client_address, (const char *)more.data);
    buffer_free(&more);
}

void story_add_client_traces(struct story *story, struct bytes body, const char *client_address,
                             int64_t stored_ms)
{
    for (struct bytes trace; bytes_split(&body, 2, &trace);) {
        struct bytes fields[TRACE_MAX_FIELDS] = {0};
        for (size_t i = 0; i < TRACE_MAX_FIELDS && bytes_split(&trace, 1, &fields[i]);)
            i++;
        for (const struct trace_type *type = trace_types;
             type < trace_types + COUNT_OF(trace_types); type++)
            if (bytes_equal(fields[0], bytes_of(type->name)) &&
                bytes_equal(fields[type->id], bytes_of(story->id)))
                add_trace(story, type, fields, client_address, stored_ms);
    }
}

static int compare_events(const void *left, const void *right)
{
    const struct story_event *a = left, *b = right;
    if (a->time_ms != b->time_ms)
        return a->time_ms < b->time_ms ? -1 : 1;
    return (a->number > b->number) - (a->number < b->number);
}

void story_sort(struct story *story)
{
    if (story->event_count)
        qsort(story->events, story->event_count, sizeof *story->events, compare_events);
}

static void put_field(struct buffer *out, const char *key, const char *text)
{
    json_put_key(out, bytes_of(key));
    json_put_repaired(out, bytes_of(text));
}

void story_put_json(const struct story *story, struct buffer *out)
{
    json_open_object(out);
    put_field(out, "id", story->id);
    json_open_array_field(out, "events");
    for (size_t i = 0; i < story->event_count; i++) {
        const struct story_event *event = &story->events[i];
        json_open_object(out);
        json_put_int_field(out, "timeMs", event->time_ms);
        put_field(out, "event", event->kind);
        put_field(out, "group", event->group);
        put_field(out, "detail", event->detail);
        json_close_object(out);
    }
    json_close_array(out);
    json_open_array_field(out, "groups");
    for (size_t i = 0; i < story->reader_count; i++) {
        json_open_object(out);
        put_field(out, "group", story->readers[i].group);
        put_field(out, "topic", story->readers[i].topic);
        put_field(out, "state", story->readers[i].state);
        json_close_object(out);
    }
    json_close_array(out);
    json_close_object(out);
}

void story_free(struct story *story)
{
    for (size_t i = 0; i < story->event_count; i++) {
        free(story->events[i].group);
        free(story->events[i].detail);
    }
    for (size_t i = 0; i < story->reader_count; i++) {
        free(story->readers[i].group);
        free(story->readers[i].topic);
    }
    free(story->events);
    free(story->readers);
    free(story->id);
}
