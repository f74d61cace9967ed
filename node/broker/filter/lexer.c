#include "node/broker/filter/lexer.h"

#include <ctype.h>

#include "node/broker/filter/value.h"

static const char *const keywords[] = {"AND",   "BETWEEN", "CONTAINS",   "ENDSWITH",
                                       "FALSE", "IN",      "IS",         "NOT",
                                       "NULL",  "OR",      "STARTSWITH", "TRUE"};
/* Longest first. */
static const char *const symbols[] = {"<>", "<=", ">=", "<", ">", "=", "(", ")", ",", "+", "-"};

bool token_is(struct token token, const char *word)
{
    return (token.kind == TOKEN_KEYWORD || token.kind == TOKEN_SYMBOL) &&
           bytes_equal_ignoring_case(token.text, bytes_of(word));
}

bool token_blame(struct bytes source, struct token token, struct error *err)
{
    int line = 1, column = 1;
    for (const uint8_t *at = source.data; at != token.text.data; at++) {
        bool starts_character = (*at & 0xC0) != 0x80;
        line += *at == '\n';
        column = *at == '\n' ? 1 : column + starts_character;
    }
    return error_context(err, "line %d, column %d", line, column);
}

/* Leaves *rest at the start of a comment that never ends. */
static bool skip_blanks(struct bytes *rest, struct error *err)
{
    while (rest->size) {
        size_t size = 0;
        if (isspace(rest->data[0])) {
            size = 1;
        } else if (bytes_start_with(*rest, BYTES("--"))) {
            while (size < rest->size && rest->data[size] != '\n' && rest->data[size] != '\r')
                size++;
        } else if (bytes_start_with(*rest, BYTES("/*"))) {
            const uint8_t *end = memmem(rest->data + 2, rest->size - 2, "*/", 2);
            if (!end)
                return error_set(err, "this comment has no end");
            size = (size_t)(end + 2 - rest->data);
        } else {
            break;
        }
        *rest = bytes_after(*rest, size);
    }
    return true;
}

static size_t word_size(struct bytes text)
{
    size_t size = 0;
    while (size < text.size &&
           (isalnum(text.data[size]) || text.data[size] == '_' || text.data[size] == '$'))
        size++;
    return size;
}

static void read_word(struct bytes rest, struct token *token)
{
    *token = (struct token){TOKEN_NAME, {rest.data, word_size(rest)}};
    for (size_t i = 0; i < COUNT_OF(keywords); i++)
        if (bytes_equal_ignoring_case(token->text, bytes_of(keywords[i])))
            token->kind = TOKEN_KEYWORD;
}

static bool read_string(struct bytes rest, struct token *token, struct error *err)
{
    for (size_t i = 1; i < rest.size; i++) {
        if (rest.data[i] != '\'')
            continue;
        i++;
        if (i == rest.size || rest.data[i] != '\'') {
            *token = (struct token){TOKEN_STRING, {rest.data, i}};
            return true;
        }
    }
    return error_set(err, "this string has no closing quote");
}

static bool read_symbol(struct bytes rest, struct token *token, struct error *err)
{
    for (size_t i = 0; i < COUNT_OF(symbols); i++) {
        if (bytes_start_with(rest, bytes_of(symbols[i]))) {
            *token = (struct token){TOKEN_SYMBOL, {rest.data, strlen(symbols[i])}};
            return true;
        }
    }
    uint8_t first = rest.data[0];
    if (first == '!')
        return error_set(err, "unexpected '!'; write <> or NOT");
    if (first == '"')
        return error_set(err, "strings take single quotes");
    if (first == '&' || first == '|')
        return error_set(err, "unexpected '%c'; write AND or OR", first);
    if (isgraph(first))
        return error_set(err, "unexpected '%c'", first);
    return error_set(err, "unexpected byte 0x%02X; only strings may hold more than ASCII", first);
}

static bool read_token(struct bytes rest, struct token *token, struct error *err)
{
    size_t size = number_size(rest);
    if (size) {
        size += size < rest.size && toupper(rest.data[size]) == 'L';
        *token = (struct token){TOKEN_NUMBER, {rest.data, size}};
        return true;
    }
    if (word_size(rest)) {
        read_word(rest, token);
        return true;
    }
    return rest.data[0] == '\'' ? read_string(rest, token, err) : read_symbol(rest, token, err);
}

bool token_advance(struct bytes source, struct token *token, struct error *err)
{
    struct bytes rest = bytes_after(source, (size_t)(token->text.data - source.data));
    rest = bytes_after(rest, token->text.size);
    bool ok = skip_blanks(&rest, err);
    *token = (struct token){TOKEN_END, {rest.data, 0}};
    return (ok && (rest.size == 0 || read_token(rest, token, err))) ||
           token_blame(source, *token, err);
}
