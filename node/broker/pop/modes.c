/* A key is a position with queue 0, and a value is "PULL share" or "POP share". */
#include "node/broker/pop/modes.h"

#include "common/memory.h"

#define MODES_MAX 262144

struct modes {
    const struct node_settings *settings;
    const struct metadata *metadata;
    struct replicated_map *map;
};

const char *const request_mode_names[] = {[MODE_PULL] = "PULL", [MODE_POP] = "POP", NULL};

static void parse(struct bytes key, struct bytes value, void *parsed)
{
    (void)key;
    struct consume_mode *mode = parsed;
    struct bytes name = NO_BYTES;
    bytes_split(&value, ' ', &name);
    bytes_to_int(value, &mode->share);
    mode->mode = bytes_equal(name, BYTES("POP")) ? MODE_POP : MODE_PULL;
}

struct bytes mode_encode(const struct json *document, struct position_key *room,
                         struct buffer *value)
{
    struct position position = {json_text_field(document, "topic"),
                                json_text_field(document, "consumerGroup")};
    bool pops = bytes_equal(json_text_field(document, "mode"), BYTES("POP"));
    buffer_printf(value, "%s %lld", request_mode_names[pops ? MODE_POP : MODE_PULL],
                  (long long)json_int_field(document, "popShareQueueNum", 0));
    return position_key(position, room);
}

static const struct replicated_map_kind modes_kind = {
    .name = "request_modes",
    .parsed_bytes = sizeof(struct consume_mode),
    .parse = parse,
};

struct consume_mode modes_find(const struct modes *modes, struct bytes topic, struct bytes group)
{
    const struct node_settings *settings = modes->settings;
    struct position_key room;
    const struct consume_mode *found =
        replicated_map_latest(modes->map, position_key((struct position){topic, group}, &room));
    if (found)
        return *found;
    bool retry = bytes_start_with(topic, BYTES(RETRY_PREFIX));
    return (struct consume_mode){.mode = retry ? MODE_PULL
                                               : (enum request_mode)settings->default_request_mode,
                                 .share = settings->default_pop_share};
}

static bool check_mode(const struct modes *modes, const struct json *document,
                       struct refusal *refusal)
{
    struct bytes topic = json_text_field(document, "topic");
    struct bytes mode = json_text_field(document, "mode");
    if (bytes_start_with(topic, BYTES(RETRY_PREFIX)))
        return refuse(refusal, REASON_FORBIDDEN, "a retry topic is always pulled");
    if (!bytes_equal(mode, BYTES("POP")) && !bytes_equal(mode, BYTES("PULL")))
        return refuse(refusal, REASON_BAD_ARGUMENT, "the mode must be PULL or POP");
    if (replicated_map_count(modes->map) >= MODES_MAX)
        return refuse(refusal, REASON_LIMIT_REACHED,
                      "this group of nodes has its limit of %d modes", MODES_MAX);
    return topics_need(modes->metadata->topics, topic, refusal) &&
           groups_need(modes->metadata->groups, json_text_field(document, "consumerGroup"),
                       refusal);
}

bool modes_put(struct modes *modes, const struct json *document, struct refusal *refusal)
{
    if (!check_mode(modes, document, refusal))
        return false;
    struct position_key room;
    struct buffer value = {0};
    struct bytes key = mode_encode(document, &room, &value);
    replicated_map_put(modes->map, key, buffer_bytes(&value));
    buffer_free(&value);
    return replicated_map_flush(modes->map, refusal);
}

struct modes *modes_new(const struct journal *journal, const struct node_settings *settings,
                        const struct metadata *metadata)
{
    struct modes *modes = NEW(struct modes);
    *modes = (struct modes){settings, metadata, replicated_map_new(journal, &modes_kind, modes)};
    return modes;
}

void modes_free(struct modes *modes)
{
    replicated_map_free(modes->map);
    free(modes);
}

struct replicated_map *modes_replicated_map(const struct modes *modes)
{
    return modes->map;
}
