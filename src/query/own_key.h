// The key `own-line`: the nearest frame, inlined or called, that is in the user's own code.
#pragma once

#include "query/keys.h"

// Of a sample or cell, of which it reads the site and precision. Never NULL.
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
