// Follows the files in which runtimes tell of the code that they make: /tmp/perf-PID.map, and
// jit-PID.dump. Others may be able to write where these lie, so only a file of the process's owner,
// or of root, is trusted, and never a link.
#pragma once

#include "perfdata/writer.h"

struct jit_capture;

struct jit_capture *jit_capture_create(void);
void jit_capture_destroy(struct jit_capture *capture);

// For an executable mapping of anonymous memory, or of a jitdump file.
void jit_capture_see(struct jit_capture *capture, const struct sideband *map);

void jit_capture_see_sample(struct jit_capture *capture, uint32_t pid, uint64_t address);

// A perf map has no times and no instructions. This notes how far each has grown, which dates its
// lines, and copies the functions that were sampled since the last call.
void jit_capture_poll(struct jit_capture *capture);

// Attaches what a process has told of the code at `addresses`, which are uint64_t in ascending
// order. Appends a sentence to `notes` for a file that cannot be used.
void jit_capture_keep(struct jit_capture *capture, uint32_t pid, const GArray *addresses,
                      struct writer *writer, GPtrArray *notes);
