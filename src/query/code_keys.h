// The keys that go by a sample's instruction, or by the calls that led to it.
#pragma once

#include "query/keys.h"

#define NO_NAMES " (no names)" // After the name of an image that a comparison makes one row.

// As the `function` and `line` keys would.
char *key_describe_function(const struct function *function);
char *key_describe_site(const struct catalog *catalog, struct site site, enum precision precision,
                        json_t *fields);

// The labels of distinct values of the `line` key that are shown together. No two in one image are
// equal. The caller frees them with g_strfreev().
char **key_describe_lines(const struct catalog *catalog, const struct key_value *values,
                          size_t count);

// The frame that the instruction is in. NULL for no location.
static inline const struct frame *innermost_frame(const struct location *location)
{
    return location ? &location->frames[location->depth - 1] : NULL;
}

// NULL also where the cell's address is not known well enough to have a line.
const struct location *key_location(const struct catalog *catalog, const struct cell *cell);

// The key `own-line`: the nearest frame, inlined or called, that is in the user's own code. It
// reads the site and precision of the cell. Never NULL.
const struct own_line *own_line_find(const struct catalog *catalog, const struct cell *cell,
                                     uint32_t chain);

// NULL unless `own-line` is among the keys.
const struct own_line *own_line_of_cell(const struct keys *keys, const struct catalog *catalog,
                                        const struct profile *profile, const struct cell *cell);

bool keys_have_own_line(const struct keys *keys);

// Whether some key needs the lines of this image. `own-line` needs none of a system's library.
bool keys_read_lines_in(const struct keys *keys, const struct catalog *catalog,
                        const struct image *image);

// Sets the key's fields, and returns its label.
char *own_line_describe(const struct own_line *line, json_t *fields);
