#include "cli/command.h"

#include <errno.h>
#include <stdio.h>

#include "cli/shared/connecting.h"
#include "cli/shared/text_table.h"
#include "common/auth/access.h"
#include "common/buffer.h"
#include "common/memory.h"

enum exit_code exit_code_of(const struct error *err)
{
    switch (err->system_code) {
    case CAUSE_GROUP_MISSING:
    case ECONNREFUSED:
    case ECONNRESET:
    case EHOSTUNREACH:
    case ENETUNREACH:
    case ETIMEDOUT:
        return EXIT_UNREACHABLE;
    default:
        return EXIT_FAILED;
    }
}

/* Where the connecting_options follow a command's own. */
static size_t connecting_offset(const struct command *command)
{
    size_t unit = _Alignof(struct connecting_options);
    return (command->options_size + unit - 1) / unit * unit;
}

static void add_rows(struct buffer *all, const struct option_row *rows, size_t offset)
{
    for (; rows && rows->name; rows++) {
        struct option_row row = *rows;
        row.offset += offset;
        buffer_add(all, (struct bytes){(const uint8_t *)&row, sizeof row});
    }
}

struct option_row *command_options(const struct command *command)
{
    static const struct option_row end;
    struct buffer all = {0};
    add_rows(&all, command->options, 0);
    add_rows(&all, command->local ? NULL : connecting_rows, connecting_offset(command));
    buffer_add(&all, (struct bytes){(const uint8_t *)&end, sizeof end});
    return (struct option_row *)all.data;
}

static bool asks_for_help(const char *word)
{
    return strcmp(word, "help") == 0 || strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0;
}

static bool starts_with_word(const char *name, const char *word)
{
    size_t size = strcspn(name, " ");
    return strlen(word) == size && strncmp(name, word, size) == 0;
}

/* How many of the words make up the command's name, or 0. */
static int words_naming(const struct command *command, int count, char **words)
{
    if (!starts_with_word(command->name, words[0]))
        return 0;
    const char *second = strchr(command->name, ' ');
    if (!second)
        return 1;
    return count > 1 && strcmp(second + 1, words[1]) == 0 ? 2 : 0;
}

/* Lists the commands that start with the word, or all for NULL. */
static void print_commands(FILE *out, const struct command *const *commands, const char *word)
{
    struct text_table table = {0};
    fprintf(out, "Usage: gantry COMMAND [OPTIONS]\n\nCommands:\n");
    for (; *commands; commands++)
        if (!word || starts_with_word((*commands)->name, word))
            text_table_row(&table, "\t%s\t%s", (*commands)->name, (*commands)->summary);
    text_table_print(&table, out);
    fprintf(out, "\n'gantry COMMAND --help' shows a command's options and examples.\n");
}

static void print_overview(FILE *out, const struct command *const *commands)
{
    fprintf(out, "GantryMQ, a replicated message broker for Apache RocketMQ's clients.\n\n");
    print_commands(out, commands, NULL);
    fprintf(out, "'gantry --version' shows the version. To try it out, run 'gantry cluster'.\n");
}

static void print_help(const struct command *command)
{
    printf("%s.\n\nUsage: gantry %s [OPTIONS]%s%s\n", command->summary, command->name,
           command->arguments ? " " : "", command->arguments ? command->arguments : "");
    if (command->details)
        printf("\n%s", command->details);
    printf("\nOptions:\n");
    struct option_row *rows = command_options(command);
    options_print(rows, stdout);
    free(rows);
    if (!command->examples)
        return;
    printf("\nExamples:\n");
    struct bytes rest = bytes_of(command->examples), line;
    while (bytes_split(&rest, '\n', &line))
        printf("  %.*s\n", BYTES_ARG(line));
}

static bool check_count(const struct command *command, struct arguments given, struct error *err)
{
    if (given.count < command->min_arguments)
        return error_set(err, "expected %s", command->arguments);
    if (given.count > command->max_arguments)
        return error_set(err, "unexpected argument '%s'", given.items[command->max_arguments]);
    return true;
}

/* argv[0] is the last word of the command's name. */
static enum exit_code run_command(const struct command *command, int argc, char **argv)
{
    struct error err = {0};
    struct arguments arguments = {0};
    uint8_t *options =
        allocate_zeroed(1, connecting_offset(command) + sizeof(struct connecting_options));
    const void *connecting = options + connecting_offset(command);
    struct option_row *rows = command_options(command);
    enum exit_code code = EXIT_USAGE;

    enum parse_result parsed = options_parse(rows, options, argc, argv, &arguments, &err);
    if (parsed == PARSE_HELP) {
        print_help(command);
        code = EXIT_OK;
    } else if (parsed == PARSE_OK && check_count(command, arguments, &err) &&
               (command->local || connecting_apply(connecting, &err))) {
        code = command->run(options, arguments, &err);
    }
    connecting_end();
    free(rows);
    free(options);

    if (fflush(stdout) != 0 && errno != EPIPE && code == EXIT_OK) {
        error_from_errno(&err, errno, "cannot write the output");
        code = EXIT_FAILED;
    }
    if (code != EXIT_OK && strstr(err.text, UNSIGNED_REFUSAL))
        error_hint(&err, "set GANTRY_ACCESS_KEY and GANTRY_SECRET_KEY");
    if (code != EXIT_OK && err.text[0])
        print_problem("gantry %s: %s", command->name, err.text);
    if (code == EXIT_USAGE)
        fprintf(stderr, "See 'gantry %s --help'.\n", command->name);
    return code;
}

/* For words that name no command, or only the first half of some. */
static enum exit_code explain_choices(const struct command *const *commands, int count,
                                      char **words, bool help)
{
    bool known = false;
    for (const struct command *const *row = commands; *row; row++)
        known |= starts_with_word((*row)->name, words[0]);

    if (known && (count == 1 ? help : asks_for_help(words[1]))) {
        print_commands(stdout, commands, words[0]);
        return EXIT_OK;
    }
    if (!known)
        print_problem("gantry: unknown command '%s'", words[0]);
    else if (count > 1)
        print_problem("gantry: unknown command '%s %s'", words[0], words[1]);
    print_commands(stderr, commands, known ? words[0] : NULL);
    return EXIT_USAGE;
}

enum exit_code command_dispatch(const struct command *const *commands, int argc, char **argv)
{
    bool help = argc > 1 && asks_for_help(argv[1]);
    int count = argc - 1 - help;
    char **words = argv + 1 + help;

    if (count <= 0) {
        print_overview(help ? stdout : stderr, commands);
        return help ? EXIT_OK : EXIT_USAGE;
    }
    if (strcmp(words[0], "--version") == 0 || strcmp(words[0], "version") == 0) {
        printf("gantry %s\n", GANTRY_VERSION);
        return EXIT_OK;
    }
    for (const struct command *const *row = commands; *row; row++) {
        int used = words_naming(*row, count, words);
        if (used && !help)
            return run_command(*row, count - used + 1, words + used - 1);
        if (used) {
            print_help(*row);
            return EXIT_OK;
        }
    }
    return explain_choices(commands, count, words, help);
}
