#include "node/broker/delay/timer/progress.h"

#include "common/memory.h"
#include "common/pack.h"

#define FORMAT_VERSION 1

bool timer_is_done(const struct timer_progress *progress, struct timer_key key)
{
    for (size_t i = 0; i < progress->mark_count; i++)
        if (key.queue_offset < progress->marks[i].horizon &&
            !key_is_before(progress->marks[i].through, key))
            return true;
    return key.queue_offset < progress->floor;
}

static bool covers(struct timer_mark a, struct timer_mark b)
{
    return a.horizon >= b.horizon && !key_is_before(a.through, b.through);
}

static void remove_covered(struct timer_progress *progress, struct timer_mark by)
{
    size_t kept = 0;
    for (size_t i = 0; i < progress->mark_count; i++)
        if (!covers(by, progress->marks[i]))
            progress->marks[kept++] = progress->marks[i];
    progress->mark_count = kept;
}

static void add_mark(struct timer_progress *progress, struct timer_mark mark)
{
    if (mark.horizon <= progress->floor)
        return;
    for (size_t i = 0; i < progress->mark_count; i++)
        if (covers(progress->marks[i], mark))
            return;
    remove_covered(progress, mark);
    progress->marks = reallocate(progress->marks, progress->mark_count + 1, sizeof mark);
    progress->marks[progress->mark_count++] = mark;
}

void timer_progress_merge(struct timer_progress *progress, const struct timer_progress *other)
{
    progress->floor = MAX_OF(progress->floor, other->floor);
    remove_covered(progress, (struct timer_mark){{INT64_MAX, UINT64_MAX}, progress->floor});
    for (size_t i = 0; i < other->mark_count; i++)
        add_mark(progress, other->marks[i]);
    if (other->imported)
        progress->imported = other->imported;
}

void timer_progress_clear(struct timer_progress *progress)
{
    free(progress->marks);
    *progress = (struct timer_progress){0};
}

void timer_progress_write(const struct timer_progress *progress, struct buffer *out)
{
    pack_map(out, 4);
    pack_int_field(out, "v", FORMAT_VERSION);
    pack_int_field(out, "floor", (int64_t)progress->floor);
    pack_int_field(out, "imported", progress->imported);
    pack_text(out, BYTES("marks"));
    pack_array(out, 3 * progress->mark_count);
    for (size_t i = 0; i < progress->mark_count; i++) {
        pack_int(out, progress->marks[i].through.due_ms);
        pack_int(out, (int64_t)progress->marks[i].through.queue_offset);
        pack_int(out, (int64_t)progress->marks[i].horizon);
    }
}

static void merge_map(struct timer_progress *progress, const msgpack_object *map)
{
    struct timer_progress heading = {.floor = (uint64_t)packed_int_field(map, "floor", 0),
                                     .imported = packed_int_field(map, "imported", 0)};
    timer_progress_merge(progress, &heading);
    const msgpack_object *marks = packed_field(map, "marks");
    for (size_t i = 0; i + 2 < packed_count(marks); i += 3) {
        struct timer_key through = {packed_int(packed_item(marks, i), 0),
                                    (uint64_t)packed_int(packed_item(marks, i + 1), 0)};
        add_mark(progress,
                 (struct timer_mark){through, (uint64_t)packed_int(packed_item(marks, i + 2), 0)});
    }
}

bool timer_progress_merge_written(struct timer_progress *progress, struct bytes written,
                                  struct error *err)
{
    msgpack_unpacked unpacked;
    if (!unpack(written, &unpacked, err))
        return false;
    bool readable = packed_check_format(&unpacked.data, "v", FORMAT_VERSION, err);
    if (readable)
        merge_map(progress, &unpacked.data);
    msgpack_unpacked_destroy(&unpacked);
    return readable;
}
