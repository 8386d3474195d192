#include "query/function_names.h"

#include "base/names.h"
#include "base/order.h"
#include "query/code_keys.h"

#include <string.h>

#define SUGGESTIONS_MAX 3
#define COMPARED_MAX 64 // Characters of a name that count towards its distance from another.

static bool matches(char *const *patterns, const char *name)
{
    for (; *patterns; patterns++) {
        if (g_pattern_match_simple(*patterns, name))
            return true;
    }
    return false;
}

// The same, or cut short before a parameter list or a suffix.
static bool matches_stem(char *const *patterns, const char *name)
{
    for (const char *end = name; *end && (end = strpbrk(end + 1, "(."));) {
        g_autofree char *stem = g_strndup(name, (size_t)(end - name));
        if (matches(patterns, stem))
            return true;
    }
    return matches(patterns, name);
}

// Cuts off what a compiler adds to the name of a function's copy or part.
static void cut_suffix(char *name)
{
    static const char *const suffixes[] = {" [clone ", ".cold",     ".part.",     ".isra.",
                                           ".llvm.",   ".lto_priv", ".constprop."};
    for (size_t i = 0; i < G_N_ELEMENTS(suffixes); i++) {
        char *suffix = strstr(name, suffixes[i]);
        if (suffix)
            *suffix = '\0';
    }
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

// An ellipsis stands for any arguments, and the parameters may be left out.
static bool matches_folded(const char *pattern, const char *name)
{
    if (!strstr(pattern, "…") && !strstr(pattern, "..."))
        return false;
    g_autofree char *bare_pattern = name_without_arguments(pattern),
                    *bare_name = name_without_arguments(name);
    g_autoptr(GString) glob = g_string_new(pattern);
    g_string_replace(glob, "…", "*", 0);
    g_string_replace(glob, "...", "*", 0);
    return g_pattern_match_simple(bare_pattern, bare_name) &&
           g_pattern_match_simple(g_string_append_c(glob, '*')->str, name);
}

bool function_name_matches(char *const *patterns, const char *name)
{
    if (matches_stem(patterns, name))
        return true;
    if (!strpbrk(name, ":<. "))
        return false;
    g_autofree char *bare = name_without_arguments(name);
    cut_suffix(bare);
    for (const char *rest = bare; rest; rest = after_scope(rest)) {
        if (matches(patterns, rest))
            return true;
    }
    for (; *patterns; patterns++) {
        if (matches_folded(*patterns, name))
            return true;
    }
    return false;
}

// In lower case, and without scopes or arguments.
static char *method_of(const char *name)
{
    g_autofree char *bare = name_without_arguments(name);
    cut_suffix(bare);
    const char *method = bare;
    for (const char *rest = bare; rest; rest = after_scope(rest))
        method = rest;
    return g_ascii_strdown(method, (gssize)MIN(strlen(method), COMPARED_MAX));
}

// Levenshtein's: how many characters must be added, removed or changed.
static size_t edit_distance(const char *a, const char *b)
{
    size_t row[COMPARED_MAX + 1];
    const size_t length = strlen(b);
    for (size_t k = 0; k <= length; k++)
        row[k] = k;
    for (; *a; a++) {
        size_t diagonal = row[0]++;
        for (size_t k = 1; k <= length; k++) {
            const size_t changed = diagonal + (*a != b[k - 1]);
            diagonal = row[k];
            row[k] = MIN(changed, MIN(row[k], row[k - 1]) + 1);
        }
    }
    return row[length];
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
        if (function_name_matches((char *[]){UNCONST(pattern), NULL}, label))
            return NULL;
        g_autofree char *method = method_of(label);
        const struct suggestion each = {edit_distance(wanted, method), function->name};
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
