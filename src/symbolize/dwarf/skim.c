#include "symbolize/dwarf/skim.h"

#include "symbolize/common/numbers.h"

#include <dwarf.h>

#define ABBREVIATIONS_MAX 1024
#define VARYING_MAX 6
#define VARYING (-1)

// How to step over an entry: runs of bytes of known size, around attributes whose size varies.
struct abbreviation {
    bool is_wanted;
    uint8_t varying, forms[VARYING_MAX];
    uint32_t runs[VARYING_MAX + 1];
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
    default:
        return form == DW_FORM_addr ? address_size : VARYING;
    }
}

// Compilers number abbreviations from 1 in order. Returns one more than the last, or 0.
static size_t read_abbreviations(struct cursor *cursor, uint8_t address_size, enum skim_for wanted,
                                 struct abbreviation *table)
{
    size_t count = 1;
    for (uint64_t code; (code = take_leb128(cursor, false)); count++) {
        if (code != count || count == ABBREVIATIONS_MAX)
            return 0;
        const uint64_t tag = take_leb128(cursor, false);
        take_byte(cursor); // Whether it has children.
        struct abbreviation *each = &table[count];
        *each = (struct abbreviation){0};
        for (uint64_t name, form;
             name = take_leb128(cursor, false), (form = take_leb128(cursor, false));) {
            each->is_wanted |=
                wanted == SKIM_FUNCTIONS
                    ? tag == DW_TAG_subprogram && (name == DW_AT_high_pc || name == DW_AT_ranges)
                    : tag == DW_TAG_variable &&
                          (name == DW_AT_declaration ||
                           (name == DW_AT_location && form == DW_FORM_exprloc));
            if (form == DW_FORM_implicit_const)
                take_leb128(cursor, true);
            const int size = size_of_form(form, address_size);
            if (size != VARYING)
                each->runs[each->varying] += (uint32_t)size;
            else if (each->varying < VARYING_MAX && form <= UINT8_MAX)
                each->forms[each->varying++] = (uint8_t)form;
            else
                return 0;
        }
    }
    return cursor->overrun ? 0 : count;
}

static void skip_varying(struct cursor *cursor, uint8_t form)
{
    if (form == DW_FORM_string)
        cursor_take(cursor, strnlen((const char *)cursor->next, cursor_left(cursor)) + 1);
    else if (form == DW_FORM_exprloc)
        cursor_take(cursor, take_leb128(cursor, false));
    else if (form == DW_FORM_sdata || form == DW_FORM_udata)
        take_leb128(cursor, false);
    else
        cursor_take(cursor, form == DW_FORM_block1 ? take_byte(cursor) : UINT64_MAX);
}

bool skim_unit(struct span unit, struct span abbreviations, enum skim_for wanted, GArray *offsets)
{
    struct cursor cursor = cursor_over(unit.bytes, unit.size);
    const uint32_t length = cursor_u32(&cursor);
    const uint64_t version = take_number(&cursor, sizeof(uint16_t));
    if (length == LENGTH_IS_64_BIT ||
        (version != 4 && (version != 5 || take_byte(&cursor) != DW_UT_compile)))
        return false;
    uint8_t address_size = version == 5 ? take_byte(&cursor) : 0;
    struct cursor definitions = cursor_over(abbreviations.bytes, abbreviations.size);
    cursor_take(&definitions, cursor_u32(&cursor));
    address_size = version == 5 ? address_size : take_byte(&cursor);
    struct abbreviation table[ABBREVIATIONS_MAX];
    table[0] = (struct abbreviation){0}; // Code 0 ends a list of children.
    const size_t count = read_abbreviations(&definitions, address_size, wanted, table);
    while (cursor_left(&cursor)) {
        const uint64_t offset = unit.size - cursor_left(&cursor),
                       code = take_leb128(&cursor, false);
        if (code >= count)
            return false;
        const struct abbreviation *each = &table[code];
        if (each->is_wanted)
            g_array_append_val(offsets, offset);
        cursor_take(&cursor, each->runs[0]);
        for (unsigned i = 0; i < each->varying; i++) {
            skip_varying(&cursor, each->forms[i]);
            cursor_take(&cursor, each->runs[i + 1]);
        }
    }
    return !cursor.overrun;
}
