/* Three replicas with disks and clocks of their own, under the product's decisions of what to
 * delete and what may use the reserve. Each rule is also taken away in turn, and that must be
 * noticed. */
#include "tests/unit/store/rig.h"

#include <stdlib.h>

#include "store/commit/reserve.h"
#include "store/retention/forecast.h"
#include "store/retention/policy.h"

#define NODES 3
#define SEEDS 300
#define HOURS 400
#define HOUR_MS INT64_C(3600000)
#define SEGMENT UINT64_C(1024)
#define DISK (40 * SEGMENT)
#define RECORD_BYTES 8

enum weakness {
    NONE,
    FORCED_BY_DEFAULT,
    SLAVE_DECIDES,
    ANY_CLOCK_COUNTS,
    NO_RESERVE
};

struct node {
    uint64_t first;
    uint64_t junk;
    int wrong_hours;
    int clock_set_at;
};

struct group {
    struct store_settings settings;
    enum weakness weakness;
    unsigned short random[3];
    struct node nodes[NODES];
    int hour, master, alone_until;
    uint64_t end, allocated, released;
    int closed_at[HOURS + 2]; /* When each segment truly got its last record. */
};

static int draw(struct group *group, int below)
{
    return (int)(nrand48(group->random) % below);
}

static struct disk_space disk_of(const struct group *group, const struct node *node)
{
    return (struct disk_space){DISK,
                               DISK - MIN_OF(group->allocated - node->first + node->junk, DISK)};
}

static void draw_accident(struct group *group)
{
    struct node *node = &group->nodes[draw(group, NODES)];
    switch (draw(group, 30)) {
    case 0:
        node->junk = draw(group, 2) ? DISK : 0;
        break;
    case 1:
        for (int i = 0; i < NODES; i++)
            if (group->nodes[i].wrong_hours)
                group->nodes[i] =
                    (struct node){group->nodes[i].first, group->nodes[i].junk, 0, group->hour};
        node->wrong_hours = draw(group, 2) * 1000;
        node->clock_set_at = group->hour;
        break;
    case 2:
        group->master = draw(group, NODES);
        break;
    case 3:
        group->alone_until = group->hour + draw(group, 100);
        break;
    }
}

static bool append(struct group *group, enum append_rank rank, uint64_t bytes)
{
    const struct node *master = &group->nodes[group->master];
    while (group->allocated < group->end + 2 * SEGMENT &&
           disk_of(group, master).free_bytes >= SEGMENT)
        group->allocated += SEGMENT;
    uint64_t kept = reserve_kept_from(group->weakness == NO_RESERVE ? RANK_RESCUE : rank,
                                      group->end - master->first, SEGMENT);
    if (group->end + bytes + kept > group->allocated)
        return false;
    group->closed_at[group->end / SEGMENT] = group->hour;
    group->end += bytes;
    return true;
}

static enum retention_verdict decide(const struct group *group, int index)
{
    const struct node *node = &group->nodes[index];
    bool leads = index == group->master || group->weakness == SLAVE_DECIDES;
    int age = group->hour - group->closed_at[node->first / SEGMENT];
    /* A wrong clock stamps what it writes too, so only older segments look older to it. */
    int seeming_age = age + (group->hour - age <= node->clock_set_at ? node->wrong_hours : 0);
    struct retention_facts facts = {
        .group = {.role = leads ? RETENTION_DECIDES : RETENTION_OBEYS,
                  .clock = group->weakness == ANY_CLOCK_COUNTS ? CLOCK_TRUSTED
                           : group->hour < group->alone_until  ? CLOCK_UNCHECKED
                           : node->wrong_hours                 ? CLOCK_DISPUTED
                                                               : CLOCK_TRUSTED,
                  .clock_held_ms = (group->hour - node->clock_set_at) * HOUR_MS,
                  .copies = 2},
        .disk = disk_of(group, node),
        .log_bytes = group->end - node->first,
        .hour = group->hour % 24,
        .has_expired = seeming_age >= group->settings.reserved_hours,
    };
    for (int i = 0; index == group->master && i < NODES; i++)
        if (i != index)
            facts.group.slave_disks[facts.group.slave_count++] = disk_of(group, &group->nodes[i]);
    return retention_decide(&group->settings, &facts);
}

/* Returns the promise that was broken, or NULL. */
static const char *run_retention(struct group *group, int index, bool may_force)
{
    struct node *node = &group->nodes[index];
    node->first = MAX_OF(node->first, group->released);
    while (node->first + SEGMENT < group->end && decide(group, index) != RETENTION_KEEP) {
        if (index != group->master)
            return "a slave deleted what the group holds";
        int age = group->hour - group->closed_at[node->first / SEGMENT];
        if (!may_force && age < group->settings.reserved_hours)
            return "unexpired messages were deleted";
        if (!append(group, RANK_RESCUE, 1))
            return "a deletion found no room";
        group->released = node->first += SEGMENT;
    }
    return NULL;
}

static const char *run_hour(struct group *group, bool may_force)
{
    draw_accident(group);
    for (int sends = draw(group, 100); sends > 0; sends--)
        if (append(group, RANK_SEND, RECORD_BYTES) && sends == 1 &&
            !append(group, RANK_DELIVERY, RECORD_BYTES))
            return "what was accepted could not be delivered";
    const char *broken = NULL;
    for (int i = 0; i < NODES && !broken; i++)
        broken = run_retention(group, i, may_force);
    return broken;
}

static const char *first_broken_promise(const struct rig *rig, enum weakness weakness)
{
    uint64_t released = 0;
    for (unsigned short seed = 0; seed < SEEDS; seed++) {
        struct group group = {rig->values, weakness, {seed, seed, seed}};
        bool may_force = seed % 4 == 0;
        group.settings.clean_forcibly |= may_force || weakness == FORCED_BY_DEFAULT;
        for (; group.hour < HOURS; group.hour++) {
            const char *broken = run_hour(&group, may_force);
            if (broken)
                return broken;
        }
        released += may_force ? 0 : group.released;
    }
    return released ? "none" : "nothing ever expired";
}

static void the_rules_keep_every_promise_and_each_is_needed(void **state)
{
    assert_string_equal(first_broken_promise(*state, NONE), "none");
    assert_mentions(first_broken_promise(*state, FORCED_BY_DEFAULT), "unexpired");
    assert_mentions(first_broken_promise(*state, SLAVE_DECIDES), "a slave deleted");
    assert_mentions(first_broken_promise(*state, ANY_CLOCK_COUNTS), "unexpired");
    const char *without_reserve = first_broken_promise(*state, NO_RESERVE);
    assert_true(strstr(without_reserve, "no room") || strstr(without_reserve, "delivered"));
}

static void only_a_slave_that_sends_need_forces_a_deletion(void **state)
{
    struct rig *rig = *state;
    rig_set(rig, "cleanFileForciblyEnable", "true");
    struct disk_space roomy = {100, 50}, tight = {100, 14};
    struct retention_facts facts = {
        .group = {.copies = 2, .slave_disks = {tight, roomy}, .slave_count = 2},
        .disk = roomy,
        .log_bytes = 40};
    assert_int_equal(retention_decide(&rig->values, &facts), RETENTION_KEEP);
    facts.group.slave_count = 1;
    assert_int_equal(retention_decide(&rig->values, &facts), RETENTION_FOR_SPACE);
    facts.log_bytes = 4;
    assert_int_equal(retention_decide(&rig->values, &facts), RETENTION_KEEP);
    facts = (struct retention_facts){{RETENTION_EXPIRES_ONLY}, tight, 40};
    assert_int_equal(retention_decide(&rig->values, &facts), RETENTION_KEEP);
    facts.has_expired = true;
    assert_int_equal(retention_decide(&rig->values, &facts), RETENTION_EXPIRED);
}

static void the_hour_or_any_replicas_disk_starts_expiry(void **state)
{
    struct rig *rig = *state;
    rig_set(rig, "deleteWhen", "04; 16;");
    struct retention_facts facts = {.disk = {100, 25}, .hour = 16, .has_expired = true};
    assert_int_equal(retention_decide(&rig->values, &facts), RETENTION_EXPIRED);
    facts.hour = 5;
    assert_int_equal(retention_decide(&rig->values, &facts), RETENTION_KEEP);
    facts.group.slave_disks[facts.group.slave_count++] = (struct disk_space){100, 24};
    assert_int_equal(retention_decide(&rig->values, &facts), RETENTION_EXPIRED);
}

static void the_forecast_follows_the_last_ten_minutes(void **state)
{
    (void)state;
    struct forecast forecast = {0};
    struct outlook outlook = {0};
    uint64_t room = 1000000;
    for (int64_t second = 0; second <= 1000; second++, room -= 100)
        outlook = forecast_update(&forecast, second * 1000, room);
    assert_in_range(outlook.seconds_left, 8999, 9000);
    for (int64_t second = 1001; second <= 1700; second++)
        outlook = forecast_update(&forecast, second * 1000, room);
    assert_int_equal(outlook.seconds_left, -1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        RIG_TEST(the_rules_keep_every_promise_and_each_is_needed),
        RIG_TEST(only_a_slave_that_sends_need_forces_a_deletion),
        RIG_TEST(the_hour_or_any_replicas_disk_starts_expiry),
        cmocka_unit_test(the_forecast_follows_the_last_ten_minutes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
