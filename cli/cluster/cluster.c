/* gantry cluster: a nameserver and replica groups on loopback, each a process of its own. */
#include <errno.h>
#include <inttypes.h>
#include <signal.h>
#include <unistd.h>

#include "admin/client/remote.h"
#include "admin/client/survey.h"
#include "cli/cluster/process.h"
#include "cli/commands.h"
#include "cli/shared/text_table.h"
#include "common/clock.h"
#include "common/memory.h"
#include "nameserver/nameserver.h"

#define LOOPBACK "127.0.0.1"
#define NODES_IN_GROUP 3
#define MAX_GROUPS 8
/* A node listens from two below its port to two above. */
#define PORT_STEP 10
#define SEGMENT_BYTES (64 << 20)
#define START_TIMEOUT_MS 120000
#define FORM_TIMEOUT_MS 30000
#define STOP_TIMEOUT_MS 30000
#define POLL_MS 20
/* No process starts more often than this, however quickly it dies. */
#define RESTART_PERIOD_MS 1000

struct cluster_options {
    const char *folder;
    int64_t port;
    int64_t node_port;
    int64_t groups;
};

#define AT(child) offsetof(struct cluster_options, child)

static const struct option_row rows[] = {
    {"dir", 'd', OPTION_TEXT, AT(folder), "FOLDER", "For the data and logs", "gantry-data"},
    {"port", 'p', OPTION_INT, AT(port), "PORT", "The nameserver's port", "9876", 1, UINT16_MAX},
    {"node-port", 0, OPTION_INT, AT(node_port), "PORT", "The first node's; the others go up by 10",
     "10911", 3, UINT16_MAX - MAX_GROUPS *NODES_IN_GROUP *PORT_STEP},
    {"groups", 'g', OPTION_INT, AT(groups), "N", "Replica groups of three nodes", "1", 1,
     MAX_GROUPS},
    {NULL},
};

struct child {
    struct process process;
    int64_t port;
    bool end_reported;
};

struct cluster {
    const struct cluster_options *options;
    char *nameserver;
    struct remote *remote;
    struct child children[1 + MAX_GROUPS * NODES_IN_GROUP]; /* The nameserver comes first. */
    size_t count;
    bool stopping;
};

static struct process *add_child(struct cluster *cluster, const char *command, const char *name,
                                 int64_t port)
{
    struct child *child = &cluster->children[cluster->count++];
    struct process *process = &child->process;
    child->port = port;
    process->name = text_duplicate(name);
    process->log_path = text_format("%s/%s.log", cluster->options->folder, name);
    process_add_argument(process, "%s", command);
    process_add_argument(process, "bindAddress=" LOOPBACK);
    process_add_argument(process, "listenPort=%" PRId64, port);
    return process;
}

static void add_nameserver(struct cluster *cluster)
{
    const struct cluster_options *options = cluster->options;
    struct process *process = add_child(cluster, "nameserver", "nameserver", options->port);
    process_add_argument(process, "kvConfigPath=%s/nameserver/kvConfig.json", options->folder);
    process_add_argument(process, "enableControllerInNamesrv=true");
    process_add_argument(process, "controllerStorePath=%s/nameserver/controller", options->folder);
}

static void add_node(struct cluster *cluster, int index, struct arguments settings)
{
    const struct cluster_options *options = cluster->options;
    int letter = 'a' + index / NODES_IN_GROUP, place = index % NODES_IN_GROUP;
    char name[32];
    snprintf(name, sizeof name, "broker-%c-%d", letter, place + 1);
    struct process *process =
        add_child(cluster, "node", name, options->node_port + (int64_t)index * PORT_STEP);
    process_add_argument(process, "brokerName=broker-%c", letter);
    process_add_argument(process, "brokerIP1=" LOOPBACK);
    process_add_argument(process, "namesrvAddr=%s", cluster->nameserver);
    process_add_argument(process, "storePathRootDir=%s/%s", options->folder, name);
    process_add_argument(process, "mappedFileSizeCommitLog=%d", SEGMENT_BYTES);
    process_add_argument(process, "enableControllerMode=true");
    process_add_argument(process, "drainTimeout=0"); /* They all stop together. */
    /* These two count only if the user's settings turn controller mode off. */
    process_add_argument(process, "brokerId=%d", place);
    process_add_argument(process, "brokerRole=%s", place ? "SLAVE" : "SYNC_MASTER");
    for (size_t i = 0; i < settings.count; i++)
        process_add_argument(process, "%s", settings.items[i]);
}

static bool all_running(const struct cluster *cluster, size_t count, struct error *err)
{
    for (size_t i = 0; i < count; i++) {
        if (cluster->children[i].process.pid)
            continue;
        process_explain_end(&cluster->children[i].process, err);
        if (strstr(err->text, "in use"))
            error_hint(err, "choose other ports with --port and --node-port");
        return false;
    }
    return true;
}

/* Starts the children below end that do not run yet, and waits until they serve. */
static bool start_up_to(struct cluster *cluster, size_t end, struct error *err)
{
    struct loop *loop = remote_loop(cluster->remote);
    for (size_t i = 0; i < end; i++)
        if (!cluster->children[i].process.pid &&
            !process_start(&cluster->children[i].process, loop, err))
            return false;

    int64_t deadline_ms = steady_ms() + START_TIMEOUT_MS;
    for (size_t i = 0; i < end; i++) {
        const struct process *process = &cluster->children[i].process;
        while (!process->ready && !cluster->stopping) {
            if (!all_running(cluster, end, err))
                return false;
            if (steady_ms() > deadline_ms)
                return error_set(err, "%s did not start; see %s", process->name, process->log_path);
            loop_run_once(loop, RESTART_PERIOD_MS);
        }
    }
    return true;
}

static bool has_formed(struct remote *remote, const struct listed_group *group, struct error *why)
{
    struct survey *survey = survey_listed_group(remote, group);
    const struct surveyed_node *master = survey_master(survey);
    bool formed = listed_master(group) && master && master->report->may_append &&
                  report_copies(master->report) >= NODES_IN_GROUP;
    survey_release(survey);
    return formed || error_set(why, "%s lacks its master or a slave", group->broker_name);
}

static bool groups_have_formed(struct cluster *cluster, struct error *why)
{
    struct group_list list = {0};
    if (!remote_cluster(cluster->remote, &list, why))
        return false;
    /* An earlier run in this folder may have had more groups. */
    group_list_drop_missing(&list, why);
    bool formed = (int64_t)list.count >= cluster->options->groups ||
                  error_set(why, "a group has not registered");
    for (size_t i = 0; formed && i < list.count; i++)
        formed = has_formed(cluster->remote, &list.groups[i], why);
    group_list_free(&list);
    return formed;
}

/* A group that does not form keeps running, so that it can be examined and repaired. */
static bool await_groups(struct cluster *cluster, struct error *err)
{
    int64_t deadline_ms = steady_ms() + FORM_TIMEOUT_MS;
    while (!cluster->stopping && !groups_have_formed(cluster, err)) {
        if (steady_ms() > deadline_ms) {
            print_problem("Warning: %s; see 'gantry status'.", err->text);
            break;
        }
        if (!all_running(cluster, cluster->count, err))
            return false;
        remote_pause(cluster->remote, POLL_MS);
    }
    return true;
}

/* The nameserver chooses these ports. */
static void announce_ports(const struct process *nameserver)
{
    struct bytes rest = buffer_bytes(&nameserver->first_output), line;
    while (bytes_split(&rest, '\n', &line)) {
        if (bytes_start_with(line, BYTES(CONSOLE_WORDS)))
            printf("Watch it in the %.*s\n", BYTES_ARG(line));
        if (bytes_start_with(line, BYTES(GRPC_WORDS)))
            printf("The 5.x SDKs find %.*s\n", BYTES_ARG(line));
    }
}

static void announce(const struct cluster *cluster)
{
    struct text_table table = {0};
    text_table_row(&table, "PROCESS\tADDRESS\tPID\tLOG");
    for (size_t i = 0; i < cluster->count; i++) {
        const struct process *process = &cluster->children[i].process;
        text_table_row(&table, "%s\t" LOOPBACK ":%" PRId64 "\t%d\t%s", process->name,
                       cluster->children[i].port, (int)process->pid, process->log_path);
    }
    text_table_print(&table, stdout);
    const char *program = program_invocation_name;
    printf("\nIn another terminal, try:\n  export NAMESRV_ADDR=%s\n", cluster->nameserver);
    printf("  %s topic create demo\n  echo hello | %s produce demo\n", program, program);
    printf("  %s consume demo\n  %s status\n\n", program, program);
    announce_ports(&cluster->children[0].process);
    printf("Ctrl-C stops the cluster; its data stays in %s.\n", cluster->options->folder);
    printf("Cluster ready on %s\n", cluster->nameserver);
    fflush(stdout);
}

static void revive(struct cluster *cluster, struct child *child)
{
    struct process *process = &child->process;
    struct error err;
    if (!child->end_reported) {
        process_explain_end(process, &err);
        print_problem("%s", err.text);
        child->end_reported = true;
    }
    if (steady_ms() - process->started_ms < RESTART_PERIOD_MS)
        return;
    if (!process_start(process, remote_loop(cluster->remote), &err)) {
        print_problem("%s", err.text);
        return;
    }
    child->end_reported = false;
    printf("Restarted %s as pid %d\n", process->name, (int)process->pid);
    fflush(stdout);
}

static void supervise(struct cluster *cluster)
{
    while (!cluster->stopping) {
        bool some_are_down = false;
        for (size_t i = 0; i < cluster->count; i++) {
            if (!cluster->children[i].process.pid)
                revive(cluster, &cluster->children[i]);
            some_are_down |= !cluster->children[i].process.pid;
        }
        loop_run_once(remote_loop(cluster->remote), some_are_down ? POLL_MS : START_TIMEOUT_MS);
    }
}

static void stop_range(struct cluster *cluster, size_t start, size_t end)
{
    for (size_t i = start; i < end; i++) {
        process_signal(&cluster->children[i].process, SIGTERM);
        process_signal(&cluster->children[i].process, SIGCONT);
    }
    int64_t deadline_ms = steady_ms() + STOP_TIMEOUT_MS;
    for (size_t i = start; i < end; i++) {
        const struct process *process = &cluster->children[i].process;
        while (process->pid) {
            if (steady_ms() > deadline_ms) {
                print_problem("%s does not stop, so it is killed.", process->name);
                process_signal(process, SIGKILL);
            }
            loop_run_once(remote_loop(cluster->remote), RESTART_PERIOD_MS);
        }
    }
}

static void interrupted(void *arg)
{
    struct cluster *cluster = arg;
    cluster->stopping = true;
}

static bool run_children(struct cluster *cluster, struct error *err)
{
    loop_on_stop_signal(remote_loop(cluster->remote), interrupted, cluster);
    bool ok = start_up_to(cluster, 1, err) && start_up_to(cluster, cluster->count, err) &&
              await_groups(cluster, err);
    if (ok && !cluster->stopping) {
        announce(cluster);
        supervise(cluster);
    }
    /* The nameserver goes last, so that the nodes can take their leave of it. */
    stop_range(cluster, 1, cluster->count);
    stop_range(cluster, 0, 1);
    if (ok)
        printf("Stopped.\n");
    return ok;
}

static int lock_folder(const char *folder, struct error *err)
{
    if (!folder_create(folder, err))
        return -1;
    char *path = text_format("%s/cluster.lock", folder);
    int fd = file_lock(path, err);
    free(path);
    if (fd < 0)
        error_hint(err, "a second cluster needs its own --dir, --port and --node-port");
    return fd;
}

/* Otherwise the groups of an earlier run, and their messages, would seem to have vanished. */
static int64_t groups_in_folder(const char *folder)
{
    for (int count = MAX_GROUPS; count > 0; count--) {
        char *path = text_format("%s/broker-%c-1", folder, 'a' + count - 1);
        bool exists = file_exists(path);
        free(path);
        if (exists)
            return count;
    }
    return 0;
}

static enum exit_code run_cluster(const void *values, struct arguments settings, struct error *err)
{
    struct cluster_options options = *(const struct cluster_options *)values;
    if (!arguments_are_settings(settings, err))
        return EXIT_USAGE;
    int lock_fd = lock_folder(options.folder, err);
    if (lock_fd < 0)
        return EXIT_FAILED;
    int64_t kept = groups_in_folder(options.folder);
    if (kept > options.groups) {
        print_problem("%s holds %" PRId64 " groups, so all of them start.", options.folder, kept);
        options.groups = kept;
    }

    struct cluster cluster = {
        .options = &options,
        .nameserver = text_format(LOOPBACK ":%" PRId64, options.port),
    };
    cluster.remote = remote_new(cluster.nameserver);
    add_nameserver(&cluster);
    for (int i = 0; i < options.groups * NODES_IN_GROUP; i++)
        add_node(&cluster, i, settings);

    bool ok = run_children(&cluster, err);
    for (size_t i = 0; i < cluster.count; i++)
        process_free(&cluster.children[i].process);
    remote_free(cluster.remote);
    free(cluster.nameserver);
    close(lock_fd);
    return ok ? EXIT_OK : EXIT_FAILED;
}

const struct command cluster_command = {
    .name = "cluster",
    .arguments = "[KEY=VALUE ...]",
    .summary = "Run a nameserver and three nodes on this machine",
    .details = "Needs no settings, listens on loopback only, and keeps its data between runs.\n"
               "Each group elects its master, and a process that dies is started again.\n"
               "KEY=VALUE is a setting for every node.\n",
    .examples =
        "gantry cluster\n"
        "gantry cluster --groups 2\n"
        "gantry cluster --dir /tmp/other --port 19876 --node-port 20911 fileReservedTime=1\n",
    .max_arguments = SIZE_MAX,
    .options = rows,
    .options_size = sizeof(struct cluster_options),
    .local = true,
    .run = run_cluster,
};
