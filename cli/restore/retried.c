#include "cli/restore/retried.h"

#include "admin/client/listing.h"
#include "common/memory.h"
#include "node/broker/state/position.h"
#include "store/properties.h"

struct retried_search {
    const struct topic_past *past;
    const struct topic_definition *definition;
    struct table parked;  /* From a retry's name to its struct parked_retry. */
    struct table waiting; /* From a failed message's id to the struct name_list of its groups. */
    struct buffer name;
    struct table *lowest;
};

/* A client that sends the retry itself may not name the message's place, so both ids count. */
struct parked_retry {
    char *group;
    char *ids[2];
};

static void parked_retry_free(void *arg)
{
    struct parked_retry *retry = arg;
    if (!retry)
        return;
    free(retry->group);
    free(retry->ids[0]);
    free(retry->ids[1]);
    free(retry);
}

static void groups_free(void *groups)
{
    name_list_free(groups);
    free(groups);
}

static void add_waiting(struct retried_search *search, struct bytes group, struct bytes id)
{
    if (id.size == 0)
        return;
    struct name_list *groups = table_get(&search->waiting, id);
    if (!groups) {
        groups = NEW(struct name_list);
        table_put(&search->waiting, id, groups);
    }
    name_list_add(groups, group);
}

static bool was_consumed(const struct retried_search *search, const struct record *retry,
                         struct bytes group)
{
    struct position_key room;
    struct bytes key = position_key((struct position){retry->topic, group, retry->queue_id}, &room);
    const char *text = table_get(&search->definition->offsets, key);
    int64_t offset = 0;
    return text && bytes_to_int(bytes_of(text), &offset) && (int64_t)retry->queue_offset < offset;
}

static bool note_retry(void *arg, const struct record *record, struct error *err)
{
    struct retried_search *search = arg;
    struct bytes properties = record->properties;
    (void)err;
    bool is_parked = bytes_equal(record->topic, BYTES(SCHEDULE_TOPIC)) ||
                     bytes_equal(record->topic, BYTES(TIMER_TOPIC));
    struct bytes topic =
        is_parked ? properties_get(properties, BYTES("REAL_TOPIC")) : record->topic;
    if (!bytes_start_with(topic, BYTES(RETRY_PREFIX)) ||
        !bytes_equal(properties_get(properties, BYTES("RETRY_TOPIC")), search->past->topic))
        return true;
    struct bytes group = bytes_after(topic, sizeof RETRY_PREFIX - 1);
    struct bytes origin = properties_get(properties, BYTES("ORIGIN_MESSAGE_ID"));
    struct bytes id = properties_get(properties, BYTES("UNIQ_KEY"));
    search->name.size = 0;
    buffer_printf(&search->name, "%d %.*s %.*s %.*s", record->reconsume_times, BYTES_ARG(group),
                  BYTES_ARG(origin), BYTES_ARG(id));
    parked_retry_free(table_remove(&search->parked, buffer_bytes(&search->name)));
    if (is_parked) {
        struct parked_retry *retry = NEW(struct parked_retry);
        *retry = (struct parked_retry){bytes_duplicate(group),
                                       {bytes_duplicate(origin), bytes_duplicate(id)}};
        table_put(&search->parked, buffer_bytes(&search->name), retry);
    } else if (!was_consumed(search, record, group)) {
        add_waiting(search, group, origin);
        add_waiting(search, group, id);
    }
    return true;
}

/* The retries of a group that has long been stopped may have left the log. */
static bool note_archived_retries(struct retried_search *search, uint64_t end, struct error *err)
{
    struct table seen = {0};
    bool ok = true;
    TABLE_FOREACH (at, &search->definition->offsets) {
        struct position position = position_of_key(at.key);
        if (!ok || !bytes_equal(position.topic, search->past->topic) ||
            table_put(&seen, position.group, &seen))
            continue;
        char *topic = text_format("%s%.*s", RETRY_PREFIX, BYTES_ARG(position.group));
        ok = store_history_walk_archive(search->past->history, bytes_of(topic), end, note_retry,
                                        search, err);
        free(topic);
    }
    table_clear(&seen, NULL);
    return ok;
}

/* A queue's messages come in order, so the first that is found is the lowest. */
static void lower_groups(struct retried_search *search, const struct record *message,
                         struct bytes id)
{
    const struct name_list *groups = id.size ? table_get(&search->waiting, id) : NULL;
    for (size_t i = 0; groups && i < groups->count; i++) {
        struct position position = {message->topic, bytes_of(groups->names[i]), message->queue_id};
        struct position_key room;
        struct bytes key = position_key(position, &room);
        if (table_get(search->lowest, key))
            continue;
        uint64_t *offset = NEW(uint64_t);
        *offset = message->queue_offset;
        table_put(search->lowest, key, offset);
    }
}

static bool note_message(void *arg, const struct record *message, struct error *err)
{
    char room[MESSAGE_ID_MAX_BYTES];
    size_t size = record_message_id(&message->store_host, message->offset, room);
    (void)err;
    lower_groups(arg, message, (struct bytes){(uint8_t *)room, size});
    lower_groups(arg, message, properties_get(message->properties, BYTES("UNIQ_KEY")));
    return true;
}

bool find_retried(const struct topic_past *past, const struct topic_definition *definition,
                  uint64_t end, struct table *lowest, struct error *err)
{
    struct retried_search search = {past, definition, .lowest = lowest};
    if (definition->offsets.count == 0)
        return true;
    bool ok = note_archived_retries(&search, end, err) &&
              store_history_walk_log(past->history, end, note_retry, &search, err);
    TABLE_FOREACH (at, &search.parked) {
        const struct parked_retry *retry = at.value;
        for (size_t i = 0; i < COUNT_OF(retry->ids); i++)
            add_waiting(&search, bytes_of(retry->group), bytes_of(retry->ids[i]));
    }
    ok = ok && (search.waiting.count == 0 || topic_past_each(past, note_message, &search, err));
    table_clear(&search.parked, parked_retry_free);
    table_clear(&search.waiting, groups_free);
    buffer_free(&search.name);
    return ok;
}
