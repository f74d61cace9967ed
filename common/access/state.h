/* common/access/state.h: what the files behind access.h and gate.h share. */
#pragma once

#include "common/access/files.h"
#include "common/access/gate.h"

struct access {
    const struct access_settings *settings;
    struct account_files *files; /* NULL while access control is off. */
    struct rules rules;
    struct address_list classic_slaves;
    claims_judge *judge;
    uint64_t refusals;
    int64_t next_warning_ms;
};

/* Counts a refusal, and logs at most one a second. */
void access_note_refusal(struct access *access, const char *what, const struct host *from,
                         const char *why);
