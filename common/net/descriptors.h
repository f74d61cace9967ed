/* common/net/descriptors.h: the process's open files, which connections must not use up. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* Raises the soft limit to the hard one. */
void descriptors_raise_limit(void);
/* The limit, less what is kept for the store, for slaves and for our own calls. */
size_t descriptors_for_clients(void);
/* Whether a descriptor that was just given out shows that little of that reserve is left. */
bool descriptor_is_scarce(int fd);
