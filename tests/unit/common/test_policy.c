#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include "common/auth/managed.h"

#include <cmocka.h>

static const struct host inside = {.ip = {10, 0, 0, 7}};
static const struct host outside = {.ip = {192, 0, 2, 7}};

static const char sample[] =
    "{\"policies\":[{\"entries\":["
    "{\"resource\":\"*\",\"actions\":[\"Get\"],\"decision\":\"Allow\"},"
    "{\"resource\":\"topic:shop-*\",\"actions\":[\"sub\",\" Pub\"],\"decision\":\"allow\"},"
    "{\"resource\":\"Topic:shop-pay*\",\"actions\":[\"All\"],\"decision\":\"Deny\"},"
    "{\"resource\":\"Topic:shop-pay\",\"actions\":[\"Pub\"],\"sourceIps\":[\"10.0.0.0/24\"],"
    "\"decision\":\"Allow\"}]},"
    "{\"policyType\":\"Default\",\"entries\":["
    "{\"resource\":\"Topic:shop-orders\",\"actions\":[\"Pub\"],\"decision\":\"Deny\"},"
    "{\"resource\":\"Group:*\",\"actions\":[\"Sub\"],\"decision\":\"Allow\"}]}]}";

static struct policy *decode(struct bytes text)
{
    struct error err;
    struct policy *policy = policy_decode(text, &err);
    if (!policy)
        fail_msg("%s", err.text);
    return policy;
}

static bool on_topic(const struct policy *policy, const struct host *from, const char *topic,
                     unsigned rights)
{
    return policy_allows(policy, from, (struct resource){RESOURCE_TOPIC, bytes_of(topic)}, rights);
}

static void the_most_exact_entry_that_fits_decides(void **state)
{
    (void)state;
    struct policy *policy = decode(bytes_of(sample));
    assert_true(on_topic(policy, &outside, "shop-orders", RIGHT_PUB));
    assert_true(on_topic(policy, &outside, "shop-", RIGHT_SUB));
    assert_false(on_topic(policy, &outside, "shop", RIGHT_SUB));
    assert_false(on_topic(policy, &inside, "shop-payments", RIGHT_PUB));
    assert_false(on_topic(policy, &inside, "shop-payments", RIGHT_GET));
    assert_true(on_topic(policy, &inside, "shop-pay", RIGHT_PUB));
    assert_false(on_topic(policy, &outside, "shop-pay", RIGHT_PUB));
    assert_false(on_topic(policy, &inside, "shop-pay", RIGHT_SUB));
    assert_true(on_topic(policy, &outside, "other", RIGHT_SUB | RIGHT_GET));
    assert_true(policy_allows(policy, &outside, (struct resource){RESOURCE_GROUP, BYTES("any")},
                              RIGHT_SUB));

    struct error err;
    assert_true(policy_remove(policy, NO_BYTES, BYTES("TOPIC:shop-*"), &err));
    assert_false(on_topic(policy, &outside, "shop-orders", RIGHT_PUB));
    policy_free(policy);
}

/* From the least exact to the most, for the topic "abc". */
static const char *const ladder[] = {"*",         "Topic:*",    "Topic:a*",
                                     "Topic:ab*", "Topic:abc*", "Topic:abc"};
static const char *const unrelated[] = {"Group:*", "Group:abc", "Topic:ab", "Topic:abcd*",
                                        "Topic:b*"};

/* Sets *verdict if the entry fits a send from outside. */
static void add_random(struct buffer *out, const char *resource, unsigned *seed, int *verdict)
{
    static const char *const actions[] = {"Pub", "All", "Sub"};
    int action = rand_r(seed) % 3;
    bool is_inside_only = rand_r(seed) % 3 == 0, allows = rand_r(seed) % 2;
    buffer_printf(
        out, "{\"resource\":\"%s\",\"actions\":[\"%s\"],\"sourceIps\":[%s],\"decision\":\"%s\"},",
        resource, actions[action], is_inside_only ? "\"10.0.0.7\"" : "", allows ? "Allow" : "Deny");
    if (action != 2 && !is_inside_only)
        *verdict = allows;
}

static void random_policies_follow_the_order_and_read_back_the_same(void **state)
{
    (void)state;
    int allowed = 0;
    for (unsigned round = 0, seed = 1; round < 2000; round++) {
        struct buffer text = {0}, first = {0}, second = {0};
        int verdict = 0, unused;
        buffer_add(&text, BYTES("{\"policies\":["));
        for (int is_custom = 0; is_custom < 2; is_custom++) {
            buffer_printf(&text, "{\"policyType\":\"%s\",\"entries\":[",
                          is_custom ? "Custom" : "Default");
            for (size_t i = 0; i < COUNT_OF(ladder); i++)
                if (rand_r(&seed) % 3 == 0)
                    add_random(&text, ladder[i], &seed, &verdict);
            for (size_t i = 0; i < COUNT_OF(unrelated); i++)
                add_random(&text, unrelated[i], &seed, &unused);
            text.size--;
            buffer_add(&text, is_custom ? BYTES("]}]}") : BYTES("]},"));
        }
        struct policy *policy = decode(buffer_bytes(&text));
        assert_true(policy_write(policy, BYTES("shop"), NO_BYTES, &first));
        struct policy *again = decode(buffer_bytes(&first));
        assert_true(policy_write(again, BYTES("shop"), NO_BYTES, &second));
        assert_true(bytes_equal(buffer_bytes(&first), buffer_bytes(&second)));
        assert_int_equal(on_topic(policy, &outside, "abc", RIGHT_PUB), verdict);
        assert_int_equal(on_topic(again, &outside, "abc", RIGHT_PUB), verdict);
        allowed += verdict;
        policy_free(policy);
        policy_free(again);
        buffer_free(&text);
        buffer_free(&first);
        buffer_free(&second);
    }
    assert_in_range(allowed, 600, 1400);
}

static void a_bad_entry_is_refused_with_its_place_and_cause(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"\"resource\":\"orders\",\"actions\":[\"Pub\"]", "a resource is Topic:NAME"},
        {"\"resource\":\"Topic:\",\"actions\":[\"Pub\"]", "1 to 255 bytes"},
        {"\"resource\":\"Topic:a*b\",\"actions\":[\"Pub\"]", "only be at the end"},
        {"\"resource\":\"Topic:a;Topic:b\",\"actions\":[\"Pub\"]", "only letters"},
        {"\"resource\":\"Topic:a\",\"actions\":[\"Pub\",\"Publish\"]", "'Publish' is no action"},
        {"\"resource\":\"Topic:a\",\"actions\":[]", "list of actions"},
        {"\"resource\":\"Topic:a\",\"actions\":[\"Pub\"],\"sourceIp\":[\"::1\"]",
         "'sourceIp' is unknown"},
        {"\"resource\":\"Topic:a\",\"actions\":[\"Pub\"],\"sourceIps\":[\"\"]", "is empty"},
        {"\"resource\":\"Topic:a\",\"actions\":[\"Pub\"],\"sourceIps\":\"::1\"", "is a list"},
        {"\"resource\":\"Topic:a\",\"actions\":[\"Pub\"],\"sourceIps\":[\"10.0.0.0/33\"]",
         "'10.0.0.0/33'"},
        {"\"resource\":\"Topic:first\",\"actions\":[\"Pub\"]", "its second"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct buffer text = {0};
        struct error err;
        buffer_printf(
            &text,
            "{\"policies\":[{\"entries\":[{\"resource\":\"Topic:first\",\"actions\":[\"Pub\"],"
            "\"decision\":\"Deny\"},{%s,\"decision\":\"Allow\"}]}]}",
            cases[i][0]);
        assert_null(policy_decode(buffer_bytes(&text), &err));
        if (!strstr(err.text, "entry 2 (") || !strstr(err.text, cases[i][1]))
            fail_msg("%s: %s", cases[i][0], err.text);
        buffer_free(&text);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_most_exact_entry_that_fits_decides),
        cmocka_unit_test(random_policies_follow_the_order_and_read_back_the_same),
        cmocka_unit_test(a_bad_entry_is_refused_with_its_place_and_cause),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
