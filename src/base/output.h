// Writes a file so that it appears whole or not at all. Until it is committed it is a draft with a
// name of its own, so a failure leaves an earlier file alone.
//
// Under sudo the file belongs to the invoking user. destination.h says which links are followed.
#pragma once

#include "base/destination.h"

enum output_kind {
    // A report, figure or export. NULL or "-" is standard output. That, a pipe and a device are
    // written in place. A file that is replaced keeps its mode.
    OUTPUT_DOCUMENT,
    // An archive. It must be a regular file, and a new one is for its owner alone.
    OUTPUT_PRIVATE,
    // It takes nothing over from what has its name: neither the mode, nor the target of a link.
    OUTPUT_RECORDING,
    // Likewise, and it is not given to the invoking user, since root has a cache too.
    OUTPUT_CACHED,
};

struct output {
    int fd;
    char *path;                      // For messages.
    struct destination *destination; // NULL if it is written in place.
    char *draft;                     // Its name in that folder. NULL once it has its real name.
};

struct output *output_open(const char *path, enum output_kind kind, GError **error);

// Removes the draft, unless it was committed.
void output_destroy(struct output *output);
DEFINE_CLEANUP(output)

// Writes all the bytes to any descriptor. False with errno set.
bool write_all(int fd, const void *data, size_t size);

bool output_write(const struct output *output, const void *data, size_t size, GError **error);

// Gives it its name, and leaves `fd` open. With `keep_old`, what had that name becomes PATH.old.
bool output_commit(struct output *output, bool keep_old, GError **error);
