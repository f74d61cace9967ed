/* admin/console/api.h: what the console can ask of the nodes. pages/api.js has the shapes
 * of the answers. */
#pragma once

#include "admin/console/job.h"

/* reads.c */
extern const struct console_job_type groups_console_job;
extern const struct console_job_type traffic_console_job;
extern const struct console_job_type queues_console_job;
extern const struct console_job_type storage_console_job;
extern const struct console_job_type progress_console_job;
extern const struct console_job_type clients_console_job;
extern const struct console_job_type consumer_groups_console_job;

/* producers.c */
extern const struct console_job_type producers_console_job;

/* messages.c */
extern const struct console_job_type messages_console_job;
extern const struct console_job_type message_console_job;
extern const struct console_job_type body_console_job;
extern const struct console_job_type letters_console_job;
extern const struct console_job_type resend_console_job;

/* transactions.c */
extern const struct console_job_type transactions_console_job;
extern const struct console_job_type settle_console_job;
extern const struct console_job_type trace_console_job;

/* audit.c */
extern const struct console_job_type audit_console_job;

/* changes.c */
extern const struct console_job_type create_topic_console_job;
extern const struct console_job_type reset_console_job;
extern const struct console_job_type hand_over_console_job;
