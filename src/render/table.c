#include "render/table.h"

#include <float.h>
#include <string.h>

struct table_column {
    char *heading, **path;
    const char *format;
};

struct table {
    GString *out;
    const struct style *style;
    GArray *columns;
};

void fields_set(json_t *fields, const char *name, json_t *value)
{
    json_object_set_new_nocheck(fields, name, value); // Without an object, this frees the value.
}

void fields_set_text(json_t *fields, const char *name, const char *text)
{
    if (fields)
        fields_set(fields, name, text_to_json(text));
}

void fields_set_integer(json_t *fields, const char *name, bool present, int64_t integer)
{
    fields_set(fields, name, present ? json_integer(integer) : json_null());
}

// A spreadsheet would run a field that begins like a formula, so that gets an apostrophe.
void csv_add_text(GString *out, const struct style *style, const char *text)
{
    g_autofree char *printable = text_printable(text, style->ascii);
    const char first = printable[strspn(printable, " ")];
    g_autoptr(GString) field = g_string_new(first && strchr("=+-@", first) ? "'" : "");
    g_string_append(field, printable);
    g_string_replace(field, "\"", "\"\"", 0);
    const char *quote = strpbrk(printable, ",;\"") ? "\"" : "";
    g_string_append_printf(out, "%s%s%s,", quote, field->str, quote);
}

void csv_end_row(GString *out)
{
    out->str[out->len - 1] = '\n';
}

struct table *table_create(GString *out, const struct style *style)
{
    struct table *table = g_new(struct table, 1);
    *table = (struct table){out, style, g_array_new(false, false, sizeof(struct table_column))};
    return table;
}

void table_destroy(struct table *table)
{
    for (guint i = 0; i < table->columns->len; i++) {
        g_free(g_array_index(table->columns, struct table_column, i).heading);
        g_strfreev(g_array_index(table->columns, struct table_column, i).path);
    }
    g_array_unref(table->columns);
    g_free(table);
}

void table_add_column(struct table *table, const char *heading, const char *path,
                      const char *format)
{
    const struct table_column column = {g_strdup(heading), g_strsplit(path, ".", 0), format};
    g_array_append_val(table->columns, column);
}

void table_add_fields(struct table *table, const char *names)
{
    g_auto(GStrv) list = g_strsplit(names, ",", 0);
    for (char **name = list; *name; name++)
        table_add_column(table, *name, *name, "%.6f");
}

void table_write_header(struct table *table)
{
    for (guint i = 0; i < table->columns->len; i++)
        csv_add_text(table->out, table->style,
                     g_array_index(table->columns, struct table_column, i).heading);
    csv_end_row(table->out);
}

// NULL if there is no such field.
static json_t *find_field(const json_t *row, char *const *path)
{
    json_t *value = json_object_get(row, *path);
    while (*++path)
        value = json_is_array(value) ? json_array_get(value, strtoul(*path, NULL, 10))
                                     : json_object_get(value, *path);
    return value;
}

// A list, such as that of inlined calls, is shown by the first field of each item: "outer > inner".
static void add_list(const struct table *table, const json_t *list)
{
    g_autoptr(GString) text = g_string_new(NULL);
    for (size_t i = 0; i < json_array_size(list); i++) {
        const json_t *first = json_object_iter_value(json_object_iter(json_array_get(list, i)));
        g_string_append_printf(text, "%s%s", i ? " > " : "", json_string_value(first) ?: "?");
    }
    csv_add_text(table->out, table->style, text->str);
}

static void add_value(const struct table *table, const json_t *value, const char *format)
{
    char number[DBL_MAX_10_EXP + 16] = "";
    if (json_is_string(value)) {
        csv_add_text(table->out, table->style, json_string_value(value));
    } else if (json_is_array(value)) {
        add_list(table, value);
    } else if (json_is_boolean(value)) {
        g_string_append(table->out, json_is_true(value) ? "true," : "false,");
    } else {
        if (json_is_real(value))
            g_ascii_formatd(number, sizeof number, format, json_real_value(value));
        else if (json_is_integer(value))
            g_snprintf(number, sizeof number, "%" JSON_INTEGER_FORMAT, json_integer_value(value));
        g_string_append_c(g_string_append(table->out, number), ',');
    }
}

void table_take_row(struct table *table, json_t *row, const json_t *shared)
{
    for (guint i = 0; i < table->columns->len; i++) {
        const struct table_column *column = &g_array_index(table->columns, struct table_column, i);
        add_value(table, find_field(row, column->path) ?: find_field(shared, column->path),
                  column->format);
    }
    csv_end_row(table->out);
    json_decref(row);
}
