#include "aggregate/callchain.h"

#include "base/intern_table.h"
#include "base/order.h"
#include "base/text.h"
#include "perfdata/chain.h"
#include "x86/disassembly.h"

#define NOTABLE_SHARE 0.1
#define NOTABLE_CUT_SHARE 0.05
#define SKID_DEPTH 3 // How far up the chain to look for the sampled function.
#define CACHE_BITS 15

struct chain_counts {
    uint64_t samples, skids, too_deep;
    struct intern_table *broken; // By image: the user samples whose chain ends in it at once.
};

struct callchains {
    struct resolver *resolver;
    pthread_mutex_t lock;
    struct intern_table *calls; // The outer chain, an image and an offset.
    struct chain_counts counts;
};

struct known_site {
    const struct function *function;
    bool frameless;
};

struct cached_call {
    uint64_t key[3];
    uint32_t chain;
};

struct callchain_reader {
    struct callchains *shared;
    struct locator *locator;
    struct intern_table *sites, *functions; // Of struct known_site, by site and by function.
    struct chain_counts counts;
    struct cached_call calls[1 << CACHE_BITS];
};

struct callchains *callchains_create(struct resolver *resolver)
{
    struct callchains *callchains = g_new(struct callchains, 1);
    *callchains =
        (struct callchains){resolver,
                            PTHREAD_MUTEX_INITIALIZER,
                            intern_table_create(3),
                            {.broken = intern_table_create_with_values(1, sizeof(uint64_t))}};
    intern_table_add(callchains->calls, (uint64_t[3]){NO_CALLER});
    return callchains;
}

void callchains_destroy(struct callchains *callchains)
{
    intern_table_destroy(callchains->calls);
    intern_table_destroy(callchains->counts.broken);
    g_free(callchains);
}

struct callchain_reader *callchain_reader_create(struct callchains *callchains,
                                                 struct locator *locator)
{
    struct callchain_reader *reader = g_new0(struct callchain_reader, 1);
    reader->shared = callchains;
    reader->locator = locator;
    reader->sites = intern_table_create_with_values(2, sizeof(struct known_site));
    reader->functions = intern_table_create_with_values(1, sizeof(struct known_site));
    reader->counts.broken = intern_table_create_with_values(1, sizeof(uint64_t));
    return reader;
}

void callchain_reader_destroy(struct callchain_reader *reader)
{
    struct chain_counts *all = &reader->shared->counts;
    all->samples += reader->counts.samples;
    all->skids += reader->counts.skids;
    all->too_deep += reader->counts.too_deep;
    for (uint32_t i = 0; i < reader->counts.broken->count; i++) {
        const uint64_t *entry = intern_table_get(reader->counts.broken, i);
        *(uint64_t *)intern_table_at(all->broken, entry) += entry[1];
    }
    intern_table_destroy(reader->counts.broken);
    intern_table_destroy(reader->sites);
    intern_table_destroy(reader->functions);
    g_free(reader);
}

static struct known_site know(struct callchain_reader *reader, struct site site)
{
    struct resolver *resolver = reader->shared->resolver;
    struct known_site *known =
        intern_table_at(reader->sites, (uint64_t[]){(uintptr_t)site.image, site.offset});
    if (known->function)
        return *known;
    const struct function *function = resolver_function(resolver, site);
    struct known_site *first = intern_table_at(reader->functions, &(uint64_t){(uintptr_t)function});
    struct code code;
    if (!first->function)
        *first = (struct known_site){
            function, !site.image->kernel &&
                          g_strcmp0(site.image->recording->machine.arch, "x86_64") == 0 &&
                          resolver_code(resolver, site, &code) && code_is_frameless(&code)};
    return *known = *first;
}

static bool same_function(struct callchain_reader *reader, struct site a, struct site b)
{
    return a.image == b.image &&
           (a.offset == b.offset || know(reader, a).function == know(reader, b).function);
}

struct frames {
    struct site sites[CHAIN_DEPTH_MAX + 1];
    unsigned count;
    unsigned first_user; // Or `count`.
    bool from_interrupt; // The first frame is where the interrupt came, in the sample's own mode.
};

// Without a frame pointer the kernel follows garbage, so user frames end at the first that is no
// code.
static void read_frames(struct callchain_reader *reader, const struct raw_sample *raw,
                        struct frames *frames)
{
    const unsigned mode = raw->misc & PERF_RECORD_MISC_CPUMODE_MASK;
    frames->count = frames->first_user = 0;
    frames->from_interrupt = false;
    for (struct chain_walk walk = {raw}; chain_next(&walk);) {
        if (mode == PERF_RECORD_MISC_USER && walk.mode != mode)
            continue;
        const struct site site = locator_site(reader->locator, raw, walk.mode, walk.address);
        if (!walk.interrupted && site.image->kind == IMAGE_UNKNOWN && !site.image->kernel)
            break;
        if (frames->count == CHAIN_DEPTH_MAX) {
            reader->counts.too_deep++;
            break;
        }
        frames->from_interrupt |= !frames->count && walk.mode == mode;
        frames->first_user += site.image->kernel;
        frames->sites[frames->count++] = site;
    }
}

static void add_frameless_caller(struct callchain_reader *reader, const struct raw_sample *raw,
                                 struct frames *frames)
{
    uint64_t back;
    if (frames->first_user == frames->count || raw->stack_size < sizeof back ||
        !know(reader, frames->sites[frames->first_user]).frameless)
        return;
    memcpy(&back, raw->stack, sizeof back);
    const struct site site = locator_site(reader->locator, raw, PERF_RECORD_MISC_USER, back - 1);
    if (site.image->kind == IMAGE_UNKNOWN)
        return;
    struct site *place = &frames->sites[frames->first_user + 1];
    // A chain that was unwound by tables has the caller already.
    if (frames->first_user + 1 < frames->count && site_equal(*place, site))
        return;
    memmove(place + 1, place, (frames->count++ - frames->first_user - 1) * sizeof *place);
    *place = site;
}

// `sites` begins with the innermost call.
static uint32_t intern_chain(struct callchain_reader *reader, const struct site *sites,
                             unsigned count)
{
    struct callchains *shared = reader->shared;
    uint32_t chain = NO_CALLER;
    bool locked = false;
    while (count-- > 0) {
        const uint64_t key[] = {chain, (uintptr_t)sites[count].image, sites[count].offset};
        struct cached_call *cached =
            &reader
                 ->calls[((key[0] << 32) + key[1] + key[2]) * HASH_MULTIPLIER >> (64 - CACHE_BITS)];
        if (memcmp(cached->key, key, sizeof key) != 0) {
            if (!locked)
                pthread_mutex_lock(&shared->lock);
            locked = true;
            *cached = (struct cached_call){{key[0], key[1], key[2]},
                                           intern_table_add(shared->calls, key)};
        }
        chain = cached->chain;
    }
    if (locked)
        pthread_mutex_unlock(&shared->lock);
    return chain;
}

uint32_t callchain_read(struct callchain_reader *reader, const struct raw_sample *raw,
                        struct site leaf, bool nearest)
{
    if (!raw->chain_size)
        return NO_CALLER;
    struct frames frames;
    read_frames(reader, raw, &frames);
    reader->counts.samples++;
    if (frames.count == 1 && !frames.first_user)
        ++*(uint64_t *)intern_table_at(reader->counts.broken,
                                       &(uint64_t){(uintptr_t)frames.sites[0].image});
    // The sampled instruction takes the place of the interrupted one, or of its own call further
    // up.
    unsigned own = 0;
    const unsigned depth = frames.from_interrupt ? MIN(frames.count, SKID_DEPTH) : 0;
    while (own < depth && !same_function(reader, frames.sites[own], leaf))
        own++;
    reader->counts.skids += own == depth;
    if (depth && (!own || frames.first_user))
        add_frameless_caller(reader, raw, &frames);
    const unsigned first = own < depth ? own + 1 : frames.from_interrupt;
    const unsigned end = nearest ? MIN(first + 1, frames.count) : frames.count;
    return intern_chain(reader, frames.sites + first, end - MIN(first, end));
}

uint32_t callchains_count(struct callchains *callchains)
{
    pthread_mutex_lock(&callchains->lock);
    const uint32_t count = callchains->calls->count;
    pthread_mutex_unlock(&callchains->lock);
    return count;
}

// No call leads to these. The kernel or makecontext() puts the address of their first byte on the
// stack, for a signal handler or a fiber to return to.
static bool is_trampoline(const char *function)
{
    static const char *const names[] = {"__restore_rt",
                                        "__restore",
                                        "__start_context",
                                        "__startcontext",
                                        "__kernel_rt_sigreturn",
                                        "__kernel_sigreturn",
                                        NULL};
    return g_strv_contains(names, function) || g_str_has_prefix(function, "runtime.sigreturn");
}

struct site callchains_site(struct callchains *callchains, uint32_t chain)
{
    pthread_mutex_lock(&callchains->lock);
    const struct site call = site_of_key(intern_table_get(callchains->calls, chain) + 1),
                      next = {call.image, call.offset + 1};
    pthread_mutex_unlock(&callchains->lock);
    const struct function *function = resolver_function(callchains->resolver, next);
    if (!function->name || function->offset != next.offset)
        return call;
    // The kernel's chains do not mark an interrupted address, which may be a function's first.
    return call.image->kernel || is_trampoline(function->name) ? next : call;
}

uint32_t callchains_outer(struct callchains *callchains, uint32_t chain)
{
    pthread_mutex_lock(&callchains->lock);
    const uint32_t outer = (uint32_t)intern_table_get(callchains->calls, chain)[0];
    pthread_mutex_unlock(&callchains->lock);
    return outer;
}

static int most_broken_first(const void *left, const void *right)
{
    const uint64_t *a = left, *b = right;
    return ORDER(b[1], a[1])
               ?: ORDER(((const struct image *)(uintptr_t)a[0])->id,
                        ((const struct image *)(uintptr_t)b[0])->id);
}

void callchains_explain(const struct callchains *callchains, GPtrArray *warnings)
{
    const struct chain_counts *counts = &callchains->counts;
    g_autofree uint64_t *broken =
        g_memdup2(counts->broken->words, (counts->broken->count + 1) * sizeof(uint64_t[2]));
    qsort(broken, counts->broken->count, sizeof(uint64_t[2]), most_broken_first);
    for (size_t i = 0; i < counts->broken->count; i++) {
        const double share = (double)broken[2 * i + 1] / (double)counts->samples;
        if (share > NOTABLE_SHARE)
            sentences_add(
                warnings,
                "%.0f%% of the call chains end at once in %s, which lacks frame pointers. Record "
                "with --unwind tables. If that was done, it lacks unwind tables too, or has "
                "frames larger than --stack-size.",
                100 * share, ((const struct image *)(uintptr_t)broken[2 * i])->name);
    }
    if ((double)counts->too_deep > NOTABLE_CUT_SHARE * (double)counts->samples)
        sentences_add(warnings, "%.0f%% of the call chains lack their outer calls, since %s.",
                      100 * (double)counts->too_deep / (double)counts->samples, CHAIN_TOO_DEEP);
    if ((double)counts->skids > NOTABLE_SHARE * (double)counts->samples)
        sentences_add(warnings,
                      "%.0f%% of the call chains were taken after the sampled function had "
                      "returned, so its nearest caller may be missing.",
                      100 * (double)counts->skids / (double)counts->samples);
}
