#include "node/broker/caller.h"

#include "node/broker/state/names.h"

static bool may_use_group(const struct account *account, struct bytes group, struct error *why)
{
    return grants_allow(&account->groups, group, RIGHT_SUB) ||
           error_set(why, "account %s has no SUB on group %.*s", account->name, BYTES_ARG(group));
}

static bool may_use_topic(const struct account *account, struct bytes topic, enum right right,
                          struct error *why)
{
    if (bytes_start_with(topic, BYTES(RETRY_PREFIX)))
        return may_use_group(account, bytes_after(topic, sizeof RETRY_PREFIX - 1), why);
    /* These hold the delayed and undecided messages of every topic. */
    if (right == RIGHT_SUB && topic_is_closed(topic) && !account_need_admin(account, why))
        return error_hint(why, "topic %.*s is the broker's own", BYTES_ARG(topic));
    return grants_allow(&account->topics, topic, right) ||
           error_set(why, "account %s has no %s on topic %.*s", account->name,
                     right == RIGHT_PUB ? "PUB" : "SUB", BYTES_ARG(topic));
}

static const struct account *account_of(const struct access *access, const struct caller *caller)
{
    return access_account(access, &caller->origin, caller->account);
}

static bool deny(struct access *access, const struct caller *caller, const struct error *why,
                 struct refusal *refusal)
{
    access_note_refusal(access, caller->request_name, &caller->origin, why->text);
    return refuse(refusal, REASON_NOT_AUTHORIZED, "no permission: %s", why->text);
}

bool authorize_topic(struct access *access, const struct caller *caller, struct bytes topic,
                     enum right right, struct refusal *refusal)
{
    struct error why;
    return !access_is_on(access) || may_use_topic(account_of(access, caller), topic, right, &why) ||
           deny(access, caller, &why, refusal);
}

bool authorize_group(struct access *access, const struct caller *caller, struct bytes group,
                     struct refusal *refusal)
{
    struct error why;
    return !access_is_on(access) || may_use_group(account_of(access, caller), group, &why) ||
           deny(access, caller, &why, refusal);
}

bool authorize_consumer(struct access *access, const struct caller *caller, struct bytes group,
                        struct bytes topic, struct refusal *refusal)
{
    return authorize_group(access, caller, group, refusal) &&
           authorize_topic(access, caller, topic, RIGHT_SUB, refusal);
}

bool authorize_admin(struct access *access, const struct caller *caller, struct refusal *refusal)
{
    struct error why;
    return account_need_admin(account_of(access, caller), &why) ||
           deny(access, caller, &why, refusal);
}

bool account_may_publish(const struct account *account, struct bytes topic)
{
    struct error unused;
    return may_use_topic(account, topic, RIGHT_PUB, &unused);
}
