/* admin/client/story.h: what is known of one message: the events of its life, and where each
 * consumer group stands with it. */
#pragma once

#include "common/buffer.h"

struct story_event {
    int64_t time_ms;
    const char *kind;
    char *group; /* Of consumers or producers, or empty. */
    char *detail;
    size_t number; /* Keeps the order within a millisecond. */
};

struct story_reader {
    char *group;
    char *topic;
    const char *state; /* "waiting", "in flight", "passed" or "unknown". */
};

/* A zeroed one is empty. Its texts come from the network. */
struct story {
    char *id;
    struct story_event *events;
    size_t event_count;
    struct story_reader *readers;
    size_t reader_count;
};

/* kind must last. */
void story_add_event(struct story *story, int64_t time_ms, const char *kind, struct bytes group,
                     const char *format, ...) __attribute__((format(printf, 5, 6)));
/* Replaces what it had of the group in that topic. state must last. */
void story_set_reader(struct story *story, const char *group, struct bytes topic,
                      const char *state);
/* Adds the events for story->id from the body of a message in a trace topic. Other bodies have
 * none. */
void story_add_client_traces(struct story *story, struct bytes body, const char *client_address,
                             int64_t stored_ms);
void story_sort(struct story *story);
void story_put_json(const struct story *story, struct buffer *out);
void story_free(struct story *story);
