/* common/settings.h: settings as rows. One row drives parsing, bounds, live update and help text.
 * Each module has a struct of values and a table that describes it; a program binds several. */
#pragma once

#include "common/buffer.h"
#include "common/error.h"

enum setting_type {
    SETTING_INT,    /* int64_t, within min and max */
    SETTING_BOOL,   /* bool */
    SETTING_TEXT,   /* char *, never NULL */
    SETTING_CHOICE, /* int, an index into choices */
};

enum setting_flag {
    SETTING_LIVE = 1,   /* May change over the wire. Readers on the loop see it at once. */
    SETTING_SECRET = 2, /* Never shown. */
};

struct setting {
    const char *key; /* NULL ends a table. */
    enum setting_type type;
    size_t offset;
    const char *fallback; /* The default, as it would be written in a file. */
    const char *help;
    int64_t min;
    int64_t max;
    const char *const *choices; /* Ends with NULL. */
    unsigned flags;
    /* Optional, for text with a syntax of its own. */
    bool (*check)(const char *text, struct error *err);
};

/* A setting that we do not honour, and that would be dangerous to ignore. */
struct refused_setting {
    const char *key;      /* NULL ends a table. In any letter case; may end with "*". */
    const char *harmless; /* The values that ask for nothing, split by spaces, or NULL. */
    const char *reason;
};

struct settings;

struct settings *settings_new(void);
/* Frees the bound text values too. */
void settings_free(struct settings *settings);
/* Sets the defaults in values, which must outlive settings. */
void settings_bind(struct settings *settings, const struct setting *rows, void *values);
/* Makes it an error to set these keys, unless a row binds them. Apache's security settings and its
 * other store formats are refused from the start. */
void settings_refuse(struct settings *settings, const struct refused_setting *rows);
/* What a program does at start-up: reads the file, if path is not NULL, then the GANTRY_ variables,
 * then each "key=value". */
bool settings_load(struct settings *settings, const char *path, char *const *overrides,
                   size_t override_count, struct error *err);
/* Java properties syntax. An error names file, line and key; an unknown key is logged. */
bool settings_read_file(struct settings *settings, const char *path, struct error *err);
/* origin names the source in errors, such as "command line". An empty value means the default.
 * A key that several tables bind is set in all of them. */
bool settings_set(struct settings *settings, struct bytes key, struct bytes value,
                  const char *origin, struct error *err);
/* Properties text from the wire: every key is live and valid, or nothing changes. */
bool settings_update_live(struct settings *settings, struct bytes text, struct error *err);
/* Checks such text, and changes nothing. */
bool settings_check_live(struct settings *settings, struct bytes text, struct error *err);

enum setting_source {
    SOURCE_DEFAULT,
    SOURCE_FILE,
    SOURCE_ENVIRONMENT,
    SOURCE_COMMAND_LINE,
    SOURCE_RUNNING, /* Set over the wire, in this process only. */
    SOURCE_GROUP,   /* It outranks the file, also when that is read again. */
};
/* Sets a live key in place of what was loaded. */
bool settings_override(struct settings *settings, struct bytes key, struct bytes value,
                       enum setting_source source, struct error *err);
/* Returns a key to what was loaded. */
void settings_revert(struct settings *settings, struct bytes key);
enum setting_source settings_source(const struct settings *settings, const char *key);
/* Properties text: for each key that is not at its default, a word for its source. */
void settings_dump_sources(const struct settings *settings, struct buffer *out);
/* Whether anything but the default has set it. */
bool settings_given(const struct settings *settings, const char *key);
/* Properties text, one key=value a line, without secrets. */
void settings_dump(const struct settings *settings, struct buffer *out);
/* The bound rows, in order. NULL past the last. */
const struct setting *settings_row(const struct settings *settings, size_t index);
