/* A definition's name is the quota's kind, a colon and its name. Its value is the document. */
#include "node/broker/quota/quotas.h"

#include <inttypes.h>

#include "common/audit.h"
#include "common/clock.h"
#include "common/log.h"
#include "common/memory.h"

#define NS_PER_SECOND INT64_C(1000000000)

struct quotas {
    struct shared *shared;
    struct access *access;
    struct table subjects[QUOTA_KIND_COUNT];
    struct table connections; /* To the subjects of their accounts. */
};

static struct quota_subject *need_subject(struct quotas *quotas, enum quota_kind kind,
                                          struct bytes name)
{
    struct quota_subject *subject = table_get(&quotas->subjects[kind], name);
    if (!subject) {
        subject = NEW(struct quota_subject);
        TAILQ_INIT(&subject->readers);
        table_put(&quotas->subjects[kind], name, subject);
    }
    return subject;
}

/* A limit of a later release is left out, and the others hold. */
static void read_limits(struct bytes value, struct quota *quota)
{
    struct error err;
    const struct json *document = value.size ? json_parse(value, &err) : NULL;
    for (size_t i = 0; i < QUOTA_LIMIT_COUNT; i++)
        quota->limits[i] = MAX_OF(json_int_field(document, quota_limit_names[i], 0), 0);
    json_free(document);
}

static bool read_definition(const struct definition *definition, struct quota *quota,
                            struct error *err)
{
    struct bytes name = definition->name, kind = NO_BYTES;
    bytes_split(&name, ':', &kind);
    if (!quota_init(quota, kind, name, err))
        return false;
    read_limits(definition->value, quota);
    return true;
}

/* A debt from the old rate is cut, but not below the turns that sends already have. Those keep
 * their order this way. */
static void definition_changed(void *arg, const struct definition *definition)
{
    struct quota quota;
    struct error err;
    if (!read_definition(definition, &quota, &err)) {
        log_warn("a quota is not enforced: %s", err.text);
        return;
    }
    struct quotas *quotas = arg;
    if (quota_is_empty(&quota) && !table_get(&quotas->subjects[quota.kind], bytes_of(quota.name)))
        return;
    struct quota_subject *subject = need_subject(quotas, quota.kind, bytes_of(quota.name));
    int64_t latest_ns = steady_ns() + QUOTA_BURST_NS + (int64_t)QUOTA_WAIT_MAX_MS * NS_PER_MS;
    for (size_t i = 0; i < QUOTA_RATE_COUNT; i++)
        if (quota.limits[i] != subject->quota.limits[i])
            subject->paid_until_ns[i] = MIN_OF(subject->paid_until_ns[i], latest_ns);
    subject->quota = quota;
    if (subject->readers_timer)
        timer_once(subject->readers_timer, 0);
}

bool quotas_change(struct quotas *quotas, const struct caller *caller, struct quota change,
                   struct refusal *refusal)
{
    struct buffer name = {0}, after = {0};
    buffer_printf(&name, "%s:%s", quota_kind_names[change.kind], change.name);
    struct bytes stored = shared_latest(quotas->shared, DEFINED_QUOTA, buffer_bytes(&name));
    struct quota before;
    bool is_deletion = quota_is_empty(&change);
    read_limits(stored, &before);
    quota_complete(&change, &before);
    if (!quota_is_empty(&change))
        quota_write(&change, &after);
    struct bytes value = after.size ? buffer_bytes(&after) : NO_BYTES;
    bool ok = is_deletion || shared_check_current(quotas->shared, refusal);
    if (ok) {
        audit_change(caller->audit, "quota", buffer_bytes(&name), stored, value);
        ok = shared_put(quotas->shared, DEFINED_QUOTA, buffer_bytes(&name), value, refusal);
    }
    buffer_free(&name);
    buffer_free(&after);
    return ok;
}

static void write_definition(void *out, const struct definition *definition)
{
    struct quota quota;
    struct error logged_before;
    if (read_definition(definition, &quota, &logged_before))
        quota_write(&quota, out);
}

void quotas_write_all(const struct quotas *quotas, struct buffer *out)
{
    definitions_each(shared_table(quotas->shared), DEFINED_QUOTA, write_definition, out);
}

const struct table *quotas_subjects(const struct quotas *quotas, enum quota_kind kind)
{
    return &quotas->subjects[kind];
}

struct quota_subject *quotas_account(struct quotas *quotas, struct bytes account)
{
    return account.size ? need_subject(quotas, QUOTA_OF_ACCOUNT, account) : NULL;
}

static struct quota_subject *find(const struct table *subjects, struct bytes name)
{
    return subjects->count && name.size ? table_get(subjects, name) : NULL;
}

bool quotas_find(struct quotas *quotas, struct bytes topic, struct bytes group,
                 struct bytes account, struct quota_subjects *out)
{
    out->of[QUOTA_OF_TOPIC] = find(&quotas->subjects[QUOTA_OF_TOPIC], topic);
    out->of[QUOTA_OF_GROUP] = find(&quotas->subjects[QUOTA_OF_GROUP], group);
    out->of[QUOTA_OF_ACCOUNT] = quotas_account(quotas, account);
    return out->of[QUOTA_OF_TOPIC] || out->of[QUOTA_OF_GROUP] || out->of[QUOTA_OF_ACCOUNT];
}

int64_t quota_next_turn_ns(const struct quota_subject *subject, enum quota_limit rate)
{
    if (!subject)
        return 0;
    int64_t paid_ns = MAX_OF(subject->paid_until_ns[rate], subject->paid_until_ns[rate + 1]);
    return paid_ns ? paid_ns - QUOTA_BURST_NS : 0;
}

/* One request has at most some MiB, so the product fits. */
static void charge(struct quota_subject *subject, size_t rate, uint64_t amount)
{
    int64_t limit = subject->quota.limits[rate];
    subject->use.amounts[rate] += amount;
    if (!limit)
        return;
    int64_t now_ns = steady_ns();
    subject->paid_until_ns[rate] =
        MAX_OF(subject->paid_until_ns[rate], now_ns) + (int64_t)amount * NS_PER_SECOND / limit;
}

void quotas_charge(const struct quota_subjects *subjects, enum quota_limit rate, uint64_t messages,
                   uint64_t bytes)
{
    for (size_t i = 0; i < QUOTA_KIND_COUNT; i++) {
        if (!subjects->of[i])
            continue;
        charge(subjects->of[i], rate, messages);
        charge(subjects->of[i], rate + 1, bytes);
    }
}

void timer_once_at(struct timer *timer, int64_t at_ns)
{
    int64_t left_ns = at_ns - steady_ns();
    timer_once(timer, left_ns > 0 ? left_ns / NS_PER_MS + 1 : 0);
}

static struct bytes key_of(const void *const *connection)
{
    return (struct bytes){(const uint8_t *)connection, sizeof *connection};
}

bool quotas_admit_connection(struct quotas *quotas, const void *connection,
                             const struct caller *caller, struct refusal *refusal)
{
    struct quota_subject *account = quotas_account(quotas, caller->account);
    if (!account || table_get(&quotas->connections, key_of(&connection)) == account)
        return true;
    int64_t limit = account->quota.limits[QUOTA_CONNECTIONS];
    /* Nodes and operators must not be locked out. */
    if (limit && account->connections >= (size_t)limit &&
        !caller_is_admin(quotas->access, caller)) {
        account->use.refused++;
        account->times_exceeded++;
        return refuse(refusal, REASON_OVER_QUOTA,
                      "over quota: account %s has its %" PRId64 " connections to this node",
                      account->quota.name, limit);
    }
    quotas_drop_connection(quotas, connection);
    table_put(&quotas->connections, key_of(&connection), account);
    account->connections++;
    return true;
}

void quotas_drop_connection(struct quotas *quotas, const void *connection)
{
    struct quota_subject *account = table_remove(&quotas->connections, key_of(&connection));
    if (account)
        account->connections--;
}

struct quotas *quotas_new(struct shared *shared, struct access *access)
{
    struct quotas *quotas = NEW(struct quotas);
    *quotas = (struct quotas){shared, access};
    definitions_watch(shared_table(shared), DEFINED_QUOTA, definition_changed, quotas);
    return quotas;
}

static void free_subject(void *value)
{
    struct quota_subject *subject = value;
    INVARIANT(!subject->waiting_bytes && TAILQ_EMPTY(&subject->readers));
    if (subject->readers_timer)
        timer_free(subject->readers_timer);
    free(subject);
}

void quotas_free(struct quotas *quotas)
{
    for (size_t i = 0; i < QUOTA_KIND_COUNT; i++)
        table_clear(&quotas->subjects[i], free_subject);
    table_clear(&quotas->connections, NULL);
    free(quotas);
}
