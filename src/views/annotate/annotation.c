#include "views/annotate/annotation.h"

#include "base/order.h"
#include "query/accesses.h"
#include "query/ranking.h"
#include "x86/disassembly.h"

#define FUNCTION_SIZE_MAX (16 << 20)

static void instruction_clear(void *pointer)
{
    struct annotated_instruction *instruction = pointer;
    g_free(instruction->text);
    tally_clear(&instruction->part.tally);
}

void annotation_destroy(struct annotation *annotation)
{
    g_array_unref(annotation->instructions);
    tally_clear(&annotation->unattributed);
    g_free(annotation);
}

struct listing {
    struct resolver *resolver;
    struct site start;
    uint64_t within; // The offset of `start` in its function.
    GArray *instructions;
};

static void add_instruction(void *context, const struct disassembled *each)
{
    const struct listing *listing = context;
    const struct site target = {listing->start.image, listing->start.offset + each->target};
    // A JIT's functions did not lie at the distances that they have in their image.
    const char *callee = each->leaves && !target.image->jit
                             ? resolver_function(listing->resolver, target)->name
                             : NULL;
    const struct annotated_instruction instruction = {
        listing->within + each->offset, g_strdup(each->text), callee, .level = LEVEL_UNKNOWN};
    g_array_append_val(listing->instructions, instruction);
}

// Lists the code around `offsets`, which are uint64_t. A JIT's function may have several
// compilations, which then follow one another.
static void list_code(struct annotation *annotation, struct resolver *resolver, const char *arch,
                      const struct image *image, GArray *offsets)
{
    g_array_sort(offsets, order_u64);
    uint64_t end = 0;
    for (guint i = 0; i < offsets->len; i++) {
        const struct site site = {image, g_array_index(offsets, uint64_t, i)};
        struct code code;
        if (site.offset < end || !resolver_code(resolver, site, &code) || code.start < end)
            continue;
        end = code.start + code.size;
        disassemble(&code, arch, add_instruction,
                    &(struct listing){resolver,
                                      {image, code.start},
                                      code.start - annotation->function->offset,
                                      annotation->instructions});
    }
}

static void add_cell(struct annotation *annotation, struct resolver *resolver,
                     const struct cell *cell)
{
    const struct annotated_instruction key = {
        .offset = cell->site.offset - annotation->function->offset, .level = LEVEL_UNKNOWN};
    const size_t before = count_up_to(annotation->instructions->data, sizeof key,
                                      annotation->instructions->len, key.offset);
    const bool known =
        before &&
        g_array_index(annotation->instructions, struct annotated_instruction, before - 1).offset ==
            key.offset;
    const guint index = (guint)before - known;
    if (!known)
        g_array_insert_val(annotation->instructions, index, key);
    struct annotated_instruction *instruction =
        &g_array_index(annotation->instructions, struct annotated_instruction, index);
    part_add_cell(&instruction->part, cell);
    if (precision_has_access(cell->precision))
        instruction->access = cell_access(resolver, cell);
    instruction->likely += cell->precision == PRECISION_LIKELY ? cell->tally.sums.samples : 0;
    const struct sums *own = &cell->tally.sums,
                      *most = instruction->costliest ? &instruction->costliest->tally.sums : NULL;
    if (!most || (ORDER(own->cost, most->cost) ?: ORDER(own->weight, most->weight)) > 0) {
        instruction->costliest = cell;
        instruction->level = cell->level;
    }
}

// All lines are asked for before the first is read, so that they are looked up in one batch.
static void locate_instructions(struct annotation *annotation, struct resolver *resolver,
                                const struct image *image)
{
    struct annotated_instruction *all = (void *)annotation->instructions->data;
    const uint64_t start = annotation->function->offset;
    for (guint i = 0; i < annotation->instructions->len; i++)
        resolver_expect(resolver, (struct site){image, start + all[i].offset});
    for (guint i = 0; i < annotation->instructions->len; i++)
        all[i].location = resolver_location(resolver, (struct site){image, start + all[i].offset});
}

struct annotation *annotation_create(const struct view_input *input, struct site site)
{
    const struct profile *profile = input->profile;
    struct resolver *resolver = input->catalog->resolver;
    struct annotation *annotation = g_new(struct annotation, 1);
    *annotation =
        (struct annotation){resolver_function(resolver, site),
                            g_array_new(false, false, sizeof(struct annotated_instruction))};
    g_array_set_clear_func(annotation->instructions, instruction_clear);
    g_autoptr(GArray) offsets = g_array_new(false, false, sizeof(uint64_t));
    g_array_append_val(offsets, site.offset);
    g_autoptr(GPtrArray) cells = g_ptr_array_new();
    for (uint32_t i = 0, count = profile_cell_count(profile); i < count; i++) {
        const struct cell *cell = profile_cell_at(profile, i);
        if (cell->hidden || cell->site.offset - annotation->function->offset > FUNCTION_SIZE_MAX ||
            resolver_function(resolver, cell->site) != annotation->function)
            continue;
        cell_expect_access(resolver, cell);
        if (cell->site.image->jit)
            g_array_append_val(offsets, cell->site.offset);
        if (cell_has_address(cell))
            g_ptr_array_add(cells, UNCONST(cell));
        else
            tally_add_cell(&annotation->unattributed, cell);
    }
    list_code(annotation, resolver, input->recording->machine.arch, site.image, offsets);
    for (guint i = 0; i < cells->len; i++)
        add_cell(annotation, resolver, cells->pdata[i]);
    locate_instructions(annotation, resolver, site.image);
    return annotation;
}

GPtrArray *annotations_create(const struct session *session, const struct profile *profile,
                              unsigned top)
{
    const struct view_input input = view_input_of(session, profile);
    const struct ranking_request request = {*input.keys, column_named("share"), top};
    g_autoptr(ranking_t) functions = ranking_create(input.catalog, profile, &request);
    GPtrArray *annotations = g_ptr_array_new_with_free_func((GDestroyNotify)annotation_destroy);
    for (guint i = 0; i < functions->rows->len; i++)
        g_ptr_array_add(
            annotations,
            annotation_create(&input, ((const struct row *)functions->rows->pdata[i])->cell->site));
    return annotations;
}
