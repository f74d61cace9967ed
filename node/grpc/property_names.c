#include "node/grpc/property_names.h"

#define NAME(literal)                                                                              \
    {                                                                                              \
        (const uint8_t *)(literal), sizeof(literal) - 1                                            \
    }

static const struct bytes names[SYSTEM_PROPERTY_COUNT] = {
    [PROPERTY_MESSAGE_ID] = NAME("UNIQ_KEY"),
    [PROPERTY_TAG] = NAME("TAGS"),
    [PROPERTY_KEYS] = NAME("KEYS"),
    [PROPERTY_BORN_HOST] = NAME("__BORNHOST"),
    [PROPERTY_MESSAGE_GROUP] = NAME("__SHARDINGKEY"),
    [PROPERTY_TRACE_CONTEXT] = NAME("TRACE_CONTEXT"),
    [PROPERTY_DELIVER_MS] = NAME("TIMER_DELIVER_MS"),
    [PROPERTY_DELAY_LEVEL] = NAME("DELAY"),
    [PROPERTY_TRANSACTION] = NAME("TRAN_MSG"),
    [PROPERTY_IMMUNITY_SECONDS] = NAME("CHECK_IMMUNITY_TIME_IN_SECONDS"),
    [PROPERTY_PRIORITY] = NAME("_SYS_MSG_PRIORITY_"),
    [PROPERTY_ORIGIN_TOPIC] = NAME("RETRY_TOPIC"),
};

/* Those that every record has come first. */
static const struct bytes hidden_names[] = {NAME("CLUSTER"),
                                            NAME("MSG_REGION"),
                                            NAME("TRACE_ON"),
                                            NAME("1ST_POP_TIME"),
                                            NAME("ARRIVE_TIME"),
                                            NAME("BORN_TIMESTAMP"),
                                            NAME("BUYER_ID"),
                                            NAME("CONSUME_START_TIME"),
                                            NAME("CORRECTION_FLAG"),
                                            NAME("CORRELATION_ID"),
                                            NAME("DLQ_ORIGIN_MESSAGE_ID"),
                                            NAME("DLQ_ORIGIN_TOPIC"),
                                            NAME("DUP_INFO"),
                                            NAME("EXTEND_UNIQ_INFO"),
                                            NAME("INNER_MULTI_QUEUE_OFFSET"),
                                            NAME("INSTANCE_ID"),
                                            NAME("MAX_OFFSET"),
                                            NAME("MAX_RECONSUME_TIMES"),
                                            NAME("MIN_OFFSET"),
                                            NAME("MQ2_FLAG"),
                                            NAME("MSG_TYPE"),
                                            NAME("ORIGIN_MESSAGE_ID"),
                                            NAME("PGROUP"),
                                            NAME("POP_CK"),
                                            NAME("POP_CK_OFFSET"),
                                            NAME("PUSH_REPLY_TIME"),
                                            NAME("REAL_QID"),
                                            NAME("REAL_TOPIC"),
                                            NAME("RECONSUME_TIME"),
                                            NAME("REPLY_TO_CLIENT"),
                                            NAME("TIMER_DELAY_LEVEL"),
                                            NAME("TIMER_DELAY_MS"),
                                            NAME("TIMER_DELAY_SEC"),
                                            NAME("TIMER_DEL_UNIQKEY"),
                                            NAME("TIMER_DEQUEUE_MS"),
                                            NAME("TIMER_ENQUEUE_MS"),
                                            NAME("TIMER_OUT_MS"),
                                            NAME("TIMER_ROLL_TIMES"),
                                            NAME("TRANSACTION_CHECK_TIMES"),
                                            NAME("TRANSFER_FLAG"),
                                            NAME("TRAN_PREPARED_QUEUE_OFFSET"),
                                            NAME("TTL"),
                                            NAME("WAIT"),
                                            NAME("__CRC32#"),
                                            NAME("__LITE_TOPIC"),
                                            NAME("__transactionId__")};

enum system_property system_property_named(struct bytes name)
{
    if (name.size == 0 || (name.data[0] >= 'a' && name.data[0] <= 'z'))
        return PROPERTY_OF_USER;
    for (size_t i = PROPERTY_HIDDEN + 1; i < COUNT_OF(names); i++)
        if (bytes_equal(name, names[i]))
            return (enum system_property)i;
    for (size_t i = 0; i < COUNT_OF(hidden_names); i++)
        if (bytes_equal(name, hidden_names[i]))
            return PROPERTY_HIDDEN;
    return PROPERTY_OF_USER;
}

struct bytes system_property_name(enum system_property property)
{
    return names[property];
}
