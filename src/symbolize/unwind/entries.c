#include "symbolize/unwind/entries.h"

#include "symbolize/common/numbers.h"
#include "symbolize/unwind/rule.h"

#include <dwarf.h>

#define ENCODING_FORMAT 0x0f
#define ENCODING_BASE 0x70
#define AUGMENTATION_MAX 16
#define COMMON_ENTRY_MAX 1024 // It is read again for each FDE. Real ones have about 30 bytes.

uint64_t frame_take_address(const struct frame_section *section, struct cursor *cursor,
                            uint8_t encoding)
{
    const uint64_t here =
        section->address + ((uintptr_t)cursor->next - (uintptr_t)section->span.bytes);
    const uint64_t base = (encoding & ENCODING_BASE) == DW_EH_PE_pcrel ? here : 0;
    cursor->overrun |= (encoding & ENCODING_BASE) > DW_EH_PE_pcrel;
    switch (encoding & ENCODING_FORMAT) {
    case DW_EH_PE_absptr:
    case DW_EH_PE_udata8:
    case DW_EH_PE_sdata8:
        return base + cursor_u64(cursor);
    case DW_EH_PE_udata4:
        return base + cursor_u32(cursor);
    case DW_EH_PE_sdata4:
        return base + (uint64_t)(int32_t)cursor_u32(cursor);
    case DW_EH_PE_udata2:
        return base + take_number(cursor, 2);
    case DW_EH_PE_sdata2:
        return base + (uint64_t)(int16_t)take_number(cursor, 2);
    case DW_EH_PE_uleb128:
        return base + take_leb128(cursor, false);
    case DW_EH_PE_sleb128:
        return base + take_leb128(cursor, true);
    default:
        cursor->overrun = true;
        return 0;
    }
}

static struct cursor take_block(struct cursor *cursor, uint64_t size)
{
    struct cursor block = cursor_over(cursor_take(cursor, size), (size_t)size);
    block.overrun = cursor->overrun;
    return block;
}

// What follows an entry's length. `id_size` is that of the first field there.
static struct cursor body_at(const struct frame_section *section, uint64_t offset, size_t *id_size)
{
    struct cursor cursor = cursor_over(section->span.bytes, section->span.size);
    cursor_take(&cursor, offset);
    const uint32_t length = cursor_u32(&cursor);
    const bool wide = length == LENGTH_IS_64_BIT;
    *id_size = wide && section->is_debug ? sizeof(uint64_t) : sizeof(uint32_t);
    return take_block(&cursor, wide ? cursor_u64(&cursor) : length);
}

size_t frame_entry_next(const struct frame_section *section, size_t offset)
{
    size_t id_size;
    const struct cursor body = body_at(section, offset, &id_size);
    return body.overrun ? section->span.size : (size_t)(body.end - section->span.bytes);
}

static uint64_t id_of_common_entries(const struct frame_section *section, size_t id_size)
{
    return !section->is_debug ? 0 : id_size == sizeof(uint64_t) ? UINT64_MAX : UINT32_MAX;
}

// Each letter after the "z" announces a field of `data`.
static bool read_augmentation(const struct frame_section *section, const char *letters,
                              struct cursor data, struct frame_entry *entry)
{
    for (; *letters; letters++) {
        if (*letters == 'R')
            entry->encoding = take_byte(&data);
        else if (*letters == 'S')
            entry->signal = true;
        else if (*letters == 'L')
            take_byte(&data);
        else if (*letters == 'P')
            frame_take_address(section, &data, take_byte(&data) & ENCODING_FORMAT);
        else
            return false;
    }
    return !data.overrun;
}

static bool read_common_entry(const struct frame_section *section, uint64_t offset,
                              struct frame_entry *entry, bool *augmented)
{
    size_t id_size;
    struct cursor body = body_at(section, offset, &id_size);
    if (cursor_left(&body) > COMMON_ENTRY_MAX ||
        take_number(&body, id_size) != id_of_common_entries(section, id_size))
        return false;
    const uint8_t version = take_byte(&body);
    const size_t letters = strnlen((const char *)body.next, cursor_left(&body));
    const char *augmentation = cursor_text(&body, MIN(letters + 1, AUGMENTATION_MAX));
    if (version >= 4) // The sizes of an address and of a segment selector.
        cursor_take(&body, 2);
    entry->code_factor = take_leb128(&body, false);
    entry->data_factor = take_leb128(&body, true);
    const uint64_t return_column = version == 1 ? take_byte(&body) : take_leb128(&body, false);
    *augmented = *augmentation == 'z';
    if (*augmented && !read_augmentation(section, augmentation + 1,
                                         take_block(&body, take_leb128(&body, false)), entry))
        return false;
    entry->common_program = body;
    return !body.overrun && return_column == UNWIND_IP && (*augmented || !*augmentation);
}

bool frame_entry_read(const struct frame_section *section, size_t offset, struct frame_entry *entry)
{
    size_t id_size;
    struct cursor body = body_at(section, offset, &id_size);
    const uint64_t here = (uintptr_t)body.next - (uintptr_t)section->span.bytes;
    const uint64_t id = take_number(&body, id_size);
    *entry = (struct frame_entry){.encoding = DW_EH_PE_absptr};
    bool augmented;
    if (body.overrun || id == id_of_common_entries(section, id_size) ||
        !read_common_entry(section, section->is_debug ? id : here - id, entry, &augmented))
        return false;
    entry->start = frame_take_address(section, &body, entry->encoding);
    entry->size = frame_take_address(section, &body, entry->encoding & ENCODING_FORMAT);
    if (augmented)
        cursor_take(&body, take_leb128(&body, false));
    entry->program = body;
    return !body.overrun;
}
