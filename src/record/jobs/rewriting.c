#include "record/jobs/rewriting.h"

#include "record/code/running_code.h"
#include "record/jobs/map_scan.h"
#include "record/unwind/unwinding.h"
#include "session/scrubber.h"

#define FIRST_SIZE_GUESS 256
#define SIZE_WEIGHT (1.0 / 256) // Of one sample in the running mean.

struct rewriting {
    struct recording *as_opened; // The events, as the kernel samples them.
    struct sample_parser *parser;
    struct map_scan scan;
    struct running_code *code;
    struct scrubber *scrubber;
    struct unwinding *unwinding; // Or NULL.
    GByteArray *record;
    double mean_size;
};

struct rewriting *rewriting_create(const struct setup *setup, struct recording *recording)
{
    struct code_map *map = code_map_create(recording);
    struct rewriting *rewriting = g_new(struct rewriting, 1);
    *rewriting = (struct rewriting){.as_opened = recording_create(),
                                    .code = running_code_create(map),
                                    .record = g_byte_array_new(),
                                    .mean_size = FIRST_SIZE_GUESS};
    rewriting->parser = sample_parser_create(rewriting->as_opened);
    rewriting->scan =
        (struct map_scan){map, rewriting->parser, g_array_new(false, true, sizeof(uint64_t))};
    rewriting->scrubber = scrubber_create(recording, running_code_source(rewriting->code));
    rewriting->unwinding = unwinding_create(setup->request.stack_size, rewriting->as_opened, map);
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
    if (!scrubber_is_needed(rewriting->scrubber))
        g_clear_pointer(&rewriting, rewriting_destroy);
    return rewriting;
}

void rewriting_destroy(struct rewriting *rewriting)
{
    g_clear_pointer(&rewriting->unwinding, unwinding_destroy);
    scrubber_destroy(rewriting->scrubber);
    running_code_destroy(rewriting->code);
    code_map_destroy(rewriting->scan.map);
    g_array_unref(rewriting->scan.scanned);
    sample_parser_destroy(rewriting->parser);
    recording_destroy(rewriting->as_opened);
    g_byte_array_unref(rewriting->record);
    g_free(rewriting);
}

void rewriting_add_sideband(struct rewriting *rewriting, const struct sideband *record)
{
    code_map_apply(rewriting->scan.map, record);
}

void rewriting_begin_round(struct rewriting *rewriting, const GArray *rings, const uint64_t *heads,
                           uint8_t *scratch)
{
    map_scan_rings(&rewriting->scan, rings, heads, scratch);
    running_code_begin_round(rewriting->code);
    if (rewriting->unwinding)
        unwinding_begin_round(rewriting->unwinding);
}

const uint8_t *rewriting_take(struct rewriting *rewriting, const uint8_t *record)
{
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
    return out->data;
}

size_t rewriting_sample_size(const struct rewriting *rewriting)
{
    return (size_t)rewriting->mean_size;
}

void rewriting_add_notes(const struct rewriting *rewriting, GPtrArray *notes)
{
    if (rewriting->unwinding)
        unwinding_add_note(rewriting->unwinding, notes);
}
