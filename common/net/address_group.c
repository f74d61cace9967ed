#include "common/net/address_group.h"

#include "common/buffer.h"
#include "common/memory.h"
#include "common/net/resolver.h"

#define RESOLVE_EVERY_MS 3000

struct item {
    struct address_group *group;
    char *text;
    bool is_name;
    char name[ADDRESS_MAX_BYTES];
    uint16_t port;
    struct hosts hosts;
    struct resolution *resolution;
};

struct address_group {
    struct loop *loop;
    struct item *items;
    size_t count;
    struct timer *timer;
    char *expanded;
    callback changed;
    void *arg;
};

static int compare_hosts(const void *left, const void *right)
{
    const struct host *a = left, *b = right;
    return memcmp(a->ip, b->ip, sizeof a->ip);
}

static void take_hosts(struct item *item, const struct hosts *hosts)
{
    item->hosts = *hosts;
    qsort(item->hosts.of, hosts->count, sizeof *hosts->of, compare_hosts);
}

static void add_item(struct address_group *group, struct bytes text)
{
    group->items = reallocate(group->items, group->count + 1, sizeof *group->items);
    struct item *item = &group->items[group->count++];
    *item = (struct item){group, bytes_duplicate(text)};
    struct hosts hosts;
    struct error told_by_the_dial;
    item->is_name = address_split(item->text, item->name, &item->port, &told_by_the_dial) &&
                    !host_from_literal(item->name, item->port, hosts.of) &&
                    !address_pinned_host(item->text, hosts.of);
    if (item->is_name && hosts_resolve(item->name, item->port, &hosts, &told_by_the_dial))
        take_hosts(item, &hosts);
}

static void add_address(struct buffer *out, const char *name, const char *address)
{
    size_t size_before = out->size;
    buffer_printf(out, "%s%s%s%s", out->size ? ";" : "", name, *name ? "/" : "", address);
    if (out->size >= ADDRESS_GROUP_MAX_BYTES)
        out->size = size_before;
}

/* Returns whether that changed it. */
static bool write_expanded(const struct address_group *group)
{
    struct buffer text = {0};
    for (const struct item *item = group->items; item != group->items + group->count; item++) {
        if (item->hosts.count < 2)
            add_address(&text, "", item->text);
        for (size_t i = 0; item->hosts.count > 1 && i < item->hosts.count; i++) {
            char address[ADDRESS_MAX_BYTES];
            host_format(&item->hosts.of[i], address);
            add_address(&text, item->name, address);
        }
    }
    bool changed = !bytes_equal(buffer_bytes(&text), bytes_of(group->expanded));
    buffer_add_byte(&text, '\0');
    memcpy(group->expanded, text.data, text.size);
    buffer_free(&text);
    return changed;
}

static struct address_group *group_new(const char *list, char *expanded)
{
    struct address_group *group = NEW(struct address_group);
    group->items = NEW(struct item);
    group->expanded = expanded;
    for (struct bytes rest = bytes_of(list), text; bytes_split(&rest, ';', &text);)
        if (bytes_trim(text).size > 0)
            add_item(group, bytes_trim(text));
    *expanded = '\0';
    (void)write_expanded(group);
    return group;
}

void address_group_expand(const char *list, char out[ADDRESS_GROUP_MAX_BYTES])
{
    address_group_free(group_new(list, out));
}

static void resolved(void *arg, const struct hosts *hosts, const struct error *err)
{
    struct item *item = arg;
    item->resolution = NULL;
    if (err)
        return;
    take_hosts(item, hosts);
    if (write_expanded(item->group))
        item->group->changed(item->group->arg);
}

static void resolve_again(void *arg)
{
    struct address_group *group = arg;
    for (struct item *item = group->items; item != group->items + group->count; item++)
        if (item->is_name && !item->resolution)
            item->resolution =
                resolution_start(group->loop, item->name, item->port, resolved, item);
}

struct address_group *address_group_follow(struct loop *loop, const char *list,
                                           char expanded[ADDRESS_GROUP_MAX_BYTES], callback changed,
                                           void *arg)
{
    struct address_group *group = group_new(list, expanded);
    group->loop = loop;
    group->changed = changed;
    group->arg = arg;
    group->timer = timer_new(loop, resolve_again, group);
    timer_every(group->timer, RESOLVE_EVERY_MS);
    return group;
}

void address_group_free(struct address_group *group)
{
    if (!group)
        return;
    for (size_t i = 0; i < group->count; i++) {
        resolution_cancel(group->items[i].resolution);
        free(group->items[i].text);
    }
    if (group->timer)
        timer_free(group->timer);
    free(group->items);
    free(group);
}
