// The labels of source lines, such as "compare:12 (string.h:40) in sort:88".
#pragma once

#include "aggregate/catalog.h"

// The frames of an inline chain that a label names.
struct line_label {
    const char *function; // The one that the code was inlined into.
    uint32_t line;
    const struct frame *own;     // The innermost inlined frame of the user's code, or NULL.
    const struct frame *library; // The innermost frame, if it is inlined and not `own`, or NULL.
};

// `depth` is the frame of `function`, which is 0 for the symbol's own.
struct line_label line_label_of(const struct catalog *catalog, const struct image *image,
                                const struct location *location, const char *function,
                                uint32_t depth);
GString *line_label_print(const struct line_label *label);

// What a label calls the function of an inlined frame. The caller frees it.
char *line_label_frame_name(const struct frame *frame);

struct labelled_line {
    const struct image *image;
    const struct location *location; // Or NULL.
    GString *label;
    const char *mark; // What will follow the label, such as " (likely)".
};

// Appends to the labels that are equal within an image. Each gets the calls in which their inline
// chains differ, as in " via merge:31", or a number if there is none, as in " (2)".
void line_labels_set_apart(struct labelled_line *lines, size_t count);
