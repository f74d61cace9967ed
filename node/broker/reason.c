#include "node/broker/reason.h"

#include <stdarg.h>
#include <stdio.h>

bool refuse(struct refusal *refusal, enum reason reason, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(refusal->why.text, sizeof refusal->why.text, format, arguments);
    va_end(arguments);
    refusal->why.system_code = 0;
    refusal->reason = reason;
    return false;
}
