// Helpers for JSON output. docs/json.md describes the documents.
#pragma once

#include "base/text.h"
#include "memlens/event.h"

#define JSON_SCHEMA 1

// Appends the document and a newline, and drops the reference.
void json_take_document(GString *out, json_t *document);

json_t *json_count(uint64_t count);
json_t *json_finite(double value); // Null for NAN and infinity.
json_t *json_of_sentences(const GPtrArray *sentences);
json_t *json_of_machine(const struct machine *machine);

// For the scripts of a page. The first takes NULL as "". The second drops the reference, and gives
// text that is escaped for an attribute, for the caller to free.
json_t *json_printable(const char *text);
char *json_take_attribute(json_t *data, unsigned digits);
