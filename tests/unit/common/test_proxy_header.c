#include "common/net/proxy/header.h"

#include "tests/unit/common/scratch.h"

/* client is "" where the header names none. The input ends with one byte of the client's own. */
static void assert_names(struct bytes input, const char *client)
{
    struct proxy_header header;
    struct error err;
    for (size_t size = 1; size <= input.size; size++) {
        assert_true(proxy_header_parse((struct bytes){input.data, size}, &header, &err));
        assert_int_equal(header.size, size < input.size - 1 ? 0 : input.size - 1);
    }
    char address[ADDRESS_MAX_BYTES] = "";
    if (header.has_client)
        host_format(&header.client, address);
    assert_string_equal(address, client);
}

static void assert_refused(struct bytes input, const char *why)
{
    struct proxy_header header;
    struct error err;
    assert_false(proxy_header_parse(input, &header, &err));
    assert_contains(err.text, why);
}

static void version_1_is_a_line(void **state)
{
    (void)state;
    assert_names(BYTES("PROXY TCP4 192.0.2.7 192.0.2.1 4000 10911\r\nx"), "192.0.2.7:4000");
    assert_names(BYTES("PROXY TCP6 2001:db8::7 ::1 4000 10911\r\nx"), "[2001:db8::7]:4000");
    assert_names(BYTES("PROXY TCP6 ::ffff:192.0.2.7 ::1 1 2\r\nx"), "192.0.2.7:1");
    assert_names(BYTES("PROXY UNKNOWN\r\nx"), "");
    assert_refused(BYTES("PROXY TCP4 ::1 ::1 1 2\r\n"), "malformed");
    assert_refused(BYTES("PROXY TCP4 192.0.2.7 192.0.2.1 65536 2\r\n"), "malformed");
    assert_refused(BYTES("PROXY TCP4 192.0.2.7\r\n"), "malformed");
    assert_refused(BYTES("PROXY \r\n"), "malformed");
    uint8_t endless[200] = "PROXY ";
    assert_refused((struct bytes){endless, sizeof endless}, "no end");
}

static void version_2_is_binary_and_may_have_more_fields(void **state)
{
    (void)state;
    assert_names(BYTES("\r\n\r\n\0\r\nQUIT\n\x21\x11\0\x10"
                       "\xc0\0\2\7\xc0\0\2\1\x0f\xa0\0\1\4\0\1\0x"),
                 "192.0.2.7:4000");
    assert_names(BYTES("\r\n\r\n\0\r\nQUIT\n\x21\x21\0\x24"
                       "\x20\1\x0d\xb8\0\0\0\0\0\0\0\0\0\0\0\7"
                       "\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\1\x0f\xa0\0\1x"),
                 "[2001:db8::7]:4000");
    assert_names(BYTES("\r\n\r\n\0\r\nQUIT\n\x20\0\0\0x"), "");
    assert_refused(BYTES("\r\n\r\n\0\r\nQUIT\n\x21\x11\0\1x"), "too short");
    assert_refused(BYTES("\r\n\r\n\0\r\nQUIT\n\x21\x11\xff\xff"), "is over");
    assert_refused(BYTES("\r\n\r\n\0\r\nQUIT\n\x31\x11\0\0"), "unknown version");
}

static void a_frame_or_a_handshake_is_refused_at_its_first_byte(void **state)
{
    (void)state;
    assert_refused(BYTES("\0"), "no PROXY header");
    assert_refused(BYTES("\x16"), "no PROXY header");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(version_1_is_a_line),
        cmocka_unit_test(version_2_is_binary_and_may_have_more_fields),
        cmocka_unit_test(a_frame_or_a_handshake_is_refused_at_its_first_byte),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
