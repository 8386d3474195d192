// The recorder's end of memlens/region.h.
#pragma once

#include "perfdata/writer.h"

struct region_log;

// NULL where a limit forbids it, and then it adds a sentence to `notes`.
struct region_log *region_log_create(GPtrArray *notes);
void region_log_destroy(struct region_log *log);
DEFINE_CLEANUP(region_log)

char **region_log_offer(const struct region_log *log, pid_t holder, char **environment);

// Moves the marks so far to the recording.
void region_log_drain(struct region_log *log, struct writer *writer);

// Whether any thread has made marks and still runs. The log is small, and then needs draining
// often.
bool region_log_is_in_use(const struct region_log *log);

// Adds a sentence for each way in which marks were lost.
void region_log_add_notes(const struct region_log *log, GPtrArray *notes);
