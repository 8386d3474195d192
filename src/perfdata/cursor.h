// Cursors over the records of a perf.data file.
#pragma once

#include "base/cursor.h"
#include "perfdata/format.h"

// What follows the header of a whole record.
static inline struct cursor cursor_in_record(const uint8_t *record)
{
    const size_t header_size = sizeof(struct perf_event_header);
    return cursor_over(record + header_size, record_header(record).size - header_size);
}

// Steps over the next record and returns it. NULL at the end, and for a record that is cut short or
// damaged, which is an overrun.
static inline const uint8_t *cursor_take_record(struct cursor *cursor)
{
    if (cursor_left(cursor) < sizeof(struct perf_event_header))
        return NULL;
    const uint16_t size = record_header(cursor->next).size;
    return cursor_take(cursor, size < sizeof(struct perf_event_header) ? UINT64_MAX : size);
}
