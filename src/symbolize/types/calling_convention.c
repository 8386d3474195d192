#include "symbolize/types/calling_convention.h"

#include "symbolize/types/member_path.h"

#define GO_STEPS_MAX 256

#define CALLER_SAVED                                                                               \
    (1U << PLACE_AX | 1U << PLACE_DX | 1U << PLACE_CX | 1U << PLACE_SI | 1U << PLACE_DI |          \
     1U << PLACE_R8 | 1U << PLACE_R9 | 1U << PLACE_R10 | 1U << PLACE_R11)
#define ALL_BUT_FRAME (0xffffU & ~(1U << PLACE_SP | 1U << PLACE_BP))

// As far as the parameters are scalars. Rust passes those as C does.
struct pointees calling_convention_arguments(enum source_language language,
                                             const struct type *signature)
{
    static const enum place places[] = {PLACE_DI, PLACE_SI, PLACE_DX, PLACE_CX, PLACE_R8, PLACE_R9};
    struct pointees pointees = {0};
    if (type_is_record(signature->target) || signature->target->kind == TYPE_ARRAY ||
        language == LANGUAGE_GO)
        return pointees;
    const struct field *parameters = type_fields(signature);
    for (uint32_t i = 0, used = 0; i < signature->field_count && used < G_N_ELEMENTS(places); i++) {
        const struct type *type = type_of_field(signature, &parameters[i]);
        if (!type_is_scalar(type) || !type->size || type->size > WORD)
            break;
        // Anything may be passed as bytes.
        if (type->kind == TYPE_POINTER && type->target->size != 1)
            pointees.of[places[used]] = type->target;
        used += type->kind != TYPE_FLOAT;
    }
    return pointees;
}

struct go_assignment {
    struct pointees pointees;
    unsigned used, steps;
};

// Go gives each scalar of a value the next register. Returns false for a value that goes on the
// stack, or that is not understood.
static bool assign_go_registers(struct go_assignment *assignment, const struct type *type)
{
    static const enum place places[] = {PLACE_AX, PLACE_BX, PLACE_CX,  PLACE_DI, PLACE_SI,
                                        PLACE_R8, PLACE_R9, PLACE_R10, PLACE_R11};
    if (++assignment->steps > GO_STEPS_MAX)
        return false;
    if (type->kind == TYPE_ARRAY)
        return !type->count || (type->count == 1 && assign_go_registers(assignment, type->target));
    if (type->kind == TYPE_STRUCT) {
        const struct field *fields = type_fields(type);
        for (uint32_t i = 0; i < type->field_count; i++) {
            if (!assign_go_registers(assignment, type_of_field(type, &fields[i])))
                return false;
        }
        return true;
    }
    if (type->kind == TYPE_FLOAT)
        return true;
    if (!type_is_scalar(type) || assignment->used == G_N_ELEMENTS(places))
        return false;
    assignment->pointees.of[places[assignment->used++]] =
        type->kind == TYPE_POINTER ? type->target : NULL;
    return true;
}

// `results` is a struct with a field for each.
static struct pointees go_results(const struct type *results)
{
    struct go_assignment done = {0};
    const struct field *fields = type_fields(results);
    for (uint32_t i = 0; i < results->field_count; i++) {
        struct go_assignment next = done;
        if (!assign_go_registers(&next, type_of_field(results, &fields[i])))
            break;
        done = next;
    }
    return done.pointees;
}

// Rust returns a wrapped pointer, such as Option<&T> or Rc<T>, like a plain one. A slice comes as
// its pointer and then its length.
static bool is_returned_as_pointer(const struct type *type)
{
    const struct field *fields = type_fields(type);
    return type->size == WORD ||
           (type->of_library && type->kind == TYPE_STRUCT && type->field_count == 2 &&
            g_strcmp0(fields->name, "data_ptr") == 0);
}

struct pointees calling_convention_results(enum source_language language,
                                           const struct type *signature)
{
    const struct type *result = signature->target;
    struct pointees pointees = {0};
    if (language == LANGUAGE_GO)
        return go_results(result);
    if (result->kind == TYPE_POINTER)
        pointees.of[PLACE_AX] = result->target;
    else if (result->language == LANGUAGE_RUST && type_is_record(result) &&
             is_returned_as_pointer(result))
        pointees.of[PLACE_AX] = member_pointee(result, 0);
    return pointees;
}

unsigned calling_convention_clobbers(enum source_language language, const struct callee *callee)
{
    return callee->clobbers ?: language == LANGUAGE_GO ? ALL_BUT_FRAME : CALLER_SAVED;
}

void calling_convention_of_go_function(const char *name, struct callee *callee)
{
    // After morestack, a function starts again as if it had just been called.
    static const char *const never_return[] = {
        "gopanic",     "goPanic",      "panicIndex",     "panicSlice",      "panicBounds",
        "panicdivide", "panicdottype", "panicmakeslice", "panicnildottype", "panicshift",
        "panicunsafe", "panicwrap",    "throw",          "morestack"};
    if (!name || !g_str_has_prefix(name, "runtime."))
        return;
    name += strlen("runtime.");
    for (size_t i = 0; i < G_N_ELEMENTS(never_return); i++)
        callee->never_returns |= g_str_has_prefix(name, never_return[i]) && !strchr(name, '.');
    if (g_str_equal(name, "newobject") || g_str_equal(name, "makeslice"))
        callee->returns = RETURNS_DESCRIBED_TYPE;
    else if (g_str_equal(name, "growslice"))
        callee->returns = RETURNS_GROWN_SLICE;
    else if ((g_str_has_prefix(name, "mapaccess") && !g_str_equal(name, "mapaccessK")) ||
             g_str_has_prefix(name, "mapassign"))
        callee->returns = RETURNS_MAP_VALUE;
    // From Go 1.21 on, a write barrier has a number in its name, and a result.
    if (g_str_has_prefix(name, "gcWriteBarrier") && g_ascii_isdigit(name[strlen("gcWriteBarrier")]))
        callee->returns = RETURNS_BARRIER_BUFFER;
    if (g_str_has_prefix(name, "gcWriteBarrier"))
        callee->clobbers = 1U << PLACE_R11;
    else if (g_str_has_prefix(name, "duff"))
        callee->clobbers = 1U << PLACE_DI | (g_str_equal(name, "duffcopy") ? 1U << PLACE_SI : 0);
}
