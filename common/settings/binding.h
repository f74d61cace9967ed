/* common/settings/binding.h: what the files behind settings.h share. Internal to them. */
#pragma once

#include "common/settings.h"

#define MAX_REFUSAL_TABLES 8

struct binding {
    const struct setting *row;
    void *values; /* NULL where values are only checked. */
    bool given;
    size_t file_line; /* Where the file being read has set it, or 0. */
    char *loaded;     /* The text that settings_load found, or NULL. */
    enum setting_source loaded_from;
    enum setting_source source; /* Of the value in force. */
};

struct settings {
    struct binding *bindings;
    size_t count;
    const struct refused_setting *refusals[MAX_REFUSAL_TABLES];
    size_t refusal_count;

    /* What settings_load was given, borrowed for a reload. */
    const char *path;
    char *const *overrides;
    size_t override_count;
    enum setting_source loading; /* SOURCE_DEFAULT outside settings_load. */
};
