#include "views/layout/arrangement.h"

#include "base/order.h"
#include "symbolize/data_objects.h"

#define POINTER_SIZE 8
#define FILLERS_TRIED 256       // For each hole, so that a huge struct takes linear time.
#define SIZE_LIMIT (1ULL << 40) // With this, no count of bits overflows.

// Members that move as one: a single member, or a run of bit-fields.
struct unit {
    uint32_t first, count;
    uint32_t alignment; // Of its start, which is 1 for bit-fields.
    struct constraint constraint;
    bool large, placed;
};

struct packer {
    const struct type_layout *layout;
    struct arrangement *result;
    uint64_t end; // In bits, like all positions here.
};

static uint64_t round_up(uint64_t value, uint64_t step)
{
    return (value + step - 1) / step * step;
}

static uint64_t start_of(const struct layout_member *member)
{
    return 8 * member->offset + member->bit_offset;
}

static uint64_t bits_of(const struct layout_member *member)
{
    return member->bit_size ?: 8 * member->size;
}

// A bit-field takes the next free bit, unless it would then cross a boundary of its declared type.
static uint64_t next_start(const struct layout_member *member, uint64_t end)
{
    const uint64_t step = 8 * (uint64_t)MAX(member->alignment, 1);
    return member->bit_size && end % step + member->bit_size <= step ? end : round_up(end, step);
}

static uint64_t padded_size(uint64_t end, uint32_t alignment)
{
    return round_up(round_up(end, 8) / 8, MAX(alignment, 1));
}

static struct arrangement *arrangement_empty(const struct type_layout *layout)
{
    return g_malloc0(sizeof(struct arrangement) + layout->count * sizeof(struct placement));
}

static void put(struct packer *packer, uint32_t index, uint64_t start, bool starts_line)
{
    const uint64_t bits = bits_of(&packer->layout->members[index]);
    packer->result->placements[packer->result->count++] = (struct placement){
        index, start / 8, (start % 8 + bits + 7) / 8, (uint32_t)(start % 8), starts_line};
    packer->end = MAX(packer->end, start + bits);
}

struct arrangement *arrangement_present(const struct type_layout *layout)
{
    struct packer packer = {layout, arrangement_empty(layout)};
    for (uint32_t i = 0; i < layout->count; i++)
        put(&packer, i, start_of(&layout->members[i]), false);
    packer.result->size = layout->size;
    return packer.result;
}

bool layout_can_be_aligned(const struct type_layout *layout)
{
    return layout->language != LANGUAGE_GO;
}

// The first bit from `end` on that cannot be in one cache line with the bits before `end`.
static uint64_t next_line(const struct type_layout *layout, uint64_t end)
{
    return layout_can_be_aligned(layout) ? round_up(end, 8ULL * LINE_SIZE)
                                         : round_up(end, 8) + 8ULL * LINE_SIZE;
}

struct arrangement *arrangement_with_own_lines(const struct type_layout *layout)
{
    struct arrangement *arrangement = arrangement_present(layout);
    arrangement->size = padded_size(next_line(layout, 8 * layout->size), layout->alignment);
    arrangement->has_own_lines = true;
    return arrangement;
}

// Puts each variant after a tag of `tag_size` bytes.
static struct arrangement *place_variants(const struct type_layout *layout, uint32_t boxed,
                                          uint64_t tag_size)
{
    struct arrangement *arrangement = arrangement_present(layout);
    uint64_t end = 0, alignment = POINTER_SIZE;
    for (uint32_t i = 0; i < layout->count; i++) {
        const struct layout_member *member = &layout->members[i];
        const uint64_t size = member->is_tag ? tag_size
                              : i == boxed   ? POINTER_SIZE
                                             : member->data_size,
                       step = i == boxed       ? POINTER_SIZE
                              : member->is_tag ? 1
                                               : MAX(member->alignment, 1);
        // Its fields are in order of rising alignment, so only its end has to be aligned.
        const uint64_t own_end = member->is_tag ? size : round_up(tag_size + size, step);
        arrangement->placements[i] = (struct placement){i, own_end - size, size};
        end = MAX(end, own_end);
        alignment = MAX(alignment, step);
    }
    arrangement->size = round_up(end, alignment);
    return arrangement;
}

struct arrangement *arrangement_with_box(const struct type_layout *layout, uint32_t *boxed)
{
    uint64_t largest = 0, tag_size = 0;
    for (uint32_t i = 0; i < layout->count; i++) {
        const struct layout_member *member = &layout->members[i];
        if (member->is_tag) {
            tag_size = member->is_niche ? 1 : MIN(member->size, POINTER_SIZE);
        } else if (member->data_size > largest) {
            largest = member->data_size;
            *boxed = i;
        }
    }
    if (!largest || !tag_size)
        return NULL;
    g_autofree struct arrangement *arrangement = place_variants(layout, *boxed, tag_size);
    return 2 * arrangement->size <= layout->size ? g_steal_pointer(&arrangement) : NULL;
}

uint64_t arrangement_hole(const struct arrangement *arrangement, const struct type_layout *layout,
                          uint32_t index, uint64_t *end)
{
    const struct placement *at = &arrangement->placements[index];
    const bool last = index == arrangement->count;
    const uint64_t start = last ? 8 * arrangement->size : 8 * at->offset + at->bit_offset;
    const uint64_t hole = start - MIN(start, *end);
    if (!last)
        *end = MAX(*end, start + bits_of(&layout->members[at->member]));
    return last || !layout_is_enum(layout) ? hole : 0; // Another variant may use those bytes.
}

// It takes no room, so its place does not matter.
static bool is_empty(const struct layout_member *member)
{
    return member->is_empty && !member->is_fixed;
}

// The members from `first` up to `end` may move, unless they are empty.
struct movable {
    uint32_t first, end;
    uint64_t start; // The first bit that is free for them.
    bool follows_base;
};

static struct movable movable_of(const struct type_layout *layout)
{
    struct movable movable = {0, layout->count};
    const struct layout_member *members = layout->members;
    for (; movable.first < movable.end; movable.first++) {
        const struct layout_member *member = &members[movable.first];
        if (!member->is_fixed && !is_empty(member))
            break;
        movable.start = MAX(movable.start, member->size ? start_of(member) + bits_of(member) : 0);
        movable.follows_base |= member->is_base;
    }
    while (movable.first < movable.end && members[movable.end - 1].is_fixed)
        movable.end--;
    // Whether C++ puts members in the padding at the end of a base class depends on how that class
    // is declared. The present first member shows which holds.
    if (movable.follows_base && movable.first < movable.end) {
        const struct layout_member *first = &members[movable.first];
        const uint64_t past_padding = 8 * padded_size(movable.start, layout->alignment);
        movable.start = MIN(start_of(first), next_start(first, past_padding));
    }
    return movable;
}

bool layout_can_be_reordered(const struct type_layout *layout)
{
    if (layout_is_enum(layout) || g_str_equal(layout->keyword, "union"))
        return false;
    const struct movable movable = movable_of(layout);
    uint64_t end = movable.start;
    for (uint32_t i = movable.first; i < layout->count; i++) {
        const struct layout_member *member = &layout->members[i];
        if (is_empty(member))
            continue;
        if ((member->is_fixed && i < movable.end) || member->is_base || member->size > SIZE_LIMIT ||
            member->offset > SIZE_LIMIT || member->alignment > MAX(layout->alignment, 1) ||
            start_of(member) != next_start(member, end))
            return false;
        end = start_of(member) + bits_of(member);
    }
    // A struct that needs no alignment is packed or all bytes, and so most likely a fixed format.
    return layout->alignment > 1 && padded_size(end, layout->alignment) == layout->size;
}

static GArray *units_of(const struct type_layout *layout, struct movable movable,
                        const struct constraint *constraints)
{
    GArray *units = g_array_new(false, false, sizeof(struct unit));
    for (uint32_t i = movable.first; i < movable.end; i++) {
        const struct layout_member *member = &layout->members[i];
        if (is_empty(member))
            continue;
        if (!member->bit_size || i == movable.first || !member[-1].bit_size) {
            const struct unit unit = {i, 0, member->bit_size ? 1 : member->alignment,
                                      constraints[i], member->size > LINE_SIZE};
            g_array_append_val(units, unit);
        }
        struct unit *unit = &g_array_index(units, struct unit, units->len - 1);
        unit->count++;
        unit->constraint =
            (struct constraint){MIN(unit->constraint.heat, constraints[i].heat),
                                MAX(unit->constraint.group, constraints[i].group),
                                unit->constraint.is_written || constraints[i].is_written};
    }
    return units;
}

// Falling alignment leaves no holes. Written members go together, so that fewer cache lines have
// to be written back, or taken from other CPUs. Cold members keep their order, unless `*tight` is
// set.
static int compare_units(const void *left, const void *right, void *tight)
{
    const struct unit *a = left, *b = right;
    const bool cold = a->constraint.heat == HEAT_COLD;
    const int kind = ORDER(cold, b->constraint.heat == HEAT_COLD)
                         ?: ORDER(a->constraint.group, b->constraint.group);
    const int heat = ORDER(a->constraint.heat, b->constraint.heat);
    const int shape = ORDER(a->large, b->large) ?: ORDER(a->constraint.is_written, b->constraint.is_written) ?: ORDER(b->alignment, a->alignment);
    return kind ?: heat ?: cold && !*(const bool *)tight ? 0 : shape;
}

static uint64_t end_after(const struct packer *packer, const struct unit *unit)
{
    uint64_t end = packer->end;
    for (uint32_t i = unit->first; i < unit->first + unit->count; i++)
        end = next_start(&packer->layout->members[i], end) + bits_of(&packer->layout->members[i]);
    return end;
}

static void put_unit(struct packer *packer, struct unit *unit, bool starts_line)
{
    if (starts_line)
        packer->end = next_line(packer->layout, packer->end);
    for (uint32_t i = unit->first; i < unit->first + unit->count; i++)
        put(packer, i, next_start(&packer->layout->members[i], packer->end), starts_line);
    unit->placed = true;
}

// Puts later units that are cold, or of `group`, in the room up to `limit`.
static void fill_hole(struct packer *packer, GArray *units, guint from, uint32_t group,
                      uint64_t limit)
{
    for (guint i = from; i < MIN(units->len, from + FILLERS_TRIED) && packer->end < limit; i++) {
        struct unit *unit = &g_array_index(units, struct unit, i);
        if (!unit->placed &&
            (unit->constraint.heat == HEAT_COLD || unit->constraint.group == group) &&
            end_after(packer, unit) <= limit)
            put_unit(packer, unit, false);
    }
}

// Debug information does not tell where the data of a base class ends. A member that is at least
// as aligned as the present first one has the same offset wherever that is, so it goes first.
static void put_after_base(struct packer *packer, GArray *units, uint32_t first)
{
    const struct layout_member *present = &packer->layout->members[first];
    for (guint i = 0; i < units->len; i++) {
        struct unit *unit = &g_array_index(units, struct unit, i);
        if (unit->first == first || (!unit->constraint.group && !present->bit_size &&
                                     unit->alignment >= present->alignment &&
                                     !packer->layout->members[unit->first].bit_size)) {
            put_unit(packer, unit, false);
            return;
        }
    }
}

static void put_empty_members(struct packer *packer)
{
    const struct type_layout *layout = packer->layout;
    for (uint32_t i = 0; i < layout->count; i++) {
        if (is_empty(&layout->members[i]))
            put(packer, i, layout->language == LANGUAGE_CXX ? 0 : round_up(packer->end, 8), false);
    }
}

static struct arrangement *arrange(const struct type_layout *layout,
                                   const struct constraint *constraints, bool tight)
{
    const struct movable movable = movable_of(layout);
    g_autoptr(GArray) units = units_of(layout, movable, constraints);
    g_array_sort_with_data(units, compare_units, &tight);
    struct packer packer = {layout, arrangement_empty(layout)};
    for (uint32_t i = 0; i < movable.first; i++) {
        if (!is_empty(&layout->members[i]))
            put(&packer, i, start_of(&layout->members[i]), false);
    }
    // Go pads a struct that ends in an empty field. Elsewhere they go last, since another
    // configuration of the build may give them a size.
    if (layout->language == LANGUAGE_GO)
        put_empty_members(&packer);
    packer.end = movable.start;
    if (units->len && movable.follows_base)
        put_after_base(&packer, units, movable.first);
    uint32_t group = 0;
    for (guint i = 0; i < units->len; i++) {
        struct unit *unit = &g_array_index(units, struct unit, i);
        if (unit->placed)
            continue;
        const struct layout_member *member = &layout->members[unit->first];
        // A bit-field cannot be given an alignment.
        const bool starts_line = unit->constraint.group > group && !member->bit_size;
        const bool aligns = starts_line && layout_can_be_aligned(layout);
        fill_hole(&packer, units, i + 1, group,
                  next_start(member, aligns ? next_line(layout, packer.end) : packer.end));
        put_unit(&packer, unit, starts_line && packer.end && member->alignment < LINE_SIZE);
        group = starts_line ? unit->constraint.group : group;
    }
    if (layout->language != LANGUAGE_GO)
        put_empty_members(&packer);
    for (uint32_t i = movable.end; i < layout->count; i++)
        put(&packer, i, next_start(&layout->members[i], packer.end), false);
    packer.result->has_own_lines = group;
    packer.result->size =
        padded_size(group ? next_line(layout, packer.end) : packer.end, layout->alignment);
    return packer.result;
}

struct arrangement *arrangement_create(const struct type_layout *layout,
                                       const struct constraint *constraints)
{
    // Cold members keep their order, unless that makes the struct larger.
    g_autofree struct arrangement *in_order = arrange(layout, constraints, false),
                                  *tight = arrange(layout, constraints, true);
    return in_order->size <= MAX(layout->size, tight->size) ? g_steal_pointer(&in_order)
                                                            : g_steal_pointer(&tight);
}
