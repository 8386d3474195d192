#include "base/text.h"

#define ELLIPSIS 0x2026

char *text_printable(const char *text, bool ascii)
{
    // Most text needs no escape, and a large table has millions of cells.
    const char *rest = text;
    while (*rest && (g_ascii_isprint(*rest) ||
                     (!ascii && g_unichar_isprint(g_utf8_get_char_validated(rest, -1)))))
        rest += g_utf8_skip[(guchar)*rest];
    if (!*rest)
        return g_strdup(text);
    g_autofree char *valid = g_utf8_make_valid(text, -1);
    GString *result = g_string_new(NULL);
    for (const char *next = valid; *next; next = g_utf8_find_next_char(next, NULL)) {
        const gunichar character = g_utf8_get_char(next);
        if (g_unichar_isprint(character) && (character < 0x80 || !ascii))
            g_string_append_unichar(result, character);
        else if (character == ELLIPSIS)
            g_string_append(result, "...");
        else
            g_string_append_printf(result, character < 0x100 ? "\\x%02x" : "\\u%04x", character);
    }
    return g_string_free(result, false);
}

char *text_markup(const char *text)
{
    g_autofree char *printable = text_printable(text, false);
    return g_markup_escape_text(printable, -1);
}

char *text_after_mark(char *text)
{
    static const char mark[] = "\xef\xbb\xbf";
    return g_str_has_prefix(text, mark) ? text + strlen(mark) : text;
}

const char *text_take_interned(GStringChunk *strings, char *text)
{
    const char *interned = g_string_chunk_insert_const(strings, text);
    g_free(text);
    return interned;
}

json_t *text_to_json(const char *text)
{
    if (!text)
        return json_null();
    g_autofree char *valid = g_utf8_make_valid(text, -1);
    return json_string_nocheck(valid);
}

void sentences_add(GPtrArray *sentences, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char *sentence = g_strdup_vprintf(format, arguments);
    va_end(arguments);
    if (g_ptr_array_find_with_equal_func(sentences, sentence, g_str_equal, NULL))
        g_free(sentence);
    else
        g_ptr_array_add(sentences, sentence);
}

void sentences_add_all(GPtrArray *sentences, const GPtrArray *more)
{
    for (guint i = 0; i < more->len; i++)
        sentences_add(sentences, "%s", (const char *)more->pdata[i]);
}

size_t text_edit_distance(const char *a, const char *b)
{
    const size_t length = strlen(b);
    g_autofree size_t *row = g_new0(size_t, length + 1);
    for (size_t k = 0; k <= length; k++)
        row[k] = k;
    for (; *a; a++) {
        size_t diagonal = row[0]++;
        for (size_t k = 1; k <= length; k++) {
            const size_t changed = diagonal + (*a != b[k - 1]);
            diagonal = row[k];
            row[k] = MIN(changed, MIN(row[k], row[k - 1]) + 1);
        }
    }
    return row[length];
}

char *text_words(const char *text, char separator)
{
    g_autofree char *lower = g_strdelimit(g_ascii_strdown(text, -1), " \n-_", separator);
    return g_strdup_printf("%c%s%c", separator, lower, separator);
}

char *text_of_command(char *const *words)
{
    GString *line = g_string_new(NULL);
    for (char *const *word = words; *word; word++) {
        const bool is_plain =
            g_regex_match_simple("^[-A-Za-z0-9_./=:,+@%]+\\z", *word, G_REGEX_RAW, 0);
        g_autofree char *quoted = g_shell_quote(*word);
        g_string_append_printf(line, "%s%s", word > words ? " " : "", is_plain ? *word : quoted);
    }
    return g_string_free(line, false);
}
