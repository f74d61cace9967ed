#include "common/net/address_list.h"

#include <arpa/inet.h>
#include <stdio.h>

#define PATTERN_MAX_BYTES 96

/* Each part of an address, a byte in IPv4 and two in IPv6, lies between its low and its high. */
struct range {
    bool ipv6;
    uint8_t low[16];
    uint8_t high[16];
};

static bool parse_ip(struct bytes text, bool ipv6, uint8_t ip[16])
{
    char terminated[PATTERN_MAX_BYTES];
    if (text.size >= sizeof terminated || (text.size && memchr(text.data, 0, text.size)))
        return false;
    snprintf(terminated, sizeof terminated, "%.*s", BYTES_ARG(text));
    return inet_pton(ipv6 ? AF_INET6 : AF_INET, terminated, ip) == 1;
}

static bool parse_block(struct bytes network, struct bytes length, struct range *range)
{
    int64_t bits;
    if (!parse_ip(network, range->ipv6, range->low) || !bytes_to_int(length, &bits) || bits < 0 ||
        bits > (range->ipv6 ? 128 : 32))
        return false;
    for (int64_t i = 0; i < 16; i++) {
        uint8_t free_bits = (uint8_t)(0xff >> MIN_OF(MAX_OF(bits - 8 * i, 0), 8));
        range->high[i] = range->low[i] | free_bits;
        range->low[i] &= (uint8_t)~free_bits;
    }
    return true;
}

/* Writes the pattern with the lowest or the highest value for each part, and reads that. */
static bool parse_end(struct bytes pattern, bool ipv6, bool highest, uint8_t ip[16])
{
    char separator = ipv6 ? ':' : '.';
    const char *wildcard = ipv6 ? "ffff" : "255";
    struct buffer text = {0};
    struct bytes part;
    for (struct bytes rest = pattern; bytes_split(&rest, separator, &part);) {
        const uint8_t *after = part.data + part.size;
        const uint8_t *dash = memchr(part.data, '-', part.size);
        if (bytes_equal(part, BYTES("*")))
            part = bytes_of(highest ? wildcard : "0");
        else if (dash && highest)
            part = (struct bytes){dash + 1, (size_t)(after - dash - 1)};
        else if (dash)
            part.size = (size_t)(dash - part.data);
        buffer_add(&text, dash && part.size == 0 ? BYTES("?") : part);
        if (after < pattern.data + pattern.size)
            buffer_add_byte(&text, (uint8_t)separator);
    }
    bool ok = parse_ip(buffer_bytes(&text), ipv6, ip);
    buffer_free(&text);
    return ok;
}

static bool range_has(const struct range *range, const uint8_t *ip)
{
    size_t width = range->ipv6 ? 2 : 1;
    for (size_t at = 0; at < (range->ipv6 ? 16U : 4U); at += width)
        if (memcmp(ip + at, range->low + at, width) < 0 ||
            memcmp(ip + at, range->high + at, width) > 0)
            return false;
    return true;
}

static bool add_pattern(struct address_list *list, struct bytes pattern)
{
    if (bytes_equal(pattern, BYTES("*")))
        return add_pattern(list, BYTES("0.0.0.0/0")) && add_pattern(list, BYTES("::/0"));
    if (pattern.size == 0)
        return false;
    struct range range = {.ipv6 = memchr(pattern.data, ':', pattern.size) != NULL};
    struct bytes rest = pattern;
    struct bytes network;
    bytes_split(&rest, '/', &network);
    bool ok = network.size < pattern.size ? parse_block(network, rest, &range)
                                          : parse_end(pattern, range.ipv6, false, range.low) &&
                                                parse_end(pattern, range.ipv6, true, range.high);
    if (!ok || !range_has(&range, range.low))
        return false;
    buffer_add(&list->ranges, (struct bytes){(const uint8_t *)&range, sizeof range});
    return true;
}

/* "10.0.0.{1,5}" stands for one address for each choice. */
static bool add_item(struct address_list *list, struct bytes item)
{
    struct bytes choices = item;
    struct bytes start;
    bytes_split(&choices, '{', &start);
    if (start.size == item.size)
        return add_pattern(list, item);
    if (start.size > PATTERN_MAX_BYTES || choices.size < 2 || choices.data[--choices.size] != '}')
        return false;
    struct buffer pattern = {0};
    struct bytes choice;
    bool ok = true;
    while (ok && bytes_split(&choices, ',', &choice)) {
        pattern.size = 0;
        buffer_add(&pattern, start);
        buffer_add(&pattern, bytes_trim(choice));
        ok = add_pattern(list, buffer_bytes(&pattern));
    }
    buffer_free(&pattern);
    return ok;
}

static size_t item_size(struct bytes text)
{
    bool in_braces = false;
    for (size_t i = 0; i < text.size; i++) {
        uint8_t c = text.data[i];
        in_braces = c == '{' || (in_braces && c != '}');
        if (!in_braces && (c == ',' || c == ';' || c == ' ' || c == '\t'))
            return i;
    }
    return text.size;
}

/* The text is left out of the error: on a line that lost its place it may be a secret. */
bool address_list_add(struct address_list *list, struct bytes text, struct error *err)
{
    for (size_t number = 1; text.size > 0;) {
        size_t size = item_size(text);
        if (size > 0 && !add_item(list, (struct bytes){text.data, size}))
            return error_set(err,
                             "address %zu is not like 10.0.0.7, 10.0.*.*, 10.0.0.1-100, "
                             "10.0.0.{1,5} or 10.0.0.0/24",
                             number);
        number += size > 0;
        text = bytes_after(text, MAX_OF(size, 1));
    }
    return true;
}

bool address_list_has(const struct address_list *list, const struct host *host)
{
    static const uint8_t mapped_prefix[12] = {[10] = 0xff, [11] = 0xff};
    bool mapped = host->ipv6 && memcmp(host->ip, mapped_prefix, sizeof mapped_prefix) == 0;
    const struct range *ranges = (const struct range *)list->ranges.data;
    for (size_t i = 0; i < list->ranges.size / sizeof *ranges; i++)
        if (ranges[i].ipv6 == (host->ipv6 && !mapped) &&
            range_has(&ranges[i], host->ip + (mapped ? sizeof mapped_prefix : 0)))
            return true;
    return false;
}

void address_list_free(struct address_list *list)
{
    buffer_free(&list->ranges);
}

bool address_list_check(const char *text, struct error *err)
{
    struct address_list list = {0};
    bool ok = address_list_add(&list, bytes_of(text), err);
    address_list_free(&list);
    return ok;
}
