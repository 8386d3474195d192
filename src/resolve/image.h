// An image is one file or region of code, shared by all the processes that map it. A site is one
// instruction in it.
#pragma once

#include "perfdata/change.h"

enum image_kind {
    IMAGE_FILE,    // A user executable or library. Offsets are file offsets.
    IMAGE_KERNEL,  // Offsets count from `base`.
    IMAGE_MODULE,  // Likewise.
    IMAGE_PSEUDO,  // No file: the vDSO, or anonymous memory, in which offsets are addresses.
    IMAGE_UNKNOWN, // In no mapping. Offsets are addresses.
};

struct image {
    uint32_t id; // Dense, from 0.
    enum image_kind kind;
    char *path;               // As recorded.
    char *name;               // For display: the file's base name, "vmlinux", or the module's name.
    struct build_id build_id; // From the mapping. If it has none, look in the recording's table.
    uint64_t base;
};

struct site {
    const struct image *image;
    uint64_t offset;
};

// The set of a recording's images. They live as long as it does.
struct images;

struct images *images_create(void);
void images_destroy(struct images *images);

// The image that a CHANGE_MAP maps, and in `offset` the offset of the mapping's first byte.
const struct image *images_intern(struct images *images, const struct change *map,
                                  uint64_t *offset);
// For addresses in no mapping.
const struct image *images_unknown(const struct images *images, bool kernel);
const struct image *images_get(const struct images *images, uint32_t id);
