/* cli/messages/printer.h: messages on stdout. Nothing in one can act on a terminal. */
#pragma once

#include "admin/client/message.h"

enum print_style {
    STYLE_BODY, /* Only the body: its very bytes, unless stdout is a terminal. */
    STYLE_LINE, /* Time, place, tags, keys and body, for a stream that no table can align. */
    STYLE_JSON,
};

/* Set the style, and leave the rest zero. */
struct printer {
    enum print_style style;
    int64_t printed;
    int64_t unreadable; /* Bodies that STYLE_BODY and STYLE_JSON reported and skipped. */
    bool to_terminal;
    struct buffer inflated;
    struct buffer line;
};

/* These two fit reader_options, with a printer as arg. */
bool print_message(void *arg, const char *broker_name, const struct record *record,
                   struct error *err);
bool flush_output(void *arg, struct error *err);
void printer_free(struct printer *printer);

/* How a table says where a message is. */
enum message_place {
    PLACE_QUEUE,
    PLACE_ORIGIN, /* Of a dead letter. */
    PLACE_TOPIC,
};
/* One row each, with the start of the body. */
void print_message_table(const struct message_list *list, enum message_place place);
/* Every field and property, and the whole body. */
void print_message_details(const struct message_list *list);
/* One object a line. */
void print_messages_as_json(const struct message_list *list);
