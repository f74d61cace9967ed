/* One program holds every target, and --target=NAME picks one. Without that it lists them. */
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>

#include "common/file.h"
#include "common/log.h"
#include "common/memory.h"
#include "tests/fuzz/fuzz.h"

static const struct {
    const char *name;
    void (*run)(struct bytes input);
} targets[] = {
    {"accounts", fuzz_accounts}, {"batch", fuzz_batch},     {"classic", fuzz_apache},
    {"etcd", fuzz_etcd},         {"frame", fuzz_frame},     {"ha_stream", fuzz_ha_stream},
    {"http", fuzz_http},         {"json", fuzz_json},       {"msgpack", fuzz_msgpack},
    {"proxy", fuzz_proxy},       {"record", fuzz_record},   {"registration", fuzz_registration},
    {"settings", fuzz_settings}, {"sql", fuzz_sql},         {"grpc", fuzz_grpc},
    {"http2", fuzz_http2},       {"archive", fuzz_archive}, {"bucket", fuzz_bucket},
};

static void (*chosen)(struct bytes input);

uint8_t *exact_copy(struct bytes input)
{
    uint8_t *copy = allocate(input.size);
    return input.size ? memcpy(copy, input.data, input.size) : copy;
}

struct bytes take_part(struct bytes *input)
{
    struct bytes part = BYTES("");
    bytes_split(input, '\0', &part);
    return part;
}

struct loop *sample_loop(void)
{
    static struct loop *loop;
    if (!loop)
        loop = loop_new();
    return loop;
}

struct access *sample_access(void)
{
    static struct access_settings settings = {.authentication = true,
                                              .acl_path = "",
                                              .admin_users = "",
                                              .initial_user = "",
                                              .inner_client = "",
                                              .access_key = "",
                                              .secret_key = ""};
    static struct access *access;
    if (access)
        return access;
    struct error err;
    int fd = memfd_create("users", 0);
    INVARIANT(file_write_at(fd, "users", BYTES("operator=admin-s3cret\n"), 0, &err));
    settings.users_path = text_format("/proc/self/fd/%d", fd);
    access = access_open(sample_loop(), &settings, NULL, &err);
    INVARIANT(access);
    return access;
}

/* NOLINTBEGIN(readability-identifier-naming,readability-non-const-parameter): libFuzzer's. */
int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
    log_set_level(LEVEL_ERROR);
    signal(SIGPIPE, SIG_IGN);
    for (size_t i = 0; i < COUNT_OF(targets); i++) {
        char option[64];
        snprintf(option, sizeof option, "--target=%s", targets[i].name);
        if (*argc > 1 && strcmp((*argv)[1], option) == 0)
            chosen = targets[i].run;
    }
    if (chosen)
        return 0;
    for (size_t i = 0; i < COUNT_OF(targets); i++)
        puts(targets[i].name);
    exit(*argc > 1);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    chosen((struct bytes){data, size});
    return 0;
}
/* NOLINTEND(readability-identifier-naming,readability-non-const-parameter) */
