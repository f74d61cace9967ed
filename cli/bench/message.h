/* cli/bench/message.h: sends as a default Java producer writes them, with a key and a tag. They
 * are pasted together from parts, since the load must cost less than the server it measures. */
#pragma once

#include "cli/bench/bench.h"
#include "common/remoting/signature.h"

/* The parts that stay the same for one master. */
struct send_template {
    const struct bodies *bodies;
    size_t batch;
    uint64_t run_id;
    int sys_flag;
    /* Of a transaction or a timer: what follows the usual properties. */
    struct buffer more_properties;
    struct buffer before_queue;
    struct buffer before_opaque;

    /* For signed sends, which cost too much for pasting to matter. */
    struct credentials credentials;
    const char *topic;
    const char *broker_name;
    struct buffer body;
};

struct bench_send {
    uint64_t number; /* Of its first message. */
    int64_t due_ns;
    struct bench_queue *queue;
};

void send_template_init(struct send_template *template, const struct bench *bench,
                        const struct target *target);
void send_template_free(struct send_template *template);
void send_write(struct send_template *template, const struct bench_send *send, int32_t opaque,
                int64_t born_ms, struct buffer *out);
/* The commit of a half message, given the answer to its send. False if that names no place. */
bool commit_write(struct send_template *template, const struct frame *answer, int32_t opaque,
                  struct buffer *out);
/* No send is longer. */
size_t send_max_bytes(size_t batch, size_t body_size);
