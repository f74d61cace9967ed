#include "node/broker/delay/timer/parked.h"

#include "common/memory.h"
#include "store/properties.h"

/* TIMER_OUT_MS is the start of the step that ends at or after the due time. Our step is one
 * millisecond, and TIMER_DELIVER_MS right behind it shows that. */
void timer_add_due(struct buffer *properties, int64_t due_ms)
{
    properties_add_int(properties, BYTES("TIMER_DELIVER_MS"), due_ms);
    properties_add_int(properties, BYTES("TIMER_OUT_MS"), due_ms - 1);
}

static int64_t within(int64_t value, int64_t low, int64_t high)
{
    return MAX_OF(low, MIN_OF(value, high));
}

static int64_t time_property(struct bytes properties, struct bytes name)
{
    return within(properties_get_int(properties, name, 0), 0, TIMER_MAX_DUE_MS / 2);
}

/* Apache's broker stores the time that was asked for only as the sender wrote it. */
static int64_t asked_time(const struct record *record, int64_t deliver_ms)
{
    int64_t store_ms = within(record->store_ms, 0, TIMER_MAX_DUE_MS);
    int64_t seconds = time_property(record->properties, BYTES("TIMER_DELAY_SEC"));
    int64_t delay_ms = time_property(record->properties, BYTES("TIMER_DELAY_MS"));
    return seconds ? store_ms + seconds * 1000 : delay_ms ? store_ms + delay_ms : deliver_ms;
}

struct parked_timer parked_timer_of(const struct record *record, int64_t precision_ms)
{
    struct bytes properties = record->properties;
    int64_t out_ms = time_property(properties, BYTES("TIMER_OUT_MS"));
    int64_t deliver_ms = time_property(properties, BYTES("TIMER_DELIVER_MS"));
    struct parked_timer timer = {TIMER_MESSAGE, {out_ms + 1, record->queue_offset}};
    if (properties_get(properties, BYTES("TIMER_DEL_UNIQKEY")).data) {
        /* It must outlast its message, wherever in the step that is due. */
        timer.kind = TIMER_RECALL;
        timer.key.due_ms += precision_ms;
        return timer;
    }
    if (deliver_ms != out_ms + 1)
        timer.key.due_ms =
            within(asked_time(record, deliver_ms), out_ms + 1, out_ms + precision_ms);
    if (properties_get(properties, BYTES("TIMER_ROLL_TIMES")).data)
        timer.kind = TIMER_ROLLED;
    return timer;
}

struct cancellation {
    struct timer_key source; /* The recall, or else the newest copy. */
    bool is_recall;
};

/* A recall names its message by topic, UNIQ_KEY and time. NO_BYTES where one is missing. */
static struct bytes name_message(struct cancellations *all, const struct record *record)
{
    struct bytes unique_key = properties_get(record->properties, BYTES("UNIQ_KEY"));
    if (!unique_key.data)
        return NO_BYTES;
    all->name.size = 0;
    buffer_add(&all->name, properties_get(record->properties, BYTES("TIMER_OUT_MS")));
    buffer_add_byte(&all->name, 0);
    buffer_add(&all->name, properties_get(record->properties, BYTES("REAL_TOPIC")));
    buffer_add_byte(&all->name, 0);
    struct bytes recalled = properties_get(record->properties, BYTES("TIMER_DEL_UNIQKEY"));
    const uint8_t *plus = recalled.data ? memchr(recalled.data, '+', recalled.size) : NULL;
    if (plus)
        recalled = bytes_after(recalled, (size_t)(plus + 1 - recalled.data));
    buffer_add(&all->name, recalled.data ? recalled : unique_key);
    return buffer_bytes(&all->name);
}

void cancellations_note(struct cancellations *all, const struct record *record,
                        struct parked_timer timer)
{
    struct bytes name = timer.kind == TIMER_MESSAGE ? NO_BYTES : name_message(all, record);
    if (!name.data)
        return;
    struct cancellation *known = table_get(&all->by_message, name);
    if (!known)
        table_put(&all->by_message, name, known = NEW(struct cancellation));
    bool is_recall = timer.kind == TIMER_RECALL;
    if (is_recall != known->is_recall ? is_recall
                                      : timer.key.queue_offset >= known->source.queue_offset)
        *known = (struct cancellation){timer.key, is_recall};
}

static const struct cancellation *find(struct cancellations *all, const struct record *record)
{
    struct bytes name = all->by_message.count ? name_message(all, record) : NO_BYTES;
    return name.data ? table_get(&all->by_message, name) : NULL;
}

bool cancellations_recall(struct cancellations *all, const struct record *record)
{
    const struct cancellation *known = find(all, record);
    return known && known->is_recall;
}

bool cancellations_cover(struct cancellations *all, const struct record *record)
{
    const struct cancellation *known = find(all, record);
    return known && (known->is_recall || known->source.queue_offset > record->queue_offset);
}

void cancellations_sweep(struct cancellations *all, const struct timer_progress *progress)
{
    TABLE_FOREACH (at, &all->by_message)
        if (timer_is_done(progress, ((struct cancellation *)at.value)->source))
            free(table_remove(&all->by_message, at.key));
}

void cancellations_clear(struct cancellations *all)
{
    table_clear(&all->by_message, free);
    buffer_free(&all->name);
    *all = (struct cancellations){0};
}
