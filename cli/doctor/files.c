/* Troubles in settings files, each alone and all together. */
#include <libgen.h>
#include <linux/magic.h>
#include <sys/vfs.h>

#include "cli/doctor/checks.h"
#include "cli/live/readings.h"
#include "common/log.h"
#include "common/memory.h"
#include "nameserver/settings.h"
#include "store/archive/lost.h"
#include "store/checkpoint/files.h"
#include "store/log/disk.h"
#include "store/offline/inspect.h"

#define FILE_MAX_BYTES (1 << 20)

struct patient {
    struct findings *findings;
    const char *path;
    struct node_config config;
    bool is_node;       /* And its settings were read. */
    bool keeps_records; /* It is a nameserver with a store of its own. */
};

/* Apache's keys that mean nothing here are in every broker.conf, and do no harm. */
static void note_warning(void *arg, const char *text)
{
    struct patient *patient = arg;
    if (strstr(text, "has no effect here"))
        return;
    note_cause(patient->findings, TROUBLE_SETTINGS, patient->path, "%s", text);
    note_cure(patient->findings, "correct or remove that line; 'gantry settings' lists the keys");
}

static void note_refusal(struct patient *patient, const struct error *why)
{
    note_cause(patient->findings, TROUBLE_SETTINGS, patient->path, "it would not start: %s",
               why->text);
    note_cure(patient->findings, "correct that; 'gantry settings KEY' says what a key takes");
}

static bool has_key(const struct settings *table, struct bytes key)
{
    const struct setting *row;
    for (size_t i = 0; (row = settings_row(table, i)); i++)
        if (bytes_equal(bytes_of(row->key), key))
            return true;
    return false;
}

/* By its keys, or where both kinds of server have all of them, by its name. */
static bool is_for_nameserver(const struct patient *patient, const struct table *values,
                              const struct settings *nameserver)
{
    int votes = 0;
    TABLE_FOREACH (at, values)
        votes += has_key(nameserver, at.key) - has_key(patient->config.table, at.key);
    const char *slash = strrchr(patient->path, '/');
    return votes ? votes > 0 : strstr(slash ? slash : patient->path, "names") != NULL;
}

static bool read_patient(struct patient *patient, struct error *err)
{
    struct buffer text = {0};
    struct table values = {0};
    struct nameserver_settings bound = {0};
    struct settings *nameserver = settings_new();
    struct error why;
    bool ok = file_read(patient->path, FILE_MAX_BYTES, &text, err);
    nameserver_settings_bind(nameserver, &bound);
    log_divert(note_warning, patient);
    take_properties(buffer_bytes(&text), &values, &why); /* Loading names any fault again. */
    if (ok && is_for_nameserver(patient, &values, nameserver)) {
        if (!settings_load(nameserver, patient->path, NULL, 0, &why) ||
            !nameserver_settings_complete(&bound, nameserver, &why))
            note_refusal(patient, &why);
        else
            patient->keeps_records = bound.embedded_store && !*bound.etcd_endpoints;
    } else if (ok) {
        patient->is_node = node_config_read(&patient->config, patient->path, NULL, 0, &why);
        if (!patient->is_node)
            note_refusal(patient, &why);
    }
    log_divert(NULL, NULL);
    settings_free(nameserver);
    table_clear(&values, free);
    buffer_free(&text);
    return ok;
}

/* The folder may not exist yet, and will then be on the disk of its nearest parent. */
static void check_disk(const struct patient *patient)
{
    const struct store_settings *store = &patient->config.store;
    const char *given = *store->commitlog_path ? store->commitlog_path : store->root_path;
    const char *home = getenv("HOME");
    char *path = text_duplicate(*given ? given : home ? home : "."), *folder = path;
    while (!file_exists(folder) && strlen(folder) > 1)
        folder = dirname(folder);
    struct statfs system;
    if (statfs(folder, &system) == 0 &&
        (system.f_type == TMPFS_MAGIC || system.f_type == RAMFS_MAGIC)) {
        note_cause(patient->findings, TROUBLE_NO_SYNC, patient->path,
                   "%s is kept in memory, so a reboot loses every message", folder);
        note_cure(patient->findings, "move storePathRootDir and storePathCommitLog to a disk");
    }
    check_disk_use(patient->findings, patient->path, store,
                   disk_used_percent(disk_measure(folder)));
    free(path);
}

/* Such a node does not start, so only its files can tell. They may be on another machine. */
static void check_catalog(const struct patient *patient)
{
    struct stopped_store store = {0};
    struct loaded_checkpoint newest = {0};
    struct error err;
    if (store_folder_find(&store.folder, &patient->config.store, &err) && store.folder.is_stamped &&
        stopped_store_open_log(&store, &err) &&
        checkpoints_find(store.folder.root, UINT64_MAX, &newest, &err) &&
        !archive_check_catalog(&store.folder, newest.found ? newest.checkpoint.place.applied : 0,
                               commitlog_first(store.log), *patient->config.bucket.url, &err)) {
        const char *cures = strstr(err.text, "; ");
        note_cause(patient->findings, TROUBLE_ARCHIVE, patient->path, "%.*s",
                   (int)strcspn(err.text, ";"), err.text);
        note_cure(patient->findings, "%s", cures ? cures + 2 : "see to that cause");
    }
    buffer_free(&newest.bytes);
    stopped_store_close(&store);
}

static bool is_master(const struct patient *patient)
{
    const struct ha_settings *ha = &patient->config.ha;
    return patient->is_node && !ha->controller_mode && ha->broker_role != BROKER_SLAVE;
}

static void check_alone(const struct patient *patient)
{
    const struct ha_settings *ha = &patient->config.ha;
    check_settings(patient->findings, patient->path, &patient->config);
    check_disk(patient);
    check_catalog(patient);
    if (ha->controller_mode ? ha->min_in_sync_replicas < 2
                            : ha->broker_role == BROKER_ASYNC_MASTER ||
                                  (ha->broker_role != BROKER_SLAVE && ha->in_sync_replicas == 1))
        note_one_copy(patient->findings, patient->path, ha->controller_mode);
    if (!is_master(patient) && !settings_given(patient->config.table, "brokerName")) {
        note_cause(patient->findings, TROUBLE_BROKER_NAME, patient->path,
                   "without brokerName each node takes its host's name, and is a group by itself");
        note_cure(patient->findings, "set the same brokerName on every node of the group");
    }
}

static bool share_name(const struct patient *a, const struct patient *b)
{
    return strcmp(a->config.node.broker_name, b->config.node.broker_name) == 0;
}

static void check_pair(const struct patient *patient, const struct patient *earlier)
{
    if (share_name(patient, earlier))
        check_agreement(patient->findings, patient->path, &patient->config, earlier->path,
                        &earlier->config);
    if (share_name(patient, earlier) && is_master(patient) && is_master(earlier)) {
        note_cause(patient->findings, TROUBLE_BROKER_NAME, patient->path,
                   "both it and %s are masters of %s", earlier->path,
                   patient->config.node.broker_name);
        note_cure(patient->findings,
                  "make one a slave with brokerRole=SLAVE and brokerId=1, or give it another "
                  "brokerName");
    }
    if (strcmp(patient->config.outside_address, earlier->config.outside_address) == 0 &&
        settings_given(patient->config.table, "brokerIP1")) {
        note_cause(patient->findings, TROUBLE_ADDRESS, patient->path,
                   "both it and %s send clients to %s", earlier->path,
                   patient->config.outside_address);
        note_cure(patient->findings, "give each node its own brokerIP1 or listenPort");
    }
}

/* A slave's file alone says nothing, as its master's may just not be among these. */
static void check_has_master(const struct patient *slave, const struct patient *all, size_t count)
{
    const struct patient *other = NULL;
    for (size_t i = 0; i < count; i++) {
        if (is_master(&all[i]) && share_name(slave, &all[i]))
            return;
        other = is_master(&all[i]) ? &all[i] : other;
    }
    if (!other)
        return;
    note_cause(slave->findings, TROUBLE_BROKER_NAME, slave->path,
               "it is a slave of %s, but no master has that name; %s has %s",
               slave->config.node.broker_name, other->path, other->config.node.broker_name);
    note_cure(slave->findings, "give a slave the very brokerName of its master");
}

bool examine_files(struct findings *findings, struct arguments paths, struct error *err)
{
    struct patient *patients = allocate_zeroed(paths.count, sizeof *patients);
    size_t count = 0;
    const char *record_keeper = NULL;
    bool ok = true;
    for (; ok && count < paths.count; count++) {
        struct patient *patient = &patients[count];
        *patient = (struct patient){findings, paths.items[count]};
        node_config_init(&patient->config);
        ok = read_patient(patient, err);
        if (patient->keeps_records && record_keeper)
            note_two_record_stores(findings, patient->path, record_keeper);
        else if (patient->keeps_records)
            record_keeper = patient->path;
        if (patient->is_node)
            check_alone(patient);
        for (size_t i = 0; patient->is_node && i < count; i++)
            if (patients[i].is_node)
                check_pair(patient, &patients[i]);
    }
    for (size_t i = 0; i < count; i++)
        if (patients[i].is_node && !patients[i].config.ha.controller_mode)
            check_has_master(&patients[i], patients, count);
    for (size_t i = 0; i < count; i++)
        node_config_free(&patients[i].config);
    free(patients);
    return ok;
}
