// Compresses records as perf record -z does.
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>
#include <zstd.h>

#define PACKED_STEP 60000 // So many bytes always fit in one record, once they are packed.

// What FEATURE_COMPRESSED holds.
extern const uint32_t packer_feature[5];

// Appends compressed records to `out`. Those of one `packer` form one stream, and each ends where a
// reader can decode all before it. False if memory runs out.
bool packer_pack(ZSTD_CCtx *packer, const uint8_t *records, size_t size, GByteArray *out);
