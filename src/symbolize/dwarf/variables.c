#include "symbolize/dwarf/variables.h"

#include "symbolize/dwarf/lists.h"
#include "symbolize/types/function_info.h"
#include "symbolize/types/member_path.h"

#define NESTING_MAX 256
#define PIECES_MAX (1 << 20)

// One piece of one variable over one range. Its type is read after the walk, with no entry open.
struct placed_piece {
    struct entry_ref variable;
    struct address_range range;
    struct piece piece;
};

struct walk {
    const struct entries *entries;
    struct entry_ref function;
    uint64_t unit_base;
    GArray *pieces, *locations;
    struct intern_table *callees;
};

static void add_pieces(const struct walk *walk, Dwarf_Die entry, const GArray *scope)
{
    lists_read_locations(walk->function.file, entry, walk->unit_base, walk->locations);
    for (guint i = 0; i < walk->locations->len; i++) {
        const struct location_range *each =
            &g_array_index(walk->locations, struct location_range, i);
        const bool throughout = each->range.high == UINT64_MAX;
        struct cursor expression = span_cursor(each->expression, 0);
        struct placed_piece placed = {entries_ref(walk->function, entry), each->range};
        while (locations_next_piece(&expression, &placed.piece)) {
            for (guint k = 0; placed.piece.understood && k < (throughout ? scope->len : 1) &&
                              walk->pieces->len < PIECES_MAX;
                 k++) {
                if (throughout)
                    placed.range = g_array_index(scope, struct address_range, k);
                g_array_append_val(walk->pieces, placed);
            }
        }
    }
}

static void add_call(const struct walk *walk, Dwarf_Die entry, bool is_standard)
{
    struct dwarf_file *file = walk->function.file;
    const uint64_t next =
        dwarf_file_address(file, entry, is_standard ? DW_AT_call_return_pc : DW_AT_low_pc);
    const uint64_t key = next ?: ~dwarf_file_address(file, entry, DW_AT_call_pc);
    *(struct entry_ref *)intern_table_at(walk->callees, &key) =
        entries_follow(walk->entries, walk->function, entry,
                       is_standard ? DW_AT_call_origin : DW_AT_abstract_origin);
}

static void walk_scope(const struct walk *walk, Dwarf_Die scope, unsigned nesting)
{
    struct dwarf_file *file = walk->function.file;
    g_autoptr(GArray) ranges = g_array_new(false, false, sizeof(struct address_range));
    lists_read_ranges(file, scope, walk->unit_base, ranges);
    FOR_EACH_CHILD (child, file, scope) {
        const unsigned tag = dwarf_file_tag(file, child);
        if (tag == DW_TAG_variable || tag == DW_TAG_formal_parameter)
            add_pieces(walk, child, ranges);
        else if (tag == DW_TAG_call_site || tag == DW_TAG_GNU_call_site)
            add_call(walk, child, tag == DW_TAG_call_site);
        else if ((tag == DW_TAG_lexical_block || tag == DW_TAG_inlined_subroutine ||
                  tag == DW_TAG_GNU_formal_parameter_pack) &&
                 nesting < NESTING_MAX)
            walk_scope(walk, child, nesting + 1);
    }
}

// PLACE_NONE for a frame base of another form.
static enum place read_frame_base(struct dwarf_file *file, Dwarf_Die function)
{
    const struct span base = dwarf_file_expression(file, function, DW_AT_frame_base);
    const unsigned operation = base.size == 1 ? *base.bytes : 0;
    return operation == DW_OP_call_frame_cfa          ? BASE_CALL_FRAME
           : operation - DW_OP_reg0 < PLACE_REGISTERS ? (enum place)(operation - DW_OP_reg0)
                                                      : PLACE_NONE;
}

// Neither `void *` nor the `this` of an empty class says what lies at an address.
static void add_seed(GArray *seeds, struct seed seed, const struct type *type)
{
    seed.type = type;
    if (type && type->kind != TYPE_VOID && !type_is_empty(type) &&
        (seed.base != BASE_CALL_FRAME || seed.kind != SEED_REGISTER))
        g_array_append_val(seeds, seed);
}

// `seed` has its range, base and name.
static void add_seeds(GArray *seeds, struct seed seed, const struct piece *piece,
                      const struct type *type)
{
    const bool whole = !piece->size && (type_is_record(type) || type->kind == TYPE_ARRAY);
    if (!piece->is_value && !piece->loads && whole) {
        seed.kind = SEED_OBJECT;
        seed.at = piece->before;
        add_seed(seeds, seed, type);
        if (seed.base == PLACE_SP)
            return;
    }
    const bool in_register = !piece->loads && (piece->is_value || whole);
    seed.kind = in_register ? SEED_REGISTER : SEED_WORD;
    seed.at = piece->before;
    seed.offset = -(in_register ? piece->before : piece->after);
    // Where the expression gives the variable's address, its parts point to the variable itself.
    if (!piece->is_value && (piece->loads || whole)) {
        add_seed(seeds, seed, piece->size ? NULL : type);
        return;
    }
    const struct type *pointee =
        (piece->size ?: type->size) == WORD ? member_pointee(type, piece->start) : NULL;
    if (in_register && seed.base == PLACE_SP && pointee && pointee->language == LANGUAGE_RUST &&
        type_is_record(pointee))
        seed =
            (struct seed){seed.low, seed.high, SEED_OBJECT, PLACE_SP, seed.in_body, true, seed.at};
    add_seed(seeds, seed, pointee);
}

void variables_read(const struct entries *entries, struct type_table *types,
                    struct entry_ref function, uint64_t unit_base, GArray *seeds,
                    struct intern_table *callees)
{
    g_autoptr(GArray) pieces = g_array_new(false, false, sizeof(struct placed_piece)),
                      locations = g_array_new(false, false, sizeof(struct location_range));
    Dwarf_Die entry = entries_open(entries, function);
    if (!entry)
        return;
    const enum place frame_base = read_frame_base(function.file, entry);
    walk_scope(&(struct walk){entries, function, unit_base, pieces, locations, callees}, entry, 0);
    dwarf_dealloc_die(entry);
    struct declared declared = {0};
    const struct type *type = &void_type;
    const struct placed_piece *all = (const void *)pieces->data;
    for (guint i = 0; i < pieces->len; i++) {
        if (!i || all[i].variable.offset != all[i - 1].variable.offset) {
            declared = entries_declared(entries, all[i].variable);
            type = type_table_read(types, declared.type);
        }
        const uint64_t base = all[i].piece.base;
        const struct seed seed = {
            all[i].range.low, all[i].range.high,
            .base = base == CALL_FRAME_BASE  ? BASE_CALL_FRAME
                    : base == FRAME_BASE     ? frame_base
                    : base < PLACE_REGISTERS ? (enum place)base
                                             : PLACE_NONE,
            .in_body = base == FRAME_BASE && frame_base == PLACE_SP,
            .name = type->of_library && type_is_of_rust_or_go(type) ? NULL : declared.name};
        if (seed.base != PLACE_NONE)
            add_seeds(seeds, seed, &all[i].piece, type);
    }
}
