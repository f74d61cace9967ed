#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include "common/auth/credentials.h"
#include "common/memory.h"
#include "common/remoting/gate.h"
#include "common/remoting/signature.h"
#include "tests/unit/common/scratch.h"

#include <cmocka.h>

static const char sample[] = "globalWhiteRemoteAddresses:\n"
                             "- 10.10.103.*\n"
                             "dataVersion: [{counter: 1}]\n"
                             "accounts:\n"
                             "- accessKey: shop # A comment.\n"
                             "  secretKey: 00123456\n"
                             "  whiteRemoteAddress:\n"
                             "  admin: false\n"
                             "  defaultTopicPerm: SUB\n"
                             "  topicPerms: &shared\n"
                             "  - closed=DENY\n"
                             "  - both = SUB|PUB\n"
                             "  groupPerms: [billing=SUB]\n"
                             "- {accessKey: root, secretKey: ' s3cret ', admin: true}\n"
                             "- accessKey: bound\n"
                             "  secretKey: s3cret\n"
                             "  admin: true\n"
                             "  topicPerms: *shared\n";

static void check_sample(struct bytes text)
{
    struct rules rules = {0};
    struct error err;
    if (!rules_add_plain_acl(&rules, text, &err))
        fail_msg("%s", err.text);
    const struct account *shop = table_get(&rules.accounts, BYTES("shop"));
    const struct account *root = table_get(&rules.accounts, BYTES("root"));
    const struct account *bound = table_get(&rules.accounts, BYTES("bound"));
    assert_true(bytes_equal(signer_secret(shop->signer), BYTES("00123456")));
    assert_true(bytes_equal(signer_secret(root->signer), BYTES(" s3cret ")));
    assert_true(!shop->admin && rules.first_admin == root);
    assert_true(grants_allow(&shop->topics, BYTES("other"), RIGHT_SUB));
    assert_false(grants_allow(&shop->topics, BYTES("other"), RIGHT_PUB));
    assert_false(grants_allow(&shop->topics, BYTES("closed"), RIGHT_SUB));
    assert_true(grants_allow(&shop->topics, BYTES("both"), RIGHT_PUB));
    assert_true(grants_allow(&shop->groups, BYTES("billing"), RIGHT_SUB));
    assert_false(grants_allow(&shop->groups, BYTES("other"), RIGHT_SUB));
    assert_true(grants_allow(&root->topics, BYTES("other"), RIGHT_PUB));
    assert_false(grants_allow(&bound->topics, BYTES("other"), RIGHT_PUB));
    assert_true(address_list_has(&rules.trusted, &(struct host){.ip = {10, 10, 103, 9}}));
    rules_free(&rules);
}

static void an_acl_file_reads_the_same_however_it_was_saved(void **state)
{
    (void)state;
    struct buffer windows = {0};
    struct buffer wide = {0};
    buffer_add(&windows, BYTES("\xef\xbb\xbf"));
    buffer_add(&wide, BYTES("\xff\xfe"));
    for (const char *c = sample; *c; c++) {
        buffer_add(&windows, *c == '\n' ? BYTES(" \r\n") : (struct bytes){(const uint8_t *)c, 1});
        buffer_add(&wide, (struct bytes){(const uint8_t[]){(uint8_t)*c, 0}, 2});
    }
    check_sample(bytes_of(sample));
    check_sample(buffer_bytes(&windows));
    check_sample(buffer_bytes(&wide));
    buffer_free(&windows);
    buffer_free(&wide);
}

static void a_broken_acl_file_names_its_line_and_no_secret(void **state)
{
    (void)state;
    static const char *const cases[][2] = {
        {"accounts:\n- accessKey: a\n  secretKey:s3cret\n", "not valid YAML"},
        {"accounts:\n- {accessKey: a, secretKey:s3cret}\n", "line 2: expected one of these"},
        {"accounts:\n- accessKey: a\n", "line 2: an account needs a secret"},
        {"accounts:\n- secretKey: s3cret\n", "line 2: an account needs a name"},
        {"accounts: [&a {accessKey: a, secretKey: s3cret}, *a]", "the same name"},
        {"accounts: [{accessKey: a, secretKey: s3cret, secretKey: b}]", "secretKey is given twice"},
        {"accounts: [{accessKey: a, secretKey: b, admin: s3cret}]", "true or false"},
        {"accounts: [{accessKey: a, secretKey: b, topicPerms: [t=s3cret]}]", "DENY, PUB, SUB"},
        {"accounts: [{accessKey: a, secretKey: b, topicPerms: [s3cret]}]", "NAME=PERMISSION"},
        {"accounts: [{accessKey: a, secretKey: b, topicPerms: [t*=DENY]}]", "no wildcards"},
        {"accounts: [{accessKey: a, secretKey: b, groupPerms: [g=DENY, g=SUB]}]", "listed twice"},
        {"globalWhiteRemoteAddresses: [s3cret]", "line 1: address 1 is not like"},
        {"dataVersion: [[[[[[[[[[[[[[[[[]]]]]]]]]]]]]]]]]", "more than 16 deep"},
        {"accounts: \xe9", "save the file as UTF-8"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct rules rules = {0};
        struct error err;
        assert_false(rules_add_plain_acl(&rules, bytes_of(cases[i][0]), &err));
        if (!strstr(err.text, cases[i][1]) || strstr(err.text, "s3cret"))
            fail_msg("case %zu: %s", i, err.text);
        rules_free(&rules);
    }
}

static void addresses_match_as_in_apache_or_by_prefix(void **state)
{
    (void)state;
    static const char *const cases[][3] = {
        {"10.0.0.7", "10.0.0.7", "10.0.0.70"},
        {"10.0.*.*", "10.0.255.1", "10.1.0.1"},
        {"10.0.1-10.*", "10.0.10.200", "10.0.11.0"},
        {"10.0.0.{1, 5}", "10.0.0.5", "10.0.0.3"},
        {"10.0.0.1,10.0.0.2; 10.0.0.9", "10.0.0.9", "10.0.0.3"},
        {"10.0.7.1/21", "10.0.0.0", "10.0.8.0"},
        {"*.*.*.*", "::ffff:1.2.3.4", "::1"},
        {"2::ac5:78:1-200:*", "2::ac5:78:1ff:ffff", "2::ac5:78:201:0"},
        {"fd00::/9", "fd7f::1", "fd80::1"},
    };
    struct error err;
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct address_list list = {0};
        struct host in;
        struct host out;
        assert_true(address_list_add(&list, bytes_of(cases[i][0]), &err));
        assert_true(host_resolve(cases[i][1], 1, &in, &err));
        assert_true(host_resolve(cases[i][2], 1, &out, &err));
        if (!address_list_has(&list, &in) || address_list_has(&list, &out))
            fail_msg("%s", cases[i][0]);
        address_list_free(&list);
    }
    static const char *const bad[] = {"10.0.*",    "10.0.0.256", "10.0.0.9-1", "10.0.0.0/33",
                                      "10.0.0.0/", "10.0.0.{1",  "::-",        "localhost"};
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        if (address_list_check(bad[i], &err))
            fail_msg("%s", bad[i]);
}

/* RFC 2202's second case, cut into fields that only their keys' order puts together again. */
static void a_signature_is_hmac_sha1_of_the_sorted_values_and_the_body(void **state)
{
    (void)state;
    struct field fields[] = {{BYTES("b"), BYTES(" want")},
                             {BYTES("Signature"), BYTES("7/zfauXrL6LSdBbV8YTfnCWafHk=")},
                             {BYTES("ab"), BYTES(" ya")},
                             {BYTES("a"), BYTES(" do")},
                             {BYTES("Z"), BYTES("what")}};
    struct frame frame = {
        .fields = fields, .field_count = COUNT_OF(fields), .body = BYTES(" for nothing?")};
    struct signer *signer = signer_new(BYTES("Jefe"));
    assert_true(frame_is_signed_by(signer, &frame));
    assert_true(frame_is_signed_by(signer, &frame));
    frame.body.size--;
    assert_false(frame_is_signed_by(signer, &frame));
    signer_free(signer);
}

static void handle(void *module, struct request *request)
{
    (void)module;
    reply_ok(request);
}

static int code_for(struct client *client, int code)
{
    struct error err;
    struct frame *response = client_call_and_wait(client, code, NULL, NO_BYTES, 30000, &err);
    assert_non_null(response);
    int answer = response->code;
    free(response);
    return answer;
}

static void check_logins(struct access *access)
{
    struct host from = {.ip = {127, 0, 0, 1}};
    struct bytes user = BYTES("basic dXNlcjphOmI="); /* user:a:b */
    assert_int_equal(access_check_login(access, &from, user, NEEDS_ACCOUNT), LOGIN_OK);
    assert_int_equal(access_check_login(access, &from, user, NEEDS_ADMIN), LOGIN_FORBIDDEN);
    static const char *const wrong[] = {NULL, "Basic dXNlcjph",
                                        "Basic dXNlcjo=", "Basic ====", "Bearer dXNlcjphOmI="};
    for (size_t i = 0; i < COUNT_OF(wrong); i++)
        assert_int_equal(access_check_login(access, &from, bytes_of(wrong[i]), NEEDS_ACCOUNT),
                         LOGIN_UNKNOWN);
}

static void a_row_without_a_permission_is_refused_even_to_an_admin(void **state)
{
    (void)state;
    static const struct request_type rows[] = {{.code = 1, .name = "forgot", .handle = handle},
                                               {2, "unjudged", NEEDS_PUB, 0, handle},
                                               {3, "open", NEEDS_ACCOUNT, 0, handle},
                                               {0}};
    struct error err;
    struct access_settings settings = {.acl = true,
                                       .acl_path = "",
                                       .users_path = "users.properties",
                                       .admin_users = "root",
                                       .initial_user = "",
                                       .inner_client = "",
                                       .access_key = "",
                                       .secret_key = "",
                                       .apache_slaves = "10.0.0.*"};
    scratch_write(settings.users_path, BYTES("user=a:b\nroot=s3cret\n"));
    struct loop *loop = loop_new();
    struct server *server = server_new(loop);
    struct access *access = access_open(loop, &settings, NULL, &err);
    access_guard(access, server, false);
    server_add_handlers(server, rows, NULL);
    assert_true(server_listen(server, "127.0.0.1", 0, &err));
    char *address = text_format("127.0.0.1:%d", server_port(server));
    struct client *client = client_new(loop, address);

    assert_int_equal(code_for(client, 1), RES_NO_PERMISSION);
    assert_int_equal(code_for(client, 2), RES_SUCCESS);
    credentials_set(BYTES("user"), BYTES("a:b"));
    assert_int_equal(code_for(client, 2), RES_NO_PERMISSION);
    assert_int_equal(code_for(client, 3), RES_SUCCESS);
    assert_int_equal(access_refusal_count(access), 2);
    check_logins(access);
    assert_true(access_admits_apache_slave(access, &(struct host){.ip = {10, 0, 0, 2}}, &err));
    assert_false(access_admits_apache_slave(access, &(struct host){.ip = {10, 0, 1, 2}}, &err));

    client_free(client);
    server_free(server);
    access_close(access);
    loop_free(loop);
    free(address);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_acl_file_reads_the_same_however_it_was_saved),
        cmocka_unit_test(a_broken_acl_file_names_its_line_and_no_secret),
        cmocka_unit_test(addresses_match_as_in_apache_or_by_prefix),
        cmocka_unit_test(a_signature_is_hmac_sha1_of_the_sorted_values_and_the_body),
        IN_SCRATCH(a_row_without_a_permission_is_refused_even_to_an_admin),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
