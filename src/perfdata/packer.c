#include "perfdata/packer.h"

#include "perfdata/bytes.h"

// A version, zstd, its level, a ratio, and how much one record may unpack to. perf 7.3 refuses a
// file in which that is no multiple of 4,096.
const uint32_t packer_feature[5] = {0, 1, COMPRESSION_LEVEL, 1, 2 * (RECORD_SIZE_MAX + 1)};

bool packer_pack(ZSTD_CCtx *packer, const uint8_t *records, size_t size, GByteArray *out)
{
    bool done = true;
    for (size_t at = 0; at < size; at += PACKED_STEP) {
        ZSTD_inBuffer in = {records + at, MIN(size - at, PACKED_STEP), 0};
        const size_t position = bytes_begin_record(out, RECORD_COMPRESSED, 0), start = out->len;
        g_byte_array_set_size(out, (guint)(position + RECORD_SIZE_MAX));
        ZSTD_outBuffer packed = {out->data, out->len, start};
        done &= ZSTD_compressStream2(packer, &packed, &in, ZSTD_e_flush) == 0;
        g_byte_array_set_size(out, (guint)packed.pos);
        bytes_end_record(out, position);
    }
    return done;
}
