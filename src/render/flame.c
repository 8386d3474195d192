#include "render/flame.h"

#include "base/names.h"
#include "base/text.h"
#include "render/embed.h"

#include <math.h>
#include <string.h>

EMBED(flame_script, "src/render/page/flame.js");

// Keep these in step with flame.js.
enum {
    WIDTH = 1200,
    MARGIN = 10,
    ROW = 17,
    HEAD = 62,
    FOOT = 44,
};

#define CHARACTER 7
#define KEY_STEPS 5

#define NARROWEST 0.1
#define QUICK_CYCLES 8.0 // The ends of the scale of latency.
#define SLOW_CYCLES 2048.0
#define GREATEST_RATIO 4.0 // The end of the scale of change.

void flame_destroy(struct flame *flame)
{
    for (guint i = 0; i < flame->frames->len; i++)
        g_free(g_array_index(flame->frames, struct flame_frame, i).tooltip);
    g_array_unref(flame->frames);
    g_free(flame->metric);
    g_free(flame);
}

static double width_of(double value, double total)
{
    return total > 0 ? value * ((WIDTH - 2 * MARGIN) / total) : 0;
}

bool flame_shows(double value, double total)
{
    return width_of(value, total) >= NARROWEST;
}

static unsigned blend(unsigned from, unsigned to, double part)
{
    unsigned colour = 0;
    for (unsigned shift = 0; shift < 24; shift += 8)
        colour |= (unsigned)lround((from >> shift & 0xff) +
                                   CLAMP(part, 0, 1) *
                                       ((double)(to >> shift & 0xff) - (from >> shift & 0xff)))
                  << shift;
    return colour;
}

// `place` runs from 0 to 1 along the scale.
static unsigned colour_at(const struct flame *flame, double place)
{
    static const unsigned scales[][3] = {{0xfff3b0, 0xfba94c, 0xe2483d},
                                         {0x5b9bd5, 0xe8e8e8, 0xe85d55}};
    const unsigned *stops = scales[flame->compares];
    return place < 0.5 ? blend(stops[0], stops[1], 2 * place)
                       : blend(stops[1], stops[2], 2 * place - 1);
}

static unsigned colour_of(const struct flame *flame, const struct flame_frame *frame)
{
    if (flame->compares)
        return colour_at(flame, 0.5 + 0.5 * log(frame->heat) / log(GREATEST_RATIO));
    if (!flame->has_latencies)
        return blend(0xf8d9a0, 0xf0b070, g_str_hash(frame->name) % 16 / 15.0);
    if (isnan(frame->heat))
        return 0xd0d0d0;
    return colour_at(flame,
                     log(fmax(frame->heat, 1) / QUICK_CYCLES) / log(SLOW_CYCLES / QUICK_CYCLES));
}

static void draw_frame(GString *out, const struct flame *flame, const struct flame_frame *frame,
                       const char *folded, double x, unsigned y, double width)
{
    const unsigned room = (unsigned)(fmax(width - 6, 0) / CHARACTER);
    g_autofree char *tooltip = text_markup(frame->tooltip), *name = text_markup(frame->name),
                    *printable = text_printable(folded, false), *whole_label = text_markup(folded);
    g_autofree char *start = g_utf8_substring(
        printable, 0, MIN((glong)room - 1, g_utf8_strlen(printable, -1)) * (room > 2));
    g_autofree char *cut = g_strconcat(start, *start ? "…" : "", NULL);
    g_autofree char *label =
        text_markup(g_utf8_strlen(printable, -1) <= (glong)room ? printable : cut);
    g_string_append_printf(
        out,
        "<g class=\"frame\" data-name=\"%s\" data-label=\"%s\"><title>%s</title><rect x=\"%.3f\" "
        "y=\"%u\" "
        "width=\"%.3f\" height=\"%d\" fill=\"#%06x\"/><text x=\"%.1f\" y=\"%u\">%s</text></g>\n",
        name, whole_label, tooltip, x, y, width, ROW - 1, colour_of(flame, frame), x + 3,
        y + ROW - 5, label);
}

static void draw_key(GString *out, const struct flame *flame, unsigned y)
{
    static const char *const labels[][KEY_STEPS] = {{"8", "32", "128", "512", "2048"},
                                                    {"-75%", "-50%", "0", "+100%", "+300%"}};
    g_string_append_printf(out, "<text x=\"%d\" y=\"%u\">Width: %s%s.</text>\n", MARGIN, y,
                           flame->metric, flame->compares ? ", after" : "");
    const unsigned left = WIDTH - MARGIN - KEY_STEPS * 50;
    const bool keyed = flame->compares || flame->has_latencies;
    g_string_append_printf(
        out, "<text x=\"%u\" y=\"%u\" text-anchor=\"end\">%s</text>\n",
        keyed ? left - 8 : WIDTH - MARGIN, y,
        flame->compares ? "Colour: change, with no test of noise"
        : keyed ? flame->in_ns ? "Colour: mean latency, in ns" : "Colour: mean latency, in cycles"
        : flame->timed_loads ? "Timed loads have no call chains, so colour only tells frames apart."
                             : "There are no latencies, so colour only tells frames apart.");
    for (unsigned i = 0; keyed && i < KEY_STEPS; i++)
        g_string_append_printf(out,
                               "<path d=\"M%u %uh49v16h-49z\" fill=\"#%06x\"/><text x=\"%u\" "
                               "y=\"%u\" text-anchor=\"middle\">%s</text>\n",
                               left + i * 50, y - 12, colour_at(flame, i / (KEY_STEPS - 1.0)),
                               left + i * 50 + 25, y, labels[flame->compares][i]);
}

void flame_draw(GString *out, const struct flame *flame, const char *caption)
{
    const struct flame_frame *frames = (const void *)flame->frames->data,
                             *end = frames + flame->frames->len;
    const double total = frames->value;
    unsigned depth = 1;
    for (const struct flame_frame *frame = frames; frame < end; frame++)
        depth = flame_shows(frame->value, total) ? MAX(depth, frame->level + 1) : depth;
    const unsigned height = HEAD + depth * ROW + FOOT;
    g_autofree char *text = text_markup(caption);
    g_string_append_printf(
        out,
        "<svg class=\"flame\" xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%u\" "
        "viewBox=\"0 0 %d %u\" font-family=\"DejaVu Sans Mono, monospace\" font-size=\"11.5\">\n"
        "<style>.flame .frame, .flame .button { cursor: pointer } .flame .frame:hover rect { "
        "stroke: #000; stroke-width: 0.6 } .flame .found rect { fill: #d58cf0 } .flame .above { "
        "opacity: 0.55 } .flame .button { fill: #1a5fa8 }</style>\n"
        "<path d=\"M0 0h%dv%uH0z\" fill=\"#fff\"/>\n",
        WIDTH, height, WIDTH, height, WIDTH, height);
    g_string_append_printf(
        out,
        "<text x=\"%d\" y=\"24\" text-anchor=\"middle\" font-size=\"17\">%s%s</text>\n<text "
        "x=\"%d\" y=\"44\" text-anchor=\"middle\">%s</text>\n"
        "<text class=\"button reset\" x=\"%d\" y=\"24\">Reset Zoom</text>\n<text class=\"button "
        "search\" x=\"%d\" y=\"24\" text-anchor=\"end\">Search</text>\n<text class=\"status\" "
        "x=\"%d\" y=\"%u\"> </text>\n",
        WIDTH / 2, flame->compares ? "Memory Flame Graph: Change" : "Memory Flame Graph",
        flame->synthetic ? " (SYNTHETIC: made-up samples)" : "", WIDTH / 2, text, MARGIN,
        WIDTH - MARGIN, MARGIN, height - FOOT + 14);
    g_autofree double *next_x = g_new0(double, depth + 2); // For each level.
    next_x[0] = MARGIN;
    g_auto(GStrv) labels = g_new0(char *, flame->frames->len + 1);
    for (const struct flame_frame *frame = frames; frame < end; frame++)
        labels[frame - frames] = g_strdup(flame_shows(frame->value, total) ? frame->name : "");
    names_fold(labels, flame->frames->len, 1);
    for (const struct flame_frame *frame = frames; frame < end; frame++) {
        const double x = next_x[frame->level], width = width_of(frame->value, total);
        next_x[frame->level] += width;
        next_x[frame->level + 1] = x;
        if (flame_shows(frame->value, total))
            draw_frame(out, flame, frame, labels[frame - frames], x,
                       HEAD + (depth - 1 - frame->level) * ROW, width);
    }
    draw_key(out, flame, height - 9);
    g_string_append_printf(out, "<script><![CDATA[\n%s]]></script>\n</svg>\n", flame_script);
}
