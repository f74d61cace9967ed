#include "ha/repair/repair.h"

#include <errno.h>

#include "common/json.h"
#include "common/memory.h"
#include "common/remoting/server.h"
#include "common/table.h"
#include "ha/nameserver_requests.h"
#include "ha/repair/addresses.h"
#include "ha/repair/request.h"

#define CALL_TIMEOUT_MS 3000
#define PEERS_MAX_BYTES 8192
#define FRAME_HEADER_ROOM 1024

/* One try at one damage: each node in turn, then each nameserver for more nodes. */
struct repair_round {
    struct disk_repair_request request;
    struct buffer nodes;
    size_t nodes_asked; /* In bytes of the list. */
    char *nameservers;  /* A copy, as the list may change during a round. */
    struct bytes nameservers_left;
    bool is_listed; /* A nameserver has answered, or there is none. */
    bool is_final;  /* No node that may have the records has been silent. */
    struct buffer why;
};

struct replica_repair {
    struct loop *loop;
    const struct identity *identity;
    const struct state_file *state_file;
    struct repairer *repairer; /* NULL once stopped. */
    callback changed;
    void *arg;
    struct table clients; /* By address, for as long as there is work. */
    struct client *asked;
    char *last_source;
    bool has_peers;
    bool is_busy;
    struct repair_round round;
};

static void ask_next(struct replica_repair *repair);

static void free_client(void *client)
{
    client_free(client);
}

static void call(struct replica_repair *repair, struct bytes address, int code,
                 const struct fields *fields, response_callback done)
{
    repair->asked = table_get(&repair->clients, address);
    if (!repair->asked) {
        char *text = bytes_duplicate(address);
        repair->asked = client_new(repair->loop, text);
        table_put(&repair->clients, address, repair->asked);
        free(text);
    }
    client_call(repair->asked, code, fields, NO_BYTES, CALL_TIMEOUT_MS, done, repair);
}

static void note_failure(struct replica_repair *repair, struct bytes why)
{
    struct buffer *whys = &repair->round.why;
    buffer_printf(whys, "%s%s: %.*s", whys->size ? "; " : "", client_address(repair->asked),
                  BYTES_ARG(why));
}

static void on_offered(void *arg, const struct error *err)
{
    struct replica_repair *repair = arg;
    if (!repair->repairer)
        return;
    if (err) {
        repair->round.is_final &= err->system_code == CAUSE_DAMAGED;
        note_failure(repair, bytes_of(err->text));
        ask_next(repair);
        return;
    }
    free(repair->last_source);
    repair->last_source = text_duplicate(client_address(repair->asked));
    repair->is_busy = false;
}

static void on_records(void *arg, const struct frame *response, const struct error *err)
{
    struct replica_repair *repair = arg;
    if (!repair->repairer)
        return;
    if (!err && response->code == RES_SUCCESS) {
        struct disk_repair disk_repair = {(uint64_t)frame_int(response, "offset", -1),
                                          response->body};
        repairer_offer(repair->repairer, disk_repair, client_address(repair->asked), on_offered,
                       repair);
        return;
    }
    repair->round.is_final &= !err && (response->code == RES_QUERY_NOT_FOUND ||
                                       response->code == RES_REQUEST_CODE_NOT_SUPPORTED);
    note_failure(repair, err ? bytes_of(err->text) : response->remark);
    ask_next(repair);
}

static void add_node(struct replica_repair *repair, struct bytes address)
{
    struct buffer *nodes = &repair->round.nodes;
    if (nodes->size + address.size < PEERS_MAX_BYTES)
        addresses_add(nodes, address, repair->identity->address);
    repair->has_peers |= nodes->size > 0;
}

static void on_cluster(void *arg, const struct frame *response, const struct error *err)
{
    struct replica_repair *repair = arg;
    if (!repair->repairer)
        return;
    struct error problem;
    const struct json *cluster =
        !err && response->code == RES_SUCCESS ? json_parse(response->body, &problem) : NULL;
    if (cluster) {
        const struct json *groups = json_field(cluster, "brokerAddrTable");
        const struct json *group = json_field(groups, repair->identity->broker_name);
        JSON_FOREACH (entry, json_field(group, "brokerAddrs"))
            add_node(repair, json_text(entry));
        json_free(cluster);
        repair->round.is_listed = true;
    } else {
        note_failure(repair, err ? bytes_of(err->text) : BYTES("this nameserver lists no nodes"));
    }
    ask_next(repair);
}

static void ask_next(struct replica_repair *repair)
{
    struct repair_round *round = &repair->round;
    struct bytes address;
    if (round->nodes_asked < round->nodes.size) {
        struct bytes rest = bytes_after(buffer_bytes(&round->nodes), round->nodes_asked);
        struct fields fields = {0};
        bytes_split(&rest, ';', &address);
        round->nodes_asked += address.size + 1;
        records_request_encode(&round->request, repair->identity->broker_name, &fields);
        call(repair, address, REQ_REPLICA_RECORDS, &fields, on_records);
        return;
    }
    while (bytes_split(&round->nameservers_left, ';', &address)) {
        if (bytes_trim(address).size > 0) {
            struct fields fields = {0};
            fields_add(&fields, FIELD_INSIDE, BYTES("true"));
            call(repair, bytes_trim(address), REQ_GET_BROKER_CLUSTER_INFO, &fields, on_cluster);
            return;
        }
    }
    buffer_printf(&round->why, "%s", round->why.size ? "" : "no other replica is known");
    buffer_add_byte(&round->why, 0);
    repair->is_busy = false;
    repairer_give_up(repair->repairer, (const char *)round->why.data,
                     round->is_final && round->is_listed);
}

static void start_round(void *arg)
{
    struct replica_repair *repair = arg;
    struct repair_round *round = &repair->round;
    if (repair->is_busy)
        return;
    if (!repairer_take(repair->repairer, &round->request)) {
        table_clear(&repair->clients, free_client);
        if (repair->changed)
            repair->changed(repair->arg);
        return;
    }
    repair->is_busy = round->is_final = true;
    round->nodes.size = round->nodes_asked = round->why.size = 0;
    free(round->nameservers);
    round->nameservers = text_duplicate(repair->identity->nameservers);
    round->nameservers_left = bytes_of(round->nameservers);
    round->is_listed = bytes_trim(round->nameservers_left).size == 0;
    struct bytes peers = bytes_of(state_file_peers(repair->state_file));
    if (repair->last_source && strstr((const char *)peers.data, repair->last_source))
        add_node(repair, bytes_of(repair->last_source));
    for (struct bytes address; bytes_split(&peers, ';', &address);)
        add_node(repair, address);
    ask_next(repair);
}

static void answer_with_records(void *request, struct disk_repair disk_repair,
                                const struct error *err)
{
    struct fields fields = {0};
    fields_add_int(&fields, "offset", (int64_t)disk_repair.offset);
    if (err)
        reply_error(request, err->system_code == EAGAIN ? RES_SYSTEM_BUSY : RES_QUERY_NOT_FOUND,
                    "%s", err->text);
    else if (disk_repair.records.size > FRAME_MAX_BYTES - FRAME_HEADER_ROOM)
        reply_error(request, RES_QUERY_NOT_FOUND, "the record is too large to send");
    else
        reply(request, RES_SUCCESS, &fields, disk_repair.records);
}

static void handle_records(void *module, struct request *request)
{
    struct replica_repair *repair = module;
    struct field_reader reader = {.frame = &request->frame};
    struct disk_repair_request wanted;
    struct bytes broker_name = records_request_decode(&reader, &wanted);
    const char *own_name = repair->identity->broker_name;
    if (reply_if_bad_fields(request, &reader))
        return;
    if (!repair->repairer)
        reply_error(request, RES_SERVICE_NOT_AVAILABLE, "the node is stopping");
    else if (!bytes_equal(broker_name, bytes_of(own_name)))
        reply_error(request, RES_QUERY_NOT_FOUND, "it belongs to %s", own_name);
    else
        repairer_lend(repair->repairer, &wanted, answer_with_records, request_keep(request));
}

static const struct request_type requests[] = {
    {REQ_REPLICA_RECORDS, "replica_records", NEEDS_MEMBER, REQUEST_MEMBERS_ONLY, handle_records},
    {0},
};

static void on_repairer_stopped(void *repair)
{
    repair_stop(repair);
}

struct replica_repair *repair_new(struct loop *loop, struct server *server,
                                  const struct identity *identity,
                                  const struct state_file *state_file, struct repairer *repairer,
                                  callback changed, void *arg)
{
    struct replica_repair *repair = NEW(struct replica_repair);
    *repair = (struct replica_repair){loop, identity, state_file, repairer, changed, arg};
    repair->has_peers = *state_file_peers(state_file);
    server_add_handlers(server, requests, repair);
    repairer_set_fetcher(repairer, start_round, on_repairer_stopped, repair);
    return repair;
}

void repair_stop(struct replica_repair *repair)
{
    if (repair->repairer)
        repairer_set_fetcher(repair->repairer, NULL, NULL, NULL);
    repair->repairer = NULL;
    table_clear(&repair->clients, free_client);
}

void repair_free(struct replica_repair *repair)
{
    free(repair->round.nameservers);
    buffer_free(&repair->round.nodes);
    buffer_free(&repair->round.why);
    free(repair->last_source);
    free(repair);
}

bool repair_has_peers(const struct replica_repair *repair)
{
    return repair->has_peers;
}
