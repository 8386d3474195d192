#include "symbolize/types/answer.h"

#include "symbolize/types/member_path.h"

#define CANARY_OFFSET 0x28
#define GO_STACK_GUARD_OFFSET 0x10 // In the goroutine, to which r14 points.
#define LOOK_AHEAD 6

static struct answer untyped(enum untyped reason)
{
    return (struct answer){{reason}};
}

static bool mentions(const struct effect *effect, enum place place)
{
    return effect->target == place || effect->source == place ||
           effect->overwritten & 1U << place ||
           (effect->memory.width &&
            (effect->memory.base == place || effect->memory.index == place));
}

// To change a bit-field, code loads its word, masks the field out, and stores the word again.
static bool is_stored_back(const struct flow_graph *graph, uint32_t node, const struct effect *load)
{
    for (unsigned i = 0; i < LOOK_AHEAD && graph->nodes[node].successors[0] == node + 1; i++) {
        const struct memory_operand *memory = &graph->nodes[++node].effect.memory;
        if (memory->writes && memory->base == load->memory.base &&
            memory->displacement == load->memory.displacement)
            return true;
    }
    return false;
}

// A bit-field is loaded with its neighbours. Only the shift and the mask that follow single it out.
static uint64_t bits_used(const struct flow_graph *graph, uint32_t node)
{
    const struct effect *load = &graph->nodes[node].effect;
    const uint64_t all =
        load->memory.width < 8 ? (UINT64_C(1) << 8 * load->memory.width) - 1 : UINT64_MAX;
    if (load->kind != EFFECT_MOVE || load->target >= PLACE_REGISTERS)
        return load->bits & all;
    uint64_t bits = all, shift = 0;
    for (unsigned i = 0; i < LOOK_AHEAD && graph->nodes[node].successors[0] == node + 1; i++) {
        const struct effect *next = &graph->nodes[++node].effect;
        if (next->kind >= EFFECT_CALL)
            break;
        if (!mentions(next, load->target))
            continue;
        if (next->target != load->target)
            break;
        if (next->kind == EFFECT_SHIFT_RIGHT && (shift += next->constant) < 64)
            bits &= UINT64_MAX << shift;
        else if (next->kind == EFFECT_MASK)
            return is_stored_back(graph, node, load) ? bits & ~next->constant
                                                     : bits & next->constant << shift;
        else
            break;
    }
    return bits == all ? 0 : bits;
}

static enum untyped reason_for(const struct evaluator *evaluator, const struct value *address)
{
    const struct image_facts *image = evaluator->function->image;
    switch (address->kind) {
    case VALUE_FRAME:
    case VALUE_UNSET:
        return UNTYPED_STACK;
    case VALUE_BARRIER:
        return UNTYPED_COMPILER_DATA;
    case VALUE_CONFLICT:
        return UNTYPED_CONTRADICTION;
    case VALUE_THREAD:
        return address->offset == CANARY_OFFSET && !address->stride ? UNTYPED_CANARY
               : !address->offset && !address->stride               ? UNTYPED_COMPILER_DATA
                                                                    : UNTYPED_POINTER;
    case VALUE_STATIC:
        return image_facts_read_only(image, address->offset).size &&
                       !image_facts_variable(image, address->offset)
                   ? UNTYPED_COMPILER_DATA
                   : UNTYPED_POINTER;
    default:
        return UNTYPED_POINTER;
    }
}

// Go tests a pointer for nil with `test %al, (%reg)`. That reads the first byte, whichever member
// lies there.
static bool is_go_nil_check(const struct evaluator *evaluator, const struct effect *effect)
{
    const struct memory_operand *memory = &effect->memory;
    return evaluator->function->language == LANGUAGE_GO && effect->kind == EFFECT_OTHER &&
           effect->target == PLACE_MEMORY && effect->source == PLACE_AX && memory->width == 1 &&
           !memory->writes && !memory->displacement && memory->index == PLACE_NONE;
}

static uint64_t alternatives_of(const struct member_path *path, const struct path_step *root)
{
    if (root->type->kind != TYPE_UNION)
        return 0;
    if (root == &path->steps[path->depth - 1])
        return path->end == END_ONE_OF ? path->chosen : 0;
    return UINT64_C(1) << (root[1].field - root->type->fields);
}

static struct answer answer_for(const struct evaluator *evaluator, uint32_t node, enum place base,
                                const struct state *state)
{
    const struct memory_operand *memory = &evaluator_effect(evaluator, node)->memory;
    const struct value object = evaluator_object(evaluator, node, base, state);
    if (!value_is_typed(&object) || object.type->kind == TYPE_FUNCTION)
        return untyped(base == PLACE_SP ? UNTYPED_STACK : reason_for(evaluator, &object));
    struct access_shape shape = {memory->width, bits_used(evaluator->graph, node),
                                 memory->is_float};
    // With no known count, it has one member only in an array, or through a pointer to a scalar.
    const struct value *count = &state->registers[PLACE_CX];
    const bool counted = value_is_constant(count) && count->offset && count->offset < UINT16_MAX;
    shape.width *= memory->repeats && counted ? count->offset : 1;
    struct member_path path;
    member_path_find(object.type, object.offset,
                     object.stride
                         ?: memory->repeats && !counted ? memory->width
                                                        : 0,
                     &shape, &path);
    if (!member_path_fits(&path))
        return untyped(evaluator_address(evaluator, node, base, state).kind == VALUE_FRAME
                           ? UNTYPED_STACK
                       : path.end == END_DECLARED ? UNTYPED_DECLARED
                                                  : UNTYPED_MISFIT);
    for (unsigned i = path.depth; object.may_be_head && i-- > 1;) {
        if (type_is_list_links(path.steps[i].type) &&
            path.steps[i].offset + shape.width <= path.steps[i].type->size) {
            member_path_find(path.steps[i].type, path.steps[i].offset, 0, &shape, &path);
            break;
        }
    }
    const struct path_step *root = member_name_root(&path), *last = &path.steps[path.depth - 1];
    const bool bit_fields = path.end == END_ONE_OF && last->type->kind == TYPE_STRUCT;
    return (struct answer){{.type = member_type_name(root->type),
                            .member = member_name(&path, object.object),
                            .type_size = root->type->size,
                            .offset = root->offset,
                            .width = (uint32_t)shape.width,
                            .bits = bit_fields ? shape.bits : 0,
                            .is_record = type_is_record(root->type) && !root->type->declared_only,
                            .reads = memory->reads,
                            .writes = memory->writes,
                            .alternatives = alternatives_of(&path, root)},
                           root->type};
}

struct answer answer_at(const struct evaluator *evaluator, uint32_t node, const struct state *state)
{
    const struct effect *effect = evaluator_effect(evaluator, node);
    if (!effect->memory.width)
        return untyped((effect->kind >= EFFECT_PUSH && effect->kind <= EFFECT_CALL) ||
                               effect->kind == EFFECT_RETURN
                           ? UNTYPED_STACK
                           : UNTYPED_NO_ACCESS);
    if (evaluator->function->language == LANGUAGE_GO && effect->memory.base == PLACE_R14 &&
        effect->kind == EFFECT_COMPARE && effect->memory.displacement == GO_STACK_GUARD_OFFSET)
        return untyped(UNTYPED_CANARY);
    struct answer answer = answer_for(evaluator, node, effect->memory.base, state);
    if (answer.access.is_record && is_go_nil_check(evaluator, effect)) {
        g_autofree char *name = g_strconcat(answer.access.type, NIL_CHECK_SUFFIX, NULL);
        answer.access.member = g_intern_string(name);
    }
    if (effect->memory.second == PLACE_NONE || answer.access.untyped)
        return answer;
    // A sample of a copy may be of either side.
    const struct answer other = answer_for(evaluator, node, effect->memory.second, state);
    return other.access.type == answer.access.type && other.access.member == answer.access.member
               ? answer
               : untyped(other.access.untyped ?: UNTYPED_INEXACT);
}
