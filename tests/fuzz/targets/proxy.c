/* A balancer's PROXY header. */
#include "common/net/proxy/header.h"
#include "tests/fuzz/fuzz.h"

/* The reader relies on a header's end showing neither sooner nor later than its last byte. */
void fuzz_proxy(struct bytes input)
{
    struct proxy_header header, again;
    struct error err;
    if (!proxy_header_parse(input, &header, &err) || header.size == 0)
        return;
    INVARIANT(header.size <= input.size && header.size <= PROXY_HEADER_MAX_BYTES);
    INVARIANT(proxy_header_parse((struct bytes){input.data, header.size}, &again, &err));
    INVARIANT(again.size == header.size);
    INVARIANT(proxy_header_parse((struct bytes){input.data, header.size - 1}, &again, &err));
    INVARIANT(again.size == 0);
}
