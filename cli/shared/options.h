/* cli/shared/options.h: a command's options as rows, which also make its help text. */
#pragma once

#include <stdio.h>

#include "common/bytes.h"
#include "common/error.h"

enum option_type {
    OPTION_FLAG, /* bool */
    OPTION_INT,  /* int64_t, within min and max */
    OPTION_TEXT, /* const char *, NULL when there is neither a value nor a fallback */
    OPTION_LIST, /* struct option_list, for an option that may be repeated */
};

#define OPTION_LIST_MAX 64

struct option_list {
    const char *items[OPTION_LIST_MAX];
    size_t count;
};

/* {"queues", 'q', OPTION_INT, offsetof(struct x, queues), "N", "Queues a group", "8", 1, 1024} */
struct option_row {
    const char *name; /* Without the dashes. NULL ends a table. */
    char letter;      /* 0 for none. */
    enum option_type type;
    size_t offset;
    const char *value_name;
    const char *help;
    const char *fallback; /* The default, as it would be typed. Without one the value is zero. */
    int64_t min;
    int64_t max;
};

/* The -n row, for a const char * member to pass to remote_new. */
#define NAMESERVER_OPTION(type, member)                                                            \
    {                                                                                              \
        "nameserver", 'n', OPTION_TEXT, offsetof(type, member), "ADDRESS",                         \
            "Nameservers, joined by ';' (default: NAMESRV_ADDR, else 127.0.0.1:9876)"              \
    }

/* What is left of the command line once the options are taken out. */
struct arguments {
    char *const *items;
    size_t count;
};

enum parse_result {
    PARSE_OK,
    PARSE_HELP,
    PARSE_FAILED
};

/* Skips argv[0] and reorders the rest. rows may be NULL. Text values borrow from argv. */
enum parse_result options_parse(const struct option_row *rows, void *values, int argc, char **argv,
                                struct arguments *arguments, struct error *err);
void options_print(const struct option_row *rows, FILE *out);
/* Whether each argument has the form KEY=VALUE. */
bool arguments_are_settings(struct arguments arguments, struct error *err);
