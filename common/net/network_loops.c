#include "common/net/network_loops.h"

#include <pthread.h>

#include "common/buffer.h"
#include "common/cgroup.h"
#include "common/error.h"
#include "common/memory.h"

/* The home loop, the writer and the syncer come first. */
#define FEWEST_CORES 4
#define MOST_ADVISED 8

/* Three arrays of letters that change places, so a steady flow allocates nothing. */
struct mailbox {
    struct loop *from;
    struct task send_task;
    struct buffer written;

    pthread_mutex_t lock;
    struct buffer sent;

    struct wakeup *wakeup;
    struct buffer opened;
};

struct network_loops {
    size_t count;
    struct loop_channel channels[NETWORK_LOOPS_MAX];
    pthread_t threads[NETWORK_LOOPS_MAX];
};

static void swap(struct buffer *a, struct buffer *b)
{
    struct buffer kept = *a;
    *a = *b;
    *b = kept;
}

static void send_letters(void *arg)
{
    struct mailbox *mailbox = arg;
    pthread_mutex_lock(&mailbox->lock);
    if (mailbox->sent.size == 0)
        swap(&mailbox->sent, &mailbox->written);
    else
        buffer_add(&mailbox->sent, buffer_bytes(&mailbox->written));
    pthread_mutex_unlock(&mailbox->lock);
    mailbox->written.size = 0;
    wakeup_signal(mailbox->wakeup);
}

static void open_letters(void *arg)
{
    struct mailbox *mailbox = arg;
    pthread_mutex_lock(&mailbox->lock);
    swap(&mailbox->sent, &mailbox->opened);
    pthread_mutex_unlock(&mailbox->lock);
    struct letter *letters = (struct letter *)(void *)mailbox->opened.data;
    for (size_t i = 0; i < mailbox->opened.size / sizeof *letters; i++)
        letters[i].open(&letters[i]);
    mailbox->opened.size = 0;
}

static struct mailbox *mailbox_new(struct loop *from, struct loop *to)
{
    struct mailbox *mailbox = NEW(struct mailbox);
    mailbox->from = from;
    mailbox->send_task = (struct task){.run = send_letters, .arg = mailbox};
    pthread_mutex_init(&mailbox->lock, NULL);
    mailbox->wakeup = wakeup_new(to, open_letters, mailbox);
    return mailbox;
}

static void mailbox_free(struct mailbox *mailbox)
{
    loop_cancel(mailbox->from, &mailbox->send_task);
    wakeup_free(mailbox->wakeup);
    pthread_mutex_destroy(&mailbox->lock);
    buffer_free(&mailbox->written);
    buffer_free(&mailbox->sent);
    buffer_free(&mailbox->opened);
    free(mailbox);
}

void mailbox_post(struct mailbox *mailbox, const struct letter *letter)
{
    buffer_add(&mailbox->written, (struct bytes){(const uint8_t *)letter, sizeof *letter});
    loop_defer(mailbox->from, &mailbox->send_task);
}

void mailbox_hurry(struct mailbox *mailbox)
{
    if (!mailbox->send_task.waiting)
        return;
    loop_cancel(mailbox->from, &mailbox->send_task);
    send_letters(mailbox);
}

size_t network_loops_advised(void)
{
    size_t cores = (size_t)process_limits().cores;
    return cores < FEWEST_CORES ? 0 : MIN_OF(cores / 2 - 1, MOST_ADVISED);
}

static void *run_loop(void *loop)
{
    loop_run(loop);
    return NULL;
}

struct network_loops *network_loops_new(struct loop *home, size_t count)
{
    INVARIANT(count > 0 && count <= NETWORK_LOOPS_MAX);
    struct network_loops *loops = NEW(struct network_loops);
    loops->count = count;
    for (size_t i = 0; i < count; i++) {
        struct loop_channel *channel = &loops->channels[i];
        channel->loop = loop_new();
        channel->outward = mailbox_new(home, channel->loop);
        channel->homeward = mailbox_new(channel->loop, home);
        INVARIANT(pthread_create(&loops->threads[i], NULL, run_loop, channel->loop) == 0);
        pthread_setname_np(loops->threads[i], "network");
    }
    return loops;
}

static void stop_loop(struct letter *letter)
{
    loop_stop(letter->about);
}

void network_loops_free(struct network_loops *loops)
{
    if (!loops)
        return;
    for (size_t i = 0; i < loops->count; i++) {
        struct loop_channel *channel = &loops->channels[i];
        mailbox_post(channel->outward, &(struct letter){.open = stop_loop, .about = channel->loop});
        mailbox_hurry(channel->outward);
        pthread_join(loops->threads[i], NULL);
        open_letters(channel->homeward);
        mailbox_free(channel->outward);
        mailbox_free(channel->homeward);
        loop_free(channel->loop);
    }
    free(loops);
}

struct loop_channel *network_loops_least_busy(struct network_loops *loops)
{
    struct loop_channel *least = &loops->channels[0];
    for (size_t i = 1; i < loops->count; i++)
        if (loops->channels[i].connections < least->connections)
            least = &loops->channels[i];
    return least;
}

void network_loops_hurry(struct network_loops *loops)
{
    for (size_t i = 0; loops && i < loops->count; i++)
        mailbox_hurry(loops->channels[i].outward);
}
