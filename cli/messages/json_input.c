#include "cli/messages/json_input.h"

#include "common/base64.h"
#include "common/unicode.h"
#include "store/properties.h"
#include "store/record.h"

static const char *const members[] = {"id",         "offsetId", "topic",  "broker",     "queue",
                                      "offset",     "storedMs", "bornMs", "bornHost",   "retries",
                                      "properties", "size",     "body",   "bodyBase64", NULL};

/* They tell how the original reached its queue, and would delay the copy or leave it undecided. */
static const char *const spent_properties[] = {"DELAY",
                                               "REAL_TOPIC",
                                               "REAL_QID",
                                               "TRAN_MSG",
                                               "PGROUP",
                                               "TRANSACTION_CHECK_TIMES",
                                               "TIMER_DELAY_SEC",
                                               "TIMER_DELAY_MS",
                                               "TIMER_DELIVER_MS",
                                               "TIMER_OUT_MS",
                                               "TIMER_ENQUEUE_MS",
                                               "TIMER_DEQUEUE_MS",
                                               "TIMER_ROLL_TIMES",
                                               NULL};

static bool is_among(struct bytes name, const char *const *names)
{
    while (*names && !bytes_equal(name, bytes_of(*names)))
        names++;
    return *names != NULL;
}

static bool read_body(struct json_input *input, struct bytes *body, struct error *err)
{
    const struct json *text = json_field(input->object, "body");
    const struct json *encoded = json_field(input->object, "bodyBase64");
    const struct json *given = text ? text : encoded;
    if (!given || (text && encoded) || given->type != JSON_STRING)
        return error_set(err, "expected a string as either \"body\" or \"bodyBase64\"");
    input->body.size = 0;
    if (encoded && !base64_decode(encoded->text, &input->body))
        return error_set(err, "\"bodyBase64\" is not base64");
    *body = text ? text->text : buffer_bytes(&input->body);
    return true;
}

static bool has_separator(struct bytes text)
{
    return text.size && (memchr(text.data, 1, text.size) || memchr(text.data, 2, text.size));
}

static bool read_properties(struct json_input *input, struct bytes *properties, struct error *err)
{
    const struct json *given = json_field(input->object, "properties");
    if (given && given->type != JSON_OBJECT && given->type != JSON_NULL)
        return error_set(err, "\"properties\" must be an object");
    input->properties.size = 0;
    buffer_add(&input->properties, *properties);
    JSON_FOREACH (member, given) {
        struct bytes name = json_text(member->key);
        if (member->type == JSON_ARRAY || member->type == JSON_OBJECT || name.size == 0 ||
            has_separator(name) || has_separator(member->text))
            return error_set(err, "property '%.*s' must be named text without the bytes 1 and 2",
                             BYTES_ARG(name));
        if (member->type != JSON_NULL && !is_among(name, spent_properties) &&
            !properties_get(*properties, name).data)
            properties_add(&input->properties, name, member->text);
    }
    *properties = buffer_bytes(&input->properties);
    return properties->size <= PROPERTIES_MAX_BYTES ||
           error_set(err, "the properties have over %d bytes", PROPERTIES_MAX_BYTES);
}

bool json_input_read(struct json_input *input, struct bytes line, struct outgoing_message *message,
                     struct error *err)
{
    if (input->object)
        json_free(input->object);
    input->object = NULL;
    if (!utf8_is_valid(line))
        return error_set(err, "JSON must be UTF-8; convert it with 'iconv -t UTF-8'");
    const struct json *object = input->object = json_parse(line, err);
    if (object && object->type != JSON_OBJECT)
        error_set(err, "that is no JSON object");
    if (!object || object->type != JSON_OBJECT)
        return error_hint(err, "give one object a line, as 'jq -c' writes them");
    if (!read_body(input, &message->body, err))
        return false;
    JSON_FOREACH (member, object)
        if (!is_among(json_text(member->key), members))
            return error_set(err,
                             "a message has no member \"%.*s\"; its tag and keys are TAGS and KEYS "
                             "in \"properties\"",
                             BYTES_ARG(json_text(member->key)));
    message->broker_name = json_text_field(object, "broker");
    message->queue = json_field(object, "queue") ? json_int_field(object, "queue", -1) : 0;
    if (message->queue < 0)
        return error_set(err, "\"queue\" must be a whole number from 0");
    return read_properties(input, &message->properties, err);
}

void json_input_free(struct json_input *input)
{
    if (input->object)
        json_free(input->object);
    buffer_free(&input->body);
    buffer_free(&input->properties);
}
