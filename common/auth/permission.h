/* common/auth/permission.h: who may make a kind of request, on any port, and whether it is an
 * administrative change, which is audited. */
#pragma once

enum permission {
    NEEDS_UNSTATED, /* A row that leaves it out: access control refuses everyone. */
    /* For these two, the operation authorizes each topic and group that it uses. */
    NEEDS_PUB,
    NEEDS_SUB,
    NEEDS_ACCOUNT, /* Any known client. */

    /* These two are audited. */
    NEEDS_ADMIN, /* A change: for an admin, or by Update on the cluster. */
    NEEDS_RIGHT, /* A change of topics or groups, which the operation authorizes one by one. */

    NEEDS_ADMIN_READ, /* Changes nothing: for an admin, or by Get on the cluster. */
    NEEDS_MEMBER,     /* The servers' own traffic: for an admin only. */
};
