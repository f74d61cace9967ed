/* Where S3 is, by AWS's variables and files. Nothing here sends anything. */
#include <stdlib.h>

#include "common/s3/endpoint.h"
#include "common/s3/profile.h"
#include "common/s3/xml.h"
#include "tests/unit/common/scratch.h"

static void assert_found(const char *url, const char *bucket_url, const char *prefix)
{
    struct s3_endpoint endpoint;
    struct error err;
    assert_true(s3_endpoint_find(&endpoint, url, &err));
    assert_string_equal(endpoint.bucket_url, bucket_url);
    assert_string_equal(endpoint.prefix, prefix);
    s3_endpoint_free(&endpoint);
}

static void the_bucket_is_in_the_host_name_only_where_that_works(void **state)
{
    (void)state;
    clearenv();
    assert_found("s3://logs", "https://logs.s3.us-east-1.amazonaws.com", "");
    setenv("AWS_DEFAULT_REGION", "cn-north-1", 1);
    assert_found("s3://logs/", "https://logs.s3.cn-north-1.amazonaws.com.cn", "");
    setenv("AWS_REGION", "eu-west-1", 1);
    assert_found("s3://my.logs/a/b", "https://s3.eu-west-1.amazonaws.com/my.logs", "a/b/");
    setenv("AWS_ENDPOINT_URL", "http://127.0.0.1:9000/", 1);
    assert_found("s3://logs/a/", "http://127.0.0.1:9000/logs", "a/");
}

static void a_profile_has_only_its_own_keys(void **state)
{
    (void)state;
    struct profile profile = {0};
    struct error err;
    assert_true(profile_parse(&profile,
                              BYTES("[default]\rregion=a\r[profile mq]\ns3 =\n  addressing_style = "
                                    "virtual ; why\nRegion = 'b'\n[mq2]\nregion=c\nnonsense\n"),
                              "mq", &err));
    assert_string_equal(profile_get(&profile, "s3.addressing_style"), "virtual");
    assert_string_equal(profile_get(&profile, "region"), "b");
    assert_false(profile_parse(&profile, BYTES("\xff\xfe[\0m\0q\0]\0"), "mq", &err));
    profile_free(&profile);
}

static void answers_are_read_as_s3_sends_them(void **state)
{
    (void)state;
    char *code = xml_find(BYTES("  \n<?xml version=\"1.0\"?> <Error><Code>a&amp;b</Code></Error>"),
                          "Error/Code");
    assert_string_equal(code, "a&b");
    free(code);
    assert_null(xml_find(BYTES("<!DOCTYPE a [<!ENTITY b \"c\">]><a>&b;</a>"), "a"));
    assert_int_equal(aws_time_ms("1970-01-02T00:00:01.25Z"), 86401250);
    assert_int_equal(aws_time_ms("1970-01-02T01:00:00+01:00"), 86400000);
    assert_int_equal(aws_time_ms("soon"), -1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_bucket_is_in_the_host_name_only_where_that_works),
        cmocka_unit_test(a_profile_has_only_its_own_keys),
        cmocka_unit_test(answers_are_read_as_s3_sends_them),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
