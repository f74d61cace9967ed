/* Troubles of one running replica group, and of its nodes. */
#include <errno.h>
#include <inttypes.h>

#include "admin/client/overview.h"
#include "admin/client/promotion.h"
#include "cli/doctor/checks.h"
#include "cli/live/clocks.h"
#include "cli/live/readings.h"
#include "common/clock.h"
#include "common/memory.h"
#include "common/net/connection.h"

#define DIAL_TIMEOUT_MS 3000
/* A slave lags if this long is not enough to get what its master had. */
#define CATCH_UP_MS 2000
#define CATCH_UP_POLL_MS 50

struct ward {
    struct findings *findings;
    struct session *session;
    struct survey *survey;
    struct surveyed_node *master; /* NULL if there is none. */
    struct node_config *configs;  /* One for each node of the survey. */
    bool has_config[SURVEY_MAX_NODES];
};

struct knock {
    bool answered;
    bool open;
    struct error why;
};

static size_t ignore_input(void *arg, uint8_t *data, size_t size)
{
    (void)arg;
    (void)data;
    return size;
}

static void knock_refused(void *arg, const struct error *why)
{
    struct knock *knock = arg;
    knock->answered = true;
    knock->why = *why;
}

static void knock_accepted(void *arg)
{
    struct knock *knock = arg;
    knock->answered = knock->open = true;
}

/* Connects, and sends nothing. */
static bool is_port_open(struct remote *remote, const char *address, struct error *why)
{
    static const struct connection_events events = {ignore_input, knock_refused, knock_accepted};
    struct knock knock = {0};
    struct connection *connection =
        connection_dial(remote_loop(remote), remote_address_to_dial(remote, address),
                        DIAL_TIMEOUT_MS, &events, &knock);
    while (!knock.answered)
        loop_run_once(remote_loop(remote), DIAL_TIMEOUT_MS);
    connection_close(connection);
    *why = knock.why;
    return knock.open;
}

/* A nameserver drops a node as soon as its process ends, so one that it lists is running. */
static void check_silent(const struct ward *ward, const struct surveyed_node *node)
{
    struct error why;
    if (node->listed_id < 0) {
        note_cause(ward->findings, TROUBLE_NODE_DOWN, node->address,
                   "%s counts on this node, but it is not registered and gives no report: %s",
                   ward->survey->broker_name, node->problem.text);
        struct overview group = overview_of(ward->survey);
        bool is_member = group.record && overview_in_sync(&group, node);
        note_cure(
            ward->findings,
            "start it; if it does not stay up, its log says why; if it is gone for good, %s%s%s",
            is_member ? "start a new node in its place" : "run 'gantry broker forget ",
            is_member ? "" : node->address, is_member ? "" : "'");
    } else if (is_port_open(ward->session->remote, node->address, &why)) {
        note_cause(ward->findings, TROUBLE_NODE_DOWN, node->address,
                   "it takes connections, but gives no report: %s", node->problem.text);
        note_cure(ward->findings,
                  "if it refused, pass an administrator's credentials; if it hangs, "
                  "look at its machine and restart it");
    } else {
        note_cause(ward->findings, TROUBLE_ADDRESS, node->address,
                   "the nameserver sends clients of %s to this address, where they cannot connect: "
                   "%s",
                   ward->survey->broker_name, why.text);
        note_cure(ward->findings,
                  "set the node's brokerIP1 to an address that clients can reach (in a container, "
                  "the host's) and any brokerIP2 to one that servers can, listen there with "
                  "bindAddress, and open listenPort in the firewall");
    }
}

static bool read_config(struct session *session, const char *address, struct node_config *config,
                        struct error *err)
{
    struct table values = {0};
    bool ok = read_settings(session->asker, address, REQ_GET_BROKER_CONFIG, &values, err);
    const struct setting *row;
    struct error ignored; /* A value that this release cannot read stays at its default. */
    for (size_t i = 0; ok && (row = settings_row(config->table, i)); i++) {
        const char *value = table_get(&values, bytes_of(row->key));
        if (value)
            settings_set(config->table, bytes_of(row->key), bytes_of(value), address, &ignored);
    }
    table_clear(&values, free);
    return ok;
}

static double figure(const struct table *figures, const char *key)
{
    const char *text = table_get(figures, bytes_of(key));
    return text ? strtod(text, NULL) : 0;
}

static void check_figures(const struct ward *ward, const char *address,
                          const struct node_config *config, const struct table *figures)
{
    double used = figure(figures, "commitLogDiskRatio");
    if (used >= 0 && used <= 1)
        check_disk_use(ward->findings, address, &config->store, (int64_t)(used * 100 + 0.99));
    if (figure(figures, "diskFullInMinutes") > 0) {
        note_cause(ward->findings, TROUBLE_DISK, address,
                   "at the present rate its disk is full in %.0f min",
                   figure(figures, "diskFullInMinutes"));
        note_cure(
            ward->findings,
            "add disk space, lower fileReservedTime to what the disk holds, or purge a kept topic");
    }
    if (figure(figures, "segmentsDeletedEarly") > 0) {
        note_cause(ward->findings, TROUBLE_DISK, address,
                   "since its start the node has deleted segments early for lack of space, %.0f of "
                   "them",
                   figure(figures, "segmentsDeletedEarly"));
        note_cure(ward->findings,
                  "add disk space, or lower fileReservedTime to what the disk holds");
    }
    /* A master differs from a wrong slave too, but each slave speaks for its own link. */
    double clock_ms = figure(figures, "clockDifferenceMillis");
    if (clock_ms > CLOCK_DIFFERENCE_MS && ward->master &&
        strcmp(address, ward->master->address) != 0) {
        note_cause(ward->findings, TROUBLE_CLOCK, address,
                   "its clock and that of its master %s differ by %.0f s", ward->master->address,
                   clock_ms / 1000);
        note_cure(ward->findings, "set the wrong clock, and keep all of them in step with NTP");
    }
    if (figure(figures, "timersHeld") > 0) {
        note_cause(ward->findings, TROUBLE_HELD_TIMERS, address,
                   "it delivers no timer, since a drain stopped while it was moving some");
        note_cure(ward->findings, "run 'gantry broker drain' or 'gantry broker add' for its group");
    }
    if (figure(figures, "damagesUnmended") > 0) {
        note_cause(ward->findings, TROUBLE_DAMAGE, address,
                   "its commitlog has damage that no replica has repaired, which stops consumers");
        note_cure(ward->findings, "start a replica that has those bytes, or stop the node and run "
                                  "'gantry store repair'; then check the disk");
    }
}

static void check_node(struct ward *ward, size_t index)
{
    const char *address = ward->survey->nodes[index].address;
    struct node_config *config = &ward->configs[index];
    struct table figures = {0};
    struct error why;
    ward->has_config[index] =
        read_config(ward->session, address, config, &why) &&
        read_figures(ward->session->asker, address, REQ_GET_BROKER_RUNTIME_INFO, &figures, &why);
    if (ward->has_config[index]) {
        check_settings(ward->findings, address, config);
        check_figures(ward, address, config, &figures);
        ward->findings->grpc_connections += (int64_t)figure(&figures, "grpcConnections");
        check_archive(ward->findings, address, &figures);
        if (ward->has_config[0])
            check_same_archive(ward->findings, address, config, ward->survey->nodes[0].address,
                               &ward->configs[0]);
    } else {
        note_cause(ward->findings, TROUBLE_NODE_DOWN, address,
                   "it does not give its settings and figures: %s", why.text);
        note_cure(ward->findings, "if it refused, pass an administrator's credentials");
    }
    table_clear(&figures, free);
    const struct replica_report *report = ward->survey->nodes[index].report;
    if (report && report->objects_lacking) {
        note_cause(ward->findings, TROUBLE_DAMAGE, address,
                   "%llu objects of its archive are missing or damaged, so reads of them fail",
                   (unsigned long long)report->objects_lacking);
        note_cure(ward->findings,
                  "keep a replica that has them running until they are fetched, or "
                  "copy them from a backup's archive folder, which it notices within five minutes");
    }
}

static void note_closed_ha_port(const struct ward *ward, const struct surveyed_node *node,
                                const char *consequence, const struct error *why)
{
    note_cause(ward->findings, TROUBLE_HA_PORT, node->address,
               "its HA port %s is closed, so %s: %s", node->report->hello.member.ha_address,
               consequence, why->text);
    note_cure(ward->findings,
              "open haListenPort (listenPort + 1 unless set) between the nodes, and "
              "set brokerIP2 to an address that they can reach");
}

static void check_idle_slave(const struct ward *ward, const struct surveyed_node *slave)
{
    size_t mine = (size_t)(slave - ward->survey->nodes);
    size_t masters = (size_t)(ward->master - ward->survey->nodes);
    if (ward->has_config[mine] && ward->has_config[masters] &&
        !check_agreement(ward->findings, slave->address, &ward->configs[mine],
                         ward->master->address, &ward->configs[masters]))
        return;
    note_cause(ward->findings, TROUBLE_NOT_COPYING, slave->address,
               "it copies nothing from its master %s: %s", ward->master->address,
               slave->report->why);
    if (slave->report->hello.condition.full) {
        note_cure(ward->findings, "its disk is full: give it room, and it catches up by itself");
        return;
    }
    note_cure(ward->findings,
              "let it reach %s, and remove a haMasterAddress that points elsewhere; if its log is "
              "another group's, start it with an empty store",
              ward->master->report->hello.member.ha_address);
}

static bool holds(const struct replica_report *slave, uint64_t end)
{
    return slave->hello.history.end >= end && slave->applied >= end;
}

static void check_lag(const struct ward *ward, struct surveyed_node *slave, int64_t deadline_ms)
{
    uint64_t goal = ward->master->report->hello.history.end;
    struct error why;
    while (!holds(slave->report, goal)) {
        remote_pause(ward->session->remote, CATCH_UP_POLL_MS);
        bool last = steady_ms() >= deadline_ms;
        if (!survey_command(ward->survey, slave, REQ_REPLICA_REPORT, 0, NULL, DIAL_TIMEOUT_MS,
                            &why)) {
            check_silent(ward, slave);
            return;
        }
        if (!last || holds(slave->report, goal))
            continue;
        note_cause(ward->findings, TROUBLE_SLAVE_LAG, slave->address,
                   "it still lacks %" PRIu64 " bytes that its master had %d seconds ago",
                   goal - MIN_OF(goal, slave->report->applied), CATCH_UP_MS / 1000);
        note_cure(ward->findings,
                  "if it is new or was down, watch 'gantry status' while it catches "
                  "up; otherwise its disk or its network is too slow");
        return;
    }
}

/* A firewall may rightly close every HA port to this machine, so one counts only with a second
 * sign: a slave that copies nothing, or another HA port that is open. */
static void check_slaves(const struct ward *ward)
{
    struct remote *remote = ward->session->remote;
    struct error master_why, why;
    bool master_open =
        ward->survey->count == 1 ||
        is_port_open(remote, ward->master->report->hello.member.ha_address, &master_why);
    bool any_idle = false;
    int64_t deadline_ms = steady_ms() + CATCH_UP_MS;
    for (size_t i = 0; i < ward->survey->count; i++) {
        struct surveyed_node *slave = &ward->survey->nodes[i];
        if (!slave->report || slave == ward->master)
            continue;
        if (master_open && !is_port_open(remote, slave->report->hello.member.ha_address, &why))
            note_closed_ha_port(ward, slave, "no node could follow it after a failover", &why);
        any_idle |= !slave->report->following;
        if (slave->report->following)
            check_lag(ward, slave, deadline_ms);
        else if (master_open)
            check_idle_slave(ward, slave);
    }
    if (any_idle && !master_open)
        note_closed_ha_port(ward, ward->master, "slaves cannot copy from this master", &master_why);
}

static const struct listed_group *other_group(const struct ward *ward)
{
    const struct group_list *cluster = &ward->session->cluster;
    for (size_t i = 0; i < cluster->count; i++)
        if (strcmp(cluster->groups[i].broker_name, ward->survey->broker_name) != 0)
            return &cluster->groups[i];
    return NULL;
}

/* Promoting the longest log would then be a guess. */
static bool has_strangers(const struct ward *ward, const struct surveyed_node *longest)
{
    for (size_t i = 0; i < ward->survey->count; i++) {
        const struct surveyed_node *node = &ward->survey->nodes[i];
        if (!node->report || node->report->hello.history.end == 0 ||
            history_in_common(&node->report->hello.history, &longest->report->hello.history)
                    .kinship != KIN_NONE)
            continue;
        note_cause(ward->findings, TROUBLE_MISMATCH, ward->survey->broker_name,
                   "the group has no master, and the logs of %s and %s have nothing in common",
                   node->address, longest->address);
        note_cure(ward->findings,
                  "stop the node whose store came from elsewhere and move that store "
                  "away, then run 'gantry promote' for one of the others");
        return true;
    }
    return false;
}

static void check_leaderless(const struct ward *ward, const struct surveyed_node *longest)
{
    const char *name = ward->survey->broker_name;
    const struct hello *hello = &longest->report->hello;
    if (has_strangers(ward, longest))
        return;
    if (hello->history.end == 0 && other_group(ward)) {
        note_cause(ward->findings, TROUBLE_BROKER_NAME, longest->address,
                   "it has never met a master named %s, though the cluster has a group %s", name,
                   other_group(ward)->broker_name);
        note_cure(ward->findings,
                  "give all nodes of a group the very same brokerName, or start the rest of %s",
                  name);
        return;
    }
    struct promotion_hint hint =
        hello->controller_mode ? (struct promotion_hint){longest} : promotion_hint(ward->survey);
    note_cause(ward->findings, TROUBLE_NO_WRITES, name, "the group has no master: %s",
               hint.node->report->why);
    if (hello->controller_mode)
        note_cure(ward->findings,
                  "start its missing nodes; if they are lost for good, run 'gantry recover %s'",
                  name);
    else if (hint.needs_force)
        note_cure(ward->findings,
                  "start its missing nodes, or accept the loss with 'gantry promote --force %s'",
                  hint.node->address);
    else
        note_cure(ward->findings, "start the master, or run 'gantry promote %s'",
                  hint.node->address);
}

static void check_master(const struct ward *ward)
{
    const struct replica_report *report = ward->master->report;
    const char *name = ward->survey->broker_name;
    struct overview group = overview_of(ward->survey);
    struct error ignored;
    if (*report->refusal && report_can_acknowledge(report, &ignored)) {
        note_cause(ward->findings, TROUBLE_NO_WRITES, name, "its master %s takes no sends: %s",
                   ward->master->address, report->refusal);
        note_cure(ward->findings,
                  "give its disk room, set brokerPermission=6 or see its log, as the cause says");
    } else if (!group.writable) {
        note_cause(ward->findings, TROUBLE_NO_WRITES, name, "the group cannot write: %s",
                   group.why.text);
        note_cure(ward->findings,
                  "fix what other findings say of its nodes, and start those that "
                  "are missing, with brokerName=%s",
                  name);
    }
    if (report->hello.copies < 2)
        note_one_copy(ward->findings, name, report->hello.controller_mode);
    if (report->hello.controller_mode && !report->reaches_record) {
        note_cause(ward->findings, TROUBLE_NO_ELECTIONS, name,
                   "the master cannot reach the group's record, so no node could take its place");
        note_cure(ward->findings, "bring back a majority of etcd, or the nameserver that has "
                                  "enableControllerInNamesrv=true");
    }
}

static void check_refused(struct findings *findings, const struct listed_group *group)
{
    for (size_t i = 0; i < group->strangers.count; i++) {
        note_cause(findings, TROUBLE_MISMATCH, group->strangers.names[i],
                   "the nameserver turns it away, since its log is not that of %s",
                   group->broker_name);
        note_cure(findings,
                  "correct its brokerName or namesrvAddr, or start it with an empty store to join");
    }
}

size_t examine_group(struct findings *findings, struct session *session,
                     const struct listed_group *group)
{
    struct ward ward = {findings, session, survey_listed_group(session->remote, group)};
    size_t count = ward.survey->count;
    ward.master = survey_master(ward.survey);
    ward.configs = allocate_zeroed(count + 1, sizeof *ward.configs);
    bool listed_master_is_silent = false;
    for (size_t i = 0; i < count; i++) {
        const struct surveyed_node *node = &ward.survey->nodes[i];
        node_config_init(&ward.configs[i]);
        listed_master_is_silent |= !node->report && node->listed_id == 0;
        /* Apache's broker gives no report, but has settings of the same names. */
        if (overview_is_missing(node))
            check_silent(&ward, node);
        else
            check_node(&ward, i);
    }
    if (group->node_count == 0 && overview_of(ward.survey).missing_count == count) {
        note_cause(findings, TROUBLE_NO_WRITES, group->broker_name,
                   "the group is missing, so its messages cannot be read and it takes no sends");
        note_cure(findings,
                  "start its nodes; if it is gone for good, run 'gantry broker forget %s'",
                  group->broker_name);
    } else if (ward.master) {
        check_master(&ward);
        check_slaves(&ward);
    } else if (survey_longest(ward.survey) && !listed_master_is_silent) {
        check_leaderless(&ward, survey_longest(ward.survey));
    }
    check_refused(findings, group);
    for (size_t i = 0; i < count; i++)
        node_config_free(&ward.configs[i]);
    free(ward.configs);
    survey_release(ward.survey);
    return count;
}
