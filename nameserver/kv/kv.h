/* nameserver/kv/kv.h: key-value settings in namespaces, kept in Apache's kvConfig.json.
 *
 * Crash: a change is seen and answered only once it is durable. */
#pragma once

#include "common/remoting/server.h"

/* The namespace that maps an ordered topic to its "broker:queues;..." list. */
#define ORDER_TOPICS BYTES("ORDER_TOPIC_CONFIG")

struct kv;

/* Their module is the kv. */
extern const struct request_type kv_requests[];

struct kv *kv_open(struct loop *loop, const char *path, struct error *err);
/* Takes NULL. */
void kv_close(struct kv *kv);
/* NO_BYTES when absent. Valid until the loop's next pass. */
struct bytes kv_get(const struct kv *kv, struct bytes space, struct bytes key);
/* Writes {"table":{...}}, or nothing if there is no such namespace. */
void kv_put_namespace(const struct kv *kv, struct bytes space, struct buffer *out);
