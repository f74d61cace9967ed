/* ha/repair/request.h: the request for good records, on the client port. Its answer has the field
 * offset, and the records as its body. RES_QUERY_NOT_FOUND means that the node has none to give. */
#pragma once

#include "common/remoting/frame.h"
#include "store/repair/disk_repair.h"

#define REQ_REPLICA_RECORDS 9110

void records_request_encode(const struct disk_repair_request *request, const char *broker_name,
                            struct fields *fields);
/* Gives the group's name. The reader keeps any problem. */
struct bytes records_request_decode(struct field_reader *reader,
                                    struct disk_repair_request *request);
