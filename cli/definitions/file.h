/* cli/definitions/file.h: the YAML file of `gantry export` and `gantry apply`, as read. No I/O. */
#pragma once

#include "admin/client/inventory/traits.h"
#include "common/file.h"
#include "common/quota.h"

#define CLUSTER_FILE_MAX_BYTES (32 << 20)

enum file_section {
    SECTION_TOPICS,
    SECTION_CONSUMER_GROUPS,
    SECTION_RIGHTS,
    SECTION_QUOTAS,
    SECTION_COUNT
};
extern const char *const section_names[SECTION_COUNT + 1];

/* An account's entries come in these two lists. */
enum rights_list {
    RIGHTS_CUSTOM,
    RIGHTS_DEFAULT,
    RIGHTS_LIST_COUNT
};
extern const char *const rights_list_names[RIGHTS_LIST_COUNT];

struct file_item {
    char *name;
    size_t line;
    struct sorted_map traits;
    struct name_list brokers;                 /* A topic's. Empty for all. */
    struct buffer entries[RIGHTS_LIST_COUNT]; /* An account's: JSON objects, joined by commas. */
    struct quota *quota;
};

/* A zeroed one is empty. */
struct cluster_file {
    struct {
        struct file_item *items;
        size_t count;
    } sections[SECTION_COUNT];
};

/* Checks all that it can without a cluster. An error starts with the line. The caller frees file
 * even after a failure. */
bool cluster_file_read(struct bytes yaml, struct cluster_file *file, struct error *err);
void cluster_file_free(struct cluster_file *file);
