/* node/private_store.h: with access control on, the log holds accounts' secrets. */
#pragma once

#include "store/settings.h"

/* Shuts the machine's other users out of an open store's folders, or warns that it cannot. */
void store_keep_private(const struct store_settings *settings);
