#include "query/clock_rate.h"

#include "base/order.h"
#include "memlens/error.h"

static bool is_plausible(double ghz)
{
    return ghz >= GHZ_MIN && ghz <= GHZ_MAX;
}

bool unit_request_parse(const char *unit, const char *ghz, struct unit_request *request,
                        GError **error)
{
    const bool cycles = g_strcmp0(unit, "cycles") == 0;
    if (unit && !cycles && !g_str_equal(unit, "ns"))
        return FAIL(error, ERROR_USAGE, "there is no unit '%s'\n  choose from: cycles ns", unit);
    if (cycles && ghz)
        return FAIL(error, ERROR_USAGE, "--ghz is for --unit ns, and not for --unit cycles");
    char *end = NULL;
    *request = (struct unit_request){cycles        ? UNIT_CYCLES
                                     : unit || ghz ? UNIT_NS
                                                   : UNIT_AS_RECORDED,
                                     ghz ? g_ascii_strtod(ghz, &end) : 0};
    return !ghz || (!*end && is_plausible(request->ghz)) ||
           FAIL(error, ERROR_USAGE, "--ghz takes a clock rate from %g to %g, such as 3.2, not '%s'",
                GHZ_MIN, GHZ_MAX, ghz);
}

struct clock_rate clock_rate_choose(struct unit_request request, const struct recording *recording,
                                    const struct event *event, const struct traits *traits)
{
    const double ghz = request.ghz > 0
                           ? request.ghz
                           : recording_average(recording, AVERAGE_CLOCK_GHZ, event->attr.type);
    if (request.unit != UNIT_NS || traits->cost_unit != COST_CYCLES || !is_plausible(ghz))
        return (struct clock_rate){0};
    return (struct clock_rate){ghz, ghz, request.ghz > 0};
}

bool clock_rate_check(struct unit_request request, const struct traits *traits, GError **error)
{
    if (request.unit == UNIT_AS_RECORDED)
        return true;
    if (traits->cost_unit == COST_EVENTS)
        return FAIL(error, ERROR_USAGE,
                    "--unit is for latencies, and this recording only counts events");
    if (traits->cost_unit == COST_NANOSECONDS)
        return request.unit == UNIT_NS ||
               FAIL(error, ERROR_USAGE, "a timer measures in ns, so it has no --unit cycles");
    return request.unit == UNIT_CYCLES || traits_are_converted(traits) ||
           FAIL(error, ERROR_USAGE,
                "cannot show ns: the recording has no measured clock rate\n"
                "  give the rate at which the cores ran, such as --ghz 3.2\n"
                "  or record with sudo memlens record, which measures it outside virtual machines");
}

// Evenly spread from 0 to 1, and the same for a sample on every reading.
static double fraction_of(const struct raw_sample *raw)
{
    const uint64_t mixed = (raw->timestamp + raw->cpu) * HASH_MULTIPLIER;
    return (double)((mixed ^ mixed >> 32) * HASH_MULTIPLIER >> 40) / 0x1p24;
}

// Tallies are whole numbers. Rounding to the nearest would make every refill of 2.4 ns one of 2,
// and their sum a sixth too low. So 2.4 becomes 3 in four samples of ten (stochastic rounding).
// That also keeps histograms from showing which bins hold two cycle counts, and which three.
void clock_rate_convert(double ghz, struct sample *samples, unsigned count)
{
    for (struct sample *sample = samples; sample < samples + count; sample++) {
        const double fraction = fraction_of(sample->raw);
        sample->cost = (uint64_t)((double)sample->cost / ghz + fraction);
        sample->exposed = (uint64_t)((double)sample->exposed / ghz + fraction);
        for (enum metric metric = 0; metric < METRIC_COUNT; metric++) {
            if (metric_is_latency(metric))
                sample->metrics[metric] =
                    (uint32_t)MIN(sample->metrics[metric] / ghz + fraction, UINT32_MAX);
        }
    }
}

char *clock_rate_describe(struct clock_rate rate)
{
    if (!(rate.lowest > 0))
        return NULL;
    if (rate.given)
        return g_strdup_printf("%g GHz, as given by --ghz", rate.lowest);
    if (rate.highest - rate.lowest < 0.005)
        return g_strdup_printf("%.2f GHz, as measured while recording", rate.lowest);
    return g_strdup_printf("%.2f to %.2f GHz, as measured in each recording", rate.lowest,
                           rate.highest);
}
