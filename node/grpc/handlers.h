/* node/grpc/handlers.h: what the adapter's files share. A handler takes its job's call. */
#pragma once

#include "common/table.h"
#include "node/grpc/adapter.h"
#include "node/grpc/delivery.h"

struct grpc_adapter {
    struct grpc_sources uses;
    struct grpc_server *server;
    struct client *master; /* NULL unless this node is a slave. */
    struct grpc_clients *clients;
    struct table spread_pollers; /* By peer. */
    struct body_digester *digester;
    struct buffer encoded_ok; /* A Status, for the answers to sends. */

    /* Used again by each send. */
    struct send send;
    struct buffer properties;
};

/* A call as the broker sees it. It lives in the call's memory. */
struct grpc_job {
    struct grpc_adapter *adapter;
    struct grpc_call *call;
    struct caller caller;
    struct client_session session; /* Open until the call is cancelled. Nothing is pushed to it. */
    struct waiting_call waiting;
};

enum status_code status_of_reason(enum reason reason);
void job_refuse(struct grpc_job *job, const struct refusal *refusal);
/* A done_callback, whose arg is the job. */
void job_answer_status(void *job, const struct refusal *refusal);
/* The client's id together with its account, so that no other account can pass for it. */
struct bytes job_client_key(const struct grpc_job *job);

void grpc_handle_send(struct grpc_job *job);
void grpc_handle_end_transaction(struct grpc_job *job);
void grpc_handle_recall(struct grpc_job *job);
void grpc_handle_receive(struct grpc_job *job);
/* Makes visible again the messages in the master's answer to a receive that has been cancelled. */
void grpc_undo_forwarded_receive(const struct grpc_job *job, struct bytes answer);
void grpc_handle_ack(struct grpc_job *job);
void grpc_handle_change_invisibility(struct grpc_job *job);
void grpc_handle_dead_letter(struct grpc_job *job);
