#include "views/diff/match.h"

#include "base/intern_table.h"
#include "query/accesses.h"
#include "query/code_keys.h"
#include "query/line_labels.h"
#include "views/diff/heap_sites.h"
#include "views/diff/shift.h"

#include <inttypes.h>

struct matcher {
    const struct view_input *runs;
    size_t count;
    const struct keys *keys;
    GPtrArray *identities[KEYS_MAX]; // For the keys of code.
    GPtrArray *inlined;              // For the key `line`: the identities of the innermost lines.
    GPtrArray *moves[KEYS_MAX];      // For the keys of objects: see heap_sites.h.
    GStringChunk *strings;
    struct intern_table *plain_values; // By run, key and struct key_value: a struct plain_value.
    struct intern_table *rows;         // By the identities of all keys: an index in `matches`.
    GPtrArray *matches;
    struct intern_table *functions; // Likewise, but without lines and addresses.
    bool of_all_time;
};

// A value of a key that is not of code. Its strings are interned.
struct plain_value {
    const char *identity, *label;
    json_t *fields;
};

#define IDENTITY_WORDS 4

static void match_destroy(void *pointer)
{
    struct match *match = pointer;
    for (size_t i = 0; i < match->count; i++)
        tally_clear(&match->parts[i].tally);
    g_strfreev(match->labels);
    json_decref(match->fields);
    g_free(match);
}

bool match_repeats_image(const struct match *match)
{
    const char *image = match->labels[0], *label = match->labels[1];
    const char *rest = label && g_str_has_prefix(label, image) ? label + strlen(image) : "";
    return g_str_has_prefix(rest, "+0x") || g_str_has_prefix(rest, NO_NAMES);
}

void part_add_cell(struct part *part, const struct cell *cell)
{
    tally_add_cell(&part->tally, cell);
    part->levels[cell->level] += cell->tally.sums.costly_weight;
    part->level_costs[cell->level] += wide_value(cell->tally.sums.weighted_cost);
    // Other work is the only CPU time that was decoded, and has no operation.
    if (cell->precision != PRECISION_UNDECODED && cell->op == OP_UNKNOWN &&
        !cell->tally.sums.costly)
        part->other_work += cell->tally.sums.cpu_time;
}

void part_merge(struct part *into, const struct part *from)
{
    tally_merge(&into->tally, &from->tally);
    into->other_work += from->other_work;
    for (unsigned level = 0; level < LEVEL_COUNT; level++) {
        into->levels[level] += from->levels[level];
        into->level_costs[level] += from->level_costs[level];
    }
}

static const struct identity *identity_in(const struct matcher *matcher, const GPtrArray *lists,
                                          size_t run, const struct cell *cell)
{
    return lists ? &g_array_index((GArray *)lists->pdata[run], struct identity,
                                  profile_cell_index(matcher->runs[run].profile, cell))
                 : NULL;
}

// Each value is described once, since that can be slow: "[heap]" sums the pages of all processes.
// The result is valid until the next call.
static const struct plain_value *plain_value_of(const struct matcher *matcher, size_t run,
                                                unsigned k, const struct cell *cell)
{
    const struct key *key = matcher->keys->list[k];
    const struct catalog *catalog = matcher->runs[run].catalog;
    const struct key_value value = key_of_cell(key, catalog, matcher->runs[run].profile, cell);
    struct plain_value *plain =
        intern_table_at(matcher->plain_values, (uint64_t[]){run, k, value.first, value.second});
    if (plain->label)
        return plain;
    json_auto_t *fields = json_object();
    g_autofree char *whole = key->describe(catalog, value, fields);
    // Fields such as a pid differ from run to run, so only the field named like the key is kept.
    // But each reason for having no type has its own row.
    json_t *field = json_object_get(fields, key->name),
           *untyped = json_object_get(fields, "untyped");
    const char *label = untyped                 ? whole
                        : json_is_string(field) ? json_string_value(field)
                        : json_is_null(field)   ? "[unknown]"
                                                : whole;
    const struct object *site = matcher->moves[k] ? pointer_in(value.second) : NULL;
    const char *moved =
        site ? g_hash_table_lookup(matcher->moves[k]->pdata[run], site->name) ?: site->name : NULL;
    *plain = (struct plain_value){g_string_chunk_insert_const(matcher->strings, moved ?: label),
                                  g_string_chunk_insert_const(matcher->strings, label),
                                  json_pack("{sO sO*}", key->name, field, "untyped", untyped)};
    return plain;
}

static char *describe_plain(const struct plain_value *plain, json_t *fields)
{
    json_object_update(fields, plain->fields);
    return g_strdup(plain->label);
}

// The inlined frame that a report's label for the cell would begin with, or NULL.
static const struct frame *own_frame_of(const struct matcher *matcher, size_t run,
                                        const struct cell *cell)
{
    const struct catalog *catalog = matcher->runs[run].catalog;
    const struct identity *inlined = identity_in(matcher, matcher->inlined, run, cell);
    for (unsigned k = 0; inlined && inlined->has_offset && k < matcher->keys->count; k++) {
        const struct identity *identity = identity_in(matcher, matcher->identities[k], run, cell);
        if (matcher->keys->list[k]->identity == IDENTITY_LINE && identity &&
            inlined->depth > identity->depth)
            return line_label_of(catalog, cell->site.image, key_location(catalog, cell),
                                 identity->name, identity->depth)
                .own;
    }
    return NULL;
}

static bool is_same_line(const struct frame *a, const struct frame *b)
{
    return a && b && a->line == b->line && g_str_equal(a->function, b->function);
}

static void print_line(GString *text, const struct identity *identity,
                       const struct identity *inlined, const struct frame *own)
{
    const struct frame inner = {.file = inlined->file, .line = inlined->line};
    const bool is_library = inlined->has_offset && inlined->depth > identity->depth &&
                            !(own && own->line == inner.line && g_str_equal(own->file, inner.file));
    g_autoptr(GString) label = line_label_print(
        &(struct line_label){identity->name, identity->line, own, is_library ? &inner : NULL});
    g_string_assign(text, label->str);
}

// The labels and fields are those that a report has.
static char *describe_code(const struct key *key, const struct identity *identity,
                           const struct identity *inlined, const struct frame *own, json_t *fields)
{
    if (key->identity == IDENTITY_OWN_LINE)
        return own_line_describe(&(struct own_line){identity->image,
                                                    {*identity->name ? identity->name : NULL,
                                                     identity->file, identity->line}},
                                 fields);
    GString *label = g_string_new(identity->name);
    fields_set_text(fields, "file", identity->file);
    if (key->in_function)
        fields_set_text(fields, "function", identity->name);
    if (key->identity == IDENTITY_LINE) {
        fields_set_text(fields, "file", inlined->file);
        fields_set_integer(fields, "line", inlined->has_offset, inlined->line);
        if (identity->has_offset)
            print_line(label, identity, inlined, own);
        else if (!strstr(identity->name, "+0x") && !g_str_has_suffix(identity->name, NO_NAMES))
            g_string_append(label, " (no line)");
    } else if (key->identity == IDENTITY_ADDRESS) {
        if (identity->has_offset)
            g_string_append_printf(label, "+0x%" PRIx64, (uint64_t)identity->offset);
        fields_set_text(fields, "address", label->str);
    }
    if (*identity->qualifier && identity->qualifier != identity->image)
        g_string_append_printf(label, " (%s)", identity->qualifier);
    return g_string_free(label, false);
}

static void describe(const struct matcher *matcher, struct match *match, size_t run)
{
    const struct keys *keys = matcher->keys;
    g_strfreev(match->labels);
    match->labels = g_new0(char *, keys->count + 1);
    for (unsigned k = 0; k < keys->count; k++) {
        const struct identity *identity =
            identity_in(matcher, matcher->identities[k], run, match->cell);
        match->labels[k] =
            identity ? describe_code(keys->list[k], identity,
                                     identity_in(matcher, matcher->inlined, run, match->cell),
                                     match->own, match->fields)
                     : describe_plain(plain_value_of(matcher, run, k, match->cell), match->fields);
    }
    const enum precision precision = match->cell->precision;
    const bool is_marked =
        precision == PRECISION_LIKELY ? keys_read_lines(keys) : !matcher->of_all_time;
    match->precision = is_marked ? precision : PRECISION_FUNCTION;
    fields_set_text(match->fields, "attribution", precision_mark(match->precision));
}

static void put_identity(uint64_t words[IDENTITY_WORDS], const struct identity *identity)
{
    words[0] = word_of(identity->name);
    words[1] = word_of(identity->qualifier);
    words[2] = identity->has_offset;
    words[3] = (uint64_t)identity->offset;
}

// `words` are those of a row. It clears their offsets.
static uint32_t function_of(const struct matcher *matcher, uint64_t *words)
{
    for (unsigned k = 0; k < matcher->keys->count; k++)
        words[1 + k * IDENTITY_WORDS + 2] = words[1 + k * IDENTITY_WORDS + 3] = 0;
    return intern_table_add(matcher->functions, words);
}

static struct match *match_for(struct matcher *matcher, size_t run, const struct cell *cell)
{
    const struct keys *keys = matcher->keys;
    // CPU time is never added to Time at Access. After that word, each key has a place, and so has
    // the innermost line.
    uint64_t words[1 + (KEYS_MAX + 1) * IDENTITY_WORDS] = {cell->precision == PRECISION_UNDECODED &&
                                                           !matcher->of_all_time};
    for (unsigned k = 0; k < keys->count; k++) {
        uint64_t *place = &words[1 + k * IDENTITY_WORDS];
        const struct identity *identity = identity_in(matcher, matcher->identities[k], run, cell);
        const struct identity *inlined = identity_in(matcher, matcher->inlined, run, cell);
        if (identity)
            put_identity(place, identity);
        else if (keys->list[k]->identity != IDENTITY_IMAGE || !keys_in_function(keys))
            *place = word_of(plain_value_of(matcher, run, k, cell)->identity);
        if (identity && inlined && inlined->depth > identity->depth)
            put_identity(&words[1 + keys->count * IDENTITY_WORDS], inlined);
    }
    const uint32_t index = intern_table_add(matcher->rows, words);
    if (index == matcher->matches->len) {
        struct match *match = g_malloc0(sizeof *match + matcher->count * sizeof *match->parts);
        match->count = matcher->count;
        match->fields = json_object();
        match->function = function_of(matcher, words);
        g_ptr_array_add(matcher->matches, match);
    }
    return matcher->matches->pdata[index];
}

static uint64_t time_in(const struct matcher *matcher, const struct cell *cell)
{
    return cell->tally.sums.cost + (matcher->of_all_time ? cell->tally.sums.cpu_time : 0);
}

static void add_run(struct matcher *matcher, size_t run)
{
    const struct view_input *input = &matcher->runs[run];
    const struct profile *profile = input->profile;
    for (uint32_t i = 0, count = profile_cell_count(profile); i < count; i++) {
        const struct cell *cell = profile_cell_at(profile, i);
        if (cell->hidden ||
            !keys_can_join(matcher->keys, profile, profile_joined(profile, cell->kind)))
            continue;
        struct match *match = match_for(matcher, run, cell);
        part_add_cell(&match->parts[run], cell);
        const struct frame *own = own_frame_of(matcher, run, cell);
        match->own = match->input != input || is_same_line(match->own, own) ? own : NULL;
        if (match->input != input || time_in(matcher, cell) > time_in(matcher, match->cell))
            match->cell = cell;
        match->input = input;
    }
    for (guint i = 0; i < matcher->matches->len; i++) {
        struct match *match = matcher->matches->pdata[i];
        if (match->input == input)
            describe(matcher, match, run);
    }
}

// A row that the last run lacks has the line number of an earlier build, which another row may have
// now. Rows of the last run keep their labels.
static void set_labels_apart(const struct matcher *matcher)
{
    g_autoptr(GHashTable) counts = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    const unsigned last_build = matcher->runs[matcher->count - 1].build;
    for (size_t run = matcher->count; run--;) {
        for (guint i = 0; i < matcher->matches->len; i++) {
            struct match *match = matcher->matches->pdata[i];
            if (match->input != &matcher->runs[run])
                continue;
            g_autofree char *joined = g_strjoinv("\n", match->labels);
            char *whole = g_strconcat(joined, precision_suffix(match->precision), NULL);
            const unsigned count = GPOINTER_TO_UINT(g_hash_table_lookup(counts, whole)) + 1;
            g_hash_table_insert(counts, whole, GUINT_TO_POINTER(count));
            if (count == 1)
                continue;
            char **label = &match->labels[matcher->keys->count - 1];
            g_autofree char *plain = *label;
            *label = count == 2 && matcher->runs[run].build != last_build
                         ? g_strconcat(plain, " (before)", NULL)
                         : g_strdup_printf("%s (%u)", plain, count);
        }
    }
}

GPtrArray *matches_create(const struct view_input *runs, size_t count, bool of_all_time)
{
    g_autoptr(GStringChunk) strings = g_string_chunk_new(1 << 16);
    const struct keys *keys = runs[0].keys;
    g_autoptr(intern_table_t) plain_values =
        intern_table_create_with_values(4, sizeof(struct plain_value));
    g_autoptr(intern_table_t) rows = intern_table_create(1 + (keys->count + 1) * IDENTITY_WORDS);
    g_autoptr(intern_table_t) functions = intern_table_create(1 + keys->count * IDENTITY_WORDS);
    struct matcher matcher = {runs,
                              count,
                              keys,
                              .strings = strings,
                              plain_values,
                              rows,
                              g_ptr_array_new_with_free_func(match_destroy),
                              functions,
                              of_all_time};
    for (size_t run = 0; keys_read_accesses(keys) && run < count; run++)
        cells_expect_accesses(runs[run].catalog->resolver, runs[run].profile);
    for (unsigned k = 0; k < keys->count; k++) {
        const enum key_identity kind = keys->list[k]->identity;
        if (kind >= IDENTITY_FUNCTION)
            matcher.identities[k] = identities_create(runs, count, kind, false, strings);
        if (kind == IDENTITY_LINE || kind == IDENTITY_OWN_LINE)
            shift_lines(runs, count, matcher.identities[k]);
        if (kind == IDENTITY_LINE) {
            matcher.inlined = identities_create(runs, count, kind, true, strings);
            shift_lines(runs, count, matcher.inlined);
        }
        if (kind == IDENTITY_ALLOCATION)
            matcher.moves[k] = heap_sites_pair(runs, count, keys->list[k]);
    }
    for (size_t run = 0; run < count; run++)
        add_run(&matcher, run);
    set_labels_apart(&matcher);
    for (uint32_t i = 0; i < plain_values->count; i++)
        json_decref(((struct plain_value *)intern_table_value(plain_values, i))->fields);
    g_clear_pointer(&matcher.inlined, g_ptr_array_unref);
    for (unsigned k = 0; k < keys->count; k++) {
        g_clear_pointer(&matcher.identities[k], g_ptr_array_unref);
        g_clear_pointer(&matcher.moves[k], g_ptr_array_unref);
    }
    return matcher.matches;
}
