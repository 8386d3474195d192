#include "perfdata/throttling.h"

#include "base/order.h"
#include "perfdata/cursor.h"

#define RECORDS_MAX 4000000 // Their number alone then shows that sampling was throttled.
// A task's event stays throttled while the task sleeps, but it loses at most a tick of the clock.
#define TICK_MAX_NS 10000000

struct throttle {
    uint64_t stream, time; // The stream is one event on one CPU or thread.
    bool ends;
};

uint64_t throttle_length(uint64_t start, uint64_t end)
{
    return MIN(end - start, TICK_MAX_NS);
}

GArray *throttling_create(void)
{
    return g_array_new(false, false, sizeof(struct throttle));
}

void throttling_add(GArray *records, const uint8_t *record)
{
    struct cursor cursor = cursor_in_record(record);
    struct throttle throttle = {.time = cursor_u64(&cursor),
                                .ends = record_header(record).type == PERF_RECORD_UNTHROTTLE};
    cursor_u64(&cursor); // The id, which inherited events share.
    throttle.stream = cursor_u64(&cursor);
    if (records->len < RECORDS_MAX)
        g_array_append_val(records, throttle);
}

static int compare_throttles(const void *left, const void *right)
{
    const struct throttle *a = left, *b = right;
    return ORDER(a->stream, b->stream) ?: ORDER(a->time, b->time) ?: ORDER(b->ends, a->ends);
}

uint64_t throttling_time(GArray *records)
{
    g_array_sort(records, compare_throttles);
    const struct throttle *all = (const void *)records->data;
    uint64_t time = 0;
    for (guint i = 1; i < records->len; i++) {
        if (all[i].ends && !all[i - 1].ends && all[i].stream == all[i - 1].stream)
            time += throttle_length(all[i - 1].time, all[i].time);
    }
    return time;
}
