#include "common/yaml_file.h"

#include "common/settings/properties.h"
#include "common/unicode.h"

/* libyaml takes time by the square of the depth. */
#define MAX_DEPTH 16

struct bytes yaml_file_scalar(const yaml_node_t *node)
{
    if (!node || node->type != YAML_SCALAR_NODE)
        return NO_BYTES;
    struct bytes text = {node->data.scalar.value, node->data.scalar.length};
    return node->data.scalar.style == YAML_PLAIN_SCALAR_STYLE ? properties_file_trim(text) : text;
}

bool yaml_file_is_null(const yaml_node_t *node)
{
    if (!node)
        return true;
    struct bytes text = yaml_file_scalar(node);
    return node->type == YAML_SCALAR_NODE && node->data.scalar.style == YAML_PLAIN_SCALAR_STYLE &&
           (text.size == 0 || bytes_equal(text, BYTES("~")) ||
            bytes_equal_ignoring_case(text, BYTES("null")));
}

bool yaml_file_blame(const yaml_node_t *node, struct error *err)
{
    return error_context(err, "line %zu", node->start_mark.line + 1);
}

static bool report_syntax(const yaml_parser_t *parser, struct bytes text, struct error *err)
{
    if (parser->error != YAML_READER_ERROR)
        return error_set(err, "line %zu: not valid YAML: %s", parser->problem_mark.line + 1,
                         parser->problem ? parser->problem : "out of memory");
    size_t line = 1;
    for (size_t i = 0; i < MIN_OF(parser->problem_offset, text.size); i++)
        line += text.data[i] == '\n';
    return error_set(err, "line %zu: byte %zu: %s; save the file as UTF-8", line,
                     parser->problem_offset + 1, parser->problem);
}

static void begin_parsing(yaml_parser_t *parser, struct bytes text)
{
    INVARIANT(yaml_parser_initialize(parser));
    yaml_parser_set_input_string(parser, text.data ? text.data : (const uint8_t *)"", text.size);
}

static bool check_syntax(struct bytes text, struct error *err)
{
    yaml_parser_t parser;
    begin_parsing(&parser, text);
    bool ok = true;
    int depth = 0;
    for (yaml_event_type_t type = YAML_NO_EVENT; ok && type != YAML_STREAM_END_EVENT;) {
        yaml_event_t event;
        if (!yaml_parser_parse(&parser, &event)) {
            ok = report_syntax(&parser, text, err);
            break;
        }
        type = event.type;
        depth += type == YAML_SEQUENCE_START_EVENT || type == YAML_MAPPING_START_EVENT;
        depth -= type == YAML_SEQUENCE_END_EVENT || type == YAML_MAPPING_END_EVENT;
        if (depth > MAX_DEPTH)
            ok = error_set(err, "line %zu: nested more than %d deep", event.start_mark.line + 1,
                           MAX_DEPTH);
        yaml_event_delete(&event);
    }
    yaml_parser_delete(&parser);
    return ok;
}

bool yaml_file_read(struct bytes text,
                    bool (*read)(void *arg, yaml_document_t *document, struct error *err),
                    void *arg, struct error *err)
{
    text = utf8_skip_bom(text);
    if (!check_syntax(text, err))
        return false;
    yaml_parser_t parser;
    begin_parsing(&parser, text);
    bool ok = true;
    for (bool more = true; ok && more;) {
        yaml_document_t document;
        if (!yaml_parser_load(&parser, &document)) {
            ok = report_syntax(&parser, text, err);
            break;
        }
        const yaml_node_t *root = yaml_document_get_root_node(&document);
        more = root != NULL;
        ok = yaml_file_is_null(root) || read(arg, &document, err);
        yaml_document_delete(&document);
    }
    yaml_parser_delete(&parser);
    return ok;
}
