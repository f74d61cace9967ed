/* node/broker/keep/keeper.h: carries out the topics' own rules. On a master it goes round the
 * topics and deletes what is too old or too much. The archive deals with times that are longer than
 * the log's. The loop's thread only. */
#pragma once

#include "node/broker/keep/trim.h"

struct keeper;

/* Between store_open and store_recover. */
struct keeper *keeper_new(const struct journal *journal, const struct metadata *metadata,
                          const struct store_settings *settings);
/* Before store_close. */
void keeper_stop(struct keeper *keeper);
void keeper_free(struct keeper *keeper);

/* fileReservedTime. */
int64_t keeper_log_ms(const struct keeper *keeper);
/* Right after a topic that had the old rule was put. If it now keeps less, a replica that lacks the
 * change is stale, although the messages go only later. */
void keeper_note_rule(struct keeper *keeper, struct bytes name, const struct keep_rule *old);
/* After topics were put. Their attributes are the changes that were asked for. */
void keeper_note_changes(struct keeper *keeper, const struct topic *topics, size_t count);
/* The size as last measured. If that is stale, it is measured again in the background. */
struct topic_size keeper_topic_size(struct keeper *keeper, struct bytes topic);
