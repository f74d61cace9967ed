/* The operations of broker.h that concern quotas alone. */
#include "node/broker/modules.h"
#include "node/broker/quota/send_turns.h"

void broker_await_turn(struct broker *broker, struct turn_waiter *waiter)
{
    send_turns_await(broker->send_turns, waiter);
}

size_t *broker_forwarding_share(struct broker *broker, const struct caller *caller,
                                struct bytes topic)
{
    struct quota_subject *subject = send_turns_subject(broker->send_turns, caller->account, topic);
    return subject ? &subject->forwarded_bytes : NULL;
}

bool broker_admit_connection(struct broker *broker, const void *connection,
                             const struct caller *caller, struct refusal *refusal)
{
    return quotas_admit_connection(broker->quotas, connection, caller, refusal);
}

void broker_drop_connection(struct broker *broker, const void *connection)
{
    quotas_drop_connection(broker->quotas, connection);
}

void broker_change_quota(struct broker *broker, const struct caller *caller,
                         const struct quota *change, done_callback done, void *arg)
{
    struct refusal refusal;
    bool ok = authorize_admin(broker->access, caller, &refusal) &&
              quotas_change(broker->quotas, caller, *change, &refusal);
    shared_finish(broker->metadata.shared, ok, &refusal, done, arg);
}

void broker_write_quotas(const struct broker *broker, struct buffer *out)
{
    quotas_write_all(broker->quotas, out);
}
