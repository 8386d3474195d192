// How text is drawn on this terminal, or in this file.
#pragma once

#include <glib.h>
#include <stdbool.h>
#include <stdint.h>

#define ANY_WIDTH 0

struct style {
    unsigned width; // In columns, or ANY_WIDTH.
    bool ascii, color;
};

enum ink {
    INK_PLAIN,
    INK_BOLD,
    INK_DIM,
    INK_ALERT,
    INK_PLOT,
};

// The columns that printable text takes.
unsigned style_width(const char *text);

// The width of prose and plots.
unsigned style_page_width(const struct style *style);

// Each appends to `out`. Only style_paragraph() escapes its text.
void style_put(GString *out, const struct style *style, enum ink ink, const char *text);
void style_repeat(GString *out, const char *text, unsigned times);
void style_title(GString *out, const struct style *style, const char *title);
// Wrapped, with `lead` before the first line, and as many spaces before the others.
void style_paragraph(GString *out, const struct style *style, enum ink ink, const char *lead,
                     const char *text);

// Source code as printable lines that each end in a newline. The caller frees it.
char *style_code(const char *code, bool ascii);

// Printable text with its middle cut out, so that it takes at most `width` columns.
char *style_shorten(const struct style *style, const char *text, unsigned width);

// Numbers for people. The caller frees them.
char *style_count(uint64_t count);
char *style_amount(double value); // Such as "1.25M".
char *style_duration(double ns);
char *style_percent(double fraction);
