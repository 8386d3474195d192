// The jitdump format, in which a runtime tells of the code that it makes: when, where, its name,
// its instructions and its source lines.
#pragma once

#include "memlens/cleanup.h"

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

// It holds from `offset` in the code up to the next line.
struct jit_line {
    uint64_t offset;
    const char *file; // NULL where the place is not known.
    uint32_t line;
};

// One compilation of a function, at one address.
struct jit_code {
    uint64_t time; // From when it was there.
    uint64_t address, size;
    const char *name;
    const uint8_t *bytes;         // NULL if they are not known.
    const struct jit_line *lines; // In order of offset.
    uint32_t line_count;
    uint64_t position; // In the file that told of it: the end of its record or line.
};

struct jit_codes {
    GArray *list;     // Of struct jit_code, in the file's order. None is empty or wraps around.
    GPtrArray *owned; // Of GBytes: what they point into.
    bool timed;       // Their times are in ns, and not in ticks of the CPU or missing.
    bool damaged;     // Some of the file could not be read. A last record that is cut is normal.
};

struct jit_codes *jit_codes_create(void);
void jit_codes_destroy(struct jit_codes *codes);
DEFINE_CLEANUP(jit_codes)

// Passes over code that is empty, or that cannot lie in a process.
void jit_codes_add(struct jit_codes *codes, const struct jit_code *code);

// Whether a path is named as runtimes name these files: jit-PID.dump.
bool jitdump_has_name(const char *path);

// Code that was moved is listed once more, with its new address and time.
struct jit_codes *jitdump_parse(GBytes *file);

// `list` is of struct jit_code. Where one has no bytes, its record ends after the name.
GBytes *jitdump_write(const GArray *list);
