#include "pmu.h"

#include "caches.h"
#include "counters.h"
#include "ibs.h"

#include <stdlib.h>

enum {
    MSR_MPERF = 0xe7, // Counts at the rate of the time stamp, which is 1 GHz.
    MSR_APERF = 0xe8, // Counts cycles.
};

struct pmu {
    const struct processor *processor;
    struct ibs ibs[MAX_CPUS];
    struct counters counters[MAX_CPUS];
    struct caches caches;
};

struct pmu *pmu_create(const char *processor_name, unsigned cpu_count)
{
    const struct processor *processor = processor_named(processor_name);
    struct pmu *pmu = processor && cpu_count <= MAX_CPUS ? calloc(1, sizeof *pmu) : NULL;
    if (!pmu)
        return NULL;
    pmu->processor = processor;
    pmu->caches.cpu_count = cpu_count;
    for (unsigned cpu = 0; cpu < cpu_count; cpu++) {
        pmu->ibs[cpu].processor = pmu->counters[cpu].processor = processor;
        // The seeds differ, so that sampling and latencies do not move in step.
        pmu->ibs[cpu].random = pmu->counters[cpu].random = cpu;
        pmu->caches.cpus[cpu].random = MAX_CPUS + cpu;
    }
    return pmu;
}

void pmu_cpuid(const struct pmu *pmu, uint32_t leaf, struct cpuid *answer)
{
    cpuid_amend(pmu->processor, leaf, answer);
}

bool pmu_read_msr(struct pmu *pmu, unsigned cpu, uint32_t msr, uint64_t *value)
{
    if (msr == MSR_APERF || msr == MSR_MPERF) {
        *value = pmu->caches.cpus[cpu].now / (msr == MSR_MPERF ? CYCLES_PER_OP : 1);
        return true;
    }
    return pmu->processor->ibs.word ? ibs_read_msr(&pmu->ibs[cpu], msr, value)
                                    : counters_read_msr(&pmu->counters[cpu], msr, value);
}

bool pmu_write_msr(struct pmu *pmu, unsigned cpu, uint32_t msr, uint64_t value)
{
    return pmu->processor->ibs.word ? ibs_write_msr(&pmu->ibs[cpu], msr, value)
                                    : counters_write_msr(&pmu->counters[cpu], msr, value);
}

uint64_t pmu_read_counter(const struct pmu *pmu, unsigned cpu, uint32_t index)
{
    return counters_read(&pmu->counters[cpu], index);
}

unsigned pmu_access(struct pmu *pmu, unsigned cpu, const struct access *access)
{
    struct outcome outcome = {0};
    caches_access(&pmu->caches, cpu, access, &outcome);
    ibs_count(&pmu->ibs[cpu], access, &outcome);
    if (pmu->counters[cpu].running[access->user].word)
        counters_count(&pmu->counters[cpu], access, &outcome);
    return outcome.stall / CYCLES_PER_OP;
}
