// Patterns with * and ?, for text of any origin.
#pragma once

#include <glib.h>
#include <stdbool.h>

// GLib's own matcher aborts on bytes that are not UTF-8. Each of those counts as one character.
static inline bool glob_matches(const char *pattern, const char *text)
{
    if (g_utf8_validate(pattern, -1, NULL) && g_utf8_validate(text, -1, NULL))
        return g_pattern_match_simple(pattern, text);
    g_autofree char *valid_pattern = g_utf8_make_valid(pattern, -1),
                    *valid_text = g_utf8_make_valid(text, -1);
    return g_pattern_match_simple(valid_pattern, valid_text);
}
