// Resolved samples as CSV, a row at a time.
#pragma once

#include "session/session.h"

struct sample_table;

// Appends the header. The session knows its events, and outlives the table.
struct sample_table *sample_table_create(GString *out, const struct session *session);
void sample_table_destroy(struct sample_table *table);

// Appends a row for each sample that is not hidden.
void sample_table_add(struct sample_table *table, GString *out, const struct batch *batch);
