/* admin/client/inventory/traits.h: a topic's or a consumer group's definition in a form that can be
 * compared and shown: a sorted map from a key to its text, without what is as usual. Two brokers
 * that behave alike have equal traits, whichever members their documents leave out. No I/O. */
#pragma once

#include "common/json.h"
#include "common/sorted_map.h"

enum trait_type {
    TRAIT_FLAG,
    TRAIT_NUMBER,
    TRAIT_CHOICE,
    TRAIT_NUMBERS, /* Joined by ", ". */
    TRAIT_TEXTS,   /* Each is a trait of its own, "key.name". */
    TRAIT_COUNTS,  /* The same, with numbers. */
};

struct trait_row {
    const char *key; /* NULL ends a table. */
    enum trait_type type;
    const char *member; /* Of Apache's document, if it holds just this value. */
    int64_t usual;      /* A number, a flag or an index into choices. -1 for none. */
    int64_t max;
    const char *const *choices;
};

extern const struct trait_row topic_rows[];
extern const struct trait_row consumer_group_rows[];

#define TRAIT_ATTRIBUTES "attributes."
#define TRAIT_ENFORCED TRAIT_ATTRIBUTES "reserve.enforced"
#define TRAIT_POP "pop."

/* NO_BYTES for one that is as usual. */
struct bytes traits_get(const struct sorted_map *traits, struct bytes key);
int64_t traits_number(const struct sorted_map *traits, const char *key, int64_t fallback);
/* The key is the prefix and the name. */
void traits_put(struct sorted_map *traits, const char *prefix, struct bytes name,
                struct bytes text);
/* Puts a flag, a number or a choice, unless it is the usual one. */
void traits_put_value(struct sorted_map *traits, const struct trait_row *row, int64_t value);
/* Adds "key: before -> after" for each difference, joined by ", ". rows may be NULL. Returns
 * whether there was any. */
bool traits_describe_change(const struct trait_row *rows, const struct sorted_map *before,
                            const struct sorted_map *after, struct buffer *out);

/* From a TopicConfig or a SubscriptionGroupConfig. NULL stands for a group's defaults. */
void traits_of_topic(const struct json *config, struct sorted_map *traits);
void traits_of_consumer_group(const struct json *config, struct sorted_map *traits);
/* Fills in what a file may leave out, and takes out what says nothing. */
void traits_complete_topic(struct sorted_map *traits);
bool traits_complete_consumer_group(struct sorted_map *traits, struct error *err);

/* Sets both numbers of queues, and unless they are 0 the ROUTE_ bits. */
void traits_change_topic(struct sorted_map *traits, int queues, int permissions);

/* Whether it is marked as ordered, or takes FIFO messages. */
bool traits_are_ordered(const struct sorted_map *topic);
int64_t traits_write_queues(const struct sorted_map *topic);
/* The topic's own retention time, or 0. */
int64_t traits_keep_ms(const struct sorted_map *topic);
/* Gives one topic the other's retention time, and not its limit in bytes. */
void traits_copy_keep_time(const struct sorted_map *from, struct sorted_map *to);
int traits_permission(const struct sorted_map *topic);
/* Adds the changes of attributes, as in "+key=value,-key", for a broker of ours or Apache's. */
void traits_add_attribute_changes(const struct sorted_map *before, const struct sorted_map *after,
                                  bool is_ours, struct buffer *out);
/* A SubscriptionGroupConfig. It keeps the members of old, which may be NULL, that no trait has. */
void traits_write_consumer_group(struct bytes name, const struct sorted_map *traits,
                                 const struct json *old, struct buffer *out);
