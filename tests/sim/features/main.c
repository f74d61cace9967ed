/* Runs the messaging features through crashes and failovers. SIM_SEEDS says how many seeds, and
 * SIM_SEED the first. SIM_TEST is a pattern for the tests' names. */
#include <stdio.h>

#include "tests/sim/features/delays.h"
#include "tests/sim/features/model.h"
#include "tests/sim/features/strangers.h"

#define CONSUMER_STEPS 80

static const struct model *const models[] = {&delay_model,   &transaction_model, &lock_model,
                                             &pop_model,     &duplicate_model,   &forward_model,
                                             &deletion_model};

static void succeeded(struct pair *pair, int number, const struct sim_answer *answer)
{
    (void)number;
    EXPECT(pair, answer->ok, "a topic or group could not be made");
}

static void prepare(struct pair *pair, const struct model *const *chosen, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        ask_put_topic((struct sim_call){pair, 0, succeeded}, chosen[i]->topic,
                      chosen[i]->attributes);
        chosen[i]->reset();
    }
    ask_put_group((struct sim_call){pair, 0, succeeded},
                  "{\"groupName\":\"" GROUP "\",\"retryMaxTimes\":1000}");
    pair_replicate(pair, true);
}

/* Each seed dwells on one feature, so that its requests meet each other and the faults. */
static void step(struct pair *pair)
{
    int dice = pair_draw(pair, 100);
    if (dice < 40)
        models[pair->seed % COUNT_OF(models)]->act(pair);
    else if (dice < 55)
        models[pair_draw(pair, COUNT_OF(models))]->act(pair);
    else if (dice < 75)
        pair_replicate(pair, false);
    else if (dice < 92)
        pair_pass_time(pair, pair_draw(pair, 500));
    else if (dice < 95)
        store_checkpoint_soon(pair->hosts[pair_draw(pair, 2)].journal.store);
    else if (dice < 96)
        sim_host_crash(pair->slave);
    else
        pair_fail_over(pair);
    pair_settle(pair);
}

static int64_t from_environment(const char *name, int64_t fallback)
{
    const char *text = getenv(name);
    assert_true(!text || bytes_to_int(bytes_of(text), &fallback));
    return fallback;
}

static void guarantees_hold_through_crashes_and_failovers(void **state)
{
    (void)state;
    int64_t first = from_environment("SIM_SEED", 1);
    int64_t seeds = from_environment("SIM_SEEDS", getenv("SIM_SEED") ? 1 : 50);
    int64_t failovers = 0, cut_tails = 0, trials[COUNT_OF(models)] = {0};
    for (int64_t seed = first; seed < first + seeds; seed++) {
        static struct pair pair;
        pair_create(&pair, (uint64_t)seed);
        prepare(&pair, models, COUNT_OF(models));
        for (int i = 0; i < STEPS; i++)
            step(&pair);
        for (size_t i = 0; i < COUNT_OF(models); i++)
            trials[i] += models[i]->finish(&pair);
        failovers += pair.term - 1;
        cut_tails += pair.cut_tails;
        pair_destroy(&pair);
    }
    printf("%d seeds, %d failovers, %d tails cut\n", (int)seeds, (int)failovers, (int)cut_tails);
    for (size_t i = 0; i < COUNT_OF(models); i++) {
        printf("%s: %d trials\n", models[i]->topic, (int)trials[i]);
        assert_true(trials[i] > 0 || seeds < (int64_t)COUNT_OF(models));
    }
}

/* It runs alone, since the other models count on what is confirmed being kept. */
static void running_consumers_skip_nothing(void **state)
{
    (void)state;
    const struct model *model = &consumer_model;
    int64_t first = from_environment("SIM_SEED", 1);
    int64_t seeds = from_environment("SIM_SEEDS", getenv("SIM_SEED") ? 1 : 30);
    int accidents = 0;
    for (int64_t seed = first; seed < first + seeds; seed++) {
        static struct pair pair;
        pair_create(&pair, (uint64_t)seed);
        prepare(&pair, &model, 1);
        for (int i = 0; i < CONSUMER_STEPS; i++) {
            if (pair_draw(&pair, 40) == 0)
                pair_fail_over(&pair);
            model->act(&pair);
        }
        accidents += model->finish(&pair);
        pair_destroy(&pair);
    }
    printf("%d seeds, %d lossy promotions and topics made again\n", (int)seeds, accidents);
    assert_true(accidents > 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(guarantees_hold_through_crashes_and_failovers),
        cmocka_unit_test(a_recalled_timer_is_not_taken_while_the_timers_load),
        cmocka_unit_test(running_consumers_skip_nothing),
        cmocka_unit_test(a_connection_past_the_limit_is_served_only_at_a_safe_offset),
        cmocka_unit_test(a_consumer_that_found_no_room_is_still_sent_back),
        cmocka_unit_test(no_deletion_is_forgotten_however_many_follow),
        cmocka_unit_test(a_strangers_commit_hides_nothing_from_the_next_member),
        cmocka_unit_test(a_pull_consumer_that_ran_before_the_start_is_not_seeking),
        cmocka_unit_test(a_pull_before_the_heartbeat_vouches_for_nobody),
        cmocka_unit_test(a_full_map_trusts_no_stranger_and_forgets_only_those_that_left),
        cmocka_unit_test(a_late_heartbeat_sends_nobody_back_a_second_time),
        cmocka_unit_test(a_new_log_sends_back_the_consumers_of_an_earlier_one),
        cmocka_unit_test(a_commit_before_the_heartbeat_does_not_make_a_group_a_stranger),
        cmocka_unit_test(a_start_sends_back_late_strangers_and_undoes_no_seek)};
    if (getenv("SIM_TEST"))
        cmocka_set_test_filter(getenv("SIM_TEST"));
    return cmocka_run_group_tests(tests, NULL, NULL);
}
