#include "node/broker/state/keep_rule.h"

#include "store/trim.h"

#define HOUR_MS INT64_C(3600000)
/* Apache's broker drops members that it does not know, so this tells who wrote a document. */
#define OURS_MEMBER "gantryKeeps"
#define COPIED_MEMBER "gantryCopiedKeepMs"

static struct keep_rule read_attributes(const struct json *attributes, bool is_ours)
{
    int64_t hours = MAX_OF(json_int_field(attributes, KEEP_HOURS_ATTRIBUTE, 0), 0);
    int64_t ms = hours > KEEP_FOR_EVER / HOUR_MS ? KEEP_FOR_EVER : hours * HOUR_MS;
    struct keep_rule rule = {
        .ms = ms ? ms : MAX_OF(json_int_field(attributes, KEEP_MS_ATTRIBUTE, 0), 0),
        .bytes = MAX_OF(json_int_field(attributes, KEEP_BYTES_ATTRIBUTE, 0), 0),
        .is_enforced = is_ours && json_bool_field(attributes, KEEP_ENFORCED_ATTRIBUTE, true)};
    rule.is_ours = is_ours && rule.ms;
    return rule;
}

struct keep_rule keep_rule_read(const struct json *config)
{
    struct keep_rule rule = read_attributes(json_field(config, "attributes"),
                                            json_bool_field(config, OURS_MEMBER, false));
    rule.copied_ms = json_int_field(config, COPIED_MEMBER, 0);
    return rule;
}

void keep_rule_write(const struct keep_rule *rule, struct buffer *out)
{
    if (rule->copied_ms)
        json_put_int_field(out, COPIED_MEMBER, rule->copied_ms);
    if (rule->is_ours)
        json_put_bool_field(out, OURS_MEMBER, true);
}

struct keep_rule keep_rule_changed(const struct keep_rule *old, struct bytes attributes)
{
    struct error we_wrote_them;
    const struct json *parsed = json_parse(attributes, &we_wrote_them);
    struct keep_rule rule = read_attributes(parsed, true);
    if (parsed)
        json_free(parsed);
    rule.copied_ms = old ? old->copied_ms : 0;
    return rule;
}

int64_t keep_rule_ms(const struct keep_rule *rule, int64_t log_ms)
{
    if (rule->ms && rule->is_enforced)
        return rule->ms;
    int64_t ms = MAX_OF(rule->ms, rule->copied_ms);
    return ms > log_ms ? ms : 0;
}

struct keep_cut keep_rule_cut(const struct keep_rule *old, const struct keep_rule *rule,
                              int64_t log_ms)
{
    int64_t old_ms = keep_rule_ms(old, log_ms), new_ms = keep_rule_ms(rule, log_ms);
    struct keep_cut cut = {.ms = new_ms ? new_ms : log_ms};
    cut.is_shorter = cut.ms < (old_ms ? old_ms : log_ms);
    if (!old->bytes || rule->bytes < old->bytes)
        cut.bytes = rule->bytes;
    return cut;
}

bool keep_rule_is_named(struct bytes changes)
{
    return changes.size && memmem(changes.data, changes.size, KEEP_ATTRIBUTE_PREFIX,
                                  sizeof KEEP_ATTRIBUTE_PREFIX - 1);
}

bool keep_rule_check_attribute(struct bytes key, struct bytes value, struct refusal *refusal)
{
    static const struct {
        const char *key;
        const char *unit;
    } numbers[] = {{KEEP_HOURS_ATTRIBUTE, "hours"},
                   {KEEP_MS_ATTRIBUTE, "milliseconds"},
                   {KEEP_BYTES_ATTRIBUTE, "bytes"}};
    int64_t number = 0;
    for (size_t i = 0; i < COUNT_OF(numbers); i++)
        if (bytes_equal(key, bytes_of(numbers[i].key)))
            return (bytes_to_int(value, &number) && number >= -1) ||
                   refuse(refusal, REASON_BAD_ARGUMENT,
                          "the attribute %s takes a whole number of %s, or -1 for none",
                          numbers[i].key, numbers[i].unit);
    if (bytes_equal(key, BYTES(KEEP_ENFORCED_ATTRIBUTE)))
        return bytes_equal(value, BYTES("true")) || bytes_equal(value, BYTES("false")) ||
               refuse(refusal, REASON_BAD_ARGUMENT, "the attribute %s takes true or false",
                      KEEP_ENFORCED_ATTRIBUTE);
    return refuse(refusal, REASON_BAD_ARGUMENT, "the attribute %.*s is not supported",
                  BYTES_ARG(key));
}
