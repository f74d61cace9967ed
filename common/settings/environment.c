#include "common/settings/environment.h"

#include <ctype.h>
#include <unistd.h>

#include "common/memory.h"
#include "common/settings/properties.h"

#define PREFIX BYTES("GANTRY_")

/* The commands' own, which a shell that also starts a server may well have exported. */
static bool is_for_commands(struct bytes name)
{
    static const char *const names[] = {"GANTRY_TLS", "GANTRY_TLS_CA", "GANTRY_TLS_CERT",
                                        "GANTRY_TLS_KEY", "GANTRY_TLS_KEY_PASSWORD"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (bytes_equal(name, bytes_of(names[i])))
            return true;
    return false;
}

bool variable_next(size_t *position, struct bytes *name, struct bytes *value)
{
    while (environ && environ[*position]) {
        *value = bytes_of(environ[(*position)++]);
        if (bytes_split(value, '=', name) && bytes_start_with(*name, PREFIX) &&
            !is_for_commands(*name) && properties_file_trim(*value).size)
            return true;
    }
    return false;
}

/* 0 at the end. */
static int take_letter(struct bytes *text)
{
    while (text->size) {
        uint8_t byte = text->data[0];
        *text = bytes_after(*text, 1);
        if (isalnum(byte))
            return tolower(byte);
    }
    return 0;
}

bool variable_names(struct bytes name, struct bytes key)
{
    name = bytes_after(name, PREFIX.size);
    for (int letter; (letter = take_letter(&name)) == take_letter(&key);)
        if (!letter)
            return true;
    return false;
}

char *variable_in_camel_case(struct bytes name)
{
    char *key = allocate_zeroed(name.size, 1);
    size_t size = 0;
    for (size_t i = PREFIX.size; i < name.size; i++) {
        bool starts_word = size && name.data[i - 1] == '_';
        if (name.data[i] != '_')
            key[size++] = (char)(starts_word ? toupper(name.data[i]) : tolower(name.data[i]));
    }
    return key;
}
