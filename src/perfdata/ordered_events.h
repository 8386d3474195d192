// Records are in time order only within one ring. A recorder drains all rings in each round, so
// whatever is earlier than a record of one round is in the file by the end of the next. This holds
// samples back until then, without copying them, and sorts the side-band records among them.
#pragma once

#include "perfdata/sample_parser.h"
#include "perfdata/sideband.h"
#include "perfdata/stream.h"

// Samples arrive in file order, which is time order only within one CPU. Side-band records arrive
// sorted, each before any sample that is later than it. So a sample may be earlier than the last of
// them, and must be looked up in the state of its own time.
struct visitor {
    void *context;
    bool (*sideband)(void *context, const struct sideband *record, GError **error);
    // The visitor may go on reading the run, on any thread, until it calls stream_release(). None
    // of its samples is later than `latest`.
    bool (*samples)(void *context, const struct run *run, const struct sample_parser *parser,
                    uint64_t latest, GError **error);
    // It must release all runs, and stop using the recording, which is about to change.
    bool (*wait)(void *context, GError **error);
    // A thread's marks come in order, and before the samples that follow them.
    void (*mark)(void *context, const struct mark *mark);
    // After each round. No further sample is earlier than `horizon`. False ends the reading.
    bool (*round)(void *context, uint64_t horizon);
    // `total` is 0 for a pipe.
    void (*progress)(void *context, uint64_t bytes, uint64_t total);
};

struct ordered_events;

struct ordered_events *ordered_events_create(struct recording *recording,
                                             const struct sample_parser *parser,
                                             const struct visitor *visitor);
void ordered_events_destroy(struct ordered_events *queue);

bool ordered_events_add_samples(struct ordered_events *queue, const struct run *run,
                                GError **error);
bool ordered_events_add_sideband(struct ordered_events *queue, const struct sideband *record,
                                 GError **error);
// A RECORD_CALLCHAIN_DEFERRED. Samples wait for theirs, for a while.
void ordered_events_add_chain(struct ordered_events *queue, const struct run *run);

// Sets `horizon` to a timestamp that no further sample is earlier than.
bool ordered_events_end_round(struct ordered_events *queue, uint64_t *horizon, GError **error);

// Hands over all that is still held.
bool ordered_events_finish(struct ordered_events *queue, GError **error);
