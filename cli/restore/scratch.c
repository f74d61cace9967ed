#include "cli/restore/scratch.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "common/file.h"
#include "common/memory.h"

/* In a session of its own, so that Ctrl-C and a lost terminal do not end it with its parent. */
static _Noreturn void remove_after_parent(const char *path, int pipe_fd)
{
    char byte;
    struct error ignored;
    setsid();
    while (read(pipe_fd, &byte, 1) < 0 && errno == EINTR)
        continue;
    _exit(!folder_remove(path, &ignored));
}

static bool start_remover(struct scratch *scratch, struct error *err)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return error_from_errno(err, errno, "cannot make a pipe");
    scratch->remover = fork();
    int code = errno;
    if (scratch->remover <= 0)
        close(ends[1]);
    if (scratch->remover == 0)
        remove_after_parent(scratch->path, ends[0]);
    close(ends[0]);
    scratch->pipe_fd = ends[1];
    return scratch->remover > 0 || error_from_errno(err, code, "cannot start a process");
}

bool scratch_open(struct scratch *scratch, struct error *err)
{
    const char *parent = getenv("TMPDIR");
    scratch->path =
        text_format("%s/gantry-restore-XXXXXX", parent && *parent ? parent : "/var/tmp");
    if (!mkdtemp(scratch->path)) {
        error_from_errno(err, errno, "cannot create %s", scratch->path);
        error_hint(err, "set TMPDIR to a folder with room for the group's log");
    } else if (start_remover(scratch, err)) {
        return true;
    } else {
        rmdir(scratch->path);
    }
    free(scratch->path);
    return false;
}

void scratch_close(struct scratch *scratch)
{
    close(scratch->pipe_fd);
    waitpid(scratch->remover, NULL, 0);
    free(scratch->path);
}
