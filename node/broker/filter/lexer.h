/* node/broker/filter/lexer.h: the words of a filter. */
#pragma once

#include "common/bytes.h"
#include "common/error.h"

enum token_kind {
    TOKEN_END,
    TOKEN_NAME,
    TOKEN_KEYWORD,
    TOKEN_SYMBOL,
    TOKEN_NUMBER,
    TOKEN_STRING, /* With its quotes. */
};

struct token {
    enum token_kind kind;
    struct bytes text;
};

/* Replaces the token with the one after it. The first follows an empty one at source.data. */
bool token_advance(struct bytes source, struct token *token, struct error *err);
/* Whether it is this keyword, in any case, or this symbol. */
bool token_is(struct token token, const char *word);
/* Puts the token's line and column in front of the error, and returns false. */
bool token_blame(struct bytes source, struct token token, struct error *err);
