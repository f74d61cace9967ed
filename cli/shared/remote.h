/* cli/shared/remote.h: its content is in nameserver/inquiry/remote.h. */
#pragma once

#include "nameserver/inquiry/remote.h"
