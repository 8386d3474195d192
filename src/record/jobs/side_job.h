// A side job is something that the recorder does besides copying records to the file, such as
// keeping symbols. To add one, define a `struct side_job` in a file of this folder, and name it in
// SIDE_JOBS in side_jobs.c.
#pragma once

#include "base/output.h"
#include "perfdata/writer.h"
#include "record/events/events.h"

// The recording in progress, as all jobs see it. It outlives them.
struct job_context {
    struct host *host;
    const struct record_request *request;
    GPtrArray *notes;    // Sentences that are stored in the file, and printed too.
    GPtrArray *messages; // Lines that are only printed.

    // These are set before create() is called.
    const struct setup *setup;
    const GArray *tasks; // Of struct task: those that the events were opened on.
    struct task_filter *task_filter;
    struct events *events;
    struct recording *recording; // create() may still change its events.
    struct output *output;       // NULL for a pipe.
    struct code_capture *code;   // Decodes the code that has no file.

    struct writer *writer; // It is set after create().
    uint64_t samples, lost, throttles;
    bool full; // The file has reached --max-size.

    // What jobs tell each other, and the recorder.
    size_t rewritten_size; // The mean size of the latest samples once rewritten. 0 if none are.
    uint64_t added_size;   // Bytes of timed loads that thinning has not yet counted.
    uint64_t timed_loads;
    const GArray *callers; // With --allocs, at the end: the logged return addresses, ascending.
};

// Whether `size` more bytes fit within --max-size. Once they do not, nothing fits any more.
static inline bool job_context_has_room(struct job_context *context, size_t size)
{
    const uint64_t limit = context->request->max_size;
    context->full |= limit && writer_size(context->writer) + size > limit;
    return !context->full;
}

// In the order in which they come.
enum moment {
    MOMENT_START,       // The file has its beginning, and the command is about to run.
    MOMENT_SAMPLING,    // Sampling has begun. With --delay, rounds come before this.
    MOMENT_POLL,        // After some rounds, while sampling: the time to look at /proc or files.
    MOMENT_ROUND_END,   // After every round.
    MOMENT_COMMAND_END, // The command has ended, but /proc still tells of it.
    MOMENT_STOPPING,    // The events are about to be stopped.
    MOMENT_STOPPED,     // One last round follows.
};

// A job has `destroy`, and either `create_early` or `create`. All else is optional.
struct side_job {
    // Both return `self`, or NULL if this recording does not need the job. The first is called
    // before the command is forked, and fails by also setting `error`.
    void *(*create_early)(struct job_context *context, GError **error);
    void *(*create)(struct job_context *context);
    void (*destroy)(void *self);

    // Adds to the command's environment, as shared_log_offer() does.
    char **(*offer)(const void *self, pid_t holder, char **environment);
    void (*see_moment)(void *self, enum moment moment);

    // The most ns that may pass until the next round.
    uint64_t (*round_length)(const void *self);
    // Comes before any record of the round is taken.
    void (*begin_round)(void *self, const struct round *round);

    // These come before the record is written. Its timestamp is 0 if it describes what was there
    // before the recording. All jobs may complete a mapping before any of them sees it.
    void (*complete_mapping)(void *self, struct sideband *map);
    void (*see_sideband)(void *self, const struct sideband *record);

    // Returns the sample, or a replacement that is valid until the next call, or NULL to drop it.
    // It gets what the job before it returned.
    const uint8_t *(*filter_sample)(void *self, const uint8_t *sample);
    // For a sample that has just been written.
    void (*see_sample)(void *self, const uint8_t *sample);

    // Adds attachments and notes. All records have been flushed to the file.
    void (*finish)(void *self);
};
