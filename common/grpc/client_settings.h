/* common/grpc/client_settings.h: the answer to the Settings that open a Telemetry stream. */
#pragma once

#include "common/grpc/call.h"
#include "common/retry_policy.h"

/* Refuses a client of lite topics, or of no known kind, and then returns false. */
bool grpc_check_settings(struct grpc_call *call, const Pb__Settings *settings);
/* Each completes the client's own settings, and adds them to the call's answer. */
void grpc_answer_producer(struct grpc_call *call, Pb__Settings settings, int64_t max_body_bytes);
void grpc_answer_consumer(struct grpc_call *call, Pb__Settings settings,
                          const struct retry_policy *retries, bool fifo);
