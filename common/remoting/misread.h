/* common/remoting/misread.h: refusals that a stock client would take for an answer, and so lose
 * messages. Every reply passes through here, whichever gate or handler refused. */
#pragma once

#include "common/remoting/frame.h"

enum refusal_style {
    REFUSE_WITH_CODE,
    REFUSE_SILENTLY,       /* The client's timeout is the only failure that it recognizes. */
    REFUSE_WITH_NO_OFFSET, /* Success, with the offset by which the client means "unknown". */
};

enum refusal_style refusal_style_for(const struct frame *request);
/* Rewrites a refusal for its client, and leaves other responses alone. False: send nothing. */
bool refusal_restyle(enum refusal_style style, struct frame *response);
/* For a kind of request that clients send one-way. Not every client says so. */
bool request_may_be_one_way(const struct frame *request);
/* Whether a pull that its library makes looks the same as one that its application makes. */
bool pull_hides_its_maker(const struct frame *request);
/* Whether its sender may never look at the answer, so that a refusal would lose it unnoticed. */
bool refusal_may_go_unread(const struct frame *request);
