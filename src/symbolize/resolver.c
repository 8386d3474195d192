#include "symbolize/resolver.h"

#include "base/intern_table.h"
#include "symbolize/dwarf/helpers.h"
#include "symbolize/image_symbols.h"
#include "symbolize/kernel.h"
#include "symbolize/unwind/table.h"

#include <string.h>

// An image's symbols, and the results of its lookups so far.
struct known_image {
    struct image_symbols symbols;
    // The last result. It holds for `run` bytes from `recent_offset`.
    const struct function *recent;
    uint64_t recent_offset, run;
    GHashTable *functions;            // By offset.
    GHashTable *answers[QUERY_KINDS]; // Sets of struct known_answer.
    GHashTable *archived_layouts;     // By their index in the archive.
    struct unwind_table *unwind_table;
};

struct known_answer {
    uint64_t offset;
    uint64_t batch; // That its query is sent in, or 0 if it needed none.
    union {
        const struct location *location;
        const struct typed_access *access;
        const struct type_layout *layout;
        const struct member *member;
        enum source_language language;
    };
};

struct resolver {
    pthread_mutex_t mutex;
    struct finder *finder;
    GHashTable *sources; // By recording.
    GHashTable *builds;  // Each one's table of functions.
    const struct images *images;
    GPtrArray *known_images; // By image id.
    struct result_pool pool;
    struct dwarf_helpers *helpers;
    GArray *lookups; // Or NULL.
    struct intern_table *asked;
    GArray *queries; // Of struct dwarf_query: those not yet sent to the helpers.
    uint64_t batches_sent, batches_answered; // At most one is with the helpers.
    pthread_cond_t answered;
};

G_DEFINE_AUTOPTR_CLEANUP_FUNC(pthread_mutex_t, pthread_mutex_unlock)

// Holds the resolver's mutex until the end of the scope.
#define LOCK(resolver)                                                                             \
    G_GNUC_UNUSED g_autoptr(pthread_mutex_t) locked =                                              \
        (pthread_mutex_lock(&(resolver)->mutex), &(resolver)->mutex)

static void known_image_destroy(void *pointer)
{
    struct known_image *known = pointer;
    if (!known)
        return;
    g_hash_table_unref(known->archived_layouts);
    image_symbols_clear(&known->symbols);
    g_clear_pointer(&known->unwind_table, unwind_table_destroy);
    for (unsigned kind = 0; kind < QUERY_KINDS; kind++)
        g_hash_table_unref(known->answers[kind]);
    g_free(known);
}

static void sources_destroy(void *pointer)
{
    struct sources *sources = pointer;
    g_clear_pointer(&sources->stored, archive_destroy);
    g_ptr_array_unref(sources->tables);
    g_clear_pointer(&sources->kernel, kernel_destroy);
    g_free(sources);
}

struct resolver *resolver_create(const struct images *images, const struct symbol_options *options)
{
    struct resolver *resolver = g_new(struct resolver, 1);
    *resolver = (struct resolver){
        .mutex = PTHREAD_MUTEX_INITIALIZER,
        .answered = PTHREAD_COND_INITIALIZER,
        .finder = finder_create(options),
        .sources = g_hash_table_new_full(NULL, NULL, NULL, sources_destroy),
        .builds = g_hash_table_new_full(g_str_hash, g_str_equal, g_free,
                                        (GDestroyNotify)g_hash_table_unref),
        .images = images,
        .known_images = g_ptr_array_new_with_free_func(known_image_destroy),
        .pool = result_pool_create(),
        .queries = g_array_new(false, false, sizeof(struct dwarf_query)),
    };
    resolver->helpers = dwarf_helpers_create(resolver->finder);
    return resolver;
}

void resolver_destroy(struct resolver *resolver)
{
    g_ptr_array_unref(resolver->known_images);
    g_hash_table_unref(resolver->sources);
    g_hash_table_unref(resolver->builds);
    finder_destroy(resolver->finder);
    result_pool_clear(&resolver->pool);
    dwarf_helpers_destroy(resolver->helpers);
    g_array_unref(resolver->queries);
    g_clear_pointer(&resolver->asked, intern_table_destroy);
    g_free(resolver);
}

void resolver_keep_lookups(struct resolver *resolver, GArray *lookups)
{
    resolver->lookups = lookups;
    resolver->asked = intern_table_create(4);
}

static void note(struct resolver *resolver, struct lookup lookup)
{
    if (resolver->lookups &&
        intern_table_add(resolver->asked, (uint64_t[]){lookup.kind, lookup.site.image->id,
                                                       lookup.site.offset, lookup.within}) ==
            resolver->lookups->len)
        g_array_append_val(resolver->lookups, lookup);
}

void resolver_note(struct resolver *resolver, struct lookup lookup)
{
    if (resolver->lookups) {
        LOCK(resolver);
        note(resolver, lookup);
    }
}

static struct sources *sources_of(struct resolver *resolver, const struct recording *recording)
{
    struct sources *sources = g_hash_table_lookup(resolver->sources, recording);
    if (sources)
        return sources;
    GBytes *archive = recording_attachment(recording, ATTACHMENT_NAMES);
    sources = g_new(struct sources, 1);
    *sources =
        (struct sources){recording, resolver->finder, NULL, archive ? archive_parse(archive) : NULL,
                         g_ptr_array_new_with_free_func((GDestroyNotify)symbols_destroy)};
    g_hash_table_insert(resolver->sources, UNCONST(recording), sources);
    return sources;
}

static GHashTable *functions_of(struct resolver *resolver, const struct image *image)
{
    const struct build_id id = image_build_id(image);
    g_autofree char *text = (id.size ? NULL : image_checksum(image)) ?: build_id_text(&id);
    const char *release = id.size ? NULL : image->recording->machine.release;
    const bool unique =
        image_is_made_at_run_time(image) || image->kind == IMAGE_BPF || image->narrow;
    g_autofree char *build =
        unique ? g_strdup_printf("%u", image->id)
               : g_strdup_printf("%u %d %d %s %s %s", image->group, image->kind, image->kernel,
                                 text, image->path, release ? release : "");
    if (!g_hash_table_contains(resolver->builds, build))
        g_hash_table_insert(resolver->builds, g_strdup(build),
                            g_hash_table_new_full(g_int64_hash, g_int64_equal, NULL, g_free));
    return g_hash_table_lookup(resolver->builds, build);
}

static struct known_image *known_image_of(struct resolver *resolver, const struct image *image)
{
    if (image->id >= resolver->known_images->len)
        g_ptr_array_set_size(resolver->known_images, (gint)image->id + 1);
    struct known_image *known = resolver->known_images->pdata[image->id];
    if (known)
        return known;
    known = resolver->known_images->pdata[image->id] = g_new0(struct known_image, 1);
    known->functions = functions_of(resolver, image);
    known->archived_layouts = g_hash_table_new(NULL, NULL);
    for (unsigned kind = 0; kind < QUERY_KINDS; kind++)
        known->answers[kind] = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL);
    image_symbols_open(&known->symbols, sources_of(resolver, image->recording), resolver->images,
                       image);
    return known;
}

// The mutex is released meanwhile, so other threads go on with what is known already.
static const struct known_answer *wait_for(struct resolver *resolver,
                                           const struct known_answer *answer)
{
    while (resolver->batches_answered < answer->batch) {
        if (resolver->batches_answered < resolver->batches_sent) {
            pthread_cond_wait(&resolver->answered, &resolver->mutex);
            continue;
        }
        g_autoptr(GArray) queries = resolver->queries;
        resolver->queries = g_array_new(false, false, sizeof(struct dwarf_query));
        resolver->batches_sent++;
        dwarf_helpers_ask(resolver->helpers, queries, &resolver->pool, &resolver->mutex);
        resolver->batches_answered++;
        pthread_cond_broadcast(&resolver->answered);
    }
    return answer;
}

// Many sites have one layout, which is parsed only once.
static const struct type_layout *archived_layout(struct result_pool *pool,
                                                 const struct known_image *known, uint64_t offset)
{
    const size_t index = archived_image_layout_index(known->symbols.archived, offset);
    if (!g_hash_table_contains(known->archived_layouts, GSIZE_TO_POINTER(index))) {
        g_autofree struct type_layout *stored =
            archived_image_layout(known->symbols.archived, index);
        g_hash_table_insert(known->archived_layouts, GSIZE_TO_POINTER(index),
                            stored ? UNCONST(result_pool_layout(pool, stored)) : NULL);
    }
    return g_hash_table_lookup(known->archived_layouts, GSIZE_TO_POINTER(index));
}

// Fills in an answer from an archive, a JIT or Go's table. False if DWARF may know more.
static bool answer_without_dwarf(struct result_pool *pool, const struct known_image *known,
                                 enum query_kind kind, struct known_answer *answer)
{
    const struct image_symbols *symbols = &known->symbols;
    if (kind == QUERY_LOCATION && symbols->source->frames) {
        g_autoptr(GArray) frames = symbols->source->frames(symbols, answer->offset);
        answer->location = result_pool_location(pool, (void *)frames->data, frames->len);
        return true;
    }
    // An archive has the types of code that the debug file, if that is preferred, may lack.
    if (kind == QUERY_ACCESS) {
        struct typed_access access = {UNTYPED_NO_DEBUG_INFO};
        if (symbols->archived)
            archived_image_access(symbols->archived, answer->offset, &access);
        answer->access = result_pool_access(pool, &access);
        return access.untyped != UNTYPED_NO_DEBUG_INFO;
    }
    return kind == QUERY_LAYOUT && symbols->archived &&
           (answer->layout = archived_layout(pool, known, answer->offset));
}

// Queues a query if the answer is not known. `within` is for QUERY_MEMBER.
static const struct known_answer *expect(struct resolver *resolver, enum query_kind kind,
                                         struct site site, uint64_t within)
{
    static const struct known_answer none;
    struct known_image *known = known_image_of(resolver, site.image);
    struct image_symbols *symbols = &known->symbols;
    if (kind != QUERY_ACCESS && !symbols->source->frames && !symbols->dwarf)
        return &none;
    const struct known_answer fresh = {site.offset + within};
    struct known_answer *answer = g_hash_table_lookup(known->answers[kind], &fresh);
    if (answer)
        return answer;
    g_hash_table_add(known->answers[kind], answer = g_memdup2(&fresh, sizeof fresh));
    if (answer_without_dwarf(&resolver->pool, known, kind, answer) || !symbols->dwarf)
        return answer;
    struct dwarf_query query = {symbols->dwarf, kind, 0, within, &answer->location};
    if (kind == QUERY_ACCESS || kind == QUERY_LAYOUT)
        query.code = symbols->origin.file;
    if (kind == QUERY_MEMBER)
        query.address = site.offset + origin_data_bias(&symbols->origin);
    else if (!image_symbols_dwarf_address(symbols, site.offset, &query.address))
        return answer;
    g_array_append_val(resolver->queries, query);
    answer->batch = resolver->batches_sent + 1;
    return answer;
}

// The debug information may lack what the symbol has around the name: the scope and parameters of a
// static C++ function, or a suffix such as ".isra.0".
static bool is_described_as(const char *symbol, const char *described)
{
    const char *at = described ? strstr(symbol, described) : NULL;
    return at && (at == symbol || at[-1] == ':' || at[-1] == ' ') &&
           strchr("(.", at[strlen(described)]);
}

// A linker that folds identical functions into one leaves all their symbols at that address, but
// the lines are those of only one. Returns that one's name if it is better than `name`, or NULL.
static char *folded_name(struct resolver *resolver, struct site start, const char *name)
{
    const struct image_symbols *symbols = &known_image_of(resolver, start.image)->symbols;
    uint64_t address;
    if (!name || start.image->kernel || !symbols->dwarf || symbols->source->frames ||
        !symbols->functions || !origin_address(&symbols->origin, start.offset, &address))
        return NULL;
    size_t count;
    const struct symbol *aliases = symbols_aliases(symbols->functions, address, &count);
    for (size_t i = 0; i < count; i++) {
        // Weak and versioned names are aliases that the programmer made, except in C++.
        const struct symbol *alias = &aliases[i];
        if (strchr(alias->name, '@') ||
            (alias->binding == BINDING_WEAK && !g_str_has_prefix(alias->name, "_Z")))
            continue;
        // A name with more underscores, as __libc_malloc beside malloc, is an internal alias.
        g_autofree char *other = symbol_readable_name(alias->name);
        if (strspn(other, "_") > strspn(name, "_") || g_str_equal(other, name))
            continue;
        const struct location *location =
            wait_for(resolver, expect(resolver, QUERY_LOCATION, start, 0))->location;
        if (location && is_described_as(other, location->frames[0].function))
            return g_steal_pointer(&other);
    }
    return NULL;
}

static const struct function *add_function(struct resolver *resolver, struct site start,
                                           const char *symbol)
{
    const struct known_image *known = known_image_of(resolver, start.image);
    // A JIT's names are for people already, and may hold any character.
    const bool readable =
        !symbol || known->symbols.source->is_demangled || image_is_made_at_run_time(start.image);
    g_autofree char *name = readable ? g_strdup(symbol) : symbol_readable_name(symbol);
    g_autofree char *folded = folded_name(resolver, start, name);
    // Another thread may have added it while this one waited for a helper.
    struct function *function = g_hash_table_lookup(known->functions, &start.offset);
    if (function)
        return function;
    function = g_new(struct function, 1);
    *function = (struct function){
        start.image, start.offset,
        name ? g_string_chunk_insert(resolver->pool.strings, folded ?: name) : NULL};
    g_hash_table_insert(known->functions, &function->offset, function);
    return function;
}

const struct function *resolver_function(struct resolver *resolver, struct site site)
{
    LOCK(resolver);
    struct known_image *known = known_image_of(resolver, site.image);
    note(resolver, (struct lookup){LOOKUP_SITE, site});
    if (site.offset - known->recent_offset < known->run)
        return known->recent;
    uint64_t run;
    const struct symbol symbol = image_symbols_function(&known->symbols, site.offset, &run);
    known->recent =
        g_hash_table_lookup(known->functions, &symbol.start)
            ?: add_function(resolver, (struct site){site.image, symbol.start}, symbol.name);
    known->recent_offset = site.offset;
    known->run = run;
    return known->recent;
}

void resolver_start_helpers(struct resolver *resolver)
{
    LOCK(resolver);
    dwarf_helpers_start(resolver->helpers);
}

void resolver_warm_up(struct resolver *resolver, const struct image *image, bool for_few_lines)
{
    LOCK(resolver);
    const struct known_image *known = known_image_of(resolver, image);
    if (known->symbols.dwarf)
        dwarf_helpers_warm_up(resolver->helpers, known->symbols.dwarf, for_few_lines);
}

static const struct known_answer *look_up(struct resolver *resolver, enum query_kind kind,
                                          struct site site, bool waits)
{
    LOCK(resolver);
    const bool of_access = kind == QUERY_ACCESS || kind == QUERY_LAYOUT;
    note(resolver, (struct lookup){of_access ? LOOKUP_ACCESS : LOOKUP_SITE, site});
    // An access and its layout come from one analysis, if they are in one batch. An archive needs
    // both.
    if (kind == QUERY_LAYOUT || (kind == QUERY_ACCESS && resolver->lookups))
        expect(resolver, kind == QUERY_LAYOUT ? QUERY_ACCESS : QUERY_LAYOUT, site, 0);
    const struct known_answer *answer = expect(resolver, kind, site, 0);
    return waits ? wait_for(resolver, answer) : NULL;
}

void resolver_expect(struct resolver *resolver, struct site site)
{
    look_up(resolver, QUERY_LOCATION, site, false);
}

const struct location *resolver_location(struct resolver *resolver, struct site site)
{
    return look_up(resolver, QUERY_LOCATION, site, true)->location;
}

void resolver_expect_access(struct resolver *resolver, struct site site)
{
    look_up(resolver, QUERY_ACCESS, site, false);
}

const struct typed_access *resolver_access(struct resolver *resolver, struct site site)
{
    return look_up(resolver, QUERY_ACCESS, site, true)->access;
}

void resolver_expect_layout(struct resolver *resolver, struct site site)
{
    look_up(resolver, QUERY_LAYOUT, site, false);
}

const struct type_layout *resolver_layout(struct resolver *resolver, struct site site)
{
    return look_up(resolver, QUERY_LAYOUT, site, true)->layout;
}

void resolver_expect_language(struct resolver *resolver, struct site site)
{
    look_up(resolver, QUERY_LANGUAGE, site, false);
}

enum source_language resolver_language(struct resolver *resolver, struct site site)
{
    const enum source_language of_unit = look_up(resolver, QUERY_LANGUAGE, site, true)->language;
    LOCK(resolver);
    return of_unit
               ?: image_symbols_language(&known_image_of(resolver, site.image)->symbols,
                                         site.offset);
}

uint64_t resolver_address(struct resolver *resolver, struct site site)
{
    LOCK(resolver);
    const struct image_symbols *symbols = &known_image_of(resolver, site.image)->symbols;
    return symbols->source->address(symbols, site.offset);
}

bool resolver_code(struct resolver *resolver, struct site site, struct code *code)
{
    LOCK(resolver);
    struct image_symbols *symbols = &known_image_of(resolver, site.image)->symbols;
    const bool found =
        (symbols->archived && archived_image_code(symbols->archived, site.offset, code)) ||
        (symbols->source->code && symbols->source->code(symbols, site.offset, code));
    if (found)
        note(resolver, (struct lookup){LOOKUP_CODE, {site.image, code->start}});
    return found;
}

const struct unwind_table *resolver_unwind_table(struct resolver *resolver,
                                                 const struct image *image)
{
    LOCK(resolver);
    struct known_image *known = known_image_of(resolver, image);
    if (!known->unwind_table && known->symbols.origin.file && !image->kernel)
        known->unwind_table = unwind_table_create(known->symbols.origin.file, known->symbols.debug);
    return known->unwind_table;
}

bool resolver_is_unpatched(struct resolver *resolver, struct site site)
{
    LOCK(resolver);
    struct image_symbols *symbols = &known_image_of(resolver, site.image)->symbols;
    const bool unpatched =
        (symbols->archived && archived_image_is_unpatched(symbols->archived, site.offset)) ||
        (symbols->source->is_unpatched && symbols->source->is_unpatched(symbols, site.offset));
    if (unpatched)
        note(resolver, (struct lookup){LOOKUP_UNPATCHED, site});
    return unpatched;
}

// An image's table of variables never changes again, so it can be searched without the lock.
static void load_variables(struct resolver *resolver, const struct site *sites, unsigned count,
                           struct image_symbols **tables)
{
    LOCK(resolver);
    for (unsigned i = 0; i < count; i++) {
        tables[i] = sites[i].image ? &known_image_of(resolver, sites[i].image)->symbols : NULL;
        if (tables[i] && tables[i]->source->load_variables)
            tables[i]->source->load_variables(tables[i]);
    }
}

void resolver_variables(struct resolver *resolver, const struct site *sites, unsigned count,
                        struct variable *variables)
{
    g_assert(count <= VARIABLES_AT_ONCE_MAX);
    struct image_symbols *tables[VARIABLES_AT_ONCE_MAX];
    load_variables(resolver, sites, count, tables);
    for (unsigned i = 0; i < count; i++) {
        variables[i] = tables[i] ? tables[i]->source->variable(tables[i], sites[i].offset)
                                 : (struct variable){0};
        if (variables[i].name)
            resolver_note(resolver,
                          (struct lookup){LOOKUP_VARIABLE, {sites[i].image, variables[i].offset}});
    }
}

struct variable resolver_variable(struct resolver *resolver, struct site site)
{
    struct variable variable;
    resolver_variables(resolver, &site, 1, &variable);
    return variable;
}

struct member resolver_member(struct resolver *resolver, struct site variable, uint64_t within)
{
    LOCK(resolver);
    const struct known_image *known = known_image_of(resolver, variable.image);
    note(resolver, (struct lookup){LOOKUP_MEMBER, variable, within});
    if (known->symbols.archived && !known->symbols.dwarf)
        return archived_image_member(known->symbols.archived, variable.offset + within);
    const struct member *member =
        wait_for(resolver, expect(resolver, QUERY_MEMBER, variable, within))->member;
    return member ? *member : (struct member){"", 0};
}

const GPtrArray *resolver_unused_files(struct resolver *resolver, const struct recording *recording)
{
    LOCK(resolver);
    return kernel_unused_files(sources_of(resolver, recording),
                               images_kernel(resolver->images, recording));
}

struct symbol_status resolver_status(struct resolver *resolver, const struct image *image)
{
    LOCK(resolver);
    const struct image_symbols *symbols = &known_image_of(resolver, image)->symbols;
    struct symbol_status status = symbols->source->status(symbols);
    const struct symbol_status read = dwarf_helpers_status(resolver->helpers, symbols->dwarf);
    status.warning = status.warning ?: read.warning;
    if (!symbols->source->frames)
        status.lines = status.lines ?: read.lines;
    return status;
}
