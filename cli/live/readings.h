/* cli/live/readings.h: the settings or running figures of several servers, side by side. */
#pragma once

#include "cli/shared/session.h"
#include "common/file.h"
#include "common/table.h"

/* The first member of such a command's options. */
struct server_choice {
    struct session_options session;
    const char *only;
    bool nameservers;
};

#define ONLY_OPTION                                                                                \
    {                                                                                              \
        "only", 'o', OPTION_TEXT, offsetof(struct server_choice, only), "NAME",                    \
            "Only this replica group, or this HOST:PORT"                                           \
    }

/* The registered addresses that the options name. A node that is missing is the session's gap. The
 * caller frees out even after a failure. */
bool choose_servers(struct session *session, struct name_list *out, struct error *err);

/* Both fill a table from key to text, whose values are for free. */
bool read_settings(struct asker asker, const char *address, int code, struct table *values,
                   struct error *err);
bool read_figures(struct asker asker, const char *address, int code, struct table *values,
                  struct error *err);
/* The same, from properties text. */
bool take_properties(struct bytes text, struct table *values, struct error *err);

struct comparison {
    bool (*read)(struct asker asker, const char *address, int code, struct table *values,
                 struct error *err);
    int code;
    const char *word;           /* Optional: only the keys that contain it. */
    bool shows_sources;         /* Of nodes' settings. */
    const struct table *hidden; /* Optional: keys are left out where every server has this value. */
};

/* Prints what the servers that answer have, and fails if one does not. */
bool print_comparison(struct session *session, const struct comparison *comparison,
                      struct error *err);
