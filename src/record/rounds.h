// The recorder's main loop. It moves records from the rings to the file in rounds, until something
// ends the recording.
#pragma once

#include "record/command/workload.h"
#include "record/side_jobs.h"
#include "record/stalls.h"

struct recorder {
    struct job_context context;
    struct side_jobs *jobs;
    void (*say)(const char *line);
    struct workload *workload;       // NULL if there is no command.
    struct descendants *descendants; // The workload's, if the events follow it, or else NULL.
    struct signals signals;
    uint64_t command_ended; // When we saw that it had, or 0.
    bool ran_to_end;        // The recording stopped because the command had ended.
    bool reached_limit;     // It stopped where the user asked, as at --duration.
    bool file_has_name;     // The recording is at the path that was asked for.
    uint64_t started;       // When the command began to run, or with none, the recording.
    uint64_t elapsed;       // If the request asks for it.
    struct stalls stalls;
    uint8_t scratch[RECORD_SIZE_MAX];
};

void rounds_start_sampling(const struct recorder *recorder);

// When --duration is over.
uint64_t rounds_deadline(const struct recorder *recorder);

// At the end, it stops the events and empties the rings. Fails if the file cannot be written.
bool rounds_run(struct recorder *recorder, GError **error);
