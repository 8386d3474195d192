#include "render/style.h"

#include "base/text.h"

#include <inttypes.h>
#include <string.h>

#define PAGE_WIDTH_MAX 100
#define PAGE_WIDTH_MIN 40

static unsigned character_width(const char *text)
{
    if (g_ascii_isprint(*text))
        return 1;
    const gunichar character = g_utf8_get_char(text);
    return g_unichar_iszerowidth(character) ? 0 : g_unichar_iswide(character) ? 2 : 1;
}

unsigned style_width(const char *text)
{
    unsigned width = 0;
    for (; *text; text = g_ascii_isprint(*text) ? text + 1 : g_utf8_find_next_char(text, NULL))
        width += character_width(text);
    return width;
}

unsigned style_page_width(const struct style *style)
{
    return style->width == ANY_WIDTH ? PAGE_WIDTH_MAX
                                     : CLAMP(style->width, PAGE_WIDTH_MIN, PAGE_WIDTH_MAX);
}

void style_put(GString *out, const struct style *style, enum ink ink, const char *text)
{
    static const char *const codes[] = {
        [INK_BOLD] = "1", [INK_DIM] = "2", [INK_ALERT] = "1;33", [INK_PLOT] = "36"};
    if (style->color && ink != INK_PLAIN)
        g_string_append_printf(out, "\033[%sm%s\033[0m", codes[ink], text);
    else
        g_string_append(out, text);
}

void style_repeat(GString *out, const char *text, unsigned times)
{
    const size_t start = out->len, length = strlen(text);
    g_string_set_size(out, start + length * times);
    for (size_t at = start; at < out->len; at += length)
        memcpy(out->str + at, text, length);
}

void style_title(GString *out, const struct style *style, const char *title)
{
    style_paragraph(out, style, INK_BOLD, "", title);
    style_repeat(out, style->ascii ? "=" : "═", MIN(style_width(title), style_page_width(style)));
    g_string_append_c(out, '\n');
}

// The end of the longest start of `text` that fits.
static const char *fitting_end(const char *text, unsigned width)
{
    for (unsigned used = 0; *text && (used += character_width(text)) <= width;)
        text = g_utf8_find_next_char(text, NULL);
    return text;
}

void style_paragraph(GString *out, const struct style *style, enum ink ink, const char *lead,
                     const char *text)
{
    g_autofree char *printable = text_printable(text, style->ascii);
    const unsigned indent = style_width(lead);
    g_string_append(out, lead);
    for (const char *rest = printable;;) {
        const char *end = fitting_end(rest, style_page_width(style) - indent);
        const char *space = *end ? g_strrstr_len(rest, end - rest + 1, " ") : NULL;
        end = space && space > rest ? space : end;
        g_autofree char *line = g_strndup(rest, (size_t)(end - rest));
        style_put(out, style, ink, line);
        g_string_append_c(out, '\n');
        rest = end + strspn(end, " ");
        if (!*rest)
            return;
        style_repeat(out, " ", indent);
    }
}

char *style_code(const char *code, bool ascii)
{
    GString *text = g_string_new(NULL);
    while (*code) {
        const size_t length = strcspn(code, "\t\n");
        g_autofree char *piece = g_strndup(code, length);
        g_autofree char *printable = text_printable(piece, ascii);
        g_string_append_printf(text, "%s%c", printable, code[length] ?: '\n');
        code += length + (code[length] != '\0');
    }
    return g_string_free(
        g_string_append(text, text->len && text->str[text->len - 1] == '\t' ? "\n" : ""), false);
}

char *style_shorten(const struct style *style, const char *text, unsigned width)
{
    const unsigned whole = style_width(text);
    if (whole <= width)
        return g_strdup(text);
    const char *dots = style->ascii ? "~" : "…";
    const unsigned tail = (width - 1) / 2;
    const char *end = fitting_end(text, whole - tail);
    if (style_width(end) > tail)
        end = g_utf8_find_next_char(end, NULL);
    return g_strdup_printf("%.*s%s%s", (int)(fitting_end(text, width - 1 - tail) - text), text,
                           dots, end);
}

char *style_count(uint64_t count)
{
    GString *text = g_string_new(NULL);
    g_string_printf(text, "%" PRIu64, count);
    for (gssize at = (gssize)text->len - 3; at > 0; at -= 3)
        g_string_insert_c(text, at, ',');
    return g_string_free(text, false);
}

char *style_duration(double ns)
{
    if (ns >= 0.9995e9)
        return g_strdup_printf("%.2f s", ns / 1e9);
    if (ns > 0 && ns < 1e5)
        return ns < 100 ? g_strdup_printf("%.2g ns", ns)
                        : g_strdup_printf("%.*f us", ns >= 1e4 ? 1 : 2, ns / 1e3);
    return g_strdup_printf("%.*f ms", ns >= 1e8 ? 0 : ns >= 1e7 ? 1 : 2, ns / 1e6);
}

char *style_percent(double fraction)
{
    if (fraction > 0 && fraction < 0.0005)
        return g_strdup("<0.1%");
    return g_strdup_printf("%.*f%%", fraction == 1 ? 0 : 1, 100 * fraction);
}

char *style_amount(double value)
{
    static const char *const suffixes[] = {"", "k", "M", "G", "T", "P"};
    size_t power = 0;
    for (; value >= 999.5 && power + 1 < G_N_ELEMENTS(suffixes); value /= 1000)
        power++;
    return g_strdup_printf("%.3g%s", value, suffixes[power]);
}
