/* The words that the shells' completion scripts offer, from the tables of commands. */
#include "cli/describe/describe.h"
#include "common/memory.h"

static void offer(const char *dashes, struct bytes word, const char *typed)
{
    char candidate[128];
    snprintf(candidate, sizeof candidate, "%s%.*s", dashes, BYTES_ARG(word));
    if (bytes_start_with(bytes_of(candidate), bytes_of(typed)))
        puts(candidate);
}

static void offer_options(const struct command *command, const char *typed)
{
    struct option_row *rows = command_options(command);
    for (const struct option_row *row = rows; row->name; row++)
        offer("--", bytes_of(row->name), typed);
    offer("--", BYTES("help"), typed);
    free(rows);
}

/* Takes the words from the front of the name. False if one differs. */
static bool skip_words(struct bytes *name, char *const *words, size_t count)
{
    struct bytes word;
    for (size_t i = 0; i < count && bytes_split(name, ' ', &word); i++)
        if (!bytes_equal(word, bytes_of(words[i])))
            return false;
    return true;
}

void print_completions(const struct command *const *commands, struct arguments words)
{
    if (words.count > 1 && strcmp(words.items[0], "help") == 0)
        words = (struct arguments){words.items + 1, words.count - 1};
    const char *typed = words.items[words.count - 1];
    if (words.count == 1 && *typed == '-') {
        offer("--", BYTES("help"), typed);
        offer("--", BYTES("version"), typed);
    }
    struct bytes next, offered = NO_BYTES;
    for (; *commands; commands++) {
        struct bytes rest = bytes_of((*commands)->name);
        if (!skip_words(&rest, words.items, words.count - 1))
            continue;
        if (bytes_split(&rest, ' ', &next)) {
            if (!bytes_equal(next, offered))
                offer("", next, typed);
            offered = next;
        } else if (*typed == '-') {
            offer_options(*commands, typed);
        }
    }
}
