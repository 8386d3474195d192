// One process's JIT code, laid out as if it were a file. All compilations of a function lie side by
// side, so that it is one symbol. Equal ones, such as those before and after a move, share a place.
#pragma once

#include "process/jit_history.h"

// A distinct compilation, and its place in the image.
struct jit_part {
    uint64_t offset;
    const struct jit_code *code;
    uint64_t function_start, function_end;
    const char *function; // NULL if the runtime gave it no name.
};

struct jit_image;

// `dump` is in the jitdump format.
struct jit_image *jit_image_create(GBytes *dump);
void jit_image_destroy(struct jit_image *image);
DEFINE_CLEANUP(jit_image)

// As jit_history_find(). If there is code, `offset` is set to that of the result's `start`.
struct jit_find jit_image_find(const struct jit_image *image, uint64_t address, uint64_t time,
                               uint64_t *offset);

// Each is NULL if there is none at that offset.
const struct jit_part *jit_image_part(const struct jit_image *image, uint64_t offset);
const struct jit_line *jit_image_line(const struct jit_image *image, uint64_t offset);
