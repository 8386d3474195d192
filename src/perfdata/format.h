// The parts of perf.data that the kernel's header does not define. docs/format.md has ours.
#pragma once

#include <linux/perf_event.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#define PERF_MAGIC UINT64_C(0x32454c4946524550) // "PERFILE2", in the writer's byte order.
#define PIPE_HEADER_SIZE 16
#define RECORD_SIZE_MAX UINT16_MAX
#define COMPRESSION_LEVEL 1

// The part of an attr that asks for vector and predicate registers, from Linux 7.3 on.
#define ATTR_SIMD_OFFSET 144
#define ATTR_SIMD_SIZE 32

struct file_section {
    uint64_t offset, size;
};

struct file_header {
    uint64_t magic;
    uint64_t size;
    uint64_t attr_size; // Of one entry: an attr, and a file_section that locates its ids.
    struct file_section attrs, data, event_types;
    uint64_t features[4];
};

// Types from RECORD_ATTR on are written by tools, and have no sample_id trailer.
enum record_type {
    RECORD_CALLCHAIN_DEFERRED = 22, // The kernel's, but newer than the headers that we build with.
    RECORD_ATTR = 64,
    RECORD_EXTENSION = 65, // Once HEADER_EVENT_TYPE, and the only type that perf skips.
    RECORD_TRACING_DATA = 66,
    RECORD_BUILD_ID = 67,
    RECORD_FINISHED_ROUND = 68,
    RECORD_AUXTRACE = 71,
    RECORD_EVENT_UPDATE = 78,
    RECORD_FEATURE = 80,
    RECORD_COMPRESSED = 81,
    RECORD_COMPRESSED2 = 83,
};

enum feature {
    FEATURE_BUILD_ID = 2,
    FEATURE_HOSTNAME = 3,
    FEATURE_OSRELEASE = 4,
    FEATURE_ARCH = 6,
    FEATURE_NRCPUS = 7,
    FEATURE_CPUDESC = 8,
    FEATURE_CPUID = 9,
    FEATURE_CMDLINE = 11,
    FEATURE_EVENT_DESC = 12,
    FEATURE_NUMA_TOPOLOGY = 14,
    FEATURE_PMU_MAPPINGS = 16,
    FEATURE_MEM_TOPOLOGY = 22,
    FEATURE_DIR_FORMAT = 24,
    FEATURE_COMPRESSED = 27,
    FEATURE_PMU_CAPS = 31,
    FEATURE_BITS = 256,
};

#define DIR_SINGLE_FILE 0 // In FEATURE_DIR_FORMAT: no records are in other files.

static inline bool has_feature(const struct file_header *header, unsigned feature)
{
    return header->features[feature / 64] >> feature % 64 & 1;
}

// Where a feature's file_section is, in the table that follows the data.
static inline uint64_t feature_entry(const struct file_header *header, unsigned feature)
{
    uint64_t offset = header->data.offset + header->data.size;
    for (unsigned earlier = 0; earlier < feature; earlier++)
        offset += has_feature(header, earlier) ? sizeof(struct file_section) : 0;
    return offset;
}

enum {
    MISC_BUILD_ID_SIZE = 1 << 15,       // RECORD_BUILD_ID: the id's length byte is valid.
    MISC_LOST_SAMPLES_FILTER = 1 << 15, // PERF_RECORD_LOST_SAMPLES: dropped on purpose.
};

// Compressed records leave those after them unaligned.
static inline struct perf_event_header record_header(const uint8_t *record)
{
    struct perf_event_header header;
    memcpy(&header, record, sizeof header);
    return header;
}

// For a walk through records. It may point past their end, which does no harm.
static inline __attribute__((always_inline)) void prefetch_records(const uint8_t *record)
{
    for (uintptr_t ahead = 4096; ahead < 4096 + 192; ahead += 64)
        __builtin_prefetch((const void *)((uintptr_t)record + ahead));
}
