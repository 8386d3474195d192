#include "session/code_cache.h"

#include "base/intern_table.h"
#include "process/jit_history.h"

struct known_instruction {
    const struct instruction *instruction;
    uint64_t offset; // Of the site, in its function.
};

// The instructions that the recorder kept of one process, or of the kernel. Both may be NULL.
struct captured_code {
    struct jit_codes *codes;
    struct jit_history *history;
};

struct code_cache {
    struct code_source source;
    struct locator *locator;
    struct resolver *resolver;
    struct listings *listings;
    struct intern_table *instructions, *locations; // By site. The resolver's answers take a lock.
    struct intern_table *captured;                 // Of struct captured_code, by pid or KERNEL_PID.
};

static bool is_wide(const struct raw_sample *raw)
{
    // The registers are those of user code, also in a sample of the kernel.
    return raw->registers_abi == PERF_SAMPLE_REGS_ABI_64 ||
           (raw->misc & PERF_RECORD_MISC_CPUMODE_MASK) == PERF_RECORD_MISC_KERNEL;
}

static uint64_t image_word(struct site site, const struct raw_sample *raw)
{
    return 2 * (uint64_t)site.image->id + is_wide(raw);
}

// Overlaps the cache misses that the lookups would take one after another.
static void expect(void *context, const struct raw_sample *raws, unsigned count)
{
    const struct code_cache *cache = context;
    uint64_t keys[2 * INTERN_AT_ONCE_MAX] = {0};
    uint32_t indices[INTERN_AT_ONCE_MAX];
    for (size_t i = 0; i < count; i++) {
        const struct site site = locator_site(cache->locator, &raws[i], raws[i].misc, raws[i].ip);
        keys[2 * i] = image_word(site, &raws[i]);
        keys[2 * i + 1] = site.offset;
    }
    intern_table_find_all(cache->instructions, keys, count, indices);
    for (unsigned i = 0; i < count; i++) {
        if (indices[i] == INTERN_NONE)
            continue;
        const struct known_instruction *known = intern_table_value(cache->instructions, indices[i]);
        __builtin_prefetch(known->instruction);
        __builtin_prefetch(
            (const void *)((uintptr_t)known->instruction - sizeof(struct instruction)));
    }
}

static const struct captured_code *captured_code_of(const struct code_cache *cache, uint32_t pid)
{
    const uint32_t before = cache->captured->count;
    struct captured_code *captured = intern_table_at(cache->captured, &(uint64_t){pid});
    g_autofree char *name =
        cache->captured->count > before ? g_strdup_printf(ATTACHMENT_CODE, pid) : NULL;
    GBytes *dump = name ? recording_attachment(locator_recording(cache->locator), name) : NULL;
    if (dump) {
        captured->codes = jitdump_parse(dump);
        captured->history = jit_history_create(captured->codes->list);
    }
    return captured;
}

// Such code has gaps. An instruction that nothing is known to lead to is of no use.
static const struct instruction *find_captured(const struct code_cache *cache,
                                               const struct raw_sample *raw, uint64_t address,
                                               uint64_t *start)
{
    const struct captured_code *captured =
        captured_code_of(cache, address >= KERNEL_HALF ? KERNEL_PID : raw->pid);
    const uint32_t index = captured->codes
                               ? jit_history_find(captured->history, address, raw->time).index
                               : NO_JIT_CODE;
    const struct jit_code *piece =
        index == NO_JIT_CODE ? NULL : &g_array_index(captured->codes->list, struct jit_code, index);
    if (!piece || !piece->bytes)
        return NULL;
    *start = piece->address;
    const struct instruction *found = listing_around(
        listings_find(cache->listings, &(struct code){piece->bytes, piece->size}, true),
        address - piece->address);
    const struct instruction *before = found ? instruction_before(found) : NULL;
    const bool is_reached = before && ((before->flow != FLOW_JUMP && before->flow != FLOW_END) ||
                                       instruction_first_jump(found));
    return is_reached ? found : NULL;
}

static const struct instruction *find_instruction(void *context, const struct raw_sample *raw,
                                                  uint64_t address, uint64_t *start)
{
    const struct code_cache *cache = context;
    const struct site site = locator_site(cache->locator, raw, raw->misc, address);
    const uint32_t before = cache->instructions->count;
    struct known_instruction *known =
        intern_table_at(cache->instructions, (uint64_t[]){image_word(site, raw), site.offset});
    struct code code;
    if (cache->instructions->count > before &&
        (!site.image->kernel || resolver_is_unpatched(cache->resolver, site)) &&
        resolver_code(cache->resolver, site, &code))
        *known = (struct known_instruction){
            listing_around(listings_find(cache->listings, &code, is_wide(raw)),
                           site.offset - code.start),
            site.offset - code.start};
    *start = address - known->offset;
    return known->instruction ?: find_captured(cache, raw, address, start);
}

static const struct location *find_line(const struct code_cache *cache,
                                        const struct raw_sample *raw, uint64_t address)
{
    const struct site site = locator_site(cache->locator, raw, raw->misc, address);
    const uint32_t before = cache->locations->count;
    const struct location **known =
        intern_table_at(cache->locations, (uint64_t[]){site.image->id, site.offset});
    if (cache->locations->count > before)
        *known = resolver_location(cache->resolver, site);
    return *known;
}

static bool same_line(void *context, const struct raw_sample *raw, uint64_t first, uint64_t second)
{
    const struct location *location = find_line(context, raw, first);
    return location && location == find_line(context, raw, second);
}

static bool is_code(void *context, const struct raw_sample *raw, uint64_t address)
{
    const struct code_cache *cache = context;
    return locator_site(cache->locator, raw, PERF_RECORD_MISC_USER, address).image->kind !=
           IMAGE_UNKNOWN;
}

struct code_cache *code_cache_create(struct locator *locator, struct resolver *resolver,
                                     struct listings *listings)
{
    struct code_cache *cache = g_new(struct code_cache, 1);
    *cache =
        (struct code_cache){{find_instruction, same_line, cache, expect, is_code},
                            locator,
                            resolver,
                            listings,
                            intern_table_create_with_values(2, sizeof(struct known_instruction)),
                            intern_table_create_with_values(2, sizeof(void *)),
                            intern_table_create_with_values(1, sizeof(struct captured_code))};
    return cache;
}

void code_cache_destroy(struct code_cache *cache)
{
    intern_table_destroy(cache->instructions);
    intern_table_destroy(cache->locations);
    for (uint32_t i = 0; i < cache->captured->count; i++) {
        struct captured_code *captured = intern_table_value(cache->captured, i);
        g_clear_pointer(&captured->history, jit_history_destroy);
        g_clear_pointer(&captured->codes, jit_codes_destroy);
    }
    intern_table_destroy(cache->captured);
    g_free(cache);
}

const struct code_source *code_cache_source(const struct code_cache *cache)
{
    return &cache->source;
}
