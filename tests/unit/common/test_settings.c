#include "common/settings.h"

#include <stdlib.h>

#include "common/log.h"
#include "tests/unit/common/scratch.h"

static struct values {
    int64_t port;
    int64_t segment_bytes;
    bool warm;
    int flush;
    char *name;
    char *password;
} values;

static const char *const flush_types[] = {"ASYNC_FLUSH", "SYNC_FLUSH", NULL};

#define AT(member) offsetof(struct values, member)
static const struct setting rows[] = {
    {"listenPort", SETTING_INT, AT(port), "10911", "", 1, 65535, .flags = SETTING_LIVE},
    {"mappedFileSizeCommitLog", SETTING_INT, AT(segment_bytes), "1024", "", 1, INT64_MAX},
    {"warmMapedFileEnable", SETTING_BOOL, AT(warm), "false", "", .flags = SETTING_LIVE},
    {"flushDiskType", SETTING_CHOICE, AT(flush), "SYNC_FLUSH", "", .choices = flush_types},
    {"brokerName", SETTING_TEXT, AT(name), "a", ""},
    {"password", SETTING_TEXT, AT(password), "", "", .flags = SETTING_SECRET},
    {0},
};

static struct settings *settings;
static struct error err;

static bool load(struct bytes text, char *override)
{
    settings_free(settings);
    settings = settings_new();
    settings_bind(settings, rows, &values);
    scratch_write("broker.conf", text);
    scratch_write("log", NO_BYTES);
    assert_true(log_to_file("log", 1 << 20, 0, &err));
    return settings_load(settings, "broker.conf", &override, override != NULL, &err);
}

static void assert_reads_as_clean(struct bytes text)
{
    if (!load(text, NULL))
        fail_msg("%s", err.text);
    assert_int_equal(values.port, 4);
    assert_true(values.warm);
    assert_int_equal(values.flush, 0);
    assert_string_equal(values.name, "caf\xc3\xa9");
    assert_string_equal(scratch_read("log"), "");
}

static void assert_stops(struct bytes text, const char *message)
{
    assert_false(load(text, NULL));
    assert_contains(err.text, message);
}

#define REST "warmMapedFileEnable=true\nflushDiskType=ASYNC_FLUSH\nbrokerName=caf\\u00e9\n"

static void files_as_people_save_them_read_as_clean_ones(void **state)
{
    (void)state;
    const char *const files[] = {
        "listenPort=4\n" REST,
        "\xef\xbb\xbflistenPort=4\r\n" REST,
        "\xef\xbb\xbf# comment\rlistenPort=04\r" REST,
        "  listenPort \t=  4 \t\n\n" REST,
        "listenPort: 4;\n" REST,
        "listenPort +4\xc2\xa0\n" REST,
        "listen\\\n   Port=\\\r\n  4\n" REST,
        "# GBK \xd6\xd0\xce\xc4, Shift-JIS \x95\\\nlistenPort=4\n! \\u is no escape here\n" REST,
        "listenPort=4\nwarmMapedFileEnable=TRUE\nflushDiskType=async_Flush\nbrokerName=caf\xc3\xa9",
        "listenPort=4\nwarmMapedFileEnable=True\nflushDiskType=ASYNC_FLUSH\nbrokerName=caf\xc3\xa9 "
        "\\",
    };
    for (size_t i = 0; i < COUNT_OF(files); i++)
        assert_reads_as_clean(bytes_of(files[i]));
}

static void other_encodings_are_refused_with_line_and_cause(void **state)
{
    (void)state;
    for (int variant = 0; variant < 4; variant++) {
        struct buffer text = {0};
        bool big_endian = variant & 1;
        if (variant & 2)
            buffer_add(&text, bytes_of(big_endian ? "\xfe\xff" : "\xff\xfe"));
        for (const char *at = "listenPort=4\r\n" REST; *at; at++) {
            buffer_add_byte(&text, big_endian ? 0 : (uint8_t)*at);
            buffer_add_byte(&text, big_endian ? (uint8_t)*at : 0);
        }
        assert_stops(buffer_bytes(&text), "broker.conf: line 1: it has a NUL byte, as UTF-16 does");
        buffer_free(&text);
    }
    assert_stops(BYTES("#\0 \0a\0\n\0b\0=\0"), "line 2: it has a NUL byte");
    assert_stops(BYTES("# caf\xe9\nbrokerName=caf\xe9"), "line 2: the byte 0xE9 is not UTF-8");
    assert_stops(BYTES("brokerName=a\\\n\xd6\xd0"), "line 2: the byte 0xD6 is not UTF-8");
}

static void an_empty_value_means_the_default(void **state)
{
    (void)state;
    assert_true(load(BYTES("listenPort=\nbrokerName\nflushDiskType= \nwarmMapedFileEnable=true"),
                     "warmMapedFileEnable="));
    assert_int_equal(values.port, 10911);
    assert_string_equal(values.name, "a");
    assert_int_equal(values.flush, 1);
    assert_false(values.warm);
    assert_false(settings_given(settings, "listenPort"));
}

static void the_command_line_wins_and_is_not_unescaped(void **state)
{
    (void)state;
    assert_true(load(BYTES("brokerName=file"), "brokerName=a\\tb=c"));
    assert_string_equal(values.name, "a\\tb=c");
    assert_true(settings_given(settings, "brokerName"));
    assert_false(load(NO_BYTES, "listenPort"));
    assert_contains(err.text, "expected key=value");
}

static void a_bad_value_names_file_line_and_key(void **state)
{
    (void)state;
    assert_stops(BYTES("#\r\nbrokerName=a\\\nb\nlistenPort=70000"),
                 "broker.conf: line 4: listenPort cannot be \"70000\": expected a whole number "
                 "from 1 to 65535");
    assert_stops(BYTES("flushDiskType=SYNC"), "expected ASYNC_FLUSH or SYNC_FLUSH");
    assert_stops(BYTES("warmMapedFileEnable=yes"), "expected false or true");
    assert_stops(BYTES("listenPort=1 # one"), "a comment needs a line of its own");
    assert_stops(BYTES("brokerName=C:\\users"), "line 1: brokerName: \\u needs four hex digits");
    assert_stops(BYTES("brokerName=a\0b"), "NUL");
}

static void unused_keys_warn_and_change_nothing(void **state)
{
    (void)state;
    assert_true(load(BYTES("mapedFileSizeCommitLog=5\ntransientStorePoolEnable=true\nzzz=1\n"
                           "LISTENPORT=1\npasword=hunter2\nbrokerName=x\nbrokerName=\"y\""),
                     NULL));
    assert_int_equal(values.segment_bytes, 1024);
    const char *log = scratch_read("log");
    assert_contains(log, "broker.conf: line 1: unknown setting mapedFileSizeCommitLog is ignored; "
                         "did you mean mappedFileSizeCommitLog?");
    assert_contains(log, "line 2: transientStorePoolEnable is ignored");
    assert_contains(log, "unknown setting zzz is ignored\n");
    assert_contains(log, "did you mean listenPort?");
    assert_contains(log, "line 7: brokerName replaces the value on line 6");
    assert_contains(log, "line 7: quotes");
    assert_null(strstr(log, "hunter2"));

    assert_true(load(NO_BYTES, NULL));
    assert_contains(scratch_read("log"), "broker.conf holds no settings");
}

static void security_and_store_settings_are_never_ignored(void **state)
{
    (void)state;
    assert_stops(BYTES("aclEnabled=TRUE"), "line 1: aclEnabled cannot be honoured");
    assert_stops(BYTES("AclEnable=1"), "spelt aclEnable");
    assert_stops(BYTES("tls.server.mode=enforcing"), "TLS");
    assert_stops(BYTES("storeType=defaultRocksDB"), "RocksDB");
    assert_true(load(BYTES("aclEnable=False\ntls.server.mode=disabled\nstoreType="), NULL));

    static const struct refused_setting own[] = {{"magic*", "off", "no magic"}, {0}};
    settings_refuse(settings, own);
    assert_false(settings_set(settings, BYTES("magicWand"), BYTES("on"), "test", &err));
    assert_contains(err.text, "no magic");
}

static void a_live_update_is_all_or_nothing(void **state)
{
    (void)state;
    assert_true(load(NO_BYTES, NULL));
    const char *const bad[] = {"listenPort=1\nbrokerName=b", "listenPort=1\nnoSuchKey=1",
                               "listenPort=1\nwarmMapedFileEnable=2"};
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        assert_false(settings_update_live(settings, bytes_of(bad[i]), &err));
        assert_int_equal(values.port, 10911);
    }
    assert_true(
        settings_update_live(settings, BYTES("listenPort=1\nwarmMapedFileEnable=true"), &err));
    assert_int_equal(values.port, 1);
    assert_true(values.warm);
}

static void a_dump_reads_back_and_has_no_secret(void **state)
{
    (void)state;
    assert_true(load(BYTES("password=hunter2;"), "brokerName=a\\b\nlistenPort=1"));
    assert_string_equal(values.password, "hunter2;");
    struct buffer dump = {0};
    settings_dump(settings, &dump);
    assert_null(memmem(dump.data, dump.size, "hunter2", 7));
    assert_true(load(buffer_bytes(&dump), NULL));
    assert_string_equal(values.name, "a\\b\nlistenPort=1");
    assert_int_equal(values.port, 10911);
    buffer_free(&dump);
}

static void the_environment_beats_the_file_and_loses_to_the_command_line(void **state)
{
    (void)state;
    setenv("GANTRY_LISTEN_PORT", " 7\r", true);
    setenv("GANTRY_brokerName", "from the environment", true);
    setenv("GANTRY_FLUSHDISKTYPE", "async_flush", true);
    setenv("GANTRY_WARM_MAPED_FILE_ENABLE", "", true);
    assert_true(load(BYTES("listenPort=1\nwarmMapedFileEnable=true"), "brokerName=typed"));
    assert_int_equal(values.port, 7);
    assert_int_equal(values.flush, 0);
    assert_true(values.warm);
    assert_string_equal(values.name, "typed");
    assert_string_equal(scratch_read("log"), "");
    clearenv();
}

static void a_variable_is_checked_like_a_line_of_the_file(void **state)
{
    (void)state;
    setenv("GANTRY_PASWORD", "hunter2", true);
    setenv("GANTRY_BROKER_NAME", "\"as docker --env-file leaves it\"", true);
    assert_true(load(BYTES("listenPort=1"), NULL));
    assert_contains(scratch_read("log"), "GANTRY_BROKER_NAME: quotes and # count as part");
    assert_contains(scratch_read("log"), "GANTRY_PASWORD: unknown setting pasword is ignored; did "
                                         "you mean password?");
    assert_null(strstr(scratch_read("log"), "hunter2"));
    setenv("GANTRY_LISTEN_PORT", "tcp://x", true);
    assert_stops(BYTES("listenPort=1"), "GANTRY_LISTEN_PORT: listenPort cannot be \"tcp://x\"");
    clearenv();
    setenv("GANTRY_ENABLE_DLEGER_COMMIT_LOG", "true", true);
    assert_stops(BYTES("listenPort=1"), "cannot be honoured");
    clearenv();
}

int main(void)
{
    clearenv();
    const struct CMUnitTest tests[] = {
        IN_SCRATCH(files_as_people_save_them_read_as_clean_ones),
        IN_SCRATCH(other_encodings_are_refused_with_line_and_cause),
        IN_SCRATCH(an_empty_value_means_the_default),
        IN_SCRATCH(the_command_line_wins_and_is_not_unescaped),
        IN_SCRATCH(a_bad_value_names_file_line_and_key),
        IN_SCRATCH(unused_keys_warn_and_change_nothing),
        IN_SCRATCH(security_and_store_settings_are_never_ignored),
        IN_SCRATCH(a_live_update_is_all_or_nothing),
        IN_SCRATCH(a_dump_reads_back_and_has_no_secret),
        IN_SCRATCH(the_environment_beats_the_file_and_loses_to_the_command_line),
        IN_SCRATCH(a_variable_is_checked_like_a_line_of_the_file),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
