#include "symbolize/folded_functions.h"

#include <string.h>

// The debug information may lack what the symbol has around the name: the scope and parameters of a
// static C++ function, or a suffix such as ".isra.0".
static bool is_described_as(const char *symbol, const char *described)
{
    const char *at = described ? strstr(symbol, described) : NULL;
    return at && (at == symbol || at[-1] == ':' || at[-1] == ' ') &&
           strchr("(.", at[strlen(described)]);
}

char *folded_function_name(const struct image_symbols *symbols, struct dwarf_helpers *helpers,
                           struct result_pool *pool, uint64_t start, char *name)
{
    const struct location *location = NULL;
    struct dwarf_query query = {symbols->dwarf, QUERY_LOCATION, .result = &location};
    if (!name || symbols->image->kernel || !symbols->dwarf || !symbols->functions ||
        !origin_address(&symbols->origin, start, &query.address))
        return name;
    size_t count;
    const struct symbol *aliases = symbols_aliases(symbols->functions, query.address, &count);
    bool asked = false;
    for (size_t i = 0; i < count; i++) {
        // Weak and versioned names are aliases that the programmer made, except in C++.
        const struct symbol *alias = &aliases[i];
        if (strchr(alias->name, '@') ||
            (alias->binding == BINDING_WEAK && !g_str_has_prefix(alias->name, "_Z")))
            continue;
        g_autofree char *other = symbol_readable_name(alias->name);
        if (strspn(other, "_") > strspn(name, "_") || g_str_equal(other, name))
            continue;
        if (!asked) {
            g_autoptr(GArray) queries = g_array_new(false, false, sizeof query);
            dwarf_helpers_ask(helpers, g_array_append_val(queries, query), pool);
            asked = true;
        }
        if (location && is_described_as(other, location->frames[0].function)) {
            g_free(name);
            return g_steal_pointer(&other);
        }
    }
    return name;
}
