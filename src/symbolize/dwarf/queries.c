#include "symbolize/dwarf/queries.h"

#include "perfdata/bytes.h"

static guint hash_location(const void *pointer)
{
    const struct location *location = pointer;
    guint hash = 0;
    for (uint32_t i = 0; i < location->depth; i++)
        hash =
            (hash * 31 + g_direct_hash(location->frames[i].file)) * 31 + location->frames[i].line;
    return hash;
}

static gboolean equal_locations(const void *left, const void *right)
{
    const struct location *a = left, *b = right;
    bool equal = a->depth == b->depth;
    for (uint32_t i = 0; equal && i < a->depth; i++)
        equal = a->frames[i].line == b->frames[i].line && a->frames[i].file == b->frames[i].file &&
                a->frames[i].function == b->frames[i].function &&
                a->frames[i].md5 == b->frames[i].md5;
    return equal;
}

struct result_pool result_pool_create(void)
{
    return (struct result_pool){
        g_string_chunk_new(1 << 16),
        g_hash_table_new_full(hash_location, equal_locations, g_free, NULL),
        g_hash_table_new_full(g_bytes_hash, g_bytes_equal, (GDestroyNotify)g_bytes_unref, NULL)};
}

void result_pool_clear(struct result_pool *pool)
{
    g_string_chunk_free(pool->strings);
    g_hash_table_unref(pool->locations);
    g_hash_table_unref(pool->blocks);
}

static const char *intern(struct result_pool *pool, const char *text)
{
    return text ? g_string_chunk_insert_const(pool->strings, text) : NULL;
}

const struct location *result_pool_location(struct result_pool *pool, const struct frame *frames,
                                            uint32_t depth)
{
    if (!depth)
        return NULL;
    g_autofree struct location *location = g_malloc(sizeof *location + depth * sizeof *frames);
    location->depth = depth;
    for (uint32_t i = 0; i < depth; i++)
        location->frames[i] =
            (struct frame){intern(pool, frames[i].function), intern(pool, frames[i].file),
                           frames[i].line, frames[i].declared, intern(pool, frames[i].md5)};
    const struct location *known = g_hash_table_lookup(pool->locations, location);
    if (!known)
        g_hash_table_add(pool->locations, location);
    return known ?: g_steal_pointer(&location);
}

// Takes over a block, whose padding must be zeros.
static const void *intern_block(struct result_pool *pool, void *block, size_t size)
{
    g_autoptr(GBytes) bytes = g_bytes_new_take(block, size);
    if (!g_hash_table_contains(pool->blocks, bytes))
        g_hash_table_add(pool->blocks, g_bytes_ref(bytes));
    return g_bytes_get_data(g_hash_table_lookup(pool->blocks, bytes), NULL);
}

const struct typed_access *result_pool_access(struct result_pool *pool,
                                              const struct typed_access *access)
{
    struct typed_access *copy = g_new0(struct typed_access, 1);
    copy->untyped = access->untyped;
    copy->type = intern(pool, access->type);
    copy->member = intern(pool, access->member);
    copy->type_size = access->type_size;
    copy->offset = access->offset;
    copy->width = access->width;
    copy->bits = access->bits;
    copy->is_record = access->is_record;
    copy->reads = access->reads;
    copy->writes = access->writes;
    copy->alternatives = access->alternatives;
    return intern_block(pool, copy, sizeof *copy);
}

const struct type_layout *result_pool_layout(struct result_pool *pool,
                                             const struct type_layout *layout)
{
    const size_t size = sizeof *layout + layout->count * sizeof *layout->members;
    struct type_layout *copy = g_malloc0(size);
    copy->name = intern(pool, layout->name);
    copy->keyword = intern(pool, layout->keyword);
    copy->size = layout->size;
    copy->alignment = layout->alignment;
    copy->asked_alignment = layout->asked_alignment;
    copy->language = layout->language;
    copy->is_typedef = layout->is_typedef;
    copy->count = layout->count;
    for (uint32_t i = 0; i < layout->count; i++) {
        struct layout_member *member = &copy->members[i];
        // Its only padding is at the end.
        memcpy(member, &layout->members[i],
               offsetof(struct layout_member, is_niche) + sizeof(bool));
        member->name = intern(pool, member->name);
        member->type = intern(pool, member->type);
        member->declaration = intern(pool, member->declaration);
    }
    return intern_block(pool, copy, size);
}

void message_add_text(GByteArray *message, const char *text)
{
    const uint32_t size = text ? (uint32_t)strlen(text) + 1 : 0;
    bytes_add_u32(message, size);
    bytes_add(message, text, size);
}

const char *message_take_text(struct cursor *cursor)
{
    const uint32_t size = cursor_u32(cursor);
    return size ? cursor_text(cursor, size) : NULL;
}

static void answer_location(const struct query_source *source, const struct dwarf_query *query,
                            GByteArray *message)
{
    g_autoptr(GArray) frames = g_array_new(false, false, sizeof(struct frame));
    debug_info_find(source->info, query->address, frames);
    bytes_add_u32(message, frames->len);
    for (guint i = 0; i < frames->len; i++) {
        const struct frame *frame = &g_array_index(frames, struct frame, i);
        message_add_text(message, frame->function);
        message_add_text(message, frame->file);
        message_add_text(message, frame->md5);
        bytes_add(message, (uint32_t[]){frame->line, frame->declared}, 2 * sizeof(uint32_t));
    }
}

static void read_location(struct cursor *message, struct result_pool *pool, void *result)
{
    g_autoptr(GArray) frames = g_array_new(false, false, sizeof(struct frame));
    for (uint32_t depth = cursor_u32(message); depth && !message->overrun; depth--) {
        struct frame frame;
        frame.function = message_take_text(message);
        frame.file = message_take_text(message) ?: "";
        frame.md5 = message_take_text(message);
        frame.line = cursor_u32(message);
        frame.declared = cursor_u32(message);
        g_array_append_val(frames, frame);
    }
    *(const struct location **)result =
        result_pool_location(pool, (void *)frames->data, frames->len);
}

static void answer_member(const struct query_source *source, const struct dwarf_query *query,
                          GByteArray *message)
{
    g_autoptr(GString) path = g_string_new(NULL);
    const uint64_t element = typed_code_member(source->typed, query->address, query->within, path);
    message_add_text(message, path->str);
    bytes_add_u32(message, element <= UINT32_MAX ? (uint32_t)element : 0);
}

static void read_member(struct cursor *message, struct result_pool *pool, void *result)
{
    struct member *member = g_new0(struct member, 1);
    member->path = intern(pool, message_take_text(message) ?: "");
    member->element = cursor_u32(message);
    *(const struct member **)result = intern_block(pool, member, sizeof *member);
}

// A struct crosses as its bytes, followed by the text that its pointers stand for.
static void answer_access(const struct query_source *source, const struct dwarf_query *query,
                          GByteArray *message)
{
    const struct typed_access access =
        typed_code_access(source->typed, source->code, query->address);
    bytes_add(message, &access, sizeof access);
    message_add_text(message, access.type);
    message_add_text(message, access.member);
}

static void read_access(struct cursor *message, struct result_pool *pool, void *result)
{
    struct typed_access access;
    cursor_copy(message, &access, sizeof access);
    access.type = message_take_text(message);
    access.member = message_take_text(message);
    if (access.untyped < UNTYPED_COUNT && !access.untyped == (access.type != NULL))
        *(const struct typed_access **)result = result_pool_access(pool, &access);
}

static void answer_layout(const struct query_source *source, const struct dwarf_query *query,
                          GByteArray *message)
{
    g_autofree struct type_layout *layout =
        typed_code_layout(source->typed, source->code, query->address);
    const size_t size = layout ? sizeof *layout + layout->count * sizeof *layout->members : 0;
    bytes_add_u64(message, size);
    bytes_add(message, layout, size);
    for (uint32_t i = 0; layout && i <= layout->count; i++) {
        message_add_text(message, i ? layout->members[i - 1].name : layout->name);
        message_add_text(message, i ? layout->members[i - 1].type : layout->keyword);
        if (i)
            message_add_text(message, layout->members[i - 1].declaration);
    }
}

static void read_layout(struct cursor *message, struct result_pool *pool, void *result)
{
    const uint64_t size = cursor_u64(message);
    const uint8_t *bytes = cursor_take(message, size);
    if (!bytes || size < sizeof(struct type_layout))
        return;
    g_autofree struct type_layout *layout = g_memdup2(bytes, (size_t)size);
    layout->count = (uint32_t)((size - sizeof *layout) / sizeof *layout->members);
    layout->name = message_take_text(message) ?: "";
    layout->keyword = message_take_text(message) ?: "";
    for (uint32_t i = 0; i < layout->count; i++) {
        layout->members[i].name = message_take_text(message);
        layout->members[i].type = message_take_text(message) ?: "";
        layout->members[i].declaration = message_take_text(message);
        layout->members[i].access %= ACCESS_COUNT;
    }
    layout->language %= LANGUAGE_COUNT;
    *(const struct type_layout **)result = result_pool_layout(pool, layout);
}

static void answer_language(const struct query_source *source, const struct dwarf_query *query,
                            GByteArray *message)
{
    const struct entry_ref unit = debug_info_function(source->info, query->address).unit;
    bytes_add_u32(message, entries_language(debug_info_entries(source->info), unit));
}

static void read_language(struct cursor *message, G_GNUC_UNUSED struct result_pool *pool,
                          void *result)
{
    *(enum source_language *)result = cursor_u32(message) % LANGUAGE_COUNT;
}

const struct query_type query_types[] = {
    [QUERY_LOCATION] = {answer_location, read_location},
    [QUERY_MEMBER] = {answer_member, read_member, .one_helper = true},
    [QUERY_ACCESS] = {answer_access, read_access},
    [QUERY_LAYOUT] = {answer_layout, read_layout},
    [QUERY_LANGUAGE] = {answer_language, read_language},
};
