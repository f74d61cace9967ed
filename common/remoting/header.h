/* common/remoting/header.h: the two forms of a frame's header. Internal to common/remoting. */
#pragma once

#include "common/remoting/frame.h"

#define LANGUAGE_OTHER 7

int language_by_name(struct bytes name);

/* Each fills in a zeroed frame, whose fields point at room for FRAME_MAX_FIELDS. */
bool json_header_decode(uint8_t *data, size_t size, struct frame *frame, struct error *err);
bool binary_header_decode(const uint8_t *data, size_t size, struct frame *frame, struct error *err);

void json_header_encode(struct buffer *out, const struct frame *frame);
void binary_header_encode(struct buffer *out, const struct frame *frame);
