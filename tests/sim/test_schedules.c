/* Schedules that break simpler protocols. The world checks the invariants throughout, and
 * script_finish checks recovery. Those that need topics, offsets or real clients are in
 * tests/cluster/replication/test_failover_schedules.py. */
#include "tests/sim/script.h"

static uint64_t epoch_of(const struct world *world)
{
    return world->nameservers.record.epoch;
}

static void kill_master_under_load(void **state)
{
    (void)state;
    for (uint64_t seed = 1; seed <= SEEDS; seed++) {
        struct world *world = script_trio(seed);
        fault_kill(world, A);
        await_send_ok(world, 250);
        node_start(world, A);
        AWAIT(world, 2000, world_is_whole(world));

        /* With it dies the leader of the record's store, which takes a while to elect another. */
        fault_kill(world, world_master(world));
        fault_hold_swaps(world, true);
        assert_no_send_ok(world, 500);
        fault_hold_swaps(world, false);
        await_send_ok(world, 500);
        script_finish(world);
    }
}

static void kip101_restart_then_elect(void **state)
{
    (void)state;
    for (uint64_t seed = 1; seed <= SEEDS; seed++) {
        struct world *world = script_group((struct world_settings){.nodes = 2, .copies = 1}, seed);
        await_send_ok(world, 200);
        uint64_t confirmed = world->confirmed_log_end;
        fault_power_cut(world, A, false);
        assert_true(status_of(world, B)->confirm < confirmed);
        restart(world, B);
        AWAIT(world, 4000, world_master(world) == B);
        assert_int_equal(world->nodes[B].truncations, 0);
        assert_true(log_of(world, B)->applied > confirmed);
        script_finish(world);
    }
}

/* Alone, each node is elected and appends an epoch record that nobody else gets. */
static void kip279_alternating_epochs(void **state)
{
    (void)state;
    for (uint64_t seed = 1; seed <= SEEDS; seed++) {
        struct world *world = script_group((struct world_settings){.nodes = 2, .copies = 2}, seed);
        fault_isolate(world, B, true);
        node_send(world, A);
        script_run(world, 10);
        for (int round = 0, node = B; round < 4; round++, node = !node) {
            size_t epochs = log_of(world, node)->epoch_count;
            AWAIT(world, 10000, log_of(world, node)->epoch_count > epochs);
        }
        fault_kill(world, B);
        fault_isolate(world, B, false);
        for (int crash = 0; crash < 3 && !world->nodes[B].truncations; crash++) {
            node_start(world, B);
            AWAIT(world, 3000,
                  status_of(world, B)->following ||
                      (world->nodes[B].job_running && world->nodes[B].job.kind == DO_TRUNCATE));
            fault_power_cut(world, B, false);
        }
        script_finish(world);
    }
}

static void master_loses_unsynced_tail(void **state)
{
    (void)state;
    for (uint64_t seed = 1; seed <= SEEDS; seed++) {
        struct world *world = script_group((struct world_settings){.nodes = 2, .copies = 2}, seed);
        world->settings.send_every_ms = 0;
        script_run(world, 100);
        uint64_t epoch = epoch_of(world), synced = log_of(world, A)->synced;
        fault_stall_disk(world, A, true);
        node_send(world, A);
        script_run(world, 50);
        assert_true(log_of(world, B)->synced > log_of(world, A)->synced);
        assert_int_equal(world->confirmed_log_end, synced);

        world->nodes[A].disk.ends.written = synced;
        fault_power_cut(world, A, false);
        fault_pause(world, B, true);
        fault_stall_disk(world, A, false);
        node_start(world, A);
        AWAIT(world, 1000, status_of(world, A)->role == HA_ESTABLISHING);
        assert_int_equal(epoch_of(world), epoch + 1);
        fault_pause(world, B, false);
        AWAIT(world, 3000, world_master(world) == B);
        assert_int_equal(world->nodes[B].truncations, 0);
        script_finish(world);
    }
}

static void zombie_master(void **state)
{
    (void)state;
    for (uint64_t seed = 1; seed <= SEEDS; seed++) {
        struct world *world = script_trio(seed);
        fault_pause(world, A, true);
        script_run(world, 10);
        await_send_ok(world, 2500);
        int master = world_master(world), slave = B + C - master;
        restart(world, slave);
        cut_from_nameservers(world, A, true);
        fault_pause(world, A, false);
        uint64_t end = log_of(world, A)->appended;
        assert_true(node_send(world, A));
        script_run(world, 3000);
        assert_true(status_of(world, A)->confirm <= end);
        assert_false(status_of(world, A)->may_append);
        assert_int_equal(world_master(world), master);
        script_finish(world);
    }
}

static void hold_an_expansion(struct world *world)
{
    fault_kill(world, C);
    AWAIT(world, 500, !node_is_in_set(world, C));
    script_run(world, 20);
    fault_hold_swaps(world, true);
    node_start(world, C);
    AWAIT(world, 1000, status_of(world, C)->following);
    script_run(world, 600);
}

static void late_expand_cas(void **state)
{
    (void)state;
    for (uint64_t seed = 1; seed <= SEEDS; seed++) {
        struct world *world = script_trio(seed);
        hold_an_expansion(world);
        fault_kill(world, C);
        assert_no_send_ok(world, 2000);
        fault_hold_swaps(world, false);
        await_send_ok(world, 1000);

        /* A shrink, and then an election, whose swaps land unanswered. */
        node_start(world, C);
        AWAIT(world, 2000, world_is_whole(world));
        script_run(world, 20);
        world->nameservers.drop_replies = true;
        fault_kill(world, C);
        assert_no_send_ok(world, 1000);
        assert_false(node_is_in_set(world, C));
        world->nameservers.drop_replies = false;
        await_send_ok(world, 1000);

        uint64_t epoch = epoch_of(world);
        world->nameservers.drop_replies = true;
        fault_kill(world, A);
        script_run(world, 1000);
        world->nameservers.drop_replies = false;
        node_start(world, C);
        await_send_ok(world, 1500);
        assert_int_equal(epoch_of(world), epoch + 1);
        script_finish(world);
    }
}

static void expand_before_epoch_start(void **state)
{
    (void)state;
    for (uint64_t seed = 1; seed <= SEEDS; seed++) {
        struct world *world = script_trio(seed);
        fault_kill(world, C);
        script_run(world, 1000);
        world->settings.send_every_ms = 0;
        script_run(world, 100);
        fault_kill(world, A);
        world->settings.send_every_ms = 20;
        world->nodes[B].disk.ends.applied = 0; /* It restarts with no idea of the confirm offset. */
        restart(world, B);
        AWAIT(world, 1000, status_of(world, B)->role == HA_ESTABLISHING);
        uint64_t end = log_of(world, B)->appended;
        node_start(world, A);
        AWAIT(world, 1000, log_of(world, B)->appended > end);
        fault_kill(world, A);
        node_start(world, C);
        AWAIT(world, 1000, status_of(world, C)->following);
        fault_stall_disk(world, C, true);
        script_run(world, 500);
        assert_true(log_of(world, C)->synced >= status_of(world, B)->confirm);
        assert_false(node_is_in_set(world, C));
        fault_stall_disk(world, C, false);
        await_send_ok(world, 1000);
        script_finish(world);
    }
}

static void last_replica_standing(void **state)
{
    (void)state;
    for (uint64_t seed = 1; seed <= SEEDS; seed++) {
        struct world *world = script_trio(seed);
        fault_isolate(world, C, true);
        AWAIT(world, 1500, !node_is_in_set(world, C));
        await_send_ok(world, 200);
        fault_isolate(world, B, true);
        cut_from_nameservers(world, B, true);
        assert_no_send_ok(world, 2000);
        assert_true(node_is_in_set(world, B));
        assert_contains(status_of(world, A)->why, "minInSyncReplicas");
        fault_wipe(world, A);
        fault_heal(world);
        AWAIT(world, 4000, world_master(world) == B);
        script_finish(world);
    }
}

static void wiped_returns_fast(void **state)
{
    (void)state;
    for (uint64_t seed = 1; seed <= SEEDS; seed++) {
        struct world *world = script_trio(seed);
        fault_wipe(world, A);
        node_start(world, A);
        await_send_ok(world, 500);
        assert_int_not_equal(world_master(world), A);
        script_finish(world);

        world = script_trio(seed);
        hold_an_expansion(world);
        fault_wipe(world, C);
        fault_kill(world, A);
        node_start(world, C);
        fault_hold_swaps(world, false);
        await_send_ok(world, 1500);
        assert_int_equal(world_master(world), B);
        script_finish(world);
    }
}

static void endure_cut(uint64_t seed, int nodes, int from, int to, uint64_t most_epochs)
{
    struct world *world = script_group((struct world_settings){.nodes = nodes, .copies = 2}, seed);
    uint64_t epoch = epoch_of(world);
    fault_cut(world, from, to, true);
    script_run(world, 30000);
    assert_in_range(epoch_of(world) - epoch, 0, most_epochs);
    if (most_epochs == 0)
        await_send_ok(world, 200);
    script_finish(world);
}

static void one_way_cuts(void **state)
{
    (void)state;
    for (uint64_t seed = 1; seed <= SEEDS; seed++) {
        endure_cut(seed, 3, A, B, 0);
        endure_cut(seed, 3, B, A, 0);
        endure_cut(seed, 3, A, NAMESERVERS, 0);
        endure_cut(seed, 3, NAMESERVERS, A, 0);
        /* At the floor neither can drop the other, so they take turns, ever more slowly. */
        endure_cut(seed, 2, A, B, 10);
        endure_cut(seed, 2, B, A, 10);
    }
}

static void assert_all_halt(struct world *world, const char *reason)
{
    script_run(world, 1000);
    assert_no_send_ok(world, 3000);
    for (int i = A; i <= C; i++)
        assert_contains(status_of(world, i)->why, reason);
}

static void control_plane_outage(void **state)
{
    (void)state;
    for (uint64_t seed = 1; seed <= SEEDS; seed++) {
        struct world *world = script_trio(seed);
        struct group_record backup = world->nameservers.record;
        world->nameservers.down = true;
        script_run(world, 5000);
        await_send_ok(world, 200);
        fault_kill(world, C);
        assert_no_send_ok(world, 2000);
        assert_contains(status_of(world, A)->why, "no nameserver");
        world->nameservers.down = false;
        await_send_ok(world, 1000);
        node_start(world, C);
        AWAIT(world, 2000, world_is_whole(world));
        script_run(world, 1000);

        struct group_record latest = world->nameservers.record;
        world->nameservers.record = (struct group_record){0};
        assert_all_halt(world, "no record of this group");
        assert_int_equal(world->nameservers.record.version, 0);
        world->nameservers.record = latest;
        await_send_ok(world, 2000);
        script_run(world, 1000);

        world->nameservers.record = backup;
        assert_all_halt(world, "run gantry recover");
        assert_true(operator_recover(world));
        assert_int_equal(world->given_up, 0);
        script_finish(world);
    }
}

static void power_loss_everywhere(void **state)
{
    (void)state;
    for (uint64_t seed = 1; seed <= SEEDS; seed++) {
        struct world *world = script_trio(seed);
        for (int i = A; i <= C; i++)
            fault_power_cut(world, i, true);
        script_finish(world);

        world = script_group((struct world_settings){3, .copies = 2, .async_flush = true}, seed);
        for (int i = A; i <= C; i++)
            fault_power_cut(world, i, false);
        fault_heal(world);
        assert_all_halt(world, "run gantry recover");
        assert_true(operator_recover(world));
        script_finish(world);
    }
}

static void two_node_degrade(void **state)
{
    (void)state;
    for (uint64_t seed = 1; seed <= SEEDS; seed++) {
        struct world *world = script_group((struct world_settings){.nodes = 2, .copies = 1}, seed);
        fault_kill(world, B);
        script_run(world, 50);
        await_send_ok(world, 200);
        fault_kill(world, A);
        node_start(world, B);
        assert_no_send_ok(world, 5000);
        assert_contains(status_of(world, B)->why, "not in the in-sync set");
        script_finish(world);

        world = script_group((struct world_settings){.nodes = 2, .copies = 2}, seed);
        fault_kill(world, B);
        assert_no_send_ok(world, 3000);
        assert_false(node_send(world, A));
        script_finish(world);
    }
}

static void reseed_after_expiry(void **state)
{
    (void)state;
    for (uint64_t seed = 1; seed <= SEEDS; seed++) {
        struct world *world = script_trio(seed);
        uint64_t incarnation = status_of(world, C)->saved.incarnation;
        fault_kill(world, C);
        script_run(world, 1000);
        fault_expire(world, A);
        script_run(world, 1000);
        node_start(world, C);
        AWAIT(world, 2000, world_is_whole(world));
        assert_int_equal(world->nodes[C].reseeds, 1);
        assert_int_equal(log_of(world, C)->first, log_of(world, A)->first);
        assert_int_not_equal(status_of(world, C)->saved.incarnation, incarnation);
        script_run(world, 20);
        assert_true(operator_hand_over(world, C));
        script_finish(world);
    }
}

static void offsets_and_reuse(void **state)
{
    (void)state;
    for (uint64_t seed = 1; seed <= SEEDS; seed++) {
        struct world *world = script_trio(seed);
        fault_isolate(world, A, true);
        cut_from_nameservers(world, A, true);
        script_run(world, 20);
        uint64_t applied = log_of(world, A)->applied;
        await_send_ok(world, 2500);
        assert_true(log_of(world, A)->appended > applied);
        assert_int_equal(log_of(world, A)->applied, applied);
        fault_heal(world);
        AWAIT(world, 2000, world->nodes[A].truncations == 1);
        assert_true(log_of(world, A)->applied >= applied);
        script_finish(world);
    }
}

static void bitflip_and_eio(void **state)
{
    (void)state;
    for (uint64_t seed = 1; seed <= SEEDS; seed++) {
        for (int victim = A; victim <= B; victim++) {
            for (int kind = 0; kind < 3; kind++) {
                struct world *world = script_trio(seed);
                uint64_t incarnation = status_of(world, victim)->saved.incarnation;
                if (kind == 2) {
                    fault_disk_error(world, victim);
                    script_run(world, 20);
                    assert_int_equal(status_of(world, victim)->role, HA_FAILED);
                    await_send_ok(world, 500);
                } else {
                    fault_rot(world, victim, kind == 0 ? 3 : 10, kind == 1);
                }
                fault_heal(world);
                AWAIT(world, 3000, world_is_whole(world));
                bool kept = status_of(world, victim)->saved.incarnation == incarnation;
                assert_int_equal(kept, kind == 0);
                script_finish(world);
            }
        }
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(kill_master_under_load),
        cmocka_unit_test(kip101_restart_then_elect),
        cmocka_unit_test(kip279_alternating_epochs),
        cmocka_unit_test(master_loses_unsynced_tail),
        cmocka_unit_test(zombie_master),
        cmocka_unit_test(late_expand_cas),
        cmocka_unit_test(expand_before_epoch_start),
        cmocka_unit_test(last_replica_standing),
        cmocka_unit_test(wiped_returns_fast),
        cmocka_unit_test(one_way_cuts),
        cmocka_unit_test(control_plane_outage),
        cmocka_unit_test(power_loss_everywhere),
        cmocka_unit_test(two_node_degrade),
        cmocka_unit_test(reseed_after_expiry),
        cmocka_unit_test(offsets_and_reuse),
        cmocka_unit_test(bitflip_and_eio),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
