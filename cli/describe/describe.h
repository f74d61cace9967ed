/* cli/describe/describe.h: the command rows, told to man and to shells. Lists end with NULL. */
#pragma once

#include "cli/command.h"

/* The source of gantry(1). */
void print_manual(const struct command *const *commands);
/* What the last word may become, one a line. Nothing where a value or a file's name belongs. */
void print_completions(const struct command *const *commands, struct arguments words);
