/* The HA port, and the msgpack that nodes exchange and save. */
#include "common/definitions.h"
#include "common/remoting/codes.h"
#include "ha/apache/broker.h"
#include "ha/codec.h"
#include "ha/control/report.h"
#include "ha/stream/admission.h"
#include "ha/stream/apache_wire.h"
#include "ha/stream/vitals.h"
#include "store/checkpoint/format.h"
#include "tests/fuzz/fuzz.h"

static bool take_message(const struct wire_header *header, struct bytes payload)
{
    struct received_message received;
    struct error err;
    if (!wire_get_message(header, payload, &received, &err))
        return false;
    if (header->kind != MSG_DATA) {
        struct buffer out = {0};
        struct wire_header written;
        struct received_message again;
        wire_put_message(&out, &received.message);
        INVARIANT(wire_get_header(out.data, &written, &err) && written.offset == header->offset);
        INVARIANT(wire_get_message(&written, bytes_after(buffer_bytes(&out), WIRE_HEADER_BYTES),
                                   &again, &err));
        hello_free(&again.hello);
        buffer_free(&out);
    }
    hello_free(&received.hello);
    return true;
}

static bool take_vitals(struct bytes payload)
{
    struct vitals vitals;
    struct error err;
    if (!vitals_decode(payload, &vitals, &err))
        return false;
    struct buffer once = {0}, twice = {0};
    vitals_encode(&vitals, &once);
    INVARIANT(vitals_decode(buffer_bytes(&once), &vitals, &err));
    vitals_encode(&vitals, &twice);
    INVARIANT(bytes_equal(buffer_bytes(&once), buffer_bytes(&twice)));
    buffer_free(&once);
    buffer_free(&twice);
    return true;
}

static bool take_frame(struct link_admission *admission, struct bytes *input, struct buffer *out)
{
    struct wire_header header;
    struct error err;
    if (input->size < WIRE_HEADER_BYTES || !wire_get_header(input->data, &header, &err) ||
        !admission_screen(admission, header.kind, out, &err) ||
        header.size > input->size - WIRE_HEADER_BYTES)
        return false;
    struct bytes payload = {input->data + WIRE_HEADER_BYTES, header.size};
    *input = bytes_after(*input, WIRE_HEADER_BYTES + header.size);
    if (admission_takes(header.kind))
        return admission_take(admission, header.kind, payload, out, &err);
    if (header.kind == FRAME_VITALS)
        return take_vitals(payload);
    return header.kind > MSG_STAND || take_message(&header, payload);
}

static enum admission_step take_stream(struct bytes input, struct access *access, bool dialled)
{
    struct link_admission admission = {.access = access, .dialled = dialled};
    struct buffer out = {0};
    admission_begin(&admission, &out);
    while (take_frame(&admission, &input, &out))
        continue;
    buffer_free(&out);
    return admission.step;
}

void fuzz_ha_stream(struct bytes input)
{
    struct error err;
    int version;
    if (input.size < WIRE_GREETING_BYTES || !wire_check_greeting(input.data, false, &version, &err))
        return;
    input = bytes_after(input, WIRE_GREETING_BYTES);
    take_stream(input, NULL, false);
    /* No recorded stream answers a fresh challenge. */
    INVARIANT(take_stream(input, sample_access(), false) != ADMITTED);
    INVARIANT(take_stream(input, sample_access(), true) != ADMITTED);
}

/* The input is read as a master's stream, and as its settings and figures with a NUL between. */
void fuzz_apache(struct bytes input)
{
    struct apache_stream stream = {0};
    struct error err;
    struct bytes rest = input;
    struct bytes data;
    uint64_t offset;
    for (size_t before = SIZE_MAX; rest.size < before;) {
        before = rest.size;
        if (!apache_take(&stream, &rest, &offset, &data, &err))
            break;
        if (data.size == 0)
            continue;
        uint64_t end;
        INVARIANT(!apache_frame_end(data, offset, 1 << 20, &end, &err) || end != offset);
        INVARIANT(apache_last_record(data, offset).size <= data.size);
    }
    struct bytes settings = take_part(&input);
    struct apache_broker broker;
    if (apache_broker_read("127.0.0.1:1", settings, input, &broker, &err))
        (void)apache_broker_is_4x(&broker);
}

static void take_definitions(struct bytes input)
{
    struct error err;
    struct buffer out = {0};
    struct definitions *table = definitions_new();
    if (definitions_merge_batch(table, input, &err)) {
        int64_t sequence = definitions_sequence(table);
        definitions_pack_after(table, 0, &out);
        INVARIANT(definitions_merge_batch(table, buffer_bytes(&out), &err));
        INVARIANT(definitions_sequence(table) == sequence);
    }
    buffer_free(&out);
    definitions_free(table);
}

void fuzz_msgpack(struct bytes input)
{
    take_definitions(input);
    struct error err;
    struct buffer out = {0};
    struct group_record record;
    if (group_record_decode(input, &record, &err)) {
        group_record_encode(&record, &out);
        INVARIANT(group_record_decode(buffer_bytes(&out), &record, &err));
    }
    buffer_free(&out);
    struct applicant applicant;
    (void)applicant_decode(input, &applicant, &err);
    (void)take_vitals(input);
    struct checkpoint checkpoint;
    (void)checkpoint_decode(input, &checkpoint, &err);
    struct replica_report *report =
        report_of_response("fuzz", &(struct frame){.code = RES_SUCCESS, .body = input}, &err);
    if (report)
        report_free(report);
}
