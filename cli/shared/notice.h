/* cli/shared/notice.h: prints what a survey tells during a change of master. */
#pragma once

#include "admin/client/survey.h"

void print_notice(void *arg, enum notice_kind kind, const char *text);
