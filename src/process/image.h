// An image is one file or region of code, shared by all the processes that map it. A site is one
// instruction in it.
#pragma once

#include "perfdata/sideband.h"
#include "process/jit_image.h"

#define MEMFD_PREFIX "/memfd:"
#define KERNEL_STATICS_SIZE (256 << 20) // Its variables lie within this of its start.

enum image_kind {
    IMAGE_FILE,      // A user executable or library. Offsets are file offsets.
    IMAGE_VDSO,      // Likewise.
    IMAGE_KERNEL,    // Offsets count from `base`.
    IMAGE_MODULE,    // Likewise.
    IMAGE_BPF,       // Likewise. It is one function, and `path` is its name.
    IMAGE_ANONYMOUS, // Made by one process as it ran. Offsets are addresses.
    IMAGE_JIT,       // The part of that which its runtime has told of. Offsets are those of `jit`.
    IMAGE_UNKNOWN,   // In no mapping. Offsets are addresses.
};

struct image {
    uint32_t id; // Dense, from 0.
    const struct recording *recording;
    uint32_t group; // The same for recordings that are added together.
    enum image_kind kind;
    bool kernel;
    bool narrow;              // The vDSO of a 32-bit process.
    uint32_t pid;             // Of IMAGE_ANONYMOUS and IMAGE_JIT.
    char *path;               // As recorded.
    char *name;               // For display: the file's base name, "vmlinux", or the module's name.
    struct build_id build_id; // From the mapping. If it has none, look in the recording's table.
    uint64_t base;
    struct jit_image *jit;        // Of IMAGE_JIT.
    uint64_t first_mapped, inode; // From its first mapping. The inode is 0 if it has a build id.
    bool is_program; // It is the first file that some process mapped, and so no library.
};

static inline bool image_is_made_at_run_time(const struct image *image)
{
    return image->kind == IMAGE_ANONYMOUS || image->kind == IMAGE_JIT;
}

struct site {
    const struct image *image;
    uint64_t offset;
};

// In a table's key, a site is two words: the address of its image, and its offset.
static inline struct site site_of_key(const uint64_t *key)
{
    return (struct site){(const void *)(uintptr_t)key[0], key[1]};
}

static inline bool site_equal(struct site a, struct site b)
{
    return a.image == b.image && a.offset == b.offset;
}

// The set of the images of one or more recordings. They live as long as it does.
struct images;

struct images *images_create(void);
void images_destroy(struct images *images);

// The recordings that follow are compared with the earlier ones, and not added to them.
void images_begin_group(struct images *images);
// The images that follow are this recording's.
void images_begin(struct images *images, const struct recording *recording);
unsigned images_count(const struct images *images);
const struct image *images_at(const struct images *images, unsigned id);
void images_mark_program(struct images *images, const struct image *image);

// The image that a SIDEBAND_MAP maps, and in `offset` the offset of the mapping's first byte.
const struct image *images_intern(struct images *images, const struct sideband *map,
                                  uint64_t *offset);
// A process's IMAGE_JIT, or NULL if the recording carries no JIT code of it.
const struct image *images_intern_jit(struct images *images, uint32_t pid);
// For addresses in no mapping.
const struct image *images_unknown(const struct images *images, bool kernel);
// A recording's IMAGE_KERNEL, or NULL.
const struct image *images_kernel(const struct images *images, const struct recording *recording);

// The name that the kernel gives the module in a file. The caller frees it.
char *image_module_name(const char *path);

// The kind of image that a SIDEBAND_MAP maps.
enum image_kind image_kind_of(const struct sideband *map);

// The id from the image's mapping, or else from the recording's table. It may be empty.
struct build_id image_build_id(const struct image *image);

// What the recording has in place of a build id: the text of elf_file_checksum(), or other text if
// the file was replaced while it was recorded. NULL if there is none. The caller frees it.
char *image_checksum(const struct image *image);
