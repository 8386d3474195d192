#include "symbolize/dwarf/scopes.h"

#include "base/order.h"
#include "symbolize/dwarf/lists.h"

#define NESTING_MAX 256

struct call_range {
    struct address_range range;
    const struct inlined_call *call;
};

struct function_range {
    struct address_range range; // First, for order_u64().
    uint64_t entry;
    GArray *calls; // Of struct call_range. NULL until it is needed.
};

// Nearly all functions stand at the top of a unit, or in a namespace. The rest are found by a walk
// through every entry, which takes several times as long.
enum search {
    SEARCH_NONE,
    SEARCH_TOP,
    SEARCH_ALL,
};

struct scopes {
    struct dwarf_file *file;
    uint64_t unit_offset, base;
    enum search search;
    GArray *functions; // By address.
    GArray *scratch;
};

static void function_clear(void *function)
{
    g_clear_pointer(&((struct function_range *)function)->calls, g_array_unref);
}

struct scopes *scopes_create(struct dwarf_file *file, uint64_t unit_offset, uint64_t base)
{
    struct scopes *scopes = g_new(struct scopes, 1);
    *scopes = (struct scopes){
        .file = file,
        .unit_offset = unit_offset,
        .base = base,
        .functions = g_array_new(false, false, sizeof(struct function_range)),
        .scratch = g_array_new(false, false, sizeof(struct address_range)),
    };
    g_array_set_clear_func(scopes->functions, function_clear);
    return scopes;
}

static void add_function(struct scopes *scopes, Dwarf_Die entry)
{
    lists_read_ranges(scopes->file, entry, scopes->base, scopes->scratch);
    for (guint i = 0; i < scopes->scratch->len; i++) {
        const struct function_range function = {
            g_array_index(scopes->scratch, struct address_range, i),
            dwarf_file_offset(scopes->file, entry), NULL};
        g_array_append_val(scopes->functions, function);
    }
}

static bool add_skimmed_functions(struct scopes *scopes)
{
    struct dwarf_file *file = scopes->file;
    const GArray *offsets = skim_find(file->skim, SKIM_FUNCTIONS);
    if (!offsets)
        return false;
    for (guint i = 0; i < offsets->len; i++) {
        g_autoptr(dwarf_entry_t) entry =
            dwarf_file_entry_at(file, file->start + g_array_index(offsets, uint32_t, i));
        if (entry)
            add_function(scopes, entry);
    }
    return true;
}

static void add_functions(struct scopes *scopes, Dwarf_Die parent, unsigned nesting)
{
    struct dwarf_file *file = scopes->file;
    if (nesting == NESTING_MAX)
        return;
    FOR_EACH_CHILD (entry, file, parent) {
        const unsigned tag = dwarf_file_tag(file, entry);
        if (tag == DW_TAG_subprogram)
            add_function(scopes, entry);
        if (scopes->search == SEARCH_ALL || tag == DW_TAG_namespace || tag == DW_TAG_module)
            add_functions(scopes, entry, nesting + 1);
    }
}

static int compare_with_address(const void *address, const void *function)
{
    const struct address_range *range = &((const struct function_range *)function)->range;
    return *(const uint64_t *)address < range->low ? -1 : *(const uint64_t *)address >= range->high;
}

static struct function_range *find_function(struct scopes *scopes, uint64_t address)
{
    for (GArray *functions = scopes->functions;;) {
        struct function_range *function = functions->len
                                              ? bsearch(&address, functions->data, functions->len,
                                                        sizeof *function, compare_with_address)
                                              : NULL;
        if (function || scopes->search == SEARCH_ALL)
            return function;
        scopes->search++;
        g_array_set_size(functions, 0);
        g_autoptr(dwarf_entry_t) unit = dwarf_file_entry_at(scopes->file, scopes->unit_offset);
        if (scopes->search == SEARCH_TOP && add_skimmed_functions(scopes))
            scopes->search = SEARCH_ALL;
        else if (unit)
            add_functions(scopes, unit, 0);
        g_array_sort(functions, order_u64);
    }
}

static const struct inlined_call *add_call(struct scopes *scopes, Dwarf_Die entry,
                                           const struct inlined_call *outer, GArray *ranges)
{
    struct dwarf_file *file = scopes->file;
    struct inlined_call *call = g_new(struct inlined_call, 1);
    *call = (struct inlined_call){
        .outer = outer,
        .depth = outer->depth + 1,
        .file = (uint32_t)dwarf_file_number(file, entry, DW_AT_call_file),
        .line = (uint32_t)dwarf_file_number(file, entry, DW_AT_call_line),
    };
    call->origin = dwarf_file_reference(file, entry, DW_AT_abstract_origin, &call->origin_shared);
    lists_read_ranges(file, entry, scopes->base, scopes->scratch);
    for (guint i = 0; i < scopes->scratch->len; i++) {
        const struct call_range range = {g_array_index(scopes->scratch, struct address_range, i),
                                         call};
        g_array_append_val(ranges, range);
    }
    return call;
}

static void add_calls(struct scopes *scopes, Dwarf_Die parent, const struct inlined_call *outer,
                      GArray *ranges, unsigned nesting)
{
    struct dwarf_file *file = scopes->file;
    if (nesting == NESTING_MAX)
        return;
    FOR_EACH_CHILD (entry, file, parent) {
        const unsigned tag = dwarf_file_tag(file, entry);
        if (tag == DW_TAG_inlined_subroutine)
            add_calls(scopes, entry, add_call(scopes, entry, outer, ranges), ranges, nesting + 1);
        else if (tag == DW_TAG_lexical_block || tag == DW_TAG_try_block ||
                 tag == DW_TAG_catch_block)
            add_calls(scopes, entry, outer, ranges, nesting + 1);
    }
}

uint64_t scopes_function(struct scopes *scopes, uint64_t address)
{
    const struct function_range *function = find_function(scopes, address);
    return function ? function->entry : 0;
}

const struct inlined_call *scopes_find(struct scopes *scopes, uint64_t address)
{
    struct function_range *function = find_function(scopes, address);
    if (!function)
        return NULL;
    if (!function->calls) {
        function->calls = g_array_new(false, false, sizeof(struct call_range));
        g_autoptr(dwarf_entry_t) entry = dwarf_file_entry_at(scopes->file, function->entry);
        const struct call_range outermost = {
            function->range,
            g_memdup2(&(struct inlined_call){.origin = function->entry}, sizeof *outermost.call)};
        g_array_append_val(function->calls, outermost);
        if (entry)
            add_calls(scopes, entry, outermost.call, function->calls, 0);
    }
    // An inlined call is listed after the calls around it, so the last that holds the address is
    // innermost.
    for (guint i = function->calls->len; i-- > 0;) {
        const struct call_range *each = &g_array_index(function->calls, struct call_range, i);
        if (each->range.low <= address && address < each->range.high)
            return each->call;
    }
    return NULL;
}
