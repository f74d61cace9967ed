/* admin/client/asker.h: questions to a cluster's nodes, which the commands and the console
 * share. They use only Apache's requests, so its brokers answer them too.
 *
 * Threads:   every inquiry waits for its answers: never make one on a server's loop.
 * Ownership: returned frames are for free, and documents for json_free. */
#pragma once

#include "admin/client/listing.h"
#include "common/remoting/codes.h"
#include "common/remoting/frame.h"

struct asker {
    /* Waits for the response, whatever its code. NULL if none came. fields may be NULL. */
    struct frame *(*call)(void *arg, const char *address, int code, const struct fields *fields,
                          struct bytes body, struct error *err);
    void *arg;
};

/* Sets err to the response's remark and code, and returns false. */
bool remote_refusal(const char *address, const struct frame *response, struct error *err);
/* NULL unless the answer is RES_SUCCESS. */
struct frame *ask(struct asker asker, const char *address, int code, const struct fields *fields,
                  struct bytes body, struct error *err);
/* Frees the response, which may be NULL, and gives the parsed body of a RES_SUCCESS. */
const struct json *json_of_answer(const char *name, struct frame *response, struct error *err);

/* The answer, whatever its code, of the master, or else of the first slave that gives one. A stale
 * slave's refusal is the last choice. */
struct frame *ask_group(struct asker asker, const struct listed_group *group, int code,
                        const struct fields *fields, struct error *err);
const struct json *ask_group_json(struct asker asker, const struct listed_group *group, int code,
                                  const struct fields *fields, struct error *err);
/* The answer's field "offset", or -1 where the node says that there is none. */
bool ask_group_offset(struct asker asker, const struct listed_group *group, int code,
                      const struct fields *fields, int64_t *offset, struct error *err);
/* A change, which only the master can make. */
bool tell_master(struct asker asker, const struct listed_group *group, int code,
                 const struct fields *fields, struct bytes body, struct error *err);
