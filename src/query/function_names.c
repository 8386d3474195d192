#include "query/function_names.h"

#include "base/glob.h"
#include "base/names.h"
#include "base/order.h"
#include "base/text.h"
#include "query/code_keys.h"
#include "query/line_labels.h"

#include <inttypes.h>
#include <string.h>

#define SUGGESTIONS_MAX 3
#define COMPARED_MAX 64 // Characters of a name that count towards its distance from another.

// Whether it matches the name whole, or cut short before a parameter list or a suffix.
static bool matches_stem(const char *pattern, const char *name)
{
    for (const char *end = name; *end && (end = strpbrk(end + 1, "(."));) {
        g_autofree char *stem = g_strndup(name, (size_t)(end - name));
        if (glob_matches(pattern, stem))
            return true;
    }
    return glob_matches(pattern, name);
}

static char *bare_name(const char *name)
{
    g_autofree char *with_suffix = name_without_arguments(name);
    return name_without_suffix(with_suffix);
}

// What follows the first scope, return type or Go package. NULL if there is none.
static const char *after_scope(const char *name)
{
    for (const char *at = name; *at && !g_str_has_prefix(at, "operator "); at++) {
        if (at[0] == ':' && at[1] == ':')
            return at + 2;
        if ((*at == ' ' || *at == '.') && (g_ascii_isalpha(at[1]) || at[1] == '_'))
            return at + 1;
    }
    return NULL;
}

bool function_name_matches(const char *pattern, const char *name)
{
    if (matches_stem(pattern, name))
        return true;
    if (!strpbrk(name, ":<. "))
        return false;
    g_autofree char *bare = bare_name(name);
    for (const char *rest = bare; rest; rest = after_scope(rest)) {
        if (glob_matches(pattern, rest))
            return true;
    }
    return name_is_folded_to(name, pattern);
}

// A label's " in g:7", which is the outermost frame, or its " via h:9", which is any other.
struct call {
    bool is_outermost;
    char *function;
    uint64_t line;
};

// A pattern may be a row's label. In "f:12 (list.h:40) in g:7 (likely) on job.id", all from
// "(likely)" on is only a remark.
struct pattern {
    char *text;
    char *function;       // Of a label, and otherwise NULL.
    const char *place;    // Of a label: ":12" and what follows, or "+0x1c", or "".
    GArray *calls;        // Of struct call.
    GHashTable *verdicts; // From the address of a name in the resolver to an enum verdict.
};

enum verdict {
    NOT_ASKED,
    NOWHERE,
    AT_PLACE,
    EVERYWHERE,
};

struct function_matcher {
    struct resolver *resolver;
    unsigned count;
    struct pattern patterns[];
};

static void call_clear(void *call)
{
    g_free(((struct call *)call)->function);
}

static GArray *calls_parse(const char *place)
{
    GArray *calls = g_array_new(false, false, sizeof(struct call));
    g_array_set_clear_func(calls, call_clear);
    g_autoptr(GRegex) regex = g_regex_new(" (in|via) (.+?):([0-9]+)(?= |$)", G_REGEX_RAW, 0, NULL);
    g_autoptr(GMatchInfo) match = NULL;
    for (g_regex_match(regex, place, 0, &match); g_match_info_matches(match);
         g_match_info_next(match, NULL)) {
        g_auto(GStrv) parts = g_match_info_fetch_all(match);
        const struct call call = {g_str_equal(parts[1], "in"), g_strdup(parts[2]),
                                  g_ascii_strtoull(parts[3], NULL, 10)};
        g_array_append_val(calls, call);
    }
    return calls;
}

static struct pattern pattern_parse(const char *text)
{
    struct pattern pattern = {g_strdup(text), .verdicts = g_hash_table_new(NULL, NULL)};
    for (const char *at = pattern.text; *at && !pattern.function; at++) {
        const bool remark =
            g_str_has_prefix(at, " on ") ||
            (g_str_has_prefix(at, " (") && !g_str_has_prefix(at, " (anonymous") && at[2] != '*');
        if (remark || (*at == ':' && g_ascii_isdigit(at[1])) || g_str_has_prefix(at, "+0x")) {
            pattern.function = g_strndup(text, (size_t)(at - pattern.text));
            pattern.place = remark ? "" : at;
        }
    }
    pattern.calls = calls_parse(pattern.place ?: "");
    return pattern;
}

struct function_matcher *function_matcher_create(char *const *patterns, struct resolver *resolver)
{
    const unsigned count = patterns ? g_strv_length(UNCONST(patterns)) : 0;
    struct function_matcher *matcher =
        g_malloc(sizeof *matcher + count * sizeof *matcher->patterns);
    matcher->resolver = resolver;
    matcher->count = count;
    for (unsigned i = 0; i < count; i++)
        matcher->patterns[i] = pattern_parse(patterns[i]);
    return matcher;
}

void function_matcher_destroy(struct function_matcher *matcher)
{
    for (unsigned i = 0; i < matcher->count; i++) {
        g_free(matcher->patterns[i].text);
        g_free(matcher->patterns[i].function);
        g_array_unref(matcher->patterns[i].calls);
        g_hash_table_unref(matcher->patterns[i].verdicts);
    }
    g_free(matcher);
}

static bool has_call(const struct call *call, const struct function *function,
                     const struct location *location)
{
    const uint32_t end = call->is_outermost ? 1 : location->depth;
    for (uint32_t i = !call->is_outermost; i < end; i++) {
        if (location->frames[i].line != call->line)
            continue;
        g_autofree char *name =
            i ? line_label_frame_name(&location->frames[i]) : key_describe_function(function);
        if (function_name_matches(call->function, name))
            return true;
    }
    return false;
}

// `depth` is the frame that the label's function is.
static bool is_at_place(const struct pattern *pattern, struct resolver *resolver, struct site site,
                        uint32_t depth)
{
    const char *place = pattern->place;
    if (*place == '+')
        return site.offset - resolver_function(resolver, site)->offset ==
               g_ascii_strtoull(place + 1, NULL, 16);
    const struct location *location = *place ? resolver_location(resolver, site) : NULL;
    if (!location)
        return !*place;
    char *rest;
    if (location->frames[depth].line != g_ascii_strtoull(place + 1, &rest, 10))
        return false;
    for (guint i = 0; i < pattern->calls->len; i++) {
        const struct call *call = &g_array_index(pattern->calls, struct call, i);
        if ((call->is_outermost && !depth) ||
            !has_call(call, resolver_function(resolver, site), location))
            return false;
    }
    const struct frame *inner = innermost_frame(location);
    g_autofree char *file = g_path_get_basename(inner->file),
                    *inlined = g_strdup_printf(" (%s:%u)", file, inner->line);
    const bool names_file = g_str_has_prefix(rest, " (") && rest[strcspn(rest, ":)")] == ':';
    return !names_file || g_str_has_prefix(rest, inlined);
}

static enum verdict verdict_on(const struct pattern *pattern, const char *name)
{
    if (function_name_matches(pattern->text, name))
        return EVERYWHERE;
    return pattern->function && function_name_matches(pattern->function, name) ? AT_PLACE : NOWHERE;
}

static bool frame_matches(struct pattern *pattern, const char *name, struct resolver *resolver,
                          struct site site, uint32_t depth)
{
    unsigned verdict = GPOINTER_TO_UINT(g_hash_table_lookup(pattern->verdicts, name));
    if (verdict == NOT_ASKED) {
        verdict = verdict_on(pattern, name);
        g_hash_table_insert(pattern->verdicts, UNCONST(name), GUINT_TO_POINTER(verdict));
    }
    return verdict == EVERYWHERE ||
           (verdict == AT_PLACE && pattern->place && is_at_place(pattern, resolver, site, depth));
}

// Code with no name goes by what a report calls it.
static bool nameless_matches(const char *pattern, const struct function *function, struct site site)
{
    g_autofree char *start = key_describe_function(function),
                    *place = g_strdup_printf("%s+0x%" PRIx64, site.image->name, site.offset),
                    *all = g_strconcat(site.image->name, NO_NAMES, NULL),
                    *unmarked = g_strndup(pattern, strcspn(pattern, " "));
    return g_str_equal(pattern, start) || g_str_equal(unmarked, start) ||
           g_str_equal(unmarked, place) || g_str_has_prefix(pattern, all);
}

bool function_matcher_matches(struct function_matcher *matcher, struct site site, bool inlined)
{
    struct resolver *resolver = matcher->resolver;
    const struct function *function = resolver_function(resolver, site);
    const struct location *location = inlined ? resolver_location(resolver, site) : NULL;
    for (unsigned k = 0; k < matcher->count; k++) {
        struct pattern *pattern = &matcher->patterns[k];
        if (function->name ? frame_matches(pattern, function->name, resolver, site, 0)
                           : nameless_matches(pattern->text, function, site))
            return true;
        for (uint32_t i = 1; location && i < location->depth; i++) {
            const char *name = location->frames[i].function;
            if (name && frame_matches(pattern, name, resolver, site, i))
                return true;
        }
    }
    return false;
}

bool function_has_samples(const char *pattern, struct resolver *resolver, const struct cells *cells,
                          bool inlined)
{
    g_autoptr(function_matcher_t) matcher =
        function_matcher_create((char *[]){UNCONST(pattern), NULL}, resolver);
    FOR_EACH_CELL (cell, cells) {
        if (function_matcher_matches(matcher, cell->site, inlined))
            return true;
    }
    return false;
}

// In lower case, and without scopes or arguments.
static char *method_of(const char *name)
{
    g_autofree char *bare = bare_name(name);
    const char *method = bare;
    for (const char *rest; (rest = after_scope(method));)
        method = rest;
    return g_ascii_strdown(method, (gssize)MIN(strlen(method), COMPARED_MAX));
}

struct suggestion {
    size_t distance;
    const char *name;
};

static int compare_suggestions(const void *left, const void *right)
{
    const struct suggestion *a = left, *b = right;
    return ORDER(a->distance, b->distance) ?: strcmp(a->name, b->name);
}

char *function_name_suggest(const char *pattern, struct resolver *resolver,
                            const struct cells *cells, struct callchains *chains)
{
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    g_autoptr(GArray) near = g_array_new(false, false, sizeof(struct suggestion));
    g_autofree char *wanted = method_of(pattern);
    const uint32_t sampled = cells_count(cells), calls = chains ? callchains_count(chains) - 1 : 0;
    for (uint32_t i = 0; i < sampled + calls; i++) {
        const struct function *function =
            resolver_function(resolver, i < sampled ? cells_at(cells, i)->site
                                                    : callchains_site(chains, i - sampled + 1));
        if (!g_hash_table_add(seen, UNCONST(function)))
            continue;
        g_autofree char *label = key_describe_function(function);
        g_autofree char *method = method_of(label);
        const struct suggestion each = {text_edit_distance(wanted, method), function->name};
        if (function->name && (each.distance <= 1 + strlen(wanted) / 4 ||
                               (strlen(wanted) > 2 && strstr(method, wanted))))
            g_array_append_val(near, each);
    }
    g_array_sort(near, compare_suggestions);
    GString *sentence = g_string_new(NULL);
    g_string_printf(sentence, "No function named %s has samples.", pattern);
    g_autoptr(GHashTable) listed = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    for (guint i = 0; i < near->len && g_hash_table_size(listed) < SUGGESTIONS_MAX; i++) {
        char *name = name_fold(g_array_index(near, struct suggestion, i).name);
        if (g_hash_table_add(listed, name))
            g_string_append_printf(sentence, "%s %s", i ? "," : " Did you mean", name);
    }
    return g_string_free(g_string_append(sentence, near->len ? "?" : ""), false);
}
