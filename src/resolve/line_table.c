#include "resolve/line_table.h"

#include <string.h>

#define END_OF_SEQUENCE UINT32_MAX // As a row's file.

struct file_entry {
    const char *directory, *name; // In the debug file.
    const char *path;             // Made when it is first asked for.
};

struct line_table {
    GStringChunk *strings;
    const char *compile_directory;
    GArray *rows;  // By address.
    GArray *files; // By number.
};

static void read_files(struct line_table *table, struct dwarf_file *file, Dwarf_Line_Context context,
                       Dwarf_Unsigned version)
{
    Dwarf_Signed first, count, end, directories = 0;
    if (!dwarf_file_ok(file, dwarf_srclines_files_indexes(context, &first, &count, &end, &file->error)))
        return;
    dwarf_file_ok(file, dwarf_srclines_include_dir_count(context, &directories, &file->error));
    g_array_set_size(table->files, (guint)end);
    for (Dwarf_Signed i = first; i < end; i++) {
        struct file_entry *entry = &g_array_index(table->files, struct file_entry, i);
        Dwarf_Unsigned directory, modified, length;
        Dwarf_Form_Data16 *checksum;
        // Before DWARF 5, directory 0 is that of the compilation, and is not in the list.
        if (dwarf_file_ok(file, dwarf_srclines_files_data_b(context, i, &entry->name, &directory,
                                                            &modified, &length, &checksum,
                                                            &file->error)) &&
            (version >= 5 || directory > 0))
            dwarf_file_ok(file, dwarf_srclines_include_dir_data(context, (Dwarf_Signed)directory,
                                                                &entry->directory, &file->error));
    }
}

// A sequence may begin where another ends.
static int compare_rows(const void *left, const void *right)
{
    const struct line_row *a = left, *b = right;
    if (a->address != b->address)
        return a->address < b->address ? -1 : 1;
    return (b->file == END_OF_SEQUENCE) - (a->file == END_OF_SEQUENCE);
}

static void read_rows(struct line_table *table, struct dwarf_file *file, Dwarf_Line_Context context)
{
    Dwarf_Line *lines;
    Dwarf_Signed count;
    if (!dwarf_file_ok(file, dwarf_srclines_from_linecontext(context, &lines, &count, &file->error)))
        return;
    GArray *rows = table->rows;
    guint first = 0; // Of the sequence.
    for (Dwarf_Signed i = 0; i < count; i++) {
        Dwarf_Addr address = 0;
        Dwarf_Unsigned line = 0, number = 0;
        Dwarf_Bool ends = false;
        dwarf_file_ok(file, dwarf_lineaddr(lines[i], &address, &file->error));
        dwarf_file_ok(file, dwarf_lineno(lines[i], &line, &file->error));
        dwarf_file_ok(file, dwarf_line_srcfileno(lines[i], &number, &file->error));
        dwarf_file_ok(file, dwarf_lineendsequence(lines[i], &ends, &file->error));
        const struct line_row row = {address, ends ? END_OF_SEQUENCE : (uint32_t)number,
                                     ends ? 0 : (uint32_t)line};
        // Of the rows at one address, the last describes the instruction.
        if (rows->len > first && g_array_index(rows, struct line_row, rows->len - 1).address == address)
            rows->len--;
        g_array_append_val(rows, row);
        // Code that the linker dropped is left at address 0.
        if (ends && (rows->len == first + 1 || !g_array_index(rows, struct line_row, first).address))
            rows->len = first;
        first = ends ? rows->len : first;
    }
    g_array_set_size(rows, first);
    g_array_sort(rows, compare_rows);
}

struct line_table *line_table_create(struct dwarf_file *file, Dwarf_Die unit, GStringChunk *strings)
{
    struct line_table *table = g_new(struct line_table, 1);
    *table = (struct line_table){
        .strings = strings,
        .compile_directory = dwarf_file_text(file, unit, DW_AT_comp_dir),
        .rows = g_array_new(false, false, sizeof(struct line_row)),
        .files = g_array_new(false, true, sizeof(struct file_entry)),
    };
    Dwarf_Unsigned version;
    Dwarf_Small tables;
    Dwarf_Line_Context context;
    if (dwarf_file_ok(file, dwarf_srclines_b(unit, &version, &tables, &context, &file->error))) {
        read_files(table, file, context, version);
        read_rows(table, file, context);
        dwarf_srclines_dealloc_b(context);
    }
    return table;
}

void line_table_destroy(struct line_table *table)
{
    g_array_unref(table->rows);
    g_array_unref(table->files);
    g_free(table);
}

const struct line_row *line_table_find(const struct line_table *table, uint64_t address)
{
    const struct line_row *rows = (const struct line_row *)(void *)table->rows->data;
    size_t low = 0, high = table->rows->len;
    while (low < high) {
        const size_t middle = (low + high) / 2;
        if (rows[middle].address <= address)
            low = middle + 1;
        else
            high = middle;
    }
    return low && rows[low - 1].line ? &rows[low - 1] : NULL;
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
    if (number >= table->files->len)
        return NULL;
    struct file_entry *entry = &g_array_index(table->files, struct file_entry, number);
    if (entry->name && !entry->path) {
        const char *directory = entry->name[0] == '/' ? "" : entry->directory ?: "";
        const char *base = entry->name[0] == '/' || directory[0] == '/' ||
                                   g_strcmp0(directory, table->compile_directory) == 0
                               ? ""
                               : table->compile_directory ?: "";
        g_autofree char *joined = g_build_filename(base, directory, entry->name, NULL);
        g_autofree char *path = tidy_path(joined);
        entry->path = g_string_chunk_insert_const(table->strings, path);
    }
    return entry->path;
}
