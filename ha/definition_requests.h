/* ha/definition_requests.h: how nodes and nameservers merge their tables of definitions. Bodies are
 * the batches of common/definitions.h. */
#pragma once

/* Asks for the changes after FIELD_SEQUENCE in the table FIELD_TABLE_ID, or for all if that is not
 * the nameserver's table. With FIELD_WAITS it is held until there are any, or FETCH_HOLD_MS. The
 * answer has FIELD_TABLE_ID, the FIELD_SEQUENCE that it reaches, and FIELD_MORE. */
#define REQ_FETCH_DEFINITIONS 9061
/* The answer has FIELD_TABLE_ID. It comes once the nameserver has tried to save the batch and the
 * nodes that fetch there have it, or after OFFER_HOLD_MS. */
#define REQ_OFFER_DEFINITIONS 9062

/* In both: "true" from a node with access control. Where only one side has it, the other could be
 * used to get round it, so the answer is RES_ILLEGAL_OPERATION. */
#define FIELD_GUARDED "guarded"
#define FIELD_CLUSTER "clusterName" /* In both. Each cluster has a table of its own. */
#define FIELD_TABLE_ID "tableId"    /* New at each start of a nameserver. */
#define FIELD_SEQUENCE "sequence"
#define FIELD_WAITS "waits"
#define FIELD_MORE "more"
#define FETCH_HOLD_MS 10000
#define OFFER_HOLD_MS 1000
