#include "symbolize/data_objects.h"

#include "base/intern_table.h"
#include "base/text.h"
#include "memlens/alloc_log.h"
#include "process/heap_search.h"
#include "symbolize/common/symbols.h"

#include <string.h>

#define ELEMENTS_APART_UP_TO 65536

// The first word of an id's key. What the other three hold is said beside it.
enum id_kind {
    ID_MAPPING,  // Interned text.
    ID_VARIABLE, // An image, the offset of a variable, and an offset in that.
    ID_HEAP,     // An image, and the offset of a call.
};

struct id_key {
    enum id_kind kind;
    const void *pointer;
    uint64_t offset, within;
};

#define ANY_ELEMENT (UINT64_C(1) << 63) // With the offset in a variable.
#define NO_MEMBER UINT64_MAX

struct data_objects {
    struct resolver *resolver;
    pthread_mutex_t lock;
    struct intern_table *ids; // Each one's value is its struct object *, once it is named.
    GHashTable *by_name;
    struct own_code *own;
    struct intern_table
        *stacks; // By an allocation's frames, process and first image: its id, or 0.
    struct intern_table *elements; // By a large array: the size of its elements plus one, or 0.
    GStringChunk *strings;
    GHashTable *allocations; // By recording.
};

// With the lock held.
static uint32_t intern(struct data_objects *objects, struct id_key key)
{
    return intern_table_add(objects->ids,
                            (uint64_t[]){key.kind, (uintptr_t)key.pointer, key.offset, key.within});
}

struct data_objects *data_objects_create(struct resolver *resolver, struct own_code *own)
{
    struct data_objects *objects = g_new(struct data_objects, 1);
    *objects = (struct data_objects){
        resolver,
        PTHREAD_MUTEX_INITIALIZER,
        intern_table_create_with_values(4, sizeof(struct object *)),
        g_hash_table_new(g_str_hash, g_str_equal),
        own,
        intern_table_create_with_values(3, sizeof(uint64_t)),
        intern_table_create_with_values(2, sizeof(uint64_t)),
        g_string_chunk_new(4096),
        g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)allocations_destroy)};
    intern(objects, (struct id_key){ID_MAPPING, "[no address]"});
    return objects;
}

void data_objects_destroy(struct data_objects *objects)
{
    for (uint32_t id = 0; id < objects->ids->count; id++)
        g_free(*(struct object **)intern_table_value(objects->ids, id));
    intern_table_destroy(objects->ids);
    g_hash_table_unref(objects->allocations);
    g_hash_table_unref(objects->by_name);
    intern_table_destroy(objects->stacks);
    intern_table_destroy(objects->elements);
    g_string_chunk_free(objects->strings);
    g_free(objects);
}

// With the lock held.
static uint64_t offset_within(const struct data_objects *objects, struct site site,
                              const struct variable *variable, enum object_detail detail)
{
    const uint64_t within = site.offset - variable->offset;
    if (detail != DETAIL_MEMBER || variable->size <= ELEMENTS_APART_UP_TO)
        return detail == DETAIL_OBJECT ? NO_MEMBER : within;
    const struct site array = {site.image, variable->offset};
    uint64_t *known =
        intern_table_at(objects->elements, (uint64_t[]){array.image->id, array.offset});
    *known = *known ?: resolver_member(objects->resolver, array, 0).element + 1;
    return *known > 1 ? within % (*known - 1) | ANY_ELEMENT : NO_MEMBER;
}

// The variable at each address, if any, and the address as a site in its image.
static void find_variables(struct resolver *resolver, struct locator *locator,
                           const struct data_access *accesses, unsigned count, struct site *sites,
                           struct variable *variables)
{
    struct site candidates[OBJECTS_AT_ONCE_MAX][2], retries[OBJECTS_AT_ONCE_MAX];
    locator_statics(locator, accesses, count, candidates);
    for (unsigned i = 0; i < count; i++)
        sites[i] = candidates[i][candidates[i][1].image ? 1 : 0];
    resolver_variables(resolver, sites, count, variables);
    unsigned retried[OBJECTS_AT_ONCE_MAX], retry_count = 0;
    for (unsigned i = 0; i < count; i++) {
        if (!variables[i].name && candidates[i][1].image) {
            retries[retry_count] = sites[i] = candidates[i][0];
            retried[retry_count++] = i;
        }
    }
    struct variable found[OBJECTS_AT_ONCE_MAX];
    if (retry_count)
        resolver_variables(resolver, retries, retry_count, found);
    for (unsigned i = 0; i < retry_count; i++)
        variables[retried[i]] = found[i];
}

static void find_static_ids(struct data_objects *objects, struct locator *locator,
                            const struct data_access *accesses, unsigned count,
                            enum object_detail detail, uint32_t *ids)
{
    struct site sites[OBJECTS_AT_ONCE_MAX];
    struct variable variables[OBJECTS_AT_ONCE_MAX];
    find_variables(objects->resolver, locator, accesses, count, sites, variables);
    struct id_key keys[OBJECTS_AT_ONCE_MAX];
    for (unsigned i = 0; i < count; i++) {
        const struct variable *variable = &variables[i];
        if (variable->name && !g_str_equal(sites[i].image->name, ALLOC_LIBRARY)) {
            keys[i] = (struct id_key){ID_VARIABLE, sites[i].image, variable->offset};
        } else {
            const struct vma *vma = locator_vma(locator, accesses[i].raw, accesses[i].address);
            keys[i] = (struct id_key){ID_MAPPING, variable->name ? OWN_VMA
                                                  : vma          ? vma->name
                                                                 : "[unknown]"};
        }
    }
    pthread_mutex_lock(&objects->lock);
    for (unsigned i = 0; i < count; i++) {
        if (keys[i].kind == ID_VARIABLE)
            keys[i].within = offset_within(objects, sites[i], &variables[i], detail);
        ids[i] = intern(objects, keys[i]);
    }
    pthread_mutex_unlock(&objects->lock);
}

// The call that names a block: the nearest in the user's own code, or else the nearest outside an
// allocator.
static struct site choose_call(const struct data_objects *objects, struct locator *locator,
                               const struct raw_sample *raw, const uint64_t *frames)
{
    struct site calls[ALLOC_FRAMES];
    unsigned count = 0;
    do {
        calls[count] = locator_site(locator, raw, PERF_RECORD_MISC_USER, frames[count] - 1);
        // An archive keeps them all, since it may be read with another --own.
        resolver_note(objects->resolver, (struct lookup){LOOKUP_SITE, calls[count]});
    } while (calls[count++].image->kind == IMAGE_FILE && count < ALLOC_FRAMES && frames[count]);
    for (unsigned i = 0; i < count; i++) {
        if (own_code_find(objects->own, calls[i], OWN_ALLOCATION))
            return calls[i];
    }
    unsigned i = 0;
    while (i + 1 < count && own_code_is_allocator(
                                objects->own, resolver_function(objects->resolver, calls[i])->name))
        i++;
    return calls[i];
}

// With the lock held.
static uint32_t id_of_block(struct data_objects *objects, struct locator *locator,
                            const struct raw_sample *raw, const uint64_t *frames)
{
    const struct site first = locator_site(locator, raw, PERF_RECORD_MISC_USER, frames[0] - 1);
    uint64_t *known = intern_table_at(objects->stacks,
                                      (uint64_t[]){(uintptr_t)frames, raw->pid, first.image->id});
    if (!*known) {
        const struct site call = choose_call(objects, locator, raw, frames);
        *known = intern(objects, (struct id_key){ID_HEAP, call.image, call.offset});
    }
    return (uint32_t)*known;
}

// Replaces the id of each access that is to a block on the heap.
static void find_heap_ids(struct data_objects *objects, struct locator *locator,
                          const struct data_access *accesses, unsigned count, uint32_t *ids)
{
    const struct recording *recording = locator_recording(locator);
    if (!recording_has_allocations(recording))
        return;
    struct data_access candidates[OBJECTS_AT_ONCE_MAX];
    unsigned indices[OBJECTS_AT_ONCE_MAX], candidate_count = 0;
    pthread_mutex_lock(&objects->lock);
    for (unsigned i = 0; i < count; i++) {
        const uint64_t *key = intern_table_get(objects->ids, ids[i]);
        if (key[0] == ID_MAPPING && !g_str_has_suffix((const char *)(uintptr_t)key[1], "stack]")) {
            candidates[candidate_count] = accesses[i];
            indices[candidate_count++] = i;
        }
    }
    // The log is loaded only once an address may be on the heap.
    struct allocations *allocations = g_hash_table_lookup(objects->allocations, recording);
    if (candidate_count && !allocations)
        g_hash_table_insert(objects->allocations, UNCONST(recording),
                            allocations = allocations_create(recording));
    pthread_mutex_unlock(&objects->lock);
    if (!candidate_count)
        return;
    const uint64_t *frames[OBJECTS_AT_ONCE_MAX];
    heap_search(allocations, candidates, candidate_count, frames);
    pthread_mutex_lock(&objects->lock);
    for (unsigned i = 0; i < candidate_count; i++) {
        if (frames[i])
            ids[indices[i]] = id_of_block(objects, locator, candidates[i].raw, frames[i]);
    }
    pthread_mutex_unlock(&objects->lock);
}

void data_objects_find(struct data_objects *objects, struct locator *locator,
                       const struct sample *samples, const bool *skipped, unsigned count,
                       enum object_detail detail, uint32_t *ids)
{
    g_assert(count <= OBJECTS_AT_ONCE_MAX);
    struct data_access accesses[OBJECTS_AT_ONCE_MAX];
    unsigned wanted = 0;
    for (unsigned i = 0; i < count; i++) {
        ids[i] = sample_has(&samples[i], HAS_ADDRESS) && !(skipped && skipped[i]);
        if (ids[i])
            accesses[wanted++] = (struct data_access){samples[i].raw, samples[i].address};
    }
    if (!wanted)
        return;
    uint32_t found[OBJECTS_AT_ONCE_MAX];
    find_static_ids(objects, locator, accesses, wanted, detail, found);
    find_heap_ids(objects, locator, accesses, wanted, found);
    for (unsigned i = count; i-- > 0;)
        ids[i] = ids[i] && wanted ? found[--wanted] : 0;
}

uint32_t data_objects_find_static(struct data_objects *objects, struct locator *locator,
                                  const struct sample *sample, enum object_detail detail)
{
    uint32_t id;
    find_static_ids(objects, locator, &(struct data_access){sample->raw, sample->address}, 1,
                    detail, &id);
    return id;
}

uint32_t data_objects_find_heap(struct data_objects *objects, struct locator *locator,
                                const struct raw_sample *raw, uint64_t address, uint32_t id)
{
    find_heap_ids(objects, locator, &(struct data_access){raw, address}, 1, &id);
    return id;
}

static struct object name_variable(const struct data_objects *objects, struct site site,
                                   uint64_t within)
{
    const struct variable variable = resolver_variable(objects->resolver, site);
    const char *name =
        text_take_interned(objects->strings, symbol_readable_name(variable.name ?: ""));
    if (within == NO_MEMBER)
        return (struct object){"global", name, name};
    const uint64_t offset = within & ~ANY_ELEMENT;
    const char *path = resolver_member(objects->resolver, site, offset).path;
    GString *member = g_string_new(name);
    for (; within & ANY_ELEMENT && g_str_has_prefix(path, "[0]"); path += strlen("[0]"))
        g_string_append(member, "[]");
    if (*path || !offset || within & ANY_ELEMENT)
        g_string_append(member, path);
    else
        g_string_append_printf(member, "+0x%" G_GINT64_MODIFIER "x", offset);
    return (struct object){"global", name,
                           text_take_interned(objects->strings, g_string_free(member, false))};
}

static struct object name_allocation(const struct data_objects *objects, struct site site)
{
    const struct function *function = resolver_function(objects->resolver, site);
    const struct location *location = resolver_location(objects->resolver, site);
    const struct own_line *own = own_code_find(objects->own, site, OWN_ALLOCATION);
    const char *outer = function->name ?: site.image->name;
    struct object object = {"heap"};
    char *name;
    if (location) {
        const struct frame *frame = own ? &own->frame : location->frames;
        object.function = frame->function ?: outer;
        object.file = frame->file;
        object.line = frame->line;
        g_autofree char *file = g_path_get_basename(frame->file);
        name = g_strdup_printf("heap at %s:%u (%s)", file, object.line, object.function);
    } else {
        name = g_strdup_printf("heap at %s+0x%" G_GINT64_MODIFIER "x", outer,
                               site.offset - (function->name ? function->offset : 0));
    }
    object.name = object.member = text_take_interned(objects->strings, name);
    return object;
}

// With the lock held.
static const struct object *name_id(const struct data_objects *objects, uint32_t id)
{
    const uint64_t *key = intern_table_get(objects->ids, id);
    struct object **known = intern_table_value(objects->ids, id);
    const void *pointer = (const void *)(uintptr_t)key[1];
    if (!*known) {
        const struct object object =
            key[0] == ID_MAPPING
                ? (struct object){g_str_has_suffix(pointer, "stack]") ? "stack" : "other", pointer,
                                  pointer}
            : key[0] == ID_HEAP ? name_allocation(objects, (struct site){pointer, key[2]})
                                : name_variable(objects, (struct site){pointer, key[2]}, key[3]);
        *known = g_memdup2(&object, sizeof object);
    }
    return *known;
}

void data_objects_name_all(struct data_objects *objects, const uint32_t *ids, unsigned count,
                           const struct object **named)
{
    pthread_mutex_lock(&objects->lock);
    for (unsigned i = 0; i < count; i++)
        named[i] = name_id(objects, ids[i]);
    pthread_mutex_unlock(&objects->lock);
}

const struct object *data_objects_name(struct data_objects *objects, uint32_t id)
{
    const struct object *object;
    data_objects_name_all(objects, &id, 1, &object);
    return object;
}

const struct object *data_objects_name_once(struct data_objects *objects, uint32_t id)
{
    const struct object *object = data_objects_name(objects, id);
    if (!g_hash_table_contains(objects->by_name, object->member))
        g_hash_table_insert(objects->by_name, UNCONST(object->member), UNCONST(object));
    return g_hash_table_lookup(objects->by_name, object->member);
}

void data_objects_add_warnings(const struct data_objects *objects, GPtrArray *warnings)
{
    g_autoptr(GList) logs = g_hash_table_get_values(objects->allocations);
    for (const GList *each = logs; each; each = each->next) {
        const struct allocations *log = each->data;
        if (log->warning)
            sentences_add(warnings, "%s", log->warning);
    }
}
