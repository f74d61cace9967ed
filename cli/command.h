/* cli/command.h: a command is a row. The row drives dispatch, option parsing and help text. */
#pragma once

#include "cli/shared/options.h"

enum exit_code {
    EXIT_OK = 0,
    EXIT_FAILED = 1,
    EXIT_USAGE = 2,       /* The command line is wrong. */
    EXIT_UNREACHABLE = 3, /* A nameserver or node did not answer, so trying again may help. */
    EXIT_NOT_FOUND = 4,   /* A search ran, and found nothing. */
};

struct command {
    const char *name;      /* One word, or two as in "topic create". */
    const char *arguments; /* For the usage line, such as "TOPIC [FILE]". May be NULL. */
    const char *summary;   /* One line, without a full stop. */
    const char *details;   /* Optional lines for the help, each ending in a newline. */
    const char *examples;  /* Likewise. */
    size_t min_arguments;
    size_t max_arguments;
    const struct option_row *options; /* May be NULL. */
    size_t options_size;              /* Of the struct that the rows point into. */
    bool local;                       /* It calls no server, or its settings say how to. */
    /* Unless it returns EXIT_OK, main prints err, if that has a text. */
    enum exit_code (*run)(const void *options, struct arguments arguments, struct error *err);
};

/* Its own rows and then those for calling a server, for the caller to free. */
struct option_row *command_options(const struct command *command);

/* EXIT_UNREACHABLE for an error of the network, else EXIT_FAILED. */
enum exit_code exit_code_of(const struct error *err);

/* Runs the command that argv names, or prints help. The list ends with NULL. */
enum exit_code command_dispatch(const struct command *const *commands, int argc, char **argv);
