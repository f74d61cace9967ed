/* node/requests.h: what the node's handlers share. */
#pragma once

#include "common/json.h"
#include "common/remoting/origin.h"
#include "common/table.h"
#include "node/journal.h"

/* A request_flag: goes to the master where requests are forwarded, and is served here otherwise. */
#define REQUEST_MASTER_FIRST 0x100
/* A request_flag: a slave passes it to the master on fixed roles too. */
#define REQUEST_ALWAYS_FORWARDED 0x200
#define REQUEST_WRITES (REQUEST_MASTER_ONLY | REQUEST_APPENDS)

/* Answers with success, and frees the body. */
void reply_document(struct request *request, struct buffer *body);
/* Answers {"name": [the keys]}. */
void reply_with_keys(struct request *request, const char *name, const struct table *table);
void reply_number(struct request *request, const char *key, int64_t value);
/* For the caller to free. NULL after it has answered that the body is not a JSON object. */
const struct json *need_json_body(struct request *request);
/* Straight after READ_COLD: takes the request, and dispatches it again once the read will work. */
void retry_when_warm(struct store *store, struct request *request);
/* Reads the record at a log offset. False after it has taken the request, to answer that there is
 * none or to try again once the disk has been read. */
bool need_record(struct store *store, struct request *request, uint64_t offset,
                 struct record *record, struct slice *slice);
