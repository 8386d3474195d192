// Text from recordings and binaries is untrusted. These make it safe for where it goes.
#pragma once

#include <glib.h>
#include <jansson.h>
#include <stdbool.h>

// Valid UTF-8 with no control or direction characters: those become escapes such as \x1b. So does
// all that is not ASCII, if `ascii` is set, except that an ellipsis becomes three dots.
char *text_printable(const char *text, bool ascii);

// Printable, and escaped for XML or HTML.
char *text_markup(const char *text);

// The words of a command as one line, with quotes around those that a shell would need them for.
char *text_of_command(char *const *words);

// Passes over a byte order mark, which some editors put before a file's text.
char *text_after_mark(char *text);

// Frees `text`, and gives the one copy of it that `strings` has.
const char *text_take_interned(GStringChunk *strings, char *text);

// A JSON string, or null for NULL.
json_t *text_to_json(const char *text);

// Appends a sentence to an array that frees it, unless an equal one is there.
void sentences_add(GPtrArray *sentences, const char *format, ...) G_GNUC_PRINTF(2, 3);
void sentences_add_all(GPtrArray *sentences, const GPtrArray *more);

// The Levenshtein distance: how many bytes must be added, removed or changed.
size_t text_edit_distance(const char *a, const char *b);

// In lower case, with `separator` before and after each word: "local DRAM" may become
// "-local-dram-". So strstr() on two of them finds whole words. The caller frees it.
char *text_words(const char *text, char separator);
