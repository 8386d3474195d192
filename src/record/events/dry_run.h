// What `memlens record --dry-run` prints: the events, and the perf command that opens the same.
#pragma once

#include "record/events/setup.h"

void render_dry_run(GString *out, const struct record_request *request, const struct setup *setup,
                    bool as_json);
