#include "views/diff/match.h"

#include "query/accesses.h"
#include "query/own_key.h"
#include "views/diff/heap_sites.h"
#include "views/diff/shift.h"

#include <inttypes.h>

struct matcher {
    const struct diff_input *runs;
    size_t count;
    const struct keys *keys;
    GPtrArray *identities[KEYS_MAX]; // For the keys of code.
    GPtrArray *inlined;              // For the key `line`: the identities of the innermost lines.
    GPtrArray *names[KEYS_MAX], *moves[KEYS_MAX]; // For the keys of objects: see heap_sites.h.
    GHashTable *by_name;
    GPtrArray *matches;
};

static void match_destroy(void *pointer)
{
    struct match *match = pointer;
    for (size_t i = 0; i < match->count; i++)
        tally_clear(&match->parts[i].tally);
    g_strfreev(match->labels);
    g_array_unref(match->fields);
    g_free(match);
}

void part_add_cell(struct part *part, const struct cell *cell)
{
    tally_add_cell(&part->tally, cell);
    part->levels[cell->level] += cell->tally.sums.costly_weight;
    part->level_costs[cell->level] += wide_value(cell->tally.sums.weighted_cost);
}

void part_merge(struct part *into, const struct part *from)
{
    tally_merge(&into->tally, &from->tally);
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

// Fields such as a pid differ from run to run, so only the field named like the key is compared.
static char *describe_plain(const struct key *key, const struct diff_input *run,
                            const struct cell *cell, GArray *fields)
{
    g_autoptr(GArray) own = fields_create();
    g_autofree char *label = key->describe(
        &run->session->catalog, key_of_cell(key, &run->session->catalog, run->profile, cell), own);
    const struct field *field = fields_find(own, key->name);
    fields_set(fields, *field);
    const struct field *untyped = fields_find(own, "untyped");
    if (untyped) { // Each reason for having no type has its own row.
        fields_set(fields, *untyped);
        return g_steal_pointer(&label);
    }
    return field->type == FIELD_TEXT     ? g_strdup(field->text)
           : field->type == FIELD_ABSENT ? g_strdup("[unknown]")
                                         : g_steal_pointer(&label);
}

// The labels and fields are those that a report has.
static char *describe_code(const struct key *key, const struct identity *identity,
                           const struct identity *inlined, GArray *fields)
{
    if (key_is_own_line(key))
        return own_line_describe(&(struct own_line){identity->image,
                                                    {*identity->name ? identity->name : NULL,
                                                     identity->file, identity->line}},
                                 fields);
    GString *label = g_string_new(identity->name);
    fields_set_text(fields, "file", identity->file);
    if (key->in_function)
        fields_set_text(fields, "function", identity->name);
    if (g_str_equal(key->name, "line")) {
        fields_set_text(fields, "file", inlined->file);
        fields_set_integer(fields, "line", inlined->has_offset, inlined->line);
        if (identity->has_offset)
            g_string_append_printf(label, ":%u", identity->line);
        else if (!strstr(identity->name, "+0x") && !g_str_has_suffix(identity->name, NO_NAMES))
            g_string_append(label, " (no line)");
        if (inlined->has_offset && inlined->depth > identity->depth) {
            g_autofree char *file = g_path_get_basename(inlined->file);
            g_string_append_printf(label, " (%s:%u)", file, inlined->line);
        }
    } else if (g_str_equal(key->name, "address")) {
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
            identity
                ? describe_code(keys->list[k], identity,
                                identity_in(matcher, matcher->inlined, run, match->cell),
                                match->fields)
                : describe_plain(keys->list[k], &matcher->runs[run], match->cell, match->fields);
    }
    const enum precision precision = match->cell->precision;
    match->precision =
        precision != PRECISION_LIKELY || keys_read_lines(keys) ? precision : PRECISION_FUNCTION;
    fields_set_text(match->fields, "attribution", precision_mark(match->precision));
}

static void add_identity(GString *name, const struct identity *identity)
{
    g_string_append_printf(name, "%p %p %d %" PRId64 "\n", (const void *)identity->name,
                           (const void *)identity->qualifier, identity->has_offset,
                           identity->offset);
}

static struct match *match_for(struct matcher *matcher, size_t run, const struct cell *cell)
{
    const struct keys *keys = matcher->keys;
    // CPU time is never added to Time at Access.
    g_autoptr(GString) name = g_string_new(cell->precision == PRECISION_UNDECODED ? "cpu " : "");
    for (unsigned k = 0; k < keys->count; k++) {
        const struct identity *identity = identity_in(matcher, matcher->identities[k], run, cell);
        if (identity) {
            add_identity(name, identity);
            const struct identity *inlined = identity_in(matcher, matcher->inlined, run, cell);
            if (inlined && inlined->depth > identity->depth)
                add_identity(name, inlined);
        } else if (!g_str_equal(keys->list[k]->name, "image") || !keys_in_function(keys)) {
            g_autofree char *label = describe_plain(keys->list[k], &matcher->runs[run], cell, NULL);
            const char *moved = matcher->moves[k]
                                    ? g_hash_table_lookup(matcher->moves[k]->pdata[run], label)
                                    : NULL;
            g_string_append_printf(name, "%zu %s", strlen(moved ?: label), moved ?: label);
        }
    }
    struct match *match = g_hash_table_lookup(matcher->by_name, name->str);
    if (!match) {
        match = g_malloc0(sizeof *match + matcher->count * sizeof *match->parts);
        match->count = matcher->count;
        match->fields = fields_create();
        g_hash_table_insert(matcher->by_name, g_strdup(name->str), match);
        g_ptr_array_add(matcher->matches, match);
    }
    return match;
}

static void add_run(struct matcher *matcher, size_t run)
{
    const struct session *session = matcher->runs[run].session;
    const struct profile *profile = matcher->runs[run].profile;
    for (uint32_t i = 0, count = profile_cell_count(profile); i < count; i++) {
        const struct cell *cell = profile_cell_at(profile, i);
        if (cell->hidden ||
            !keys_can_join(matcher->keys, profile, profile_joined(profile, cell->kind)))
            continue;
        struct match *match = match_for(matcher, run, cell);
        part_add_cell(&match->parts[run], cell);
        if (match->session != session || cell->tally.sums.cost > match->cell->tally.sums.cost)
            match->cell = cell;
        match->session = session;
    }
    for (guint i = 0; i < matcher->matches->len; i++) {
        struct match *match = matcher->matches->pdata[i];
        if (match->session == session)
            describe(matcher, match, run);
    }
}

static GPtrArray *list_names(const struct matcher *matcher, const struct key *key)
{
    GPtrArray *names = g_ptr_array_new_with_free_func((GDestroyNotify)g_hash_table_unref);
    for (size_t run = 0; run < matcher->count; run++) {
        GHashTable *set = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
        g_ptr_array_add(names, set);
        const struct profile *profile = matcher->runs[run].profile;
        for (uint32_t i = 0, count = profile_cell_count(profile); i < count; i++) {
            const struct cell *cell = profile_cell_at(profile, i);
            if (!cell->hidden)
                g_hash_table_add(set, describe_plain(key, &matcher->runs[run], cell, NULL));
        }
    }
    return names;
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
            if (match->session != matcher->runs[run].session)
                continue;
            g_autofree char *labels = g_strjoinv("\n", match->labels);
            char *whole = g_strconcat(labels, precision_suffix(match->precision), NULL);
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

GPtrArray *matches_create(const struct diff_input *runs, size_t count)
{
    g_autoptr(GStringChunk) strings = g_string_chunk_new(1 << 16);
    g_autoptr(GHashTable) by_name = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    struct matcher matcher = {runs, count, &runs[0].session->request->keys, .by_name = by_name,
                              .matches = g_ptr_array_new_with_free_func(match_destroy)};
    for (size_t run = 0; keys_read_accesses(matcher.keys) && run < count; run++)
        cells_expect_accesses(runs[run].session->catalog.resolver, runs[run].profile);
    for (unsigned k = 0; k < matcher.keys->count; k++) {
        const struct key *key = matcher.keys->list[k];
        if (key->in_function || key->reads_lines)
            matcher.identities[k] = identities_create(runs, count, key, false, strings);
        if (g_str_equal(key->name, "line") || key_is_own_line(key))
            shift_lines(runs, count, matcher.identities[k]);
        if (g_str_equal(key->name, "line") && !matcher.inlined) {
            matcher.inlined = identities_create(runs, count, key, true, strings);
            shift_lines(runs, count, matcher.inlined);
        }
        if (g_str_equal(key->name, "object") || g_str_equal(key->name, "member")) {
            matcher.names[k] = list_names(&matcher, key);
            matcher.moves[k] = heap_sites_pair(runs, matcher.names[k]);
        }
    }
    for (size_t run = 0; run < count; run++)
        add_run(&matcher, run);
    set_labels_apart(&matcher);
    g_clear_pointer(&matcher.inlined, g_ptr_array_unref);
    for (unsigned k = 0; k < matcher.keys->count; k++) {
        g_clear_pointer(&matcher.identities[k], g_ptr_array_unref);
        g_clear_pointer(&matcher.moves[k], g_ptr_array_unref);
        g_clear_pointer(&matcher.names[k], g_ptr_array_unref);
    }
    return matcher.matches;
}
