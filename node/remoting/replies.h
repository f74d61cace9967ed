/* node/remoting/replies.h: what the handlers share: reading the usual fields, and answering. */
#pragma once

#include "common/json.h"
#include "common/remoting/server.h"
#include "common/table.h"
#include "node/broker/reason.h"
#include "node/broker/state/position.h"
#include "node/broker/traffic/latency.h"

/* common/remoting/misread.h has the refusals that a client would misread under these codes. */
enum response_code code_of_reason(enum reason reason);
/* Apache's names for a send's or a pull's two codes. */
struct latency_labels latency_labels_of(int request_code, int response_code, bool has_waited);

void reply_refusal(struct request *request, const struct refusal *refusal);
/* A done_callback whose arg is a kept request. */
void reply_with_status(void *request, const struct refusal *refusal);
/* Answers with success, and frees the body. */
void reply_document(struct request *request, struct buffer *body);
/* Answers {"name": [the keys]}. */
void reply_with_keys(struct request *request, const char *name, const struct table *table);
void reply_number(struct request *request, const char *key, int64_t value);

/* For the caller to free. NULL after it has answered that the body is not a JSON object. */
const struct json *need_json_body(struct request *request);
#define LIST_MAX_ITEMS 10000
/* The same, for a body whose member of this name is an array of 1 to LIST_MAX_ITEMS. */
const struct json *need_json_list(struct request *request, const char *name,
                                  const struct json **list);
/* Reads the fields topic, consumerGroup and queueId. */
struct position need_position(struct field_reader *reader);
/* The log offset in the field msgId. False after it has answered that there is none. */
bool need_offset_of_id(struct request *request, uint64_t *offset);
size_t json_count(const struct json *parent);
/* A MessageQueue document. */
void write_message_queue(struct buffer *out, struct bytes broker_name, struct bytes topic,
                         int32_t queue_id);
