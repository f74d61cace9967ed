/* What operators write: settings and account files. */
#include <stdlib.h>

#include "cli/definitions/file.h"
#include "common/auth/initial.h"
#include "common/auth/stored.h"
#include "common/quota.h"
#include "common/settings/properties.h"
#include "node/config.h"
#include "tests/fuzz/fuzz.h"

/* Only known keys: looking for what another one misspells would take nearly all the time. */
static bool set(void *table, struct bytes key, struct bytes value, size_t line, struct error *err)
{
    (void)line;
    const struct setting *row = NULL;
    for (size_t i = 0; (row = settings_row(table, i)); i++)
        if (bytes_equal(key, bytes_of(row->key)))
            (void)settings_set(table, key, value, "fuzz", err);
    return true;
}

void fuzz_settings(struct bytes input)
{
    struct node_config config;
    struct error err;
    struct buffer dump = {0};
    node_config_init(&config);
    (void)settings_update_live(config.table, input, &err);
    (void)properties_file_parse(input, set, config.table, &err);
    settings_dump(config.table, &dump);
    INVARIANT(properties_file_parse(buffer_bytes(&dump), set, config.table, &err));
    buffer_free(&dump);
    node_config_free(&config);
}

/* A policy that was taken reads back as the same text. */
static void fuzz_policy(struct bytes input)
{
    struct error err;
    struct buffer first = {0}, second = {0};
    struct policy *policy = policy_decode(input, &err);
    if (policy_write(policy, BYTES("shop"), NO_BYTES, &first)) {
        struct policy *again = policy_decode(buffer_bytes(&first), &err);
        INVARIANT(policy_write(again, BYTES("shop"), NO_BYTES, &second) &&
                  bytes_equal(buffer_bytes(&first), buffer_bytes(&second)));
        (void)policy_allows(again, &(struct host){0}, (struct resource){RESOURCE_TOPIC, input},
                            RIGHT_PUB);
        policy_free(again);
    }
    policy_free(policy);
    buffer_free(&first);
    buffer_free(&second);
}

/* What two values merge to does not depend on their order. */
static void fuzz_parts(struct bytes input)
{
    struct error err;
    struct bytes a = {input.data, input.size / 2}, b = bytes_after(input, a.size);
    struct buffer first = {0}, second = {0};
    policy_free(stored_policy_read(input, &err));
    if (parts_merge(a, b, SIZE_MAX, &first))
        INVARIANT(parts_merge(b, a, SIZE_MAX, &second) &&
                  bytes_equal(buffer_bytes(&first), buffer_bytes(&second)));
    buffer_free(&first);
    buffer_free(&second);
}

/* A quota that was taken reads back the same, and so does each limit as it is shown. */
static void fuzz_quota(struct bytes input)
{
    struct error err;
    struct quota quota, again;
    const struct json *document = json_parse(input, &err);
    bool is_taken = quota_read(document, &quota, &err);
    json_free(document);
    if (!is_taken)
        return;
    struct buffer text = {0};
    quota_write_change(&quota, &text);
    document = json_parse(buffer_bytes(&text), &err);
    INVARIANT(quota_read(document, &again, &err) && strcmp(quota.name, again.name) == 0);
    json_free(document);
    for (enum quota_limit limit = 0; limit < QUOTA_LIMIT_COUNT; limit++) {
        INVARIANT(quota.limits[limit] == again.limits[limit]);
        text.size = 0;
        quota_add_limit_text(&quota, limit, &text);
        again.limits[limit] = QUOTA_UNCHANGED;
        INVARIANT(quota_set_limit(&again, bytes_of(quota_limit_names[limit]), buffer_bytes(&text),
                                  &err) &&
                  again.limits[limit] == MAX_OF(quota.limits[limit], 0));
    }
    buffer_free(&text);
}

void fuzz_accounts(struct bytes input)
{
    struct rules rules = {0};
    struct error err;
    fuzz_policy(input);
    fuzz_parts(input);
    struct cluster_file file = {0};
    if (!cluster_file_read(input, &file, &err))
        INVARIANT(bytes_start_with(bytes_of(err.text), BYTES("line ")));
    cluster_file_free(&file);
    fuzz_quota(input);
    char *text = bytes_duplicate(input);
    if (!check_initial_user(text, &err))
        INVARIANT(!strstr(err.text, "s3cret"));
    free(text);
    if (!rules_add_plain_acl(&rules, input, &err))
        INVARIANT(!strstr(err.text, "s3cret"));
    rules_free(&rules);
    (void)rules_add_users(&rules, input, BYTES("operator"), &err);
    if (address_list_add(&rules.trusted, input, &err))
        (void)address_list_has(&rules.trusted, &(struct host){.ip = {10, 0, 0, 1}});
    rules_free(&rules);
}
