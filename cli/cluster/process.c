#include "cli/cluster/process.h"

#include <errno.h>
#include <event2/event.h>
#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/memory.h"

#define READY_WORDS " ready on "
#define LAST_WORDS_BYTES 400

void process_add_argument(struct process *process, const char *format, ...)
{
    struct name_list *list = &process->arguments;
    list->names = reallocate(list->names, list->count + 1, sizeof(char *));
    va_list values;
    va_start(values, format);
    if (vasprintf(&list->names[list->count++], format, values) < 0)
        abort();
    va_end(values);
}

static void reap(struct process *process, int output_fd)
{
    while (waitpid(process->pid, &process->status, 0) < 0 && errno == EINTR)
        continue;
    event_free(process->output);
    close(output_fd);
    close(process->log_fd);
    process->pid = 0;
    process->ready = false;
}

/* The end of its output is the end of the process. */
static void read_output(evutil_socket_t fd, short what, void *arg)
{
    (void)what;
    struct process *process = arg;
    uint8_t chunk[4096];
    ssize_t got = read(fd, chunk, sizeof chunk);
    if (got < 0 && errno == EINTR)
        return;
    if (got <= 0) {
        reap(process, fd);
        return;
    }
    /* A full disk costs log lines, and no more. */
    ssize_t written = write(process->log_fd, chunk, (size_t)got);
    (void)written;
    if (process->ready)
        return;
    struct buffer *seen = &process->first_output;
    buffer_add(seen, (struct bytes){chunk, (size_t)got});
    process->ready = memmem(seen->data, seen->size, READY_WORDS, strlen(READY_WORDS)) != NULL;
}

/* In a process group of its own, Ctrl-C reaches only the parent, which stops all in order. */
static _Noreturn void become(char *const *argv, pid_t parent, int output_fd, int log_fd)
{
    signal(SIGTERM, SIG_DFL);
    setpgid(0, 0);
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    if (getppid() == parent && dup2(output_fd, STDOUT_FILENO) >= 0 &&
        dup2(log_fd, STDERR_FILENO) >= 0)
        execv(argv[0], argv);
    _exit(127);
}

static pid_t spawn(const struct process *process, int output_fd)
{
    /* Read once, since the link goes stale when the program is rebuilt. */
    static char program[PATH_MAX];
    if (!program[0] && readlink("/proc/self/exe", program, sizeof program - 1) < 0)
        return -1;
    char **argv = allocate_zeroed(process->arguments.count + 2, sizeof *argv);
    argv[0] = program;
    memcpy(argv + 1, process->arguments.names, process->arguments.count * sizeof *argv);
    pid_t parent = getpid(), pid = fork();
    if (pid == 0)
        become(argv, parent, output_fd, process->log_fd);
    free(argv);
    return pid;
}

bool process_start(struct process *process, struct loop *loop, struct error *err)
{
    process->started_ms = steady_ms();
    process->log_fd = open(process->log_path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0644);
    if (process->log_fd < 0)
        return error_from_errno(err, errno, "cannot open %s", process->log_path);

    int ends[2] = {-1, -1};
    pid_t pid = pipe2(ends, O_CLOEXEC) == 0 ? spawn(process, ends[1]) : -1;
    int cause = errno;
    close(ends[1]);
    if (pid < 0) {
        close(ends[0]);
        close(process->log_fd);
        return error_from_errno(err, cause, "cannot start %s", process->name);
    }
    process->pid = pid;
    process->first_output.size = 0;
    process->output =
        event_new(loop_base(loop), ends[0], EV_READ | EV_PERSIST, read_output, process);
    event_add(process->output, NULL);
    return true;
}

void process_signal(const struct process *process, int signal)
{
    if (process->pid)
        kill(process->pid, signal);
}

static struct bytes read_last_line(const char *path, uint8_t room[LAST_WORDS_BYTES])
{
    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return NO_BYTES;
    off_t end = lseek(fd, 0, SEEK_END);
    ssize_t got = pread(fd, room, LAST_WORDS_BYTES, MAX_OF(end - LAST_WORDS_BYTES, 0));
    close(fd);
    struct bytes rest = {room, (size_t)MAX_OF(got, 0)}, line, last = NO_BYTES;
    while (bytes_split(&rest, '\n', &line))
        if (!bytes_start_with(line, BYTES("See 'gantry")))
            last = line;
    return last;
}

void process_explain_end(const struct process *process, struct error *err)
{
    uint8_t room[LAST_WORDS_BYTES];
    if (WIFSIGNALED(process->status)) {
        error_set(err, "%s died of signal %d", process->name, WTERMSIG(process->status));
    } else if (WEXITSTATUS(process->status) == 0) {
        error_set(err, "%s was stopped", process->name);
    } else {
        struct bytes line = read_last_line(process->log_path, room);
        error_set(err, "%s failed: %.*s", process->name, BYTES_ARG(line));
    }
}

void process_free(struct process *process)
{
    INVARIANT(process->pid == 0);
    free(process->name);
    free(process->log_path);
    name_list_free(&process->arguments);
    buffer_free(&process->first_output);
}
