// The rules for findings, and what they share. findings.c calls them.
#pragma once

#include "query/ranking.h"
#include "session/session.h"
#include "views/report/finding.h"

#define FINDINGS_MAX 5
#define FINDING_SAMPLES_MIN 20
#define SHARE_MIN 0.05

#define CHAIN_ADVICE                                                                               \
    "Follow several chains at once, prefetch the next node, or pack the nodes into an array."

struct findings_search {
    const struct session *session;
    const struct profile *profile;
    GArray *findings;
    GArray *falsely_shared; // Of struct site: the instructions that a finding of that explains.
};

// The title is `what` and then `where`. It takes `evidence`.
static inline void findings_add(const struct findings_search *search, const char *kind,
                                double share, const char *what, const char *where, char *evidence,
                                const char *advice)
{
    struct finding finding = {kind, g_strconcat(what, where, NULL), NULL, advice, share, "cost"};
    finding.evidence = evidence;
    g_array_append_val(search->findings, finding);
}

// The same, with "likely" before the title where the back end only infers accesses.
static inline void findings_add_inferred(const struct findings_search *search, const char *kind,
                                         double share, const char *what, const char *where,
                                         char *evidence, const char *advice)
{
    g_autofree char *hedged =
        g_strconcat(search->profile->traits.infers_access ? "likely " : "", what, NULL);
    findings_add(search, kind, share, hedged, where, evidence, advice);
}

// findings_data.c: about where the data lies.
void find_false_sharing(const struct findings_search *search);
void find_small_pages(const struct findings_search *search);
void find_remote_memory(const struct findings_search *search);
// Structs whose members should be in another order. `lines` are the costliest.
void find_layouts(const struct findings_search *search, const struct ranking *lines,
                  const GArray *footprints);

// findings_hardware.c: from latencies in cycles.
void find_slow_hits(const struct findings_search *search);
void judge_line_by_hardware(const struct findings_search *search, const struct ranking *lines,
                            const struct row *row, const char *where);

// findings_timer.c: from access patterns and timed loads. `footprints` are of struct footprint.
void judge_line_by_pattern(const struct findings_search *search, const GArray *footprints,
                           const struct row *row, const char *where);
