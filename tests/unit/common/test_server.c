#include <errno.h>
#include <stdio.h>
#include <unistd.h>

#include "common/memory.h"
#include "common/net/connection.h"
#include "common/remoting/server.h"
#include "common/remoting/settings.h"
#include "testing_net.h"

enum {
    ECHO = 1,
    APPEND,
    PARK,
    LARGE
};

static struct {
    struct loop *loop;
    struct server *server;
    struct client *client;
    char address[ADDRESS_MAX_BYTES];
    struct request *parked;
    int handled;
    int closes;
} the;

static int network_loops;

struct result {
    int count;
    struct frame *response;
    struct error error;
};

static void echo(void *module, struct request *request)
{
    (void)module;
    the.handled++;
    reply(request, RES_SUCCESS, NULL, frame_field(&request->frame, "text"));
}

static void park(void *module, struct request *request)
{
    (void)module;
    the.parked = request_keep(request);
}

static void answer_large(void *module, struct request *request)
{
    (void)module;
    static uint8_t zeros[FRAME_MAX_BYTES];
    the.handled++;
    struct slice slice = {{zeros, (size_t)frame_int(&request->frame, "text", 0)}};
    reply_frame(request_defer(request), &(struct frame){0}, &slice, 1);
}

static const struct request_type rows[] = {
    {ECHO, "echo", NEEDS_PUB, 0, echo},
    {APPEND, "append", NEEDS_PUB, REQUEST_APPENDS, echo},
    {PARK, "park", NEEDS_PUB, 0, park},
    {LARGE, "large", NEEDS_PUB, 0, answer_large},
    {REQ_POP_MESSAGE, "pop", NEEDS_SUB, 0, echo},
    {0},
};

static void peer_closed(void *arg, struct peer *peer)
{
    (void)arg;
    assert_false(peer_is_open(peer));
    the.closes++;
}

static int set_up(void **state)
{
    (void)state;
    memset(&the, 0, sizeof the);
    the.loop = loop_new();
    the.server = server_new(the.loop);
    server_configure(the.server, &(struct server_settings){.max_connections = 100,
                                                           .max_buffered_bytes = 96 << 20,
                                                           .network_loops = network_loops});
    server_add_handlers(the.server, rows, NULL);
    server_watch_closes(the.server, peer_closed, NULL);
    struct error err;
    assert_true(server_listen(the.server, "127.0.0.1", 0, &err));
    (void)snprintf(the.address, sizeof the.address, "127.0.0.1:%u", server_port(the.server));
    the.client = client_new(the.loop, the.address);
    return 0;
}

static int tear_down(void **state)
{
    (void)state;
    client_free(the.client);
    server_free(the.server);
    loop_free(the.loop);
    return 0;
}

static void keep_result(void *arg, const struct frame *response, const struct error *err)
{
    struct result *result = arg;
    result->count++;
    if (response)
        result->response = frame_copy(response, sizeof *response);
    else
        result->error = *err;
}

static void ask(int code, const char *text, bool binary, struct result *result)
{
    struct field field = {BYTES("text"), bytes_of(text)};
    struct frame request = {.code = code, .binary = binary, .fields = &field, .field_count = 1};
    client_call_frame(the.client, &request, 20000, result ? keep_result : NULL, result);
}

static void expect(struct result *result, int code, const char *body)
{
    RUN_UNTIL(the.loop, result->count);
    assert_non_null(result->response);
    assert_int_equal(result->response->code, code);
    assert_true(bytes_equal(result->response->body, bytes_of(body)));
    free(result->response);
    *result = (struct result){0};
}

static void a_kept_request_is_answered_after_later_ones(void **state)
{
    (void)state;
    struct result first = {0}, second = {0};
    ask(PARK, "first", false, &first);
    ask(ECHO, "one-way", false, NULL);
    ask(ECHO, "second", false, &second);
    expect(&second, RES_SUCCESS, "second");
    assert_int_equal(the.handled, 2);
    assert_int_equal(first.count, 0);
    echo(NULL, the.parked);
    expect(&first, RES_SUCCESS, "first");
}

static void only_a_binary_header_may_cut_a_code_to_16_bits(void **state)
{
    (void)state;
    struct result result = {0};
    ask(REQ_POP_MESSAGE, "popped", true, &result);
    RUN_UNTIL(the.loop, result.count);
    assert_true(result.response->binary);
    expect(&result, RES_SUCCESS, "popped");
    ask(REQ_POP_MESSAGE & 0xffff, "", false, &result);
    expect(&result, RES_REQUEST_CODE_NOT_SUPPORTED, "");
}

static void a_held_append_keeps_its_place_and_is_unescaped_once(void **state)
{
    (void)state;
    struct result before = {0}, held = {0}, after = {0};
    server_hold_appends(the.server, true);
    ask(ECHO, "before", false, &before);
    ask(APPEND, "\\u0041 \"\1", false, &held);
    ask(ECHO, "\\n", false, &after);
    expect(&before, RES_SUCCESS, "before");
    run_for(the.loop, 20);
    assert_int_equal(the.handled, 1);
    server_hold_appends(the.server, false);
    expect(&held, RES_SUCCESS, "\\u0041 \"\1");
    expect(&after, RES_SUCCESS, "\\n");
}

static bool refuse(void *arg, struct request *request)
{
    (void)arg;
    reply_error(request, RES_NO_PERMISSION, "no");
    return false;
}

static void a_gate_takes_a_request_before_its_handler(void **state)
{
    (void)state;
    struct result result = {0};
    server_add_gate(the.server, refuse, NULL);
    ask(ECHO, "x", false, &result);
    expect(&result, RES_NO_PERMISSION, "");
    assert_int_equal(the.handled, 0);
}

static void a_reply_past_the_frame_limit_becomes_an_error(void **state)
{
    (void)state;
    struct result result = {0};
    ask(LARGE, "16777216", false, &result);
    expect(&result, RES_SYSTEM_ERROR, "");
}

static size_t discard(void *arg, uint8_t *data, size_t size)
{
    (void)arg, (void)data;
    return size;
}

static void count_close(void *arg, const struct error *why)
{
    (void)why;
    count_up(arg);
}

static const struct connection_events raw_events = {discard, count_close};

static void a_peer_that_does_not_read_is_not_read(void **state)
{
    (void)state;
    int closes = 0;
    struct connection *raw = connection_dial(the.loop, the.address, 20000, &raw_events, &closes);
    connection_pause(raw, true);
    struct field size = {BYTES("text"), BYTES("1000000")};
    for (int i = 0; i < 100; i++)
        frame_encode(connection_output(raw),
                     &(struct frame){.code = LARGE, .fields = &size, .field_count = 1});
    RUN_UNTIL(the.loop, the.handled > 0);
    run_for(the.loop, 50);
    assert_in_range(the.handled, 1, 50);
    connection_pause(raw, false);
    RUN_UNTIL(the.loop, the.handled == 100);
    connection_close(raw);
}

static void a_bad_frame_closes_the_connection(void **state)
{
    (void)state;
    int closes = 0;
    struct connection *raw = connection_dial(the.loop, the.address, 20000, &raw_events, &closes);
    buffer_add(connection_output(raw), BYTES("GET / HTTP/1.1\r\n"));
    RUN_UNTIL(the.loop, closes == 1 && the.closes == 1);
    connection_close(raw);
}

static void an_idle_peer_is_closed_and_its_client_dials_again(void **state)
{
    (void)state;
    int losses = 0;
    struct result result = {0};
    client_watch_disconnect(the.client, count_up, &losses);
    ask(ECHO, "a", false, &result);
    expect(&result, RES_SUCCESS, "a");
    server_set_idle_limit(the.server, 30);
    RUN_UNTIL(the.loop, losses == 1);
    assert_int_equal(server_peer_count(the.server), 0);
    server_set_idle_limit(the.server, 60000);
    ask(ECHO, "b", false, &result);
    expect(&result, RES_SUCCESS, "b");
}

static void a_call_times_out_and_a_reply_after_the_server_is_gone_is_safe(void **state)
{
    (void)state;
    struct error err;
    assert_null(client_call_and_wait(the.client, PARK, NULL, NO_BYTES, 20, &err));
    assert_int_equal(err.system_code, ETIMEDOUT);
    RUN_UNTIL(the.loop, the.parked);
    server_free(the.server);
    the.server = NULL;
    assert_int_equal(the.closes, 1);
    reply_ok(the.parked);
}

static void a_server_can_call_its_client(void **state)
{
    (void)state;
    struct result parked = {0}, result = {0};
    ask(PARK, "", false, &parked);
    RUN_UNTIL(the.loop, the.parked);
    struct peer *peer = the.parked->to.peer;
    peer_call(peer, ECHO, NULL, NO_BYTES, 20000, keep_result, &result);
    expect(&result, RES_REQUEST_CODE_NOT_SUPPORTED, "");

    peer_call(peer, ECHO, NULL, NO_BYTES, 20000, keep_result, &result);
    server_close(the.server);
    assert_int_equal(result.error.system_code, ECONNRESET);
    reply_ok(the.parked);
    RUN_UNTIL(the.loop, parked.count == 1);
    assert_null(parked.response);
}

static void free_client(void *arg, const struct frame *response, const struct error *err)
{
    (void)arg, (void)response, (void)err;
    client_free(the.client);
    the.client = NULL;
}

static void a_client_freed_in_a_callback_cancels_its_other_calls(void **state)
{
    (void)state;
    struct result result = {0};
    client_call(the.client, ECHO, NULL, NO_BYTES, 20000, free_client, NULL);
    ask(ECHO, "never seen", false, &result);
    RUN_UNTIL(the.loop, !the.client);
    assert_int_equal(result.count, 1);
    assert_int_equal(result.error.system_code, ECANCELED);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

static void close_slowly(void *arg, struct peer *peer)
{
    (void)arg, (void)peer;
    usleep(11000); /* More than a pass's share. */
}

static void clients_that_leave_at_once_are_cleaned_up_over_several_passes(void **state)
{
    (void)state;
    struct client *clients[8];
    server_watch_closes(the.server, close_slowly, NULL);
    for (size_t i = 0; i < COUNT_OF(clients); i++) {
        struct result result = {0};
        clients[i] = client_new(the.loop, the.address);
        client_call_frame(clients[i], &(struct frame){.code = ECHO}, 20000, keep_result, &result);
        expect(&result, RES_SUCCESS, "");
    }
    for (size_t i = 0; i < COUNT_OF(clients); i++)
        client_free(clients[i]);
    while (the.closes < (int)COUNT_OF(clients)) {
        int before = the.closes;
        RUN_UNTIL(the.loop, the.closes > before);
        assert_in_range(the.closes - before, 1, 2);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(a_kept_request_is_answered_after_later_ones),
        TEST(only_a_binary_header_may_cut_a_code_to_16_bits),
        TEST(a_held_append_keeps_its_place_and_is_unescaped_once),
        TEST(a_gate_takes_a_request_before_its_handler),
        TEST(a_reply_past_the_frame_limit_becomes_an_error),
        TEST(a_peer_that_does_not_read_is_not_read),
        TEST(a_bad_frame_closes_the_connection),
        TEST(an_idle_peer_is_closed_and_its_client_dials_again),
        TEST(a_call_times_out_and_a_reply_after_the_server_is_gone_is_safe),
        TEST(clients_that_leave_at_once_are_cleaned_up_over_several_passes),
        TEST(a_server_can_call_its_client),
        TEST(a_client_freed_in_a_callback_cancels_its_other_calls),
    };
    int failures = cmocka_run_group_tests_name("on one loop", tests, NULL, NULL);
    network_loops = 2;
    return failures + cmocka_run_group_tests_name("with network loops", tests, NULL, NULL);
}
