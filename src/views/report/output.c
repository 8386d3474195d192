#include "views/report/output.h"

#include "base/names.h"
#include "base/text.h"
#include "views/calls/output.h"
#include "views/figures.h"
#include "views/report/answer.h"
#include "views/summary.h"

#include <math.h>

#define IMAGE_WIDTH_USUAL 12
#define PLACE_WIDTH_MIN 36
#define USUAL_LINES 70
#define BRIEF_LINES 20
#define UNDECODED_SHARE_MIN 0.25 // Of the cost.

// The member goes beside the line that accesses it, and not beside a caller or a thread.
static unsigned member_column(const struct keys *keys)
{
    for (unsigned k = keys->count; k-- > 0;) {
        if (keys->list[k]->in_function && keys->list[k]->reads_lines)
            return k;
    }
    return keys->count - 1;
}

// The grid cuts the middle out of a long label, and that would now be the line number. So the place
// is cut here, before the member is added.
static void add_member(const struct style *style, const struct row *row, char **label)
{
    g_autofree char *whole = *label, *suffix = row_member_suffix(row);
    g_autofree char *printable = text_printable(whole, style->ascii);
    const unsigned taken = IMAGE_WIDTH_USUAL + style_width(suffix);
    const unsigned room = MAX(style->width - MIN(style->width, taken), PLACE_WIDTH_MIN);
    g_autofree char *place = style->width != ANY_WIDTH && style_width(printable) > room
                                 ? style_shorten(style, printable, room)
                                 : g_strdup(whole);
    *label = g_strconcat(place, suffix, NULL);
}

struct grid *grid_of_ranking(const struct style *style, const struct ranking *ranking,
                             const struct column *columns, unsigned count,
                             struct document *document)
{
    const struct keys *keys = &ranking->request.keys;
    struct grid *grid = grid_create(style);
    for (unsigned i = 0; i < keys->count; i++)
        grid_add_labels(grid, keys_heading(keys, i));
    for (unsigned i = 0; i < count; i++)
        summary_add_column(grid, columns[i], ranking->profile,
                           column_equal(columns[i], ranking->request.sort));
    const guint rows = ranking->rows->len;
    g_autofree char **all_labels = g_new0(char *, (size_t)rows * keys->count);
    for (guint i = 0; i < rows; i++) {
        const struct row *row = ranking->rows->pdata[i];
        g_autofree char **labels = ranking_describe(ranking, row, NULL);
        memcpy(all_labels + (size_t)i * keys->count, labels, keys->count * sizeof *labels);
        if (document) {
            g_autofree char *title = g_strjoinv(", ", labels), *suffix = row_member_suffix(row);
            document_add_detail(document, g_strconcat(title, suffix, NULL), NULL);
        }
    }
    for (unsigned k = 0; rows && k < keys->count; k++)
        names_fold(all_labels + k, rows, keys->count);
    for (guint i = 0; i < rows; i++) {
        const struct row *row = ranking->rows->pdata[i];
        char **labels = all_labels + (size_t)i * keys->count;
        if (row->member && keys->count)
            add_member(style, row, &labels[member_column(keys)]);
        for (unsigned k = 0; k < keys->count; k++)
            grid_take_cell(grid, labels[k]);
        for (unsigned k = 0; k < count; k++)
            summary_add_figure(grid, columns[k], ranking->profile, &row->tally);
    }
    return grid;
}

static void add_levels(struct document *document, const struct style *style,
                       const struct profile *profile)
{
    const enum metric latency = profile->traits.latency;
    const struct column columns[] = {column_named("loads"), column_named("stores"),
                                     column_named("share"), column_of(latency, "p50"),
                                     column_of(latency, "p99")};
    const char *const headings[] = {
        "Level",        "Loads",
        "Stores",       profile->total.sums.cost ? "Share\nof Cost" : "Share of\nSamples",
        "Latency\np50", "Latency\np99"};
    struct grid *grid = grid_create(style);
    grid_add_columns(grid, headings, 1, G_N_ELEMENTS(headings));
    for (unsigned level = 0; level < LEVEL_COUNT; level++) {
        if (!profile->levels[level].sums.samples)
            continue;
        grid_take_cell(grid, g_strdup(level_names[level]));
        for (size_t i = 0; i < G_N_ELEMENTS(columns); i++)
            summary_add_figure(grid, columns[i], profile, &profile->levels[level]);
    }
    const struct tally *total = &profile->total;
    g_autofree char *rate =
        summary_figure(column_value(column_named("tlb_miss_rate"), profile, total), FIGURE_FRACTION,
                       &profile->traits);
    g_autofree char *misses = style_count(total->counts[COUNT_TLB_MISSES]);
    g_autofree char *known = style_count(total->counts[COUNT_TLB_KNOWN]);
    GPtrArray *sentences = document_add_section(document, "Memory Levels", grid);
    if (!total->counts[COUNT_TLB_KNOWN])
        sentences_add(sentences, "TLB miss rate: - (no sample tells)");
    else if (traits_bias_rate(&profile->traits, HAS_TLB_MISS))
        sentences_add(sentences, "Sampled TLB misses: %s", misses);
    else
        sentences_add(sentences, "TLB miss rate: %s (%s of %s)", rate, misses, known);
}

static void add_figures(struct document *document, const struct printout *output,
                        const struct report *report)
{
    const GPtrArray *rows = report->rows->rows;
    g_autofree struct row_samples *samples = g_new(struct row_samples, rows->len);
    for (guint i = 0; i < rows->len; i++) {
        const struct row *row = rows->pdata[i];
        samples[i] = (struct row_samples){{&row->tally}, &report->input, row->cell};
    }
    figures_add(document, output, report->profile, report->input.recording->synthetic,
                (struct row_samples){{&report->profile->total}}, samples);
}

static char *headline_of(const struct finding *finding)
{
    if (g_str_equal(finding->kind, "not_memory"))
        return g_strdup_printf("No gain: %s.", finding->title);
    if (!isnan(finding->gain))
        return g_strdup_printf("Gain up to %.0f%%: %s.", 100 * finding->gain, finding->title);
    return g_strdup_printf("%.0f%% of the %s: %s.", 100 * finding->share, finding->share_of,
                           finding->title);
}

// Several findings may have one command, which is shown once.
static void add_findings(struct document *document, enum format format, const struct report *report)
{
    bool has_command = false;
    for (guint i = 0; i < report->findings->len; i++) {
        const struct finding *each = &g_array_index(report->findings, struct finding, i);
        const char *command = has_command ? NULL : each->command;
        has_command |= command != NULL;
        // Finding the row takes a pass over all cells, and only a page links to it.
        const bool is_linked = format == FORMAT_HTML && each->site.image;
        const bool has_figures = strpbrk(each->evidence, "0123456789");
        const struct remedy remedy = {
            headline_of(each),
            g_strconcat(has_figures && each->places > 1 ? "For the first line named: " : "",
                        each->evidence, " ", each->advice,
                        command ? " To try huge pages for all memory from malloc, run:" : "", NULL),
            g_strdup(command), is_linked ? ranking_find_site(report->rows, each->site) : -1};
        g_array_append_val(document->remedies, remedy);
    }
}

// Unless all is asked for, it has a few rows, and only if they matter beside the main table's.
static void add_undecoded(struct document *document, const struct style *style,
                          const struct report *report, enum length length)
{
    const struct sums *total = &report->profile->total.sums;
    if (length == LENGTH_BRIEF ||
        (length == LENGTH_USUAL &&
         (double)total->cpu_time < UNDECODED_SHARE_MIN * (double)total->cost))
        return;
    const struct column columns[] = {column_named("cpu_time"), column_named("samples")};
    GPtrArray *under = document_add_section(
        document, "CPU Time in Code That Could Not Be Decoded",
        grid_of_ranking(style, report->undecoded, columns, G_N_ELEMENTS(columns), NULL));
    if (report->undecoded->cut)
        sentences_add(under, "%s", MORE_ROWS);
}

// Leaves out the columns that matter least, until the table fits the terminal.
static void narrow_table(struct grid *table, const struct report *report)
{
    static const struct {
        const char *name;
        bool of_timed_loads;
        unsigned label_width; // That matters more than this column.
    } expendable[] = {
        {"loads", true, 44},
        {"dc_miss", true, 44},
        {"open_requests", true, 44},
        {"load_latency", true, 20},
        {"page_walk", true, 20},
        {"load_latency"},
        {"instr_latency"},
        {"store_latency"},
        {"misses"},
        {"miss_rate"},
    };
    g_autoptr(GArray) columns = g_array_copy(report->columns);
    for (size_t k = 0; k < G_N_ELEMENTS(expendable); k++) {
        const struct column column = column_named(expendable[k].name);
        if (expendable[k].of_timed_loads != column_is_of_timed_loads(column, report->profile) ||
            column_equal(column, report->rows->request.sort) ||
            grid_fits(table, expendable[k].label_width))
            continue;
        for (guint i = columns->len; i-- > 0;) {
            if (column_equal(g_array_index(columns, struct column, i), column)) {
                grid_remove_column(table, report->rows->request.keys.count + i);
                g_array_remove_index(columns, i);
            }
        }
    }
}

static void add_tables(struct document *document, const struct printout *output,
                       const struct report *report, enum length length)
{
    const struct style *style = &output->style;
    document->table = grid_of_ranking(style, report->rows, (const void *)report->columns->data,
                                      report->columns->len, document);
    if (length != LENGTH_EXPLAINED && !report->request->columns->measure)
        narrow_table(document->table, report);
    document->under_table = g_strdup(report->rows->cut ? MORE_ROWS : NULL);
    if (report->rows->request.wants)
        add_undecoded(document, style, report, length);
    if (length == LENGTH_BRIEF)
        return;
    document->flame = report->flame ? calls_flame(report->flame) : NULL;
    if (report->calls)
        document_add_section(document,
                             report->calls->request.direction == CALLERS
                                 ? "Callers of the Costliest Functions"
                                 : "Callees",
                             calls_grid(report->calls, style));
    add_figures(document, output, report);
    if (length == LENGTH_EXPLAINED && traits_know_levels(&report->profile->traits))
        add_levels(document, style, report->profile);
}

static void add_notes(struct document *document, const struct report *report, enum length length)
{
    if (length == LENGTH_BRIEF || (length == LENGTH_USUAL && !report->notes->len))
        return;
    GPtrArray *notes = document_add_section(document, "Notes", NULL);
    sentences_add_all(notes, report->notes);
    if (length == LENGTH_EXPLAINED)
        sentences_add_all(notes, report->explanations);
}

static void add_document(struct printout *output, const struct report *report)
{
    const enum length length = report->request->length;
    struct document *document =
        summary_of_profile(output, report->input.backend->title, &report->input,
                           report->rows->request.sort, report->warnings);
    summary_add_report(document, report->profile, report->outcomes, report->averages);
    answer_describe(&report->split, report->profile, document->answer);
    add_findings(document, output->format, report);
    if (report->rows->rows->len && (length != LENGTH_BRIEF || report->findings->len < 2))
        add_tables(document, output, report, length);
    else if (!report->rows->rows->len)
        document->under_table =
            g_strdup(report->outcomes[OUTCOME_FILTERED] ? "No sample passes the filters."
                                                        : "There are no samples to show.");
    const struct ranking *stores = report->store_misses;
    if (stores->rows->len && length == LENGTH_EXPLAINED)
        document_add_section(
            document, "Lines with the Most Store Misses",
            grid_of_ranking(&output->style, stores, &stores->request.sort, 1, NULL));
    add_notes(document, report, length);
    if (length == LENGTH_EXPLAINED)
        return;
    document_drop_routine_facts(document);
    // A tree of calls is as long as it needs to be, and shortening the rest would not help.
    document->lines_max = length == LENGTH_BRIEF ? BRIEF_LINES : report->calls ? 0 : USUAL_LINES;
    document->keeps_rows = report->request->has_top;
}

void reports_write(struct printout *output, const GPtrArray *reports)
{
    if (output->format == FORMAT_CSV || output->format == FORMAT_JSON) {
        reports_write_data(output, reports);
        return;
    }
    for (guint i = 0; i < reports->len; i++)
        add_document(output, reports->pdata[i]);
}
