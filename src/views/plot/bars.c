#include "views/plot/bars.h"

#include "base/names.h"
#include "base/order.h"
#include "render/style.h"
#include "views/diff/explanation.h"

#include <math.h>

static double share_in(const struct chart *chart, size_t index, const struct match *match)
{
    const struct plot_series *series = &chart->series[index];
    const struct part *parts = match->parts + (series->runs - chart->series->runs);
    struct sums sums = {0};
    for (size_t run = 0; run < series->count; run++)
        sums_merge(&sums, &parts[run].tally.sums);
    return sums_share(&sums, &series->total.sums);
}

static double largest_share(const struct chart *chart, const struct match *match)
{
    double share = 0;
    for (size_t i = 0; i < chart->series_count; i++)
        share = fmax(share, share_in(chart, i, match));
    return share;
}

static int larger_first(const void *left, const void *right, void *chart)
{
    const double a = largest_share(chart, *(struct match *const *)left),
                 b = largest_share(chart, *(struct match *const *)right);
    return ORDER(b, a);
}

// Folds long names, and leaves out the image if all rows have the same, or the name starts with it.
static void add_labels(struct chart *chart, const GPtrArray *matches)
{
    const struct keys *keys = chart->series->runs->keys;
    const struct match *first = matches->pdata[0];
    bool one_image = keys->count > 1 && keys->list[0]->identity == IDENTITY_IMAGE;
    for (guint i = 1; one_image && i < matches->len; i++)
        one_image = g_str_equal(((struct match *)matches->pdata[i])->labels[0], first->labels[0]);
    for (guint i = 0; i < matches->len; i++) {
        const struct match *match = matches->pdata[i];
        g_ptr_array_add(
            chart->labels,
            g_strjoinv(", ", match->labels + (one_image || match_repeats_image(match))));
    }
    names_fold((char **)chart->labels->pdata, chart->labels->len, 1);
}

void bars_add_sites(GPtrArray *charts, const GArray *series, const struct view_input *runs,
                    size_t count, unsigned top)
{
    g_autoptr(GPtrArray) matches = matches_create(runs, count, false);
    if (!matches->len)
        return;
    struct chart *chart =
        chart_add(charts, CHART_SITES, g_strdup("sites"), (const void *)series->data, series->len);
    g_ptr_array_sort_with_data(matches, larger_first, chart);
    guint rows = MIN(matches->len, top);
    while (rows > 1 && !(largest_share(chart, matches->pdata[rows - 1]) > 0))
        rows--;
    g_ptr_array_set_size(matches, (gint)rows);
    add_labels(chart, matches);
    for (guint rank = 0; rank < rows; rank++) {
        double *row = chart_add_row(chart, rank + 1);
        GString *note = g_string_new(NULL);
        for (size_t i = 0; i < chart->series_count; i++) {
            const double share = share_in(chart, i, matches->pdata[rank]);
            g_autofree char *percent = style_percent(share);
            row[i + 1] = 100 * share;
            chart->high = fmax(chart->high, row[i + 1]);
            if (chart->series_count <= SIDES) // More would leave no room for the name.
                g_string_append_printf(note, "%s%s", i ? ", " : "", percent);
        }
        g_ptr_array_add(chart->notes, g_string_free(note, false));
    }
}

static char *describe_change(const struct judgement *judgement)
{
    const char *verdict = change_verdict_names[judgement->verdict];
    if (!(judgement->values[BEFORE] > 0 && judgement->values[AFTER] > 0))
        return g_strdup(verdict);
    g_autofree char *change = change_describe(judgement->change);
    return g_strdup_printf("%s, %s", change, verdict);
}

void bars_add_diff(GPtrArray *charts, const GArray *series, const struct comparison *comparison)
{
    if (!comparison->rows->len)
        return;
    struct chart *chart =
        chart_add(charts, CHART_DIFF, g_strdup("diff"), (const void *)series->data, SIDES);
    chart->comparison = comparison;
    chart->columns = 1 + 3 * SIDES;
    g_autoptr(GPtrArray) matches = g_ptr_array_new();
    for (guint rank = 0; rank < comparison->rows->len; rank++) {
        const struct difference *difference = comparison->rows->pdata[rank];
        const struct judgement *judgement = &difference->judgement;
        double *next = chart_add_row(chart, rank + 1) + 1;
        for (enum side side = BEFORE; side < SIDES; side++) {
            const double value = judgement->values[side], margin = judgement->margins[side];
            const double high = isfinite(margin) ? value + margin : NAN;
            *next++ = value;
            *next++ = isfinite(margin) ? fmax(value - margin, 0) : NAN;
            *next++ = high;
            chart->high = fmax(chart->high, fmax(value, high));
        }
        g_ptr_array_add(matches, UNCONST(difference->match));
        g_ptr_array_add(chart->notes, describe_change(judgement));
    }
    add_labels(chart, matches);
}
