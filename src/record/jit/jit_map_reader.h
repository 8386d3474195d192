// Reads a perf map as it grows. The map has no instructions, so this copies those of sampled
// functions from the process.
#pragma once

#include "perfdata/jitdump.h"

struct jit_map_reader;

struct jit_map_reader *jit_map_reader_create(void);
void jit_map_reader_destroy(struct jit_map_reader *reader);

// When the bytes before `position` had been written.
typedef uint64_t time_of_position_t(const void *context, uint64_t position);

// Reads the lines that are new, or all if the file was written anew. Without `is_last`, a line that
// has no end yet is left for later. False with errno set.
bool jit_map_reader_read(struct jit_map_reader *reader, int fd, bool is_last,
                         time_of_position_t *time_of, const void *context);

// Copies the function that is at an address now, unless that was done. `room` is the number of
// bytes that may still be copied.
void jit_map_reader_copy(struct jit_map_reader *reader, uint32_t pid, uint64_t address,
                         size_t *room);

// Of struct jit_code: all lines so far.
const GArray *jit_map_reader_codes(const struct jit_map_reader *reader);
