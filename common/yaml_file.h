/* common/yaml_file.h: reads a YAML file with libyaml, within bounds. Errors start with the line. */
#pragma once

#include <yaml.h>

#include "common/bytes.h"
#include "common/error.h"

/* Checks the syntax of the whole text, and then hands over each document that is not empty. */
bool yaml_file_read(struct bytes text,
                    bool (*read)(void *arg, yaml_document_t *document, struct error *err),
                    void *arg, struct error *err);
/* NO_BYTES for NULL, a list or a map. Unquoted text is trimmed of invisible blanks too. */
struct bytes yaml_file_scalar(const yaml_node_t *node);
/* True for NULL too. */
bool yaml_file_is_null(const yaml_node_t *node);
/* Puts the node's line in front of the error, and returns false. */
bool yaml_file_blame(const yaml_node_t *node, struct error *err);
