// The payload of the records that hold the events of `record --allocs`.
//
// It is one zstd frame. Events are in no order of time, but each stands before the samples that
// need it. A number is an unsigned LEB128. A difference is from the last such field in the record,
// or from 0, and is written as twice its value, or if negative, twice its magnitude less one.
//   size and kind  A number: the size times 16, plus 8 if the stack is in full, plus the kind.
//   stack          Its 64-bit hash, or only the low byte, which stands for the record's last hash
//                  with that low byte.
//   address        A difference.
//   time           A difference. ALLOC_OWNER and ALLOC_FRAME have none.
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
