/* store/checkpoint/format.h: a checkpoint as bytes, in a file or as a snapshot for another node. */
#pragma once

#include "common/content.h"
#include "common/error.h"

#define NO_RECORD UINT64_MAX

/* Where in the log a checkpoint stands. */
struct checkpoint_place {
    uint64_t applied;
    /* The parts' state covers the log below this, which is past applied only after a reseed. */
    uint64_t parts_end;
    uint64_t synced; /* Damage below this is no torn write. */
    /* The last applied record, by which a checkpoint knows its log. */
    uint64_t last_offset;
    int64_t last_ms;
    uint32_t last_fingerprint;
    uint64_t crc_from; /* The end of the last record without a whole-record CRC. */
};

/* For checking the log past the checkpoint too, which goes on as it was last written. */
static inline uint64_t checkpoint_crc_from(const struct checkpoint_place *place)
{
    return place->crc_from < place->applied ? place->crc_from : UINT64_MAX;
}

/* Borrows its bytes. */
struct checkpoint {
    struct checkpoint_place place;
    int record_format; /* Its version, so that a release which cannot read the log refuses it. */
    struct bytes queues;
    struct bytes parts; /* A msgpack map from each part's name to its state. */
};

void checkpoint_encode(const struct checkpoint *checkpoint, struct buffer *out);
/* The same bytes, to be written later. Takes parts, which stands for checkpoint->parts. */
struct content *checkpoint_content(const struct checkpoint *checkpoint, struct content *parts);
/* A newer version fails with system_code CAUSE_NEWER_FORMAT, and damage with CAUSE_DAMAGED. */
bool checkpoint_decode(struct bytes input, struct checkpoint *checkpoint, struct error *err);
