#include "cpuid.h"

#include "counters.h"

#define LEAF_FEATURES 1
#define LEAF_POWER 6
#define LEAF_COUNTERS 10
#define LEAF_EXTENDED_FEATURES 0x80000001
#define LEAF_IBS 0x8000001b

enum {
    FEATURES_ECX_WIDE_DEBUG_STORE = 1 << 2,
    FEATURES_ECX_CAPABILITIES_MSR = 1 << 15,
    FEATURES_EDX_DEBUG_STORE = 1 << 21,
    POWER_ECX_APERF_MPERF = 1 << 0,
    EXTENDED_ECX_EXTENDED_APIC = 1 << 3,
    EXTENDED_ECX_IBS = 1 << 10,
};

union general_counters {
    uint32_t word;
    struct {
        uint32_t version : 8;
        uint32_t count : 8;
        uint32_t bits : 8;
        uint32_t architectural_events : 8;
    };
};

union fixed_counters {
    uint32_t word;
    struct {
        uint32_t count : 5;
        uint32_t bits : 8;
        uint32_t : 2;
        uint32_t no_any_thread : 1;
    };
};

static struct cpuid counters_leaf(const struct processor *processor)
{
    const bool version5 = processor->pmu_version >= 5;
    const union general_counters general = {
        .version = processor->pmu_version,
        .count = processor->counters,
        .bits = COUNTER_BITS,
        .architectural_events = version5 ? 8 : 7,
    };
    const union fixed_counters fixed = {
        .count = processor->fixed_counters, .bits = COUNTER_BITS, .no_any_thread = version5};
    const uint32_t fixed_set = (1U << processor->fixed_counters) - 1;
    return (struct cpuid){.eax = general.word, .ecx = version5 ? fixed_set : 0, .edx = fixed.word};
}

void cpuid_amend(const struct processor *processor, uint32_t leaf, struct cpuid *answer)
{
    const bool amd = processor->ibs.word;
    if (leaf == LEAF_POWER) {
        answer->ecx |= POWER_ECX_APERF_MPERF;
    } else if (amd && leaf == LEAF_EXTENDED_FEATURES) {
        answer->ecx |= EXTENDED_ECX_EXTENDED_APIC | EXTENDED_ECX_IBS;
    } else if (amd && leaf == LEAF_IBS) {
        answer->eax = processor->ibs.word;
    } else if (!amd && leaf == LEAF_FEATURES) {
        answer->ecx |= FEATURES_ECX_WIDE_DEBUG_STORE | FEATURES_ECX_CAPABILITIES_MSR;
        answer->edx |= FEATURES_EDX_DEBUG_STORE;
    } else if (!amd && leaf == LEAF_COUNTERS) {
        *answer = counters_leaf(processor);
    }
}
