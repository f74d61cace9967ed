#include "cli/messages/printer.h"

#include <errno.h>
#include <inttypes.h>
#include <unistd.h>

#include "cli/shared/text.h"
#include "cli/shared/text_table.h"
#include "cli/shared/times.h"
#include "store/properties.h"

#define ID_CHARACTERS 64
#define LABEL_CHARACTERS 24
#define PREVIEW_CHARACTERS 60

static struct bytes property(const struct record *record, const char *name)
{
    return properties_get(record->properties, bytes_of(name));
}

/* For a body that cannot be inflated, the reason. */
static struct bytes body_or_reason(const struct record *record, struct buffer *room)
{
    struct bytes body;
    struct error err;
    if (message_body(record, room, &body, &err))
        return body;
    room->size = 0;
    buffer_printf(room, "(%s)", err.text);
    return buffer_bytes(room);
}

static void add_label(struct buffer *line, struct bytes label, struct bytes value)
{
    if (value.size == 0)
        return;
    buffer_add(line, label);
    add_escaped(line, value, SIZE_MAX);
    buffer_add(line, BYTES("  "));
}

static void add_line(struct printer *printer, const char *broker_name, const struct record *record)
{
    struct buffer *line = &printer->line;
    buffer_printf(line, "%s  ", format_time(record->store_ms).text);
    add_escaped(line, bytes_of(broker_name), SIZE_MAX);
    buffer_printf(line, "/%d@%" PRIu64 "  ", record->queue_id, record->queue_offset);
    add_label(line, BYTES("TAGS="), property(record, "TAGS"));
    add_label(line, BYTES("KEYS="), property(record, "KEYS"));
    add_escaped(line, body_or_reason(record, &printer->inflated), SIZE_MAX);
}

static void add_json(struct buffer *line, const char *broker_name, const struct record *record)
{
    struct buffer document = {0};
    message_put_json(&document, broker_name, record, SIZE_MAX);
    add_safe_json(line, buffer_bytes(&document));
    buffer_free(&document);
}

bool print_message(void *arg, const char *broker_name, const struct record *record,
                   struct error *err)
{
    struct printer *printer = arg;
    struct bytes text = NO_BYTES;
    /* One bad body must not bar the way to all the later ones. */
    if (printer->style != STYLE_LINE && !message_body(record, &printer->inflated, &text, err)) {
        print_problem("Skipped offset %" PRIu64 " in queue %d of %s: %s.", record->queue_offset,
                      record->queue_id, broker_name, err->text);
        printer->unreadable++;
        return true;
    }
    if (printer->printed++ == 0)
        printer->to_terminal = isatty(STDOUT_FILENO);
    printer->line.size = 0;
    if (printer->style == STYLE_LINE)
        add_line(printer, broker_name, record);
    else if (printer->style == STYLE_JSON)
        add_json(&printer->line, broker_name, record);
    else if (printer->to_terminal)
        add_escaped(&printer->line, text, SIZE_MAX);
    if (printer->line.size)
        text = buffer_bytes(&printer->line);
    if ((text.size && fwrite(text.data, text.size, 1, stdout) != 1) || putchar('\n') == EOF)
        return error_from_errno(err, errno, "cannot write the output");
    return true;
}

bool flush_output(void *arg, struct error *err)
{
    (void)arg;
    return fflush(stdout) == 0 || error_from_errno(err, errno, "cannot write the output");
}

void printer_free(struct printer *printer)
{
    buffer_free(&printer->inflated);
    buffer_free(&printer->line);
}

void print_message_table(const struct message_list *list, enum message_place place)
{
    static const char *const headings[] = {[PLACE_QUEUE] = "BROKER\tQUEUE\tOFFSET",
                                           [PLACE_ORIGIN] = "TOPIC\tTRIES",
                                           [PLACE_TOPIC] = "TOPIC\tQUEUE"};
    struct text_table table = {0};
    struct buffer room = {0};
    text_table_row(&table, "STORED\t%s\tID\tTAGS\tKEYS\tBODY", headings[place]);
    for (size_t i = 0; i < list->count; i++) {
        const struct record *record = &list->messages[i].record;
        char id[MESSAGE_ID_MAX_BYTES];
        text_table_add(&table, "%s", format_time(record->store_ms).text);
        if (place == PLACE_ORIGIN) {
            text_table_add_cell(&table, property(record, "RETRY_TOPIC"), TOPIC_MAX_BYTES);
            text_table_add(&table, "\t%d", record->reconsume_times);
        } else if (place == PLACE_TOPIC) {
            text_table_add_cell(&table, record->topic, RETRY_TOPIC_MAX_BYTES);
            text_table_add(&table, "\t%d", record->queue_id);
        } else {
            text_table_add(&table, "\t%s\t%d\t%" PRIu64, list->messages[i].broker_name,
                           record->queue_id, record->queue_offset);
        }
        text_table_add_cell(&table, message_id(record, id), ID_CHARACTERS);
        text_table_add_cell(&table, property(record, "TAGS"), LABEL_CHARACTERS);
        text_table_add_cell(&table, property(record, "KEYS"), LABEL_CHARACTERS);
        text_table_add_cell(&table, body_or_reason(record, &room), PREVIEW_CHARACTERS);
        text_table_end_row(&table);
    }
    text_table_print(&table, stdout);
    buffer_free(&room);
}

static void add_detail(struct text_table *table, const char *label, struct bytes value)
{
    text_table_add(table, "%s", label);
    text_table_add_cell(table, value, SIZE_MAX);
    text_table_end_row(table);
}

static void add_details(struct text_table *table, const struct found_message *message)
{
    const struct record *record = &message->record;
    char id[MESSAGE_ID_MAX_BYTES], born_host[ADDRESS_MAX_BYTES];
    struct buffer room = {0};
    host_format(&record->born_host, born_host);
    add_detail(table, "Id", message_id(record, id));
    text_table_row(table, "Offset id\t%.*s",
                   (int)record_message_id(&record->store_host, record->offset, id), id);
    add_detail(table, "Topic", record->topic);
    text_table_row(table, "Place\t%s, queue %d, offset %" PRIu64, message->broker_name,
                   record->queue_id, record->queue_offset);
    text_table_row(table, "Sent\t%s from %s", format_time(record->born_ms).text, born_host);
    text_table_row(table, "Stored\t%s", format_time(record->store_ms).text);
    text_table_row(table, "Retries\t%d", record->reconsume_times);
    struct bytes rest = record->properties, name, value;
    for (const char *label = "Properties"; properties_next(&rest, &name, &value); label = "") {
        room.size = 0;
        buffer_add(&room, name);
        buffer_add_byte(&room, '=');
        buffer_add(&room, value);
        add_detail(table, label, buffer_bytes(&room));
    }
    add_detail(table, "Body", body_or_reason(record, &room));
    buffer_free(&room);
}

void print_message_details(const struct message_list *list)
{
    for (size_t i = 0; i < list->count; i++) {
        struct text_table table = {0};
        if (i > 0)
            text_table_end_row(&table);
        add_details(&table, &list->messages[i]);
        text_table_print(&table, stdout);
    }
}

void print_messages_as_json(const struct message_list *list)
{
    for (size_t i = 0; i < list->count; i++) {
        struct buffer document = {0};
        message_put_json(&document, list->messages[i].broker_name, &list->messages[i].record,
                         SIZE_MAX);
        print_document(&document);
    }
}
