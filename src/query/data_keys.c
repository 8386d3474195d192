#include "query/data_keys.h"

#include "aggregate/vma_uses.h"
#include "query/accesses.h"

#include <inttypes.h>
#include <math.h>

#define PAGE_SIZE_LEAST 4096
#define NO_MAPPING 1 // As the word for a VMA. With no address it is 0.

OF_SAMPLE(vma_of)
{
    if (!sample_has(sample, HAS_ADDRESS) || batch->hidden[i])
        return 0;
    const struct vma *vma = locator_vma(batch->locator, sample->raw, sample->address);
    return vma ? word_of(vma->first) : NO_MAPPING;
}

// Only anonymous mappings have no name to be grouped by.
OF_CELL(mapping_of)
{
    const struct vma *vma = pointer_in(word);
    if (word <= NO_MAPPING)
        return (struct key_value){(uintptr_t)(word ? "[unknown]" : "[no address]"), 0};
    return (struct key_value){(uintptr_t)vma->name,
                              g_str_equal(vma->name, ANONYMOUS_VMA) ? word : 0};
}

DESCRIBE(describe_mapping)
{
    const char *name = pointer_in(value.first);
    const struct vma *vma = pointer_in(value.second);
    const struct pages pages = vma_uses_pages(catalog->vma_uses, catalog->memory, name, vma, false);
    g_autofree char *start = vma ? g_strdup_printf("0x%" PRIx64, vma->start) : NULL;
    GString *label = g_string_new(name);
    fields_set_text(fields, "mapping", name);
    fields_set_text(fields, "mapping_start", start);
    fields_set_integer(fields, "mapping_size", vma,
                       vma ? (int64_t)((vma->reach - vma->start) & INT64_MAX) : 0);
    fields_set_integer(fields, "page_size", pages.size, (int64_t)(pages.size & INT64_MAX));
    fields_set(fields, "huge_share", json_finite(pages.huge_share));
    g_autofree char *size =
        g_format_size_full(vma ? vma->reach - vma->start : 0, G_FORMAT_SIZE_IEC_UNITS);
    if (vma)
        g_string_append_printf(label, " %s, %s", start, size);
    if (pages.size && isnan(pages.huge_share))
        g_string_append_printf(label, " (%" PRIu64 "K pages)", pages.size >> 10);
    else if (pages.size)
        g_string_append_printf(label, " (%" PRIu64 "K pages, %.0f%% huge)", pages.size >> 10,
                               100 * pages.huge_share);
    g_string_replace(label, "\u00a0", " ", 0);
    return g_string_free(label, false);
}

static void find_objects(const struct batch *batch, enum object_detail detail, uint64_t *words)
{
    G_STATIC_ASSERT(BATCH_SIZE <= OBJECTS_AT_ONCE_MAX);
    uint32_t ids[BATCH_SIZE];
    data_objects_find(batch->catalog->objects, batch->locator, batch->samples, batch->hidden,
                      batch->count, detail, ids);
    for (unsigned i = 0; i < batch->count; i++)
        words[i] = ids[i];
}

static void object_id_of(const struct batch *batch, uint64_t *words)
{
    find_objects(batch, DETAIL_OBJECT, words);
}

static void member_id_of(const struct batch *batch, uint64_t *words)
{
    find_objects(batch, DETAIL_MEMBER, words);
}

OF_CELL(object_of)
{
    const struct object *object = data_objects_name_once(catalog->objects, (uint32_t)word);
    return (struct key_value){word_of(object), object->file ? word_of(object) : 0};
}

DESCRIBE(describe_object)
{
    const struct object *object = pointer_in(value.first);
    fields_set_text(fields, "object_kind", object->kind);
    fields_set_text(fields, "allocation_file", object->file);
    fields_set_integer(fields, "allocation_line", object->file, object->line);
    return key_set_text(fields, "object", object->name);
}

OF_CELL(member_of)
{
    const struct object *object = data_objects_name(catalog->objects, (uint32_t)word);
    const struct typed_access *access = cell_access(catalog->resolver, cell);
    // With no address, the object's name says nothing.
    const char *name = access_member(access, object) ?: word ? NULL : access_label(access);
    return (struct key_value){key_intern(catalog, name ?: object->member),
                              !name && object->file ? object_of(catalog, cell, word).second : 0};
}

DESCRIBE(describe_member)
{
    return key_set_text(fields, "member", pointer_in(value.first));
}

OF_CELL(type_of)
{
    const struct typed_access *access = cell_access(catalog->resolver, cell);
    return (struct key_value){word_of(access->type), access->untyped};
}

DESCRIBE(describe_type)
{
    const struct typed_access access = {(enum untyped)value.second, pointer_in(value.first)};
    fields_set_text(fields, "type", access.type);
    fields_set_text(fields, "untyped", access_untyped_word(&access));
    return g_strdup(access_type_label(&access));
}

// A hidden sample must not take a row from one that shows.
static void find_blocks(const struct batch *batch, bool page, uint64_t *words)
{
    struct place_in_memory starts[BATCH_SIZE];
    float scores[BATCH_SIZE];
    uint32_t ids[BATCH_SIZE];
    unsigned count = 0;
    for (unsigned i = 0; i < batch->count; i++) {
        const struct sample *sample = &batch->samples[i];
        words[i] = sample_has(sample, HAS_ADDRESS) && !batch->hidden[i];
        if (!words[i])
            continue;
        starts[count] = locator_place(batch->locator, sample);
        starts[count].address -=
            page ? starts[count].address % MAX(sample->page_size, PAGE_SIZE_LEAST)
                 : starts[count].address % LINE_SIZE;
        scores[count++] = (float)sample->cost + 1;
    }
    blocks_find_all(batch->catalog->blocks[page], starts, scores, count, ids);
    for (unsigned i = batch->count; i-- > 0;)
        words[i] = words[i] && count ? ids[--count] : BLOCK_NONE;
}

static void pages_of(const struct batch *batch, uint64_t *words)
{
    find_blocks(batch, true, words);
}

static void cachelines_of(const struct batch *batch, uint64_t *words)
{
    find_blocks(batch, false, words);
}

char *data_keys_place_text(struct place_in_memory place)
{
    return place.space > UINT32_MAX
               ? g_strdup_printf("shared %" PRIu64 "+0x%" PRIx64, place.space >> 32, place.address)
               : g_strdup_printf("0x%" PRIx64, place.address);
}

static char *describe_block(const struct catalog *catalog, uint64_t block, bool page,
                            json_t *fields)
{
    const char *name = page ? "page" : "cacheline";
    const struct place_in_memory place = block >= FIRST_BLOCK
                                             ? blocks_place(catalog->blocks[page], (uint32_t)block)
                                             : (struct place_in_memory){KERNEL_PID, 0};
    fields_set_integer(fields, "address_space", place.space < KERNEL_PID, (int64_t)place.space);
    if (block < FIRST_BLOCK)
        return key_set_text(fields, name, block == BLOCK_NONE ? "[no address]" : "[all others]");
    g_autofree char *text = data_keys_place_text(place);
    fields_set_text(fields, name, text);
    return place.space < KERNEL_PID ? g_strdup_printf("%s (%" PRIu64 ")", text, place.space)
                                    : g_steal_pointer(&text);
}

DESCRIBE(describe_page)
{
    return describe_block(catalog, value.first, true, fields);
}

DESCRIBE(describe_cacheline)
{
    return describe_block(catalog, value.first, false, fields);
}

OF_SAMPLE(cpu_node_of)
{
    return (uint64_t)nodes_find(locator_recording(batch->locator)->memory.cpu_nodes,
                                sample->raw->cpu);
}

OF_SAMPLE(memory_node_of)
{
    return (uint64_t)(sample->physical
                          ? nodes_find(locator_recording(batch->locator)->memory.memory_nodes,
                                       sample->physical)
                          : NO_NODE);
}

static char *describe_node(const char *name, uint64_t word, json_t *fields)
{
    const bool known = (int64_t)word != NO_NODE;
    fields_set_integer(fields, name, known, (int64_t)word);
    return known ? g_strdup_printf("%" PRIu64, word) : g_strdup("[unknown]");
}

DESCRIBE(describe_cpu_node)
{
    return describe_node("cpu-node", value.first, fields);
}

DESCRIBE(describe_memory_node)
{
    return describe_node("memory-node", value.first, fields);
}

#define NEEDS_DATA (NEEDS_VMAS | NEEDS_NAME_FILTER)

const struct key data_keys[] = {
    {"mapping",
     "Mapping",
     mapping_of,
     describe_mapping,
     {vma_of, NEEDS_DATA, .is_id = true},
     .collection = {&vma_uses_collector, &(const bool){true}},
     .field_names = {"mapping", "mapping_start", "mapping_size", "page_size", "huge_share"}},
    {"object",
     "Object",
     object_of,
     describe_object,
     {object_id_of, NEEDS_DATA, .is_id = true},
     .field_names = {"object", "object_kind", "allocation_file", "allocation_line"},
     .identity = IDENTITY_ALLOCATION},
    {"type", "Type", type_of, describe_type, .reads_accesses = true,
     .field_names = {"type", "untyped"}},
    {"member",
     "Member",
     member_of,
     describe_member,
     {member_id_of, NEEDS_DATA, .is_id = true},
     .reads_accesses = true,
     .identity = IDENTITY_ALLOCATION},
    {"page",
     "Page",
     key_as_sampled,
     describe_page,
     {pages_of, NEEDS_DATA, .in_order = true},
     .field_names = {"page", "address_space"}},
    {"cacheline",
     "Cache Line",
     key_as_sampled,
     describe_cacheline,
     {cachelines_of, NEEDS_DATA, .in_order = true},
     .field_names = {"cacheline", "address_space"}},
    {"cpu-node", "CPU Node", key_as_sampled, describe_cpu_node, {cpu_node_of}, PERF_SAMPLE_CPU},
    {"memory-node", "Memory Node", key_as_sampled, describe_memory_node, {memory_node_of}},
    {0},
};
