#include "common/json.h"
#include "common/memory.h"
#include "common/unicode.h"

#define FIRST_BLOCK_VALUES 32
#define LARGEST_BLOCK_VALUES 4096

struct json_block {
    struct json_block *older;
    size_t used;
    size_t capacity;
    struct json values[];
};

struct document {
    struct json root;
    struct json_block *blocks;
    struct buffer text; /* Sized once, so that values can point into it. */
};

struct parser {
    struct document *document;
    struct bytes rest;
    size_t values_left;
    const char *problem;
};

static bool fail(struct parser *parser, const char *problem)
{
    parser->problem = parser->rest.size ? problem : "the text ends too soon";
    return false;
}

static struct json *new_value(struct parser *parser)
{
    struct json_block *block = parser->document->blocks;
    if (!block || block->used == block->capacity) {
        size_t capacity =
            block ? MIN_OF(block->capacity * 2, LARGEST_BLOCK_VALUES) : FIRST_BLOCK_VALUES;
        struct json_block *fresh =
            allocate_zeroed(1, sizeof *fresh + capacity * sizeof(struct json));
        fresh->older = block;
        fresh->capacity = capacity;
        parser->document->blocks = block = fresh;
    }
    return &block->values[block->used++];
}

/* The next byte, or -1 at the end. */
static int peek(const struct parser *parser)
{
    return parser->rest.size ? parser->rest.data[0] : -1;
}

static void advance(struct parser *parser, size_t count)
{
    parser->rest = bytes_after(parser->rest, count);
}

static void skip_space(struct parser *parser)
{
    for (int c; (c = peek(parser)) == ' ' || c == '\n' || c == '\r' || c == '\t';)
        advance(parser, 1);
}

static bool take(struct parser *parser, char wanted)
{
    if (peek(parser) != wanted)
        return false;
    advance(parser, 1);
    return true;
}

static bool take_token(struct parser *parser, char wanted)
{
    skip_space(parser);
    return take(parser, wanted);
}

static bool take_digits(struct parser *parser)
{
    size_t before = parser->rest.size;
    while (peek(parser) >= '0' && peek(parser) <= '9')
        advance(parser, 1);
    return parser->rest.size < before;
}

static bool take_word(struct parser *parser, struct bytes word)
{
    if (!bytes_start_with(parser->rest, word))
        return false;
    advance(parser, word.size);
    return true;
}

static bool take_number(struct parser *parser)
{
    take(parser, '-');
    if (!take_digits(parser) || (take(parser, '.') && !take_digits(parser)))
        return false;
    if (!take(parser, 'e') && !take(parser, 'E'))
        return true;
    if (!take(parser, '+'))
        take(parser, '-');
    return take_digits(parser);
}

static bool read_escape(struct parser *parser, struct buffer *text)
{
    static const char letters[] = "\"\\/bfnrt";
    static const char meanings[] = "\"\\/\b\f\n\r\t";
    if (utf8_add_escape(text, &parser->rest))
        return true;
    advance(parser, 1);
    const char *found = peek(parser) > 0 ? strchr(letters, peek(parser)) : NULL;
    if (!found)
        return fail(parser, "bad escape");
    buffer_add_byte(text, (uint8_t)meanings[found - letters]);
    advance(parser, 1);
    return true;
}

static bool read_string(struct parser *parser, struct buffer *text)
{
    for (;;) {
        struct bytes rest = parser->rest;
        size_t plain = 0;
        while (plain < rest.size && rest.data[plain] != '"' && rest.data[plain] != '\\')
            plain++;
        buffer_add(text, (struct bytes){rest.data, plain});
        advance(parser, plain);
        if (take(parser, '"'))
            return true;
        if (parser->rest.size == 0)
            return fail(parser, "unended string");
        if (!read_escape(parser, text))
            return false;
    }
}

static bool read_scalar(struct parser *parser, struct json *value)
{
    struct buffer *text = &parser->document->text;
    size_t start = text->size;
    struct bytes from = parser->rest;
    if (take(parser, '"'))
        value->type = JSON_STRING;
    else if (take_word(parser, BYTES("true")) || take_word(parser, BYTES("false")))
        value->type = JSON_BOOL;
    else if (take_word(parser, BYTES("null")))
        value->type = JSON_NULL;
    else if (take_number(parser))
        value->type = JSON_NUMBER;
    else
        return fail(parser, "expected a value");

    if (value->type != JSON_STRING)
        buffer_add(text, (struct bytes){from.data, from.size - parser->rest.size});
    else if (!read_string(parser, text))
        return false;
    value->text = (struct bytes){text->data + start, text->size - start};
    buffer_add_byte(text, '\0');
    return true;
}

static bool read_value(struct parser *parser, struct json *value, int depth);

static bool read_key(struct parser *parser, struct json *member, int depth)
{
    struct json *key = new_value(parser);
    member->key = key;
    return read_value(parser, key, depth) &&
           (take_token(parser, ':') || fail(parser, "expected a colon"));
}

static bool read_children(struct parser *parser, struct json *parent, char closer, int depth)
{
    if (depth > JSON_MAX_DEPTH)
        return fail(parser, "nested too deeply");
    if (take_token(parser, closer))
        return true;
    const struct json **link = &parent->first;
    do {
        struct json *child = new_value(parser);
        *link = child;
        link = &child->next;
        if (parent->type == JSON_OBJECT && !read_key(parser, child, depth))
            return false;
        if (!read_value(parser, child, depth))
            return false;
    } while (take_token(parser, ','));
    return take(parser, closer) || fail(parser, "expected a comma or a closing bracket");
}

static bool read_value(struct parser *parser, struct json *value, int depth)
{
    if (parser->values_left-- == 0)
        return fail(parser, "too many values");
    if (take_token(parser, '{')) {
        value->type = JSON_OBJECT;
        return read_children(parser, value, '}', depth + 1);
    }
    if (take(parser, '[')) {
        value->type = JSON_ARRAY;
        return read_children(parser, value, ']', depth + 1);
    }
    return read_scalar(parser, value);
}

const struct json *json_parse(struct bytes input, struct error *err)
{
    struct document *document = NEW(struct document);
    /* Unescaping never lengthens text, and each NUL has the place of a quote or a separator. */
    buffer_reserve(&document->text, input.size + 1);
    struct parser parser = {document, utf8_skip_bom(input),
                            MAX_OF(JSON_MAX_VALUES, input.size / JSON_BYTES_PER_VALUE)};
    if (read_value(&parser, &document->root, 0)) {
        skip_space(&parser);
        if (parser.rest.size == 0)
            return &document->root;
        fail(&parser, "text follows the value");
    }
    error_set(err, "bad JSON at byte %zu: %s", input.size - parser.rest.size, parser.problem);
    json_free(&document->root);
    return NULL;
}

void json_free(const struct json *root)
{
    if (!root)
        return;
    struct document *document = CONTAINER_OF(root, struct document, root);
    while (document->blocks) {
        struct json_block *block = document->blocks;
        document->blocks = block->older;
        free(block);
    }
    buffer_free(&document->text);
    free(document);
}
