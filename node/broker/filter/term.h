/* node/broker/filter/term.h: the tree that the parser makes and the evaluator walks. */
#pragma once

#include "common/table.h"
#include "node/broker/filter/lexer.h"
#include "node/broker/filter/sql.h"
#include "node/broker/filter/value.h"

enum term_kind {
    TERM_CONSTANT,
    TERM_PROPERTY,
    TERM_NEGATE,
    /* The rest give a truth. */
    TERM_NOT,
    TERM_AND,
    TERM_OR,
    TERM_EQUAL,
    TERM_LESS,
    TERM_LESS_OR_EQUAL,
    TERM_GREATER,
    TERM_GREATER_OR_EQUAL,
    TERM_BETWEEN,
    TERM_IN,
    TERM_CONTAINS,
    TERM_STARTS_WITH,
    TERM_ENDS_WITH,
};

struct term {
    enum term_kind kind;
    bool negated;          /* As in NOT IN and <>. */
    struct term *operands; /* AND and OR have any number, so a long chain is not deep. */
    struct term *next;     /* Among its parent's operands. */
    struct sql_value constant;
    size_t slot;          /* A property's number within the filter. */
    struct table choices; /* For IN. */

    /* For the parser. */
    struct token start;
    int depth;
    struct term *made_before;
};

struct sql_filter {
    struct term *root;
    struct term *made_last;
    struct table properties; /* From name to the first term that reads it. */
    uint8_t *strings;        /* The unquoted texts, one after another. */
};
