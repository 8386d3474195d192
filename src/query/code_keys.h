// The keys that go by a sample's instruction.
#pragma once

#include "query/key.h"

#define NO_NAMES " (no names)" // After the name of an image that a comparison makes one row.

// As the `function` and `line` keys would.
char *key_describe_function(const struct function *function);
char *key_describe_site(const struct catalog *catalog, struct site site, enum precision precision,
                        json_t *fields);

// NULL also where the cell's address is not known well enough to have a line.
const struct location *key_location(const struct catalog *catalog, const struct cell *cell);
