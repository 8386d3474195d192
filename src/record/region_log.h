// The recorder's end of memlens/region.h.
#pragma once

#include "perfdata/writer.h"

struct region_log;

// NULL where a limit forbids it. Marks then do nothing.
struct region_log *region_log_create(void);
void region_log_destroy(struct region_log *log);
DEFINE_CLEANUP(region_log)

char **region_log_offer(const struct region_log *log, char **environment);

// Moves the marks so far to the recording.
void region_log_drain(struct region_log *log, struct writer *writer);
uint64_t region_log_dropped(const struct region_log *log);
