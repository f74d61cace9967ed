/* Collects what a step asks of its driver. */
#include <stdarg.h>
#include <stdio.h>

#include "ha/decide/internal.h"

struct ha_effect *emit(struct decider *d, enum ha_effect_kind kind, link_id link)
{
    static const struct ha_effect blank;
    INVARIANT(d->effect_count < MAX_EFFECTS);
    struct ha_effect *effect = &d->effects[d->effect_count++];
    *effect = blank;
    effect->kind = kind;
    effect->link = link;
    return effect;
}

struct message *emit_message(struct decider *d, link_id link, enum message_kind kind)
{
    struct message *message = &emit(d, DO_SEND, link)->message;
    message->kind = kind;
    message->epoch = d->state.promised;
    message->incarnation = d->state.incarnation;
    message->confirm = confirm_to_announce(&d->status);
    return message;
}

struct ha_effect *emit_job(struct decider *d, enum job job, link_id link)
{
    static const enum ha_effect_kind kinds[] = {
        [JOB_SAVE] = DO_SAVE,         [JOB_SYNC] = DO_SYNC,     [JOB_COMPARE] = DO_COMPARE,
        [JOB_TRUNCATE] = DO_TRUNCATE, [JOB_RESEED] = DO_RESEED,
    };
    INVARIANT(d->job == JOB_NONE);
    d->job = job;
    d->job_link = link;
    return emit(d, kinds[job], link);
}

void emit_confirm(struct decider *d, uint64_t end, enum confirm_outcome outcome)
{
    if (end <= d->released)
        return;
    d->released = end;
    struct ha_effect *effect = emit(d, DO_CONFIRM, 0);
    effect->offset = end;
    effect->outcome = outcome;
}

const char *step_text(struct decider *d, const char *format, ...)
{
    if (d->text_count == TEXTS_PER_STEP)
        return "too much happened at once to describe it all";
    char *text = d->texts[d->text_count++];
    va_list args;
    va_start(args, format);
    vsnprintf(text, TEXT_BYTES, format, args);
    va_end(args);
    return text;
}

void emit_note(struct decider *d, const char *text)
{
    struct ha_effect *effect = emit(d, DO_LOG, 0);
    effect->text = text;
    effect->ok = true;
}

void emit_warning(struct decider *d, const char *text)
{
    uint64_t hash = 0;
    for (const char *at = text; *at; at++)
        hash = hash * 31 + (uint8_t)*at;
    for (size_t i = 0; i < MIN_OF(d->warned_count, COUNT_OF(d->warned)); i++)
        if (d->warned[i] == hash)
            return;
    d->warned[d->warned_count++ % COUNT_OF(d->warned)] = hash;
    emit(d, DO_LOG, 0)->text = text;
}

void emit_trouble(struct decider *d, const char *text)
{
    size_t size = MIN_OF(strlen(text), sizeof d->trouble - 1);
    memcpy(d->trouble, text, size);
    d->trouble[size] = '\0';
    d->shown_why = NULL;
    emit_warning(d, text);
}

void forget_trouble(struct decider *d)
{
    d->trouble[0] = '\0';
    d->warned_count = 0;
}

/* SplitMix64, cut to 63 bits and never 0. */
uint64_t draw_id(struct decider *d)
{
    uint64_t x = d->random += 0x9e3779b97f4a7c15u;
    x = (x ^ (x >> 30)) * 0xbf58476d1ce4e5b9u;
    x = (x ^ (x >> 27)) * 0x94d049bb133111ebu;
    return MAX_OF((x ^ (x >> 31)) >> 1, 1);
}

void copy_address(char out[HA_ADDRESS_BYTES], const char *address)
{
    size_t size = address ? strnlen(address, HA_ADDRESS_BYTES - 1) : 0;
    if (size)
        memmove(out, address, size);
    out[size] = '\0';
}
