/* ha/control/report.h: the requests with which commands and other nodes inspect and steer a
 * replica, on its client port, and the report that answers them. */
#pragma once

#include "common/remoting/frame.h"
#include "ha/state/replica_list.h"

/* On success each is answered with a report. All need the field brokerName but the first. */
enum replica_request {
    REQ_REPLICA_REPORT = 9101,
    REQ_REPLICA_FENCE = 9102,     /* term */
    REQ_REPLICA_PROMOTE = 9103,   /* term, and address if there is a log to copy first */
    REQ_REPLICA_HAND_OVER = 9104, /* address */
    REQ_REPLICA_RECOVER = 9105,   /* term */
    /* address, which a master soon takes off its replica list if absent */
    REQ_REPLICA_RETIRE = 9121,
};

/* "true" in a promotion that may give up acknowledged messages. */
#define FIELD_LOSSY "lossy"
/* In a promotion that must copy: where the source's log ended once it was fenced. */
#define FIELD_SOURCE_END "sourceEnd"
/* In any of them: the oldest version that may serve it. 1 if absent. */
#define FIELD_OLDEST_VERSION "oldestVersion"

struct replica_report {
    struct hello hello; /* Its history ends at the appended end. */
    enum ha_role role;
    bool may_append;
    bool following;
    bool claims; /* On fixed roles it means to lead, once it is sure of its log. */
    bool led;    /* It is, or was, the master of the promised epoch. */
    bool configured_master;
    bool reaches_record; /* Its last call for the group's record was answered. */
    int64_t broker_id;
    uint64_t applied;
    uint64_t confirm;
    uint64_t objects_lacking; /* Of the archive's folder. */
    char master_address[HA_ADDRESS_BYTES];
    char why[320];
    char
        refusal[320]; /* Why it would refuse a send even as master, as for a full disk, or empty. */
    char read_trouble[256];    /* Why it has no read lease, or empty. */
    char archive_trouble[544]; /* Empty while its archive works. */
    /* The Apache master that it follows or last followed, or empty. If set, the replica list has
     * only the addresses of the others that may hold what that master acknowledged and this node
     * lacks, and each such message has apache_copies holders. That is 0 until it has caught up. */
    char apache_master[HA_ADDRESS_BYTES];
    uint32_t apache_copies;
    struct group_record record; /* version is 0 if it has seen none. */
    size_t follower_count;
    struct follower_status followers[HA_MAX_FOLLOWERS];
    size_t replica_list_count;
    struct member replica_list[REPLICA_LIST_MAX];
};

void report_encode(const struct replica_report *report, struct buffer *out);
/* The report in a node's response, for report_free. A broker that has none to give fails with
 * system_code CAUSE_FOREIGN_BROKER. */
struct replica_report *report_of_response(const char *address, const struct frame *response,
                                          struct error *err);
void report_free(struct replica_report *report);
/* Whether it is master, or is about to be. */
bool report_leads(const struct replica_report *report);
/* Borrows from the report. */
struct peer_seen report_as_peer(const struct replica_report *report);
/* A master's connected nodes in sync, itself among them. */
uint32_t report_copies(const struct replica_report *report);
/* Whether its group lets it answer SEND_OK. Says why not. */
bool report_can_acknowledge(const struct replica_report *report, struct error *why);
/* Whether a send to it would succeed: that, and no refusal of its own. */
bool report_takes_sends(const struct replica_report *report, struct error *why);

#define OBJECTS_LACKING                                                                            \
    "it lacks good copies of some archived objects, which it asks the other replicas for"
#define RECORD_UNREACHABLE                                                                         \
    "it cannot reach the group's record, which elections and changes of the set need"
