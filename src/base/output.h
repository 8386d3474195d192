// The file of a new recording. It has a name of its own until the recording has really begun, so
// that a failure leaves an earlier recording alone.
#pragma once

#include "memlens/cleanup.h"

#include <stdbool.h>

struct output {
    int fd;
    char *path;
    char *draft; // NULL once it has its real name.
};

// It is for its owner alone, and under sudo that is the invoking user.
struct output *output_create(const char *path, GError **error);
void output_destroy(struct output *output);
DEFINE_CLEANUP(output)

// Gives it its name. With `keep_old`, what had that name becomes PATH.old.
bool output_commit(struct output *output, bool keep_old, GError **error);
