/* ha/driver.h: the inside of a replica. The decider (ha/decide) chooses, and the files here feed it
 * events and carry out its effects. Internal to ha/. */
#pragma once

#include "common/remoting/server.h"
#include "ha/apache/replication.h"
#include "ha/control/report.h"
#include "ha/decide/clocks.h"
#include "ha/freshness.h"
#include "ha/read_lease.h"
#include "ha/replica.h"
#include "ha/state/epochs.h"
#include "ha/state/state_file.h"
#include "ha/stream/link.h"

/* What the rest of the node is told. */
struct standing {
    enum role role;
    int64_t broker_id;
    int64_t term;
    bool has_started;
};

/* The nodes that must read the newest record format before this one, as master, writes it. */
struct upgrade {
    struct {
        char address[HA_ADDRESS_BYTES];
        int64_t known_ms; /* When it was last listed or linked. */
    } awaited[REPLICA_LIST_MAX];
    size_t count;
};

struct clock_keeper {
    struct clock_verdict verdict;
    int64_t odd_since_ms; /* 0 while all clocks agree. */
    int64_t warned_ms;
};

struct replica {
    struct loop *loop;
    struct store *store;
    struct identity identity;
    const struct ha_settings *settings;
    struct decider_settings decider_settings;
    struct epoch_table epochs;
    struct replica_list replica_list;
    struct state_file *state_file;

    struct decider *decider; /* From replica_start on. */
    const struct decider_status *status;
    bool running; /* Between replica_start and DO_STOPPED. Events are dropped outside. */
    bool stepping;
    STAILQ_HEAD(, queued_event) queued;
    struct timer *tick;
    struct task progress;
    int64_t chores_due_ms;
    uint64_t fragile_chores; /* In a row, at which the in-sync set had no member to spare. */

    struct listener *listener;
    TAILQ_HEAD(, link) links;
    link_id next_accepted_id;
    struct bytes incoming; /* The bytes of the DATA in this step. */
    link_id incoming_link;
    struct link *paused; /* Until the disk has caught up. */
    int64_t stranger_logged_ms;
    struct apache apache;
    struct upgrade upgrade;
    struct clock_keeper clock;
    struct freshness freshness;
    struct read_lease read_lease;

    /* A job that waits for answers on a link: a comparison, or else a reseed. */
    struct link *job_link;
    struct log_comparison *comparison;
    bool job_quarantines;
    uint64_t truncating_to;

    struct replica_repair *repair;
    struct object_lender *lender;
    struct object_fetcher *fetcher; /* This and the next from replica_start on. */
    struct archive_scrub *archive_scrub;
    struct lookup *lookup;
    struct record_client *records; /* Controller mode. */
    bool reaches_record;
    node_check check_sends; /* Both may be NULL. */
    node_check check_archive;
    void *check_arg;
    struct request *command; /* Waits for its DO_REPORT. */

    struct standing standing;
    int64_t spare_broker_id;
    struct buffer watchers; /* An array of struct watcher. */
    struct task notify;
    struct task finish_stop;
    callback stopped;
    void *stopped_arg;
};

/* replica.c */
/* After each step. */
void replica_refresh_standing(struct replica *replica);

/* driver.c */
void driver_start(struct replica *replica);
/* Steps at once. From inside an effect it steps afterwards, and text must be the only pointer. */
void driver_feed(struct replica *replica, struct ha_event event);
void driver_fault(struct replica *replica, const struct error *err);
/* Lets go of sockets, timers and calls. Safe to repeat. */
void driver_halt(struct replica *replica);
/* The replica list should name it before its first acknowledgement counts. */
void driver_note_new_follower(struct replica *replica);
struct log_view driver_log_view(const struct replica *replica);
struct member driver_member(const struct replica *replica);

/* links.c */
bool links_listen(struct replica *replica, struct error *err);
/* DO_CONNECT, DO_SEND, DO_CLOSE, DO_STREAM and DO_APPEND. */
void links_carry_out(struct replica *replica, const struct ha_effect *effect);
/* NULL once it has closed. */
struct link *links_find(struct replica *replica, link_id id);
/* Takes bytes of a master's log. After a failure the caller drops the link. */
bool links_append(struct replica *replica, struct bytes data, struct error *err);
/* Whether to stop reading from the master for now. */
bool links_disk_is_behind(const struct replica *replica);
void links_on_progress(struct replica *replica);
void links_drop_unintroduced(struct replica *replica, int64_t now_ms);
void links_close_all(struct replica *replica);

/* peers.c */
/* For a HELLO or a WELCOME that has come. */
void peers_note_hello(struct link *link, const struct message *message);
/* For a WELCOME that was sent, or that came and was accepted. */
void peers_note_welcome(struct replica *replica, struct link *link);
bool peers_take_vitals(struct replica *replica, struct link *link, struct bytes payload,
                       struct error *err);
void peers_note_own_condition(struct replica *replica);
void peers_send_vitals(struct replica *replica, int64_t now_ms);
/* The link on which this node replicates with the one at that client address, or NULL. */
const struct link *peers_link_to(const struct replica *replica, const char *address);
/* The other nodes of the in-sync set or, on fixed roles, of the replica list. Apache's are left
 * out. */
size_t peers_listed(const struct replica *replica, const char *addresses[REPLICA_LIST_MAX]);

/* upgrade.c */
void upgrade_consider(struct replica *replica, int64_t now_ms);

/* space_keeper.c */
void space_keeper_start(struct replica *replica);

/* clock_keeper.c */
void clock_keeper_update(struct replica *replica);

/* jobs.c */
/* DO_SAVE, DO_SYNC, DO_COMPARE, DO_TRUNCATE and DO_RESEED. */
void jobs_carry_out(struct replica *replica, const struct ha_effect *effect);
/* The rest of a DO_RESEED, once its snapshot has come. */
void jobs_reseed(struct replica *replica, uint64_t first, struct buffer *snapshot, bool quarantine);
/* FRAME_DIGEST or FRAME_SNAPSHOT. False if no job waits for it. */
bool jobs_take_answer(struct replica *replica, struct link *link, const struct wire_header *header);
/* Gives up the job that waits on this link. True if there was one, which the caller then fails. */
bool jobs_leave_link(struct replica *replica, struct link *link);

/* control/requests.c */
extern const struct request_type replica_requests[];
void requests_finish_command(struct replica *replica, bool ok, const char *text);
