// The words of a finding about one instruction: its evidence, and the fix in its own language.
#pragma once

#include "aggregate/cells.h"
#include "views/report/verdict.h"

// What differs between programming languages.
struct language {
    const char *prefetch; // How to spell one, or NULL where there is none.
    const char *own_line; // How to give a variable a cache line to itself.
    const char *borrow;   // How to use a shared object without changing its reference count.
    const char *keep_buffer;
    const char *huge_pages; // How to ask for them.
    bool uses_malloc;
};

// The site may have no image.
const struct language *language_at(const struct catalog *catalog, struct site site);

// All that is known of the instruction.
struct judged_access {
    const struct catalog *catalog;
    const struct cell *cell;
    struct site site; // That of the cell, or of the instruction whose wait shows there.
    struct verdict verdict;
    const struct access_pattern *pattern;
    const struct replay *replay; // Or NULL.
    double peak_gb_per_s;
    const char *member; // That it accesses, or NULL.
    bool is_locked;
    bool has_bursts; // The recording's loads were timed in bursts.
};

// The caller frees the results of these.
char *advice_evidence(const struct judged_access *access);
char *advice_fix(const struct judged_access *access);

// "Of 80 timed loads of `whose`, 25% missed all caches."
char *advice_describe_misses(uint32_t misses, uint32_t timed, const char *whose);

// "function:line", with a long name folded.
char *advice_place(const struct catalog *catalog, struct site site);

// A command that compares the recorded program with and without huge pages for malloc(). It is NULL
// for a language that does not use that.
char *advice_huge_pages_command(const struct recording *recording, const struct language *language);
