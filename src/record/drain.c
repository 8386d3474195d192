#include "record/drain.h"

#include <string.h>

#include "perfdata/cursor.h"
#include "record/code/moved_text.h"
#include "record/system/ring.h"

static void see_mapping(struct drain *drain, const uint8_t *record)
{
    struct sideband map;
    if (!sideband_parse(record, &map))
        return;
    // A later record puts the file back in the place of its copy, for perf too.
    if (moved_text_restore(&map)) {
        map.timestamp = task_filter_time_of(record) + 1;
        writer_add_sideband(drain->writer, &map);
    }
    if (drain->load_timer)
        load_timer_see_mapping(drain->load_timer, &map);
    const bool had_id = map.build_id.size;
    map.timestamp = 1; // It was made during the recording.
    symbol_capture_see(drain->symbol_capture, &map, NULL);
    if (!had_id && map.build_id.size)
        writer_add_build_id(drain->writer, map.name, &map.build_id, false);
}

// The sample as it is to be written, or NULL to drop it.
static const uint8_t *prepare_sample(struct drain *drain, const uint8_t *sample)
{
    if (!thinning_keeps(drain->thinning))
        return NULL;
    sample = thinning_scale(drain->thinning, sample, drain->scratch);
    return drain->rewriting ? rewriting_take(drain->rewriting, sample) : sample;
}

static bool has_room(struct drain *drain, size_t size)
{
    drain->full |= drain->max_size && writer_size(drain->writer) + size > drain->max_size;
    return !drain->full;
}

static void add_timed_loads(struct drain *drain, const uint8_t *sample)
{
    const GByteArray *loads = load_timer_take_sample(drain->load_timer, sample);
    if (loads->len && has_room(drain, loads->len)) {
        writer_add_records(drain->writer, loads->data, loads->len);
        thinning_spend(drain->thinning, loads->len);
    }
}

static void take_record(struct drain *drain, const uint8_t *record)
{
    period_control_see(drain->periods, record);
    if (!task_filter_keeps(drain->task_filter, record))
        return;
    if (drain->descendants)
        descendants_see(drain->descendants, record);
    const uint32_t type = record_header(record).type;
    if (drain->allocs && (type == PERF_RECORD_FORK || type == PERF_RECORD_COMM))
        alloc_log_see(drain->allocs, record, task_filter_time_of(record));
    if (drain->coverage)
        coverage_see(drain->coverage, record);
    if (type == PERF_RECORD_SAMPLE && !(record = prepare_sample(drain, record)))
        return;
    const struct perf_event_header header = record_header(record);
    // Samples that were kept may need a mapping that another ring still holds.
    if (!has_room(drain, header.size) && header.type == PERF_RECORD_SAMPLE)
        return;
    if (header.type == PERF_RECORD_MMAP2)
        see_mapping(drain, record);
    if (header.type == PERF_RECORD_SAMPLE) {
        struct sample_start start;
        memcpy(&start, record, sizeof start);
        symbol_capture_see_sample(drain->symbol_capture, start.pid, start.ip);
        if (drain->pages)
            page_watch_see(drain->pages, start.pid, start.time);
    }
    if (header.type == PERF_RECORD_LOST) {
        struct cursor cursor = cursor_in_record(record);
        cursor_u64(&cursor);
        drain->lost += cursor_u64(&cursor);
    }
    drain->samples += header.type == PERF_RECORD_SAMPLE;
    drain->throttles += header.type == PERF_RECORD_THROTTLE;
    writer_add_records(drain->writer, record, header.size);
    if (drain->load_timer && header.type == PERF_RECORD_SAMPLE)
        add_timed_loads(drain, record);
}

void drain_round(struct drain *drain)
{
    const struct ring *rings = (const struct ring *)(void *)drain->rings->data;
    const guint count = drain->rings->len;
    g_autofree uint64_t *heads = g_new(uint64_t, count);
    bool any = false;
    for (guint i = 0; i < count; i++) {
        heads[i] = ring_head(&rings[i]);
        any |= heads[i] != ring_tail(&rings[i]);
    }
    if (drain->regions && !drain->full)
        region_log_drain(drain->regions, drain->writer);
    if (drain->allocs && !drain->full)
        alloc_log_drain(drain->allocs, drain->writer);
    if (drain->load_timer)
        load_timer_begin_round(drain->load_timer);
    if (!any && !drain->steady)
        return;
    // A thread's fork record is written before its first sample, maybe to another ring. So note
    // each ring's head first and then scan all rings: every sample before those heads has a known
    // thread.
    const uint8_t *record;
    for (guint i = 0; task_filter_follows_tasks(drain->task_filter) && i < count; i++) {
        const uint64_t head = ring_head(&rings[i]);
        for (uint64_t at = ring_tail(&rings[i]);
             (record = ring_next(&rings[i], &at, head, drain->scratch));)
            task_filter_show(drain->task_filter, record);
    }
    task_filter_settle(drain->task_filter);
    if (drain->rewriting)
        rewriting_begin_round(drain->rewriting, drain->rings, heads, drain->scratch);
    for (guint i = 0; thinning_has_budget(drain->thinning) && i < count; i++) {
        for (uint64_t at = ring_tail(&rings[i]);
             (record = ring_next(&rings[i], &at, heads[i], drain->scratch));) {
            if (record_header(record).type == PERF_RECORD_SAMPLE &&
                task_filter_keeps(drain->task_filter, record))
                thinning_show(drain->thinning, record,
                              drain->rewriting ? rewriting_sample_size(drain->rewriting)
                                               : record_header(record).size);
        }
    }
    thinning_settle(drain->thinning);
    for (guint i = 0; i < count; i++) {
        for (uint64_t at = ring_tail(&rings[i]);
             (record = ring_next(&rings[i], &at, heads[i], drain->scratch));)
            take_record(drain, record);
        ring_consume(&rings[i], heads[i]);
    }
    writer_end_round(drain->writer);
}
