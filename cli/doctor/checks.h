/* cli/doctor/checks.h: the doctor's examinations. They change nothing. */
#pragma once

#include "cli/doctor/findings.h"
#include "cli/shared/session.h"
#include "common/table.h"
#include "node/config.h"

/* In settings.c: what one node's settings show, be they from a file or from the running node. */
void check_settings(struct findings *findings, const char *subject,
                    const struct node_config *config);
/* That two nodes of one replica group agree where they must. Returns whether they do. */
bool check_agreement(struct findings *findings, const char *subject,
                     const struct node_config *config, const char *other_name,
                     const struct node_config *other);
/* For a master whose SEND_OK needs only its own copy. */
void note_one_copy(struct findings *findings, const char *subject, bool controller_mode);
void check_disk_use(struct findings *findings, const char *subject,
                    const struct store_settings *settings, int64_t used_percent);

/* In archive.c. figures are the node's runtime figures. */
void check_archive(struct findings *findings, const char *subject, const struct table *figures);
void check_same_archive(struct findings *findings, const char *subject,
                        const struct node_config *config, const char *other_name,
                        const struct node_config *other);

/* In files.c. Fails only where a file cannot be opened. */
bool examine_files(struct findings *findings, struct arguments paths, struct error *err);

/* In nodes.c. Gives the number of nodes. cluster is all that the nameservers list. */
size_t examine_group(struct findings *findings, struct session *session,
                     const struct listed_group *group);

/* In routes.c. It fills the session's cluster, and fails only if no nameserver answers. */
bool examine_nameservers(struct findings *findings, struct session *session, struct error *err);
void examine_queue_counts(struct findings *findings, struct session *session,
                          const struct listed_group *group);
bool examine_topic(struct findings *findings, struct session *session, const char *topic,
                   struct error *err);

/* In subscriptions.c. */
void examine_subscriptions(struct findings *findings, struct session *session);

/* In clocks.c. */
void examine_clocks(struct findings *findings, struct session *session);

/* In drift.c. */
void examine_drift(struct findings *findings, struct session *session);

/* In record_stores.c. */
void examine_record_stores(struct findings *findings, struct session *session);
void note_two_record_stores(struct findings *findings, const char *subject, const char *other);
