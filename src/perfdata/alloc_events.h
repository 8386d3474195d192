// The payload of the records that hold the events of `record --allocs`. docs/format.md describes
// it.
#pragma once

#include "base/cursor.h"
#include "memlens/alloc_log.h"

#include <glib.h>

struct alloc_encoder;

// It appends each finished payload to `payloads`, as a GBytes.
struct alloc_encoder *alloc_encoder_create(GPtrArray *payloads);
void alloc_encoder_destroy(struct alloc_encoder *encoder);

void alloc_encoder_add(struct alloc_encoder *encoder, uint32_t pid,
                       const struct alloc_event *event);
// Finishes the payload that has been begun, if any.
void alloc_encoder_flush(struct alloc_encoder *encoder);

// Fills `events`, and returns their number: 0 if the payload is damaged.
#define PAYLOAD_EVENTS_MAX 20000
unsigned alloc_events_decode(struct cursor payload, struct alloc_event *events);
