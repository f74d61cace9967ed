/* common/remoting/quota_requests.h: what our tools and nodes say of quotas, beyond Apache's
 * protocol. The documents are those of common/quota.h. */
#pragma once

/* The body is a change to one quota. One that is left without limits is deleted. */
#define REQ_CHANGE_QUOTA 9460
/* Answers {"quotas": [...]}, by kind and name. */
#define REQ_LIST_QUOTAS 9461

/* "true" in the refusal of a send that a quota has held up. Nothing was stored. */
#define FIELD_OVER_QUOTA "gantryOverQuota"
