/* What operators do to a group in controller mode. */
#include "tests/sim/script.h"

static void a_new_group_waits_for_enough_nodes(void **state)
{
    (void)state;
    struct world *world = script_world((struct world_settings){.nodes = 3, .copies = 2}, 1);
    node_start(world, A);
    script_run(world, 2000);
    assert_contains(status_of(world, A)->why, "needs 2 nodes");
    node_start(world, B);
    AWAIT(world, 500, world_master(world) != NOBODY);
    script_finish(world);
}

static void switch_mode(struct world *world, bool controller_mode)
{
    for (int i = 0; i < world->settings.nodes; i++) {
        fault_kill(world, i);
        world->nodes[i].settings.controller_mode = controller_mode;
        world->nodes[i].settings.broker_id = controller_mode ? -1 : i;
    }
    world->settings.fixed_roles = !controller_mode;
}

static void a_converted_group_is_led_by_its_former_master(void **state)
{
    (void)state;
    for (uint64_t seed = 1; seed <= SEEDS; seed++) {
        struct world *world =
            script_group((struct world_settings){3, .fixed_roles = true, .copies = 2}, seed);
        assert_true(operator_promote(world, B, NULL));
        script_run(world, 1000);
        switch_mode(world, true);
        node_start(world, A);
        node_start(world, C);
        script_run(world, 3000);
        assert_contains(status_of(world, A)->why, "waits for its former master");
        node_start(world, B);
        await_send_ok(world, 1000);
        assert_int_equal(world_master(world), B);
        assert_int_equal(world->given_up, 0);
        script_finish(world);
    }
}

static void a_handover_abandons_no_send(void **state)
{
    (void)state;
    for (uint64_t seed = 1; seed <= SEEDS; seed++) {
        struct world *world = script_trio(seed);
        int64_t start_ms = world->now_ms;
        assert_true(operator_hand_over(world, C));
        AWAIT(world, 100, status_of(world, C)->may_append);
        assert_in_range(world->now_ms - start_ms, 0, 100);
        AWAIT(world, 100, world_is_whole(world));
        assert_int_equal(world->nodes[A].truncations, 0);
        script_finish(world);
    }
}

static void a_master_resumes_when_its_successor_fails_to_take_over(void **state)
{
    (void)state;
    struct world *world = script_trio(1);
    cut_from_nameservers(world, B, true);
    assert_false(operator_hand_over(world, B));
    await_send_ok(world, 100);
    fault_kill(world, C);
    script_run(world, 20);
    assert_false(operator_hand_over(world, C));
    script_finish(world);
}

static void a_stopping_master_hands_over_first(void **state)
{
    (void)state;
    for (uint64_t seed = 1; seed <= SEEDS; seed++) {
        struct world *world = script_trio(seed);
        node_order(world, A, EV_STOP, 0, NOBODY);
        AWAIT(world, 100, !world->nodes[A].decider);
        await_send_ok(world, 150);
        script_finish(world);
    }
}

static void a_master_whose_disk_stalls_resigns(void **state)
{
    (void)state;
    struct world *world = script_trio(1);
    fault_stall_disk(world, A, true);
    assert_no_send_ok(world, 4000);
    await_send_ok(world, 1500);
    assert_int_not_equal(world_master(world), A);
    script_finish(world);
}

static void a_pause_of_every_node_causes_no_election(void **state)
{
    (void)state;
    for (uint64_t seed = 1; seed <= SEEDS; seed++) {
        struct world *world = script_trio(seed);
        uint64_t version = world->nameservers.record.version;
        for (int i = A; i <= C; i++)
            fault_pause(world, i, true);
        script_run(world, 5000);
        fault_heal(world);
        script_run(world, 3000);
        assert_int_equal(world->nameservers.record.version, version);
        script_finish(world);
    }
}

static void at_the_floor_a_replacement_joins_before_the_dead_node_leaves(void **state)
{
    (void)state;
    struct world *world = script_world((struct world_settings){3, .copies = 2, 20}, 1);
    node_start(world, A);
    node_start(world, B);
    await_send_ok(world, 1000);
    int dead = !world_master(world);
    fault_kill(world, dead);
    assert_no_send_ok(world, 2000);
    assert_true(node_is_in_set(world, dead));
    node_start(world, C);
    await_send_ok(world, 1000);
    assert_false(node_is_in_set(world, dead));
    script_finish(world);
}

static void a_recovery_quarantines_what_it_gives_up(void **state)
{
    (void)state;
    struct world *world = script_group((struct world_settings){.nodes = 2, .copies = 1}, 1);
    fault_kill(world, B);
    script_run(world, 500);
    fault_kill(world, A);
    node_start(world, B);
    script_run(world, 100);
    assert_true(operator_recover(world));
    assert_true(world->given_up > 0);
    await_send_ok(world, 500);
    node_start(world, A);
    AWAIT(world, 1000, world_is_whole(world));
    assert_int_equal(world->nodes[A].quarantines, 1);
    script_finish(world);
}

static void a_restored_master_waits_and_then_gives_way(void **state)
{
    (void)state;
    struct world *world = script_trio(1);
    const struct snapshot *old = snapshot_take(world, A);
    script_run(world, 300);
    for (int i = A; i <= C; i++)
        fault_kill(world, i);
    accident_restore(world, A, old, true);
    world->nameservers.witness = (struct witness){0};
    node_start(world, A);
    assert_no_send_ok(world, 3000);
    assert_contains(status_of(world, A)->why, "cannot know that its log is current");
    node_start(world, B);
    AWAIT(world, 1000, status_of(world, A)->role == HA_FOLLOWER);
    node_start(world, C);
    await_send_ok(world, 3000);
    assert_int_not_equal(world_master(world), A);
    assert_int_equal(world->nodes[B].truncations, 0);
    script_finish(world);
}

static void a_node_that_saw_the_record_go_back_rejoins_after_an_election(void **state)
{
    (void)state;
    struct world *world = script_trio(1);
    struct group_record old = world->nameservers.record;
    restart(world, C);
    script_run(world, 1500);
    fault_kill(world, A);
    fault_kill(world, B);
    accident_restore_record(world, &old);
    AWAIT(world, 1000, strstr(status_of(world, C)->why, "older than"));
    node_start(world, A);
    node_start(world, B);
    script_finish(world);
}

static void two_restarted_members_go_on_though_the_shorter_stood_first(void **state)
{
    (void)state;
    struct world *world = script_trio(1);
    fault_cut(world, A, B, true);
    script_run(world, 100);
    for (int i = A; i <= C; i++)
        fault_kill(world, i);
    fault_cut(world, A, B, false);
    node_start(world, B);
    AWAIT(world, 1000, status_of(world, B)->role == HA_ESTABLISHING);
    node_start(world, C);
    await_send_ok(world, 4000);
    assert_int_equal(world_master(world), C);
    script_finish(world);
}

static void a_recovery_keeps_the_confirmed_one_of_two_epochs_with_one_number(void **state)
{
    (void)state;
    const struct epoch_start idle[] = {{{1, 0, 5}, 0}, {{2, 0, 9}, 10}};
    const struct epoch_start busy[] = {{{1, 0, 5}, 0}, {{2, 0, 7}, 10}};
    struct history a = {idle, 2, 0, 11}, b = {busy, 2, 0, 50};
    assert_true(history_compare(&a, &b) > 0);
    assert_false(history_is_better(&a, 10, &b, 50));
    assert_true(history_is_better(&b, 50, &a, 10));
}

static void a_recovery_tells_a_tried_backup_from_a_move_to_fixed_roles(void **state)
{
    (void)state;
    const struct epoch_start epochs[] = {{{1, 0, 5}, 0}, {{1, 1, 9}, 10}};
    struct history apart = {epochs, 2, 0, 30}, controlled = {epochs, 1, 0, 20};
    struct witness before = {.log_id = 5, .group_id = 3, .epoch = epochs[0].epoch};
    struct witness moved = {.log_id = 5, .epoch = epochs[1].epoch};
    struct witness moved_back = {.log_id = 5, .group_id = 3, .epoch = {2, 0, 4}};
    assert_true(witness_prefers(&before, &controlled, 0, &apart, 0));
    assert_false(witness_prefers(&before, &apart, 0, &controlled, 0));
    assert_true(witness_prefers(&moved, &apart, 0, &controlled, 0));
    assert_true(witness_prefers(&moved_back, &apart, 0, &controlled, 0));
}

static void a_seed_replays_exactly(void **state)
{
    (void)state;
    for (uint64_t seed = 1; seed <= SEEDS; seed++) {
        struct world *first = storm_run(seed, false), *again = storm_run(seed, false);
        struct world *other = storm_run(seed + 1, false);
        assert_int_equal(first->digest, again->digest);
        assert_int_not_equal(first->digest, other->digest);
        world_free(first);
        world_free(again);
        world_free(other);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_new_group_waits_for_enough_nodes),
        cmocka_unit_test(a_converted_group_is_led_by_its_former_master),
        cmocka_unit_test(a_handover_abandons_no_send),
        cmocka_unit_test(a_master_resumes_when_its_successor_fails_to_take_over),
        cmocka_unit_test(a_stopping_master_hands_over_first),
        cmocka_unit_test(a_master_whose_disk_stalls_resigns),
        cmocka_unit_test(a_pause_of_every_node_causes_no_election),
        cmocka_unit_test(at_the_floor_a_replacement_joins_before_the_dead_node_leaves),
        cmocka_unit_test(a_recovery_quarantines_what_it_gives_up),
        cmocka_unit_test(a_restored_master_waits_and_then_gives_way),
        cmocka_unit_test(a_node_that_saw_the_record_go_back_rejoins_after_an_election),
        cmocka_unit_test(two_restarted_members_go_on_though_the_shorter_stood_first),
        cmocka_unit_test(a_recovery_keeps_the_confirmed_one_of_two_epochs_with_one_number),
        cmocka_unit_test(a_recovery_tells_a_tried_backup_from_a_move_to_fixed_roles),
        cmocka_unit_test(a_seed_replays_exactly),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
