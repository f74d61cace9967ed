/* cli/cluster/process.h: a child that runs this program's node or nameserver command. It ends when
 * its parent does. */
#pragma once

#include <sys/types.h>

#include "common/buffer.h"
#include "common/error.h"
#include "common/file.h"
#include "common/net/loop.h"

/* Set the first three, and zero the rest. */
struct process {
    char *name;
    char *log_path;
    struct name_list arguments;

    pid_t pid; /* 0 while it does not run. */
    bool ready;
    int status; /* From waitpid, once it has ended. */
    int64_t started_ms;
    int log_fd;
    struct event *output;
    struct buffer first_output;
};

void process_add_argument(struct process *process, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
/* The loop keeps pid, ready and status up to date. */
bool process_start(struct process *process, struct loop *loop, struct error *err);
void process_signal(const struct process *process, int signal);
/* How it ended, with its last words if it chose to. */
void process_explain_end(const struct process *process, struct error *err);
void process_free(struct process *process);
