#include "render/flame.h"

#include "base/names.h"
#include "base/order.h"
#include "base/text.h"
#include "render/embed.h"
#include "render/json.h"
#include "render/style.h"

#include <math.h>
#include <string.h>

EMBED(flame_script, "src/render/page/flame.js");
EMBED(flame_style, "src/render/page/flame.css");

// Keep these in step with flame.js.
enum {
    WIDTH = 1200,
    MARGIN = 10,
    ROW = 17,
    TITLE = 36,
    BAR = 68, // The script's controls, between the caption and the frames.
    FOOT = 44,
};

#define CHARACTER 7
#define KEY_STEPS 5
#define CAPTION_COLUMNS 84 // As many as fit a window of 640 pixels.

// Roughly how large the two parts of the file may be. The narrowest frames are left out to fit.
#define DRAWN_BYTES_MAX 2000000 // The frames that show without scripts.
#define TREE_BYTES_MAX 6000000  // The tree that the script draws and searches.

#define NARROWEST 0.1    // In pixels.
#define QUICK_CYCLES 8.0 // The ends of the scale of latency.
#define SLOW_CYCLES 2048.0
#define GREATEST_RATIO 4.0 // The end of the scale of change.

void flame_destroy(struct flame *flame)
{
    for (guint i = 0; i < flame->frames->len; i++)
        g_free(g_array_index(flame->frames, struct flame_frame, i).figures);
    g_array_unref(flame->frames);
    g_free(flame->metric);
    g_free(flame);
}

static double width_of(double value, double total)
{
    return total > 0 ? value * ((WIDTH - 2 * MARGIN) / total) : 0;
}

static size_t bytes_when_drawn(const struct flame_frame *frame)
{
    return 220 + 2 * strlen(frame->name);
}

static size_t bytes_in_tree(const struct flame_frame *frame)
{
    return frame->figures ? 50 : 5;
}

static int wider_first(const void *left, const void *right)
{
    return ORDER((*(const struct flame_frame *const *)right)->value,
                 (*(const struct flame_frame *const *)left)->value);
}

// The frames whose value is above the result take at most `room` bytes, and are above `floor`.
static double cutoff_for(const struct flame *flame, double floor, size_t room,
                         size_t (*bytes_of)(const struct flame_frame *))
{
    g_autoptr(GPtrArray) frames = g_ptr_array_new();
    size_t bytes = 0;
    for (guint i = 0; i < flame->frames->len; i++) {
        struct flame_frame *frame = &g_array_index(flame->frames, struct flame_frame, i);
        if (frame->value > floor) {
            g_ptr_array_add(frames, frame);
            bytes += bytes_of(frame);
        }
    }
    if (bytes > room)
        g_ptr_array_sort(frames, wider_first);
    for (guint i = frames->len; bytes > room && i--;) {
        bytes -= bytes_of(frames->pdata[i]);
        floor = ((const struct flame_frame *)frames->pdata[i])->value;
    }
    return floor;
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

// Whether a frame's colour stands for a figure. If not, it comes from the name.
static bool has_colour_key(const struct flame *flame)
{
    return flame->compares || flame->latency_unit;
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
    if (!flame->latency_unit)
        return blend(0xf8d9a0, 0xf0b070, g_str_hash(frame->name) % 16 / 15.0);
    if (isnan(frame->heat))
        return 0xd0d0d0;
    return colour_at(flame,
                     log(fmax(frame->heat, 1) / QUICK_CYCLES) / log(SLOW_CYCLES / QUICK_CYCLES));
}

// What a tooltip has between the name and the figures.
static char *place_of(const struct flame_frame *frame)
{
    return g_strconcat(frame->inlined ? "inlined, " : "", frame->image, *frame->image ? ", " : "",
                       NULL);
}

// Maps the name of each frame above `cutoff` to its folded form.
static GHashTable *labels_of(const struct flame *flame, double cutoff)
{
    GHashTable *labels = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, g_free);
    g_autoptr(GPtrArray) names = g_ptr_array_new(), folded = g_ptr_array_new();
    for (guint i = 0; i < flame->frames->len; i++) {
        const struct flame_frame *frame = &g_array_index(flame->frames, struct flame_frame, i);
        if (frame->value > cutoff && g_hash_table_insert(labels, UNCONST(frame->name), NULL)) {
            g_ptr_array_add(names, UNCONST(frame->name));
            g_ptr_array_add(folded, g_strdup(frame->name));
        }
    }
    names_fold((char **)folded->pdata, folded->len, 1);
    for (guint i = 0; i < names->len; i++)
        g_hash_table_insert(labels, names->pdata[i], folded->pdata[i]);
    return labels;
}

// A JSON array in which each entry stands once.
struct pool {
    json_t *entries;
    GHashTable *indices; // By a text that tells the entries apart.
};

// Appends the index of the entry for `key` to `run`, and frees `key`. Returns that entry to be
// filled in if it is new, or else NULL.
static json_t *pool_refer(const struct pool *pool, char *key, json_t *run)
{
    void *index = NULL;
    json_t *entry = NULL;
    if (g_hash_table_lookup_extended(pool->indices, key, NULL, &index)) {
        g_free(key);
    } else {
        index = GSIZE_TO_POINTER(json_array_size(pool->entries));
        g_hash_table_insert(pool->indices, key, index);
        json_array_append_new(pool->entries, entry = json_array());
    }
    json_array_append_new(run, json_integer((json_int_t)GPOINTER_TO_SIZE(index)));
    return entry;
}

static void append_texts(json_t *array, const char *const *texts)
{
    for (; *texts; texts++)
        json_array_append_new(array, json_printable(*texts));
}

// What flame.js reads, escaped for an attribute. A "run" is a chain of calls with the same samples:
// its first level, its share, the index of its note, and then the index of each frame's name. So
// most frames of a deep path cost one number.
static char *tree_of(const struct flame *flame, double cutoff, GHashTable *labels)
{
    g_autoptr(GHashTable) by_name = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
                          by_note = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    const struct pool names = {json_array(), by_name}, notes = {json_array(), by_note};
    const struct flame_frame *frames = (const void *)flame->frames->data;
    const bool keyed = has_colour_key(flame);
    json_t *runs = json_array(), *run = NULL;
    for (const struct flame_frame *frame = frames; frame < frames + flame->frames->len; frame++) {
        if (!(frame->value > cutoff))
            continue;
        char colour[sizeof "#rrggbb"];
        g_snprintf(colour, sizeof colour, "#%06x", colour_of(flame, frame));
        if (frame->figures) {
            run = json_pack("[If]", (json_int_t)frame->level, frame->value / frames->value);
            json_array_append_new(runs, run);
            json_t *note = pool_refer(&notes, g_strdup(frame->figures), run);
            if (note)
                append_texts(note, (const char *[]){frame->figures, keyed ? colour : "", NULL});
        }
        g_autofree char *place = place_of(frame);
        json_t *name = pool_refer(&names, g_strconcat(place, frame->name, NULL), run);
        if (name) {
            const char *label = g_hash_table_lookup(labels, frame->name);
            g_autofree char *bare = name_without_arguments(frame->name);
            append_texts(name,
                         (const char *[]){frame->name, g_str_equal(label, frame->name) ? "" : label,
                                          g_str_equal(bare, label) ? "" : bare, place,
                                          keyed ? "" : colour, NULL});
        }
    }
    return json_take_attribute(json_pack("{so so so sb}", "names", names.entries, "notes",
                                         notes.entries, "runs", runs, "whole", cutoff == 0),
                               9);
}

// A name that is too long loses its arguments, then its outer scopes, and only then its end, since
// the frames of one library all begin alike.
static char *fit_label(const char *name, const char *folded, glong room)
{
    g_autofree char *label = text_printable(folded, false);
    if (g_utf8_strlen(label, -1) <= room)
        return g_steal_pointer(&label);
    if (room <= 2)
        return g_strdup("");
    g_autofree char *bare = name_without_arguments(name), *printable = text_printable(bare, false);
    const char *rest = printable;
    for (const char *scope; g_utf8_strlen(rest, -1) > room && (scope = strstr(rest, "::"));)
        rest = scope + 2;
    if (g_utf8_strlen(rest, -1) <= room)
        return g_strdup(rest);
    g_autofree char *start = g_utf8_substring(rest, 0, room - 1);
    return g_strconcat(start, "…", NULL);
}

static void draw_frame(GString *out, const struct flame *flame, const struct flame_frame *frame,
                       const char *folded, const char *figures, double x, unsigned y, double width)
{
    g_autofree char *place = place_of(frame), *plain = g_strconcat(place, figures, NULL);
    g_autofree char *about = text_markup(plain), *name = text_markup(frame->name);
    g_autofree char *fitted =
        fit_label(frame->name, folded, (glong)(fmax(width - 6, 0) / CHARACTER));
    g_autofree char *label = text_markup(fitted);
    g_string_append_printf(
        out,
        "<g class=\"frame\" data-name=\"%s\"><title>%s (%s)</title><rect x=\"%.3f\" y=\"%u\" "
        "width=\"%.3f\" height=\"%d\" fill=\"#%06x\"/><text x=\"%.1f\" y=\"%u\">%s</text></g>\n",
        name, name, about, x, y, width, ROW - 1, colour_of(flame, frame), x + 3, y + ROW - 5,
        label);
}

static void draw_frames(GString *out, const struct flame *flame, double cutoff, unsigned top,
                        unsigned depth, GHashTable *labels)
{
    const struct flame_frame *frames = (const void *)flame->frames->data;
    g_autofree double *next_x = g_new0(double, depth + 1); // For each level.
    next_x[0] = MARGIN;
    const char *figures = NULL;
    g_string_append_printf(out, "<g class=\"frames\" data-top=\"%u\">\n", top);
    for (const struct flame_frame *frame = frames; frame < frames + flame->frames->len; frame++) {
        if (!(frame->value > cutoff))
            continue;
        const double x = next_x[frame->level], width = width_of(frame->value, frames->value);
        next_x[frame->level] += width;
        next_x[frame->level + 1] = x;
        figures = frame->figures ?: figures;
        draw_frame(out, flame, frame, g_hash_table_lookup(labels, frame->name), figures, x,
                   top + (depth - 1 - frame->level) * ROW, width);
    }
    g_string_append(out, "</g>\n");
}

static void draw_footer(GString *out, const struct flame *flame, unsigned y)
{
    static const char *const labels[][KEY_STEPS] = {{"8", "32", "128", "512", "2048"},
                                                    {"-75%", "-50%", "0", "+100%", "+300%"}};
    const bool keyed = has_colour_key(flame);
    g_autofree char *of_latency =
        g_strconcat("Colour: mean latency, in ", flame->latency_unit, NULL);
    const char *colour = flame->compares ? "Colour: change, with no test of noise"
                         : keyed         ? of_latency
                         : flame->timed_loads
                             ? "Timed loads have no call chains, so colour only tells frames apart."
                             : "There are no latencies, so colour only tells frames apart.";
    g_string_append_printf(
        out,
        "<g class=\"footer\" transform=\"translate(0 %u)\">\n"
        "<text x=\"%d\" y=\"16\">Width: %s%s.</text>\n<text x=\"%d\" y=\"35\">%s</text>\n",
        y, MARGIN, flame->metric, flame->compares ? ", after" : "", MARGIN, colour);
    const unsigned left = 2 * MARGIN + CHARACTER * (unsigned)strlen(colour);
    for (unsigned i = 0; keyed && i < KEY_STEPS; i++)
        g_string_append_printf(
            out,
            "<g class=\"key\"><path d=\"M%u 23h49v16h-49z\" fill=\"#%06x\"/><text "
            "x=\"%u\" y=\"35\" text-anchor=\"middle\">%s</text></g>\n",
            left + i * 50, colour_at(flame, i / (KEY_STEPS - 1.0)), left + i * 50 + 25,
            labels[flame->compares][i]);
    g_string_append(out, "</g>\n");
}

static char **wrap_caption(const char *caption)
{
    g_auto(GStrv) paragraphs = g_strsplit(caption, "\n", 0);
    g_autoptr(GString) text = g_string_new(NULL);
    for (char **each = paragraphs; *each; each++)
        style_paragraph(text, &(struct style){CAPTION_COLUMNS}, INK_PLAIN, "", *each);
    return g_strsplit(g_strchomp(text->str), "\n", 0);
}

void flame_draw(GString *out, const struct flame *flame, const char *caption)
{
    const struct flame_frame *frames = (const void *)flame->frames->data;
    const double total = frames->value;
    const double tree_cutoff = cutoff_for(flame, 0, TREE_BYTES_MAX, bytes_in_tree);
    const double cutoff =
        cutoff_for(flame, fmax(tree_cutoff, total * NARROWEST / (WIDTH - 2 * MARGIN)),
                   DRAWN_BYTES_MAX, bytes_when_drawn);
    unsigned depth = 1;
    for (const struct flame_frame *frame = frames; frame < frames + flame->frames->len; frame++)
        depth = frame->value > cutoff ? MAX(depth, frame->level + 1) : depth;
    g_auto(GStrv) lines = wrap_caption(caption);
    const unsigned top = TITLE + ROW * g_strv_length(lines) + BAR,
                   height = top + depth * ROW + FOOT;
    g_autoptr(GHashTable) labels = labels_of(flame, tree_cutoff);
    g_autofree char *tree = tree_of(flame, tree_cutoff, labels);
    g_string_append_printf(
        out,
        "<svg class=\"flame\" xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%u\" "
        "viewBox=\"0 0 %d %u\" font-family=\"DejaVu Sans Mono, monospace\" font-size=\"11.5\" "
        "data-tree=\"%s\">\n<style>\n%s</style>\n"
        "<rect class=\"paper\" width=\"100%%\" height=\"100%%\" fill=\"#fff\"/>\n",
        WIDTH, height, WIDTH, height, tree, flame_style);
    g_string_append_printf(out, "<text x=\"%d\" y=\"24\" font-size=\"17\">%s%s</text>\n", MARGIN,
                           flame->compares ? "Memory Flame Graph: Change" : "Memory Flame Graph",
                           flame->synthetic ? " (SYNTHETIC: made-up samples)" : "");
    for (unsigned i = 0; lines[i]; i++) {
        g_autofree char *line = text_markup(lines[i]);
        g_string_append_printf(out, "<text class=\"caption\" x=\"%d\" y=\"%u\">%s</text>\n", MARGIN,
                               44 + i * ROW, line);
    }
    g_string_append_printf(out,
                           "<text class=\"no-script\" x=\"%d\" y=\"%u\">Without scripts, frames of "
                           "%.2g%% or less are left out.</text>\n",
                           MARGIN, top - ROW, total > 0 ? 100 * cutoff / total : 0);
    draw_frames(out, flame, cutoff, top, depth, labels);
    draw_footer(out, flame, height - FOOT);
    g_string_append_printf(out, "<script><![CDATA[\n%s]]></script>\n</svg>\n", flame_script);
}
