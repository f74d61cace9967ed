#include "common/crash.h"

#include <execinfo.h>
#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "common/bytes.h"

#define FRAMES_MAX 64
#define HANDLER_STACK_BYTES (64 * 1024)
#define HEADING(name) "gantry " GANTRY_VERSION " crashed with " name ". Backtrace:\n"

static const struct {
    int number;
    const char *heading;
} crashes[] = {
    {SIGSEGV, HEADING("SIGSEGV")}, {SIGBUS, HEADING("SIGBUS")}, {SIGABRT, HEADING("SIGABRT")},
    {SIGILL, HEADING("SIGILL")},   {SIGFPE, HEADING("SIGFPE")},
};

/* The heap and the log's lock may be broken by now, so this uses neither. */
static void on_crash(int number)
{
    void *frames[FRAMES_MAX];
    for (size_t i = 0; i < COUNT_OF(crashes); i++) {
        const char *heading = crashes[i].heading;
        if (crashes[i].number == number && write(STDERR_FILENO, heading, strlen(heading)) > 0)
            backtrace_symbols_fd(frames, backtrace(frames, FRAMES_MAX), STDERR_FILENO);
    }
    (void)raise(number);
}

void print_backtrace_on_crash(void)
{
    /* The first call loads the unwinder, which allocates. */
    void *frame;
    backtrace(&frame, 1);

    /* With a stack of its own, the handler also runs when the main thread's has overflowed. */
    static char stack[HANDLER_STACK_BYTES];
    stack_t earlier_stack;
    if (sigaltstack(NULL, &earlier_stack) == 0 && (earlier_stack.ss_flags & SS_DISABLE))
        sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL);

    struct sigaction action = {.sa_handler = on_crash, .sa_flags = SA_RESETHAND | SA_ONSTACK};
    for (size_t i = 0; i < COUNT_OF(crashes); i++) {
        struct sigaction earlier;
        if (sigaction(crashes[i].number, NULL, &earlier) == 0 && earlier.sa_handler == SIG_DFL)
            sigaction(crashes[i].number, &action, NULL);
    }
}
