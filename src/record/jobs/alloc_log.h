// The recorder's end of `record --allocs`. A busy program fills the rings in a few hundredths of a
// second, so a thread empties them between the recorder's rounds.
#pragma once

#include "perfdata/writer.h"

struct alloc_log;

struct alloc_log *alloc_log_create(uint64_t threshold, GError **error);
void alloc_log_destroy(struct alloc_log *log);
DEFINE_CLEANUP(alloc_log)

// Adds what the library needs to an environment, as shared_log_offer() does.
char **alloc_log_offer(const struct alloc_log *log, pid_t holder, char **environment);

// Starts the thread. Call it after the command has been forked.
void alloc_log_start(struct alloc_log *log);

// Takes note of a PERF_RECORD_FORK or PERF_RECORD_COMM, if it is of a new process or an exec.
void alloc_log_see(struct alloc_log *log, const uint8_t *record, uint64_t time);

// Writes all events up to now. Call it in each round, before the samples are written.
void alloc_log_drain(struct alloc_log *log, struct writer *writer);

// Ends the logging after the last round. Writes what could not be followed, and appends it to
// `messages`.
void alloc_log_finish(struct alloc_log *log, struct writer *writer, GPtrArray *messages);

// The return addresses in the logged stacks, as uint64_t in ascending order.
GArray *alloc_log_callers(const struct alloc_log *log);
