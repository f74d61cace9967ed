/* Consumers that a node does not remember, as it is past a limit or was restored, skip nothing. */
#include "tests/sim/features/strangers.h"

#include <stdio.h>

#include "node/broker/consume/rewinds.h"
#include "node/broker/modules.h"
#include "tests/sim/features/model.h"
#include "tests/sim/features/time.h"

#define TOPIC "Crowded"

static int64_t next_offset; /* Of the last pull, or -1 if it was refused as an overload. */

static void pulled(struct pair *pair, int number, const struct sim_answer *answer)
{
    (void)number;
    EXPECT(pair, answer->ok || answer->refusal->reason == REASON_OVERLOADED, "a pull failed");
    next_offset = answer->ok ? (int64_t)answer->pulled->next_offset : -1;
}

static int64_t pull_one(struct pair *pair, struct sim_session *session, uint64_t offset)
{
    struct pull_request request = {.position = {BYTES(TOPIC), BYTES(GROUP)},
                                   .offset = offset,
                                   .max_messages = 1,
                                   .has_filter = true};
    ask_pull((struct sim_call){pair, 0, pulled}, session, &request);
    return next_offset;
}

static void make_topic(struct pair *pair)
{
    ask_put_topic((struct sim_call){pair}, TOPIC, "");
    pair_replicate(pair, true);
    for (int number = 0; number < 5; number++)
        send_numbered(pair, TOPIC, number, "", NULL);
    pair_replicate(pair, true);
}

static void make_again(struct pair *pair)
{
    ask_delete((struct sim_call){pair}, DELETED_TOPIC, TOPIC);
    pair_replicate(pair, true);
    make_topic(pair);
}

void a_connection_past_the_limit_is_served_only_at_a_safe_offset(void **state)
{
    (void)state;
    static struct pair pair;
    static struct sim_session sessions[CHECKED_READERS_MAX];
    pair_create(&pair, 1);
    make_topic(&pair);
    make_again(&pair);
    for (size_t i = 0; i < COUNT_OF(sessions); i++) {
        sessions[i] = sim_host_connect(pair.master);
        assert_int_equal(pull_one(&pair, &sessions[i], 0), 1);
    }
    assert_int_equal(pull_one(&pair, &pair.master->usual, 3), -1);
    assert_int_equal(pull_one(&pair, &pair.master->usual, 0), 1);
    for (size_t i = 0; i < COUNT_OF(sessions); i++)
        broker_session_closed(pair.master->broker, &sessions[i].session);
    assert_int_equal(pull_one(&pair, &pair.master->usual, 3), 0);
    pair_destroy(&pair);
}

static void introduce(struct pair *pair, struct sim_session *session, int number,
                      struct consumer_style style, int64_t version)
{
    char id[32];
    (void)snprintf(id, sizeof id, "client@%d", number);
    struct caller caller = {.session = &session->session};
    struct subscribed_topic topic = {BYTES(TOPIC), {BYTES("TAG"), BYTES("*")}, version};
    struct consumer_heartbeat member = {BYTES(GROUP), style, &topic, 1};
    struct heartbeat heartbeat = {bytes_of(id), "C", 0, &member, 1};
    struct refusal refusal;
    assert_true(broker_heartbeat(pair->master->broker, &caller, &heartbeat, &refusal));
}

static void introduce_broadcaster(struct pair *pair, struct sim_session *session, int number)
{
    introduce(pair, session, number, (struct consumer_style){CONSUMER_PUSHED, true, ""}, 0);
}

static void pull_as_broadcaster(struct pair *pair, int number, uint64_t offset)
{
    struct sim_session session = sim_host_connect(pair->master);
    introduce_broadcaster(pair, &session, number);
    pull_one(pair, &session, offset);
    broker_session_closed(pair->master->broker, &session.session);
}

static int64_t pull_around_heartbeat(struct pair *pair, int number, uint64_t offset)
{
    struct sim_session session = sim_host_connect(pair->master);
    assert_int_equal(pull_one(pair, &session, offset), offset + 1);
    introduce_broadcaster(pair, &session, number);
    pull_one(pair, &session, offset + 1);
    broker_session_closed(pair->master->broker, &session.session);
    return next_offset;
}

void a_consumer_that_found_no_room_is_still_sent_back(void **state)
{
    (void)state;
    static struct pair pair;
    pair_create(&pair, 1);
    make_topic(&pair);
    for (int number = 0; number < KNOWN_READERS_MAX; number++)
        pull_as_broadcaster(&pair, number, 0);
    pair_replicate(&pair, true);
    pull_as_broadcaster(&pair, KNOWN_READERS_MAX, 0);
    assert_int_equal(next_offset, 1);
    make_again(&pair);
    time_leap(REUSE_RECENT_MS);
    pair_pass_time(&pair, 6000);
    pull_as_broadcaster(&pair, KNOWN_READERS_MAX, 3);
    assert_int_equal(next_offset, 0);
    pair_destroy(&pair);
}

void no_deletion_is_forgotten_however_many_follow(void **state)
{
    (void)state;
    static struct pair pair;
    pair_create(&pair, 1);
    make_topic(&pair);
    for (int number = 0; number < 2 * REUSE_TOPICS_MAX; number++) {
        char name[32];
        (void)snprintf(name, sizeof name, "Passing%d", number);
        ask_put_topic((struct sim_call){&pair}, name, "");
        pair_replicate(&pair, true);
        ask_delete((struct sim_call){&pair}, DELETED_TOPIC, name);
        pair_replicate(&pair, true);
    }
    for (int life = 0; life < 3; life++) {
        assert_int_equal(pull_one(&pair, &pair.master->usual, 0), 1);
        make_again(&pair);
        assert_int_equal(pull_one(&pair, &pair.master->usual, 1), 0);
    }
    pair_destroy(&pair);
}

static int64_t pull_as(struct pair *pair, const char *group, struct pull_request request)
{
    request.position = (struct position){BYTES(TOPIC), bytes_of(group)};
    request.offset = 8;
    request.max_messages = 1;
    ask_pull((struct sim_call){pair, 0, pulled}, &pair->master->usual, &request);
    return next_offset;
}

/* Offsets from 5 on follow a start that is no longer recent. */
static void create_with_old_start(struct pair *pair)
{
    pair_create(pair, 1);
    make_topic(pair);
    pair_promote_behind(pair);
    make_topic(pair);
    time_leap(REUSE_RECENT_MS);
    pair_pass_time(pair, 6000);
}

void a_start_sends_back_late_strangers_and_undoes_no_seek(void **state)
{
    (void)state;
    static struct pair pair;
    create_with_old_start(&pair);
    pull_as_broadcaster(&pair, 0, 8);
    assert_int_equal(next_offset, 5);
    pull_as_broadcaster(&pair, 0, 5);
    pair_replicate(&pair, true);
    assert_int_equal(pull_around_heartbeat(&pair, 0, 7), 9);
    assert_int_equal(pull_around_heartbeat(&pair, 1, 7), 5);
    assert_int_equal(pull_one(&pair, &pair.master->usual, 8), 9);
    assert_int_equal(
        pull_as(&pair, "lite", (struct pull_request){.has_filter = true, .is_managed = true}), 5);
    assert_int_equal(
        pull_as(&pair, "pushed", (struct pull_request){.has_filter = true, .consumed = 8}), 5);

    struct caller caller = {.session = &pair.master->usual.session};
    broker_queue_bound(pair.master->broker, &caller, (struct topic_queue){BYTES(TOPIC)}, false);
    assert_int_equal(
        pull_as(&pair, "watched", (struct pull_request){.has_filter = true, .is_managed = true}),
        5);
    broker_queue_bound(pair.master->broker, &caller, (struct topic_queue){BYTES(TOPIC)}, true);
    assert_int_equal(
        pull_as(&pair, "seeking", (struct pull_request){.has_filter = true, .is_managed = true}),
        9);
    pair_destroy(&pair);
}

void a_new_log_sends_back_the_consumers_of_an_earlier_one(void **state)
{
    (void)state;
    static struct pair pair;
    pair_create(&pair, 1);
    make_topic(&pair);
    make_topic(&pair);
    assert_int_equal(
        pull_as(&pair, "pushed", (struct pull_request){.has_filter = true, .consumed = 8}), 0);
    assert_int_equal(
        pull_as(&pair, "lite", (struct pull_request){.has_filter = true, .is_managed = true}), 0);
    pair_destroy(&pair);
}

static int64_t committed(const struct pair *pair, const char *group)
{
    struct position position = {BYTES(TOPIC), bytes_of(group)};
    return offsets_get(pair->master->broker->metadata.offsets, position);
}

static void commit_as(struct pair *pair, const char *group, int64_t offset)
{
    struct position position = {BYTES(TOPIC), bytes_of(group)};
    ask_commit_one_way((struct sim_call){pair}, position, offset);
}

void a_strangers_commit_hides_nothing_from_the_next_member(void **state)
{
    (void)state;
    static struct pair pair;
    create_with_old_start(&pair);
    for (int64_t offset = 7; offset <= 8; offset++) {
        commit_as(&pair, "pushed", offset);
        assert_int_equal(committed(&pair, "pushed"), 5);
        broker_session_closed(pair.master->broker, &pair.master->usual.session);
    }
    assert_int_equal(
        pull_as(&pair, "pushed", (struct pull_request){.has_filter = true, .consumed = 8}), 5);

    introduce(&pair, &pair.master->usual, 0, (struct consumer_style){CONSUMER_PULLS, false, ""}, 0);
    for (int again = 0; again < 2; again++) {
        commit_as(&pair, GROUP, 8);
        assert_int_equal(committed(&pair, GROUP), 5);
    }

    struct caller caller = {.session = &pair.master->usual.session};
    broker_queue_bound(pair.master->broker, &caller, (struct topic_queue){BYTES(TOPIC)}, false);
    commit_as(&pair, "seeded", 10);
    assert_int_equal(committed(&pair, "seeded"), 10);
    pair_destroy(&pair);
}

void a_commit_before_the_heartbeat_does_not_make_a_group_a_stranger(void **state)
{
    (void)state;
    static struct pair pair;
    create_with_old_start(&pair);
    struct pull_request pushed = {.has_filter = true, .consumed = 7, .commits = true};
    assert_int_equal(pull_as(&pair, GROUP, pushed), 5);
    struct pull_request again = {.position = {BYTES(TOPIC), BYTES(GROUP)},
                                 .offset = 5,
                                 .max_messages = 1,
                                 .has_filter = true,
                                 .consumed = 5};
    ask_pull((struct sim_call){&pair, 0, pulled}, &pair.master->usual, &again);
    pushed.consumed = 6;
    assert_int_equal(pull_as(&pair, GROUP, pushed), 9);
    broker_session_closed(pair.master->broker, &pair.master->usual.session);
    commit_as(&pair, GROUP, 8);
    assert_int_equal(committed(&pair, GROUP), 8);
    pair_destroy(&pair);
}

/* Go's pull consumer, which holds offset 7. */
struct poller {
    struct pair pair;
    int64_t offset;
    int64_t lowest_served;
};

static void poller_answered(struct pair *pair, int number, const struct sim_answer *answer)
{
    (void)number;
    struct poller *poller = CONTAINER_OF(pair, struct poller, pair);
    if (!answer->ok) {
        assert_int_equal(answer->refusal->reason, REASON_SUBSCRIPTION_BEHIND);
        return;
    }
    if (answer->pulled->count)
        poller->lowest_served = MIN_OF(poller->lowest_served, poller->offset);
    poller->offset = (int64_t)answer->pulled->next_offset;
}

static void poller_pull(struct poller *poller)
{
    struct pull_request request = {.position = {BYTES(TOPIC), BYTES(GROUP)},
                                   .offset = (uint64_t)poller->offset,
                                   .max_messages = 1,
                                   .has_filter = true,
                                   .hides_maker = true};
    struct pair *pair = &poller->pair;
    ask_pull((struct sim_call){pair, 0, poller_answered}, &pair->master->usual, &request);
}

static void poller_commit(struct poller *poller)
{
    commit_as(&poller->pair, GROUP, poller->offset);
}

static void poller_reconnect(struct poller *poller)
{
    broker_session_closed(poller->pair.master->broker, &poller->pair.master->usual.session);
}

static void poller_rebalance(struct poller *poller)
{
    poller_commit(poller);
    ask_query_offset((struct sim_call){&poller->pair},
                     (struct position){BYTES(TOPIC), BYTES(GROUP)});
    poller->offset = committed(&poller->pair, GROUP);
}

static void (*const poller_steps[])(struct poller *) = {poller_pull, poller_commit,
                                                        poller_reconnect, poller_rebalance};

/* The digits of order choose three steps that come before its heartbeat. */
static int64_t first_polled(int64_t age_ms, size_t order)
{
    static struct poller poller;
    poller.offset = 7;
    poller.lowest_served = INT64_MAX;
    create_with_old_start(&poller.pair);
    for (int step = 0; step < 3; step++, order /= COUNT_OF(poller_steps))
        poller_steps[order % COUNT_OF(poller_steps)](&poller);
    introduce(&poller.pair, &poller.pair.master->usual, 0,
              (struct consumer_style){CONSUMER_PULLS, false, ""}, (wall_ms() - age_ms) * NS_PER_MS);
    poller_pull(&poller);
    poller_pull(&poller);
    pair_destroy(&poller.pair);
    return poller.lowest_served;
}

void a_pull_consumer_that_ran_before_the_start_is_not_seeking(void **state)
{
    (void)state;
    size_t steps = COUNT_OF(poller_steps);
    for (size_t order = 0; order < steps * steps * steps; order++)
        assert_int_equal(first_polled(REUSE_RECENT_MS + 10000, order), 5);
    assert_int_equal(first_polled(1000, 0), 7);
}

static int64_t pull_unheard(struct pair *pair, uint64_t offset)
{
    struct sim_session session = sim_host_connect(pair->master);
    struct pull_request request = {.position = {BYTES(TOPIC), BYTES(GROUP)},
                                   .offset = offset,
                                   .max_messages = 1,
                                   .has_filter = true,
                                   .is_managed = true};
    ask_pull((struct sim_call){pair, 0, pulled}, &session, &request);
    broker_session_closed(pair->master->broker, &session.session);
    return next_offset;
}

void a_pull_before_the_heartbeat_vouches_for_nobody(void **state)
{
    (void)state;
    static struct pair pair;
    create_with_old_start(&pair);
    assert_int_equal(pull_unheard(&pair, 5), 6);
    assert_int_equal(pull_unheard(&pair, 8), 5);
    assert_int_equal(pull_one(&pair, &pair.master->usual, 7), 8);
    pull_as_broadcaster(&pair, 0, 8);
    assert_int_equal(next_offset, 5);
    pair_destroy(&pair);

    create_with_old_start(&pair);
    introduce(&pair, &pair.master->usual, 0, (struct consumer_style){CONSUMER_PULLS, false, ""}, 0);
    assert_int_equal(pull_one(&pair, &pair.master->usual, 7), 8);
    assert_int_equal(pull_unheard(&pair, 8), 9);
    pair_destroy(&pair);
}

void a_full_map_trusts_no_stranger_and_forgets_only_those_that_left(void **state)
{
    (void)state;
    static struct pair pair;
    create_with_old_start(&pair);
    for (int number = 0; number < KNOWN_READERS_MAX; number++)
        pull_as_broadcaster(&pair, number, 5);
    pair_replicate(&pair, true);
    pull_as_broadcaster(&pair, KNOWN_READERS_MAX, 8);
    assert_int_equal(next_offset, 5);
    assert_int_equal(pull_as(&pair, "pulling", (struct pull_request){.has_filter = true}), 5);

    introduce_broadcaster(&pair, &pair.master->usual, 0);
    pair_pass_time(&pair, 6000);
    pair_replicate(&pair, true);
    pull_as_broadcaster(&pair, 0, 8);
    assert_int_equal(next_offset, 9);
    pull_as_broadcaster(&pair, 1, 8);
    assert_int_equal(next_offset, 5);
    pull_as_broadcaster(&pair, KNOWN_READERS_MAX, 5);
    pull_as_broadcaster(&pair, KNOWN_READERS_MAX, 8);
    assert_int_equal(next_offset, 9);
    pair_destroy(&pair);
}

void a_late_heartbeat_sends_nobody_back_a_second_time(void **state)
{
    (void)state;
    static struct pair pair;
    pair_create(&pair, 1);
    make_topic(&pair);
    pull_as_broadcaster(&pair, 0, 0);
    pair_replicate(&pair, true);
    pair_promote_behind(&pair);
    make_topic(&pair);
    time_leap(REUSE_RECENT_MS / 2);
    pair_pass_time(&pair, 6000);
    struct sim_session *session = &pair.master->usual;
    assert_int_equal(pull_one(&pair, session, 8), 5);
    assert_int_equal(pull_one(&pair, session, 5), 6);
    introduce_broadcaster(&pair, session, 0);
    assert_int_equal(pull_one(&pair, session, 6), 7);
    pair_destroy(&pair);
}
