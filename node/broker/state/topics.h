/* node/broker/state/topics.h: the topics, kept in a replicated map as Apache's TopicConfig
 * documents. Built-in topics follow from the settings, and stand wherever the replicated map has
 * none of their name. */
#pragma once

#include "common/message_type.h"
#include "node/broker/state/keep_rule.h"
#include "node/broker/state/replicated_map.h"
#include "node/settings.h"

#define TOPICS_MAX 65536
#define TOPIC_MAX_QUEUES 65536
#define DUPLICATE_WINDOW_ATTRIBUTE "dedup.window.ms"
#define DUPLICATE_WINDOW_MAX_MS (24 * 3600 * 1000LL)

enum topic_permission {
    PERM_INHERIT = 1,
    PERM_WRITE = 2,
    PERM_READ = 4,
};

struct topic {
    struct bytes name;
    int32_t read_queues;
    int32_t write_queues;
    int permission;
    int32_t sys_flag;
    bool ordered;
    bool multi_tag;
    struct bytes attributes;        /* A JSON object of texts, or NO_BYTES. */
    enum message_type message_type; /* From the attributes. */
    int64_t duplicate_window_ms;    /* From the attributes; 0 keeps every send. */
    int64_t duplicate_window_id;    /* New each time the topic is given a window. */
    struct keep_rule keep;          /* From the attributes, but for copied_ms. */
};

struct topics;

struct topics *topics_new(const struct journal *journal, const struct node_settings *settings);
void topics_free(struct topics *topics);
struct replicated_map *topics_replicated_map(const struct topics *topics);
/* One watcher, told as replicated_map_kind.changed is. */
void topics_watch(struct topics *topics, void (*changed)(void *arg, struct bytes name), void *arg);
/* One watcher, told on a master just before it appends a topic that is new. */
void topics_watch_creations(struct topics *topics, void (*creating)(void *arg, struct bytes name),
                            void *arg);

/* Counts a master's changes that are not applied yet: whatever is appended next lies behind them.
 * NULL for an unknown topic. Valid until the next change. */
const struct topic *topics_find(const struct topics *topics, struct bytes name);
/* Only what is applied. */
const struct topic *topics_find_applied(const struct topics *topics, struct bytes name);
/* As topics_find, and refuses with REASON_NO_SUCH_TOPIC. */
const struct topic *topics_need(const struct topics *topics, struct bytes name,
                                struct refusal *refusal);
/* False while no applied topic has had a duplicate window, which spares a look-up a record. */
bool topics_may_drop_duplicates(const struct topics *topics);
bool topics_is_built_in(const struct topics *topics, struct bytes name);

/* Whether the log's format allows a topic a retention of its own. */
bool topics_check_may_keep(const struct topics *topics, struct refusal *refusal);

/* Each of these appends. */
bool topics_put(struct topics *topics, const struct topic *topic, struct refusal *refusal);
/* Creates a readable and writable topic unless there is one. */
bool topics_ensure(struct topics *topics, struct bytes name, int32_t queues,
                   struct refusal *refusal);
/* Has a topic of retries or dead letters kept at least as long as the one where a message failed.
 */
bool topics_keep_copies(struct topics *topics, struct bytes name, struct bytes origin,
                        struct refusal *refusal);
bool topics_remove(struct topics *topics, struct bytes name, struct refusal *refusal);

/* Adds the names of the built-in topics. */
void topics_list_built_in(const struct topics *topics, struct table *names);
/* A TopicConfig document. With cap, only the permissions in it are shown. */
void topic_write(const struct topic *topic, int permission_cap, struct buffer *out);
/* The document that the replicated map would hold for this one. On any thread. */
void topic_rewrite(struct bytes name, const struct json *config, struct buffer *out);
/* The members of a topicConfigTable: those that the replicated map lacks, or all. */
void topics_write_built_in(const struct topics *topics, int permission_cap, struct buffer *out);
void topics_write_all(const struct topics *topics, int permission_cap, struct buffer *out);
#define PERM_ALL (PERM_READ | PERM_WRITE | PERM_INHERIT)
