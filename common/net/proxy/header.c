#include "common/net/proxy/header.h"

#include <arpa/inet.h>

#include "common/net/socket.h"

#define V1_START BYTES("PROXY ")
#define V1_MAX_BYTES 107
#define V2_START BYTES("\r\n\r\n\0\r\nQUIT\n")
#define V2_FIXED_BYTES 16
#define V2_LOCAL 0x20
#define V2_PROXY 0x21
#define V2_TCP4 0x11
#define V2_TCP6 0x21

static bool may_start_with(struct bytes input, struct bytes start)
{
    return bytes_start_with(input, start) || bytes_start_with(start, input);
}

/* Through the kernel's form, so that an IPv4 address inside an IPv6 one comes out as IPv4. */
static void name_client(struct proxy_header *out, struct host client)
{
    union socket_address address;
    (void)host_to_socket(&client, &address);
    out->client = host_from_socket(&address.any);
    out->has_client = true;
}

/* "TCP4 source destination source-port destination-port" */
static bool read_v1_words(struct bytes line, struct proxy_header *out)
{
    struct bytes words[5];
    size_t count = 0;
    while (count < COUNT_OF(words) && bytes_split(&line, ' ', &words[count]))
        count++;
    if (count > 0 && bytes_equal(words[0], BYTES("UNKNOWN")))
        return true;
    if (count < COUNT_OF(words) || line.size > 0 || memchr(words[1].data, 0, words[1].size))
        return false;
    struct host client = {.ipv6 = bytes_equal(words[0], BYTES("TCP6"))};
    char ip[V1_MAX_BYTES] = "";
    memcpy(ip, words[1].data, words[1].size);
    int64_t port;
    if ((!client.ipv6 && !bytes_equal(words[0], BYTES("TCP4"))) ||
        inet_pton(client.ipv6 ? AF_INET6 : AF_INET, ip, client.ip) != 1 ||
        !bytes_to_int(words[3], &port) || port < 0 || port > UINT16_MAX)
        return false;
    client.port = (uint16_t)port;
    name_client(out, client);
    return true;
}

static bool parse_v1(struct bytes input, struct proxy_header *out, struct error *err)
{
    const uint8_t *end = memmem(input.data, MIN_OF(input.size, V1_MAX_BYTES), "\r\n", 2);
    if (!end)
        return input.size < V1_MAX_BYTES || error_set(err, "its PROXY line has no end");
    struct bytes line = {input.data, (size_t)(end - input.data)};
    out->size = line.size + 2;
    return read_v1_words(bytes_after(line, V1_START.size), out) ||
           error_set(err, "its PROXY line is malformed");
}

static bool parse_v2(struct bytes input, struct proxy_header *out, struct error *err)
{
    if (input.size < V2_FIXED_BYTES)
        return true;
    uint8_t command = input.data[12], family = input.data[13];
    size_t size = V2_FIXED_BYTES + (size_t)load_be16(input.data + 14);
    if (command != V2_LOCAL && command != V2_PROXY)
        return error_set(err, "its PROXY header has an unknown version or command");
    if (size > PROXY_HEADER_MAX_BYTES)
        return error_set(err, "its PROXY header is over %d bytes", PROXY_HEADER_MAX_BYTES);
    if (input.size < size)
        return true;
    out->size = size;
    if (command == V2_LOCAL || (family != V2_TCP4 && family != V2_TCP6))
        return true;

    /* The source's address, the destination's, and then their ports. */
    struct host client = {.ipv6 = family == V2_TCP6};
    size_t ip_bytes = client.ipv6 ? 16 : 4;
    if (size < V2_FIXED_BYTES + 2 * ip_bytes + 4)
        return error_set(err, "its PROXY header is too short for its addresses");
    memcpy(client.ip, input.data + V2_FIXED_BYTES, ip_bytes);
    client.port = load_be16(input.data + V2_FIXED_BYTES + 2 * ip_bytes);
    name_client(out, client);
    return true;
}

bool proxy_header_parse(struct bytes input, struct proxy_header *out, struct error *err)
{
    *out = (struct proxy_header){0};
    if (may_start_with(input, V2_START))
        return parse_v2(input, out, err);
    if (may_start_with(input, V1_START))
        return parse_v1(input, out, err);
    error_set(err, "it sent no PROXY header");
    return error_hint(err, "turn that on in the balancer (send-proxy-v2 in HAProxy), and let "
                           "nothing else connect from its address");
}
