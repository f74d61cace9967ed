#include "common/remoting/misread.h"

#include "common/remoting/codes.h"
#include "common/remoting/origin.h"

#define LANGUAGE_JAVA 0
#define LANGUAGE_CPP 1
#define LANGUAGE_GO 9
#define JAVA_5_0_0 413

static enum refusal_style style_of_client(const struct frame *request)
{
    /* Go takes any answer to a send-back as success, and drops the message. */
    if (request->code == REQ_CONSUMER_SEND_MSG_BACK && request->language == LANGUAGE_GO)
        return REFUSE_SILENTLY;
    if (request->code != REQ_QUERY_CONSUMER_OFFSET)
        return REFUSE_WITH_CODE;
    /* Both take any error as "no offset", and start at the queue's end. C++ takes a timeout so
     * too, but tries again later after a negative offset, which Java's lite pull would keep. */
    if (request->language == LANGUAGE_JAVA && request->version < JAVA_5_0_0)
        return REFUSE_SILENTLY;
    return request->language == LANGUAGE_CPP ? REFUSE_WITH_NO_OFFSET : REFUSE_WITH_CODE;
}

/* A node that forwards needs the refusal itself, and restyles it for its own client. */
enum refusal_style refusal_style_for(const struct frame *request)
{
    enum refusal_style style = style_of_client(request);
    if (style != REFUSE_WITH_CODE && frame_field(request, FORWARDED_FOR).data)
        return REFUSE_WITH_CODE;
    return style;
}

bool refusal_restyle(enum refusal_style style, struct frame *response)
{
    static struct field unknown = {{(const uint8_t *)"offset", 6}, {(const uint8_t *)"-2", 2}};
    if (style == REFUSE_WITH_CODE || response->code == RES_SUCCESS ||
        response->code == RES_QUERY_NOT_FOUND)
        return true;
    response->code = RES_SUCCESS;
    response->fields = &unknown;
    response->field_count = 1;
    return style == REFUSE_WITH_NO_OFFSET;
}

/* Go never sets the flag, and C++ sets it only after it has encoded the header. */
bool request_may_be_one_way(const struct frame *request)
{
    return request->flags & FRAME_ONEWAY || request->language == LANGUAGE_GO ||
           request->language == LANGUAGE_CPP;
}

/* Go's Poll and PullFrom send the same header. */
bool pull_hides_its_maker(const struct frame *request)
{
    return request->language == LANGUAGE_GO;
}

bool refusal_may_go_unread(const struct frame *request)
{
    bool is_send = request->code == REQ_SEND_MESSAGE || request->code == REQ_SEND_MESSAGE_V2 ||
                   request->code == REQ_SEND_BATCH_MESSAGE;
    return request->flags & FRAME_ONEWAY || (is_send && request_may_be_one_way(request));
}
