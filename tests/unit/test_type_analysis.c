// The analysis of types, on a function in assembly whose accesses are known. The types are made
// here from what the compiler says of the structs, so no debug information is involved.
#include "symbolize/types/analysis.h"
#include "tests/unit/unit.h"

#ifdef __x86_64__
struct point {
    int32_t x, y;
};

struct shape {
    int64_t key;
    struct shape *next;
    struct point corners[4];
};

// long planted_walk(struct shape *shape, long index)
__asm__(".text\n"
        "planted_walk: push %rbx\n"
        "  mov %rdi, %rbx\n"
        "planted_key: mov (%rbx), %rax\n"
        "planted_next: mov 8(%rbx), %rbx\n"
        "  test %rax, %rax\n"
        "  jne planted_key\n"
        "planted_corner: mov %eax, 20(%rbx,%rsi,8)\n"
        "  mov %rbx, -8(%rsp)\n"
        "  mov %rax, %rbx\n"
        "planted_unknown: mov 8(%rbx), %rdx\n"
        "  mov -8(%rsp), %rcx\n"
        "planted_reloaded: mov 8(%rcx), %rdx\n"
        "  pop %rbx\n"
        "  ret\n"
        "planted_end:\n");
G_STATIC_ASSERT(offsetof(struct shape, next) == 8 && offsetof(struct shape, corners[0].y) == 20);

#define HIDDEN __attribute__((visibility("hidden")))
extern HIDDEN const char planted_walk[], planted_key[], planted_next[], planted_corner[],
    planted_unknown[], planted_reloaded[], planted_end[];
extern const char __executable_start[]; // NOLINT(bugprone-reserved-identifier)

static struct elf_file *own_file;
static const struct image_facts *own_facts; // They last until the process exits.

static uint64_t address_of(const char *label)
{
    uint64_t address = 0;
    CU_ASSERT(
        elf_file_address(own_file, (uintptr_t)label - (uintptr_t)__executable_start, &address));
    return address;
}

static struct global_variable no_variable(G_GNUC_UNUSED void *context,
                                          G_GNUC_UNUSED uint64_t address)
{
    return (struct global_variable){0};
}

TEST(a_type_is_followed_through_copies_loops_and_the_stack)
{
    own_file = elf_file_open("/proc/self/exe", NULL);
    own_facts = image_facts_create(own_file, own_file);
    const struct type int32 = {TYPE_INTEGER, g_intern_string("int"), sizeof(int32_t)};
    const struct type int64 = {TYPE_INTEGER, g_intern_string("long"), sizeof(int64_t)};
    struct field point_fields[] = {
        {offsetof(struct point, x), g_intern_string("x"), .type = &int32},
        {offsetof(struct point, y), g_intern_string("y"), .type = &int32}};
    const struct type point = {TYPE_STRUCT,          g_intern_string("point"),
                               sizeof(struct point), .has_fields = true,
                               .field_count = 2,     .fields = point_fields};
    struct type shape = {TYPE_STRUCT, g_intern_string("shape"), sizeof(struct shape),
                         .has_fields = true, .field_count = 3};
    const struct type pointer = {TYPE_POINTER, NULL, sizeof(void *), &shape};
    const struct type corners = {TYPE_ARRAY, NULL, 4 * sizeof(struct point), &point, 4};
    shape.fields = (struct field[]){
        {offsetof(struct shape, key), g_intern_string("key"), .type = &int64},
        {offsetof(struct shape, next), g_intern_string("next"), .type = &pointer},
        {offsetof(struct shape, corners), g_intern_string("corners"), .type = &corners}};

    // Only the first instruction has a variable with a location.
    const uint64_t start = address_of(planted_walk);
    g_autoptr(GArray) ranges = g_array_new(false, false, sizeof(struct address_range)),
                      seeds = g_array_new(false, false, sizeof(struct seed));
    g_array_append_val(ranges, ((struct address_range){start, address_of(planted_end)}));
    g_array_append_val(seeds,
                       ((struct seed){start, start + 1, SEED_REGISTER, PLACE_DI, .type = &shape}));
    const struct function_info function = {own_facts, ranges, seeds, LANGUAGE_C,
                                           .variable_at = no_variable};
    struct analysis *analysis = analysis_create(&function);
#define ACCESS(label) analysis_answer(analysis, address_of(label)).access
    CHECK_TEXT(ACCESS(planted_key).member, "shape.key");
    CHECK_TEXT(ACCESS(planted_next).member, "shape.next");
    CHECK_TEXT(ACCESS(planted_corner).member, "shape.corners[].y");
    CHECK_TEXT(ACCESS(planted_reloaded).member, "shape.next");
    CU_ASSERT(ACCESS(planted_unknown).untyped != TYPED);
    analysis_destroy(analysis);
}
#endif

TEST(a_distance_that_is_described_as_a_pointer_keeps_the_type_of_its_array)
{
    const struct type item = {TYPE_STRUCT, "item", 24}, other = {TYPE_STRUCT, "other", 24};
    const struct value sum = value_add(value_pointer(&item, 0), value_pointer(&item, 0)),
                       mixed = value_add(value_pointer(&item, 0), value_pointer(&other, 0));
    CU_ASSERT(value_is_typed(&sum) && sum.type == &item && sum.offset == 0 && sum.stride == 24);
    CU_ASSERT(!value_is_typed(&mixed));
}
