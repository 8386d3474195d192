#include "base/quantity.h"

#include "memlens/error.h"

#include <inttypes.h>
#include <math.h>

struct unit {
    const char *suffix;
    double factor;
};

void ranges_add(GArray **ranges, struct range range)
{
    if (!*ranges)
        *ranges = g_array_new(false, false, sizeof range);
    g_array_append_val(*ranges, range);
}

bool ranges_parse(GArray **ranges, const char *text, uint64_t max, GError **error)
{
    g_auto(GStrv) parts = g_strsplit(*text ? text : ",", ",", 0);
    for (char **part = parts; *part; part++) {
        g_auto(GStrv) ends = g_strsplit(g_strstrip(*part), "-", 2);
        guint64 first, last;
        if (!ends[0] || !g_ascii_string_to_unsigned(ends[0], 10, 0, max, &first, NULL) ||
            !g_ascii_string_to_unsigned(ends[1] ?: ends[0], 10, first, max, &last, NULL))
            return FAIL(error, ERROR_USAGE,
                        "'%s' is no list of numbers up to %" PRIu64 ", such as 1,4-7", text, max);
        ranges_add(ranges, (struct range){first, last});
    }
    return true;
}

bool ranges_hold(const GArray *ranges, uint64_t value)
{
    for (guint i = 0; i < ranges->len; i++) {
        const struct range *range = &g_array_index(ranges, struct range, i);
        if (range->first <= value && value <= range->last)
            return true;
    }
    return false;
}

static bool parse_with_unit(const char *text, const struct unit *units, uint64_t *result)
{
    char *end;
    const double number = g_ascii_strtod(text, &end);
    const char *suffix = end + (*end == ' ');
    for (const struct unit *unit = units; end != text && unit->suffix; unit++) {
        const double value = round(number * unit->factor);
        if (g_ascii_strcasecmp(suffix, unit->suffix) == 0 && value >= 0 && value < 0x1p62) {
            *result = (uint64_t)value;
            return true;
        }
    }
    return false;
}

bool duration_parse(const char *text, uint64_t *ns, GError **error)
{
    static const struct unit units[] = {{"", 1e9},   {"ms", 1e6},   {"s", 1e9},
                                        {"m", 60e9}, {"h", 3600e9}, {NULL, 0}};
    return parse_with_unit(text, units, ns) ||
           FAIL(error, ERROR_USAGE, "'%s' is no length of time, such as 2.5, 300ms or 5m", text);
}

bool size_parse(const char *text, uint64_t *bytes, GError **error)
{
    static const struct unit units[] = {{"", 1},         {"B", 1},        {"K", 0x1p10},
                                        {"KB", 0x1p10},  {"M", 0x1p20},   {"MB", 0x1p20},
                                        {"G", 0x1p30},   {"GB", 0x1p30},  {"KiB", 0x1p10},
                                        {"MiB", 0x1p20}, {"GiB", 0x1p30}, {NULL, 0}};
    return parse_with_unit(text, units, bytes) ||
           FAIL(error, ERROR_USAGE, "'%s' is no size, such as 500K, 200M or 2G", text);
}

uint64_t ranges_cover(const GArray *ranges, uint64_t end)
{
    uint64_t covered = 0;
    for (uint64_t at = 0, next; ranges && at < end; at = next) {
        next = end;
        for (guint i = 0; i < ranges->len; i++) {
            const struct range range = g_array_index(ranges, struct range, i);
            next = MIN(next, range.first > at                       ? range.first
                             : range.last >= at && range.last < end ? range.last + 1
                                                                    : end);
        }
        covered += ranges_hold(ranges, at) ? next - at : 0;
    }
    return covered;
}

void ranges_describe(GString *out, const char *lead, const GArray *ranges)
{
    for (guint i = 0; ranges && i < ranges->len; i++) {
        const struct range *range = &g_array_index(ranges, struct range, i);
        g_string_append_printf(out, "%s%" PRIu64, i ? "," : lead, range->first);
        if (range->last > range->first)
            g_string_append_printf(out, "-%" PRIu64, range->last);
    }
}
