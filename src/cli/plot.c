#include "base/destination.h"
#include "base/files.h"
#include "cli/cli.h"
#include "cli/diff_options.h"
#include "memlens/error.h"
#include "query/column.h"
#include "render/gnuplot.h"
#include "views/input.h"
#include "views/plot/bars.h"
#include "views/plot/latency.h"
#include "views/plot/script.h"

#include <stdio.h>

enum {
    DEFAULT_SITES = 15,
    SITES_MAX = 200,
    PLOT_BINS_MAX = 100000,
    POINTS_PER_INCH = 72,
};

struct plot_options {
    struct view view;
    struct diff_options diff;
    struct latency_request request;
    struct plot_style style;
    unsigned rows;
    char *format, *title, *range, *bins, *top, *by, *size;
    char **labels, **metrics;
    gboolean linear, log_latency, no_title, no_caption;
};

static void plot_options_clear(struct plot_options *options)
{
    diff_options_clear(&options->diff);
    view_clear(&options->view);
    char *texts[] = {options->format, options->title, options->range, options->bins,
                     options->top,    options->by,    options->size};
    for (size_t i = 0; i < G_N_ELEMENTS(texts); i++)
        g_free(texts[i]);
    g_strfreev(options->labels);
    g_strfreev(options->metrics);
}

typedef struct plot_options plot_options_t;
G_DEFINE_AUTO_CLEANUP_CLEAR_FUNC(plot_options_t, plot_options_clear)

static bool parse_metrics(char **names, uint32_t *metrics, GError **error)
{
    g_autofree char *joined = names ? g_strjoinv(",", names) : g_strdup("");
    g_auto(GStrv) list = g_strsplit(joined, ",", 0);
    g_autoptr(GString) known = g_string_new(NULL);
    for (enum metric metric = 0; metric < METRIC_COUNT; metric++)
        g_string_append_printf(known, " %s", metric_names[metric].key);
    for (char **name = list; *name; name++) {
        struct column column;
        if (!column_parse(*name, &column, NULL) || !column.measure->of_metric)
            return FAIL(error, ERROR_USAGE, "there is no metric '%s'\n  choose from:%s", *name,
                        known->str);
        *metrics |= HAS_METRIC(column.metric);
    }
    return true;
}

static bool parse_range(char *text, struct latency_request *request, GError **error)
{
    g_autoptr(GArray) ranges = NULL;
    if (!text)
        return true;
    const bool parsed = ranges_parse(&ranges, g_strdelimit(text, ":,", '-'), UINT32_MAX, NULL);
    const struct range range = parsed ? g_array_index(ranges, struct range, 0) : (struct range){0};
    request->low = range.first;
    request->high = range.last;
    return range.first < range.last ||
           FAIL(error, ERROR_USAGE, "--range takes a low and a high end, such as 0-1000");
}

// A preset, or WIDTH[xHEIGHT] and a unit.
static bool parse_size(const char *text, struct plot_style *style, GError **error)
{
    static const struct {
        const char *name;
        double inches;
    } units[] = {{"in", 1}, {"cm", 1 / 2.54}, {"mm", 1 / 25.4}, {"pt", 1.0 / POINTS_PER_INCH}};
    text = !text                             ? "6.4in"
           : g_str_equal(text, "one-column") ? "3.3in"
           : g_str_equal(text, "two-column") ? "7in"
                                             : text;
    char *end;
    const double width = g_ascii_strtod(text, &end);
    const bool has_height = *end == 'x';
    const double height = has_height ? g_ascii_strtod(end + 1, &end) : 0;
    for (size_t i = 0; i < G_N_ELEMENTS(units); i++) {
        const double across = width * units[i].inches, down = height * units[i].inches;
        style->width = across * POINTS_PER_INCH;
        style->height = down * POINTS_PER_INCH;
        if (g_str_equal(end, units[i].name) && across >= 2 && across <= 20 &&
            (!has_height || (down >= 1 && down <= 20)))
            return true;
    }
    return FAIL(error, ERROR_USAGE,
                "--size takes one-column, two-column, or a size such as 8.5cm or 3.3x2.2in\n"
                "  the width may be from 2 to 20 inches, and the height from 1 to 20");
}

static bool has_sides(const struct plot_options *options)
{
    return options->diff.request.design.runs[BEFORE] > 0;
}

static bool finish_labels(struct plot_options *options, GError **error)
{
    static const char *const sides[] = {"before", "after", NULL};
    char **usual = has_sides(options) ? UNCONST(sides) : options->diff.paths;
    const guint count = g_strv_length(usual);
    if (count > 1 && options->labels && !options->labels[1]) {
        g_auto(GStrv) one = options->labels;
        options->labels = g_strsplit(one[0], ",", 0);
    }
    options->labels = options->labels ?: g_strdupv(usual);
    return g_strv_length(options->labels) == count ||
           FAIL(error, ERROR_USAGE, "give a --label for each of the %u %s", count,
                has_sides(options) ? "sides" : "recordings");
}

static bool finish_options(struct plot_options *options, char **argv, GError **error)
{
    static const char *const formats[] = {"svg", "png", "pdf", NULL};
    if (!options->view.output)
        return FAIL(error, ERROR_USAGE, "give a folder for the figures, with -o");
    unsigned format = 0;
    if (!cli_parse_choice("--format", options->format, formats, &format, error))
        return false;
    options->style =
        (struct plot_style){formats[format], options->title, .linear = options->linear,
                            .no_title = options->no_title, .no_caption = options->no_caption};
    uint64_t bins = 0, top = DEFAULT_SITES;
    const bool compares = diff_options_name_sides(&options->diff, argv);
    if (!cli_parse_number("--bins", options->bins, 1, PLOT_BINS_MAX, &bins, error) ||
        !cli_parse_number("--top", options->top, 1, SITES_MAX, &top, error) ||
        !parse_size(options->size, &options->style, error) ||
        !parse_metrics(options->metrics, &options->request.metrics, error) ||
        !parse_range(options->range, &options->request, error) ||
        !keys_add(&options->view.request.keys,
                  options->by
                      ?: compares ? "function"
                                  : "line",
                  error) ||
        !view_finish(&options->view, error))
        return false;
    options->request.bins = (unsigned)bins;
    options->request.logarithmic = options->log_latency;
    options->rows = (unsigned)top;
    view_add_timeline(&options->view, HEAT_INTERVALS);
    return diff_options_finish(&options->diff, &options->view, error) &&
           diff_options_use_operands(&options->diff, &options->view, argv, false, error) &&
           finish_labels(options, error);
}

static bool write_beside(const char *directory, const char *name, const char *suffix,
                         const GString *text, GError **error)
{
    g_autofree char *path = g_strdup_printf("%s/%s.%s", directory, name, suffix);
    return file_write(path, text->str, text->len, error);
}

static bool write_charts(const struct plot_options *options, const GPtrArray *charts,
                         const struct profile *profile, GError **error)
{
    const char *directory = options->view.output;
    if (!destination_make_folder(directory, error))
        return false;
    const struct plot_style *style = &options->style;
    g_autofree char *gnuplot = g_find_program_in_path("gnuplot");
    g_autoptr(GString) said = g_string_new(NULL);
    g_string_printf(said, "wrote to %s:", directory);
    for (guint i = 0; i < charts->len; i++) {
        const struct chart *chart = charts->pdata[i];
        g_autoptr(GString) script = g_string_new(NULL), data = g_string_new(NULL);
        chart_write_script(script, data, chart, style);
        if (!write_beside(directory, chart->name, "gp", script, error) ||
            !write_beside(directory, chart->name, "dat", data, error) ||
            (gnuplot && !gnuplot_run(directory, chart->name, style->format, script, data, error)))
            return false;
        g_string_append_printf(said, " %s.%s", chart->name, gnuplot ? style->format : "gp");
    }
    if (!column_possible(column_of(profile->traits.latency, "mean"), profile))
        g_string_append(said, "\n  histograms need latencies, which this recording does not have");
    if (!gnuplot)
        g_string_append(said,
                        "\n  gnuplot is missing, so there are only scripts and data\n  install "
                        "gnuplot-nox or gnuplot, and run it on each script in that folder");
    cli_say(said->str);
    return true;
}

// Without a cost there is nothing to compare, but the other figures can still be made.
static bool compare(const struct plot_options *options, const GPtrArray *sessions,
                    const struct traits *traits, GPtrArray **comparisons, GError **error)
{
    struct comparison_request request = options->diff.request;
    request.top = options->rows;
    request.order = ORDER_SIZE;
    if (!has_sides(options) || !(traits->can_have & HAS_COST))
        return true;
    *comparisons = comparisons_create(sessions, &request, error);
    return *comparisons;
}

static bool plot(struct plot_options *options, GError **error)
{
    g_autoptr(GPtrArray) sessions =
        diff_options_sessions(&options->diff, &options->view, false, error);
    if (!sessions)
        return false;
    const struct profile *model = session_largest_profile(sessions->pdata[0]);
    g_autofree struct view_input *runs = view_inputs_line_up(sessions, model, error);
    g_autoptr(GPtrArray) comparisons = NULL;
    if (!runs || !compare(options, sessions, &model->traits, &comparisons, error))
        return false;

    const size_t before = options->diff.request.design.runs[BEFORE], count = sessions->len;
    g_autoptr(GArray) recordings = series_array_create(), sides = series_array_create();
    for (size_t run = 0; run < count; run++) {
        runs[run].build = before ? run >= before : runs[run].build;
        // A folder may have hundreds of runs, so only the first of each side gets a heat map.
        if (!options->diff.folder || run == 0 || run == before)
            series_add(recordings, before ? runs[run].recording->path : options->labels[run],
                       &runs[run], 1);
    }
    if (before) {
        series_add(sides, options->labels[BEFORE], runs, before);
        series_add(sides, options->labels[AFTER], runs + before, count - before);
    }
    const GArray *series = before ? sides : recordings;
    const struct comparison *comparison = comparisons ? comparisons->pdata[0] : NULL;
    g_autoptr(GPtrArray) charts = chart_array_create();
    if (!latency_charts_add(charts, series, recordings, &options->request, error))
        return false;
    bars_add_sites(charts, series, runs, count, options->rows);
    if (comparison)
        bars_add_diff(charts, series, comparison);
    if (!charts->len)
        return FAIL(error, ERROR_FORMAT, "there is nothing to plot: no sample is left");
    if (!write_charts(options, charts, model, error))
        return false;
    if (comparison)
        cli_warn(comparison->warnings);
    else
        view_warn(sessions->pdata, runs, count);
    return true;
}

int cli_plot(int argc, char **argv)
{
    g_auto(plot_options_t) options = {0};
    const GOptionEntry entries[] = {
        {"output", 'o', 0, G_OPTION_ARG_FILENAME, &options.view.output,
         "The folder for the figures", "DIR"},
        {"format", 0, 0, G_OPTION_ARG_STRING, &options.format, "svg, png or pdf", "FORMAT"},
        {"label", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &options.labels,
         "A name for each recording, or each side of --vs", "TEXT"},
        {"title", 0, 0, G_OPTION_ARG_FILENAME, &options.title, "The title of every figure", "TEXT"},
        {"metric", 0, 0, G_OPTION_ARG_STRING_ARRAY, &options.metrics, "Only this, such as dc_miss",
         "METRIC"},
        {"range", 0, 0, G_OPTION_ARG_STRING, &options.range, "The ends of the axis, such as 0-1000",
         "RANGE"},
        {"bins", 0, 0, G_OPTION_ARG_STRING, &options.bins, "At most this many bins", "N"},
        {"linear", 0, 0, G_OPTION_ARG_NONE, &options.linear, "Linear axes for counts and the curve",
         NULL},
        {"log-latency", 0, 0, G_OPTION_ARG_NONE, &options.log_latency,
         "A logarithmic latency axis in histograms", NULL},
        {"size", 0, 0, G_OPTION_ARG_STRING, &options.size,
         "one-column, two-column, or such as 8.5cm or 3.3x2.2in", "SIZE"},
        {"no-title", 0, 0, G_OPTION_ARG_NONE, &options.no_title, "Leave out the title", NULL},
        {"no-caption", 0, 0, G_OPTION_ARG_NONE, &options.no_caption, "Leave out the caption", NULL},
        {"by", 0, 0, G_OPTION_ARG_STRING, &options.by,
         "What the bars are (line, or with --vs function)", "KEYS"},
        {"top", 0, 0, G_OPTION_ARG_STRING, &options.top, "How many of those (15)", "N"},
        {0},
    };
    g_autoptr(GOptionContext) context = cli_context(
        "[FILE...] [--vs AFTER...] -o DIR",
        "Makes figures with gnuplot, each with its data and its script beside it.",
        "Examples:\n"
        "  memlens plot -o figures\n"
        "  memlens plot a.data b.data --label old --label new --metric dc_miss -o figures\n"
        "  memlens plot a?.data --vs b?.data --size one-column --format pdf -o figures\n");
    cli_add_options(context, GROUP_OWN, entries);
    diff_options_add(&options.diff, context, argv);
    view_add_filters(&options.view, context, false);
    view_add_symbol_options(&options.view, context);
    g_autoptr(GError) error = NULL;

    if (!cli_parse(context, &argc, &argv, &error))
        return cli_fail(error);
    return finish_options(&options, argv, &error) && plot(&options, &error) ? STATUS_DONE
                                                                            : cli_fail(error);
}
