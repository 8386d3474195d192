// Decompression of whole buffers.
#pragma once

#include <glib.h>

// No input grows past this, whatever it claims.
#define UNPACKED_SIZE_MAX ((size_t)3 << 30)

enum packing {
    PACKING_GZIP,
    PACKING_XZ,
    PACKING_ZSTD,
    PACKING_ZLIB, // For ELF sections. All of `size_max` is allocated, so that should be their size.
};

// NULL if it is damaged, or would be larger than `size_max`. For the second, errno is EFBIG,
// except with PACKING_ZLIB.
GBytes *unpack(enum packing packing, const void *data, size_t size, size_t size_max);

// Unpacks what begins like a gzip, xz or zstd file. For any other bytes it returns a new reference.
GBytes *unpack_if_packed(GBytes *bytes, size_t size_max);
