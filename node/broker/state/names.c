#include "node/broker/state/names.h"

static bool is_name_character(uint8_t c)
{
    uint8_t lower = c | 0x20;
    return (lower >= 'a' && lower <= 'z') || (c >= '0' && c <= '9') || c == '_' || c == '-' ||
           c == '%' || c == '|';
}

static bool check_name(bool of_topic, struct bytes name, size_t max_bytes, struct refusal *refusal)
{
    const char *what = of_topic ? "topic" : "group";
    enum reason bad = of_topic ? REASON_BAD_TOPIC_NAME : REASON_BAD_GROUP_NAME;
    if (name.size == 0)
        return refuse(refusal, bad, "the %s name is empty", what);
    if (name.size > max_bytes)
        return refuse(refusal, of_topic ? REASON_TOPIC_NAME_TOO_LONG : REASON_GROUP_NAME_TOO_LONG,
                      "the %s name is too long: %zu bytes, over the limit of %zu", what, name.size,
                      max_bytes);
    for (size_t i = 0; i < name.size; i++)
        if (!is_name_character(name.data[i]))
            return refuse(refusal, bad,
                          "the %s name \"%.*s\" has an illegal character; use letters, digits "
                          "and _-%%|",
                          what, BYTES_ARG(name));
    return true;
}

bool check_topic_name(struct bytes name, struct refusal *refusal)
{
    bool of_group = bytes_start_with(name, BYTES(RETRY_PREFIX)) ||
                    bytes_start_with(name, BYTES(DEAD_LETTER_PREFIX));
    return check_name(true, name, of_group ? RETRY_TOPIC_MAX_BYTES : TOPIC_MAX_BYTES, refusal);
}

bool check_group_name(struct bytes name, struct refusal *refusal)
{
    return check_name(false, name, GROUP_MAX_BYTES, refusal);
}

bool topic_is_closed(struct bytes name)
{
    return topic_is_internal(name) || bytes_equal(name, BYTES("TRANS_CHECK_MAX_TIME_TOPIC")) ||
           bytes_equal(name, BYTES("SELF_TEST_TOPIC")) ||
           bytes_equal(name, BYTES("OFFSET_MOVED_EVENT"));
}

struct bytes group_topic(const char *prefix, struct bytes group,
                         uint8_t room[RETRY_TOPIC_MAX_BYTES])
{
    struct bytes start = bytes_of(prefix);
    INVARIANT(start.size + group.size <= RETRY_TOPIC_MAX_BYTES);
    memcpy(room, start.data, start.size);
    memcpy(room + start.size, group.data, group.size);
    return (struct bytes){room, start.size + group.size};
}
