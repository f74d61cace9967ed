#include "cli/shared/question.h"

#include <stdio.h>
#include <unistd.h>

#include "common/bytes.h"

bool can_ask(void)
{
    return isatty(STDIN_FILENO) && isatty(STDERR_FILENO);
}

bool answers_yes(const char *question)
{
    char answer[16] = "";
    fprintf(stderr, "%s [y/N] ", question);
    struct bytes word = bytes_trim(bytes_of(fgets(answer, sizeof answer, stdin)));
    return bytes_equal_ignoring_case(word, BYTES("y")) ||
           bytes_equal_ignoring_case(word, BYTES("yes"));
}

bool ask_to_go_on(struct error *err)
{
    if (!can_ask())
        return error_set(err, "nothing was changed; to go ahead, add --yes");
    return answers_yes("Go ahead?") || error_set(err, "nothing was changed");
}
