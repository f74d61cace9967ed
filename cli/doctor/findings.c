#include "cli/doctor/findings.h"

#include <stdarg.h>

#include "cli/shared/text.h"
#include "cli/shared/text_table.h"
#include "common/json.h"

static const char *const names[TROUBLE_COUNT] = {
    [TROUBLE_SETTINGS] = "settings",
    [TROUBLE_ADDRESS] = "address",
    [TROUBLE_HA_PORT] = "ha-port",
    [TROUBLE_BROKER_NAME] = "broker-name",
    [TROUBLE_MISMATCH] = "mismatch",
    [TROUBLE_NO_ROUTE] = "no-route",
    [TROUBLE_NAMESERVER] = "nameserver",
    [TROUBLE_NODE_DOWN] = "node-down",
    [TROUBLE_NO_WRITES] = "no-writes",
    [TROUBLE_NOT_COPYING] = "not-copying",
    [TROUBLE_SLAVE_LAG] = "slave-lag",
    [TROUBLE_NO_ELECTIONS] = "no-elections",
    [TROUBLE_HIDDEN_QUEUES] = "hidden-queues",
    [TROUBLE_CLOSED] = "closed",
    [TROUBLE_SUBSCRIPTIONS] = "subscriptions",
    [TROUBLE_DRIFT] = "drift",
    [TROUBLE_HELD_TIMERS] = "held-timers",
    [TROUBLE_DISK] = "disk",
    [TROUBLE_DAMAGE] = "damage",
    [TROUBLE_ARCHIVE] = "archive",
    [TROUBLE_CLOCK] = "clock",
    [TROUBLE_ONE_COPY] = "one-copy",
    [TROUBLE_NO_SYNC] = "no-sync",
};

bool findings_ignore(struct findings *findings, const char *list, struct error *err)
{
    for (struct bytes rest = bytes_of(list), name; bytes_split(&rest, ',', &name);) {
        size_t i = 0;
        while (i < TROUBLE_COUNT && !bytes_equal(bytes_trim(name), bytes_of(names[i])))
            i++;
        if (i == TROUBLE_COUNT)
            return error_set(err, "no finding is called '%.*s'; each shows its name in brackets",
                             BYTES_ARG(name));
        findings->ignored[i] = true;
    }
    return true;
}

void note_cause(struct findings *findings, enum trouble trouble, const char *subject,
                const char *format, ...)
{
    INVARIANT(!findings->subject);
    findings->trouble = trouble;
    findings->subject = subject;
    va_list values;
    va_start(values, format);
    vsnprintf(findings->cause.text, sizeof findings->cause.text, format, values);
    va_end(values);
}

static void print_finding(const struct findings *findings, const char *cure)
{
    if (findings->json) {
        struct buffer out = {0};
        json_open_object(&out);
        json_put_text_field(&out, "trouble", bytes_of(names[findings->trouble]));
        json_put_text_field(&out, "subject", bytes_of(findings->subject));
        json_put_text_field(&out, "cause", bytes_of(findings->cause.text));
        json_put_text_field(&out, "cure", bytes_of(cure));
        json_close_object(&out);
        print_document(&out);
        return;
    }
    struct text_table lines = {0};
    text_table_row(&lines, "[%s] %s", names[findings->trouble], findings->subject);
    text_table_row(&lines, "  Cause: %s.", findings->cause.text);
    text_table_row(&lines, "  Cure:  %s.", cure);
    text_table_end_row(&lines);
    text_table_print(&lines, stdout);
}

void note_cure(struct findings *findings, const char *format, ...)
{
    INVARIANT(findings->subject);
    struct error cure;
    va_list values;
    va_start(values, format);
    vsnprintf(cure.text, sizeof cure.text, format, values);
    va_end(values);
    if (findings->ignored[findings->trouble]) {
        findings->ignored_count++;
    } else {
        findings->count++;
        print_finding(findings, cure.text);
    }
    findings->subject = NULL;
}
