// --unit ns. Each sample's cycles become nanoseconds as soon as it is decoded, at the clock rate of
// its own recording and kind of core. So collectors and views see only one unit.
#pragma once

#include "memlens/backend.h"
#include "perfdata/recording.h"

// The rates that are believed, from an option or from a recording.
#define GHZ_MIN 0.1
#define GHZ_MAX 20.0

enum latency_unit {
    UNIT_AS_RECORDED,
    UNIT_CYCLES,
    UNIT_NS,
};

struct unit_request {
    enum latency_unit unit;
    double ghz; // From --ghz, or 0 for the measured rate.
};

// Takes the arguments of --unit and --ghz, of which either may be NULL.
bool unit_request_parse(const char *unit, const char *ghz, struct unit_request *request,
                        GError **error);

// The rate at which to convert the samples of `event`. All zeros if they are not to be converted,
// or if no rate is known.
struct clock_rate clock_rate_choose(struct unit_request request, const struct recording *recording,
                                    const struct event *event, const struct traits *traits);

// Fails unless figures with these traits are in the requested unit.
bool clock_rate_check(struct unit_request request, const struct traits *traits, GError **error);

void clock_rate_convert(double ghz, struct sample *samples, unsigned count);

// Such as "3.20 GHz, as measured while recording". NULL if nothing was converted. The caller frees
// it.
char *clock_rate_describe(struct clock_rate rate);

// The same in a word, for JSON and CSV.
static inline const char *clock_rate_source(struct clock_rate rate)
{
    return rate.given ? "given" : "measured";
}
