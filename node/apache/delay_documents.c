/* The documents of the progress of delay levels and of timers. */
#include "node/apache/document.h"
#include "node/apache/json_file.h"
#include "node/apache/timercheck.h"
#include "node/broker/delay/delay.h"
#include "node/broker/delay/levels.h"
#include "node/broker/delay/timer/timers.h"

static void parse_levels(const struct apache_document *document, const struct json *table,
                         struct apache_state *state)
{
    (void)document;
    JSON_FOREACH (member, table) {
        int64_t number = json_int(member->key, 0);
        if (number >= 1 && number <= DELAY_LEVELS_MAX)
            state->levels[number - 1] = (uint64_t)MAX_OF(0, json_int(member, 0));
    }
}

static void seed_levels(const struct apache_document *document, struct apache_state *state)
{
    levels_seed(delay_levels_of(document->broker->delay), state->levels, state->fingerprint);
}

static int64_t seed_id_of_levels(const struct apache_document *document)
{
    return levels_seed_id(delay_levels_of(document->broker->delay));
}

static struct content *write_levels(const struct apache_document *document, bool is_file)
{
    uint64_t next[DELAY_LEVELS_MAX];
    levels_progress(delay_levels_of(document->broker->delay), next);
    struct buffer out = {0};
    json_file_open(&out, is_file);
    json_open_object_field(&out, document->kind->table);
    for (int i = 0; i < DELAY_LEVELS_MAX; i++) {
        if (next[i] == 0)
            continue;
        json_put_int(&out, i + 1);
        json_end_key(&out);
        json_put_int(&out, (int64_t)next[i]);
    }
    json_close_object(&out);
    json_close_object(&out);
    return content_of_buffer(&out);
}

const struct document_kind levels_document = {
    "delayOffset.json", "offsetTable",     LEVELS_PROGRESS_TOPIC, parse_levels,
    seed_levels,        seed_id_of_levels, write_levels};

static void seed_timers(const struct apache_document *document, struct apache_state *state)
{
    timers_seed(delay_timers_of(document->broker->delay), &state->timers);
}

static int64_t seed_id_of_timers(const struct apache_document *document)
{
    return timers_seed_id(delay_timers_of(document->broker->delay));
}

static struct content *write_timers(const struct apache_document *document, bool is_file)
{
    const struct timers *timers = delay_timers_of(document->broker->delay);
    struct timer_place place;
    if (!(is_file ? timers_place_to_resume(timers, &place) : timers_place_reached(timers, &place)))
        return NULL;
    struct buffer out = {0};
    timercheck_write(place.queue_offset, place.read_ms, &out);
    if (!is_file)
        out.size = TIMERCHECK_APACHE_BYTES;
    return content_of_buffer(&out);
}

const struct document_kind timers_document = {
    TIMERCHECK_FILE,   NULL,        TIMER_PROGRESS_TOPIC, NULL, seed_timers,
    seed_id_of_timers, write_timers};
