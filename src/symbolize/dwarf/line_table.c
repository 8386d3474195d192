#include "symbolize/dwarf/line_table.h"

#include "base/order.h"

struct sequence {
    uint64_t start;
    guint first, count; // Its rows, of which the last ends it.
};

struct line_table {
    GStringChunk *strings;
    GArray *rows;
    GArray *sequences;   // By address. Those of folded functions have the same.
    GPtrArray *files;    // As libdwarf joins them.
    GPtrArray *md5s;     // By file number. Only DWARF 5 has them.
    const char **paths;  // Each is tidied and interned when it is first asked for.
    unsigned first_file; // Its number.
};

static void read_files(struct line_table *table, struct dwarf_file *file, Dwarf_Die unit)
{
    char **names;
    Dwarf_Signed count;
    if (!dwarf_file_ok(file, dwarf_srcfiles(unit, &names, &count, &file->error)))
        return;
    for (Dwarf_Signed i = 0; i < count; i++) {
        g_ptr_array_add(table->files, g_strdup(dwarf_without_placeholder(names[i]) ?: ""));
        dwarf_dealloc(file->debug, names[i], DW_DLA_STRING);
    }
    dwarf_dealloc(file->debug, names, DW_DLA_LIST);
}

static int compare_sequences(const void *left, const void *right)
{
    const struct sequence *a = left, *b = right;
    return ORDER(a->start, b->start) ?: ORDER(b->first, a->first);
}

static void list_sequences(struct line_table *table)
{
    const struct line_row *rows = (const void *)table->rows->data;
    for (guint first = 0, i = 0; i < table->rows->len; i++) {
        if (rows[i].file != END_OF_SEQUENCE)
            continue;
        const struct sequence sequence = {rows[first].address, first, i + 1 - first};
        g_array_append_val(table->sequences, sequence);
        first = i + 1;
    }
    g_array_sort(table->sequences, compare_sequences);
}

struct line_table *line_table_create(struct dwarf_file *file, Dwarf_Die unit, GStringChunk *strings)
{
    struct line_table *table = g_new(struct line_table, 1);
    *table = (struct line_table){
        .strings = strings,
        .rows = g_array_new(false, false, sizeof(struct line_row)),
        .sequences = g_array_new(false, false, sizeof(struct sequence)),
        .files = g_ptr_array_new(),
        .md5s = g_ptr_array_new(),
    };
    uint64_t offset;
    if (dwarf_file_section_offset(file, unit, DW_AT_stmt_list, &offset)) {
        const unsigned version = line_program_run(elf_file_section(file->elf, ".debug_line"),
                                                  offset, table->rows, table->md5s);
        table->first_file = version < 5;
        list_sequences(table);
        if (version)
            read_files(table, file, unit);
        else
            dwarf_file_fail(file, "a line table is damaged");
    }
    table->paths = g_new0(const char *, table->files->len);
    return table;
}

const struct line_row *line_table_find(const struct line_table *table, uint64_t address,
                                       uint32_t declared)
{
    const struct sequence *sequences = (const void *)table->sequences->data;
    const size_t count = count_up_to(sequences, sizeof *sequences, table->sequences->len, address);
    const struct line_row *found = NULL;
    uint32_t nearest = 0;
    // A function's sequence begins at the line of its declaration, or soon after.
    for (size_t i = count; i-- > 0 && sequences[i].start == sequences[count - 1].start;) {
        const struct line_row *rows =
            &g_array_index(table->rows, struct line_row, sequences[i].first);
        const size_t before = count_up_to(rows, sizeof *rows, sequences[i].count, address);
        const uint32_t distance = rows[sequences[i].count - 1].line - declared;
        if (before && before < sequences[i].count && (!found || distance < nearest)) {
            found = &rows[before - 1];
            nearest = distance;
        }
    }
    return found && found->line ? found : NULL;
}

// Units reach one header by different ways, such as "a/../x.h" and "./x.h".
static char *tidy_path(const char *path)
{
    if (g_path_is_absolute(path))
        return g_canonicalize_filename(path, NULL);
    static const char root[] = "/1/2/3/4/5/6/7/8/";
    g_autofree char *rooted = g_canonicalize_filename(path, root);
    return g_strdup(g_str_has_prefix(rooted, root) ? rooted + strlen(root) : path);
}

const char *line_table_file(struct line_table *table, uint64_t number)
{
    const uint64_t index = number - table->first_file;
    if (index >= table->files->len)
        return NULL;
    if (!table->paths[index]) {
        g_autofree char *path = tidy_path(table->files->pdata[index]);
        table->paths[index] = g_string_chunk_insert_const(table->strings, path);
    }
    return table->paths[index];
}

const char *line_table_md5(const struct line_table *table, uint64_t number)
{
    return number < table->md5s->len ? table->md5s->pdata[number] : NULL;
}
