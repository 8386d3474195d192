#include "views/diff/identity.h"

#include "base/intern_table.h"
#include "base/names.h"
#include "base/text.h"

#include <inttypes.h>
#include <string.h>

#define PATH_DEPTH_MAX 8
#define WHOLE_PATH UINT64_MAX // As a depth.
// A function with fewer samples may be missing from a run by chance.
#define VANISHED_SAMPLES_MIN 10
// The parts of an image's samples that lack a name or a line, where a run has them and where not.
#define LACKING_FEW 0.01
#define LACKING_MANY 0.10

struct naming {
    const struct view_input *runs;
    size_t count;
    enum key_identity kind;
    GStringChunk *strings;
    GPtrArray *lists;
};

// A cell of one of the runs.
struct position {
    size_t run;
    uint32_t next; // The index of the cell after it.
    const struct cell *cell;
    struct identity *identity;
    struct resolver *resolver;
};

// Steps to the next cell that is not hidden, from all zeros on. False after the last.
static bool next_cell(const struct naming *naming, struct position *at)
{
    for (; at->run < naming->count; at->run++, at->next = 0) {
        const GArray *identities = naming->lists->pdata[at->run];
        at->resolver = naming->runs[at->run].catalog->resolver;
        while (at->next < identities->len) {
            at->identity = &g_array_index(identities, struct identity, at->next);
            at->cell = profile_cell_at(naming->runs[at->run].profile, at->next++);
            if (!at->cell->hidden)
                return true;
        }
    }
    return false;
}

// Offsets mean the same in two runs only if they have the same build of the image.
static GHashTable *find_rebuilt_images(const struct naming *naming)
{
    GHashTable *rebuilt = g_hash_table_new(g_str_hash, g_str_equal);
    g_autoptr(GHashTable) ids = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, g_free);
    for (struct position at = {0}; next_cell(naming, &at);) {
        const struct build_id id = image_build_id(at.cell->site.image);
        const struct build_id *first = g_hash_table_lookup(ids, at.cell->site.image->name);
        if (!first)
            g_hash_table_insert(ids, at.cell->site.image->name, g_memdup2(&id, sizeof id));
        if (!id.size || (first && !build_id_equal(first, &id)))
            g_hash_table_add(rebuilt, at.cell->site.image->name);
    }
    return rebuilt;
}

struct coverage {
    double samples, lacking;
};

// The images that have names, or lines, in one run and not in another, as when a debug file is
// missing. Their rows would all seem to be added or removed.
static GHashTable *find_uneven_images(const struct naming *naming, bool of_lines)
{
    g_autoptr(GHashTable) images = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, g_free);
    for (struct position at = {0}; next_cell(naming, &at);) {
        struct coverage *runs = g_hash_table_lookup(images, at.cell->site.image->name);
        if (!runs)
            g_hash_table_insert(images, at.cell->site.image->name,
                                runs = g_new0(struct coverage, naming->count));
        const bool lacking = of_lines ? !resolver_location(at.resolver, at.cell->site)
                                      : !resolver_function(at.resolver, at.cell->site)->name;
        // An image with debug information may still have code that it does not cover.
        const struct symbol_status status =
            lacking ? resolver_status(at.resolver, at.cell->site.image) : (struct symbol_status){0};
        runs[at.run].samples += cell_sampled_sums(at.cell)->samples;
        runs[at.run].lacking +=
            status.unusable || status.lines ? cell_sampled_sums(at.cell)->samples : 0;
    }
    GHashTable *uneven = g_hash_table_new(g_str_hash, g_str_equal);
    GHashTableIter each;
    void *name, *runs;
    for (g_hash_table_iter_init(&each, images); g_hash_table_iter_next(&each, &name, &runs);) {
        bool few = false, many = false;
        for (size_t run = 0; run < naming->count; run++) {
            const struct coverage own = ((const struct coverage *)runs)[run];
            few |= own.lacking < LACKING_FEW * own.samples;
            many |= own.lacking > LACKING_MANY * own.samples;
        }
        if (few && many)
            g_hash_table_add(uneven, name);
    }
    return uneven;
}

static void name_by_symbols(const struct naming *naming)
{
    g_autoptr(GHashTable) rebuilt = find_rebuilt_images(naming),
                          uneven = find_uneven_images(naming, false);
    for (struct position at = {0}; next_cell(naming, &at);) {
        const struct function *function = resolver_function(at.resolver, at.cell->site);
        const char *image = at.cell->site.image->name;
        const bool even = !g_hash_table_contains(uneven, image);
        const bool named = even && function->name,
                   steady = even && !g_hash_table_contains(rebuilt, image);
        at.identity->image = g_string_chunk_insert_const(naming->strings, image);
        at.identity->name = text_take_interned(
            naming->strings, named    ? name_without_suffix(function->name)
                             : steady ? g_strdup_printf("%s+0x%" PRIx64, image, function->offset)
                                      : g_strconcat(image, NO_NAMES, NULL));
        if (naming->kind == IDENTITY_ADDRESS && (named || steady) && cell_has_address(at.cell)) {
            at.identity->has_offset = true;
            at.identity->offset = (int64_t)(at.cell->site.offset - function->offset);
        }
    }
}

// Of the cells whose name is in `wanted`, or of all.
static void expect_lines(const struct naming *naming, GHashTable *wanted)
{
    for (struct position at = {0}; next_cell(naming, &at);) {
        if (!wanted || g_hash_table_contains(wanted, at.identity->name))
            resolver_expect(at.resolver, at.cell->site);
    }
}

static void name_by_lines(const struct naming *naming, bool innermost)
{
    const bool by_file = naming->kind == IDENTITY_FILE;
    expect_lines(naming, NULL);
    g_autoptr(GHashTable) uneven = find_uneven_images(naming, true);
    for (struct position at = {0}; next_cell(naming, &at);) {
        const struct location *location = g_hash_table_contains(uneven, at.cell->site.image->name)
                                              ? NULL
                                              : key_location(naming->runs[at.run].catalog, at.cell);
        if (location && (innermost || by_file))
            at.identity->depth = location->depth - 1;
        const struct frame *inner = location ? &location->frames[at.identity->depth] : NULL;
        at.identity->file =
            inner ? g_string_chunk_insert_const(naming->strings, inner->file) : NULL;
        if (by_file) {
            at.identity->name = text_take_interned(
                naming->strings, inner ? g_path_get_basename(inner->file) : g_strdup("[unknown]"));
            at.identity->image = "";
        } else if (inner) {
            at.identity->name =
                innermost && inner->function
                    ? text_take_interned(naming->strings, name_without_suffix(inner->function))
                    : at.identity->name;
            at.identity->has_offset = true;
            at.identity->offset = (int64_t)inner->line - inner->declared;
            at.identity->line = inner->line;
        }
    }
}

// A cell with no own frame gets an empty name, and is told from others by its image.
static void name_by_own_lines(const struct naming *naming)
{
    expect_lines(naming, NULL);
    for (struct position at = {0}; next_cell(naming, &at);) {
        const struct view_input *input = &naming->runs[at.run];
        const struct own_line *own =
            own_line_find(input->catalog, at.cell, profile_callchain(input->profile, at.cell));
        const struct frame *frame = &own->frame;
        *at.identity = (struct identity){
            text_take_interned(naming->strings, name_without_suffix(frame->function ?: "")),
            g_string_chunk_insert_const(naming->strings, own->image),
            frame->file ? g_string_chunk_insert_const(naming->strings, frame->file) : NULL,
            .has_offset = frame->file,
            .offset = (int64_t)frame->line - frame->declared,
            .line = frame->line};
    }
}

// The names that have many samples in some builds, and none in another. Each maps to itself, and so
// does its start up to any parameters, which is all that debug information has of some.
static GHashTable *find_vanished(const struct naming *naming)
{
    unsigned builds = 0;
    for (size_t run = 0; run < naming->count; run++)
        builds = MAX(builds, naming->runs[run].build + 1);
    g_autoptr(GHashTable) samples = g_hash_table_new_full(NULL, NULL, NULL, g_free);
    for (struct position at = {0}; next_cell(naming, &at);) {
        if (!g_hash_table_contains(samples, at.identity->name))
            g_hash_table_insert(samples, UNCONST(at.identity->name), g_new0(uint64_t, builds));
        ((uint64_t *)g_hash_table_lookup(samples, at.identity->name))[naming->runs[at.run].build] +=
            cell_sampled_sums(at.cell)->samples;
    }
    GHashTable *vanished = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    GHashTableIter each;
    void *name, *counts;
    for (g_hash_table_iter_init(&each, samples); g_hash_table_iter_next(&each, &name, &counts);) {
        uint64_t least = UINT64_MAX, most = 0;
        for (unsigned build = 0; build < builds; build++) {
            least = MIN(least, ((uint64_t *)counts)[build]);
            most = MAX(most, ((uint64_t *)counts)[build]);
        }
        if (least == 0 && most >= VANISHED_SAMPLES_MIN) {
            g_hash_table_insert(vanished, g_strndup(name, strcspn(name, "(")), name);
            g_hash_table_insert(vanished, g_strdup(name), name);
        }
    }
    return vanished;
}

// A function that one build inlines everywhere keeps its own row there too.
static void follow_into_callers(const struct naming *naming)
{
    g_autoptr(GHashTable) vanished = find_vanished(naming);
    if (!g_hash_table_size(vanished))
        return;
    expect_lines(naming, NULL);
    for (struct position at = {0}; next_cell(naming, &at);) {
        const struct location *location = resolver_location(at.resolver, at.cell->site);
        for (uint32_t depth = 1; location && depth < location->depth; depth++) {
            const struct frame *frame = &location->frames[depth];
            const char *name =
                frame->function ? g_hash_table_lookup(vanished, frame->function) : NULL;
            if (name)
                *at.identity = (struct identity){
                    name, at.identity->image,
                    g_string_chunk_insert_const(naming->strings, frame->file), .depth = depth};
        }
    }
}

// Files are looked up only for names that several symbols of one run have.
static void find_files_of_namesakes(const struct naming *naming)
{
    g_autoptr(GHashTable) shared = g_hash_table_new(NULL, NULL);
    g_autoptr(GHashTable) firsts = g_hash_table_new(NULL, NULL);
    size_t current = 0;
    for (struct position at = {0}; next_cell(naming, &at);) {
        if (at.run != current)
            g_hash_table_remove_all(firsts);
        current = at.run;
        const struct function *function = resolver_function(at.resolver, at.cell->site);
        const struct function *first = g_hash_table_lookup(firsts, at.identity->name);
        if (!first)
            g_hash_table_insert(firsts, UNCONST(at.identity->name), UNCONST(function));
        else if (first != function && function->name)
            g_hash_table_add(shared, UNCONST(at.identity->name));
    }
    expect_lines(naming, shared);
    for (struct position at = {0}; next_cell(naming, &at);) {
        const struct location *location =
            !at.identity->file && g_hash_table_contains(shared, at.identity->name)
                ? resolver_location(at.resolver, at.cell->site)
                : NULL;
        if (location)
            at.identity->file =
                g_string_chunk_insert_const(naming->strings, location->frames[0].file);
    }
}

// The last `depth` parts of a path.
static const char *path_end(const char *path, unsigned depth)
{
    const char *start = path + strlen(path);
    while (start > path && (start[-1] != '/' || --depth > 0))
        start--;
    return start;
}

// What tells apart different functions that have the same name.
struct distinction {
    bool by_image;
    bool fileless; // One has no file, for want of debug information.
    unsigned file_depth;
    size_t run;
    const char *image; // The first one in that run.
};

// Returns whether the key is new.
static bool add_new(struct intern_table *table, const uint64_t *key)
{
    const uint32_t count = table->count;
    return intern_table_add(table, key) == count;
}

// `seen` has what the functions of each run and name had so far: an image, and in it the last so
// many parts of a file's path. Two files that share n parts need n + 1 to be told apart.
static void distinguish(const struct naming *naming, struct intern_table *seen, size_t run,
                        const struct identity *identity, struct distinction *distinction)
{
    const uint64_t name = word_of(identity->name), image = word_of(identity->image);
    if (!add_new(seen, (uint64_t[]){run, name, image, WHOLE_PATH, word_of(identity->file)}))
        return;
    if (!distinction->image || distinction->run != run)
        distinction->image = identity->image;
    distinction->run = run;
    distinction->by_image |= distinction->image != identity->image;
    for (unsigned depth = 0; identity->file && depth < PATH_DEPTH_MAX; depth++) {
        const char *end =
            depth ? g_string_chunk_insert_const(naming->strings, path_end(identity->file, depth))
                  : NULL;
        if (!add_new(seen, (uint64_t[]){run, name, image, depth, word_of(end)}))
            distinction->file_depth = MAX(distinction->file_depth, depth + 1);
    }
}

// Programs and folders are often renamed between builds, so they count only where they must.
static void qualify(const struct naming *naming)
{
    g_autoptr(intern_table_t) by_name =
        intern_table_create_with_values(1, sizeof(struct distinction));
    g_autoptr(intern_table_t) seen = intern_table_create(5);
    for (struct position at = {0}; next_cell(naming, &at);) {
        struct distinction *distinction =
            intern_table_at(by_name, &(uint64_t){word_of(at.identity->name)});
        distinguish(naming, seen, at.run, at.identity, distinction);
        if (!at.identity->file && resolver_status(at.resolver, at.cell->site.image).lines)
            distinction->fileless = true;
    }
    for (struct position at = {0}; next_cell(naming, &at);) {
        const struct distinction *distinction =
            intern_table_at(by_name, &(uint64_t){word_of(at.identity->name)});
        const bool by_file = distinction->file_depth && at.identity->file && !distinction->fileless;
        at.identity->qualifier = text_take_interned(
            naming->strings,
            g_strconcat(distinction->by_image ? at.identity->image : "",
                        distinction->by_image && by_file ? " " : "",
                        by_file ? path_end(at.identity->file, distinction->file_depth) : "", NULL));
    }
}

GPtrArray *identities_create(const struct view_input *runs, size_t count, enum key_identity kind,
                             bool innermost, GStringChunk *strings)
{
    const struct naming naming = {runs, count, kind, strings,
                                  g_ptr_array_new_with_free_func((GDestroyNotify)g_array_unref)};
    for (size_t run = 0; run < count; run++)
        g_ptr_array_add(naming.lists,
                        g_array_set_size(g_array_new(false, true, sizeof(struct identity)),
                                         profile_cell_count(runs[run].profile)));
    if (kind == IDENTITY_OWN_LINE)
        name_by_own_lines(&naming);
    else
        name_by_symbols(&naming);
    if (kind == IDENTITY_FUNCTION || (kind == IDENTITY_LINE && !innermost))
        follow_into_callers(&naming);
    if (kind == IDENTITY_LINE || kind == IDENTITY_FILE)
        name_by_lines(&naming, innermost);
    else if (kind != IDENTITY_OWN_LINE)
        find_files_of_namesakes(&naming);
    qualify(&naming);
    return naming.lists;
}
