#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "common/pack.h"
#include "ha/decide/group_record.h"

static const struct group_record sample = {
    .version = 12,
    .op_id = INT64_MAX,
    .group_id = 3,
    .epoch = 4,
    .lossy_epoch = 2,
    .master_id = 6,
    .boot_nonce = 7,
    .min_in_sync = 2,
    .sync_flush = true,
    .member_count = 2,
    .members = {{5, 50, "a:1", "a:2"}, {6, 60, "[::1]:1", "[::1]:2"}},
};

static void assert_refused(struct buffer *input, const char *reason)
{
    struct group_record record;
    struct error err;
    assert_false(group_record_decode(buffer_bytes(input), &record, &err));
    assert_non_null(strstr(err.text, reason));
    buffer_free(input);
}

static void assert_record_refused(struct group_record record, const char *reason)
{
    struct buffer out = {0};
    group_record_encode(&record, &out);
    assert_refused(&out, reason);
}

static void a_record_reads_back_whole_and_never_in_part(void **state)
{
    (void)state;
    struct buffer out = {0};
    struct group_record record;
    struct error err;
    group_record_encode(&sample, &out);
    for (size_t size = 0; size < out.size; size++)
        assert_false(group_record_decode((struct bytes){out.data, size}, &record, &err));
    assert_true(group_record_decode(buffer_bytes(&out), &record, &err));
    assert_memory_equal(&record, &sample, offsetof(struct group_record, sync_flush) + 1);
    assert_int_equal(record.member_count, 2);
    assert_memory_equal(record.members, sample.members, sizeof sample.members);
    buffer_free(&out);
}

static void a_record_that_makes_no_sense_is_refused(void **state)
{
    (void)state;
    struct group_record record = sample;
    record.master_id = 9;
    assert_record_refused(record, "master is not a member");
    record = sample;
    record.members[0].node_id = 6;
    assert_record_refused(record, "twice");
    record = sample;
    record.min_in_sync = 0;
    assert_record_refused(record, "minInSync");
    record = sample;
    record.members[1].ha_address[0] = '\0';
    assert_record_refused(record, "haAddress");
}

static void a_newer_format_is_refused_by_name(void **state)
{
    (void)state;
    struct buffer out = {0};
    pack_map(&out, 1);
    pack_int_field(&out, "format", 2);
    assert_refused(&out, "its format is 2");
}

static void an_applicant_reads_back(void **state)
{
    (void)state;
    struct applicant sent = {sample.members[0], 3, {4, 5, 6}, true, 1ull << 40}, got;
    struct buffer out = {0};
    struct error err;
    applicant_encode(&sent, &out);
    assert_true(applicant_decode(buffer_bytes(&out), &got, &err));
    assert_memory_equal(&got, &sent, offsetof(struct applicant, led) + 1);
    assert_int_equal(got.log_end, sent.log_end);
    buffer_free(&out);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_record_reads_back_whole_and_never_in_part),
        cmocka_unit_test(a_record_that_makes_no_sense_is_refused),
        cmocka_unit_test(a_newer_format_is_refused_by_name),
        cmocka_unit_test(an_applicant_reads_back),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
