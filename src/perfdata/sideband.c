#include "perfdata/sideband.h"

#include "base/order.h"
#include "perfdata/bytes.h"
#include "perfdata/cursor.h"

#include <sys/mman.h>

// What MMAP2 has between MMAP's numbers and the path.
struct mmap2_tail {
    union {
        struct {
            uint32_t major, minor;
            uint64_t inode, generation;
        };
        struct {
            uint8_t build_id_size;
            uint8_t reserved[3];
            uint8_t build_id[BUILD_ID_MAX];
        };
    };
    uint32_t protection, flags;
};

int sideband_compare_times(const void *left, const void *right)
{
    const struct sideband *a = left, *b = right;
    return ORDER(a->timestamp, b->timestamp);
}

bool sideband_is_record_type(uint32_t type)
{
    return type == PERF_RECORD_MMAP || type == PERF_RECORD_MMAP2 || type == PERF_RECORD_COMM ||
           type == PERF_RECORD_FORK || type == PERF_RECORD_EXIT || type == PERF_RECORD_KSYMBOL;
}

static void parse_map(struct perf_event_header header, struct cursor *cursor,
                      struct sideband *sideband)
{
    sideband->kind = SIDEBAND_MAP;
    sideband->pid = cursor_u32(cursor);
    sideband->tid = cursor_u32(cursor);
    sideband->start = cursor_u64(cursor);
    sideband->length = cursor_u64(cursor);
    sideband->page_offset = cursor_u64(cursor);
    sideband->kernel = (header.misc & PERF_RECORD_MISC_CPUMODE_MASK) == PERF_RECORD_MISC_KERNEL;
    sideband->executable = !(header.misc & PERF_RECORD_MISC_MMAP_DATA);
    if (header.type == PERF_RECORD_MMAP2) {
        struct mmap2_tail tail;
        cursor_copy(cursor, &tail, sizeof tail);
        if (header.misc & PERF_RECORD_MISC_MMAP_BUILD_ID && tail.build_id_size <= BUILD_ID_MAX) {
            sideband->build_id.size = tail.build_id_size;
            memcpy(sideband->build_id.bytes, tail.build_id, tail.build_id_size);
        } else {
            sideband->major = tail.major;
            sideband->minor = tail.minor;
            sideband->inode = tail.inode;
        }
        sideband->shared = tail.flags & MAP_SHARED;
        sideband->forbidden = tail.flags && !tail.protection;
    }
    sideband->name = cursor_text(cursor, cursor_left(cursor));
}

// The end of one is left as a mapping of no length, which changes nothing.
static void parse_kernel_symbol(struct cursor *cursor, struct sideband *sideband)
{
    *sideband = (struct sideband){.kind = SIDEBAND_MAP,
                                  .pid = KERNEL_PID,
                                  .kernel = true,
                                  .executable = true,
                                  .is_symbol = true};
    sideband->start = cursor_u64(cursor);
    struct {
        uint32_t length;
        uint16_t type, flags;
    } symbol;
    cursor_copy(cursor, &symbol, sizeof symbol);
    sideband->length = symbol.flags & PERF_RECORD_KSYMBOL_FLAGS_UNREGISTER ? 0 : symbol.length;
    sideband->name = cursor_text(cursor, cursor_left(cursor));
}

static void parse_comm(struct perf_event_header header, struct cursor *cursor,
                       struct sideband *sideband)
{
    sideband->kind = header.misc & PERF_RECORD_MISC_COMM_EXEC ? SIDEBAND_EXEC : SIDEBAND_COMM;
    sideband->pid = cursor_u32(cursor);
    sideband->tid = cursor_u32(cursor);
    sideband->name = cursor_text(cursor, cursor_left(cursor));
}

static void parse_task(struct perf_event_header header, struct cursor *cursor,
                       struct sideband *sideband)
{
    sideband->kind = header.type == PERF_RECORD_FORK ? SIDEBAND_FORK : SIDEBAND_EXIT;
    sideband->pid = cursor_u32(cursor);
    sideband->parent_pid = cursor_u32(cursor);
    sideband->tid = cursor_u32(cursor);
    sideband->parent_tid = cursor_u32(cursor);
    // perf marks the forks that it makes up for running processes, which inherit nothing.
    if (header.misc & PERF_RECORD_MISC_FORK_EXEC && sideband->pid != sideband->parent_pid)
        sideband->parent_pid = NO_PARENT;
}

bool sideband_parse(const uint8_t *record, struct sideband *sideband)
{
    const struct perf_event_header header = record_header(record);
    struct cursor cursor = cursor_in_record(record);
    *sideband = (struct sideband){0};
    if (header.type == PERF_RECORD_KSYMBOL)
        parse_kernel_symbol(&cursor, sideband);
    else if (header.type == PERF_RECORD_COMM)
        parse_comm(header, &cursor, sideband);
    else if (header.type == PERF_RECORD_FORK || header.type == PERF_RECORD_EXIT)
        parse_task(header, &cursor, sideband);
    else
        parse_map(header, &cursor, sideband);
    return !cursor.overrun;
}

static size_t begin_map(const struct sideband *sideband, GByteArray *bytes)
{
    uint16_t misc = sideband->kernel ? PERF_RECORD_MISC_KERNEL : PERF_RECORD_MISC_USER;
    if (!sideband->executable)
        misc |= PERF_RECORD_MISC_MMAP_DATA;
    if (sideband->build_id.size)
        misc |= PERF_RECORD_MISC_MMAP_BUILD_ID;
    const size_t position = bytes_begin_record(bytes, PERF_RECORD_MMAP2, misc);
    bytes_add_u32(bytes, sideband->pid);
    bytes_add_u32(bytes, sideband->tid);
    bytes_add_u64(bytes, sideband->start);
    bytes_add_u64(bytes, sideband->length);
    bytes_add_u64(bytes, sideband->page_offset);
    struct mmap2_tail tail = {
        .protection =
            sideband->forbidden ? PROT_NONE : PROT_READ | (sideband->executable ? PROT_EXEC : 0),
        .flags = sideband->shared ? MAP_SHARED : MAP_PRIVATE,
    };
    if (sideband->build_id.size) {
        tail.build_id_size = sideband->build_id.size;
        memcpy(tail.build_id, sideband->build_id.bytes, sideband->build_id.size);
    } else {
        tail.major = sideband->major;
        tail.minor = sideband->minor;
        tail.inode = sideband->inode;
    }
    bytes_add(bytes, &tail, sizeof tail);
    bytes_add_text(bytes, sideband->name);
    return position;
}

static size_t begin_comm(const struct sideband *sideband, GByteArray *bytes)
{
    const uint16_t misc = sideband->kind == SIDEBAND_EXEC ? PERF_RECORD_MISC_COMM_EXEC : 0;
    const size_t position = bytes_begin_record(bytes, PERF_RECORD_COMM, misc);
    bytes_add_u32(bytes, sideband->pid);
    bytes_add_u32(bytes, sideband->tid);
    bytes_add_text(bytes, sideband->name);
    return position;
}

static size_t begin_task(const struct sideband *sideband, GByteArray *bytes)
{
    const uint32_t type = sideband->kind == SIDEBAND_FORK ? PERF_RECORD_FORK : PERF_RECORD_EXIT;
    const size_t position = bytes_begin_record(bytes, type, 0);
    bytes_add_u32(bytes, sideband->pid);
    bytes_add_u32(bytes, sideband->parent_pid);
    bytes_add_u32(bytes, sideband->tid);
    bytes_add_u32(bytes, sideband->parent_tid);
    bytes_add_u64(bytes, sideband->timestamp);
    return position;
}

size_t sideband_begin_record(const struct sideband *sideband, GByteArray *bytes)
{
    switch (sideband->kind) {
    case SIDEBAND_MAP:
        return begin_map(sideband, bytes);
    case SIDEBAND_COMM:
    case SIDEBAND_EXEC:
        return begin_comm(sideband, bytes);
    default:
        return begin_task(sideband, bytes);
    }
}
