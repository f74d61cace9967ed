/* common/service.h: tells systemd how the process stands, by the protocol of sd_notify(3). */
#pragma once

#define SERVICE_READY "READY=1"
#define SERVICE_STOPPING "STOPPING=1"

/* Does nothing without NOTIFY_SOCKET. A failure is logged. */
void service_notify(const char *state);
