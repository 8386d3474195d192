// Keeps the instructions around the timer's samples in code that has no file: the kernel as it has
// patched itself, and a JIT's. A report needs them to step back from a sample to its access.
//
// It knows no functions. It decodes from addresses that are known to have run, along jumps and
// branches, and keeps only the bytes that it has decoded.
#pragma once

#include "memlens/backend.h"
#include "perfdata/writer.h"
#include "record/code/live_code.h"

struct code_capture;

// The arguments are as for live_code_create(). With no `read_kernel` it keeps nothing, and serves
// only code_capture_excerpt().
struct code_capture *code_capture_create(read_kernel_page *read_kernel, const void *context);
void code_capture_destroy(struct code_capture *capture);
DEFINE_CLEANUP(code_capture)

// What it reads the code through.
struct live_code *code_capture_live_code(const struct code_capture *capture);

// Show it each mapping, so that it knows which user code has no file.
void code_capture_see_mapping(struct code_capture *capture, const struct sideband *map);

// Says that the thread of `tick` has an instruction at `address`, at that time.
void code_capture_add(struct code_capture *capture, const struct raw_sample *tick,
                      uint64_t address);

// For a tick in user code that has no file: its instruction, and the few before it, where those are
// known and no known jump leads past them. `start` is an address. Valid until the next call.
bool code_capture_excerpt(struct code_capture *capture, const struct raw_sample *tick,
                          struct code *excerpt);

// Code that is used from now on is read again, unless it was read within the last 10 ms.
void code_capture_begin_round(struct code_capture *capture);

// Attaches all that it has kept.
void code_capture_finish(struct code_capture *capture, struct writer *writer);
