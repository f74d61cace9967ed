/* nameserver/grpc/routes.h: QueryRoute and QueryAssignment. Each takes its call. */
#pragma once

#include "common/grpc/call.h"
#include "nameserver/routes/registry.h"

void grpc_answer_route(const struct registry *registry, struct grpc_call *call);
void grpc_answer_assignment(const struct registry *registry, struct grpc_call *call);
