/* gantry settings: every setting, from the tables that parse them. */
#include <inttypes.h>

#include "cli/commands.h"
#include "nameserver/settings.h"
#include "node/config.h"

struct settings_options {
    bool markdown;
};

static const struct option_row rows[] = {
    {"markdown", 0, OPTION_FLAG, offsetof(struct settings_options, markdown), NULL,
     "Print the tables of docs/settings.md"},
    {NULL},
};

static void describe(const struct setting *row, struct buffer *out)
{
    bool has_stop = row->help[strlen(row->help) - 1] == '.';
    buffer_printf(out, "%s%s", row->help, has_stop ? "" : ".");
    for (size_t i = 0; row->type == SETTING_CHOICE && row->choices[i]; i++)
        buffer_printf(out, "%s%s%s", i ? ", " : " One of ", row->choices[i],
                      row->choices[i + 1] ? "" : ".");
    if (row->type == SETTING_INT && row->max < INT32_MAX)
        buffer_printf(out, " From %" PRId64 " to %" PRId64 ".", row->min, row->max);
    if (row->flags & SETTING_LIVE)
        buffer_printf(out, " Live.");
}

static void print_row(const struct setting *row, bool markdown)
{
    struct buffer meaning = {0};
    describe(row, &meaning);
    const char *tick = *row->fallback ? "`" : "";
    if (markdown)
        printf("| `%s` | %s%s%s | %.*s |\n", row->key, tick, row->fallback, tick,
               BYTES_ARG(buffer_bytes(&meaning)));
    else
        printf("# %.*s\n%s=%s\n", BYTES_ARG(buffer_bytes(&meaning)), row->key, row->fallback);
    buffer_free(&meaning);
}

static bool mentions(const char *text, struct arguments words)
{
    return words.count == 0 || strcasestr(text, words.items[0]);
}

static size_t print_table(const char *title, const struct settings *table, bool markdown,
                          struct arguments words)
{
    size_t shown = 0;
    const struct setting *row = NULL;
    for (size_t i = 0; (row = settings_row(table, i)); i++) {
        if (!mentions(row->key, words) && !mentions(row->help, words))
            continue;
        if (shown++ == 0)
            printf("\n## %s\n\n%s", title,
                   markdown ? "| Key | Default | Meaning |\n|---|---|---|\n" : "");
        print_row(row, markdown);
    }
    return shown;
}

static enum exit_code run(const void *values, struct arguments words, struct error *err)
{
    const struct settings_options *options = values;
    struct node_config node;
    node_config_init(&node);
    size_t shown = print_table("Node", node.table, options->markdown, words);
    node_config_free(&node);

    struct nameserver_settings nameserver = {0};
    struct settings *table = settings_new();
    nameserver_settings_bind(table, &nameserver);
    shown += print_table("Nameserver", table, options->markdown, words);
    settings_free(table);
    if (shown)
        return EXIT_OK;
    error_set(err, "no setting mentions \"%s\"", words.items[0]);
    return EXIT_FAILED;
}

const struct command settings_command = {
    .name = "settings",
    .arguments = "[WORD]",
    .summary = "List the settings with their defaults, or those that mention a word",
    .examples = "gantry settings flush\n",
    .max_arguments = 1,
    .options = rows,
    .options_size = sizeof(struct settings_options),
    .local = true,
    .run = run,
};
