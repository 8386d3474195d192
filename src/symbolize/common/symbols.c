#include "symbolize/common/symbols.h"

#include "base/order.h"

#include <setjmp.h>
#include <stdlib.h>
#include <string.h>

#ifdef HAVE_LIBIBERTY_DEMANGLE_H
#include <libiberty/demangle.h>
#else
#include <demangle.h>
#endif

#define NO_OUTER UINT32_MAX
#define DIGIT_BITS 11 // Of the radix sort.
#define DIGITS (1U << DIGIT_BITS)

// A name can refer back to its own parts, and so grow without bound as it is demangled.
#define DEMANGLED_SIZE_MAX 65536

struct symbols {
    GArray *list;
    GStringChunk *strings;
    GArray *aliases; // By address.
};

struct symbols *symbols_create(void)
{
    struct symbols *symbols = g_new(struct symbols, 1);
    *symbols =
        (struct symbols){g_array_new(false, false, sizeof(struct symbol)), g_string_chunk_new(4096),
                         g_array_new(false, false, sizeof(struct symbol))};
    return symbols;
}

void symbols_destroy(struct symbols *symbols)
{
    g_array_unref(symbols->list);
    g_array_unref(symbols->aliases);
    g_string_chunk_free(symbols->strings);
    g_free(symbols);
}

void symbols_add(struct symbols *symbols, const struct symbol *symbol)
{
    if (symbol->start < symbol->end)
        g_array_append_vals(symbols->list, symbol, 1);
}

void symbols_add_sized(struct symbols *symbols, uint64_t start, uint64_t size, const char *name,
                       enum binding binding)
{
    symbols_add(symbols,
                &(struct symbol){start, start + size, name, .binding = binding, .sized = true});
}

char *symbols_keep_text(struct symbols *symbols, const char *text, size_t size)
{
    return g_string_chunk_insert_len(symbols->strings, text, (gssize)size);
}

// A public name comes first, and then the longest.
static int compare_names(const struct symbol *a, const struct symbol *b)
{
    const char *first = a->name ?: "", *second = b->name ?: "";
    return ORDER(b->binding, a->binding)
               ?: ORDER(strspn(first, "_"), strspn(second, "_"))
               ?: ORDER(strcspn(second, "@"), strcspn(first, "@")) ?: strcmp(first, second);
}

// Puts first the alias that perf shows. Of those without a size, as all in kallsyms are, that is
// the one listed last: perf ends each where the next begins, and then drops those that came out
// empty.
static int compare_aliases(const void *left, const void *right, void *symbols)
{
    const uint32_t i = *(const uint32_t *)left, k = *(const uint32_t *)right;
    const struct symbol *list = symbols, *a = &list[i], *b = &list[k];
    if (a->sized || b->sized)
        return ORDER(b->sized, a->sized) ?: compare_names(a, b) ?: ORDER(i, k);
    return ORDER(a->binding == BINDING_NONE, b->binding == BINDING_NONE) ?: ORDER(k, i);
}

// The indexes of the symbols, by start. A radix sort takes a fraction of the time of qsort().
static uint32_t *order_by_start(const struct symbol *list, uint32_t count)
{
    g_autofree uint64_t *starts = g_new(uint64_t, count);
    uint32_t *order = g_new(uint32_t, count), *spare = g_new(uint32_t, count);
    uint64_t varying = 0;
    for (uint32_t i = 0; i < count; i++) {
        order[i] = i;
        starts[i] = list[i].start;
        varying |= starts[i] ^ starts[0];
    }
    for (unsigned shift = 0; shift < 64; shift += DIGIT_BITS) {
        if ((varying >> shift) % DIGITS == 0)
            continue;
        uint32_t next[DIGITS + 1] = {0};
        for (uint32_t i = 0; i < count; i++)
            next[(starts[i] >> shift) % DIGITS + 1]++;
        for (unsigned digit = 1; digit < DIGITS; digit++)
            next[digit] += next[digit - 1];
        for (uint32_t i = 0; i < count; i++)
            spare[next[(starts[order[i]] >> shift) % DIGITS]++] = order[i];
        uint32_t *const sorted = spare;
        spare = order;
        order = sorted;
    }
    g_free(spare);
    return order;
}

static void sort_list(struct symbol *list, uint32_t count)
{
    g_autofree uint32_t *order = order_by_start(list, count);
    for (uint32_t first = 0, end; first < count; first = end) {
        for (end = first + 1; end < count && list[order[end]].start == list[order[first]].start;)
            end++;
        if (end - first > 1)
            qsort_r(order + first, end - first, sizeof *order, compare_aliases, list);
    }
    // Move the symbols along each cycle of the permutation, so that no second list is needed.
    for (uint32_t first = 0; first < count; first++) {
        const struct symbol displaced = list[first];
        for (uint32_t to = first, from; (from = order[to]) != to; to = from) {
            list[to] = from == first ? displaced : list[from];
            order[to] = to;
        }
    }
}

static uint32_t holder_of(const struct symbol *list, uint32_t index, uint64_t address)
{
    while (index != NO_OUTER && list[index].end <= address)
        index = list[index].outer;
    return index;
}

void symbols_sort(struct symbols *symbols)
{
    struct symbol *list = (struct symbol *)(void *)symbols->list->data;
    sort_list(list, symbols->list->len);
    uint32_t kept = 0;
    for (guint i = 0; i < symbols->list->len; i++) {
        struct symbol symbol = list[i];
        struct symbol *last = kept ? &list[kept - 1] : NULL;
        if (last && last->start == symbol.start) {
            if (symbol.sized && symbol.name && g_strcmp0(symbol.name, last->name) != 0)
                g_array_append_val(symbols->aliases, symbol);
            continue;
        }
        if (last && !last->sized)
            last->end = MIN(last->end, symbol.start);
        symbol.outer = holder_of(list, kept - 1, symbol.start);
        // A label within a function does not split it.
        if (symbol.binding != BINDING_NONE && (symbol.sized || symbol.outer == NO_OUTER))
            list[kept++] = symbol;
    }
    g_array_set_size(symbols->list, kept);
}

const struct symbol *symbols_list(const struct symbols *symbols, size_t *count)
{
    *count = symbols->list->len;
    return (const struct symbol *)(void *)symbols->list->data;
}

const struct symbol *symbols_find_run(const struct symbols *symbols, uint64_t address,
                                      uint64_t *run)
{
    size_t count;
    const struct symbol *list = symbols_list(symbols, &count);
    const size_t low = count_up_to(list, sizeof *list, count, address);
    const uint32_t index = holder_of(list, (uint32_t)low - 1, address);
    if (low < count)
        *run = MIN(*run, list[low].start - address);
    if (index == NO_OUTER)
        return NULL;
    *run = MIN(*run, list[index].end - address);
    return &list[index];
}

const struct symbol *symbols_find(const struct symbols *symbols, uint64_t address)
{
    return symbols_find_run(symbols, address, &(uint64_t){0});
}

const struct symbol *symbols_aliases(const struct symbols *symbols, uint64_t start, size_t *count)
{
    const struct symbol *all = (const void *)symbols->aliases->data;
    const size_t end = count_up_to(all, sizeof *all, symbols->aliases->len, start);
    for (*count = 0; *count < end && all[end - *count - 1].start == start;)
        ++*count;
    return *count ? all + end - *count : NULL;
}

struct demangling {
    GString *text;
    jmp_buf escape;
};

static void add_piece(const char *piece, size_t size, void *context)
{
    struct demangling *demangling = context;
    if (demangling->text->len + size > DEMANGLED_SIZE_MAX)
        longjmp(demangling->escape, 1);
    g_string_append_len(demangling->text, piece, (gssize)size);
}

// The callback forms allocate nothing, so it is safe to jump out of them.
static bool demangle(const char *name, GString *text)
{
    struct demangling demangling = {.text = text};
    if (setjmp(demangling.escape))
        return false;
    if (rust_demangle_callback(name, 0, add_piece, &demangling))
        return true;
    g_string_truncate(text, 0);
    return cplus_demangle_v3_callback(name, DMGL_PARAMS | DMGL_ANSI, add_piece, &demangling);
}

char *symbol_readable_name(const char *name)
{
    const bool stub = g_str_has_suffix(name, "@plt");
    g_autofree char *plain = g_strndup(name, *name ? strcspn(name + 1, "@") + 1 : 0);
    GString *text = g_string_new(NULL);
    if (!(g_str_has_prefix(plain, "_Z") || g_str_has_prefix(plain, "_R")) || !demangle(plain, text))
        g_string_assign(text, plain);
    return g_string_free(g_string_append(text, stub ? "@plt" : ""), false);
}
