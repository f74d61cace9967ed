#include "admin/client/asker.h"

#include <stdlib.h>

bool remote_refusal(const char *address, const struct frame *response, struct error *err)
{
    struct bytes remark = response->remark, first_line = BYTES("no reason given");
    bytes_split(&remark, '\n', &first_line);
    return error_set(err, "%s refused with code %d: %.*s", address, response->code,
                     BYTES_ARG(first_line));
}

static struct frame *need_success(const char *name, struct frame *response, struct error *err)
{
    if (!response || response->code == RES_SUCCESS)
        return response;
    remote_refusal(name, response, err);
    free(response);
    return NULL;
}

struct frame *ask(struct asker asker, const char *address, int code, const struct fields *fields,
                  struct bytes body, struct error *err)
{
    return need_success(address, asker.call(asker.arg, address, code, fields, body, err), err);
}

struct frame *ask_group(struct asker asker, const struct listed_group *group, int code,
                        const struct fields *fields, struct error *err)
{
    error_missing_group(err, group->broker_name);
    struct frame *answer = NULL;
    for (size_t i = 0; i < group->node_count; i++) {
        struct frame *response =
            asker.call(asker.arg, group->nodes[i].address, code, fields, NO_BYTES, err);
        if (!response)
            continue;
        free(answer);
        answer = response;
        if (answer->code != RES_SERVICE_NOT_AVAILABLE ||
            group->nodes[i].address == listed_master(group))
            break;
    }
    return answer;
}

const struct json *json_of_answer(const char *name, struct frame *response, struct error *err)
{
    response = need_success(name, response, err);
    const struct json *body = response ? json_parse(response->body, err) : NULL;
    free(response);
    return body;
}

const struct json *ask_group_json(struct asker asker, const struct listed_group *group, int code,
                                  const struct fields *fields, struct error *err)
{
    return json_of_answer(group->broker_name, ask_group(asker, group, code, fields, err), err);
}

bool ask_group_offset(struct asker asker, const struct listed_group *group, int code,
                      const struct fields *fields, int64_t *offset, struct error *err)
{
    struct frame *response = ask_group(asker, group, code, fields, err);
    bool ok = response && (response->code == RES_SUCCESS || response->code == RES_QUERY_NOT_FOUND ||
                           remote_refusal(group->broker_name, response, err));
    *offset = ok && response->code == RES_SUCCESS ? frame_int(response, "offset", -1) : -1;
    free(response);
    return ok;
}

bool tell_master(struct asker asker, const struct listed_group *group, int code,
                 const struct fields *fields, struct bytes body, struct error *err)
{
    if (!need_listed_master(group, err))
        return false;
    struct frame *response = ask(asker, listed_master(group), code, fields, body, err);
    if (!response)
        return error_context(err, "%s", group->broker_name);
    free(response);
    return true;
}
