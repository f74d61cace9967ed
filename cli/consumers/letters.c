#include "cli/consumers/letters.h"

#include "common/memory.h"

bool letters_open(struct session *session, const char *group, struct letters *letters,
                  struct error *err)
{
    *letters = (struct letters){text_format("%s%s", DEAD_LETTER_PREFIX, group)};
    if (!remote_route(session->remote, letters->topic, &letters->route, err))
        return err->system_code == CAUSE_NO_ROUTE;
    letters->partial = !session_skip_missing(session, &letters->route);
    return letters_inquire(session->asker, letters, err);
}
