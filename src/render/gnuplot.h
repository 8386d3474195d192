// Sets variables in a gnuplot script, and runs it.
#pragma once

#include <glib.h>
#include <stdbool.h>

// The width of a printable text in DejaVu Sans, in multiples of the font's size. It errs on the
// wide side.
double gnuplot_text_width(const char *text);

// Makes a text printable, and appends it to `lines` in pieces no wider than `width`. It breaks at
// spaces where it can. Only a text of over 1,000 characters loses its middle, to an ellipsis.
void gnuplot_wrap(GPtrArray *lines, const char *text, double width);

void gnuplot_set_text(GString *out, const char *name, const char *text);
// Sets an array, and NAME_count, since gnuplot has no empty arrays.
void gnuplot_set_texts(GString *out, const char *name, const GPtrArray *texts);
void gnuplot_set_numbers(GString *out, const char *name, const double *numbers, size_t count);

// Runs the script on the data, to make DIRECTORY/NAME.FORMAT.
bool gnuplot_run(const char *directory, const char *name, const char *format, const GString *script,
                 const GString *data, GError **error);
