/* The man page, from the tables of commands. */
#include "cli/describe/describe.h"
#include "common/memory.h"

static const char opening[] =
    ".TH GANTRY 1 \"\" \"GantryMQ " GANTRY_VERSION "\"\n"
    ".nh\n"
    ".ad l\n"
    ".SH NAME\n"
    "gantry \\- a replicated message broker for Apache RocketMQ's clients\n"
    ".SH SYNOPSIS\n"
    "\\fBgantry\\fR \\fICOMMAND\\fR [\\fIOPTIONS\\fR]\n"
    ".br\n"
    "\\fBgantry\\fR [\\fICOMMAND\\fR] \\fB\\-\\-help\\fR\n"
    ".br\n"
    "\\fBgantry \\-\\-version\\fR\n"
    ".SH DESCRIPTION\n"
    "One program runs GantryMQ's nodes and nameservers, and operates a cluster of them.\n"
    "To try it, run \\fBgantry cluster\\fR.\n"
    ".SH COMMANDS\n";

static const char closing[] =
    ".SH ENVIRONMENT\n"
    ".TP\n.B NAMESRV_ADDR\n"
    "The nameservers, as \\fIHOST\\fR:\\fIPORT\\fR joined by semicolons.\n"
    ".TP\n.BI GANTRY_ KEY\n"
    "A server's setting: GANTRY_LISTEN_PORT sets listenPort.\n"
    "\\fBgantry settings\\fR lists the keys.\n"
    ".TP\n.BR GANTRY_ACCESS_KEY \", \" GANTRY_SECRET_KEY\n"
    "The account with which a command signs its requests.\n"
    ".TP\n.B NOTIFY_SOCKET\n"
    "Where a server tells systemd that it is ready.\n"
    ".SH FILES\n"
    ".TP\n.I /etc/gantry/node.conf\nThe settings of gantry\\-node.service.\n"
    ".TP\n.I /etc/gantry/nameserver.conf\nThe settings of gantry\\-nameserver.service.\n"
    ".TP\n.I /var/lib/gantry\nTheir data.\n"
    ".TP\n.I /usr/share/gantry/examples\nSettings for one machine, and for a load balancer.\n"
    ".TP\n.I /usr/share/doc/gantry\nThe full manual.\n"
    ".SH EXIT STATUS\n"
    ".TP\n.B 0\nDone.\n"
    ".TP\n.B 1\nRefused or failed.\n"
    ".TP\n.B 2\nThe command line is wrong.\n"
    ".TP\n.B 3\nA nameserver or node did not answer, so trying again may help.\n";

/* Escaped so that it can be pasted into a shell, and no line is taken for a request. */
static void put_text(const char *text)
{
    for (const char *at = text; *at; at++) {
        if (*at == '.' && (at == text || at[-1] == '\n'))
            printf("\\&");
        const char *escape = *at == '-' ? "-" : *at == '\\' ? "e" : *at == '\'' ? "(aq" : NULL;
        if (escape)
            printf("\\%s", escape);
        else
            putchar(*at);
    }
}

static void put_between(const char *before, const char *text, const char *after)
{
    if (!text)
        return;
    printf("%s", before);
    put_text(text);
    printf("%s", after);
}

static void put_options(const struct option_row *row)
{
    for (; row->name; row++) {
        printf(".TP\n");
        if (row->letter)
            printf("\\fB\\-%c\\fR, ", row->letter);
        put_between("\\fB\\-\\-", row->name, "\\fR");
        put_between(" \\fI", row->value_name, "\\fR");
        put_between("\n", row->help, "");
        put_between(" (default: ", row->fallback, ")");
        printf("\n");
    }
}

void print_manual(const struct command *const *commands)
{
    printf("%s", opening);
    for (; *commands; commands++) {
        const struct command *command = *commands;
        put_between(".SS gantry ", command->name, "");
        put_between(" ", command->arguments, "");
        put_between("\n", command->summary, ".\n");
        put_between(".PP\n", command->details, "");
        struct option_row *rows = command_options(command);
        put_options(rows);
        free(rows);
        put_between(".PP\nExamples:\n.RS 4\n.nf\n", command->examples, ".fi\n.RE\n");
    }
    printf("%s", closing);
}
