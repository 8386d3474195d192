// The kinds of query that a DWARF helper answers, and how each answer crosses between processes.
// To add a kind, list it here and give it an entry in query_types.
#pragma once

#include "perfdata/cursor.h"
#include "symbolize/dwarf/typed_code.h"

// Each with the type of its result.
enum query_kind {
    QUERY_LOCATION, // const struct location *, of the code at `address`.
    QUERY_MEMBER,   // const struct member *, at offset `within` in the variable at `address`.
    QUERY_ACCESS,   // const struct typed_access *, of the instruction at `address`.
    QUERY_LAYOUT,   // const struct type_layout *, of the type that it accesses.
    QUERY_LANGUAGE, // enum source_language, of the unit with the code at `address`.
    QUERY_KINDS,
};

struct dwarf_query {
    const struct elf_file *file;
    enum query_kind kind;
    uint64_t address, within;
    void *result;                // Where the answer is stored. It is left alone if libdwarf fails.
    const struct elf_file *code; // The file with the instructions, for the kinds that read them.
    unsigned helper;             // The one that is to answer. dwarf_helpers_ask() sets it.
};

// What a helper has opened for the queries of one file.
struct query_source {
    struct debug_info *info;
    struct typed_code *typed;
    struct elf_file *code;
};

// Owns what results point to. Equal ones are stored once.
struct result_pool {
    GStringChunk *strings;
    GHashTable *locations; // A set.
    GHashTable *blocks;    // A set of GBytes: members, accesses and layouts.
};

struct query_type {
    // The first runs in the helper, and the second reads its bytes in the main process.
    void (*answer)(const struct query_source *source, const struct dwarf_query *query,
                   GByteArray *message);
    void (*read)(struct cursor *message, struct result_pool *pool, void *result);
    bool one_helper; // It needs an index of the whole file, which only one helper should build.
};

extern const struct query_type query_types[];

struct result_pool result_pool_create(void);
void result_pool_clear(struct result_pool *pool);

// Copies frames and their strings. NULL for a depth of 0.
const struct location *result_pool_location(struct result_pool *pool, const struct frame *frames,
                                            uint32_t depth);

// These copy it and its strings too.
const struct typed_access *result_pool_access(struct result_pool *pool,
                                              const struct typed_access *access);
const struct type_layout *result_pool_layout(struct result_pool *pool,
                                             const struct type_layout *layout);

// The text may be NULL.
void message_add_text(GByteArray *message, const char *text);
const char *message_take_text(struct cursor *cursor);
