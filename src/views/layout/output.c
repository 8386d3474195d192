#include "views/layout/output.h"

#include "base/names.h"
#include "query/code_keys.h"
#include "views/layout/source.h"
#include "views/layout/wording.h"
#include "views/summary.h"
#include "views/values.h"

#include <inttypes.h>

#define OTHERS_NAMED_MAX 5

struct member_grid {
    struct grid *grid;
    const struct profile *profile;
    const struct proposal *proposal;
    unsigned column_count;
    struct column columns[4]; // Reads and writes come after the first two.
};

static const char *plural(uint64_t count)
{
    return count == 1 ? "" : "s";
}

static void add_hole(struct grid *grid, uint64_t bits, const char *what)
{
    const uint64_t count = bits % 8 ? bits : bits / 8;
    if (!bits)
        return;
    grid_mark_row(grid, ROW_GAP);
    grid_take_remark(grid, g_strdup_printf("  /* %s of %" PRIu64 " %s%s */", what, count,
                                           bits % 8 ? "bit" : "byte", plural(count)));
}

static void add_figures(const struct member_grid *table, const struct member_usage *usage)
{
    const struct profile *profile = table->profile;
    for (unsigned i = 0; (usage->tally || usage->reads || usage->writes) && i < table->column_count;
         i++) {
        const struct column column = table->columns[i];
        if (usage->tally)
            summary_add_figure(table->grid, column, profile, usage->tally);
        else
            grid_take_cell(table->grid, g_strdup(""));
        if (i == 1) {
            grid_take_cell(table->grid, g_strdup_printf("%u", usage->reads));
            grid_take_cell(table->grid, g_strdup_printf("%u", usage->writes));
        }
    }
    grid_end_row(table->grid);
}

static char *offset_text(const struct layout_member *member, const struct placement *place)
{
    return member->bit_size ? g_strdup_printf("%" PRIu64 ":%u", place->offset, place->bit_offset)
                            : g_strdup_printf("%" PRIu64, place->offset);
}

static char *label_of(const struct layout_member *member)
{
    if (member->is_tag)
        return g_strdup(member->is_niche ? "tag (in unused values of a field)" : "tag");
    return member->is_base ? g_strconcat(layout_member_label(member), " (base class)", NULL)
                           : source_declaration(member);
}

static void add_member(const struct member_grid *table, const struct placement *place)
{
    const struct proposal *proposal = table->proposal;
    const struct layout_member *member = &proposal->usage->layout->members[place->member];
    const bool hot = proposal->constraints[place->member].heat == HEAT_HOT;
    g_autofree char *label = label_of(member);
    grid_mark_row(table->grid, hot ? ROW_HOT : ROW_PLAIN);
    grid_take_cell(table->grid, g_strconcat(hot ? "> " : "  ", label, NULL));
    grid_take_cell(table->grid, offset_text(member, place));
    grid_take_cell(table->grid, g_strdup_printf("%" PRIu64, place->size));
    add_figures(table, &proposal->usage->members[place->member]);
}

static void add_members(const struct member_grid *table)
{
    const struct type_layout *layout = table->proposal->usage->layout;
    const struct arrangement *arrangement = table->proposal->before;
    uint64_t end = 0, line = 0;
    for (uint32_t i = 0; i < arrangement->count; i++) {
        const struct placement *place = &arrangement->placements[i];
        add_hole(table->grid, arrangement_hole(arrangement, layout, i, &end), "hole");
        if (place->offset / LINE_SIZE > line && !layout_is_enum(layout)) {
            line = place->offset / LINE_SIZE;
            grid_mark_row(table->grid, ROW_BOUNDARY);
            grid_take_remark(table->grid,
                             g_strdup_printf("--- cache line %" PRIu64 ", at %" PRIu64 " ---", line,
                                             line * LINE_SIZE));
        }
        add_member(table, place);
    }
    add_hole(table->grid, arrangement_hole(arrangement, layout, arrangement->count, &end),
             "padding");
}

static struct grid *grid_of_present(const struct profile *profile, const struct proposal *proposal,
                                    const struct style *style)
{
    const struct traits *traits = &profile->traits;
    struct member_grid table = {grid_create(style), profile, proposal};
    const struct column wanted[] = {column_named(traits->can_have & HAS_COST ? "cost" : "samples"),
                                    column_named("share"), column_named("miss_rate"),
                                    column_of(traits->latency, "mean")};
    grid_add_columns(table.grid, (const char *[]){"Member", "Offset", "Size"}, 1, 3);
    for (size_t i = 0; i < G_N_ELEMENTS(wanted); i++) {
        if (i > 1 && !column_possible(wanted[i], profile))
            continue;
        summary_add_column(table.grid, wanted[i], profile, false);
        table.columns[table.column_count++] = wanted[i];
        if (i == 1)
            grid_add_columns(table.grid, (const char *[]){"Reads", "Writes"}, 0, 2);
    }
    add_members(&table);
    if (proposal->usage->unplaced.tally) {
        for (unsigned i = 0; i < 3; i++)
            grid_take_cell(table.grid, g_strdup(i ? "" : "  (at no one member)"));
        add_figures(&table, &proposal->usage->unplaced);
    }
    return table.grid;
}

static void add_proposal(struct document *document, const struct proposal *proposal)
{
    const struct type_layout *layout = proposal->usage->layout;
    g_autofree char *name = name_fold(layout->name),
                    *heading = g_strconcat(proposal_kind_names[proposal->kind].heading, name,
                                           proposal->is_worthwhile ? "" : " (little gain)", NULL),
                    *steps = proposal_describe_steps(proposal);
    GPtrArray *sentences =
        document_add_code(document, heading, source_language(layout), source_of_proposal(proposal));
    g_ptr_array_add(sentences, proposal_describe(proposal));
    g_ptr_array_add(sentences, proposal_describe_gain(proposal));
    if (*steps)
        g_ptr_array_add(sentences, g_steal_pointer(&steps));
}

static void add_type(struct document *document, const struct layout_evidence *evidence,
                     const struct proposal *proposal, const struct style *style)
{
    const struct type_usage *usage = proposal->usage;
    const struct type_layout *layout = usage->layout;
    g_autofree char *share = style_percent(profile_share(evidence->profile, &usage->sums));
    g_autofree char *samples = style_count(usage->sums.samples);
    g_autofree char *whole_name =
        key_describe_function(resolver_function(evidence->resolver, usage->costliest->site));
    g_autofree char *function = name_fold(whole_name);
    g_autofree char *heading =
        g_strdup_printf("%s %s: %" PRIu64 " byte%s, %s of the cost", layout->keyword, layout->name,
                        layout->size, plural(layout->size), share);
    GPtrArray *sentences = document_add_section(
        document, heading, grid_of_present(evidence->profile, proposal, style));
    sentences_add(sentences, "It has %s sample%s, and its costliest access is in %s.", samples,
                  plural(usage->sums.samples), function);
    for (uint32_t i = 0; i < layout->count; i++) {
        if (usage->members[i].indexed)
            sentences_add(sentences, "An array longer than a cache line is never counted as hot, "
                                     "since the index is not known.");
    }
    if (proposal->no_proposal_reason)
        sentences_add(sentences, "No change is proposed. %s", proposal_describe_reason(proposal));
    else
        add_proposal(document, proposal);
}

static void add_others(const struct layout_view *view, GPtrArray *notes)
{
    g_autoptr(GString) others = g_string_new(NULL);
    for (guint i = 0, named = 0; i < view->usages->len && named < OTHERS_NAMED_MAX; i++) {
        const struct type_usage *usage = view->usages->pdata[i];
        g_autofree char *share = style_percent(profile_share(view->evidence.profile, &usage->sums));
        if (!g_ptr_array_find(view->chosen, usage, NULL))
            g_string_append_printf(others, "%s%s (%s)", named++ ? ", " : "", usage->layout->name,
                                   share);
    }
    if (others->len)
        sentences_add(notes, "The costliest of the other structs: %s.", others->str);
}

static void add_notes(const struct layout_view *view, GPtrArray *notes)
{
    sentences_add(notes,
                  "Reads and Writes count samples. A hot member, marked >, is among the most used, "
                  "or has 1%% of its struct's cost, or threads contend for its line.");
    if (view->evidence.profile->traits.infers_access)
        sentences_add(notes,
                      "The timer sees mostly the first miss of each cache line, so a member that "
                      "is used just after its neighbour may look cold. After a change, record "
                      "again to find such members.");
    if (!view->evidence.contended)
        sentences_add(notes, "With this filter, contention between threads was not looked for.");
    g_autoptr(GHashTable) names = g_hash_table_new(g_str_hash, g_str_equal);
    for (guint i = 0; i < view->proposals->len; i++) {
        const struct proposal *proposal = view->proposals->pdata[i];
        const char *name = proposal->usage->layout->name;
        if (!g_hash_table_add(names, UNCONST(name)))
            sentences_add(notes, "Different types are named %s, and each is shown alone.", name);
    }
    add_others(view, notes);
}

void layout_write(struct printout *output, const struct session *session,
                  const struct layout_view *view)
{
    const struct view_input input = view_input_of(session, NULL);
    g_autoptr(GPtrArray) notes = g_ptr_array_new_with_free_func(g_free);
    add_notes(view, notes);
    if (output->format == FORMAT_JSON) {
        json_t *types = json_array();
        for (guint i = 0; i < view->proposals->len; i++)
            json_array_append_new(types,
                                  json_of_layout(&view->evidence, view->proposals->pdata[i]));
        json_take_view(output->text,
                       json_pack("{so so}", "types", types, "notes", json_of_sentences(notes)),
                       &input, view->warnings);
        return;
    }
    struct document *document =
        summary_of_profile(output, "Struct Layout", &input, (struct column){0}, view->warnings);
    for (guint i = 0; i < view->proposals->len; i++)
        add_type(document, &view->evidence, view->proposals->pdata[i], &output->style);
    sentences_add_all(document_add_section(document, "Notes", NULL), notes);
}
