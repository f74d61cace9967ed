#include "common/grpc/schema.h"

#define SECONDS_MAX (INT64_C(1) << 40)

static const struct grpc_method methods[] = {
    {GRPC_SEND_MESSAGE, "SendMessage", &pb__send_message_request__descriptor, true},
    {GRPC_ACK_MESSAGE, "AckMessage", &pb__ack_message_request__descriptor},
    {GRPC_RECEIVE_MESSAGE, "ReceiveMessage", &pb__receive_message_request__descriptor},
    {GRPC_CHANGE_INVISIBLE_DURATION, "ChangeInvisibleDuration",
     &pb__change_invisible_duration_request__descriptor},
    {GRPC_FORWARD_TO_DEAD_LETTERS, "ForwardMessageToDeadLetterQueue",
     &pb__forward_message_to_dead_letter_queue_request__descriptor, true},
    {GRPC_END_TRANSACTION, "EndTransaction", &pb__end_transaction_request__descriptor, true},
    {GRPC_RECALL_MESSAGE, "RecallMessage", &pb__recall_message_request__descriptor, true},
    {GRPC_QUERY_ROUTE, "QueryRoute", &pb__query_route_request__descriptor},
    {GRPC_QUERY_ASSIGNMENT, "QueryAssignment", &pb__query_assignment_request__descriptor},
    {GRPC_HEARTBEAT, "Heartbeat", &pb__heartbeat_request__descriptor},
    {GRPC_NOTIFY_TERMINATION, "NotifyClientTermination",
     &pb__notify_client_termination_request__descriptor},
    {GRPC_TELEMETRY, "Telemetry", &pb__telemetry_command__descriptor},
    {GRPC_SYNC_LITE_SUBSCRIPTION, "SyncLiteSubscription", &pb__unread_request__descriptor},
};

const struct grpc_method *grpc_method_named(struct bytes name)
{
    for (size_t i = 0; i < COUNT_OF(methods); i++)
        if (bytes_equal(name, bytes_of(methods[i].name)))
            return &methods[i];
    return NULL;
}

Pb__Resource pb_resource(struct bytes name)
{
    Pb__Resource resource = PB__RESOURCE__INIT;
    PB_SET(resource, name, pb_bytes(name));
    return resource;
}

Pb__Time pb_time(int64_t ms)
{
    Pb__Time time = PB__TIME__INIT;
    ms = MAX_OF(ms, 0);
    PB_SET(time, seconds, ms / 1000);
    PB_SET(time, nanos, (int32_t)(ms % 1000 * 1000000));
    return time;
}

int64_t ms_of_pb(const Pb__Time *time)
{
    if (!time)
        return 0;
    return MAX_OF(-SECONDS_MAX, MIN_OF(time->seconds, SECONDS_MAX)) * 1000 + time->nanos / 1000000;
}

Pb__Status *pb_status_ok(void)
{
    static Pb__Status ok = {.base = PROTOBUF_C_MESSAGE_INIT(&pb__status__descriptor),
                            .has_code = true,
                            .code = CODE_OK,
                            .has_message = true,
                            .message = {2, (uint8_t *)"OK"}};
    return &ok;
}
