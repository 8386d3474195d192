#include "record/jobs/map_scan.h"

#include "base/order.h"
#include "base/quantity.h"
#include "perfdata/sample_start.h"
#include "record/code/moved_text.h"
#include "record/system/ring.h"

static uint64_t time_of(const struct map_scan *scan, const uint8_t *record)
{
    if (record_header(record).type != PERF_RECORD_SAMPLE)
        return sample_parser_trailer_time(scan->parser, record);
    struct sample_start start;
    memcpy(&start, record, sizeof start);
    return start.time;
}

static void clear_sideband(void *record)
{
    g_free(UNCONST(((struct sideband *)record)->name));
}

static int earliest_first(const void *left, const void *right)
{
    return ORDER(((const struct sideband *)left)->timestamp,
                 ((const struct sideband *)right)->timestamp);
}

// Appends a ring's new side-band records, up to the first that is later than `horizon`.
static void scan_ring(const struct map_scan *scan, const struct ring *ring, uint64_t *scanned,
                      uint64_t horizon, GArray *records, uint8_t *scratch)
{
    const uint64_t head = ring_head(ring);
    const uint8_t *record;
    for (uint64_t at = *scanned; (record = ring_next(ring, &at, head, scratch)); *scanned = at) {
        struct sideband parsed;
        if (!sideband_is_record_type(record_header(record).type) ||
            !sideband_parse(record, &parsed) || parsed.kernel ||
            (parsed.kind == SIDEBAND_MAP && !parsed.executable))
            continue;
        parsed.timestamp = time_of(scan, record);
        if (parsed.timestamp > horizon)
            return;
        moved_text_restore(&parsed);
        parsed.name = g_strdup(parsed.name);
        g_array_append_val(records, parsed);
    }
}

// A mapping is written before any sample in it, but maybe to another ring, whose head was noted
// earlier. So the rings are scanned beyond `heads`. Records that are later than all before `heads`
// wait for the next round, since what led to them, such as a fork, may not have been seen yet.
void map_scan_rings(struct map_scan *scan, const GArray *rings, const uint64_t *heads,
                    uint8_t *scratch)
{
    const struct ring *list = (const void *)rings->data;
    uint64_t horizon = 0;
    const uint8_t *record;
    for (guint i = 0; i < rings->len; i++) {
        for (uint64_t at = ring_tail(&list[i]);
             (record = ring_next(&list[i], &at, heads[i], scratch));)
            horizon = MAX(horizon, time_of(scan, record));
    }
    g_autoptr(GArray) records = g_array_new(false, false, sizeof(struct sideband));
    g_array_set_clear_func(records, clear_sideband);
    g_array_set_size(scan->scanned, rings->len);
    for (guint i = 0; i < rings->len; i++)
        scan_ring(scan, &list[i], &g_array_index(scan->scanned, uint64_t, i), horizon, records,
                  scratch);
    // No sample of this round is much older than the records of the last.
    code_map_forget_before(scan->map, scan->applied - MIN(scan->applied, NS_PER_SECOND));
    g_array_sort(records, earliest_first);
    for (guint i = 0; i < records->len; i++) {
        struct sideband *each = &g_array_index(records, struct sideband, i);
        scan->applied = each->timestamp = MAX(scan->applied, each->timestamp);
        code_map_apply(scan->map, each);
    }
}
