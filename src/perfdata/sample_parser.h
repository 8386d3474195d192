// Each event lays out its samples, and the trailers of its other records, in its own way. This
// finds the event that a record belongs to, and takes the record apart.
#pragma once

#include "perfdata/cursor.h"
#include "perfdata/recording.h"

#define EVENTS_MAX 4096
#define EVENT_IDS_MAX (4 << 20)

#define NO_EVENT UINT32_MAX

// Bits of sample_type that are newer than Linux 7.3. A bit does not tell where its field stands, so
// no sample of an event that has one is read.
#define UNKNOWN_SAMPLE_FIELDS (~(2 * (uint64_t)PERF_SAMPLE_WEIGHT_STRUCT - 1))

struct block;

// The samples of a run, where they need more than their own records: a deferred chain, or the
// earlier counts of a group.
struct completed_samples {
    GArray *samples;   // Of struct raw_sample.
    GPtrArray *chains; // The memory that they point into, beside the run.
    uint64_t unreadable;
};

// One record, or several samples in a row.
struct run {
    const uint8_t *bytes;
    size_t size;
    uint64_t position; // Grows with each byte, decompressed ones too.
    struct block *block;
    uint64_t samples;
    uint64_t earliest, latest; // Of their times, where stream_next() was told their place.
    struct completed_samples *completed; // Or NULL. stream_release() frees it.
};

struct sample_parser;

struct sample_parser *sample_parser_create(struct recording *recording);
void sample_parser_destroy(struct sample_parser *sample_parser);

// Adds an event to the recording. `attr` is as long as the writer's struct was.
bool sample_parser_add_event(struct sample_parser *sample_parser, struct cursor attr,
                             struct cursor ids, GError **error);

// The same for an event that the recorder has opened.
void sample_parser_copy_event(struct sample_parser *sample_parser, const struct event *event);

// The same for a RECORD_ATTR, which a pipe has for each event. A record whose first id is
// known already lists more ids of that event.
bool sample_parser_read_attr(struct sample_parser *sample_parser, const uint8_t *record,
                             GError **error);

// The size of the attr at the cursor.
static inline size_t attr_size_in(struct cursor cursor)
{
    cursor_u32(&cursor);
    return cursor_u32(&cursor) ?: PERF_ATTR_SIZE_VER0;
}

// NULL for an unknown id.
struct event *sample_parser_event_with_id(const struct sample_parser *sample_parser, uint64_t id);

// The same as an index in the recording's events, or NO_EVENT.
uint32_t sample_parser_event_index(const struct sample_parser *sample_parser, uint64_t id);

// From the PERF_SAMPLE_READ field to the end of a sample of this event, which has been parsed.
struct cursor sample_parser_counts(const struct sample_parser *sample_parser, uint32_t event,
                                   const uint8_t *record);

// Whether samples and all other records carry a time.
bool sample_parser_timed(const struct sample_parser *sample_parser);

// Where all events' samples have their time, in bytes. 0 if they have none, or not in one place.
unsigned sample_parser_time_offset(const struct sample_parser *sample_parser);

// Goes through samples that stand in a row. Several threads may, while no event is added.
struct sample_walk {
    const struct sample_parser *sample_parser;
    const uint8_t *next, *end;
    uint64_t position;                         // Of `end`, in the stream.
    uint64_t unreadable;                       // Those that it has passed over.
    const struct completed_samples *completed; // If it is not NULL, they are handed out instead.
    guint handed_out;

    // Of the last sample.
    uint32_t event;
    uint64_t id;
    const struct shape *shape;
};

static inline struct sample_walk sample_walk_over(const struct sample_parser *parser,
                                                  const struct run *run)
{
    return (struct sample_walk){parser, run->bytes, run->bytes + run->size,
                                run->position + run->size, .completed = run->completed};
}

// The parse stage. Takes apart up to `room` samples, and returns how many: 0 at the end. It passes
// over a sample of no known event, and one whose fields do not end where its record ends.
unsigned sample_walk_parse(struct sample_walk *walk, struct raw_sample *samples, unsigned room);

// The time in the trailer of any other kernel record, or 0.
uint64_t sample_parser_trailer_time(const struct sample_parser *sample_parser,
                                    const uint8_t *record);

// These step over a sample's counts and its branches, for a read_format and a branch_sample_type.
void sample_skip_counts(struct cursor *cursor, uint64_t format);
void sample_skip_branches(struct cursor *cursor, uint64_t type);

// The bytes of the registers in a mask such as sample_regs_user. Which register a bit from 24 on
// stands for depends on whether the event samples vectors, but it always has one word. We read only
// the bits below 24.
static inline uint16_t sample_registers_size(uint64_t mask)
{
    return (uint16_t)((size_t)__builtin_popcountll(mask) * sizeof(uint64_t));
}

// Steps over a sample's user or interrupt registers, of `size` bytes, and over any vector registers
// after them. Returns the former, or NULL if the sample has none. `abi` becomes
// PERF_SAMPLE_REGS_ABI_NONE, _32 or _64. An unknown layout counts as an overrun.
const uint8_t *sample_take_registers(struct cursor *cursor, size_t size, uint64_t *abi);
