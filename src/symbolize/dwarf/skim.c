#include "symbolize/dwarf/skim.h"

#include "symbolize/common/numbers.h"

#define ABBREVIATIONS_MAX 65536
#define VARYING_MAX 10
#define VARYING (-1)
#define NAME_BITS 128

// How to step over an entry: runs of bytes of known size, around attributes whose size varies.
struct abbreviation {
    uint8_t names[NAME_BITS / 8]; // A bit for each attribute. Several names share each bit.
    bool is_wanted[SKIM_KINDS];
    bool has_children;
    bool ends_with_sibling; // Its last 4 bytes are the offset of the next sibling.
    uint8_t varying, forms[VARYING_MAX];
    uint8_t runs[VARYING_MAX + 1];
};

struct skim {
    struct span unit;
    size_t root, count;
    GArray *found[SKIM_KINDS]; // NULL until they are needed.
    bool is_damaged;
    struct abbreviation table[]; // By code. Code 0 ends a list of children.
};

static int size_of_form(uint64_t form, uint8_t address_size)
{
    switch (form) {
    case DW_FORM_flag_present:
    case DW_FORM_implicit_const:
        return 0;
    case DW_FORM_data1:
    case DW_FORM_flag:
        return 1;
    case DW_FORM_data2:
        return 2;
    case DW_FORM_data4:
    case DW_FORM_ref4:
    case DW_FORM_ref_addr:
    case DW_FORM_strp:
    case DW_FORM_line_strp:
    case DW_FORM_sec_offset:
        return 4;
    case DW_FORM_data8:
    case DW_FORM_ref_sig8:
        return 8;
    case DW_FORM_data16:
        return 16;
    default:
        return form == DW_FORM_addr ? address_size : VARYING;
    }
}

static bool read_abbreviation(struct cursor *cursor, uint8_t address_size,
                              struct abbreviation *each)
{
    const uint64_t tag = take_leb128(cursor, false);
    *each = (struct abbreviation){.has_children = take_byte(cursor)};
    for (uint64_t name, form;
         name = take_leb128(cursor, false), (form = take_leb128(cursor, false));) {
        each->names[name % NAME_BITS / 8] |= (uint8_t)(1U << name % 8);
        each->is_wanted[SKIM_FUNCTIONS] |=
            tag == DW_TAG_subprogram && (name == DW_AT_high_pc || name == DW_AT_ranges);
        each->is_wanted[SKIM_VARIABLES] |=
            tag == DW_TAG_variable &&
            (name == DW_AT_declaration ||
             (name == DW_AT_location && (form == DW_FORM_exprloc || form == DW_FORM_block1)));
        each->ends_with_sibling = name == DW_AT_sibling && form == DW_FORM_ref4;
        if (form == DW_FORM_implicit_const)
            take_leb128(cursor, true);
        const int size = size_of_form(form, address_size);
        uint8_t *run = &each->runs[each->varying];
        if (size != VARYING && *run + size <= UINT8_MAX)
            *run = (uint8_t)(*run + size);
        else if (each->varying < VARYING_MAX &&
                 (form == DW_FORM_string || form == DW_FORM_exprloc || form == DW_FORM_block1 ||
                  form == DW_FORM_block2 || form == DW_FORM_sdata || form == DW_FORM_udata))
            each->forms[each->varying++] = (uint8_t)form;
        else
            return false;
    }
    return true;
}

struct skim *skim_create(struct span unit, struct span abbreviations)
{
    struct cursor header = span_cursor(unit, 0);
    const uint32_t length = cursor_u32(&header);
    const uint64_t version = take_number(&header, sizeof(uint16_t));
    if (length == LENGTH_IS_64_BIT ||
        (version != 4 && (version != 5 || take_byte(&header) != DW_UT_compile)))
        return NULL;
    uint8_t address_size = version == 5 ? take_byte(&header) : 0;
    struct cursor cursor = span_cursor(abbreviations, cursor_u32(&header));
    address_size = version == 5 ? address_size : take_byte(&header);
    g_autoptr(GArray) table = g_array_new(false, false, sizeof(struct abbreviation));
    struct abbreviation each = {0};
    g_array_append_val(table, each);
    for (uint64_t code; (code = take_leb128(&cursor, false)); g_array_append_val(table, each)) {
        // Compilers number them from 1 in order.
        if (code != table->len || code == ABBREVIATIONS_MAX ||
            !read_abbreviation(&cursor, address_size, &each))
            return NULL;
    }
    if (header.overrun || cursor.overrun)
        return NULL;
    struct skim *skim = g_malloc(sizeof *skim + table->len * sizeof each);
    *skim = (struct skim){unit, unit.size - cursor_left(&header), table->len};
    memcpy(skim->table, table->data, table->len * sizeof each);
    return skim;
}

void skim_destroy(struct skim *skim)
{
    for (unsigned kind = 0; kind < SKIM_KINDS; kind++)
        g_clear_pointer(&skim->found[kind], g_array_unref);
    g_free(skim);
}

// Steps over one entry, but not over its children. NULL if it is damaged.
__attribute__((always_inline)) static inline const struct abbreviation *
take_entry(const struct skim *skim, struct cursor *cursor)
{
    const uint64_t code = take_leb128(cursor, false);
    if (code >= skim->count)
        return NULL;
    const struct abbreviation *each = &skim->table[code];
    cursor_take(cursor, each->runs[0]);
    for (unsigned i = 0; i < each->varying; i++) {
        const uint8_t form = each->forms[i];
        if (form == DW_FORM_string)
            cursor_take(cursor, strnlen((const char *)cursor->next, cursor_left(cursor)) + 1);
        else if (form == DW_FORM_sdata || form == DW_FORM_udata)
            take_leb128(cursor, false);
        else
            cursor_take(cursor, form == DW_FORM_exprloc
                                    ? take_leb128(cursor, false)
                                    : take_number(cursor, form == DW_FORM_block1 ? 1 : 2));
        cursor_take(cursor, each->runs[i + 1]);
    }
    return cursor->overrun ? NULL : each;
}

const GArray *skim_find(struct skim *skim, enum skim_for wanted)
{
    if (skim && !skim->found[wanted]) {
        for (unsigned kind = 0; kind < SKIM_KINDS; kind++)
            skim->found[kind] = g_array_new(false, false, sizeof(uint32_t));
        struct cursor cursor = span_cursor(skim->unit, skim->root);
        while (cursor_left(&cursor) && !skim->is_damaged) {
            const uint32_t offset = (uint32_t)(cursor.next - skim->unit.bytes);
            const struct abbreviation *each = take_entry(skim, &cursor);
            skim->is_damaged = !each;
            for (unsigned kind = 0; each && kind < SKIM_KINDS; kind++) {
                if (each->is_wanted[kind])
                    g_array_append_vals(skim->found[kind], &(uint32_t){offset}, 1);
            }
        }
    }
    return skim && !skim->is_damaged ? skim->found[wanted] : NULL;
}

uint64_t skim_next(const struct skim *skim, uint64_t offset, bool child)
{
    struct cursor cursor = span_cursor(skim->unit, offset);
    int64_t depth = 0;
    do {
        const struct abbreviation *each = take_entry(skim, &cursor);
        if (!each)
            return SKIM_DAMAGED;
        if (child && !each->has_children)
            return 0;
        if (!child && each->ends_with_sibling) {
            uint32_t sibling;
            memcpy(&sibling, cursor.next - sizeof sibling, sizeof sibling);
            cursor_take(&cursor, sibling - (uint64_t)(cursor.next - skim->unit.bytes));
        } else {
            depth += each == skim->table ? -1 : each->has_children;
        }
    } while (!child && depth > 0);
    offset = skim->unit.size - cursor_left(&cursor);
    return !cursor_left(&cursor) ? SKIM_DAMAGED : *cursor.next ? offset : 0;
}

bool skim_lacks(const struct skim *skim, uint64_t code, unsigned name)
{
    return skim && code < skim->count &&
           !(skim->table[code].names[name % NAME_BITS / 8] >> name % 8 & 1);
}
