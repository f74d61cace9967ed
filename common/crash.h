/* common/crash.h: says on standard error where a crash happened. */
#pragma once

/* Call it once, on the main thread. The process still ends by its signal, so a supervisor and a
 * core dump see what they would have seen. A handler that a sanitizer has set is left alone. */
void print_backtrace_on_crash(void);
