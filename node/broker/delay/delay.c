#include "node/broker/delay/delay.h"

#include <inttypes.h>

#include "common/clock.h"
#include "common/memory.h"
#include "node/broker/delay/delivery_batch.h"
#include "node/broker/delay/levels.h"
#include "node/broker/delay/timer/timers.h"
#include "node/broker/state/names.h"
#include "store/delay_levels.h"
#include "store/properties.h"

struct delay {
    const struct journal *journal;
    const struct delay_settings *settings;
    struct delay_levels delays;
    struct levels *levels;
    struct timers *timers;
    struct timer_moves *moves;
    struct recalls recalls;
    struct buffer properties;
    struct buffer spare;
    struct buffer handle;
};

/* The record may point into the last result, so the two buffers take turns. */
static struct buffer *start_properties(struct delay *delay, const struct record *record,
                                       const char *const *left_out)
{
    struct buffer *out = &delay->properties, last = *out;
    *out = delay->spare;
    delay->spare = last;
    out->size = 0;
    properties_copy_without(out, record->properties, left_out);
    properties_add(out, BYTES("REAL_TOPIC"), record->topic);
    properties_add_int(out, BYTES("REAL_QID"), record->queue_id);
    return out;
}

static bool move_to(struct delay *delay, struct record *record, struct bytes topic,
                    int32_t queue_id, struct refusal *refusal)
{
    record->topic = topic;
    record->queue_id = queue_id;
    record->properties = buffer_bytes(&delay->properties);
    return check_properties_size(record->properties, refusal) &&
           delivery_batch_check_size(delay->journal->store, record, refusal);
}

static bool park_at_level(struct delay *delay, struct record *record, int64_t level,
                          struct refusal *refusal)
{
    static const char *const replaced[] = {
        "DELAY",          "REAL_TOPIC",       "REAL_QID", "TIMER_DELAY_SEC",
        "TIMER_DELAY_MS", "TIMER_DELIVER_MS", NULL};
    level = MIN_OF(level, delay->delays.count);
    properties_add_int(start_properties(delay, record, replaced), BYTES("DELAY"), level);
    return move_to(delay, record, BYTES(SCHEDULE_TOPIC), (int32_t)level - 1, refusal);
}

static bool park_until(struct delay *delay, struct record *record, int64_t due_ms,
                       struct refusal *refusal)
{
    static const char *const replaced[] = {"REAL_TOPIC", "REAL_QID", "TIMER_DELIVER_MS",
                                           "TIMER_ROLL_TIMES", NULL};
    timer_add_due(start_properties(delay, record, replaced), due_ms);
    return move_to(delay, record, BYTES(TIMER_TOPIC), 0, refusal);
}

/* Leaves *value alone where the property is absent. */
static bool read_number(struct bytes properties, const char *name, int64_t *value,
                        struct refusal *refusal)
{
    struct bytes text = properties_get(properties, bytes_of(name));
    return !text.data || bytes_to_int(text, value) ||
           refuse(refusal, REASON_BAD_DELAY, "the property %s is not a whole number", name);
}

static bool read_timer(const struct delay *delay, struct bytes properties, int64_t *due_ms,
                       struct refusal *refusal)
{
    static const struct {
        const char *name;
        int64_t unit_ms;
        bool from_now;
    } forms[] = {{"TIMER_DELAY_SEC", 1000, true},
                 {"TIMER_DELAY_MS", 1, true},
                 {"TIMER_DELIVER_MS", 1, false}};
    size_t form = 0;
    while (form < COUNT_OF(forms) && !properties_get(properties, bytes_of(forms[form].name)).data)
        form++;
    /* TIMER_OUT_MS marks a message that has had its wait, and is being sent on. */
    if (form == COUNT_OF(forms) || properties_get(properties, BYTES("TIMER_OUT_MS")).data)
        return true;
    if (!delay->settings->timers_enabled)
        return refuse(refusal, REASON_TURNED_OFF,
                      "timer messages are off: timerWheelEnable is false");
    if (properties_get(properties, BYTES("TIMER_DEL_UNIQKEY")).data)
        return refuse(refusal, REASON_BAD_MESSAGE,
                      "a send cannot carry TIMER_DEL_UNIQKEY; use the recall request");

    int64_t number = 0, now_ms = wall_ms();
    if (!read_number(properties, forms[form].name, &number, refusal))
        return false;
    int64_t ahead = MAX_OF(number, 0) - (forms[form].from_now ? 0 : now_ms);
    if (ahead > delay->settings->max_delay_seconds * 1000 / forms[form].unit_ms)
        return refuse(refusal, REASON_BAD_DELAY,
                      "%s is further ahead than timerMaxDelaySec, %" PRId64 " seconds",
                      forms[form].name, delay->settings->max_delay_seconds);
    if (ahead > 0)
        *due_ms = now_ms + ahead * forms[form].unit_ms;
    return true;
}

static bool park(struct delay *delay, struct record *record, int64_t *due_ms,
                 struct refusal *refusal)
{
    int64_t level = 0;
    *due_ms = 0;
    if (!read_number(record->properties, "DELAY", &level, refusal))
        return false;
    if (level > 0)
        return park_at_level(delay, record, level, refusal);
    return read_timer(delay, record->properties, due_ms, refusal) &&
           (*due_ms == 0 || park_until(delay, record, *due_ms, refusal));
}

/* A recall cancels later copies too, so an acknowledgement would promise what never comes. A
 * one-way send gets no promise, and nobody would repeat it after a refusal. */
static bool check_not_recalled(struct delay *delay, const struct send *send,
                               struct refusal *refusal)
{
    if (timers_is_recalled(delay->timers, &send->records[0]))
        return refuse(refusal, REASON_BAD_DELAY,
                      "a message with this id and delivery time was recalled; change either");
    return send->pace == PACE_ONE_WAY || timers_check_loaded(delay->timers, refusal);
}

bool delay_park(struct delay *delay, struct send *send, struct refusal *refusal)
{
    struct record *record = &send->records[0];
    struct recall_handle handle = {.topic = record->topic};
    if (!park(delay, record, &handle.due_ms, refusal))
        return false;
    if (handle.due_ms == 0 || bytes_start_with(handle.topic, BYTES(RETRY_PREFIX)))
        return true;
    if (!send->is_resent && !check_not_recalled(delay, send, refusal))
        return false;
    handle.broker_name = bytes_of(delay->recalls.broker_name);
    handle.unique_key = properties_get(record->properties, BYTES("UNIQ_KEY"));
    handle.last_move = timer_moves_last(delay->moves);
    delay->handle.size = 0;
    recall_handle_write(&handle, &delay->handle);
    send->token_kind = TOKEN_RECALL_HANDLE;
    send->token = buffer_bytes(&delay->handle);
    return true;
}

const struct recalls *delay_recalls(const struct delay *delay)
{
    return &delay->recalls;
}

struct levels *delay_levels_of(const struct delay *delay)
{
    return delay->levels;
}

struct timers *delay_timers_of(const struct delay *delay)
{
    return delay->timers;
}

struct timer_moves *delay_moves_of(const struct delay *delay)
{
    return delay->moves;
}

struct delay *delay_new(const struct journal *journal, const struct metadata *metadata,
                        const struct delay_settings *settings,
                        const struct store_settings *store_settings, const char *broker_name)
{
    struct delay *delay = NEW(struct delay);
    struct error err;
    delay->journal = journal;
    delay->settings = settings;
    INVARIANT(delay_levels_parse(store_settings->delay_levels, &delay->delays, &err));
    delay->levels = levels_new(journal, metadata->deletions, &delay->delays);
    delay->timers = timers_new(journal, metadata->deletions, settings->apache_precision_ms);
    delay->moves = timer_moves_new(delay->timers, metadata->topics);
    delay->recalls = (struct recalls){journal,     metadata->topics, settings,
                                      broker_name, delay->timers,    delay->moves};
    return delay;
}

void delay_start(struct delay *delay)
{
    levels_start(delay->levels);
    timers_start(delay->timers);
}

void delay_flush(struct delay *delay)
{
    levels_stop(delay->levels);
    timers_stop(delay->timers);
}

void delay_free(struct delay *delay)
{
    timer_moves_free(delay->moves);
    timers_free(delay->timers);
    levels_free(delay->levels);
    buffer_free(&delay->properties);
    buffer_free(&delay->spare);
    buffer_free(&delay->handle);
    free(delay);
}

uint64_t delay_pending_at_levels(const struct delay *delay)
{
    return levels_pending(delay->levels);
}

uint64_t delay_pending_timers(const struct delay *delay)
{
    return timers_pending(delay->timers);
}

bool delay_holds_timers(const struct delay *delay)
{
    return timers_are_held(delay->timers);
}

const char *delay_hand_back_warning(const struct delay *delay)
{
    return timers_hand_back_warning(delay->timers);
}
