/* The traffic of the last minute, hour and day, under the names of Apache's statistics. */
#include "node/remoting/admin/admin.h"

static const struct statistic {
    const char *name;
    enum traffic_kind kind;
    bool in_bytes;
} statistics[] = {
    {"TOPIC_PUT_NUMS", TRAFFIC_IN},         {"TOPIC_PUT_SIZE", TRAFFIC_IN, true},
    {"GROUP_GET_NUMS", TRAFFIC_OUT},        {"GROUP_GET_SIZE", TRAFFIC_OUT, true},
    {"SNDBCK_PUT_NUMS", TRAFFIC_SENT_BACK}, {"BROKER_PUT_NUMS", TRAFFIC_ALL_IN},
    {"BROKER_GET_NUMS", TRAFFIC_ALL_OUT},
};

/* A key is the cluster's name, a topic, or topic@group. False if it names nothing here. */
static bool read_key(const struct admin *admin, struct bytes key, enum traffic_kind *kind,
                     struct position *names)
{
    if (*kind == TRAFFIC_ALL_IN || *kind == TRAFFIC_ALL_OUT)
        return bytes_equal(key, bytes_of(admin->settings->cluster_name));
    if (*kind != TRAFFIC_IN) {
        bytes_split(&key, '@', &names->topic);
        names->group = key;
        return key.size && traffic_has_names(admin->traffic, *names);
    }
    names->topic = key;
    if (bytes_equal(key, BYTES(HALF_TOPIC)))
        *kind = TRAFFIC_TRANSACTIONS;
    else if (bytes_equal(key, BYTES(SCHEDULE_TOPIC)))
        *kind = TRAFFIC_DELAYED;
    return *kind != TRAFFIC_IN || traffic_has_names(admin->traffic, *names);
}

static void reply_with_windows(const struct admin *admin, struct request *request,
                               struct statistic statistic, struct position names)
{
    static const char *const keys[] = {
        [LAST_MINUTE] = "statsMinute", [LAST_HOUR] = "statsHour", [LAST_DAY] = "statsDay"};
    struct buffer body = {0};
    json_open_object(&body);
    for (enum window window = LAST_MINUTE; window <= LAST_DAY; window++) {
        struct recent_flow recent = traffic_recent(admin->traffic, statistic.kind, names, window);
        uint64_t sum = statistic.in_bytes ? recent.flow.bytes : recent.flow.messages;
        json_open_object_field(&body, keys[window]);
        json_put_int_field(&body, "sum", (int64_t)sum);
        json_put_key(&body, BYTES("tps"));
        json_put_double(&body, (double)sum * 1000 / (double)recent.over_ms);
        json_close_object(&body);
    }
    json_close_object(&body);
    reply_document(request, &body);
}

static void handle_statistic(void *module, struct request *request)
{
    const struct admin *admin = module;
    struct field_reader reader = {&request->frame};
    struct bytes name = need_text(&reader, "statsName");
    struct bytes key = need_text(&reader, "statsKey");
    if (reply_if_bad_fields(request, &reader))
        return;
    for (size_t i = 0; i < COUNT_OF(statistics); i++) {
        struct statistic statistic = statistics[i];
        struct position names = {0};
        if (bytes_equal(name, bytes_of(statistic.name)) &&
            read_key(admin, key, &statistic.kind, &names)) {
            reply_with_windows(admin, request, statistic, names);
            return;
        }
    }
    /* Apache's tools take this code for "no such figure", and log any other. */
    reply_error(request, RES_SYSTEM_ERROR, "this node counts no %.*s for %.*s", BYTES_ARG(name),
                BYTES_ARG(key));
}

const struct request_type rate_requests[] = {
    {REQ_VIEW_BROKER_STATS_DATA, "rates", NEEDS_ADMIN_READ, 0, handle_statistic},
    {0},
};
