/* cli/shared/question.h: asking before a step that cannot be undone. */
#pragma once

#include "common/error.h"

bool can_ask(void);
/* Prints the question with "[y/N]", and reads the answer. */
bool answers_yes(const char *question);
/* For a command with --yes that has said what it would do. Away from a terminal it refuses. */
bool ask_to_go_on(struct error *err);
