#include "processors.h"

#include <string.h>

#define ZEN3 .basic = 0x3ff
#define ZEN4 ZEN3, .zen4_extensions = 1
#define ZEN5 ZEN4, .load_latency_filter = 1, .page_size_field = 1
#define ZEN6 ZEN5, .disable_bit = 1, .privilege_filter = 1, .streaming_stores = 1

// guest.py has the vendor, family and model of each.
static const struct processor processors[] = {
    {"zen3", .ibs = {ZEN3}},
    {"zen4", .ibs = {ZEN4}},
    {"zen5", .ibs = {ZEN5}},
    {"zen6", .ibs = {ZEN6}},
    {"skylake", .pmu_version = 4, .counters = 4, .fixed_counters = 3, .tlb_miss_code = 0x08},
    {"icelake", .pmu_version = 5, .counters = 8, .fixed_counters = 4, .adaptive_pebs = true,
     .tlb_miss_code = 0x08},
    {"sapphire", .pmu_version = 5, .counters = 8, .fixed_counters = 4, .adaptive_pebs = true,
     .two_latencies = true, .tlb_miss_code = 0x12},
    {0},
};

const struct processor *processor_named(const char *name)
{
    for (const struct processor *processor = processors; processor->name; processor++)
        if (strcmp(processor->name, name) == 0)
            return processor;
    return NULL;
}
