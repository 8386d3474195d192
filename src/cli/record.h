// The options and the work of `memlens record`, which `memlens run` shares.
#pragma once

#include "record/recorder.h"

struct record_options {
    struct record_request request;
    bool names_no_file; // The command has no -o for one recording.

    // As the parser leaves them.
    char *backend, *period, *ldlat, *max_size, *duration, *delay, *cache_size, *alloc_min;
    char *load_period, *store_period, *frequency, *unwind, *stack_size;
    char **pids, **cpus;
    gboolean all, l3_miss_only, user, kernel, call_graph, compress, no_cache, latency, no_latency,
        allocs, raw, no_raw, wait_all;
};

void record_options_clear(struct record_options *options);
typedef struct record_options record_options_t;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(record_options_t, record_options_clear)

void record_options_add(struct record_options *options, GOptionContext *context);

// Adds only the options that say what to sample and how, for `memlens top`.
void record_options_add_sampling(struct record_options *options, GOptionContext *context);

// `command` may be empty, and outlives the options.
bool record_options_finish(struct record_options *options, char **command, GError **error);

// Records, and says what came of it. `result` must be zeroed first.
bool record_and_tell(const struct record_request *request, struct record_result *result,
                     GError **error);
