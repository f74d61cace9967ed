/* node/broker/filter/value.h: what the parts of a filter evaluate to. */
#pragma once

#include "common/bytes.h"

enum value_type {
    VALUE_NULL, /* A missing property, or an unknown truth. */
    VALUE_BOOL,
    VALUE_INTEGER,
    VALUE_REAL,
    VALUE_TEXT,
};

struct sql_value {
    enum value_type type;
    union {
        bool truth;
        int64_t integer;
        double real;
        struct bytes text;
    };
};

#define SQL_NULL ((struct sql_value){.type = VALUE_NULL})

static inline struct sql_value sql_bool(bool truth)
{
    return (struct sql_value){.type = VALUE_BOOL, .truth = truth};
}

static inline bool sql_is_number(struct sql_value value)
{
    return value.type == VALUE_INTEGER || value.type == VALUE_REAL;
}

/* The length of the unsigned decimal number that the text starts with, or 0. */
size_t number_size(struct bytes text);
/* A number stays itself, a text is read as one, and all else is null. */
struct sql_value sql_to_number(struct sql_value value);
/* Below, at or above 0, for two numbers. */
int sql_compare_numbers(struct sql_value a, struct sql_value b);
