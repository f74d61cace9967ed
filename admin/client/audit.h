/* admin/client/audit.h: the audit entries of every replica group, as one list. Threads as in
 * asker.h. */
#pragma once

#include "admin/client/asker.h"

struct audit_search {
    int64_t since_ms;
    int64_t until_ms;
    const char *account; /* These two may be NULL. */
    const char *text;
    int64_t count;
};

struct audit_item {
    const struct json *entry;
    size_t order; /* Of arrival, which orders the entries of one millisecond. */
};

/* A zeroed one is empty. */
struct audit_list {
    struct audit_item *items; /* The oldest first. */
    size_t count;
    const struct json **answers; /* They own the entries. */
    size_t answer_count;
};

/* The newest that match. A group that does not answer is left out, and named in gap. */
void inquire_audit(struct asker asker, const struct group_list *cluster,
                   const struct audit_search *search, struct audit_list *out, struct error *gap);
void audit_list_free(struct audit_list *list);

/* Gives a group the entries of another that it lacks, so that they outlast that one. */
bool copy_audit(struct asker asker, const struct listed_group *from, const struct listed_group *to,
                struct error *err);

/* One of an entry's changes in a line, which shows only the members that differ. */
void audit_describe_change(const struct json *change, struct buffer *out);
/* An entry's arguments in a line. */
void audit_describe_arguments(const struct json *entry, struct buffer *out);
