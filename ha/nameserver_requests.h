/* ha/nameserver_requests.h: what our nodes say to our nameservers beyond Apache's protocol. */
#pragma once

/* Fields of REQ_REGISTER_BROKER. Apache's nameserver ignores them.
 *
 * A claim to broker id 0 with an old term is answered RES_ILLEGAL_OPERATION. Every answer, and that
 * of REQ_GET_BROKER_MEMBER_GROUP, has the group's FIELD_TERM if it has one, and masterAddr and
 * haServerAddr if another node is master. */
#define FIELD_TERM "gantryTerm" /* In controller mode, the record's epoch. */
/* "true" if the body lists every topic. From a master, it removes the topics it leaves out. */
#define FIELD_FULL "gantryFull"
/* host:port of a balancer that follows the master. Topic routes give it as broker id 0. */
#define FIELD_GROUP_ADDRESS "groupAddress"
/* The node's inside address, if that is not brokerAddr. Every other request names the node by it.
 */
#define FIELD_INSIDE_ADDRESS "gantryInsideAddr"
#define FIELD_STALE "gantryStale"        /* It serves no consumers. */
#define FIELD_GRPC_PORT "gantryGrpcPort" /* On the inside host. */
/* On the host of brokerAddr. Without it, as far from brokerAddr's port as it is inside. */
#define FIELD_OUTSIDE_GRPC_PORT "gantryOutsideGrpcPort"
/* The node's group elects its master, and the node has node/grpc/spread_polls.h. */
#define FIELD_TAKES_SPREAD_POLLS "gantrySpreadPolls"
/* The id in the node's store, by which a node that changed its address is recognized. */
#define FIELD_NODE_ID "gantryNodeId"
/* What the node says of its log (ha/decide/witness.h). Another group's log, or a master of an older
 * epoch, is answered RES_ILLEGAL_OPERATION. */
#define FIELD_WITNESS "gantryWitness"
/* Whether the node holds a read lease (ha/read_lease.h) and lacks no deletion that it has heard of.
 * A master that leaves it out does. */
#define FIELD_HAS_LEASE "gantryHasLease"
/* "true" in an answer whose witness may come from a restored file: no node with a lease has agreed
 * with it since the nameserver started. */
#define FIELD_UNVERIFIED "gantryUnverified"
/* "true" in the refusal of a node whose group was forgotten. It then serves no clients. */
#define FIELD_FORGOTTEN "gantryForgotten"
/* In the answer to REQ_BROKER_HEARTBEAT: "false" asks for a registration. */
#define FIELD_REGISTERED "gantryRegistered"

/* "true" in a request for a route, the cluster or all topics: the answer also has what is known and
 * not registered. Each group then has FIELD_WITNESS and KEY_MISSING, an array of addresses, and one
 * that is wholly missing has no brokerAddrs. The cluster has KEY_TROUBLE if that knowledge may be
 * incomplete. */
#define FIELD_WITH_MISSING "gantryWithMissing"
#define KEY_MISSING "missingAddrs"
#define KEY_TROUBLE "trouble"
/* In such a group: the address of a node that is being turned away for having another log. */
#define KEY_STRANGER "strangerAddr"
/* In such a cluster: the running nodes of forgotten groups, each as a group that misses only it. */
#define KEY_RETURNED "returnedNodes"
/* Such an answer has inside addresses. For a caller who is outside, each group also has this
 * object, from inside addresses to those that it must dial. */
#define KEY_OUTSIDE "outsideAddrs"
/* "true" in a node's request for the cluster: the answer has inside addresses. */
#define FIELD_INSIDE "gantryInside"

/* A brokerName, in a request for the cluster: the answer has that group's FIELD_WITNESS, or "-". */
#define FIELD_WITNESS_OF "gantryWitnessOf"
/* From the registered master, between registrations: brokerName, brokerAddr and FIELD_WITNESS. */
#define REQ_TESTIFY 9031

/* Forgets the group brokerName with its record, or with brokerAddr only that node. It is refused
 * for what is registered. FIELD_FOUND in the answer says whether there was anything to forget. */
#define REQ_FORGET_BROKER 9021
#define FIELD_DRY_RUN "dryRun"
#define FIELD_FOUND "found"
/* Takes back the forgotten group brokerName, whose nodes are being turned away. The answer has
 * FIELD_FOUND. With FIELD_DRY_RUN it is a topic list of what the group had, and nothing changes. */
#define REQ_ADMIT_BROKER 9022

/* Both requests take the fields brokerName and, once the node has pinned one, FIELD_STORE_ID.
 *
 * Both answer with FIELD_STORE_ID, FIELD_MASTER_HEARD and, as the body, a msgpack map. It has
 * KEY_RECORD, the record as it now is, or else KEY_APPLICANTS.
 *
 * RES_NO_PERMISSION means that this nameserver has another store or none, and that it changed
 * nothing. After any other failure a swap may still land. */
enum record_request_code {
    /* Linearizable. The body is the caller's encoded applicant, or empty for an onlooker. */
    REQ_READ_GROUP_RECORD = 9001,
    /* The body is the encoded record, whose version is FIELD_BASE_VERSION + 1. It is stored only
     * if the stored version is FIELD_BASE_VERSION, where 0 stands for no record. */
    REQ_SWAP_GROUP_RECORD = 9002,
};

#define FIELD_BASE_VERSION "baseVersion"
#define FIELD_STORE_ID "storeId"
#define STORE_ID_BYTES 37 /* A UUID and its NUL. */
/* Whether the record's master has read the record or registered here in the last
 * MASTER_HEARD_MS, on a connection that is still open. */
#define FIELD_MASTER_HEARD "masterHeard"
/* Present while the store can be read but not written, and says why. */
#define FIELD_STORE_TROUBLE "storeTrouble"
#define MASTER_HEARD_MS 2000

#define KEY_RECORD "record" /* Binary. */
/* An array of binaries: the nodes that have read here in the last APPLICANT_HEARD_MS, the caller
 * among them. Nameservers do not share these, so nodes must ask the same one to meet. */
#define KEY_APPLICANTS "applicants"
#define APPLICANT_HEARD_MS 3000
#define MAX_APPLICANTS 16
