// The parts of `synthesize`, which makes up IBS recordings. It shares nothing with arch/, so that a
// mistake in the decoder is not repeated here.
#pragma once

#include "perfdata/writer.h"

#define SYNTHETIC_PERIOD 65536U
#define SYNTHETIC_KERNEL_START UINT64_C(0xffff000000000000)
#define SYNTHETIC_DATA_START UINT64_C(0x7f0000000000)
#define SYNTHETIC_DATA_SIZE (UINT32_C(1) << 30)

enum site_op {
    SITE_LOAD,
    SITE_STORE,
    SITE_PREFETCH,
    SITE_OTHER, // No memory operation.
    SITE_OP_COUNT,
};

enum source {
    SOURCE_L1,
    SOURCE_L2,
    SOURCE_L3,
    SOURCE_CCX,
    SOURCE_REMOTE_CACHE,
    SOURCE_DRAM,
    SOURCE_REMOTE_DRAM,
    SOURCE_COUNT,
};

struct synthetic_site {
    uint64_t address; // As in the ELF file.
    enum site_op op;
    double share_end;                // The sum of the shares up to and with this site's.
    double source_end[SOURCE_COUNT]; // The same, for the weights of the sources.
    double tlb_miss_rate;
    double slowness; // A factor on the latency of its misses.
    double requests; // Outstanding at a miss, on average.
};

// Returns at least one struct synthetic_site. synthesize.c describes the text.
GArray *synthetic_sites_parse(const char *text, GError **error);

// PERF_SAMPLE_RAW of the ibs_op PMU.
struct synthetic_registers {
    uint32_t size, caps;
    uint64_t control, rip, data, data2, data3, linear_address, physical_address, branch_target;
};

// One sampled op: its registers, and what Linux 6.12 derives from them.
struct synthetic_op {
    struct synthetic_registers registers;
    uint64_t address, weight, data_src;
};

struct synthetic_op synthetic_op_draw(const struct synthetic_site *site, uint64_t ip,
                                      GRand *random);

// Adds the binary's build id and executable mappings to process `pid`. `bias` gets the difference
// between an address in that process and in the file.
bool synthetic_map_binary(struct writer *writer, const char *path, uint32_t pid, uint64_t *bias,
                          GError **error);

// In (0, 1). Half the cost of g_rand_double().
static inline double synthetic_uniform(GRand *random)
{
    return (g_rand_int(random) + 0.5) / 0x1p32;
}
