/* ha/decide/message.h: what nodes say to each other on the HA port, whatever its encoding.
 *
 *   slave                          master
 *   HELLO (purpose)          ->
 *                            <-    WELCOME, or REFUSE and a close
 *   (promises; compares, truncates or reseeds; syncs)
 *   FOLLOW (offset)          ->
 *                            <-    DATA, PING, STAND
 *   ACK (offset)             ->
 *
 * PING and ACK may also come between HELLO and FOLLOW, to show life. Either side may REFUSE. */
#pragma once

#include "ha/decide/group_record.h"

#define HA_NAME_BYTES 128

/* Of our own records in the log. A release reads every format up to its newest, and writes one that
 * the release before it reads. */
struct record_formats {
    uint64_t written;
    uint64_t newest;
};

/* What makes a node more or less fit to lead. */
struct condition {
    bool full;
    bool damaged;   /* It has records that it cannot read, and has not repaired yet. */
    uint64_t first; /* The oldest offset that it retains. */
};

/* A node's description of itself. */
struct hello {
    char cluster_name[HA_NAME_BYTES];
    char broker_name[HA_NAME_BYTES];
    uint64_t segment_bytes;
    struct record_formats formats;
    bool controller_mode;
    bool sync_flush;
    uint32_t copies; /* That SEND_OK needs. */
    struct member member;
    uint64_t group_id;
    uint64_t boot_nonce;
    struct epoch promised;
    struct history history;
    struct log_mark confirmed; /* Fixed roles: it knows that this much was acknowledged. */
    struct condition condition;
    bool follows; /* The master of its promised epoch streams to it. */
    bool apache;  /* The driver speaks for one of Apache RocketMQ's brokers. It does not travel. */
};

/* These numbers travel. */
enum message_kind {
    MSG_HELLO = 1,   /* hello, purpose, broker_id (its wish), offset (the record's epoch), or 0 */
    MSG_WELCOME = 2, /* hello, broker_id (the one it gets) */
    MSG_REFUSE = 3,  /* hello, verdict, text */
    MSG_FOLLOW = 4,  /* offset, incarnation */
    MSG_DATA = 5,    /* offset, size, confirm */
    MSG_PING = 6,    /* confirm */
    MSG_ACK = 7,     /* offset, incarnation */
    MSG_STAND = 8,   /* The master has drained, and asks this slave to take over. */
};

enum purpose {
    PURPOSE_FOLLOW = 0,
    PURPOSE_PROBE = 1, /* Wants only the WELCOME, which any node gives. */
    PURPOSE_COPY = 2,  /* Is about to lead, and wants the log of a node that has more. */
};

enum verdict {
    VERDICT_OK = 0,
    VERDICT_NOT_MASTER = 1,
    VERDICT_STALE_EPOCH = 2,
    VERDICT_CLUSTER_NAME = 3,
    VERDICT_BROKER_NAME = 4,
    VERDICT_SEGMENT_SIZE = 5,
    VERDICT_MODE = 6,
    VERDICT_GROUP = 7,
    VERDICT_SAME_NODE = 8,
    VERDICT_HISTORY = 9,
    VERDICT_FULL = 10,
    VERDICT_PROTOCOL = 11,
};

struct message {
    enum message_kind kind;
    struct epoch epoch; /* In every message: the sender's promise. */
    uint64_t offset;
    uint64_t size;
    uint64_t confirm;
    uint64_t incarnation;
    int64_t broker_id;
    enum purpose purpose;
    enum verdict verdict;
    const char *text;
    const struct hello *hello;
};
