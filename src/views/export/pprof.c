#include "views/export/pprof.h"

#include "base/text.h"
#include "query/code_keys.h"
#include "query/column.h"
#include "views/basis.h"

#include <math.h>

// The numbers of the fields of the message Profile.
enum field_number {
    PROFILE_SAMPLE_TYPE = 1,
    PROFILE_SAMPLE = 2,
    PROFILE_MAPPING = 3,
    PROFILE_LOCATION = 4,
    PROFILE_FUNCTION = 5,
    PROFILE_STRING = 6,
    PROFILE_COMMENT = 13,
    PROFILE_DEFAULT_SAMPLE_TYPE = 14,
};

#define WIRE_VARINT 0
#define WIRE_BYTES 2
#define VALUES_MAX 4

// Each table gives ids, and its entries are written when they are first used.
struct pprof {
    GByteArray *out;
    struct resolver *resolver;
    bool no_inlines;
    GHashTable *strings;
    struct intern_table *mappings, *locations, *functions;
};

static void add_varint(GByteArray *out, uint64_t value)
{
    do {
        const uint8_t byte = (uint8_t)((value & 0x7f) | (value > 0x7f ? 0x80 : 0));
        g_byte_array_append(out, &byte, 1);
    } while (value >>= 7);
}

static void add_number(GByteArray *out, unsigned field, uint64_t value)
{
    add_varint(out, field << 3 | WIRE_VARINT);
    add_varint(out, value);
}

static void add_bytes(GByteArray *out, unsigned field, const void *bytes, guint size)
{
    add_varint(out, field << 3 | WIRE_BYTES);
    add_varint(out, size);
    g_byte_array_append(out, bytes, size);
}

// A message whose fields are these numbers, from field 1 on.
static void add_message(GByteArray *out, unsigned field, const uint64_t *numbers, unsigned count)
{
    g_autoptr(GByteArray) message = g_byte_array_new();
    for (unsigned i = 0; i < count; i++)
        add_number(message, i + 1, numbers[i]);
    add_bytes(out, field, message->data, message->len);
}

static uint64_t string_id(const struct pprof *pprof, const char *text)
{
    g_autofree char *printable = text_printable(text ?: "", false);
    void *id;
    if (!g_hash_table_lookup_extended(pprof->strings, printable, NULL, &id)) {
        id = GUINT_TO_POINTER(g_hash_table_size(pprof->strings));
        add_bytes(pprof->out, PROFILE_STRING, printable, (guint)strlen(printable));
        g_hash_table_insert(pprof->strings, g_steal_pointer(&printable), id);
    }
    return GPOINTER_TO_UINT(id);
}

// Sets `id`, which counts from 1, and returns whether it is new.
static bool is_new(struct intern_table *table, uint64_t first, uint64_t second, uint64_t *id)
{
    const uint32_t count = table->count;
    *id = (uint64_t)intern_table_add(table, (uint64_t[]){first, second}) + 1;
    return table->count > count;
}

// It says that functions, files, lines and inlined frames are known, so pprof opens no binary.
static uint64_t mapping_id(const struct pprof *pprof, const struct image *image)
{
    uint64_t id;
    if (is_new(pprof->mappings, image->id, 0, &id)) {
        const struct build_id build_id = image_build_id(image);
        g_autofree char *text = build_id_text(&build_id);
        const uint64_t path = string_id(pprof, image->path), build = string_id(pprof, text);
        const uint64_t fields[] = {id, 0, UINT64_MAX, 0, path, build, true, true, true, true};
        add_message(pprof->out, PROFILE_MAPPING, fields, G_N_ELEMENTS(fields));
    }
    return id;
}

static void add_line(const struct pprof *pprof, GByteArray *location, const char *function,
                     const struct frame *frame)
{
    const uint64_t name = string_id(pprof, function), file = string_id(pprof, frame->file);
    uint64_t id;
    if (is_new(pprof->functions, name, file, &id))
        add_message(pprof->out, PROFILE_FUNCTION,
                    (uint64_t[]){id, name, name, file, frame->declared}, 5);
    add_message(location, 4, (uint64_t[]){id, frame->line}, 2);
}

// Its lines go from the innermost out. A site with no image stands for the mark of made-up data.
static uint64_t location_id(const struct pprof *pprof, struct site site, bool has_line)
{
    uint64_t id;
    if (!is_new(pprof->locations, word_of(site.image) | has_line, site.offset, &id))
        return id;
    g_autoptr(GByteArray) message = g_byte_array_new();
    add_number(message, 1, id);
    if (site.image) {
        add_number(message, 2, mapping_id(pprof, site.image));
        add_number(message, 3, site.offset);
    }
    const struct location *location = has_line ? resolver_location(pprof->resolver, site) : NULL;
    for (uint32_t i = location && !pprof->no_inlines ? location->depth : 1; --i;)
        add_line(pprof, message, location->frames[i].function ?: "[inlined]", &location->frames[i]);
    g_autofree char *name = site.image
                                ? key_describe_function(resolver_function(pprof->resolver, site))
                                : g_strdup("[synthetic]");
    add_line(pprof, message, name, location ? location->frames : &(const struct frame){0});
    add_bytes(pprof->out, PROFILE_LOCATION, message->data, message->len);
    return id;
}

// Only what the samples measure gets a value. Returns how many there are.
static unsigned add_sample_types(const struct pprof *pprof, const struct profile *profile,
                                 struct column columns[VALUES_MAX])
{
    static const char *const names[VALUES_MAX] = {"cost", "samples", "misses", "cpu_time"};
    static const char *const cost_units[] = {"cycles", "nanoseconds", "count"};
    const struct traits *traits = &profile->traits;
    const char *cost_unit =
        cost_units[traits_are_converted(traits) ? COST_NANOSECONDS : traits->cost_unit];
    unsigned count = 0;
    for (unsigned i = 0; i < VALUES_MAX; i++) {
        const struct column column = column_named(names[i]);
        if (isnan(column_value(column, profile, &profile->total)) ||
            column_is_of_timed_loads(column, profile))
            continue;
        const char *unit = column.measure->kind == FIGURE_COST ? cost_unit : "count";
        const uint64_t name = string_id(pprof, names[i]);
        add_message(pprof->out, PROFILE_SAMPLE_TYPE, (uint64_t[]){name, string_id(pprof, unit)}, 2);
        if (!count)
            add_number(pprof->out, PROFILE_DEFAULT_SAMPLE_TYPE, name);
        columns[count++] = column;
    }
    return count;
}

// pprof takes the first mapping for the main program. Of several programs, that is the one with the
// most samples in it or under it. In a tie it is the later one, as in `env ./app`.
static const struct image *main_program(const struct images *images, struct callchains *chains,
                                        const struct profile *profile)
{
    g_autofree uint64_t *samples = g_new0(uint64_t, images_count(images));
    FOR_EACH_CELL (cell, profile->cells) {
        const struct image *image = cell->site.image;
        for (uint32_t chain = cell_callchain(profile->cells, cell);
             chain != NO_CALLER && !image->is_program; chain = callchains_outer(chains, chain))
            image = callchains_site(chains, chain).image;
        samples[image->id] += cell->hidden ? 0 : cell->tally.sums.samples;
    }
    const struct image *program = NULL;
    for (unsigned id = 0; id < images_count(images); id++) {
        const struct image *image = images_at(images, id);
        if (image->is_program && (!program || samples[id] >= samples[program->id]))
            program = image;
    }
    return program;
}

GByteArray *pprof_create(const struct session *session, const struct profile *profile,
                         bool no_inlines)
{
    const struct view_input input = view_input_of(session, profile);
    g_autoptr(GHashTable) strings = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    g_autoptr(intern_table_t) mappings = intern_table_create(2), locations = intern_table_create(2),
                              functions = intern_table_create(2);
    const struct pprof pprof = {
        g_byte_array_new(), input.catalog->resolver, no_inlines, strings, mappings, locations,
        functions};
    struct callchains *chains = input.catalog->callchains;
    string_id(&pprof, ""); // The format wants it first.
    if (input.recording->synthetic)
        add_number(pprof.out, PROFILE_COMMENT, string_id(&pprof, "SYNTHETIC: made-up samples"));
    g_auto(basis_t) basis = basis_of(&input, 1, (struct column){0});
    g_autofree char *caption = basis_caption(&basis, NULL);
    add_number(pprof.out, PROFILE_COMMENT, string_id(&pprof, caption));
    struct column columns[VALUES_MAX];
    const unsigned count = add_sample_types(&pprof, profile, columns);
    const struct image *program = main_program(session->images, chains, profile);
    if (program)
        mapping_id(&pprof, program);
    for (uint32_t chain = 1; chain < callchains_count(chains); chain++)
        resolver_expect(pprof.resolver, callchains_site(chains, chain));
    FOR_EACH_CELL (cell, profile->cells)
        resolver_expect(pprof.resolver, cell->site);
    FOR_EACH_CELL (cell, profile->cells) {
        if (cell->hidden)
            continue;
        g_autoptr(GByteArray) sample = g_byte_array_new();
        add_number(sample, 1, location_id(&pprof, cell->site, key_location(input.catalog, cell)));
        for (uint32_t chain = cell_callchain(profile->cells, cell); chain != NO_CALLER;
             chain = callchains_outer(chains, chain))
            add_number(sample, 1, location_id(&pprof, callchains_site(chains, chain), true));
        if (input.recording->synthetic)
            add_number(sample, 1, location_id(&pprof, (struct site){0}, false));
        for (unsigned i = 0; i < count; i++)
            add_number(sample, 2, (uint64_t)fmax(column_of_cell(columns[i], profile, cell), 0));
        add_bytes(pprof.out, PROFILE_SAMPLE, sample->data, sample->len);
    }
    return pprof.out;
}
