/* node/remoting/forwarding.h: puts the broker's admission before every request, and carries out
 * what it decides: frames wait here, and go to the master as they came. */
#pragma once

#include "common/remoting/server.h"
#include "node/broker/admission.h"

/* Two more of enum request_flag: see CALL_MASTER_FIRST and CALL_ALWAYS_FORWARDED. */
#define REQUEST_MASTER_FIRST 0x100
#define REQUEST_ALWAYS_FORWARDED 0x200
#define REQUEST_WRITES (REQUEST_MASTER_ONLY | REQUEST_APPENDS)

struct forwarding;

struct forwarding *forwarding_new(struct loop *loop, struct server *server,
                                  struct admission *admission);
/* After admission_stop. */
void forwarding_free(struct forwarding *forwarding);
