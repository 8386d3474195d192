#include "views/annotate/output.h"

#include "base/names.h"
#include "query/accesses.h"
#include "query/code_keys.h"
#include "views/summary.h"
#include "views/values.h"

#include <inttypes.h>

#define SHOWN_WHOLE_UP_TO 100 // Instructions. Of a longer function, only those near a sample show.
#define NEAR 6
#define HOT_SHARE 0.05 // A page marks the instructions that have this much of the cost.

static const struct annotated_instruction *instruction_at(const struct annotation *annotation,
                                                          guint index)
{
    return &g_array_index(annotation->instructions, struct annotated_instruction, index);
}

static bool has_figures(const struct tally *tally)
{
    return tally->sums.samples || tally_joined(tally, PROFILE_TIMED)->sums.samples;
}

static bool is_shown(const struct annotation *annotation, guint index)
{
    bool shown = annotation->instructions->len <= SHOWN_WHOLE_UP_TO;
    for (guint i = index - MIN(index, NEAR);
         i < MIN(index + NEAR + 1, annotation->instructions->len); i++)
        shown |= has_figures(&instruction_at(annotation, i)->part.tally);
    return shown;
}

struct listing_grid {
    struct grid *grid;
    const struct profile *profile;
    GArray *columns;
};

static void add_row(const struct listing_grid *listing, char *text, const struct tally *tally,
                    enum level level)
{
    grid_take_cell(listing->grid, text);
    for (guint i = 0; has_figures(tally) && i < listing->columns->len; i++)
        summary_add_figure(listing->grid, g_array_index(listing->columns, struct column, i),
                           listing->profile, tally);
    if (has_figures(tally) && traits_know_levels(&listing->profile->traits))
        grid_take_cell(listing->grid, g_strdup(level_names[level]));
    grid_end_row(listing->grid);
}

// NULL where the code is not at hand.
static char *instruction_text(const struct annotated_instruction *instruction, bool folds)
{
    if (!instruction->callee)
        return g_strdup(instruction->text);
    g_autofree char *callee =
        folds ? name_fold(instruction->callee) : g_strdup(instruction->callee);
    return g_strdup_printf("%s <%s>", instruction->text, callee);
}

static void add_instruction(const struct listing_grid *listing,
                            const struct annotated_instruction *instruction)
{
    const struct tally *tally = &instruction->part.tally;
    const char *mark = !instruction->likely                         ? ""
                       : instruction->likely == tally->sums.samples ? "(likely) "
                                                                    : "(partly likely) ";
    const char *label = instruction->access ? access_label(instruction->access) : NULL;
    g_autofree char *text = instruction_text(instruction, true), *data = name_fold(label ?: "");
    if (profile_share(listing->profile, &tally->sums) >= HOT_SHARE)
        grid_mark_row(listing->grid, ROW_HOT);
    add_row(listing,
            g_strdup_printf(INSTRUCTION_OFFSET "%s%s%s%s", instruction->offset, mark,
                            text ?: "(no code)", label ? "  # " : "", data),
            tally, instruction->level);
}

// Lines come in the order of the code, not of the file, so their indents would only mislead.
static void add_source_line(struct grid *grid, struct source_files *sources,
                            const struct frame *frame)
{
    g_autofree char *file = g_path_get_basename(frame->file);
    g_autofree char *text = g_strdelimit(
        g_strdup(source_files_line(sources, frame->file, frame->line) ?: ""), "\t", ' ');
    grid_take_remark(grid, g_strdup_printf("%s:%u  %s", file, frame->line, g_strchug(text)));
}

static void add_columns(const struct listing_grid *listing)
{
    const struct profile *profile = listing->profile;
    const bool timed = profile_timed(profile);
    const struct column wanted[] = {column_named("cost"),
                                    column_named("share"),
                                    column_named(timed ? "loads" : "samples"),
                                    column_named("miss_rate"),
                                    column_of(profile->traits.latency, "mean"),
                                    column_named("cpu_time")};
    grid_add_labels(listing->grid, "Source and Instructions");
    for (size_t i = 0; i < G_N_ELEMENTS(wanted); i++) {
        if (column_possible(wanted[i], profile) &&
            (wanted[i].measure->needs != HAS_L1_MISS || timed) &&
            (wanted[i].measure->needs != HAS_CPU_TIME || profile->total.sums.cpu_time)) {
            summary_add_column(listing->grid, wanted[i], profile, false);
            g_array_append_val(listing->columns, wanted[i]);
        }
    }
    if (traits_know_levels(&profile->traits))
        grid_add_figures(listing->grid, "Level", "Level", false);
}

struct grid *grid_of_annotation(const struct annotation *annotation, const struct profile *profile,
                                struct source_files *sources, const struct style *style)
{
    g_autoptr(GArray) columns = g_array_new(false, false, sizeof(struct column));
    const struct listing_grid listing = {grid_create(style), profile, columns};
    listing.grid->clips = true;
    add_columns(&listing);
    const struct frame *last = NULL;
    for (guint i = 0; i < annotation->instructions->len; i++) {
        const struct annotated_instruction *instruction = instruction_at(annotation, i);
        const struct frame *frame = innermost_frame(instruction->location);
        if (!is_shown(annotation, i)) {
            if (!i || is_shown(annotation, i - 1))
                grid_take_remark(listing.grid, g_strdup("  ..."));
            continue;
        }
        if (frame && (!last || last->file != frame->file || last->line != frame->line))
            add_source_line(listing.grid, sources, frame);
        last = frame;
        add_instruction(&listing, instruction);
    }
    if (has_figures(&annotation->unattributed))
        add_row(&listing, g_strdup("(at no one instruction)"), &annotation->unattributed,
                LEVEL_UNKNOWN);
    return listing.grid;
}

static json_t *json_of_annotations(const GPtrArray *annotations, const struct profile *profile,
                                   struct source_files *sources)
{
    json_t *functions = json_array();
    for (guint i = 0; i < annotations->len; i++) {
        const struct annotation *annotation = annotations->pdata[i];
        g_autofree char *name = key_describe_function(annotation->function);
        json_t *rows = json_array();
        for (guint k = 0; k < annotation->instructions->len; k++) {
            const struct annotated_instruction *each = instruction_at(annotation, k);
            const struct frame *frame = innermost_frame(each->location);
            const struct typed_access *access = each->access ?: &(const struct typed_access){0};
            const char *source =
                frame ? source_files_line(sources, frame->file, frame->line) : NULL;
            g_autofree char *text = instruction_text(each, false);
            json_t *row = json_object();
            fields_set(row, "offset", json_integer((json_int_t)each->offset));
            fields_set_text(row, "instruction", text);
            fields_set_text(row, "file", frame ? frame->file : NULL);
            fields_set_integer(row, "line", frame, frame ? frame->line : 0);
            fields_set_text(row, "source", source);
            fields_set_text(row, "level",
                            each->level == LEVEL_UNKNOWN ? NULL : level_names[each->level]);
            fields_set(row, "likely_samples", json_count(each->likely));
            fields_set_text(row, "type", access->type);
            fields_set_text(row, "member", access->member);
            fields_set_text(row, "untyped", access_untyped_word(access));
            json_array_append_new(rows, json_with_figures(row, profile, &each->part.tally));
        }
        json_array_append_new(
            functions,
            json_pack("{so so so so}", "function", text_to_json(name), "image",
                      text_to_json(annotation->function->image->name), "rows", rows, "unattributed",
                      json_with_figures(json_object(), profile, &annotation->unattributed)));
    }
    return json_pack("{so}", "functions", functions);
}

void annotations_write(struct printout *output, const struct session *session,
                       const GPtrArray *annotations, GPtrArray *warnings)
{
    const struct view_input input = view_input_of(session, NULL);
    const struct profile *profile = input.profile;
    g_autoptr(source_files_t) sources = source_files_create(input.source_directories);
    for (guint i = 0; i < annotations->len; i++)
        annotation_check_sources(annotations->pdata[i], input.catalog->resolver, sources, warnings);
    if (output->format == FORMAT_JSON) {
        json_take_view(output->text, json_of_annotations(annotations, profile, sources), &input,
                       warnings);
        return;
    }
    struct document *document =
        summary_of_profile(output, "Annotated Source", &input, (struct column){0}, warnings);
    g_auto(GStrv) names = g_new0(char *, annotations->len + 1);
    for (guint i = 0; i < annotations->len; i++)
        names[i] = key_describe_function(((struct annotation *)annotations->pdata[i])->function);
    names_fold(names, annotations->len, 1);
    for (guint i = 0; i < annotations->len; i++) {
        const struct annotation *annotation = annotations->pdata[i];
        g_autofree char *heading =
            g_strconcat(names[i], ", in ", annotation->function->image->name, NULL);
        document_add_section(document, heading,
                             grid_of_annotation(annotation, profile, sources, &output->style));
    }
    sentences_add(document_add_section(document, "Notes", NULL),
                  "Shares are of the functions that were asked for. Source is as it is on disk "
                  "now; if it is missing, pass --source-dir.");
}

void annotation_check_sources(const struct annotation *annotation, struct resolver *resolver,
                              struct source_files *sources, GPtrArray *warnings)
{
    const int64_t built = resolver_status(resolver, annotation->function->image).built;
    // Only the innermost frame's line is shown, but an outer one may tell more about its file.
    g_autoptr(GHashTable) worst = g_hash_table_new(g_str_hash, g_str_equal);
    for (guint i = 0; i < annotation->instructions->len; i++) {
        const struct location *location = instruction_at(annotation, i)->location;
        if (!location || (i && location == instruction_at(annotation, i - 1)->location))
            continue;
        for (uint32_t k = 0; k < location->depth; k++) {
            const struct frame *frame = &location->frames[k];
            const enum source_match match = source_files_match(sources, frame, built);
            if (match > GPOINTER_TO_UINT(g_hash_table_lookup(worst, frame->file)))
                g_hash_table_insert(worst, UNCONST(frame->file), GUINT_TO_POINTER(match));
        }
    }
    for (guint i = 0; i < annotation->instructions->len; i++) {
        const struct frame *frame = innermost_frame(instruction_at(annotation, i)->location);
        void *match;
        if (frame && g_hash_table_steal_extended(worst, frame->file, NULL, &match)) {
            g_autofree char *warning = source_warning(frame->file, GPOINTER_TO_UINT(match));
            sentences_add(warnings, "%s", warning);
        }
    }
}
