#include "common/settings/value.h"

#include <inttypes.h>

#include "common/memory.h"
#include "common/settings/properties.h"

static const char *const booleans[] = {"false", "true", NULL};

struct bytes setting_clean(struct bytes text)
{
    text = properties_file_trim(text);
    while (text.size && text.data[text.size - 1] == ';')
        text = properties_file_trim((struct bytes){text.data, text.size - 1});
    return text;
}

static bool parse_int(const struct setting *row, struct bytes text, int64_t *slot,
                      struct error *err)
{
    int64_t number;
    if (!bytes_to_int(text, &number) || number < row->min || number > row->max) {
        if (row->max == INT64_MAX)
            return error_set(err, "expected a whole number, %" PRId64 " or more", row->min);
        return error_set(err, "expected a whole number from %" PRId64 " to %" PRId64, row->min,
                         row->max);
    }
    if (slot)
        *slot = number;
    return true;
}

static bool parse_choice(const char *const *choices, struct bytes text, int *slot,
                         struct error *err)
{
    for (int i = 0; choices[i]; i++) {
        if (bytes_equal_ignoring_case(text, bytes_of(choices[i]))) {
            if (slot)
                *slot = i;
            return true;
        }
    }
    error_set(err, "expected %s", choices[0]);
    for (int i = 1; choices[i]; i++)
        error_set(err, "%s%s%s", err->text, choices[i + 1] ? ", " : " or ", choices[i]);
    return false;
}

static bool parse_bool(struct bytes text, bool *slot, struct error *err)
{
    int index = 0;
    if (!parse_choice(booleans, text, &index, err))
        return false;
    if (slot)
        *slot = index;
    return true;
}

static bool parse_text(const struct setting *row, struct bytes text, char **slot, struct error *err)
{
    char *copy = bytes_duplicate(text);
    bool ok = text.size == 0 || !row->check || row->check(copy, err);
    if (ok && slot) {
        free(*slot);
        *slot = copy;
    } else {
        free(copy);
    }
    return ok;
}

static bool parse_by_type(const struct setting *row, struct bytes text, void *slot,
                          struct error *err)
{
    switch (row->type) {
    case SETTING_INT:
        return parse_int(row, text, slot, err);
    case SETTING_BOOL:
        return parse_bool(text, slot, err);
    case SETTING_CHOICE:
        return parse_choice(row->choices, text, slot, err);
    case SETTING_TEXT:
        break;
    }
    return parse_text(row, text, slot, err);
}

bool setting_parse(const struct setting *row, struct bytes text, void *values, struct error *err)
{
    if (text.size == 0)
        text = bytes_of(row->fallback);
    if (parse_by_type(row, text, values ? (char *)values + row->offset : NULL, err))
        return true;
    if (row->flags & SETTING_SECRET)
        return error_context(err, "%s", row->key);
    if (text.size && memchr(text.data, '#', text.size))
        error_hint(err, "a comment needs a line of its own");
    text.size = MIN_OF(text.size, 100);
    return error_context(err, "%s cannot be \"%.*s\"", row->key, BYTES_ARG(text));
}

void setting_dump(const struct setting *row, const void *values, struct buffer *out)
{
    const void *slot = (const char *)values + row->offset;
    char digits[DECIMAL_MAX_BYTES + 1] = {0};
    const char *text = digits;
    if (row->type == SETTING_INT)
        format_decimal(digits, *(const int64_t *)slot);
    else if (row->type == SETTING_BOOL)
        text = booleans[*(const bool *)slot];
    else if (row->type == SETTING_CHOICE)
        text = row->choices[*(const int *)slot];
    else
        text = *(char *const *)slot;
    properties_file_add(out, row->key, bytes_of(text));
}
