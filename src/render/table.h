// The typed table from which both JSON and CSV are written. A view builds each row once, as a
// Jansson object. Each field has a name, and is text, an integer, a real, a boolean, or null where
// it is absent. Fields may be grouped in objects and arrays. JSON holds the row whole, and a column
// of CSV names one of its fields, so the two formats cannot disagree.
#pragma once

#include "memlens/cleanup.h"
#include "render/json.h"
#include "render/style.h"

// Each replaces a field of the same name, and does nothing if `fields` is NULL.
void fields_set(json_t *fields, const char *name, json_t *value);         // It takes the value.
void fields_set_text(json_t *fields, const char *name, const char *text); // NULL is absent.
void fields_set_integer(json_t *fields, const char *name, bool present, int64_t integer);

// Writes rows as CSV. It appends each to `out` at once, so that rows need not be kept.
struct table *table_create(GString *out, const struct style *style);
void table_destroy(struct table *table);
DEFINE_CLEANUP(table)

// `path` leads to the field, as in "metrics.dc_miss.p99" or "interval.0". `format` is that of
// printf() for a real, and outlives the table.
void table_add_column(struct table *table, const char *heading, const char *path,
                      const char *format);

// Adds a column for each name in a list such as "pmu,backend". Reals get six decimals.
void table_add_fields(struct table *table, const char *names);

// Call it after the last column, and before the first row.
void table_write_header(struct table *table);

// Writes a row and frees it. A field that it lacks is taken from `shared`, which has those that are
// the same in many rows.
void table_take_row(struct table *table, json_t *row, const json_t *shared);

// For the export of samples, which has no JSON and too many rows to build an object for each. The
// first appends a field and a comma. The second turns the last comma into a newline.
void csv_add_text(GString *out, const struct style *style, const char *text);
void csv_end_row(GString *out);
