/* nameserver/records/record_store.h: where the groups' records live, behind compare-and-swap.
 *
 * Threads: the loop's thread only. A callback never runs from inside a call, except close.
 * Crash:   what a callback reports is durable and linearizable. A swap that failed may have landed,
 *          or may land later. */
#pragma once

#include "common/net/loop.h"
#include "ha/decide/group_record.h"
#include "ha/nameserver_requests.h"

struct nameserver_settings;

/* The caller fills the first part and keeps the call in place until done runs, exactly once. */
struct record_call {
    struct bytes group;
    struct bytes pinned_id; /* If not empty, a store with another id changes nothing. */
    /* To be stored if the stored version is one below its own. NULL only reads. */
    const struct group_record *wanted;
    bool erases; /* In place of wanted: removes the record, and answers with what it was. */
    void (*done)(struct record_call *call, const struct error *err);

    char store_id[STORE_ID_BYTES];
    bool found;
    struct group_record record; /* As it is after the call. */
};

/* Tells of records that no call asked for. They may be stale, so they serve routes only. */
struct record_watcher {
    void (*seen)(void *arg, struct bytes group, const struct group_record *record);
    void (*seen_all)(void *arg);
    void *arg;
};

struct record_store {
    void (*call)(struct record_store *store, struct record_call *call);
    /* Finishes or fails the calls under way. */
    void (*close)(struct record_store *store);
    /* Why swaps would fail although reads work, or NULL. */
    const char *write_trouble;
};

/* Files in one folder, for a single nameserver. Tells the watcher before it returns. */
struct record_store *embedded_store_open(struct loop *loop, const char *folder,
                                         struct record_watcher watcher, struct error *err);
/* Does not wait for etcd: calls fail until it has answered, and passed a test of its swaps. */
struct record_store *etcd_store_open(struct loop *loop, const struct nameserver_settings *settings,
                                     struct record_watcher watcher, struct error *err);

/* For the stores. */
void store_id_new(char id[STORE_ID_BYTES]);
bool record_call_is_for(const struct record_call *call, const char *store_id);
/* Sets the call's answer from an encoded record, or from NO_BYTES if there is none. */
bool record_call_load(struct record_call *call, struct bytes encoded, struct error *err);
/* Whether, after record_call_load, the call's swap should be made. */
bool record_call_matches(const struct record_call *call);
