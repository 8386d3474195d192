#include "symbolize/symbol_text.h"

#include "base/text.h"
#include "process/jit_history.h"

#include <inttypes.h>
#include <string.h>

#define BLANKS " \t\r"

// kallsyms has no sizes. The next symbol may be far away, as after the last of a module.
#define KERNEL_FUNCTION_SIZE_MAX (256 << 10)

// A copy that the table owns, and that is cut up in place.
static char *keep_text(struct symbols *symbols, GBytes *bytes)
{
    size_t size;
    const char *text = g_bytes_get_data(bytes, &size);
    return text_after_mark(symbols_keep_text(symbols, text ?: "", size));
}

static char *next_word(char **rest)
{
    if (!*rest)
        return NULL;
    *rest += strspn(*rest, BLANKS);
    return **rest ? strsep(rest, BLANKS) : NULL;
}

static bool next_hex(char **rest, uint64_t *number)
{
    const char *word = next_word(rest);
    char *end;
    if (word)
        *number = g_ascii_strtoull(word, &end, 16);
    return word && !*end;
}

static enum binding binding_of_type(char type)
{
    return type == 'T'                  ? BINDING_GLOBAL
           : type == 't'                ? BINDING_LOCAL
           : type == 'w' || type == 'W' ? BINDING_WEAK
                                        : BINDING_NONE;
}

static void add_kernel_symbol(struct kallsyms *kallsyms, char *line)
{
    struct symbol symbol = {0};
    const char *type = next_hex(&line, &symbol.start) ? next_word(&line) : NULL;
    symbol.name = next_word(&line);
    if (!type || !symbol.name)
        return;
    kallsyms->entries++;
    char *owner = next_word(&line);
    if (owner && owner[0] == '[') {
        owner[strcspn(owner, "]")] = '\0';
        symbol.owner = owner + 1;
    } else if (g_str_equal(symbol.name, "_text")) {
        kallsyms->text = symbol.start;
    } else if (g_str_equal(symbol.name, "_stext")) {
        kallsyms->stext = symbol.start;
    } else if (g_str_equal(symbol.name, "_etext")) {
        kallsyms->etext = symbol.start;
    }
    if (!symbol.start)
        return;
    kallsyms->hidden = false;
    symbol.binding = symbol.start == kallsyms->etext ? BINDING_NONE : binding_of_type(type[0]);
    symbol.end = symbol.start + MIN(KERNEL_FUNCTION_SIZE_MAX, UINT64_MAX - symbol.start);
    symbols_add(kallsyms->symbols, &symbol);
    // Those that begin with two underscores mostly mark the ends of sections.
    symbol.binding = strchr("bBdDrR", type[0]) && !g_str_has_prefix(symbol.name, "__") &&
                             !g_str_equal(symbol.name, "_end") &&
                             !g_str_equal(symbol.name, "_etext")
                         ? BINDING_LOCAL
                         : BINDING_NONE;
    if (!symbol.owner && !strchr("tTwW", type[0]))
        symbols_add(kallsyms->variables, &symbol);
}

struct kallsyms *kallsyms_parse(GBytes *text)
{
    struct kallsyms *kallsyms = g_new(struct kallsyms, 1);
    *kallsyms = (struct kallsyms){.symbols = symbols_create(),
                                  .variables = symbols_create(),
                                  .hidden = true,
                                  .starts = g_hash_table_new(g_str_hash, g_str_equal)};
    for (char *rest = keep_text(kallsyms->symbols, text); rest;)
        add_kernel_symbol(kallsyms, strsep(&rest, "\n"));
    symbols_sort(kallsyms->symbols);
    symbols_sort(kallsyms->variables);
    size_t count;
    const struct symbol *list = symbols_list(kallsyms->symbols, &count);
    while (count-- > 0) {
        if (list[count].owner)
            g_hash_table_insert(kallsyms->starts, UNCONST(list[count].owner),
                                UNCONST(&list[count].start));
    }
    return kallsyms;
}

void kallsyms_destroy(struct kallsyms *kallsyms)
{
    symbols_destroy(kallsyms->symbols);
    symbols_destroy(kallsyms->variables);
    g_hash_table_unref(kallsyms->starts);
    g_free(kallsyms);
}

// The second line is no function, and only ends the first.
static void print_kernel_symbol(GString *out, const struct symbol *symbol)
{
    g_string_append_printf(out, "%" PRIx64 " %c %s", symbol->start, "?WtT"[symbol->binding],
                           symbol -> name);
    if (symbol->owner)
        g_string_append_printf(out, " [%s]", symbol->owner);
    g_string_append_printf(out, "\n%" PRIx64 " ? end\n", symbol->end);
}

GBytes *kallsyms_excerpt(const struct kallsyms *kallsyms, const GArray *addresses)
{
    GString *out = g_string_new(NULL);
    const struct symbol *last = NULL, *last_variable = NULL;
    for (guint i = 0; i < addresses->len; i++) {
        const uint64_t address = g_array_index(addresses, uint64_t, i);
        const struct symbol *symbol = symbols_find(kallsyms->symbols, address),
                            *variable = symbols_find(kallsyms->variables, address);
        if (variable && variable != last_variable)
            g_string_append_printf(out, "%" PRIx64 " d %s\n%" PRIx64 " ? end\n", variable->start,
                                   variable->name, variable->end);
        last_variable = variable;
        if (!symbol || symbol == last)
            continue;
        if (symbol->owner && (!last || g_strcmp0(last->owner, symbol->owner) != 0)) {
            const uint64_t *start = g_hash_table_lookup(kallsyms->starts, symbol->owner);
            print_kernel_symbol(out, symbols_find(kallsyms->symbols, *start));
        }
        print_kernel_symbol(out, last = symbol);
    }
    g_string_append_printf(out, "%" PRIx64 " ? _text\n%" PRIx64 " ? _stext\n%" PRIx64 " ? _etext\n",
                           kallsyms->text, kallsyms->stext, kallsyms->etext);
    return g_string_free_to_bytes(out);
}

struct jit_codes *jit_map_read(GBytes *text)
{
    struct jit_codes *codes = jit_codes_create();
    const size_t size = g_bytes_get_size(text);
    char *copy = g_strndup(g_bytes_get_data(text, NULL) ?: "", size);
    g_ptr_array_add(codes->owned, g_bytes_new_take(copy, size + 1));
    for (char *rest = text_after_mark(copy); rest;) {
        char *line = strsep(&rest, "\n");
        struct jit_code code = {.position = rest ? (uint64_t)(rest - copy) : size};
        if (next_hex(&line, &code.address) && next_hex(&line, &code.size) && line &&
            *g_strstrip(line)) {
            code.name = line;
            jit_codes_add(codes, &code);
        }
    }
    return codes;
}

struct symbols *jit_map_parse(GBytes *text)
{
    g_autoptr(jit_codes_t) codes = jit_map_read(text);
    g_autoptr(jit_history_t) history = jit_history_create(codes->list);
    struct symbols *symbols = symbols_create();
    for (guint i = 0; i < codes->list->len; i++) {
        const struct jit_code *code = &g_array_index(codes->list, struct jit_code, i);
        if (jit_history_find(history, code->address, 0).index == i)
            symbols_add_sized(symbols, code->address, code->size,
                              symbols_keep_text(symbols, code->name, strlen(code->name)),
                              BINDING_GLOBAL);
    }
    symbols_sort(symbols);
    return symbols;
}
