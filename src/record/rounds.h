// The recorder's main loop. It empties the rings in rounds, until something ends the recording.
#pragma once

#include "base/output.h"
#include "record/command/workload.h"
#include "record/drain.h"
#include "record/events/events.h"
#include "record/stalls.h"

struct recorder {
    struct host *host;
    const struct record_request *request;
    void (*say)(const char *line);
    const struct setup *setup;
    struct workload *workload;  // NULL if there is no command.
    struct alloc_log *allocs;   // NULL without --allocs.
    struct region_log *regions; // May be NULL.
    struct events *events;
    struct drain *drain;
    struct output *output; // NULL for a pipe.
    uint64_t counted;      // When the system's counters were last read.
    uint64_t polled;       // When `symbol_capture` and `coverage` were last polled.
    struct counters first_counters;
    GPtrArray *late_notes; // For the end of the file. They are also said to the user.
    GPtrArray *messages;   // Lines that are still to be said.
    struct signals signals;
    uint64_t command_ended; // When we saw that it had, or 0.
    bool ran_to_end;        // The recording stopped because the command had ended.
    bool reached_limit;     // It stopped where the user asked, as at --duration.
    bool file_has_name;     // The recording is at the path that was asked for.
    uint64_t started;       // When the command was, or would have been.
    struct stalls stalls;
};

// Reads the system's counters, and writes them to the file.
void rounds_add_counters(struct recorder *recorder);

void rounds_start_sampling(const struct recorder *recorder);

// When --duration is over.
uint64_t rounds_deadline(const struct recorder *recorder);

// Fails if the file cannot be written.
bool rounds_run(struct recorder *recorder, GError **error);
