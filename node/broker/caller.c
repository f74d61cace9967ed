#include "node/broker/caller.h"

#include "node/broker/state/names.h"

static bool may_use_topic(const struct account *account, const struct host *from,
                          struct bytes topic, unsigned rights, struct error *why)
{
    if (bytes_start_with(topic, BYTES(RETRY_PREFIX))) {
        struct resource group = {RESOURCE_GROUP, bytes_after(topic, sizeof RETRY_PREFIX - 1)};
        return account_may(account, from, group, rights == RIGHT_PUB ? RIGHT_SUB : rights, why);
    }
    /* These hold the delayed and undecided messages of every topic. */
    if (rights & RIGHT_SUB && topic_is_closed(topic) && !account_need_admin(account, why))
        return error_hint(why, "topic %.*s is the broker's own", BYTES_ARG(topic));
    return account_may(account, from, (struct resource){RESOURCE_TOPIC, topic}, rights, why);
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
                     unsigned rights, struct refusal *refusal)
{
    if (topic_has_secrets(topic))
        return refuse(refusal, REASON_FORBIDDEN, "topic %.*s holds secrets, and is closed to all",
                      BYTES_ARG(topic));
    struct error why;
    return !access_is_on(access) ||
           may_use_topic(account_of(access, caller), &caller->origin, topic, rights, &why) ||
           deny(access, caller, &why, refusal);
}

bool authorize_group_for(struct access *access, const struct caller *caller, struct bytes group,
                         unsigned rights, struct refusal *refusal)
{
    struct error why;
    return !access_is_on(access) ||
           account_may(account_of(access, caller), &caller->origin,
                       (struct resource){RESOURCE_GROUP, group}, rights, &why) ||
           deny(access, caller, &why, refusal);
}

bool authorize_group(struct access *access, const struct caller *caller, struct bytes group,
                     struct refusal *refusal)
{
    return authorize_group_for(access, caller, group, RIGHT_SUB, refusal);
}

bool authorize_consumer(struct access *access, const struct caller *caller, struct bytes group,
                        struct bytes topic, struct refusal *refusal)
{
    return authorize_group(access, caller, group, refusal) &&
           authorize_topic(access, caller, topic, RIGHT_SUB, refusal);
}

bool caller_may_view_cluster(const struct access *access, const struct caller *caller)
{
    struct error unused;
    return access_allows_on_cluster(access, account_of(access, caller), &caller->origin, RIGHT_GET,
                                    &unused);
}

bool caller_may_view_group(const struct access *access, const struct caller *caller,
                           struct bytes group)
{
    struct error unused;
    return account_may(account_of(access, caller), &caller->origin,
                       (struct resource){RESOURCE_GROUP, group}, RIGHT_SUB | RIGHT_GET, &unused);
}

bool authorize_group_view(struct access *access, const struct caller *caller, struct bytes group,
                          struct refusal *refusal)
{
    return caller_may_view_cluster(access, caller) ||
           authorize_group_for(access, caller, group, RIGHT_SUB | RIGHT_GET, refusal);
}

bool authorize_admin(struct access *access, const struct caller *caller, struct refusal *refusal)
{
    struct error why;
    return access_allows_on_cluster(access, account_of(access, caller), &caller->origin,
                                    RIGHT_UPDATE, &why) ||
           deny(access, caller, &why, refusal);
}

bool caller_is_admin(const struct access *access, const struct caller *caller)
{
    return account_of(access, caller)->admin;
}

bool authorize_super(struct access *access, const struct caller *caller, struct refusal *refusal)
{
    struct error why;
    return account_need_admin(account_of(access, caller), &why) ||
           deny(access, caller, &why, refusal);
}

bool account_may_subscribe(const struct account *account, const struct host *from,
                           struct bytes topic)
{
    struct error unused;
    return may_use_topic(account, from, topic, RIGHT_SUB, &unused);
}

bool account_may_publish(const struct account *account, const struct host *from, struct bytes topic)
{
    struct error unused;
    return may_use_topic(account, from, topic, RIGHT_PUB, &unused);
}
