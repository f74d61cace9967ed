/* cli/messages/json_input.h: reads a message back from the object that consume --json prints. */
#pragma once

#include "cli/messages/sender.h"

/* Holds the bytes of the message that was read last. A zeroed one is ready. */
struct json_input {
    const struct json *object;
    struct buffer body;
    struct buffer properties;
};

/* Fills in the message. Properties that it already has outrank the line's. */
bool json_input_read(struct json_input *input, struct bytes line, struct outgoing_message *message,
                     struct error *err);
void json_input_free(struct json_input *input);
