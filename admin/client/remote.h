/* admin/client/remote.h: a view of a cluster, for a command or the console: a loop, one
 * client an address, and the nameserver's answers. Calls here run the loop until they are answered,
 * so never make one from a callback. Returned frames are the caller's to free. */
#pragma once

#include "admin/client/asker.h"
#include "common/json.h"
#include "common/remoting/client.h"
#include "common/remoting/codes.h"

#define REMOTE_TIMEOUT_MS 10000

struct remote;

/* NULL stands for NAMESRV_ADDR, or else 127.0.0.1:9876. Dials nothing yet. */
struct remote *remote_new(const char *nameservers);
void remote_free(struct remote *remote);
struct loop *remote_loop(struct remote *remote);
size_t remote_nameserver_count(const struct remote *remote);
const char *remote_nameserver(const struct remote *remote, size_t index);
/* Shortens the wait for each answer. REMOTE_TIMEOUT_MS unless set. */
void remote_set_patience(struct remote *remote, int64_t patience_ms);
int64_t remote_patience_ms(const struct remote *remote);
/* Names in each request to a node, for its audit, the user who is behind it. May be NULL. */
void remote_act_for(struct remote *remote, const char *user);
/* Runs the loop for that long. */
void remote_pause(struct remote *remote, int64_t duration_ms);
/* Nodes are named by their inside addresses. This is the one to dial from here, as far as the
 * listings so far have told. It lasts until the next listing. */
const char *remote_address_to_dial(const struct remote *remote, const char *address);
/* Owned by the remote. */
struct client *remote_client(struct remote *remote, const char *address);

/* For the inquiries in admin/client. */
struct asker remote_asker(struct remote *remote);
/* NULL unless the answer is RES_SUCCESS. */
struct frame *remote_call(struct remote *remote, const char *address, int code,
                          const struct fields *fields, struct bytes body, struct error *err);
/* The answer, whatever its code, of the first nameserver that gives one. */
struct frame *remote_ask_nameserver(struct remote *remote, int code, const struct fields *fields,
                                    struct bytes body, struct error *err);
/* The parsed body of a nameserver's RES_SUCCESS, for json_free. */
const struct json *remote_query(struct remote *remote, int code, const struct fields *fields,
                                struct error *err);

/* The next four put together what all the nameservers that answer know, missing groups included:
 * one that was down or is new may know less than another. */

/* Every group. Fails with system_code CAUSE_NO_ROUTE where there is none. */
bool remote_cluster(struct remote *remote, struct group_list *out, struct error *err);
/* The groups that hold the topic. An unknown topic fails with system_code CAUSE_NO_ROUTE. */
bool remote_route(struct remote *remote, const char *topic, struct group_list *out,
                  struct error *err);
/* The forgotten groups that run and are turned away. Empty if no nameserver answers. */
struct group_list remote_returned(struct remote *remote);
/* Every topic, sorted. */
bool remote_topics(struct remote *remote, struct name_list *out, struct error *err);
/* Keeps the old route where no new one is to be had. */
void remote_refresh_route(struct remote *remote, const char *topic, struct group_list *route);

bool check_topic_argument(const char *topic, struct error *err);
