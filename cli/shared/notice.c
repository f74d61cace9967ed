#include "cli/shared/notice.h"

#include "cli/shared/text_table.h"

void print_notice(void *arg, enum notice_kind kind, const char *text)
{
    (void)arg;
    if (kind == NOTICE_WARNING)
        print_problem("warning: %s", text);
    else
        printf("%s\n", text);
    fflush(stdout);
}
