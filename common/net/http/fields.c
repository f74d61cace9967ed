#include "common/net/http/fields.h"

#include <event2/http.h>

#include "common/error.h"
#include "common/memory.h"

bool http_parse_query(struct bytes query, const char *name, struct buffer *value)
{
    for (struct bytes pair, key; bytes_split(&query, '&', &pair);) {
        if (!bytes_split(&pair, '=', &key) || !bytes_equal(key, bytes_of(name)))
            continue;
        size_t size;
        char *escaped = bytes_duplicate(pair);
        char *text = evhttp_uridecode(escaped, 1, &size);
        INVARIANT(text);
        buffer_add(value, (struct bytes){(uint8_t *)text, size});
        free(text);
        free(escaped);
        return true;
    }
    return false;
}
