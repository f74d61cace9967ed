/* A POP consumer gives a message up. SDKs ask until they hear OK, so nothing that has become
 * needless is an error. */
#include "common/memory.h"
#include "node/broker/modules.h"
#include "node/broker/pop/acks.h"
#include "node/broker/pop/pop.h"

struct burial {
    struct broker *broker;
    const struct caller *caller;
    const struct receipt_handle *handle;
    done_callback done;
    void *arg;
};

static void buried(void *arg, const struct refusal *refusal)
{
    struct burial burial = *(struct burial *)arg;
    free(arg);
    /* A message that retention has deleted needs no burial. */
    if (refusal && refusal->reason != REASON_NO_SUCH_RECORD)
        burial.done(burial.arg, refusal);
    else
        broker_ack(burial.broker, burial.caller, burial.handle, burial.done, burial.arg);
}

void broker_bury(struct broker *broker, const struct caller *caller,
                 const struct receipt_handle *handle, uint64_t log_offset, done_callback done,
                 void *arg)
{
    struct position at = handle->position;
    struct refusal refusal;
    if (!authorize_consumer(broker->access, caller, at.group, at.topic, &refusal) ||
        !check_group_name(at.group, &refusal) || !check_topic_name(at.topic, &refusal)) {
        done(arg, &refusal);
    } else if (acks_is_current(pops_acks(broker->pops), handle)) {
        struct burial *burial = NEW(struct burial);
        *burial = (struct burial){broker, caller, handle, done, arg};
        struct failed_message failed = {
            .group = at.group, .offset = log_offset, .delay_level = -1, .max_retries = -1};
        broker_send_back(broker, caller, &failed, buried, burial);
    } else {
        /* It changes nothing, but waits until what outdated the handle is confirmed. */
        broker_ack(broker, caller, handle, done, arg);
    }
}
