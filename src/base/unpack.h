// Decompression of whole buffers.
#pragma once

#include <glib.h>
#include <stdbool.h>

// No input grows past this, whatever it claims.
#define UNPACKED_SIZE_MAX ((size_t)3 << 30)

enum packing {
    PACKING_GZIP,
    PACKING_XZ,
    PACKING_ZSTD,
};

// NULL if it is damaged, or would be larger than `size_max`. For the second, errno is EFBIG.
GBytes *unpack(enum packing packing, const void *data, size_t size, size_t size_max);

// For an ELF section, packed with zlib or zstd. False unless it fills `out` exactly.
bool unpack_section(bool is_zstd, const void *data, size_t size, void *out, size_t out_size);

// Unpacks what begins like a gzip, xz or zstd file. For any other bytes it returns a new reference.
GBytes *unpack_if_packed(GBytes *bytes, size_t size_max);
