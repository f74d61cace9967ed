/* Apache's settings that stop start-up, because ignoring them would be unsafe. */
#include "common/settings/apache.h"

static const char no_tls[] = "no TLS setting has this name; see gantry settings tls";
static const char no_dledger[] =
    "DLedger is not supported. For automatic failover, put enableControllerMode=true in place of "
    "this line and the dLeger* lines, and start with an empty storePathRootDir. Give one "
    "nameserver enableControllerInNamesrv=true, or several of them the same "
    "etcdEndpoints=https://HOST:2379,...";
static const char no_rocksdb[] = "RocksDB stores are not supported";
static const char no_light_queues[] = "light message queues are not supported";

const struct refused_setting apache_refused_settings[] = {
    {"aclEnable*", "false", "it is spelt aclEnable"},
    {"authenticationEnable*", "false", "it is spelt authenticationEnabled"},
    {"authorizationEnable*", "false", "it is spelt authorizationEnabled"},
    {"initAuthenticationUser*", NULL, "it is spelt initAuthenticationUser"},
    {"innerClientAuthentication*", NULL, "it is spelt innerClientAuthenticationCredentials"},
    {"tls*", "false disabled none", no_tls},
    {"enableDLegerCommitLog", "false", no_dledger},
    {"storeType", "default", no_rocksdb},
    {"rocksdbCQDoubleWriteEnable", "false", no_rocksdb},
    {"popConsumerKVServiceEnable", "false", no_rocksdb},
    {"timerRocksDBEnable", "false", no_rocksdb},
    {"transRocksDBEnable", "false", no_rocksdb},
    {"configManagerVersion", "v1", no_rocksdb},
    {"messageStorePlugIn", NULL, "store plug-ins, such as tiered storage, are not supported"},
    {"readOnlyCommitLogStorePaths", NULL, "a commitlog in several folders is not supported"},
    {"enableLmq", "false", no_light_queues},
    {"enableMultiDispatch", "false", no_light_queues},
    {"duplicationEnable", "false", "replication by an outside program is not supported"},
    {0},
};
