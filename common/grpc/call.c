#include "common/grpc/call.h"

#include <stdalign.h>
#include <stdarg.h>
#include <stdio.h>

#include "common/grpc/pool.h"
#include "common/memory.h"
#include "common/remoting/server.h"
#include "common/unicode.h"

#define ALIGNMENT alignof(max_align_t)
#define CHUNK_BYTES 4096
/* Two bytes on the wire can stand for a whole struct, so decoding needs a limit of its own. */
#define DECODED_EXTRA_BYTES (512u << 10)
#define STATUS_TEXT_MAX_BYTES 1024

static size_t aligned(size_t size)
{
    return (size + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
}

void arena_start_after(struct arena *arena, const struct buffer *used)
{
    size_t start = MIN_OF(used->capacity, aligned(used->size));
    arena->next = used->data + start;
    arena->left = used->capacity - start;
}

/* Not inlined, so that the usual case saves no registers. */
__attribute__((noinline)) static void *take_from_new_chunk(struct arena *arena, size_t size)
{
    size_t room = size > CHUNK_BYTES / 4 ? size : CHUNK_BYTES;
    void **chunk = allocate(ALIGNMENT + room);
    *chunk = arena->chunks;
    arena->chunks = chunk;
    arena->chunk_bytes += room;
    uint8_t *start = (uint8_t *)chunk + ALIGNMENT;
    if (room > size) {
        arena->next = start + size;
        arena->left = room - size;
    }
    return start;
}

static inline void *arena_take(struct arena *arena, size_t size)
{
    size = aligned(MAX_OF(size, 1));
    if (size > arena->left)
        return take_from_new_chunk(arena, size);
    arena->left -= size;
    arena->next += size;
    return arena->next - size;
}

void *grpc_allocate(struct grpc_call *call, size_t size)
{
    return memset(arena_take(&call->arena, size), 0, size);
}

void *grpc_allocate_lasting(struct grpc_call *call, size_t size)
{
    bool fits = aligned(MAX_OF(size, 1)) <= call->lasting.left;
    call->keeps_request |= !fits;
    return memset(arena_take(fits ? &call->lasting : &call->arena, size), 0, size);
}

struct bytes grpc_copy(struct grpc_call *call, struct bytes bytes)
{
    if (bytes.size == 0)
        return NO_BYTES;
    return (struct bytes){memcpy(arena_take(&call->arena, bytes.size), bytes.data, bytes.size),
                          bytes.size};
}

static void *take_for_decoding(void *arg, size_t size)
{
    struct grpc_call *call = arg;
    size_t limit = 2 * call->message.size + DECODED_EXTRA_BYTES;
    return call->arena.chunk_bytes + size > limit ? NULL : arena_take(&call->arena, size);
}

static void leave_to_the_arena(void *arg, void *pointer)
{
    (void)arg, (void)pointer;
}

bool grpc_call_decode(struct grpc_call *call)
{
    ProtobufCAllocator allocator = {take_for_decoding, leave_to_the_arena, call};
    call->request = protobuf_c_message_unpack(call->method->request, &allocator, call->message.size,
                                              call->message.data);
    return call->request != NULL;
}

static void free_request(struct grpc_call *call)
{
    for (void **chunk = call->arena.chunks, **next; chunk; chunk = next) {
        next = *chunk;
        free(chunk);
    }
    pool_give(call->input.data, call->input.capacity);
}

void grpc_drop_request(struct grpc_call *call)
{
    if (call->keeps_request)
        return;
    free_request(call);
    call->request = NULL;
    call->message = NO_BYTES;
    call->input = (struct buffer){0};
    call->arena = (struct arena){0};
}

void grpc_call_free(struct grpc_call *call)
{
    free_request(call);
    buffer_free(&call->answer);
    pool_give(call, call->block_bytes);
}

ProtobufCBinaryData grpc_text(struct grpc_call *call, struct bytes text)
{
    if (utf8_is_valid(text))
        return pb_bytes(text);
    struct buffer valid = {0};
    while (text.size > 0) {
        uint32_t code_point;
        bool is_character = utf8_next(&text, &code_point);
        utf8_add(&valid, is_character ? code_point : 0xFFFD);
    }
    text = grpc_copy(call, buffer_bytes(&valid));
    buffer_free(&valid);
    return pb_bytes(text);
}

Pb__Status *grpc_status_new(struct grpc_call *call, enum status_code code, const char *text)
{
    Pb__Status *status = grpc_allocate(call, sizeof *status);
    pb__status__init(status);
    PB_SET(*status, code, (int32_t)code);
    PB_SET(*status, message, grpc_text(call, grpc_copy(call, bytes_of(text))));
    return status;
}

bool grpc_is_cancelled(const struct grpc_call *call)
{
    return call->relayed ? !peer_is_open(call->relayed->to.peer)
                         : atomic_load_explicit(&call->is_cancelled, memory_order_relaxed);
}

void grpc_encode(struct buffer *out, const ProtobufCMessage *message)
{
    size_t size = protobuf_c_message_get_packed_size(message);
    uint8_t *at = buffer_reserve(out, GRPC_PREFIX_BYTES + size);
    at[0] = 0;
    store_be32(at + 1, (uint32_t)size);
    out->size += GRPC_PREFIX_BYTES + protobuf_c_message_pack(message, at + GRPC_PREFIX_BYTES);
}

void grpc_charge(struct grpc_call *call, size_t bytes)
{
    if (call->relayed) {
        request_charge(call->relayed, bytes);
        return;
    }
    call->charged_bytes += bytes;
    *call->all_waiting_bytes += bytes;
}

void grpc_finish(struct grpc_call *call)
{
    call->give_back(call);
}

void grpc_reply(struct grpc_call *call, const ProtobufCMessage *response)
{
    grpc_encode(&call->answer, response);
    grpc_finish(call);
}

void grpc_reply_ok(struct grpc_call *call)
{
    Pb__StatusResponse response = PB__STATUS_RESPONSE__INIT;
    response.status = pb_status_ok();
    grpc_reply(call, &response.base);
}

void grpc_refuse(struct grpc_call *call, enum status_code code, const char *format, ...)
{
    char text[STATUS_TEXT_MAX_BYTES];
    va_list args;
    va_start(args, format);
    (void)vsnprintf(text, sizeof text, format, args);
    va_end(args);
    Pb__ChangeInvisibleDurationResponse response = PB__CHANGE_INVISIBLE_DURATION_RESPONSE__INIT;
    response.status = grpc_status_new(call, code, text);
    /* Python's SDK takes the handle from this call's answer even if it has failed. */
    if (call->method->id == GRPC_CHANGE_INVISIBLE_DURATION) {
        const Pb__ChangeInvisibleDurationRequest *request = call->request;
        PB_SET(response, receipt_handle, grpc_text(call, bytes_of_pb(request->receipt_handle)));
    }
    if (call->method->id == GRPC_TELEMETRY)
        call->ends_stream =
            code == CODE_UNAUTHORIZED ? GRPC_STATUS_UNAUTHENTICATED : GRPC_STATUS_INVALID_ARGUMENT;
    grpc_reply(call, &response.base);
}
