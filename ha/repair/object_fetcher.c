/* Fetches the archive's unreadable objects, oldest first, one at a time. It stays with a replica
 * for as long as that has what it asks for. */
#include "ha/repair/archive_copy.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "common/clock.h"
#include "common/file.h"
#include "common/log.h"
#include "common/memory.h"
#include "common/net/workers.h"
#include "common/remoting/client.h"
#include "common/remoting/codes.h"
#include "ha/repair/addresses.h"
#include "store/archive/archive.h"

#define CALL_TIMEOUT_MS 10000
#define ROUND_EVERY_MS 1000
#define WARN_EVERY_MS 60000
#define ENTRIES_A_STEP 4096

struct object_fetcher {
    struct loop *loop;
    struct store *store; /* NULL once stopped. */
    const struct replica *replica;
    const struct identity *identity;
    const struct state_file *state_file;
    struct timer *timer;
    struct workers *writer; /* Started by the first job. */
    struct client *client;
    bool is_resting;
    int64_t warned_ms;

    size_t position; /* In the catalog. What a change makes a round miss, the next one finds. */
    struct buffer untried;
    struct buffer whys;

    struct object_summary wanted;
    char name[OBJECT_NAME_BYTES];
    char *folder;
    char *path;
    uint64_t offset;
    struct buffer chunk;
    bool ok;
    struct error err;
};

static void ask_next_node(struct object_fetcher *fetcher);

static void remove_draft(void *arg)
{
    const struct object_fetcher *fetcher = arg;
    (void)unlink(fetcher->path);
}

static void draft_removed(void *arg)
{
    struct object_fetcher *fetcher = arg;
    if (fetcher->store)
        ask_next_node(fetcher);
}

static void try_elsewhere(struct object_fetcher *fetcher, struct bytes why)
{
    buffer_printf(&fetcher->whys, "%s%s: %.*s", fetcher->whys.size ? "; " : "",
                  client_address(fetcher->client), BYTES_ARG(why));
    workers_run(fetcher->writer, remove_draft, draft_removed, fetcher);
}

static void adopted(void *arg, const struct error *err)
{
    struct object_fetcher *fetcher = arg;
    if (!fetcher->store)
        return;
    if (err) {
        try_elsewhere(fetcher, bytes_of(err->text));
        return;
    }
    log_info("fetched the archive's object %s from %s", fetcher->name,
             client_address(fetcher->client));
    timer_once(fetcher->timer, 0);
}

static void write_chunk(void *arg)
{
    struct object_fetcher *fetcher = arg;
    int flags = O_WRONLY | O_CLOEXEC | (fetcher->offset ? 0 : O_CREAT | O_TRUNC);
    fetcher->ok = fetcher->offset || folder_create(fetcher->folder, &fetcher->err);
    if (!fetcher->ok)
        return;
    int fd = open(fetcher->path, flags, 0644);
    fetcher->ok = fd < 0 ? error_from_errno(&fetcher->err, errno, "cannot open %s", fetcher->path)
                         : file_write_at(fd, fetcher->path, buffer_bytes(&fetcher->chunk),
                                         fetcher->offset, &fetcher->err);
    if (fd < 0)
        return;
    /* One sync of a whole object would hold up those of the log. */
    (void)sync_file_range(fd, (off_t)fetcher->offset, 0, SYNC_FILE_RANGE_WRITE);
    close(fd);
}

static void ask_for_chunk(struct object_fetcher *fetcher);

static void chunk_written(void *arg)
{
    struct object_fetcher *fetcher = arg;
    fetcher->offset += fetcher->chunk.size;
    if (!fetcher->store)
        return;
    if (!fetcher->ok)
        try_elsewhere(fetcher, bytes_of(fetcher->err.text));
    else if (fetcher->chunk.size < OBJECT_CHUNK_BYTES)
        archive_adopt(fetcher->store, &fetcher->wanted.id, adopted, fetcher);
    /* Another replica's copy may be compressed differently, but not without end. */
    else if (fetcher->offset >
             2 * MAX_OF(fetcher->wanted.stored_bytes, fetcher->wanted.record_bytes))
        try_elsewhere(fetcher, BYTES("its copy is too large"));
    else
        ask_for_chunk(fetcher);
}

static void chunk_came(void *arg, const struct frame *response, const struct error *err)
{
    struct object_fetcher *fetcher = arg;
    if (!fetcher->store)
        return;
    if (err || response->code != RES_SUCCESS) {
        try_elsewhere(fetcher, err ? bytes_of(err->text) : response->remark);
        return;
    }
    fetcher->chunk.size = 0;
    buffer_add(&fetcher->chunk, response->body);
    workers_run(fetcher->writer, write_chunk, chunk_written, fetcher);
}

static void ask_for_chunk(struct object_fetcher *fetcher)
{
    struct fields fields = {0};
    fields_add(&fields, "brokerName", bytes_of(fetcher->identity->broker_name));
    fields_add(&fields, "name", bytes_of(fetcher->name));
    fields_add_int(&fields, "offset", (int64_t)fetcher->offset);
    client_call(fetcher->client, REQ_REPLICA_OBJECT, &fields, NO_BYTES, CALL_TIMEOUT_MS, chunk_came,
                fetcher);
}

static void give_up_for_now(struct object_fetcher *fetcher)
{
    if (!fetcher->warned_ms || steady_ms() - fetcher->warned_ms >= WARN_EVERY_MS) {
        fetcher->warned_ms = steady_ms();
        log_warn("cannot fetch the archive's object %s yet: %.*s", fetcher->name,
                 BYTES_ARG(fetcher->whys.size ? buffer_bytes(&fetcher->whys)
                                              : BYTES("no other replica is known")));
    }
    /* With many objects and nobody to give them, to hurry on would only load the network. */
    timer_once(fetcher->timer, ROUND_EVERY_MS / 20);
}

static void ask_next_node(struct object_fetcher *fetcher)
{
    struct bytes rest = buffer_bytes(&fetcher->untried), address;
    if (!bytes_split(&rest, ';', &address)) {
        give_up_for_now(fetcher);
        return;
    }
    char *text = bytes_duplicate(address);
    buffer_consume(&fetcher->untried, address.size + 1);
    client_point_at(&fetcher->client, fetcher->loop, text);
    free(text);
    fetcher->offset = 0;
    ask_for_chunk(fetcher);
}

static void list_nodes(struct object_fetcher *fetcher)
{
    struct buffer *nodes = &fetcher->untried;
    const char *own = fetcher->identity->address;
    struct replica_peer linked[REPLICA_PEERS_MAX];
    nodes->size = 0;
    if (fetcher->client)
        addresses_add(nodes, bytes_of(client_address(fetcher->client)), own);
    for (size_t i = replica_peers(fetcher->replica, linked); i-- > 0;)
        addresses_add(nodes, bytes_of(linked[i].address), own);
    struct bytes known = bytes_of(state_file_peers(fetcher->state_file));
    for (struct bytes address; bytes_split(&known, ';', &address);)
        addresses_add(nodes, address, own);
}

static void fetch(struct object_fetcher *fetcher, const struct object_summary *wanted)
{
    fetcher->wanted = *wanted;
    object_name(&wanted->id, fetcher->name);
    free(fetcher->path);
    fetcher->path = text_format("%s/%s.fetched", fetcher->folder, fetcher->name);
    fetcher->whys.size = 0;
    if (!fetcher->writer)
        fetcher->writer = workers_new(fetcher->loop, "archive-fetch", 1);
    list_nodes(fetcher);
    ask_next_node(fetcher);
}

static void go_on(void *arg)
{
    struct object_fetcher *fetcher = arg;
    bool has_work = archive_status(fetcher->store).objects_unreadable > 0;
    size_t count = has_work ? archive_count(fetcher->store) : 0;
    fetcher->is_resting = false;
    for (size_t i = 0; i < ENTRIES_A_STEP && fetcher->position < count; i++) {
        struct archive_entry entry = archive_entry_at(fetcher->store, fetcher->position++);
        if (entry.is_unreadable && !entry.is_shared) {
            fetch(fetcher, &entry.summary);
            return;
        }
    }
    fetcher->is_resting = fetcher->position >= count;
    if (fetcher->is_resting) {
        fetcher->position = 0;
        client_point_at(&fetcher->client, fetcher->loop, NULL);
        buffer_free(&fetcher->chunk);
    }
    if (has_work)
        timer_once(fetcher->timer, fetcher->is_resting ? ROUND_EVERY_MS : 0);
}

static void heard(void *arg, const struct object_id *id)
{
    (void)id;
    struct object_fetcher *fetcher = arg;
    if (fetcher->store && fetcher->is_resting)
        timer_once(fetcher->timer, 0);
}

struct object_fetcher *object_fetcher_new(struct loop *loop, struct store *store,
                                          const struct replica *replica,
                                          const struct identity *identity,
                                          const struct state_file *state_file)
{
    struct object_fetcher *fetcher = NEW(struct object_fetcher);
    *fetcher =
        (struct object_fetcher){loop, store, replica, identity, state_file, .is_resting = true};
    fetcher->timer = timer_new(loop, go_on, fetcher);
    fetcher->folder = text_format("%s/" ARCHIVE_FOLDER, store_root(store));
    archive_on_unreadable(store, heard, fetcher);
    return fetcher;
}

void object_fetcher_stop(struct object_fetcher *fetcher)
{
    fetcher->store = NULL;
    timer_stop(fetcher->timer);
    client_point_at(&fetcher->client, fetcher->loop, NULL);
    workers_free(fetcher->writer);
    fetcher->writer = NULL;
}

void object_fetcher_free(struct object_fetcher *fetcher)
{
    object_fetcher_stop(fetcher);
    timer_free(fetcher->timer);
    buffer_free(&fetcher->untried);
    buffer_free(&fetcher->whys);
    buffer_free(&fetcher->chunk);
    free(fetcher->folder);
    free(fetcher->path);
    free(fetcher);
}
