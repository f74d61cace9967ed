/* ha/decide/internal.h: the decider's state, shared by its parts. An event only records what
 * happened; each part's advance function then does whatever the state calls for. "Rule n" refers to
 * docs/internals/failover.md. */
#pragma once

#include "ha/decide/decider.h"
#include "ha/decide/lineage.h"
#include "ha/decide/weaken.h"

#define MAX_EFFECTS (4 * HA_MAX_FOLLOWERS + 4 * HA_MAX_MEMBERS + 32)
#define TEXT_BYTES 320
#define TEXTS_PER_STEP 8
#define PRINTF_LIKE(n) __attribute__((format(printf, n, (n) + 1)))

enum job {
    JOB_NONE,
    JOB_SAVE,
    JOB_SYNC,
    JOB_COMPARE,
    JOB_TRUNCATE,
    JOB_RESEED,
};

/* The link to the node whose log this one copies. */
struct upstream {
    link_id link; /* 0 for none. */
    enum {
        UP_GREETING,
        UP_COMPARE,
        UP_TRUNCATE,
        UP_RESEED,
        UP_SYNC,
        UP_STREAMING,
    } phase;
    enum purpose purpose;
    bool apache;
    uint32_t apache_copies;
    char address[HA_ADDRESS_BYTES];
    char client_address[HA_ADDRESS_BYTES];
    struct epoch epoch;
    struct common_history common;
    bool snapshot_is_foreign;
    bool ran_apart;
    bool quarantine;
    bool renewed; /* It took a new incarnation in order to reseed. */
    bool wants_synced_acks;
    uint64_t peer_boot_nonce;
    uint64_t peer_first;
    uint64_t peer_end; /* At the handshake. */
    uint64_t peer_confirm;
    uint64_t received_end;
    uint64_t acked;
    int64_t heard_ms;
};

struct wait_mark {
    uint64_t end;
    int64_t at_ms;
};

/* How long a copy has taken to hold what was appended, in the present window. */
struct pace {
    struct wait_mark waiting; /* end is 0 while it holds everything. */
    int64_t total_ms;
    int64_t count;
};

/* A link from a node that copies this one's log. */
struct downstream {
    link_id link;
    enum {
        DOWN_PARKED, /* Until the epoch record is synced. */
        DOWN_WELCOMED,
        DOWN_STREAMING,
    } phase;
    struct member member;
    bool apache;
    int64_t broker_id;
    uint64_t boot_nonce;
    uint64_t acked;
    int64_t heard_ms;
    uint64_t owed_end; /* Was written at owed_ms, and is the next thing to be acknowledged. */
    int64_t owed_ms;
    int64_t slow_ms; /* When it last kept an acknowledgement waiting, or 0. */
    struct condition condition;
    struct pace pace;
    unsigned slow_windows; /* In a row. */
    unsigned windows_out;  /* In which it must keep up, before the set wants it again. */
};

#define WAIT_MARKS 32
struct leadership {
    enum {
        LEAD_PROMISING,
        LEAD_SYNCING,
        LEAD_OPEN,
    } phase;
    bool lossy;
    bool is_marked; /* Fixed roles: the saved state shows that this epoch may have acknowledged. */
    int64_t began_ms;
    bool needs_vouching;
    bool has_vouched[HA_MAX_MEMBERS]; /* By their places in the record. */
    bool has_lost[HA_MAX_MEMBERS];
    bool disk_is_late; /* With the mark in disk. */
    bool was_late_before;
    int64_t late_ms;
    int64_t calm_until_ms;
    struct pace pace;
    int64_t window_ms; /* When the present one began. */
    uint64_t epoch_end;
    int64_t opened_ms;
    int64_t patient_until_ms; /* Fixed roles: until then sends wait for slaves that are absent. */
    uint64_t awaited[HA_MAX_MEMBERS];   /* Members that have not yet connected in this epoch. */
    struct wait_mark disk;              /* Appended then, and the next thing to become durable. */
    struct wait_mark marks[WAIT_MARKS]; /* Fixed roles: when the log reached each end. */
    size_t mark_count;
    struct {
        uint64_t node_id;
        unsigned count;
        int64_t at_ms;
    } laggard; /* The last member removed for being slow. */
};

enum record_health {
    RECORD_GOOD,
    RECORD_MISSING,
    RECORD_FOREIGN,
    RECORD_FENCED,
    RECORD_ROLLED_BACK,
};

/* Calls to the nameservers. */
struct control {
    bool calling;
    bool urgent;
    bool fresh; /* This step brought the record. */
    int64_t called_ms;
    uint64_t promised_term; /* When the call began. */
    uint64_t stored_version;
    uint64_t stored_epoch;
    uint64_t stored_group;
    enum record_health health;
    bool was_rolled_back; /* In this run. A tail that is cut may then have been confirmed. */
    bool swapping;        /* Until its fate is known. */
    int64_t proposed_ms;
    uint64_t base_version;
    struct group_record proposal;
    struct applicant applicant;
};

/* A candidate's comparison with the other members. */
struct poll {
    uint64_t version; /* Of the record whose members it asks, or 0. */
    int64_t began_ms;
    int64_t wait_ms; /* For those that should stand first. */
    bool outdone;
    bool master_is_alive;
    bool master_answered;
    bool twin_is_alive;
    unsigned matched;
    link_id links[HA_MAX_MEMBERS];
};

struct election {
    int64_t alive_ms; /* The master's last sign of life. */
    int64_t gone_ms;
    bool gone; /* There is proof that it no longer leads. */
    bool master_heard;
    bool invited;
    bool was_ready;
    unsigned churn; /* Epochs since the group last worked. */
    int64_t backoff_ms;
    struct poll poll;
    bool sure;                 /* Its log has been current since it caught up, in this run. */
    struct log_mark witnessed; /* A nameserver knows that this much was acknowledged. */
    uint64_t witnessed_term;   /* Of the master that told it. */
    int64_t read_ms;
    int64_t doubts_until_ms;
};

#define NO_MASTER "no master is registered for this group; start it, or run gantry promote"

struct fixed_roles {
    bool claiming;        /* It means to lead, unless the group has moved on. */
    bool promoting;       /* Its settings have changed from slave to master. */
    bool was_behind;      /* It has had to take back acknowledged records since it last led. */
    bool found_no_master; /* The last lookup showed that there is none. */
    int64_t marked_ms;
    struct witness witness;        /* As the nameservers last told it. */
    char master[HA_ADDRESS_BYTES]; /* The last one that a nameserver named. */
    bool master_is_apache;
};

/* An operator's command, or the stop. */
struct operator_command {
    enum {
        COMMAND_NONE,
        COMMAND_FENCE,
        COMMAND_PROMOTE,
        COMMAND_HAND_OVER,
        COMMAND_RECOVER,
        COMMAND_STOP,
    } kind;
    bool begun;
    bool lossy;
    bool hurried; /* The successor is invited even if this node's disk cannot drain. */
    uint64_t term;
    uint64_t successor;
    uint64_t source_end; /* What a promotion must have copied. */
    int64_t deadline_ms;
    char address[HA_ADDRESS_BYTES];
};

struct decider {
    struct decider_settings settings;
    struct decider_status status;
    struct saved_state state; /* Runs ahead of status.saved while unsaved. */
    bool unsaved;
    bool begun;
    uint64_t random;
    uint64_t boot_nonce;
    uint64_t master_boot_nonce; /* Of the last master since this start, itself included, or 0. */
    link_id last_link;
    enum job job;
    link_id job_link;
    uint64_t released; /* The end of the last DO_CONFIRM. */
    int64_t slave_id;
    int64_t ticked_ms;
    int64_t pinged_ms;
    int64_t retry_at_ms;
    int64_t retry_delay_ms;
    struct condition condition;
    int64_t full_since_ms;

    struct upstream upstream;
    size_t downstream_count;
    struct downstream downstreams[HA_MAX_FOLLOWERS];
    struct leadership lead;
    struct control control;
    struct election election;
    struct fixed_roles fixed;
    struct operator_command command;

    char trouble[TEXT_BYTES]; /* The last obstacle, or empty. */
    const char *shown_why;
    const char *shown_master;
    enum ha_role shown_role;
    uint64_t warned[8]; /* Hashes of recent warnings, which are not repeated. */
    size_t warned_count;

    /* Of the current step. */
    int64_t now_ms;
    const struct log_view *log;
    struct hello hello;
    size_t text_count;
    char texts[TEXTS_PER_STEP][TEXT_BYTES];
    size_t effect_count;
    struct ha_effect effects[MAX_EFFECTS];
};

static inline bool is_leading(const struct decider *d)
{
    return d->status.role == HA_ESTABLISHING || d->status.role == HA_MASTER;
}

/* Nothing waits to be saved, and no job runs. */
static inline bool is_settled(const struct decider *d)
{
    return !d->unsaved && d->job == JOB_NONE;
}

static inline uint64_t durable_end(const struct decider *d)
{
    return d->settings.sync_flush ? d->log->synced : d->log->written;
}

static inline struct history own_history(const struct decider *d)
{
    return history_of_log(d->log);
}

static inline bool same_incarnation(const struct member *a, const struct member *b)
{
    return a->node_id == b->node_id && a->incarnation == b->incarnation;
}

/* A clone has its original's incarnation, so only acknowledgements from the listed address count.
 */
static inline bool same_member(const struct member *a, const struct member *b)
{
    return same_incarnation(a, b) &&
           (strcmp(a->ha_address, b->ha_address) == 0 || WEAKENED(WEAK_ANY_ADDRESS));
}

/* effects.c */
struct ha_effect *emit(struct decider *d, enum ha_effect_kind kind, link_id link);
struct message *emit_message(struct decider *d, link_id link, enum message_kind kind);
struct ha_effect *emit_job(struct decider *d, enum job job, link_id link);
void emit_confirm(struct decider *d, uint64_t end, enum confirm_outcome outcome);
const char *step_text(struct decider *d, const char *format, ...) PRINTF_LIKE(2);
void emit_note(struct decider *d, const char *text);
void emit_warning(struct decider *d, const char *text);
/* A warning that also becomes the reason why this node cannot write. */
void emit_trouble(struct decider *d, const char *text);
void forget_trouble(struct decider *d);
uint64_t draw_id(struct decider *d);
void copy_address(char out[HA_ADDRESS_BYTES], const char *address);

/* decider.c */
void promise_epoch(struct decider *d, struct epoch epoch, bool led);
void renew_incarnation(struct decider *d);
/* Closes every link, and gives up leading. */
void withdraw(struct decider *d);
void fail_for_good(struct decider *d, const char *why);

/* status.c */
void refresh_status(struct decider *d);

/* greeting.c */
struct member own_member(const struct decider *d);
struct hello own_hello(const struct decider *d);
/* Why the node cannot follow the master, and what to do. */
const char *greeting_why_apart(struct decider *d, const struct hello *node,
                               const struct hello *master);
link_id greeting_dial(struct decider *d, const char *address, bool apache);
link_id greeting_open(struct decider *d, const char *address, enum purpose purpose);
struct message *greeting_send(struct decider *d, link_id link, enum message_kind kind);
void greeting_refuse(struct decider *d, link_id link, enum verdict verdict, const char *text);
enum verdict greeting_check(struct decider *d, const struct hello *peer, const char **text);
void greeting_answer(struct decider *d, link_id link, const struct message *message);
bool epoch_outranks(struct epoch theirs, struct epoch ours);

/* following.c */
void following_connect(struct decider *d, const char *address, enum purpose purpose);
void following_connect_to_apache(struct decider *d, const char *address);
bool following_may_connect(const struct decider *d);
bool following_has_copied(const struct decider *d);
void following_close(struct decider *d);
void following_retry_later(struct decider *d);
void following_refuse(struct decider *d, enum verdict verdict, const char *text);
void following_on_message(struct decider *d, const struct message *message);
void following_on_link_down(struct decider *d, bool refused, const char *text);
void following_advance(struct decider *d);

/* alignment.c */
void alignment_plan(struct decider *d, const struct hello *peer);
void alignment_advance(struct decider *d);
void alignment_on_job(struct decider *d, enum job job, const struct ha_event *event);

/* apache_master.c */
void apache_master_on_welcome(struct decider *d, const struct hello *master);
void apache_master_on_compared(struct decider *d, uint64_t equal_end);
/* Its settings can change while it runs. */
void apache_master_on_news(struct decider *d, const struct hello *master);
void apache_master_advance(struct decider *d);

/* leading.c */
void leading_begin(struct decider *d, struct epoch epoch, bool lossy);
void leading_step_down(struct decider *d, const char *why);
void leading_advance(struct decider *d);
void leading_on_tick(struct decider *d);

/* downstreams.c */
void downstream_admit(struct decider *d, link_id link, const struct message *hello);
void downstream_welcome(struct decider *d, struct downstream *down);
struct downstream *downstream_by_link(struct decider *d, link_id link);
const struct downstream *downstream_of(const struct decider *d, const struct member *member);
void downstream_on_message(struct decider *d, struct downstream *down,
                           const struct message *message);
void downstream_forget(struct decider *d, struct downstream *down, const char *why);
bool downstream_is_late(const struct decider *d, const struct downstream *down);
void downstreams_close(struct decider *d);
void downstreams_on_tick(struct decider *d);

/* confirm.c */
bool awaits_first_slave(const struct decider *d);
uint32_t copies_needed(const struct decider *d);
void confirm_advance(struct decider *d);
void confirm_on_tick(struct decider *d);

/* in_sync.c */
bool in_sync_holds(const struct group_record *record, const struct member *member);
void in_sync_remove(struct group_record *record, uint64_t node_id);
/* NULL if the set can confirm new records. */
const char *in_sync_obstacle(const struct decider *d);
void in_sync_advance(struct decider *d);

/* control.c */
void control_propose(struct decider *d, const struct group_record *next);
void control_on_record(struct decider *d, const struct ha_event *event);
void control_on_no_answer(struct decider *d, const char *text);
void control_advance(struct decider *d);

/* bootstrap.c */
void bootstrap_describe(const struct decider *d, struct applicant *applicant);
/* A record in which this node leads a set of one. */
struct group_record bootstrap_sole_record(struct decider *d, uint64_t group_id, uint64_t epoch);
void bootstrap_consider(struct decider *d, const struct applicant *applicants, size_t count);

/* election.c */
bool election_is_member(const struct decider *d);
void election_on_new_epoch(struct decider *d);
void election_on_life(struct decider *d);
/* The master's address refused the connection (peer is NULL) or the handshake. */
void election_on_refused(struct decider *d, const struct hello *peer);
/* NULL unless the group lacks a master and this node may not stand. */
const char *election_obstacle(const struct decider *d);
void election_advance(struct decider *d);

/* poll.c */
/* Asks the other members, if it has not yet. */
bool poll_lets_stand(struct decider *d);
/* Enough of them hold no more than this node. */
bool poll_has_witnesses(const struct decider *d);
void poll_on_answer(struct decider *d, link_id link, const struct message *answer);
void poll_end(struct decider *d);

/* vouching.c */
bool vouching_is_sure(const struct decider *d);
void vouching_on_record(struct decider *d, const struct witness *witness);
bool vouching_lacks_witnessed(const struct decider *d);
void vouching_advance(struct decider *d);
/* False if the greeting has made this node step down. */
bool vouching_admits(struct decider *d, link_id link, const struct message *hello);
bool vouching_is_pending(const struct decider *d);
const char *vouching_obstacle(const struct decider *d);
/* Another running node has this one's id. */
void vouching_on_twin(struct decider *d, const char *why);

/* fitness.c */
/* Positive if a is the fitter. */
int fitness_compare(struct condition a, struct condition b);
void fitness_on_condition(struct decider *d, const struct ha_event *event);
/* The slave is full and its master is not, so the in-sync set is better off without it. */
bool fitness_crowds_out(const struct decider *d, const struct downstream *down);
void fitness_on_tick(struct decider *d);

/* pace.c */
/* No slave is left out for its pace from a set of this size. */
size_t pace_fewest_members(const struct decider *d);
void pace_advance(struct decider *d);

/* fixed_roles.c */
void fixed_roles_begin(struct decider *d);
void fixed_roles_on_lookup(struct decider *d, const struct ha_event *event);
/* Another node has greeted this one, or answered its lookup. */
void fixed_roles_on_meeting(struct decider *d, const struct hello *peer);
/* A running node has this one's id. */
void fixed_roles_on_twin(struct decider *d, const char *why);
void fixed_roles_give_way(struct decider *d, struct epoch newer);
/* The peer's log has gone on without something that this node knows was acknowledged. */
bool fixed_roles_is_offshoot(const struct decider *d, const struct hello *peer);
void fixed_roles_advance(struct decider *d);

/* claim.c */
bool claim_is_stranger(const struct decider *d, const struct hello *peer);
/* Whether this node must copy from the peer before it leads. */
bool claim_lacks_log_of(const struct decider *d, const struct hello *peer);
/* Whether it may lead although another group's master runs under the same name. */
bool claim_beats_stranger(const struct decider *d);
/* For a node that means to lead and has found no master: it leads, copies, gives way or waits. */
void claim_consider(struct decider *d, const struct group_seen *group);
void claim_on_lead(struct decider *d);

/* marks.c */
void marks_advance(struct decider *d);
void marks_on_lead(struct decider *d);
/* False until the saved state shows that this epoch may have acknowledged something. */
bool marks_allow_confirm(struct decider *d);

/* commands.c */
void commands_accept(struct decider *d, const struct ha_event *event);
void commands_finish(struct decider *d, bool ok, const char *text);
void commands_advance(struct decider *d);
