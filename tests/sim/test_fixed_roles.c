#include "tests/sim/script.h"

static struct world_settings fixed(int nodes, uint32_t copies)
{
    return (struct world_settings){.nodes = nodes, .fixed_roles = true, .copies = copies};
}

static struct world *quiet_group(int nodes, uint32_t copies)
{
    struct world *world = script_group(fixed(nodes, copies), 1);
    world->settings.send_every_ms = 0;
    script_run(world, 200);
    memset(world->answers, 0, sizeof world->answers);
    return world;
}

static void assert_answers(const struct world *world, int ok, int no_slave, int timeout)
{
    assert_int_equal(world->answers[OUTCOME_CONFIRMED], ok);
    assert_int_equal(world->answers[OUTCOME_NO_SLAVE], no_slave);
    assert_int_equal(world->answers[OUTCOME_SLAVE_TIMEOUT], timeout);
}

static void send_ok_waits_for_both_syncs(void **state)
{
    (void)state;
    for (int slow = A; slow <= B; slow++) {
        struct world *world = quiet_group(2, 2);
        fault_stall_disk(world, slow, true);
        node_send(world, A);
        script_run(world, 400);
        assert_answers(world, 0, 0, 0);
        fault_stall_disk(world, slow, false);
        script_run(world, 20);
        assert_answers(world, 1, 0, 0);
        script_finish(world);
    }
}

static void any_slave_makes_the_second_copy(void **state)
{
    (void)state;
    struct world *world = quiet_group(3, 2);
    fault_pause(world, B, true);
    node_send(world, A);
    script_run(world, 20);
    assert_answers(world, 1, 0, 0);
    script_finish(world);
}

static void an_async_master_needs_no_slave(void **state)
{
    (void)state;
    struct world *world = quiet_group(2, 1);
    fault_kill(world, B);
    node_send(world, A);
    script_run(world, 20);
    assert_answers(world, 1, 0, 0);
    script_finish(world);
}

static void a_missing_slave_gives_11_and_a_slow_one_12(void **state)
{
    (void)state;
    struct world *world = quiet_group(2, 2);
    fault_pause(world, B, true);
    node_send(world, A);
    script_run(world, 300);
    node_send(world, A);
    script_run(world, 300);
    assert_answers(world, 0, 0, 1);
    script_run(world, 300);
    assert_answers(world, 0, 0, 2);
    node_send(world, A);
    fault_kill(world, B);
    script_run(world, 20);
    assert_answers(world, 0, 1, 2);
    assert_int_equal(log_of(world, A)->applied, log_of(world, A)->appended);
    script_finish(world);
}

static void a_slave_beyond_the_gap_counts_as_absent(void **state)
{
    (void)state;
    struct world *world = quiet_group(2, 2);
    fault_pause(world, B, true);
    for (int i = 0; i < 201; i++)
        node_send(world, A);
    script_run(world, 20);
    assert_answers(world, 0, 201, 0);
    script_finish(world);
}

static void promotion_takes_the_longest_log_and_the_sync_role(void **state)
{
    (void)state;
    for (uint64_t seed = 1; seed <= SEEDS; seed++) {
        struct world *world = script_group(fixed(3, 2), seed);
        fault_cut(world, A, B, true);
        script_run(world, 300);
        fault_kill(world, A);
        assert_true(log_of(world, B)->appended < world->confirmed_log_end);
        assert_true(operator_promote(world, B, NULL));
        assert_int_equal(status_of(world, B)->copies, 2);
        await_send_ok(world, 1000);
        restart(world, B);
        fault_heal(world);
        AWAIT(world, 3000, world_is_whole(world));
        assert_int_equal(world_master(world), B);
        assert_int_equal(status_of(world, A)->broker_id, 1);
        script_finish(world);
    }
}

static void a_live_master_steps_down_with_nothing_lost(void **state)
{
    (void)state;
    for (uint64_t seed = 1; seed <= SEEDS; seed++) {
        struct world *world = script_group(fixed(2, 1), seed);
        assert_true(operator_promote(world, B, NULL));
        AWAIT(world, 1000, world_is_whole(world));
        assert_int_equal(world->nodes[A].truncations, 0);
        script_finish(world);
    }
}

static void the_old_masters_tail_goes_to_quarantine(void **state)
{
    (void)state;
    struct world *world = quiet_group(2, 2);
    fault_kill(world, B);
    node_send(world, A);
    script_run(world, 20);
    for (int starts = 0; starts < 3; starts++) {
        restart(world, A);
        AWAIT(world, 500, world_master(world) == A);
    }
    fault_kill(world, A);
    node_start(world, B);
    script_run(world, 20);
    assert_true(operator_promote(world, B, NULL));
    script_run(world, 50);
    node_start(world, A);
    AWAIT(world, 1000, world_is_whole(world));
    assert_int_equal(world_master(world), B);
    assert_int_equal(world->nodes[A].quarantines, 1);
    script_finish(world);
}

static void a_master_that_makes_way_keeps_its_route_for_a_moment(void **state)
{
    (void)state;
    struct world *world = script_group(fixed(2, 2), 1);
    assert_int_equal(status_of(world, A)->route_kept_until_ms, 0);
    assert_true(operator_promote(world, B, NULL));
    const struct decider_status *old = status_of(world, A);
    assert_true(old->handed_over_ms > 0);
    assert_int_equal(old->route_kept_until_ms, old->handed_over_ms + 2500);
    assert_int_equal(status_of(world, B)->route_kept_until_ms, 0);
    script_finish(world);
}

static void restarting_a_slave_as_master_promotes_it(void **state)
{
    (void)state;
    struct world *world = quiet_group(2, 2);
    fault_kill(world, A);
    world->nodes[B].settings.broker_id = 0;
    world->nodes[B].settings.copies = 2;
    restart(world, B);
    AWAIT(world, 500, world_master(world) == B);
    restart(world, B);
    AWAIT(world, 500, world_master(world) == B);
    assert_int_equal(status_of(world, B)->saved.promised.term, 1);
    script_run(world, 50);
    node_start(world, A);
    AWAIT(world, 1000, status_of(world, A)->following);
    script_finish(world);
}

static void a_master_asks_the_nameserver_before_it_leads(void **state)
{
    (void)state;
    struct world *world = quiet_group(2, 2);
    world->nameservers.down = true;
    restart(world, A);
    script_run(world, 3000);
    assert_int_equal(world_master(world), NOBODY);
    assert_contains(status_of(world, A)->why, "cannot ask a nameserver");
    script_finish(world);
}

static void a_wiped_master_does_not_empty_its_slave(void **state)
{
    (void)state;
    for (uint64_t seed = 1; seed <= SEEDS; seed++) {
        struct world *world = script_group(fixed(2, 2), seed);
        fault_wipe(world, A);
        node_start(world, A);
        assert_no_send_ok(world, 3000);
        assert_int_equal(world->nodes[B].truncations + world->nodes[B].reseeds, 0);
        assert_int_equal(world_master(world), NOBODY);
        world_free(world);
    }
}

static void a_master_takes_back_the_tail_that_its_crash_lost(void **state)
{
    (void)state;
    for (uint64_t seed = 1; seed <= SEEDS; seed++) {
        struct world *world = script_group(fixed(3, 2), seed);
        fault_power_cut(world, A, false);
        fault_rot(world, A, 5, false);
        world->confirmed_log_void = false;
        node_start(world, A);
        await_send_ok(world, 1000);
        assert_int_equal(world->nodes[B].truncations + world->nodes[C].truncations, 0);
        script_finish(world);
    }
}

/* The slave's saved mark and the witness are both older than these sends. */
static void acknowledge_and_kill_all(struct world *world)
{
    struct witness witness = world->nameservers.witness;
    for (int i = 0; i < 5; i++)
        node_send(world, A);
    script_run(world, 20);
    assert_answers(world, 5, 0, 0);
    fault_kill(world, A);
    fault_kill(world, B);
    world->nameservers.witness = witness;
}

static void a_restart_that_acknowledged_nothing_cuts_no_tail_in_a_promotion(void **state)
{
    (void)state;
    struct world *world = quiet_group(2, 2);
    script_run(world, 2000);
    const struct snapshot *snapshot = snapshot_take(world, A);
    acknowledge_and_kill_all(world);
    accident_restore(world, A, snapshot, true);
    node_start(world, A);
    AWAIT(world, 500, world_master(world) == A);
    fault_isolate(world, A, true);
    node_start(world, B);
    script_run(world, 20);
    assert_false(operator_promote(world, A, NULL));
    assert_true(operator_promote(world, B, NULL));
    script_finish(world);
}

static void a_forced_promotion_keeps_the_nodes_own_idle_restart(void **state)
{
    (void)state;
    struct world *world = quiet_group(2, 2);
    script_run(world, 2000);
    const struct snapshot *snapshot = snapshot_take(world, A);
    acknowledge_and_kill_all(world);
    accident_restore(world, A, snapshot, true);
    node_start(world, A);
    AWAIT(world, 500, world_master(world) == A);
    fault_isolate(world, A, true);
    restart(world, B);
    script_run(world, 20);
    node_order(world, A, EV_FENCE, 1, NOBODY);
    script_run(world, 1500);
    fault_isolate(world, A, false);
    world->confirmed_log_void = true;
    assert_true(operator_force(world, A));
    script_finish(world);
}

static void a_group_that_is_put_back_whole_waits_for_the_operator(void **state)
{
    (void)state;
    struct world *world = quiet_group(2, 2);
    const struct snapshot *snapshots[] = {snapshot_take(world, A), snapshot_take(world, B)};
    node_send(world, A);
    script_run(world, 2500);
    for (int node = A; node <= B; node++)
        accident_restore(world, node, snapshots[node], true);
    fault_heal(world);
    script_run(world, 3000);
    assert_contains(status_of(world, A)->why, "that no replica holds");
    world->confirmed_log_void = true;
    assert_true(operator_force(world, A));
    script_finish(world);
}

static void a_tail_that_damage_cost_every_replica_is_not_waited_for(void **state)
{
    (void)state;
    struct world *world = quiet_group(2, 2);
    node_send(world, A);
    script_run(world, 2500);
    for (int node = A; node <= B; node++)
        fault_rot(world, node, 2, true);
    assert_true(log_of(world, A)->appended < world->nameservers.witness.confirmed.end);
    script_finish(world);
}

static void a_backup_that_was_tried_out_does_not_replace_the_masters_log(void **state)
{
    (void)state;
    struct world *world = quiet_group(2, 2);
    script_run(world, 2000);
    accident_clone(world, snapshot_take(world, A));
    fault_kill(world, OUTSIDER);
    world->nodes[OUTSIDER].settings.has_nameservers = false;
    world->nodes[OUTSIDER].settings.copies = 1;
    world->nodes[OUTSIDER].disk.saved = (struct saved_state){0};
    node_start(world, OUTSIDER);
    script_run(world, 200);
    fault_kill(world, OUTSIDER);
    acknowledge_and_kill_all(world);
    accident_restore(world, A, snapshot_take(world, OUTSIDER), true);
    for (int node = A; node <= B; node++) {
        node_start(world, node);
        script_run(world, 2000);
        assert_int_equal(world_master(world), NOBODY);
    }
    assert_contains(status_of(world, A)->why, "keep that log with gantry promote B");
    assert_false(operator_promote(world, A, NULL));
    assert_true(operator_promote(world, B, NULL));
    AWAIT(world, 3000, strstr(status_of(world, A)->why, "gantry promote --force B"));
    assert_true(operator_force(world, B));
    script_finish(world);
}

static void a_reseed_starts_again_if_its_snapshot_is_from_a_tail_given_up(void **state)
{
    (void)state;
    struct world *world = script_group(fixed(3, 1), 1);
    fault_kill(world, C);
    script_run(world, 300);
    fault_expire(world, A);
    script_run(world, 300);
    fault_kill(world, B);
    script_run(world, 300);
    node_start(world, C);
    AWAIT(world, 1000, world->nodes[C].reseeds == 1);
    fault_kill(world, A);
    restart(world, C);
    node_start(world, B);
    script_run(world, 100);
    world->confirmed_log_void = true;
    assert_true(operator_force(world, B));
    AWAIT(world, 1000, world->nodes[C].reseeds == 2);
    script_finish(world);
}

static void assert_both_name(struct world *world, const char *mismatch)
{
    node_start(world, A);
    node_start(world, B);
    script_run(world, 2000);
    assert_false(status_of(world, B)->following);
    assert_contains(world->nodes[A].warning, mismatch);
    assert_contains(status_of(world, B)->why, mismatch);
    world_free(world);
}

static void a_mismatch_is_named_on_both_sides(void **state)
{
    (void)state;
    struct world *world = script_world(fixed(2, 2), 1);
    strcpy(world->nodes[B].settings.broker_name, "other");
    assert_both_name(world, "brokerName is group on A but other on B");

    world = script_world(fixed(2, 2), 1);
    strcpy(world->nodes[B].settings.cluster_name, "other");
    assert_both_name(world, "brokerClusterName is cluster on A but other on B");

    world = script_world(fixed(2, 2), 1);
    world->nodes[B].settings.segment_bytes = 2;
    assert_both_name(world, "is 1 on A but 2 on B");

    world = script_world(fixed(2, 2), 1);
    disk_seed(world, A, 5, 1);
    disk_seed(world, B, 5, 2);
    assert_both_name(world, "no history in common");
}

static void apaches_bytes_are_compared_by_content(void **state)
{
    (void)state;
    struct world *world = script_world(fixed(3, 2), 1);
    disk_seed(world, A, 8, 1);
    disk_seed(world, B, 5, 1);
    disk_seed(world, C, 5, 1);
    disk_seed(world, C, 2, 2);
    fault_heal(world);
    AWAIT(world, 1000, world_is_whole(world));
    assert_int_equal(world->nodes[B].truncations, 0);
    assert_int_equal(world->nodes[C].quarantines, 1);
    script_finish(world);
}

static void a_slave_behind_retention_reseeds(void **state)
{
    (void)state;
    struct world *world = script_group(fixed(2, 1), 1);
    fault_kill(world, B);
    script_run(world, 500);
    fault_expire(world, A);
    node_start(world, B);
    AWAIT(world, 1000, status_of(world, B)->following);
    assert_int_equal(world->nodes[B].reseeds, 1);
    assert_int_equal(world->nodes[B].quarantines, 0);
    script_finish(world);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(send_ok_waits_for_both_syncs),
        cmocka_unit_test(any_slave_makes_the_second_copy),
        cmocka_unit_test(an_async_master_needs_no_slave),
        cmocka_unit_test(a_missing_slave_gives_11_and_a_slow_one_12),
        cmocka_unit_test(a_slave_beyond_the_gap_counts_as_absent),
        cmocka_unit_test(promotion_takes_the_longest_log_and_the_sync_role),
        cmocka_unit_test(a_live_master_steps_down_with_nothing_lost),
        cmocka_unit_test(the_old_masters_tail_goes_to_quarantine),
        cmocka_unit_test(a_master_that_makes_way_keeps_its_route_for_a_moment),
        cmocka_unit_test(restarting_a_slave_as_master_promotes_it),
        cmocka_unit_test(a_master_asks_the_nameserver_before_it_leads),
        cmocka_unit_test(a_wiped_master_does_not_empty_its_slave),
        cmocka_unit_test(a_master_takes_back_the_tail_that_its_crash_lost),
        cmocka_unit_test(a_restart_that_acknowledged_nothing_cuts_no_tail_in_a_promotion),
        cmocka_unit_test(a_forced_promotion_keeps_the_nodes_own_idle_restart),
        cmocka_unit_test(a_group_that_is_put_back_whole_waits_for_the_operator),
        cmocka_unit_test(a_tail_that_damage_cost_every_replica_is_not_waited_for),
        cmocka_unit_test(a_backup_that_was_tried_out_does_not_replace_the_masters_log),
        cmocka_unit_test(a_reseed_starts_again_if_its_snapshot_is_from_a_tail_given_up),
        cmocka_unit_test(a_mismatch_is_named_on_both_sides),
        cmocka_unit_test(apaches_bytes_are_compared_by_content),
        cmocka_unit_test(a_slave_behind_retention_reseeds),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
