#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "common/net/connection.h"
#include "testing_net.h"

struct end {
    struct connection *connection;
    struct buffer got;
    size_t unit; /* Input is used only in whole units. */
    int connects;
    int closes;
    struct error why;
};

static struct loop *loop;
static struct listener *listener;
static struct end near, far;

static size_t received(void *arg, uint8_t *data, size_t size)
{
    struct end *end = arg;
    size -= size % end->unit;
    buffer_add(&end->got, (struct bytes){data, size});
    return size;
}

static void closed(void *arg, const struct error *why)
{
    struct end *end = arg;
    end->closes++;
    end->why = *why;
}

static void connected(void *arg)
{
    ((struct end *)arg)->connects++;
}

static const struct connection_events events = {received, closed, connected};

static void accepted(void *arg, struct connection *connection)
{
    (void)arg;
    far.connection = connection;
    connection_set_events(connection, &events, &far);
}

static void dial(const char *name, uint16_t port)
{
    char address[ADDRESS_MAX_BYTES];
    (void)snprintf(address, sizeof address, "%s:%u", name, port);
    near.connection = connection_dial(loop, address, 20000, &events, &near);
}

static void join(void)
{
    dial("127.0.0.1", listener_port(listener));
    RUN_UNTIL(loop, near.connects && far.connection);
}

static int set_up(void **state)
{
    (void)state;
    struct error err;
    loop = loop_new();
    listener = listener_open(loop, "127.0.0.1", 0, accepted, NULL, &err);
    near = far = (struct end){.unit = 1};
    return listener ? 0 : -1;
}

static int tear_down(void **state)
{
    (void)state;
    connection_close(near.connection);
    connection_close(far.connection);
    buffer_free(&near.got);
    buffer_free(&far.got);
    listener_close(listener);
    loop_free(loop);
    return 0;
}

static void bytes_slices_and_files_arrive_in_order_through_a_full_socket(void **state)
{
    (void)state;
    static uint8_t source[1 << 18];
    unsigned seed = 1;
    for (size_t i = 0; i < sizeof source; i++)
        source[i] = (uint8_t)(rand_r(&seed) >> 8);
    int fd = memfd_create("source", 0);
    assert_int_equal(write(fd, source, sizeof source), sizeof source);

    dial("localhost", listener_port(listener));
    struct buffer sent = {0};
    int pinned = 0;
    int released = 0;
    for (int i = 0; i < 12000; i++) {
        size_t size = (size_t)rand_r(&seed) % (i % 50 ? 300 : 200000);
        size_t offset = (size_t)rand_r(&seed) % (sizeof source - size);
        struct slice slice = {{source + offset, size}, count_up, &released};
        /* A long run of slices passes the most that one write can carry. */
        int kind = i < 3000 ? 1 : rand_r(&seed) % 3;
        if (kind == 0)
            buffer_add(connection_output(near.connection), slice.bytes);
        else if (kind == 1)
            connection_send_slice(near.connection, slice);
        else
            connection_send_file(near.connection, fd, offset, size, slice);
        pinned += kind > 0;
        buffer_add(&sent, slice.bytes);
        if (i > 3000 && i % 100 == 0)
            loop_run_once(loop, 0);
    }
    RUN_UNTIL(loop, far.got.size >= sent.size);
    assert_true(bytes_equal(buffer_bytes(&far.got), buffer_bytes(&sent)));
    assert_int_equal(released, pinned);
    assert_int_equal(connection_unsent_bytes(near.connection), 0);
    buffer_free(&sent);
    close(fd);
}

static void unused_input_of_any_size_comes_again_with_what_follows(void **state)
{
    (void)state;
    join();
    const size_t units[] = {7, 30011, 700001};
    for (size_t u = 0; u < COUNT_OF(units); u++) {
        far.unit = units[u];
        far.got.size = 0;
        for (size_t i = 0; i < 3 * far.unit; i++) {
            buffer_add_byte(connection_output(near.connection), (uint8_t)(i % 251));
            if (i % (far.unit / 3) == 0)
                loop_run_once(loop, 0);
        }
        RUN_UNTIL(loop, far.got.size == 3 * far.unit);
        for (size_t i = 0; i < far.got.size; i++)
            if (far.got.data[i] != i % 251)
                fail_msg("byte %zu differs", i);
    }
}

static void a_paused_connection_gets_its_input_and_then_the_close_once_resumed(void **state)
{
    (void)state;
    join();
    connection_pause(far.connection, true);
    buffer_add(connection_output(near.connection), BYTES("last words"));
    connection_close(near.connection);
    near.connection = NULL;
    run_for(loop, 20);
    assert_int_equal(far.got.size + far.closes, 0);

    connection_pause(far.connection, false);
    RUN_UNTIL(loop, far.closes);
    assert_text(buffer_bytes(&far.got), "last words");
    assert_int_equal(far.why.system_code, 0);

    int released = 0;
    static const uint8_t too_large_to_copy[4096];
    struct bytes late = {too_large_to_copy, sizeof too_large_to_copy};
    connection_send_slice(far.connection, (struct slice){late, count_up, &released});
    assert_int_equal(released, 0);
    RUN_UNTIL(loop, released == 1);
    assert_int_equal(far.closes, 1);
}

static void a_file_shorter_than_promised_breaks_the_connection(void **state)
{
    (void)state;
    join();
    int fd = memfd_create("empty", 0);
    connection_send_file(near.connection, fd, 0, 10, (struct slice){0});
    RUN_UNTIL(loop, near.closes);
    assert_int_equal(near.why.system_code, ENODATA);
    close(fd);
}

static void a_closed_port_is_named(void **state)
{
    (void)state;
    dial("127.0.0.1", listener_port(listener));
    connection_close(near.connection);
    uint16_t port = listener_port(listener);
    listener_close(listener);
    listener = NULL;
    dial("127.0.0.1", port);
    assert_int_equal(near.closes, 0);
    RUN_UNTIL(loop, near.closes);
    assert_int_equal(near.why.system_code, ECONNREFUSED);
    assert_non_null(strstr(near.why.text, "127.0.0.1:"));
}

static void a_port_in_use_is_named(void **state)
{
    (void)state;
    struct error err;
    assert_null(listener_open(loop, "127.0.0.1", listener_port(listener), accepted, NULL, &err));
    assert_int_equal(err.system_code, EADDRINUSE);
}

static void running_out_of_descriptors_neither_spins_nor_loses_the_client(void **state)
{
    (void)state;
    dial("127.0.0.1", listener_port(listener));
    struct rlimit usual;
    getrlimit(RLIMIT_NOFILE, &usual);
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &(struct rlimit){0, usual.rlim_max}), 0);
    int passes = run_for(loop, 250);
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &usual), 0);
    assert_null(far.connection);
    assert_in_range(passes, 1, 40);
    RUN_UNTIL(loop, far.connection);
}

static void addresses_split_at_the_last_colon(void **state)
{
    (void)state;
    char name[ADDRESS_MAX_BYTES];
    uint16_t port;
    struct error err;
    const char *good[][2] = {{"a.example:80", "a.example"}, {"[::1]:80", "::1"}, {"::1:80", "::1"}};
    for (size_t i = 0; i < COUNT_OF(good); i++) {
        assert_true(address_split(good[i][0], name, &port, &err));
        assert_string_equal(name, good[i][1]);
        assert_int_equal(port, 80);
    }
    const char *bad[] = {"", "host", ":80", "host:", "host:0", "host:65536", "host:8o", "[::1]"};
    for (size_t i = 0; i < COUNT_OF(bad); i++)
        assert_false(address_split(bad[i], name, &port, &err));

    struct host host;
    assert_true(host_resolve("::1", 7, &host, &err) && host_is_loopback(&host));
    host_format(&host, name);
    assert_string_equal(name, "[::1]:7");
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(bytes_slices_and_files_arrive_in_order_through_a_full_socket),
        TEST(unused_input_of_any_size_comes_again_with_what_follows),
        TEST(a_paused_connection_gets_its_input_and_then_the_close_once_resumed),
        TEST(a_file_shorter_than_promised_breaks_the_connection),
        TEST(a_closed_port_is_named),
        TEST(a_port_in_use_is_named),
        TEST(running_out_of_descriptors_neither_spins_nor_loses_the_client),
        TEST(addresses_split_at_the_last_colon),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
