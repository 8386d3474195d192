#include "perfdata/feature_reader.h"

#include <inttypes.h>

#include "base/quantity.h"

#define EVENT_UPDATE_NAME 2
#define MEMORY_BLOCKS_MAX 1000000

struct features {
    struct recording *recording;
    const struct sample_parser *sample_parser;
    GHashTable *pmus; // attr.type to name.
};

struct features *features_create(struct recording *recording,
                                 const struct sample_parser *sample_parser)
{
    struct features *features = g_new(struct features, 1);
    *features = (struct features){recording, sample_parser,
                                  g_hash_table_new_full(NULL, NULL, NULL, g_free)};
    return features;
}

void features_destroy(struct features *features)
{
    g_hash_table_unref(features->pmus);
    g_free(features);
}

static const char *read_string(struct cursor *cursor)
{
    return cursor_text(cursor, cursor_u32(cursor));
}

void features_read_build_id(struct features *features, const uint8_t *record)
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
    g_hash_table_insert(features->recording->build_ids, g_strdup(path), g_memdup2(&id, sizeof id));
}

static void read_build_ids(struct features *features, struct cursor *cursor)
{
    while (cursor_left(cursor) >= sizeof(struct perf_event_header)) {
        const uint16_t size = record_header(cursor->next).size;
        const uint8_t *record =
            cursor_take(cursor, size < sizeof(struct perf_event_header) ? UINT64_MAX : size);
        if (record)
            features_read_build_id(features, record);
    }
}

static void read_host(struct features *features, struct cursor *cursor)
{
    recording_set_text(&features->recording->machine.host, read_string(cursor));
}

static void read_release(struct features *features, struct cursor *cursor)
{
    recording_set_text(&features->recording->machine.release, read_string(cursor));
}

static void read_arch(struct features *features, struct cursor *cursor)
{
    recording_set_text(&features->recording->machine.arch, read_string(cursor));
}

static void read_cpu_name(struct features *features, struct cursor *cursor)
{
    recording_set_text(&features->recording->machine.cpu_name, read_string(cursor));
    features->recording->synthetic |= machine_is_emulated(&features->recording->machine);
}

static void read_cpu_count(struct features *features, struct cursor *cursor)
{
    cursor_u32(cursor); // Present CPUs. The next are those online.
    features->recording->machine.cpus = cursor_u32(cursor);
}

// On x86 it is "vendor,family,model,stepping". Other architectures give nothing that we use.
static void read_cpuid(struct features *features, struct cursor *cursor)
{
    struct machine *machine = &features->recording->machine;
    g_auto(GStrv) parts = g_strsplit(read_string(cursor), ",", 5);
    if (g_strv_length(parts) != 4)
        return;
    recording_set_text(&machine->vendor, parts[0]);
    machine->family = (uint32_t)g_ascii_strtoull(parts[1], NULL, 10);
    machine->model = (uint32_t)g_ascii_strtoull(parts[2], NULL, 10);
    machine->stepping = (uint32_t)g_ascii_strtoull(parts[3], NULL, 10);
}

static void read_command(struct features *features, struct cursor *cursor)
{
    g_autoptr(GString) command = g_string_new(NULL);
    for (uint32_t left = cursor_u32(cursor); left && !cursor->overrun; left--)
        g_string_append_printf(command, "%s%s", command->len ? " " : "", read_string(cursor));
    recording_set_text(&features->recording->command, command->str);
}

static void read_event_names(struct features *features, struct cursor *cursor)
{
    const GPtrArray *events = features->recording->events;
    const uint32_t count = cursor_u32(cursor);
    const uint32_t attr_size = cursor_u32(cursor);
    for (uint32_t i = 0; i < count && i < events->len && !cursor->overrun; i++) {
        cursor_take(cursor, attr_size);
        const uint32_t ids = cursor_u32(cursor);
        recording_set_text(&((struct event *)events->pdata[i])->name, read_string(cursor));
        cursor_take_array(cursor, ids, sizeof(uint64_t));
    }
}

static void read_pmus(struct features *features, struct cursor *cursor)
{
    for (uint32_t left = cursor_u32(cursor); left && !cursor->overrun; left--) {
        const uint32_t type = cursor_u32(cursor);
        const char *name = read_string(cursor);
        if (*name)
            g_hash_table_insert(features->pmus, GUINT_TO_POINTER(type), g_strdup(name));
    }
}

static void read_cpu_nodes(struct features *features, struct cursor *cursor)
{
    struct memory_map *map = &features->recording->memory;
    for (uint32_t left = cursor_u32(cursor); left && !cursor->overrun; left--) {
        const int32_t node = (int32_t)(cursor_u32(cursor) & INT32_MAX);
        cursor_take_array(cursor, 2, sizeof(uint64_t)); // Its total and free memory.
        g_autoptr(GArray) cpus = NULL;
        ranges_parse(&cpus, read_string(cursor), UINT32_MAX, NULL);
        for (guint i = 0; cpus && i < cpus->len; i++) {
            const struct range range = g_array_index(cpus, struct range, i);
            g_array_append_val(map->cpu_nodes,
                               ((struct node_range){range.first, range.last, node}));
        }
    }
    memory_map_sort(map);
}

// Each node has a bitmap of its blocks.
static void read_memory_nodes(struct features *features, struct cursor *cursor)
{
    struct memory_map *map = &features->recording->memory;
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

static void (*const section_readers[])(struct features *, struct cursor *) = {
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

bool features_read(struct features *features, uint64_t feature, struct cursor section)
{
    // perf leaves a section empty where it could not find the answer.
    if (features_wanted(feature) && cursor_left(&section))
        section_readers[feature](features, &section);
    return !section.overrun;
}

void features_read_event_update(struct features *features, const uint8_t *record)
{
    struct cursor cursor = cursor_in_record(record);
    const uint64_t what = cursor_u64(&cursor);
    struct event *event = sample_parser_event_with_id(features->sample_parser, cursor_u64(&cursor));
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

void features_complete_events(const struct features *features)
{
    for (guint i = 0; i < features->recording->events->len; i++) {
        struct event *event = features->recording->events->pdata[i];
        // On a hybrid, a generic event has its PMU's type in the top half of config.
        const uint32_t type = event->attr.type;
        const bool generic = type == PERF_TYPE_HARDWARE || type == PERF_TYPE_HW_CACHE;
        const uint32_t pmu = generic ? (uint32_t)(event->attr.config >> PERF_PMU_TYPE_SHIFT) : type;
        if (!event->pmu)
            event->pmu = g_strdup(g_hash_table_lookup(features->pmus, GUINT_TO_POINTER(pmu)));
        if (!event->name)
            event->name = make_up_name(event);
    }
}
