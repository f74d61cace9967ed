/* ha/repair/addresses.h: lists of addresses, each followed by ";". */
#pragma once

#include "common/buffer.h"

/* Leaves out an empty address, one that the list has, and the one named by except. */
void addresses_add(struct buffer *list, struct bytes address, const char *except);
