/* admin/console/files.h: the files of pages/, which the build turns into this table. */
#pragma once

#include "common/bytes.h"

struct console_file {
    const char *path; /* NULL ends the table. */
    struct bytes content;
};

extern const struct console_file console_files[];
