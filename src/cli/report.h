// The options and the work of `memlens report`, which `memlens run` shares.
#pragma once

#include "cli/table_options.h"
#include "views/report/report.h"

struct report_options {
    struct table_options table;
    struct report_request request;
    char *sort, *call_graph;
    gboolean brief, explain;
};

void report_options_clear(struct report_options *options);
typedef struct report_options report_options_t;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(report_options_t, report_options_clear)

// `options` must be all zeros. `recording` omits options that clash with those of `memlens record`.
void report_options_add(struct report_options *options, GOptionContext *context, bool recording);
bool report_options_finish(struct report_options *options, GError **error);

bool report_print(struct report_options *options, const char *const *paths, GError **error);
