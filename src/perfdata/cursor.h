// A cursor over a record of a perf.data file.
#pragma once

#include "base/cursor.h"
#include "perfdata/format.h"

// What follows the header of a whole record.
static inline struct cursor cursor_in_record(const uint8_t *record)
{
    const size_t header_size = sizeof(struct perf_event_header);
    return cursor_over(record + header_size, record_header(record).size - header_size);
}
