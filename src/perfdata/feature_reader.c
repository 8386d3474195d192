#include "perfdata/feature_reader.h"

#include <inttypes.h>

#define EVENT_UPDATE_NAME 2
#define MEMORY_BLOCKS_MAX 1000000

static const char *read_string(struct cursor *cursor)
{
    return cursor_text(cursor, cursor_u32(cursor));
}

void features_read_build_id(struct recording *recording, const uint8_t *record)
{
    const uint16_t misc = record_header(record).misc;
    struct cursor cursor = cursor_in_record(record);
    cursor_u32(&cursor);
    uint8_t field[BUILD_ID_MAX + 4];
    cursor_copy(&cursor, field, sizeof field);
    const char *path = cursor_text(&cursor, cursor_left(&cursor));

    struct build_id id = {.size = misc & MISC_BUILD_ID_SIZE ? field[BUILD_ID_MAX] : BUILD_ID_MAX};
    const unsigned mode = misc & PERF_RECORD_MISC_CPUMODE_MASK;
    if (cursor.overrun || !id.size || id.size > BUILD_ID_MAX ||
        mode == PERF_RECORD_MISC_GUEST_KERNEL || mode == PERF_RECORD_MISC_GUEST_USER)
        return;
    memcpy(id.bytes, field, id.size);
    g_hash_table_insert(recording->build_ids, g_strdup(path), g_memdup2(&id, sizeof id));
}

static void read_build_ids(struct recording *recording, struct cursor *cursor)
{
    for (const uint8_t *record; (record = cursor_take_record(cursor));)
        features_read_build_id(recording, record);
}

static void read_host(struct recording *recording, struct cursor *cursor)
{
    recording_set_text(&recording->machine.host, read_string(cursor));
}

static void read_release(struct recording *recording, struct cursor *cursor)
{
    recording_set_text(&recording->machine.release, read_string(cursor));
}

static void read_arch(struct recording *recording, struct cursor *cursor)
{
    recording_set_text(&recording->machine.arch, read_string(cursor));
}

static void read_cpu_name(struct recording *recording, struct cursor *cursor)
{
    recording_set_text(&recording->machine.cpu_name, read_string(cursor));
    recording->synthetic |= machine_is_emulated(&recording->machine);
}

static void read_cpu_count(struct recording *recording, struct cursor *cursor)
{
    cursor_u32(cursor); // Present CPUs. The next are those online.
    recording->machine.cpus = cursor_u32(cursor);
}

// On x86 it is "vendor,family,model,stepping". Other architectures give nothing that we use.
static void read_cpuid(struct recording *recording, struct cursor *cursor)
{
    struct machine *machine = &recording->machine;
    g_auto(GStrv) parts = g_strsplit(read_string(cursor), ",", 5);
    if (g_strv_length(parts) != 4)
        return;
    recording_set_text(&machine->vendor, parts[0]);
    machine->family = (uint32_t)g_ascii_strtoull(parts[1], NULL, 10);
    machine->model = (uint32_t)g_ascii_strtoull(parts[2], NULL, 10);
    machine->stepping = (uint32_t)g_ascii_strtoull(parts[3], NULL, 10);
}

static void read_command(struct recording *recording, struct cursor *cursor)
{
    g_autoptr(GString) command = g_string_new(NULL);
    for (uint32_t left = cursor_u32(cursor); left && !cursor->overrun; left--)
        g_string_append_printf(command, "%s%s", command->len ? " " : "", read_string(cursor));
    recording_set_text(&recording->command, command->str);
}

static void read_event_names(struct recording *recording, struct cursor *cursor)
{
    const GPtrArray *events = recording->events;
    const uint32_t count = cursor_u32(cursor);
    const uint32_t attr_size = cursor_u32(cursor);
    for (uint32_t i = 0; i < count && i < events->len && !cursor->overrun; i++) {
        cursor_take(cursor, attr_size);
        const uint32_t ids = cursor_u32(cursor);
        recording_set_text(&((struct event *)events->pdata[i])->name, read_string(cursor));
        cursor_take_array(cursor, ids, sizeof(uint64_t));
    }
}

static void read_pmus(struct recording *recording, struct cursor *cursor)
{
    for (uint32_t left = cursor_u32(cursor); left && !cursor->overrun; left--) {
        const uint32_t type = cursor_u32(cursor);
        const char *name = read_string(cursor);
        if (*name)
            g_hash_table_insert(recording->pmu_names, GUINT_TO_POINTER(type), g_strdup(name));
    }
}

static void read_cpu_nodes(struct recording *recording, struct cursor *cursor)
{
    struct memory_map *map = &recording->memory;
    for (uint32_t left = cursor_u32(cursor); left && !cursor->overrun; left--) {
        const int32_t node = (int32_t)(cursor_u32(cursor) & INT32_MAX);
        cursor_take_array(cursor, 2, sizeof(uint64_t)); // Its total and free memory.
        memory_map_add_cpus(map, read_string(cursor), node);
    }
    memory_map_sort(map);
}

// Each node has a bitmap of its blocks.
static void read_memory_nodes(struct recording *recording, struct cursor *cursor)
{
    struct memory_map *map = &recording->memory;
    const uint64_t version = cursor_u64(cursor), block = cursor_u64(cursor);
    for (uint64_t left = cursor_u64(cursor); version == 1 && block && left && !cursor->overrun;
         left--) {
        const int32_t node = (int32_t)(cursor_u64(cursor) & INT32_MAX);
        cursor_u64(cursor);
        const uint64_t bits = cursor_u64(cursor);
        const uint8_t *bitmap =
            cursor_take_array(cursor, bits / 64 + (bits % 64 > 0), sizeof(uint64_t));
        for (uint64_t bit = 0; bitmap && bit < bits && map->memory_nodes->len < MEMORY_BLOCKS_MAX;
             bit++) {
            if (bitmap[bit / 8] >> bit % 8 & 1)
                g_array_append_val(map->memory_nodes,
                                   ((struct node_range){bit * block, (bit + 1) * block - 1, node}));
        }
    }
    memory_map_sort(map);
}

static void (*const section_readers[])(struct recording *, struct cursor *) = {
    [FEATURE_BUILD_ID] = read_build_ids,
    [FEATURE_HOSTNAME] = read_host,
    [FEATURE_OSRELEASE] = read_release,
    [FEATURE_ARCH] = read_arch,
    [FEATURE_NRCPUS] = read_cpu_count,
    [FEATURE_CPUDESC] = read_cpu_name,
    [FEATURE_CPUID] = read_cpuid,
    [FEATURE_CMDLINE] = read_command,
    [FEATURE_EVENT_DESC] = read_event_names,
    [FEATURE_PMU_MAPPINGS] = read_pmus,
    [FEATURE_NUMA_TOPOLOGY] = read_cpu_nodes,
    [FEATURE_MEM_TOPOLOGY] = read_memory_nodes,
};

bool features_wanted(uint64_t feature)
{
    return feature < G_N_ELEMENTS(section_readers) && section_readers[feature];
}

bool features_read(struct recording *recording, uint64_t feature, struct cursor section)
{
    // perf leaves a section empty where it could not find the answer.
    if (features_wanted(feature) && cursor_left(&section))
        section_readers[feature](recording, &section);
    return !section.overrun;
}

void features_read_event_update(const struct sample_parser *parser, const uint8_t *record)
{
    struct cursor cursor = cursor_in_record(record);
    const uint64_t what = cursor_u64(&cursor);
    struct event *event = sample_parser_event_with_id(parser, cursor_u64(&cursor));
    if (event && !event->name && what == EVENT_UPDATE_NAME)
        recording_set_text(&event->name, cursor_text(&cursor, cursor_left(&cursor)));
}

static char *make_up_name(const struct event *event)
{
    static const struct {
        uint32_t type, config;
        const char *name;
    } known[] = {
        {PERF_TYPE_HARDWARE, PERF_COUNT_HW_CPU_CYCLES, "cycles"},
        {PERF_TYPE_HARDWARE, PERF_COUNT_HW_INSTRUCTIONS, "instructions"},
        {PERF_TYPE_HARDWARE, PERF_COUNT_HW_CACHE_MISSES, "cache-misses"},
        {PERF_TYPE_SOFTWARE, PERF_COUNT_SW_CPU_CLOCK, "cpu-clock"},
        {PERF_TYPE_SOFTWARE, PERF_COUNT_SW_TASK_CLOCK, "task-clock"},
        {PERF_TYPE_SOFTWARE, PERF_COUNT_SW_PAGE_FAULTS, "page-faults"},
        {PERF_TYPE_SOFTWARE, PERF_COUNT_SW_DUMMY, "dummy"},
    };
    const uint64_t config = event->attr.config;
    for (size_t i = 0; i < G_N_ELEMENTS(known); i++) {
        if (known[i].type == event->attr.type && known[i].config == config)
            return g_strdup(known[i].name);
    }
    if (event->pmu)
        return g_strdup_printf("%s/config=0x%" PRIx64 "/", event->pmu, config);
    return g_strdup_printf("type=%u,config=0x%" PRIx64, event->attr.type, config);
}

void features_complete_events(const struct recording *recording)
{
    for (guint i = 0; i < recording->events->len; i++) {
        struct event *event = recording->events->pdata[i];
        // On a hybrid, a generic event has its PMU's type in the top half of config.
        const uint32_t type = event->attr.type;
        const bool generic = type == PERF_TYPE_HARDWARE || type == PERF_TYPE_HW_CACHE;
        const uint32_t pmu = generic ? (uint32_t)(event->attr.config >> PERF_PMU_TYPE_SHIFT) : type;
        if (!event->pmu)
            event->pmu = g_strdup(g_hash_table_lookup(recording->pmu_names, GUINT_TO_POINTER(pmu)));
        if (!event->name)
            event->name = make_up_name(event);
    }
}
