/* common/s3/xml.h: AWS's answers, by expat. */
#pragma once

#include "common/buffer.h"
#include "common/error.h"

/* Gets each element as it ends. A path is like "Error/Code". The text ends with a NUL, is empty for
 * an element that holds others, and is borrowed for the call. */
typedef void (*xml_visitor)(void *arg, const char *path, const char *text);
bool xml_walk(struct bytes document, xml_visitor visit, void *arg, struct error *err);
/* The text at a path, for the caller to free. NULL if there is none, or the document is no XML. */
char *xml_find(struct bytes document, const char *path);

/* Reads a time such as 2030-01-31T13:00:00.000Z. -1 if it is none. */
int64_t aws_time_ms(const char *text);
