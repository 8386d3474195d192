#include "views/diff/shift.h"

#include "base/intern_table.h"

#include <math.h>

enum {
    LINES_MAX = 512, // From the declaration on.
    SHIFT_MAX = 32,
};

#define SAMPLES_MIN 30

// Of the function's samples, how many more must find a partner, and how many must have one then.
#define GAIN_MIN 0.25
#define FIT_MIN 0.7

struct function_lines {
    float samples[2][LINES_MAX];
    double totals[2];
    const struct image *images[2];
    int from, by;
};

// Lines of the second build from `from` on stood `by` lines earlier in the first.
static void find_shift(struct function_lines *lines)
{
    double same[LINES_MAX + 1] = {0}; // How well the lines before each one fit as they are.
    for (int line = 0; line < LINES_MAX; line++)
        same[line + 1] = same[line] + fmin(lines->samples[0][line] / lines->totals[0],
                                           lines->samples[1][line] / lines->totals[1]);
    double best = fmax(same[LINES_MAX] + GAIN_MIN, FIT_MIN);
    for (int step = 2; step < 2 * SHIFT_MAX + 2; step++) {
        const int by = step % 2 ? -step / 2 : step / 2;
        double moved = 0;
        for (int from = MIN(LINES_MAX, LINES_MAX + by) - 1; from >= MAX(by, 0); from--) {
            moved += fmin(lines->samples[0][from - by] / lines->totals[0],
                          lines->samples[1][from] / lines->totals[1]);
            const double fit = same[MIN(from, from - by)] + moved;
            if (fit > best) {
                best = fit;
                lines->from = from;
                lines->by = by;
            }
        }
    }
}

static uint32_t function_index(struct intern_table *functions, const struct identity *identity)
{
    return intern_table_add(
        functions, (uint64_t[]){(uintptr_t)identity->name, (uintptr_t)identity->qualifier});
}

static bool counts(const struct identity *identity)
{
    return identity->has_offset && identity->offset >= 0 && identity->offset < LINES_MAX;
}

// Cost that moves within one and the same binary has not moved by an edit.
static bool was_rebuilt(const struct function_lines *lines)
{
    const struct build_id before = image_build_id(lines->images[0]);
    const struct build_id after = image_build_id(lines->images[1]);
    return !before.size || !build_id_equal(&before, &after);
}

void shift_lines(const struct view_input *runs, size_t count, const GPtrArray *lists)
{
    g_autoptr(intern_table_t) functions = intern_table_create(2);
    g_autoptr(GArray) all = g_array_new(false, true, sizeof(struct function_lines));
    for (size_t run = 0; run < count && runs[run].build < 2; run++) {
        const GArray *identities = lists->pdata[run];
        const unsigned build = runs[run].build;
        for (guint i = 0; i < identities->len; i++) {
            const struct identity *identity = &g_array_index(identities, struct identity, i);
            const struct cell *cell = profile_cell_at(runs[run].profile, i);
            if (!counts(identity))
                continue;
            const uint32_t index = function_index(functions, identity);
            g_array_set_size(all, MAX(all->len, index + 1));
            struct function_lines *lines = &g_array_index(all, struct function_lines, index);
            lines->samples[build][identity->offset] += (float)cell_sampled_sums(cell)->samples;
            lines->totals[build] += cell_sampled_sums(cell)->samples;
            // An own line also has samples in the libraries that it calls.
            if (!lines->images[build] || g_str_equal(cell->site.image->name, identity->image))
                lines->images[build] = cell->site.image;
        }
    }
    for (guint i = 0; i < all->len; i++) {
        struct function_lines *lines = &g_array_index(all, struct function_lines, i);
        if (fmin(lines->totals[0], lines->totals[1]) >= SAMPLES_MIN && was_rebuilt(lines))
            find_shift(lines);
    }
    for (size_t run = 0; run < count; run++) {
        const GArray *identities = lists->pdata[run];
        for (guint i = 0; runs[run].build == 1 && i < identities->len; i++) {
            struct identity *identity = &g_array_index(identities, struct identity, i);
            if (!counts(identity))
                continue;
            const struct function_lines *lines =
                &g_array_index(all, struct function_lines, function_index(functions, identity));
            if (identity->offset >= lines->from)
                identity->offset -= lines->by;
            else if (identity->offset >= lines->from - lines->by) // An inserted line matches none.
                identity->offset += INT32_MAX;
        }
    }
}
