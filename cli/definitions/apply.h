/* cli/definitions/apply.h: `gantry apply` goes through the file twice. The first time it checks
 * each item and notes its difference, and only the second time does it change anything. */
#pragma once

#include "cli/definitions/present.h"
#include "cli/shared/text_table.h"

struct application {
    struct session *session;
    struct present present;
    bool makes; /* The second time. */
    struct text_table plan;
    int64_t changes;
    bool reorders;
    bool shortens;
    struct table topics; /* From a name to the file's item. */
    struct table accounts;
    bool has_accounts;
};

/* Counts a change, and the first time adds a line to the plan. */
void note_change(struct application *application, const char *format, ...)
    __attribute__((format(printf, 2, 3)));

/* In apply_access.c. */
bool apply_rights(struct application *application, const struct file_item *item, struct error *err);
bool apply_quota(struct application *application, const struct file_item *item, struct error *err);
