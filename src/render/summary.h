// The header of a report, as named facts in words.
#pragma once

#include "analyze/report.h"

struct fact {
    const char *name;
    char *text; // It may be unsafe.
};

// Of struct fact. The array frees their text.
GArray *summary_facts(const struct report *report);

// The caller frees it.
char *summary_title(const struct report *report);

// A figure as a table shows it. The caller frees it.
char *summary_figure(double value, enum figure_kind kind, const struct traits *traits);

GString *summary_machine(const struct machine *machine);
