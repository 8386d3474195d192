#include "views/top/screen.h"
#include "views/basis.h"

#include "base/names.h"
#include "base/text.h"
#include "render/histogram.h"
#include "views/annotate/output.h"
#include "views/report/output.h"
#include "views/summary.h"

#include <inttypes.h>
#include <math.h>
#include <string.h>

enum {
    PLOT_LINES = 10, // With its caption.
    TALL_PLOT_LINES = 14,
    TALL_FROM = 40,
    TABLE_LINES_MIN = 7,
    ROWS_PER_CAPTION_LINE = 8, // A short window keeps its room for the table.
};

static void add_line(GPtrArray *lines, const struct screen *screen, const char *text)
{
    g_autofree char *printable = text_printable(text, screen->style.ascii);
    g_ptr_array_add(lines, style_shorten(&screen->style, printable, screen->style.width));
}

static char **lines_of(GString *text)
{
    g_autofree char *all = g_string_free(text, false);
    return g_strsplit(g_strchomp(all), "\n", 0);
}

static char **take_grid(struct grid *grid)
{
    GString *text = g_string_new(NULL);
    grid->clips = true;
    grid_draw(grid, text);
    grid_destroy(grid);
    return lines_of(text);
}

static void add_header(GPtrArray *lines, const struct screen *screen, const struct live *live)
{
    const struct recording *recording = live->input.recording;
    g_autofree char *first = g_strdup_printf(
        "memlens top%s: %s, %s%s", recording->synthetic ? " (SYNTHETIC)" : "",
        profile_event(live->ranking->profile)->name,
        !live->forgets ? recording->path
                       : "last " G_STRINGIFY(LIVE_SECONDS) " s, and Share favours the latest",
        screen->ended    ? " [ended]"
        : screen->paused ? " [paused]"
                         : "");
    g_autofree char *rate = isnan(live->rate) ? g_strdup("-") : style_count((uint64_t)live->rate),
                    *kernel = style_percent(live->kernel_share),
                    *lost = style_count(recording->lost);
    g_autofree char *second = g_strdup_printf(
        "%s samples/s, kernel %s, %s lost%s%s, by %s%s%s", rate, kernel, lost,
        recording->throttles ? ", throttled" : "",
        live->forgets || recording->complete ? "" : ", incomplete", live->groupings[live->grouping],
        screen->filter ? ", filter " : "", screen->filter ?: "");
    add_line(lines, screen, first);
    add_line(lines, screen, second);
    g_auto(basis_t) basis = basis_of(&live->input, 1, live->ranking->request.sort);
    g_autofree char *caption = basis_caption(&basis, NULL);
    GString *wrapped = g_string_new(NULL);
    style_paragraph(wrapped, &(struct style){screen->style.width}, INK_PLAIN, "", caption);
    g_auto(GStrv) parts = lines_of(wrapped);
    for (size_t i = 0; parts[i] && i < screen->height / ROWS_PER_CAPTION_LINE; i++)
        add_line(lines, screen, parts[i]);
    if (profile_timed(live->ranking->profile)) {
        g_autoptr(GString) threshold = summary_threshold(live->ranking->profile);
        add_line(lines, screen, threshold->str);
    }
}

static void add_plot(GPtrArray *lines, const struct screen *screen, const struct live *live,
                     const struct row *row)
{
    const struct profile *profile = live->ranking->profile;
    const struct traits *traits = &profile->traits;
    const struct distribution *values = profile_metric(profile, &row->tally, traits->latency);
    // A row of a timer has latencies only if some of its loads were timed.
    const bool latencies = values->count > 0 || traits->can_have & HAS_METRIC(traits->latency);
    const unsigned room = histogram_room(&screen->style);
    const struct bins bins =
        latencies ? bins_cut(values, bins_reach(values), room) : live_history(live, row, room);
    g_auto(GStrv) labels = ranking_describe(live->ranking, row, NULL);
    g_autofree char *label = name_fold(labels[live->ranking->request.keys.count - 1]);
    g_autofree char *title = text_printable(label, screen->style.ascii);
    const struct metric_names *names = metric_names_for(traits->latency, profile);
    g_autofree char *axis = latencies ? g_strdup_printf("%s (%s)", names->title, names->unit)
                                      : g_strdup(live->forgets ? "Seconds ago" : "Seconds");
    GString *text = g_string_new(NULL);
    histogram_draw(text, &screen->style, &bins,
                   &(struct histogram_axes){title, axis, histogram_peak(&bins), bins.beyond > 0,
                                            screen->height < TALL_FROM});
    g_auto(GStrv) plot = lines_of(text);
    for (char **line = plot; *line; line++)
        add_line(lines, screen, *line);
}

static void add_table(GPtrArray *lines, struct screen *screen, const struct live *live,
                      unsigned *marked)
{
    const GPtrArray *rows = live->ranking->rows;
    if (!rows->len) {
        add_line(lines, screen,
                 screen->filter ? "No sample passes the filter." : "There are no samples.");
        return;
    }
    const unsigned below = screen->height >= TALL_FROM ? TALL_PLOT_LINES : PLOT_LINES;
    const bool plots =
        screen->height >= lines->len + TABLE_LINES_MIN + below + 1 && screen->style.width >= 40;
    g_auto(GStrv) table =
        take_grid(grid_of_ranking(&screen->style, live->ranking, (const void *)live->columns->data,
                                  live->columns->len, NULL));
    const unsigned heading = g_strv_length(table) - rows->len,
                   end = screen->height - 1 - (plots ? below : 0);
    const unsigned room = MAX(end, lines->len + heading + 1) - lines->len - heading;
    screen->chosen = MIN(screen->chosen, rows->len - 1);
    screen->first = MAX(MIN(screen->first, screen->chosen) + room, screen->chosen + 1) - room;
    *marked = lines->len + heading + screen->chosen - screen->first;
    for (unsigned i = 0; i < heading + room; i++) {
        const unsigned index = i < heading ? i : i + screen->first;
        add_line(lines, screen, index < heading + rows->len ? table[index] : "");
    }
    if (plots)
        add_plot(lines, screen, live, rows->pdata[screen->chosen]);
}

// They take at most a third of the screen.
static void add_source_warnings(GPtrArray *lines, const struct screen *screen,
                                const struct live *live, const struct annotation *annotation,
                                struct source_files *sources)
{
    g_autoptr(GPtrArray) warnings = g_ptr_array_new_with_free_func(g_free);
    annotation_check_sources(annotation, live->input.catalog->resolver, sources, warnings);
    GString *text = g_string_new(NULL);
    for (guint i = 0; i < warnings->len; i++)
        style_paragraph(text, &screen->style, INK_PLAIN, "", warnings->pdata[i]);
    g_auto(GStrv) wrapped = lines_of(text);
    for (unsigned i = 0; wrapped[i] && i < screen->height / 3; i++)
        add_line(lines, screen, wrapped[i]);
}

static void add_annotation(GPtrArray *lines, struct screen *screen, const struct live *live,
                           struct site site)
{
    g_autoptr(annotation_t) annotation = annotation_create(&live->input, site);
    g_autoptr(source_files_t) sources = source_files_create(live->input.source_directories);
    g_auto(GStrv) listing =
        take_grid(grid_of_annotation(annotation, live->ranking->profile, sources, &screen->style));
    g_autofree char *name = key_describe_function(annotation->function);
    add_line(lines, screen, name);
    add_source_warnings(lines, screen, live, annotation, sources);
    const unsigned count = g_strv_length(listing),
                   room = MAX(screen->height, lines->len + 2) - lines->len - 1;
    g_autofree char *offset =
        g_strdup_printf(INSTRUCTION_OFFSET, site.offset - annotation->function->offset);
    for (unsigned i = 0; screen->scroll == AT_THE_ROW; i++) {
        if (i == count || g_str_has_prefix(listing[i], offset))
            screen->scroll = i - MIN(i, room * 2 / 3);
    }
    screen->scroll = MIN(screen->scroll, MAX(count, room) - room);
    for (unsigned i = screen->scroll; i < MIN(count, screen->scroll + room); i++)
        add_line(lines, screen, listing[i]);
}

char **screen_compose(struct screen *screen, const struct live *live, unsigned *marked)
{
    GPtrArray *lines = g_ptr_array_new_with_free_func(g_free);
    *marked = UINT_MAX;
    add_header(lines, screen, live);
    const GPtrArray *rows = live->ranking->rows;
    screen->annotating &= screen->chosen < rows->len;
    if (screen->annotating)
        add_annotation(lines, screen, live,
                       ((const struct row *)rows->pdata[screen->chosen])->cell->site);
    else
        add_table(lines, screen, live, marked);
    while (lines->len + 1 < screen->height)
        add_line(lines, screen, "");
    g_ptr_array_set_size(lines, (gint)screen->height - 1);
    g_autofree char *prompt = g_strconcat("Functions that hold: ", screen->filter, NULL);
    add_line(lines, screen,
             screen->typing ? prompt
             : screen->annotating
                 ? "arrows scroll  Esc back  q quit"
                 : "arrows choose  Enter annotate  s sort  g group  / filter  p pause  q quit");
    g_ptr_array_add(lines, NULL);
    return (char **)g_ptr_array_free(lines, false);
}
