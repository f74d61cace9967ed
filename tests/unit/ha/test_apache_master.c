#include <setjmp.h>
#include <stdarg.h>
#include <stdlib.h>

#include "ha/decide/decider.h"

#include <cmocka.h>

static const struct epoch_start own_epoch = {{1, 1, 9}, 100};

/* A slave whose disk answers at once, and what it has asked for since it last looked. */
struct slave {
    struct decider *decider;
    struct log_view log;
    link_id link;
    bool asked[DO_STOPPED + 1];
    bool follows;
};

static void feed(struct slave *slave, struct ha_event event)
{
    for (bool more = true; more;) {
        const struct ha_effect *effects;
        size_t count = decider_step(slave->decider, 1, &slave->log, &event, &effects);
        more = false;
        for (const struct ha_effect *effect = effects; effect < effects + count; effect++) {
            slave->asked[effect->kind] = true;
            more |= effect->kind == DO_SAVE || effect->kind == DO_SYNC;
            slave->follows |= effect->kind == DO_SEND && effect->message.kind == MSG_FOLLOW;
            if (effect->kind == DO_CONNECT) {
                assert_true(effect->apache);
                slave->link = effect->link;
            }
            assert_false(effect->kind == DO_SEND && effect->message.kind == MSG_HELLO);
        }
        event = (struct ha_event){.kind = EV_JOB_DONE};
    }
}

static void describe_master(struct slave *slave, enum message_kind kind, uint64_t first,
                            uint64_t end)
{
    struct hello master = {
        .apache = true, .copies = 2, .member.node_id = 5, .history = {NULL, 0, first, end}};
    struct message message = {.kind = kind, .hello = &master};
    feed(slave, (struct ha_event){.kind = EV_MESSAGE, .link = slave->link, .message = &message});
}

/* Starts a node with a log up to end, and lets an Apache master with that range welcome it. */
static struct slave meet(struct saved_state saved, uint64_t end, uint64_t their_first,
                         uint64_t their_end)
{
    struct decider_settings settings = {.broker_id = 1, .sync_flush = true};
    struct slave slave = {decider_new(&settings, &saved, &(struct boot_facts){.seed = 1}),
                          {0, end, end, end, end, 0, &own_epoch, saved.promised.term > 0}};
    feed(&slave, (struct ha_event){.kind = EV_TICK});
    feed(&slave, (struct ha_event){.kind = EV_MASTER_SEEN, .address = "apache:1", .apache = true});
    describe_master(&slave, MSG_WELCOME, their_first, their_end);
    return slave;
}

static void assert_refuses(struct slave *slave, const char *why)
{
    assert_non_null(strstr(decider_status(slave->decider)->why, why));
    assert_false(slave->follows || slave->asked[DO_TRUNCATE] || slave->asked[DO_RESEED] ||
                 slave->asked[DO_APPEND_EPOCH]);
    decider_free(slave->decider);
}

static const struct saved_state fresh = {0};
static const struct saved_state promoted = {.node_id = 1, .promised = {1, 1, 9}, .led = true};

static void a_former_master_follows_only_after_the_comparison(void **state)
{
    (void)state;
    struct slave slave = meet(promoted, 500, 0, 900);
    assert_true(slave.asked[DO_COMPARE] && !slave.follows);
    feed(&slave, (struct ha_event){.kind = EV_JOB_DONE, .offset = 500});
    const struct decider_status *status = decider_status(slave.decider);
    assert_true(slave.follows && status->under_apache && !status->saved.led);
    assert_int_equal(status->copies, 2);
    decider_free(slave.decider);
}

static void nothing_is_cut_for_apache(void **state)
{
    (void)state;
    struct slave slave = meet(promoted, 500, 0, 100);
    assert_refuses(&slave, "holds more of the log");
    slave = meet(fresh, 500, 0, 900);
    feed(&slave, (struct ha_event){.kind = EV_JOB_DONE, .offset = 0});
    assert_refuses(&slave, "has parted");
    slave = meet(promoted, 500, 600, 900);
    assert_refuses(&slave, "no longer has");
}

static void a_fenced_node_does_not_acknowledge_for_apache(void **state)
{
    (void)state;
    struct slave slave = meet((struct saved_state){.node_id = 1, .promised = {2}}, 500, 0, 900);
    assert_refuses(&slave, "has promised");
}

static void an_empty_node_starts_at_the_oldest_retained_offset(void **state)
{
    (void)state;
    struct slave slave = meet(fresh, 0, 600, 900);
    assert_true(slave.asked[DO_RESEED] && !slave.follows);
    decider_free(slave.decider);
}

static void a_stream_that_retention_has_overtaken_is_given_up(void **state)
{
    (void)state;
    struct slave slave = meet(fresh, 0, 0, 900);
    describe_master(&slave, MSG_PING, 0, 900);
    assert_true(slave.follows && !slave.asked[DO_CLOSE]);
    describe_master(&slave, MSG_PING, 600, 900);
    assert_true(slave.asked[DO_CLOSE]);
    decider_free(slave.decider);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_former_master_follows_only_after_the_comparison),
        cmocka_unit_test(nothing_is_cut_for_apache),
        cmocka_unit_test(a_fenced_node_does_not_acknowledge_for_apache),
        cmocka_unit_test(an_empty_node_starts_at_the_oldest_retained_offset),
        cmocka_unit_test(a_stream_that_retention_has_overtaken_is_given_up),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
