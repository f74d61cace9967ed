/* gantry setup: writes a folder for each machine of a new cluster. */
#include <errno.h>
#include <sys/stat.h>

#include "cli/commands.h"
#include "cli/setup/certificates.h"
#include "cli/setup/texts.h"
#include "common/file.h"
#include "common/memory.h"

struct setup_options {
    const char *folder;
    const char *nameserver;
    bool plain_clients;
};

#define AT(member) offsetof(struct setup_options, member)

static const struct option_row rows[] = {
    {"dir", 'd', OPTION_TEXT, AT(folder), "FOLDER", "The new folder to write", "gantry-setup"},
    {"lone-nameserver", 0, OPTION_TEXT, AT(nameserver), "ADDRESS",
     "A further machine for the only nameserver, with no etcd"},
    {"plain-clients", 0, OPTION_FLAG, AT(plain_clients), NULL,
     "Also serve clients without TLS, such as Go's. They still need an account"},
    {NULL},
};

struct setup {
    struct cluster_plan plan;
    struct tls_identity authority;
    /* etcd admits whatever its authority has signed, so it cannot share one with applications. */
    struct tls_identity etcd_authority;
    const struct planned_machine *machine; /* The one being written. */
};

static bool write_text(const struct setup *setup, const char *folder, const char *name,
                       setup_text *make, struct error *err)
{
    struct buffer text = {0};
    make(&setup->plan, setup->machine, &text);
    char *path = text_format("%s/%s", folder, name);
    bool ok = file_replace(path, buffer_bytes(&text), err);
    free(path);
    buffer_free(&text);
    return ok;
}

/* The name is the subject too, and servers know members by their common subject. Loopback is for
 * the HTTP ports. */
static bool write_identity(const struct setup *setup, const struct tls_identity *authority,
                           const char *folder, const char *name, struct error *err)
{
    const struct planned_machine *machine = setup->machine;
    char *names = text_format("%s:%s,IP:127.0.0.1", machine->is_ip ? "IP" : "DNS", machine->name);
    struct tls_identity identity = {0};
    bool ok = authority_issue(authority, name, names, &identity, err) &&
              identity_save(&identity, folder, name, err);
    identity_free(&identity);
    free(names);
    return ok;
}

static bool write_gantry_folder(const struct setup *setup, const char *folder, struct error *err)
{
    const struct planned_machine *machine = setup->machine;
    return folder_create(folder, err) &&
           (!machine->has_node ||
            write_text(setup, folder, "node.conf", node_settings_text, err)) &&
           (!machine->has_nameserver ||
            write_text(setup, folder, "nameserver.conf", nameserver_settings_text, err)) &&
           write_text(setup, folder, "plain_acl.yml", accounts_text, err) &&
           write_text(setup, folder, "admin.env", admin_variables_text, err) &&
           identity_save_certificate(&setup->authority, folder, "ca", err) &&
           write_identity(setup, &setup->authority, folder, "member", err);
}

static bool write_etcd_identity(const struct setup *setup, const char *folder, const char *name,
                                struct error *err)
{
    return folder_create(folder, err) &&
           identity_save_certificate(&setup->etcd_authority, folder, "etcd-ca", err) &&
           write_identity(setup, &setup->etcd_authority, folder, name, err);
}

static bool write_machine(const struct setup *setup, const char *root, struct error *err)
{
    char *folder = text_format("%s/%s", root, setup->machine->name);
    char *gantry = text_format("%s/gantry", folder), *etcd = text_format("%s/etcd", folder);
    bool ok = write_gantry_folder(setup, gantry, err);
    if (ok && setup->plan.has_etcd)
        ok = write_etcd_identity(setup, gantry, "etcd-client", err) &&
             write_etcd_identity(setup, etcd, "etcd", err) &&
             write_text(setup, folder, "etcd.env", etcd_settings_text, err);
    free(folder);
    free(gantry);
    free(etcd);
    return ok;
}

static bool write_cluster(struct setup *setup, const char *root, struct error *err)
{
    bool ok = authority_new("GantryMQ authority", &setup->authority, err) &&
              identity_save(&setup->authority, root, "ca", err) &&
              write_text(setup, root, "application.env", application_variables_text, err);
    if (ok && setup->plan.has_etcd)
        ok = authority_new("GantryMQ etcd authority", &setup->etcd_authority, err) &&
             identity_save(&setup->etcd_authority, root, "etcd-ca", err);
    for (size_t i = 0; ok && i < setup->plan.machine_count; i++) {
        setup->machine = &setup->plan.machines[i];
        ok = write_machine(setup, root, err);
    }
    identity_free(&setup->authority);
    identity_free(&setup->etcd_authority);
    return ok;
}

static void print_next_steps(const struct cluster_plan *plan, const char *root)
{
    for (size_t i = 0; i < plan->machine_count; i++) {
        const struct planned_machine *machine = &plan->machines[i];
        printf("%s/%s:%s%s%s\n", root, machine->name, plan->has_etcd ? " etcd" : "",
               machine->has_nameserver ? " gantry-nameserver" : "",
               machine->has_node ? " gantry-node" : "");
    }
    printf("\nCopy each of these folders to its machine. In it, as root, run this and then start "
           "the services named above:\n"
           "  install -m 0640 -g gantry gantry/* /etc/gantry\n");
    if (plan->has_etcd)
        printf("  install -D -m 0640 -g etcd -t /etc/etcd etcd/*\n"
               "  install -m 0644 etcd.env /etc/default/etcd\n");
    printf("\nClients need ca.pem and the account in application.env.\n"
           "Keep %s private: it holds every secret. The certificates last %d years.\n",
           root, CERTIFICATE_YEARS);
}

static enum exit_code run(const void *values, struct arguments arguments, struct error *err)
{
    const struct setup_options *options = values;
    struct setup setup = {.plan.plain_clients = options->plain_clients};
    if (!plan_cluster(&setup.plan, arguments, options->nameserver, err))
        return EXIT_USAGE;
    umask(S_IRWXG | S_IRWXO);
    if (mkdir(options->folder, S_IRWXU) != 0) {
        error_from_errno(err, errno, "cannot create %s", options->folder);
        if (err->system_code == EEXIST)
            error_hint(err, "it may hold a cluster's only keys, so name a new folder with --dir");
        return EXIT_FAILED;
    }
    if (!write_cluster(&setup, options->folder, err)) {
        struct error unused;
        (void)folder_remove(options->folder, &unused);
        return EXIT_FAILED;
    }
    print_next_steps(&setup.plan, options->folder);
    return EXIT_OK;
}

const struct command setup_command = {
    .name = "setup",
    .arguments = "ADDRESS...",
    .summary = "Write the settings, certificates and accounts of a new cluster",
    .details = "Give the IP address or host name of each machine. One makes a single node, two a\n"
               "master and its slave, and three a group that elects its master, with etcd. Every\n"
               "port then needs an account or a certificate. Nothing is overwritten or started.\n",
    .examples = "gantry setup 10.0.0.1 10.0.0.2 10.0.0.3\n"
                "gantry setup --plain-clients mq1.example mq2.example\n",
    .min_arguments = 1,
    .max_arguments = PLAN_MAX_NODES,
    .options = rows,
    .options_size = sizeof(struct setup_options),
    .local = true,
    .run = run,
};
