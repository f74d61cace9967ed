/* common/auth/permission.h: who may make a kind of request, on any port. */
#pragma once

enum permission {
    NEEDS_UNSTATED, /* A row that leaves it out: access control refuses everyone. */
    /* For these two, the operation authorizes each topic and group that it uses. */
    NEEDS_PUB,
    NEEDS_SUB,
    NEEDS_ACCOUNT, /* Any known client. */
    NEEDS_ADMIN,
};
