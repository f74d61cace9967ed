/* node/remoting/handlers.h: the handlers in the table of adapter.c. Each takes a struct remoting.
 */
#pragma once

#include "node/remoting/adapter.h"
#include "node/remoting/replies.h"

void handle_send(void *module, struct request *request);
void free_spare_receipts(struct remoting *remoting);
void handle_reply(void *module, struct request *request);
void handle_end_transaction(void *module, struct request *request);
void handle_resume_transaction(void *module, struct request *request);
void handle_recall(void *module, struct request *request);

void handle_pull(void *module, struct request *request);
void handle_commit_offset(void *module, struct request *request);
void handle_query_offset(void *module, struct request *request);
void handle_send_back(void *module, struct request *request);
void handle_locks(void *module, struct request *request);

void handle_pop(void *module, struct request *request);
void handle_peek(void *module, struct request *request);
void handle_notification(void *module, struct request *request);
void handle_polling_info(void *module, struct request *request);
void handle_ack(void *module, struct request *request);
void handle_batch_ack(void *module, struct request *request);
void handle_change_invisibility(void *module, struct request *request);

void handle_heartbeat(void *module, struct request *request);
void handle_unregister(void *module, struct request *request);
void handle_consumer_list(void *module, struct request *request);
void handle_check_subscription(void *module, struct request *request);
void handle_query_assignment(void *module, struct request *request);
