// Turns the kernel's samples into those of the file. It unwinds copies of the stack, and takes out
// the program's data before any of it is written.
#include "base/quantity.h"
#include "perfdata/sample_parser.h"
#include "record/code/moved_text.h"
#include "record/code/running_code.h"
#include "record/jobs/side_job.h"
#include "record/unwind/unwinding.h"
#include "session/scrubber.h"

#define FIRST_SIZE_GUESS 256
#define SIZE_WEIGHT (1.0 / 256) // Of one sample in the running mean.

struct rewriting {
    struct job_context *context;
    struct recording *as_opened; // The events, as the kernel samples them.
    struct sample_parser *parser;
    struct code_map *map; // It is kept ahead of the samples that are being taken.
    GArray *scanned;      // Of uint64_t: for each ring, how far its side-band records are known.
    uint64_t applied;     // The time of the latest of them.
    struct running_code *code;
    struct scrubber *scrubber;
    struct unwinding *unwinding; // Or NULL.
    GByteArray *record;
    double mean_size;
};

static void destroy(void *self)
{
    struct rewriting *rewriting = self;
    g_clear_pointer(&rewriting->unwinding, unwinding_destroy);
    scrubber_destroy(rewriting->scrubber);
    running_code_destroy(rewriting->code);
    code_map_destroy(rewriting->map);
    g_array_unref(rewriting->scanned);
    sample_parser_destroy(rewriting->parser);
    recording_destroy(rewriting->as_opened);
    g_byte_array_unref(rewriting->record);
    g_free(rewriting);
}

// Changes the attributes of the recording's events, to describe the rewritten samples.
static void *create(struct job_context *context)
{
    struct recording *recording = context->recording;
    struct code_map *map = code_map_create(recording);
    struct rewriting *rewriting = g_new(struct rewriting, 1);
    *rewriting = (struct rewriting){.context = context,
                                    .as_opened = recording_create(),
                                    .map = map,
                                    .scanned = g_array_new(false, true, sizeof(uint64_t)),
                                    .code = running_code_create(map, context->code),
                                    .record = g_byte_array_new(),
                                    .mean_size = FIRST_SIZE_GUESS};
    rewriting->parser = sample_parser_create(rewriting->as_opened);
    rewriting->scrubber = scrubber_create(recording, running_code_source(rewriting->code));
    rewriting->unwinding =
        unwinding_create(context->setup->request.stack_size, rewriting->as_opened, map);
    for (guint i = 0; i < recording->events->len; i++) {
        struct event *event = recording->events->pdata[i];
        sample_parser_copy_event(rewriting->parser, event);
        // An unwound chain does not need the top of the stack. But the timer, the only event that
        // keeps a register, needs it to find the call that led to a function.
        struct perf_event_attr *kept = scrubber_attr(rewriting->scrubber, i);
        if (rewriting->unwinding && !kept->sample_regs_intr) {
            kept->sample_type &= ~(uint64_t)PERF_SAMPLE_STACK_USER;
            kept->sample_stack_user = 0;
        }
        event->attr = *kept;
    }
    if (scrubber_is_needed(rewriting->scrubber))
        context->rewritten_size = FIRST_SIZE_GUESS;
    else
        g_clear_pointer(&rewriting, destroy);
    return rewriting;
}

// The records in the rings are applied earlier, by scan_rings().
static void see_sideband(void *self, const struct sideband *record)
{
    const struct rewriting *rewriting = self;
    if (!record->timestamp)
        code_map_apply(rewriting->map, record);
}

static void clear_sideband(void *record)
{
    g_free(UNCONST(((struct sideband *)record)->name));
}

// Appends a ring's new side-band records, up to the first that is later than `horizon`.
static void scan_ring(const struct ring *ring, uint64_t *scanned, uint64_t horizon, GArray *records,
                      uint8_t *scratch)
{
    const uint64_t head = ring_head(ring);
    const uint8_t *record;
    for (uint64_t at = *scanned; (record = ring_next(ring, &at, head, scratch)); *scanned = at) {
        struct sideband parsed;
        if (!ring_parse_sideband(record, &parsed) || parsed.kernel ||
            (parsed.kind == SIDEBAND_MAP && !parsed.executable))
            continue;
        if (parsed.timestamp > horizon)
            return;
        moved_text_restore(&parsed);
        parsed.name = g_strdup(parsed.name);
        g_array_append_val(records, parsed);
    }
}

// A mapping is written before any sample in it, but maybe to another ring, whose head was noted
// earlier. So the rings are scanned beyond the round's heads. Records that are later than all
// before the heads wait for the next round, since what led to them, such as a fork, may not have
// been seen yet.
static void scan_rings(struct rewriting *rewriting, const struct round *round)
{
    uint64_t horizon = 0;
    const uint8_t *record;
    for (guint i = 0; i < round->count; i++) {
        for (uint64_t at = ring_tail(&round->rings[i]);
             (record = ring_next(&round->rings[i], &at, round->heads[i], round->scratch));)
            horizon = MAX(horizon, ring_record_time(record));
    }
    g_autoptr(GArray) records = g_array_new(false, false, sizeof(struct sideband));
    g_array_set_clear_func(records, clear_sideband);
    g_array_set_size(rewriting->scanned, round->count);
    for (guint i = 0; i < round->count; i++)
        scan_ring(&round->rings[i], &g_array_index(rewriting->scanned, uint64_t, i), horizon,
                  records, round->scratch);
    // No sample of this round is much older than the records of the last.
    code_map_forget_before(rewriting->map,
                           rewriting->applied - MIN(rewriting->applied, NS_PER_SECOND));
    g_array_sort(records, sideband_compare_times);
    for (guint i = 0; i < records->len; i++) {
        struct sideband *each = &g_array_index(records, struct sideband, i);
        rewriting->applied = each->timestamp = MAX(rewriting->applied, each->timestamp);
        code_map_apply(rewriting->map, each);
    }
}

static void begin_round(void *self, const struct round *round)
{
    struct rewriting *rewriting = self;
    scan_rings(rewriting, round);
    running_code_begin_round(rewriting->code);
    if (rewriting->unwinding)
        unwinding_begin_round(rewriting->unwinding);
}

static const uint8_t *filter_sample(void *self, const uint8_t *record)
{
    struct rewriting *rewriting = self;
    struct sample_walk walk =
        sample_walk_over(rewriting->parser, &(struct run){record, record_header(record).size});
    struct raw_sample sample;
    if (!sample_walk_parse(&walk, &sample, 1))
        return NULL;
    if (rewriting->unwinding)
        unwinding_replace_chain(rewriting->unwinding, &sample);
    GByteArray *out = g_byte_array_set_size(rewriting->record, 0);
    if (!scrubber_add_sample(rewriting->scrubber, record, &sample, out))
        return NULL;
    rewriting->mean_size += (out->len - rewriting->mean_size) * SIZE_WEIGHT;
    rewriting->context->rewritten_size = (size_t)rewriting->mean_size;
    return out->data;
}

static void finish(void *self)
{
    const struct rewriting *rewriting = self;
    if (rewriting->unwinding)
        unwinding_add_note(rewriting->unwinding, rewriting->context->notes);
}

const struct side_job rewriting_job = {
    .create = create,
    .destroy = destroy,
    .begin_round = begin_round,
    .see_sideband = see_sideband,
    .filter_sample = filter_sample,
    .finish = finish,
};
