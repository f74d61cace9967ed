/* common/remoting/codes.h: request and response codes, under the names that Apache gives them. */
#pragma once

enum request_code {
    REQ_SEND_MESSAGE = 10,
    REQ_PULL_MESSAGE = 11,
    REQ_QUERY_MESSAGE = 12,
    REQ_QUERY_CONSUMER_OFFSET = 14,
    REQ_UPDATE_CONSUMER_OFFSET = 15,
    REQ_UPDATE_AND_CREATE_TOPIC = 17,
    REQ_UPDATE_AND_CREATE_TOPIC_LIST = 18,
    REQ_GET_ALL_TOPIC_CONFIG = 21,
    REQ_UPDATE_BROKER_CONFIG = 25,
    REQ_GET_BROKER_CONFIG = 26,
    REQ_GET_BROKER_RUNTIME_INFO = 28,
    REQ_SEARCH_OFFSET_BY_TIMESTAMP = 29,
    REQ_GET_MAX_OFFSET = 30,
    REQ_GET_MIN_OFFSET = 31,
    REQ_GET_EARLIEST_MSG_STORETIME = 32,
    REQ_VIEW_MESSAGE_BY_ID = 33,
    REQ_HEART_BEAT = 34,
    REQ_UNREGISTER_CLIENT = 35,
    REQ_CONSUMER_SEND_MSG_BACK = 36,
    REQ_END_TRANSACTION = 37,
    REQ_GET_CONSUMER_LIST_BY_GROUP = 38,
    REQ_CHECK_TRANSACTION_STATE = 39,
    REQ_NOTIFY_CONSUMER_IDS_CHANGED = 40,
    REQ_LOCK_BATCH_MQ = 41,
    REQ_UNLOCK_BATCH_MQ = 42,
    REQ_GET_ALL_CONSUMER_OFFSET = 43,
    REQ_GET_ALL_DELAY_OFFSET = 45,
    REQ_CHECK_CLIENT_CONFIG = 46,
    REQ_GET_TIMER_CHECK_POINT = 60,
    REQ_PUT_KV_CONFIG = 100,
    REQ_GET_KV_CONFIG = 101,
    REQ_DELETE_KV_CONFIG = 102,
    REQ_REGISTER_BROKER = 103,
    REQ_UNREGISTER_BROKER = 104,
    REQ_GET_ROUTEINFO_BY_TOPIC = 105,
    REQ_GET_BROKER_CLUSTER_INFO = 106,
    REQ_UPDATE_AND_CREATE_SUBSCRIPTIONGROUP = 200,
    REQ_GET_ALL_SUBSCRIPTIONGROUP_CONFIG = 201,
    REQ_GET_TOPIC_STATS_INFO = 202,
    REQ_GET_CONSUMER_CONNECTION_LIST = 203,
    REQ_GET_PRODUCER_CONNECTION_LIST = 204,
    REQ_WIPE_WRITE_PERM_OF_BROKER = 205,
    REQ_GET_ALL_TOPIC_LIST_FROM_NAMESERVER = 206,
    REQ_DELETE_SUBSCRIPTIONGROUP = 207,
    REQ_GET_CONSUME_STATS = 208,
    REQ_DELETE_TOPIC_IN_BROKER = 215,
    REQ_DELETE_TOPIC_IN_NAMESRV = 216,
    REQ_REGISTER_TOPIC_IN_NAMESRV = 217,
    REQ_GET_KVLIST_BY_NAMESPACE = 219,
    REQ_RESET_CONSUMER_CLIENT_OFFSET = 220,
    REQ_GET_CONSUMER_STATUS_FROM_CLIENT = 221,
    REQ_INVOKE_BROKER_TO_RESET_OFFSET = 222,
    REQ_INVOKE_BROKER_TO_GET_CONSUMER_STATUS = 223,
    REQ_GET_TOPICS_BY_CLUSTER = 224,
    REQ_UPDATE_AND_CREATE_SUBSCRIPTIONGROUP_LIST = 225,
    REQ_QUERY_TOPIC_CONSUME_BY_WHO = 300,
    REQ_QUERY_CONSUME_TIME_SPAN = 303,
    REQ_GET_SYSTEM_TOPIC_LIST_FROM_NS = 304,
    REQ_GET_SYSTEM_TOPIC_LIST_FROM_BROKER = 305,
    REQ_CLEAN_EXPIRED_CONSUMEQUEUE = 306,
    REQ_GET_CONSUMER_RUNNING_INFO = 307,
    REQ_CONSUME_MESSAGE_DIRECTLY = 309,
    REQ_SEND_MESSAGE_V2 = 310,
    REQ_VIEW_BROKER_STATS_DATA = 315,
    REQ_CLEAN_UNUSED_TOPIC = 316,
    REQ_GET_BROKER_CONSUME_STATS = 317,
    REQ_UPDATE_NAMESRV_CONFIG = 318,
    REQ_GET_NAMESRV_CONFIG = 319,
    REQ_SEND_BATCH_MESSAGE = 320,
    REQ_QUERY_CONSUME_QUEUE = 321,
    REQ_QUERY_DATA_VERSION = 322,
    REQ_RESUME_CHECK_HALF_MESSAGE = 323,
    REQ_SEND_REPLY_MESSAGE = 324,
    REQ_SEND_REPLY_MESSAGE_V2 = 325,
    REQ_PUSH_REPLY_MESSAGE_TO_CLIENT = 326,
    REQ_ADD_WRITE_PERM_OF_BROKER = 327,
    REQ_GET_ALL_PRODUCER_INFO = 328,
    REQ_DELETE_EXPIRED_COMMITLOG = 329,
    REQ_QUERY_TOPICS_BY_CONSUMER = 343,
    REQ_QUERY_SUBSCRIPTION_BY_CONSUMER = 345,
    REQ_GET_TOPIC_CONFIG = 351,
    REQ_GET_SUBSCRIPTIONGROUP_CONFIG = 352,
    REQ_LITE_PULL_MESSAGE = 361,
    REQ_RECALL_MESSAGE = 370,
    REQ_QUERY_ASSIGNMENT = 400,
    REQ_SET_MESSAGE_REQUEST_MODE = 401,
    REQ_GET_ALL_MESSAGE_REQUEST_MODE = 402,
    REQ_GET_BROKER_MEMBER_GROUP = 901,
    REQ_BROKER_HEARTBEAT = 904,
    REQ_GET_BROKER_HA_STATUS = 907,
    REQ_CONTROLLER_ELECT_MASTER = 1002,
    REQ_CONTROLLER_GET_METADATA_INFO = 1005,
    REQ_CONTROLLER_GET_SYNC_STATE_DATA = 1006,
    REQ_GET_BROKER_EPOCH_CACHE = 1007,
    REQ_AUTH_CREATE_USER = 3001,
    REQ_AUTH_UPDATE_USER = 3002,
    REQ_AUTH_DELETE_USER = 3003,
    REQ_AUTH_GET_USER = 3004,
    REQ_AUTH_LIST_USER = 3005,
    REQ_AUTH_CREATE_ACL = 3006,
    REQ_AUTH_UPDATE_ACL = 3007,
    REQ_AUTH_DELETE_ACL = 3008,
    REQ_AUTH_GET_ACL = 3009,
    REQ_AUTH_LIST_ACL = 3010,
    REQ_POP_MESSAGE = 200050,
    REQ_ACK_MESSAGE = 200051,
    REQ_PEEK_MESSAGE = 200052,
    REQ_CHANGE_MESSAGE_INVISIBLETIME = 200053,
    REQ_NOTIFICATION = 200054,
    REQ_POLLING_INFO = 200055,
    REQ_BATCH_ACK_MESSAGE = 200151,

    /* Our own requests are 9001 and up, and fit the 16 bits of a binary header. */

    /* A node's counts since it started, as JSON: "group", "master", "started" and "clock" in
     * milliseconds, and arrays of rows: "in" [topic, messages, bytes], "out" [topic, group,
     * messages], "consumers" [group, clients] and, from a master, "lag" [topic, group, messages,
     * age of the oldest]. "conflicts" maps groups to the topics on which their members differ. */
    REQ_TRAFFIC_SUMMARY = 9401,
    /* JSON: the counts "undecided" and "givenUp"; "halves", up to "count" undecided ones from the
     * queue offset "from"; and "resumed", the log offsets of given-up ones that were taken up. */
    REQ_LIST_TRANSACTIONS = 9410,
    /* Names a half as REQ_END_TRANSACTION does. */
    REQ_CHECK_TRANSACTION_NOW = 9411,
    /* JSON: a topic's "localBytes", "archivedBytes", "oldestTimestamp", "keepMs" and "keepBytes".
     */
    REQ_TOPIC_SIZE = 9470,
    /* What would go "beforeTimestamp", or "beforeOffset" in "queueId", or with changed
     * "attributes". JSON: the log offset "asOf", and "floors", each with "queueId", "minOffset" and
     * "floor". */
    REQ_PLAN_PURGE = 9471,
    /* Its body is such a plan. */
    REQ_PURGE_TOPIC = 9472,
    /* To a master: the body is an audit entry of a slave or a nameserver. */
    REQ_AUDIT_APPEND = 9450,
    /* A JSON array: the newest "count" entries by "since", "until", "account" and "text". */
    REQ_AUDIT_LIST = 9451,
};

/* A field of the requests for all consumer groups and for a topic's: an account without Get on the
 * cluster is told of its own. The value is "*" for their names, or a name for that one's settings.
 */
#define OWN_GROUPS_FIELD "gantryOwnGroups"
/* A field of a send: an operator brings back a dead letter as a retry, or a timer that was cut. */
#define RESENT_FIELD "gantryResent"
/* A field of REQ_SEND_MESSAGE from a restore: the queue offset that the message must get. */
#define RESTORED_AT_FIELD "gantryRestoredAt"
/* "true" in an answer of RES_SERVICE_NOT_AVAILABLE to a send that may be stored all the same. */
#define IN_DOUBT_FIELD "gantryInDoubt"
/* "true" where a look-up by id finds no message. Apache's code for that also means damage. */
#define NO_MESSAGE_FIELD "gantryNoMessage"

enum response_code {
    RES_SUCCESS = 0,
    RES_SYSTEM_ERROR = 1,
    RES_SYSTEM_BUSY = 2,
    RES_REQUEST_CODE_NOT_SUPPORTED = 3,
    RES_FLUSH_DISK_TIMEOUT = 10,
    RES_SLAVE_NOT_AVAILABLE = 11,
    RES_FLUSH_SLAVE_TIMEOUT = 12,
    RES_MESSAGE_ILLEGAL = 13,
    RES_SERVICE_NOT_AVAILABLE = 14,
    RES_VERSION_NOT_SUPPORTED = 15,
    RES_NO_PERMISSION = 16,
    RES_TOPIC_NOT_EXIST = 17,
    RES_TOPIC_EXIST_ALREADY = 18,
    RES_PULL_NOT_FOUND = 19,
    RES_PULL_RETRY_IMMEDIATELY = 20,
    RES_PULL_OFFSET_MOVED = 21,
    RES_QUERY_NOT_FOUND = 22,
    RES_SUBSCRIPTION_PARSE_FAILED = 23,
    RES_SUBSCRIPTION_NOT_EXIST = 24,
    RES_SUBSCRIPTION_NOT_LATEST = 25,
    RES_SUBSCRIPTION_GROUP_NOT_EXIST = 26,
    RES_INVALID_PARAMETER = 29,
    RES_CONSUMER_NOT_ONLINE = 206,
    RES_NO_MESSAGE = 208,
    RES_POLLING_FULL = 209,
    RES_POLLING_TIMEOUT = 210,
    RES_BROKER_NOT_EXIST = 211,
    RES_FLOW_CONTROL = 215,
    RES_ILLEGAL_OPERATION = 604,
    RES_GO_AWAY = 1500,
};
