#include "perfdata/jitdump.h"

#include "base/cursor.h"
#include "base/order.h"
#include "perfdata/bytes.h"

#define DUMP_MAGIC 0x4A695444
#define DUMP_VERSION 1
#define FLAG_CPU_TICKS 1
#define CODE_SIZE_MAX (UINT64_C(1) << 32)
#define NAME_SIZE_MAX 65536
#define WRITTEN_SIZE_MAX (256 << 20)

#define V8_PADDING 0xDEADBEEF
#define V8_LINE_BIAS 0x40  // It adds the size of the ELF header that `perf inject` will write.
#define V8_SPOILT_BYTES 16 // See take_file().

enum {
    CODE_LOAD = 0,
    CODE_MOVE = 1,
    DEBUG_INFO = 2,
};

struct dump_header {
    uint32_t magic, version, size, machine, padding, pid;
    uint64_t time, flags;
};

struct dump_record {
    uint32_t kind, size;
    uint64_t time;
};

// The name follows, and then the instructions.
struct dump_load {
    uint32_t pid, tid;
    uint64_t address, code_address, size, index;
};

struct dump_move {
    uint32_t pid, tid;
    uint64_t address, old_code_address, new_code_address, size, index;
};

// The file's name follows.
struct dump_line {
    uint64_t address;
    uint32_t line, column;
};

struct parser {
    struct jit_codes *codes;
    bool v8;
    GHashTable *lines;  // By address: the body of a DEBUG_INFO record that waits for its code.
    GHashTable *loaded; // By the runtime's index: one more than the index in the list.
};

struct jit_codes *jit_codes_create(void)
{
    struct jit_codes *codes = g_new(struct jit_codes, 1);
    *codes = (struct jit_codes){g_array_new(false, false, sizeof(struct jit_code)),
                                g_ptr_array_new_with_free_func((GDestroyNotify)g_bytes_unref)};
    return codes;
}

void jit_codes_destroy(struct jit_codes *codes)
{
    g_array_unref(codes->list);
    g_ptr_array_unref(codes->owned);
    g_free(codes);
}

void jit_codes_add(struct jit_codes *codes, const struct jit_code *code)
{
    if (code->size && code->size <= CODE_SIZE_MAX && code->address <= UINT64_MAX - code->size &&
        strnlen(code->name, NAME_SIZE_MAX) < NAME_SIZE_MAX)
        g_array_append_vals(codes->list, code, 1);
}

bool jitdump_has_name(const char *path)
{
    const char *name = strrchr(path, '/');
    return name && g_str_has_prefix(name, "/jit-") &&
           (g_str_has_suffix(name, ".dump") || g_str_has_suffix(name, ".dump (deleted)"));
}

static const char *take_text(struct cursor *cursor)
{
    return cursor_text(cursor, strnlen((const char *)cursor->next, cursor_left(cursor)) + 1);
}

// V8 ends a function's name with " SCRIPT:LINE:COLUMN". Returns the script, or NULL.
static const char *script_in_name(struct jit_codes *codes, const char *name)
{
    const char *start = strstr(name, " /") ?: strrchr(name, ' '), *end = strrchr(name, ':');
    end = start && end > start ? memrchr(start, ':', (size_t)(end - start)) : NULL;
    if (!end)
        return NULL;
    char *script = g_strndup(start + 1, (size_t)(end - start - 1));
    g_ptr_array_add(codes->owned, g_bytes_new_take(script, strlen(script) + 1));
    return script;
}

static bool is_plain(const char *text)
{
    for (const char *each = text; *each; each++) {
        if (g_ascii_iscntrl(*each))
            return false;
    }
    return *text && g_utf8_validate(text, -1, NULL);
}

// The V8 of Node.js 20 writes garbage, NULs included, in place of the first bytes of some file
// names. The length and the rest are right, and tell whether it is `script`, which may be NULL.
// Returns NULL if the name cannot be read, and then nor can the lines after it.
static const char *take_file(struct cursor *cursor, const char *script, const char *previous)
{
    struct cursor whole = *cursor;
    const char *file = take_text(cursor);
    if (g_str_equal(file, "\xff"))
        return previous;
    const size_t length = script ? strlen(script) : 0, skipped = MIN(length, V8_SPOILT_BYTES);
    const uint8_t *bytes = script ? cursor_take(&whole, length + 1) : NULL;
    const bool plain = is_plain(file);
    if (bytes && (!plain || (strlen(file) < skipped && length > skipped)) &&
        memcmp(bytes + skipped, script + skipped, length + 1 - skipped) == 0) {
        *cursor = whole;
        return script;
    }
    return cursor->overrun || (script && !plain) ? NULL : file;
}

static void read_lines(struct parser *parser, struct cursor body, struct jit_code *code)
{
    const char *script = parser->v8 ? script_in_name(parser->codes, code->name) : NULL;
    const uint64_t base = code->address + (parser->v8 ? V8_LINE_BIAS : 0);
    GArray *lines = g_array_new(false, false, sizeof(struct jit_line));
    const char *file = "";
    for (uint64_t left = cursor_u64(&body); left && file; left--) {
        struct dump_line entry;
        cursor_copy(&body, &entry, sizeof entry);
        if (body.overrun)
            break;
        file = take_file(&body, script, file);
        const struct jit_line line = {entry.address - base,
                                      entry.line && file && *file ? file : NULL, entry.line};
        if (line.offset < code->size)
            g_array_append_val(lines, line);
    }
    g_array_sort(lines, order_u64);
    code->line_count = lines->len;
    code->lines = (const void *)g_array_free(lines, false);
    g_ptr_array_add(parser->codes->owned,
                    g_bytes_new_take(UNCONST(code->lines), code->line_count * sizeof *code->lines));
}

static void read_load(struct parser *parser, struct cursor *body, struct jit_code code)
{
    struct dump_load load;
    cursor_copy(body, &load, sizeof load);
    code.address = load.code_address;
    code.size = load.size;
    code.name = take_text(body);
    code.bytes = cursor_left(body) ? cursor_take(body, load.size) : NULL;
    if (body->overrun)
        return;
    const struct cursor *lines = g_hash_table_lookup(parser->lines, &code.address);
    if (lines)
        read_lines(parser, *lines, &code);
    g_hash_table_remove(parser->lines, &code.address);
    const guint before = parser->codes->list->len;
    jit_codes_add(parser->codes, &code);
    if (parser->codes->list->len > before)
        g_hash_table_insert(parser->loaded, g_memdup2(&load.index, sizeof load.index),
                            GUINT_TO_POINTER(before + 1));
}

static void read_move(struct parser *parser, struct cursor *body, struct jit_code when)
{
    struct dump_move move;
    cursor_copy(body, &move, sizeof move);
    const guint known = GPOINTER_TO_UINT(g_hash_table_lookup(parser->loaded, &move.index));
    if (!known || body->overrun)
        return;
    struct jit_code code = g_array_index(parser->codes->list, struct jit_code, known - 1);
    code.address = move.new_code_address;
    code.time = when.time;
    code.position = when.position;
    jit_codes_add(parser->codes, &code);
}

struct jit_codes *jitdump_parse(GBytes *file)
{
    struct jit_codes *codes = jit_codes_create();
    g_ptr_array_add(codes->owned, g_bytes_ref(file));
    const size_t size = g_bytes_get_size(file);
    struct cursor cursor = cursor_over(g_bytes_get_data(file, NULL), size);
    struct dump_header header;
    cursor_copy(&cursor, &header, sizeof header);
    codes->timed = !(header.flags & FLAG_CPU_TICKS);
    codes->damaged = !cursor.overrun && (header.magic != DUMP_MAGIC || header.size < sizeof header);
    if (cursor.overrun || codes->damaged)
        return codes;
    cursor_take(&cursor, header.size - sizeof header);
    g_autoptr(GHashTable) lines =
        g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, g_free);
    g_autoptr(GHashTable) loaded = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL);
    struct parser parser = {codes, header.padding == V8_PADDING, lines, loaded};
    while (cursor_left(&cursor) >= sizeof(struct dump_record)) {
        struct dump_record record;
        cursor_copy(&cursor, &record, sizeof record);
        codes->damaged |= record.size < sizeof record;
        const uint8_t *start = cursor_take(&cursor, record.size - sizeof record);
        if (!start)
            break;
        struct cursor body = cursor_over(start, record.size - sizeof record);
        const struct jit_code when = {record.time, .position = size - cursor_left(&cursor)};
        if (record.kind == CODE_LOAD) {
            read_load(&parser, &body, when);
        } else if (record.kind == CODE_MOVE) {
            read_move(&parser, &body, when);
        } else if (record.kind == DEBUG_INFO) {
            const uint64_t address = cursor_u64(&body);
            g_hash_table_insert(lines, g_memdup2(&address, sizeof address),
                                g_memdup2(&body, sizeof body));
        }
        codes->damaged |= body.overrun;
    }
    return codes;
}

static size_t begin_record(GByteArray *bytes, uint32_t kind, uint64_t time)
{
    bytes_add(bytes, &(struct dump_record){kind, 0, time}, sizeof(struct dump_record));
    return bytes->len - sizeof(struct dump_record);
}

static void end_record(GByteArray *bytes, size_t position)
{
    const uint32_t size = (uint32_t)(bytes->len - position);
    memcpy(bytes->data + position + offsetof(struct dump_record, size), &size, sizeof size);
}

static void write_lines(GByteArray *bytes, const struct jit_code *code)
{
    const size_t position = begin_record(bytes, DEBUG_INFO, code->time);
    bytes_add_u64(bytes, code->address);
    bytes_add_u64(bytes, code->line_count);
    for (uint32_t i = 0; i < code->line_count && bytes->len < WRITTEN_SIZE_MAX; i++) {
        const struct jit_line *line = &code->lines[i];
        const struct dump_line entry = {code->address + line->offset, line->line};
        const char *file = line->file ?: "";
        bytes_add(bytes, &entry, sizeof entry);
        bytes_add(bytes, file, strlen(file) + 1);
    }
    end_record(bytes, position);
}

GBytes *jitdump_write(const GArray *list)
{
    GByteArray *bytes = g_byte_array_new();
    const struct dump_header header = {DUMP_MAGIC, DUMP_VERSION, sizeof header};
    bytes_add(bytes, &header, sizeof header);
    for (guint i = 0; i < list->len && bytes->len < 2 * WRITTEN_SIZE_MAX; i++) {
        const struct jit_code *code = &g_array_index(list, struct jit_code, i);
        const bool has_room = bytes->len + code->size < WRITTEN_SIZE_MAX;
        if (code->line_count && has_room)
            write_lines(bytes, code);
        const size_t position = begin_record(bytes, CODE_LOAD, code->time);
        const struct dump_load load = {0, 0, code->address, code->address, code->size, i};
        bytes_add(bytes, &load, sizeof load);
        bytes_add(bytes, code->name, strlen(code->name) + 1);
        if (code->bytes && has_room)
            bytes_add(bytes, code->bytes, code->size);
        end_record(bytes, position);
    }
    return g_byte_array_free_to_bytes(bytes);
}
