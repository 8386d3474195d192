#include "views/sharing/output.h"

#include "base/order.h"
#include "query/data_keys.h"
#include "views/sharing/sharing.h"
#include "views/summary.h"
#include "views/values.h"

static const char *kind_of(const struct contended_line *line)
{
    return line->is_true_sharing ? "true" : "false";
}

static const char *thread_of(const struct catalog *catalog, const struct line_access *access)
{
    return threads_name(catalog->threads, access->thread_name) ?: "[unknown]";
}

static void take_count(struct grid *grid, uint32_t count)
{
    grid_take_figure(grid, g_strdup_printf("%u", count), count);
}

// With many threads, only so many rows of a line are shown: those with the most samples.
#define ACCESSES_SHOWN_MAX 24

static int busier_first(const void *left, const void *right)
{
    const struct line_access *a = *(struct line_access *const *)left,
                             *b = *(struct line_access *const *)right;
    return ORDER(b->samples, a->samples);
}

static struct grid *grid_of_line(const struct catalog *catalog, const struct contended_line *line,
                                 const struct style *style, bool hardware)
{
    static const char *const headings[] = {"At",    "Member", "Thread", "Source",
                                           "Reads", "Writes", "HITM"};
    struct grid *grid = grid_create(style);
    grid_add_columns(grid, headings, 4, G_N_ELEMENTS(headings) - !hardware);
    g_autoptr(GPtrArray) busiest = g_ptr_array_new();
    g_ptr_array_extend(busiest, line->line_accesses, NULL, NULL);
    g_ptr_array_sort(busiest, busier_first);
    g_ptr_array_set_size(busiest, (gint)MIN(busiest->len, ACCESSES_SHOWN_MAX));
    for (guint i = 0; i < line->line_accesses->len; i++) {
        const struct line_access *access = line->line_accesses->pdata[i];
        if (!g_ptr_array_find(busiest, access, NULL))
            continue;
        grid_take_cell(grid, g_strdup_printf("+%u", (unsigned)(access->place.address % LINE_SIZE)));
        grid_take_cell(grid, g_strdup(sharing_member(catalog, access)
                                          ?: line_access_object(access, catalog->objects)->member));
        grid_take_cell(grid, g_strdup_printf("%s (%u)", thread_of(catalog, access), access->tid));
        grid_take_cell(grid, sharing_source(catalog, access, NULL));
        take_count(grid, access->samples - access->writes);
        take_count(grid, access->writes);
        if (hardware)
            take_count(grid, access->hitm);
    }
    grid_fold_names(grid);
    return grid;
}

static void add_notes(bool hardware, const struct contention *contention, GPtrArray *notes)
{
    if (hardware)
        sentences_add(notes, "HITM is a load that found the line modified in another cache. On AMD "
                             "that is common within one L3, and Zen 3 does not tell of it at all.");
    else
        sentences_add(notes, "The timer cannot see the caches. These lines are likely contended, "
                             "since threads on different CPUs use them and one writes.");
    if (contention->crowded)
        sentences_add(notes,
                      "There were too many lines to follow all, so some lack their first samples.");
}

static json_t *json_of_offsets(const struct catalog *catalog, const struct contended_line *line)
{
    json_t *offsets = json_array(), *offset = NULL;
    struct line_access *const *all = (struct line_access *const *)line->line_accesses->pdata;
    for (guint i = 0; i < line->line_accesses->len; i++) {
        const struct line_access *access = all[i];
        const struct object *object = line_access_object(access, catalog->objects);
        if (!i || access->place.address != all[i - 1]->place.address) {
            offset = json_pack("{si so so s[]}", "offset", (int)(access->place.address % LINE_SIZE),
                               "object", text_to_json(object->name), "member",
                               text_to_json(object->member), "accesses");
            json_array_append_new(offsets, offset);
        }
        const char *member = sharing_member(catalog, access);
        if (member) // Another access to this offset may have had none.
            fields_set_text(offset, "member", member);
        json_t *fields = json_pack(
            "{so sI sI sI sI}", "thread", text_to_json(thread_of(catalog, access)), "tid",
            (json_int_t)access->tid, "reads", (json_int_t)(access->samples - access->writes),
            "writes", (json_int_t)access->writes, "hitm", (json_int_t)access->hitm);
        g_free(sharing_source(catalog, access, fields));
        json_array_append_new(json_object_get(offset, "accesses"), fields);
    }
    return offsets;
}

static json_t *json_of_lines(const struct catalog *catalog, const GArray *lines, bool hardware,
                             const GPtrArray *notes)
{
    json_t *rows = json_array();
    for (guint i = 0; i < lines->len; i++) {
        const struct contended_line *line = &g_array_index(lines, struct contended_line, i);
        g_autofree char *place = data_keys_place_text(line->place);
        json_array_append_new(
            rows, json_pack("{ss ss sf sI sI so so so}", "cacheline", place, "kind", kind_of(line),
                            "share", line->share, "samples", (json_int_t)line->samples, "threads",
                            (json_int_t)line->threads, "hitm",
                            hardware ? json_integer(line->hitm) : json_null(), "store_misses",
                            hardware ? json_integer(line->store_misses) : json_null(), "offsets",
                            json_of_offsets(catalog, line)));
    }
    return json_pack("{so so}", "rows", rows, "notes", json_of_sentences(notes));
}

void sharing_write(struct printout *output, const struct session *session, const GArray *lines,
                   const GPtrArray *warnings)
{
    const struct view_input input = view_input_of(session, NULL);
    const struct catalog *catalog = input.catalog;
    const bool hardware = input.profile->traits.samples_operations;
    g_autoptr(GPtrArray) notes = g_ptr_array_new_with_free_func(g_free);
    add_notes(hardware, collections_result(&session->collections, &contention_collector), notes);
    sharing_expect_members(catalog, lines);
    if (output->format == FORMAT_JSON) {
        json_take_view(output->text, json_of_lines(catalog, lines, hardware, notes), &input,
                       warnings);
        return;
    }
    struct document *document =
        summary_of_profile(output, "Contended Cache Lines", &input, (struct column){0}, warnings);
    document->under_table = g_strdup(lines->len ? NULL : "No contended cache line was found.");
    document->table = lines->len ? grid_create(&output->style) : NULL;
    static const char *const headings[] = {"Data",    "Sharing", "Share",        "Samples",
                                           "Threads", "HITM",    "Store\nMisses"};
    if (lines->len)
        grid_add_columns(document->table, headings, 1, G_N_ELEMENTS(headings) - (hardware ? 0 : 2));
    for (guint i = 0; i < lines->len; i++) {
        const struct contended_line *line = &g_array_index(lines, struct contended_line, i);
        grid_take_cell(document->table, sharing_members(catalog, line));
        grid_take_cell(document->table, g_strdup(kind_of(line)));
        grid_take_figure(document->table, style_percent(line->share), line->share);
        const uint32_t counts[] = {line->samples, line->threads, line->hitm, line->store_misses};
        for (size_t k = 0; k < (hardware ? 4 : 2); k++)
            take_count(document->table, counts[k]);
        g_autofree char *place = data_keys_place_text(line->place);
        g_autofree char *heading = g_strdup_printf("Line %s: %s%s sharing", place,
                                                   hardware ? "" : "likely ", kind_of(line));
        document_add_detail(
            document, sharing_members(catalog, line),
            g_strdup_printf("Its accesses are listed below, under \"%s\".", heading));
        GPtrArray *under = document_add_section(
            document, heading, grid_of_line(catalog, line, &output->style, hardware));
        if (line->line_accesses->len > ACCESSES_SHOWN_MAX)
            sentences_add(
                under, "These are the %d of %u rows with the most samples. --format json has all.",
                ACCESSES_SHOWN_MAX, line->line_accesses->len);
    }
    if (document->table)
        grid_fold_names(document->table);
    sentences_add_all(document_add_section(document, "Notes", NULL), notes);
}
