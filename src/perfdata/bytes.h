// Builds records and feature sections in a GByteArray.
#pragma once

#include "perfdata/format.h"

#include <glib.h>

static inline void bytes_add(GByteArray *bytes, const void *data, size_t size)
{
    g_byte_array_append(bytes, data, (guint)size);
}

static inline void bytes_add_u32(GByteArray *bytes, uint32_t value)
{
    bytes_add(bytes, &value, sizeof value);
}

static inline void bytes_add_u64(GByteArray *bytes, uint64_t value)
{
    bytes_add(bytes, &value, sizeof value);
}

static inline size_t bytes_padded_size(size_t size)
{
    return (size + 7) & ~(size_t)7;
}

// Adds zeros behind the data, up to a multiple of 8 bytes.
static inline void bytes_add_padded(GByteArray *bytes, const void *data, size_t size)
{
    static const uint8_t zeros[8];
    bytes_add(bytes, data, size);
    bytes_add(bytes, zeros, bytes_padded_size(size) - size);
}

static inline void bytes_add_text(GByteArray *bytes, const char *text)
{
    bytes_add_padded(bytes, text, strlen(text) + 1);
}

// Returns the record's position, for bytes_end_record().
static inline size_t bytes_begin_record(GByteArray *bytes, uint32_t type, uint16_t misc)
{
    const struct perf_event_header header = {.type = type, .misc = misc};
    bytes_add(bytes, &header, sizeof header);
    return bytes->len - sizeof header;
}

static inline void bytes_end_record(GByteArray *bytes, size_t position)
{
    g_assert(bytes->len - position <= RECORD_SIZE_MAX);
    struct perf_event_header header = record_header(bytes->data + position);
    header.size = (uint16_t)(bytes->len - position);
    memcpy(bytes->data + position, &header, sizeof header);
}
