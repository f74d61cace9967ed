/* admin/client/message.h: messages that an inquiry found, and how one is told as JSON. */
#pragma once

#include "store/record.h"

struct found_message {
    char *broker_name;
    uint8_t *encoded;
    struct record record; /* Borrows from encoded. */
};

/* A zeroed list is empty. */
struct message_list {
    struct found_message *messages;
    size_t count;
};

/* Copies the record. */
void message_list_add(struct message_list *list, const char *broker_name,
                      const struct record *record);
/* By store time, then by broker and place in its log. */
int message_compare(const struct found_message *a, const struct found_message *b);
/* Sorts by store time, oldest first, and keeps at most that many from the one end or the other. */
void message_list_keep(struct message_list *list, size_t count, bool newest);
void message_list_free(struct message_list *list);

/* The body as its sender gave it, which borrows from the record or from room. */
bool message_body(const struct record *record, struct buffer *room, struct bytes *body,
                  struct error *err);
/* The id that applications see, or else the offset id, for which it borrows room. */
struct bytes message_id(const struct record *record, char room[MESSAGE_ID_MAX_BYTES]);
/* As json_put_text, where bytes that are no UTF-8 become U+FFFD. */
void json_put_repaired(struct buffer *out, struct bytes text);
/* One object, always valid UTF-8. It has "body" for text, "bodyBase64" for other bytes, or
 * "bodyError". A body over max_body_bytes is cut, and "size" then tells the whole. */
void message_put_json(struct buffer *out, const char *broker_name, const struct record *record,
                      size_t max_body_bytes);
/* An array of them. */
void message_list_put_json(const struct message_list *list, size_t max_body_bytes,
                           struct buffer *out);
