#include "symbolize/common/go_table.h"

#include "base/cursor.h"
#include "symbolize/common/numbers.h"
#include "symbolize/common/types.h"

#define MAGIC_1_18 0xfffffff0
#define MAGIC_1_20 0xfffffff1
#define INLINE_DEPTH_MAX 100
#define NONE UINT32_MAX

// Each function has two lists. These entries say which call each address is inlined from, and
// where those calls are described.
#define PCDATA_INLINE_INDEX 2
#define FUNCDATA_INLINE_TREE 3

// Words of the runtime's `moduledata`. Go 1.20 added two before the last.
#define MODULE_NAMES 1
#define MODULE_TEXT 22
#define MODULE_FUNCDATA(is_1_20) ((is_1_20) ? 40 : 38)

struct header {
    uint32_t magic;
    uint8_t zeros[2], instruction_size, pointer_size;
    uint64_t function_count, file_count, text;
    uint64_t names, units, files, values, functions; // Offsets from the header.
};

struct go_table {
    struct header header;
    bool is_1_20;
    struct span bytes;    // From the header on.
    struct span funcdata; // Or nothing, if the moduledata was not found.
};

// The start of the runtime's `_func`. Its tables of values are offsets, or 0 for none.
struct function_record {
    uint32_t entry, name, arguments, defer_return;
    uint32_t stack_values, file_values, line_values;
    uint32_t pcdata_count, unit;
};

struct go_function {
    struct function_record record;
    uint32_t size, declared;
    uint32_t inline_values, inline_tree; // The second is an offset into the funcdata, or NONE.
};

static struct cursor cursor_at(struct span span, uint64_t start, uint64_t offset)
{
    struct cursor cursor = span_cursor(span, start);
    cursor_take(&cursor, offset);
    return cursor;
}

static uint32_t u32_at(struct span span, uint64_t start, uint64_t index)
{
    struct cursor cursor = cursor_at(span, start, index * sizeof(uint32_t));
    const uint32_t value = cursor_u32(&cursor);
    return cursor.overrun ? NONE : value;
}

static const char *text_at(const struct go_table *table, uint64_t start, uint32_t offset)
{
    struct cursor cursor = cursor_at(table->bytes, start, offset);
    const char *text = cursor_text(&cursor, MIN(cursor_left(&cursor), UINT16_MAX));
    return *text ? text : NULL;
}

struct table_search {
    struct go_table table;
    uint64_t address, funcdata; // Of the header, and of the funcdata.
};

// Calls `visit` with each section that the program has in memory, until that returns true.
static bool find_section(const struct elf_file *file,
                         bool (*visit)(const GElf_Shdr *header, struct span bytes,
                                       struct table_search *search),
                         struct table_search *search)
{
    for (Elf_Scn *section = NULL; (section = elf_nextscn(file->elf, section));) {
        GElf_Shdr header;
        if (gelf_getshdr(section, &header) && header.sh_type == SHT_PROGBITS &&
            header.sh_flags & SHF_ALLOC && !(header.sh_flags & SHF_EXECINSTR) &&
            visit(&header, elf_file_span(file, header.sh_offset, header.sh_size), search))
            return true;
    }
    return false;
}

// With an external linker, the table may have no section of its own.
static bool holds_table(const GElf_Shdr *section, struct span bytes, struct table_search *search)
{
    struct header *header = &search->table.header;
    for (size_t at = 0; at + sizeof *header <= bytes.size; at += sizeof(uint64_t)) {
        if (bytes.bytes[at + 3] != 0xff)
            continue;
        memcpy(header, bytes.bytes + at, sizeof *header);
        const size_t size = bytes.size - at;
        if ((header->magic != MAGIC_1_18 && header->magic != MAGIC_1_20) || header->zeros[0] ||
            header->zeros[1] || header->pointer_size != sizeof(uint64_t) ||
            !header->instruction_size || header->names >= header->units ||
            header->values >= header->functions || header->functions > size ||
            header->function_count > (size - header->functions) / sizeof(uint64_t))
            continue;
        search->table.is_1_20 = header->magic == MAGIC_1_20;
        search->table.bytes = (struct span){bytes.bytes + at, size};
        search->address = section->sh_addr + at;
        return true;
    }
    return false;
}

// The moduledata begins with pointers to the table and to its names. From Go 1.26 on, only it says
// where the code starts.
static bool holds_module(const GElf_Shdr *section, struct span bytes, struct table_search *search)
{
    uint64_t words[MODULE_FUNCDATA(true) + 1];
    for (size_t at = 0; section->sh_flags & SHF_WRITE && at + sizeof words <= bytes.size;
         at += sizeof *words) {
        if (memcmp(bytes.bytes + at, &search->address, sizeof *words) != 0)
            continue;
        memcpy(words, bytes.bytes + at, sizeof words);
        if (words[MODULE_NAMES] != search->address + search->table.header.names)
            continue;
        search->table.header.text = words[MODULE_TEXT];
        search->funcdata = words[MODULE_FUNCDATA(search->table.is_1_20)];
        return true;
    }
    return false;
}

static bool holds_funcdata(const GElf_Shdr *section, struct span bytes, struct table_search *search)
{
    const uint64_t at = search->funcdata - section->sh_addr;
    if (at < bytes.size)
        search->table.funcdata = (struct span){bytes.bytes + at, bytes.size - at};
    return at < bytes.size;
}

struct go_table *go_table_find(struct elf_file *file)
{
    struct table_search search = {0};
    if ((!elf_file_find(file, ".gopclntab") && !elf_file_find(file, ".go.buildinfo")) ||
        !find_section(file, holds_table, &search))
        return NULL;
    if (find_section(file, holds_module, &search))
        find_section(file, holds_funcdata, &search);
    return search.table.header.text ? g_memdup2(&search.table, sizeof search.table) : NULL;
}

// The list of functions has pairs of an entry and the offset of a record, and one entry more.
static uint32_t entry_of(const struct go_table *table, uint64_t index)
{
    return u32_at(table->bytes, table->header.functions, 2 * index);
}

static bool read_function(const struct go_table *table, uint64_t index,
                          struct go_function *function)
{
    const uint64_t list = table->header.functions;
    struct cursor cursor = cursor_at(table->bytes, list, u32_at(table->bytes, list, 2 * index + 1));
    cursor_copy(&cursor, &function->record, sizeof function->record);
    function->declared = table->is_1_20 ? cursor_u32(&cursor) : 0;
    const uint32_t pcdata_count = function->record.pcdata_count,
                   funcdata_count = cursor_u32(&cursor) >> 24;
    const struct span lists = {cursor.next, cursor_left(&cursor)};
    function->inline_values =
        pcdata_count > PCDATA_INLINE_INDEX ? u32_at(lists, 0, PCDATA_INLINE_INDEX) : 0;
    function->inline_tree = funcdata_count > FUNCDATA_INLINE_TREE
                                ? u32_at(lists, 0, (uint64_t)pcdata_count + FUNCDATA_INLINE_TREE)
                                : NONE;
    const uint32_t entry = entry_of(table, index), end = entry_of(table, index + 1);
    function->size = end - entry;
    return !cursor.overrun && function->record.entry == entry && entry < end && end != NONE;
}

void go_table_add_functions(const struct go_table *table, struct symbols *symbols)
{
    for (uint64_t i = 0; i < table->header.function_count; i++) {
        struct go_function function;
        if (!read_function(table, i, &function))
            continue;
        const uint64_t start = table->header.text + function.record.entry;
        const char *name = text_at(table, table->header.names, function.record.name);
        if (name)
            symbols_add_sized(symbols, start, function.size, name, BINDING_WEAK);
    }
}

// A table of values is a list of pairs: a zigzag-coded change of the value, which starts at -1,
// and the number of instructions for which it then holds. NONE where it has no value.
static uint32_t value_at(const struct go_table *table, uint32_t values, uint32_t offset)
{
    struct cursor cursor = cursor_at(table->bytes, table->header.values, values);
    uint32_t value = NONE;
    for (uint64_t reached = 0; values && reached <= offset;) {
        const uint32_t change = (uint32_t)take_leb128(&cursor, false),
                       length = (uint32_t)take_leb128(&cursor, false);
        if (cursor.overrun || !length || (!change && reached))
            return NONE;
        value += change & 1 ? ~(change >> 1) : change >> 1;
        reached += (uint64_t)length * table->header.instruction_size;
    }
    return value;
}

// Names an inlined frame, and moves `offset` to an instruction that has the line of its call.
static bool read_inlined_call(const struct go_table *table, const struct go_function *function,
                              uint32_t index, struct frame *frame, uint32_t *offset)
{
    const uint64_t words = table->is_1_20 ? 4 : 5, name = table->is_1_20 ? 1 : 3;
    const uint64_t at = index * words + name;
    const struct span calls = function->inline_tree == NONE ? (struct span){0} : table->funcdata;
    frame->function = text_at(table, table->header.names, u32_at(calls, function->inline_tree, at));
    *offset = u32_at(calls, function->inline_tree, at + 1);
    frame->declared = table->is_1_20 ? u32_at(calls, function->inline_tree, at + 2) : 0;
    return frame->function && *offset < function->size;
}

static bool find_function(const struct go_table *table, uint64_t offset,
                          struct go_function *function)
{
    uint64_t low = 0, high = table->header.function_count;
    while (high - low > 1) {
        const uint64_t middle = low + (high - low) / 2;
        *(entry_of(table, middle) <= offset ? &low : &high) = middle;
    }
    return high && read_function(table, low, function) &&
           offset - function->record.entry < function->size;
}

GArray *go_table_frames(const struct go_table *table, uint64_t address)
{
    GArray *frames = g_array_new(false, false, sizeof(struct frame));
    struct go_function function;
    if (!find_function(table, address - table->header.text, &function))
        return frames;
    const struct function_record *record = &function.record;
    uint32_t offset = (uint32_t)(address - table->header.text) - record->entry;
    while (frames->len < INLINE_DEPTH_MAX) {
        const uint32_t file = value_at(table, record->file_values, offset),
                       call = value_at(table, function.inline_values, offset);
        struct frame frame = {
            text_at(table, table->header.names, record->name),
            text_at(table, table->header.files,
                    u32_at(table->bytes, table->header.units, (uint64_t)record->unit + file)),
            value_at(table, record->line_values, offset), function.declared};
        if (!frame.file || frame.line == NONE ||
            (call != NONE && !read_inlined_call(table, &function, call, &frame, &offset)))
            break;
        g_array_prepend_val(frames, frame);
        if (call == NONE)
            return frames;
    }
    return g_array_set_size(frames, 0);
}
