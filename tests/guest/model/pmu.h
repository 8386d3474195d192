// The model as the emulator sees it: the caches and PMUs of all CPUs. Only one CPU runs at a time.
#pragma once

#include "access.h"
#include "cpuid.h"

struct pmu;

// Returns NULL for an unknown processor, or too many CPUs. The result lives as long as the guest.
struct pmu *pmu_create(const char *processor_name, unsigned cpu_count);

void pmu_cpuid(const struct pmu *pmu, uint32_t leaf, struct cpuid *answer);

// Each returns false for a register that is not the model's.
bool pmu_read_msr(struct pmu *pmu, unsigned cpu, uint32_t msr, uint64_t *value);
bool pmu_write_msr(struct pmu *pmu, unsigned cpu, uint32_t msr, uint64_t value);

// The result of RDPMC, for that value of ECX.
uint64_t pmu_read_counter(const struct pmu *pmu, unsigned cpu, uint32_t index);

// Takes an access that has just been made. Returns the nanoseconds that the CPU waits for it.
unsigned pmu_access(struct pmu *pmu, unsigned cpu, const struct access *access);
