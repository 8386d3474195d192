// The unwinder, on this program's own stack and on made-up ones.
#include "symbolize/unwind/unwinder.h"
#include "tests/unit/unit.h"

#include <execinfo.h>
#include <ucontext.h>

#define FRAMES_MAX 64
#define DEPTH 20
#define CODE UINT64_C(0x400000) // Of the made-up stacks.
#define CODE_SIZE 0x1000
#define STACK UINT64_C(0x7ff000000000)

static bool locate_made_up(G_GNUC_UNUSED void *context, uint64_t address,
                           struct unwind_place *place)
{
    *place = (struct unwind_place){NULL, address - CODE};
    return address - CODE < CODE_SIZE;
}

// Frame N has a saved frame pointer, a return address of CODE + N + 1, and two local words. The
// last one returns to `last_return`.
static struct unwind_chain follow_frame_pointers(unsigned frames, unsigned copied, unsigned room,
                                                 uint64_t last_return, struct unwind_frame *found)
{
    uint64_t words[FRAMES_MAX][4] = {0};
    for (unsigned i = 0; i < frames; i++) {
        words[i][0] = STACK + (i + 1) * sizeof *words;
        words[i][1] = i + 1 < frames ? CODE + i + 1 : last_return;
    }
    const struct unwind_state state = {
        {[UNWIND_BP] = STACK, [UNWIND_SP] = STACK, [UNWIND_IP] = CODE},
        1U << UNWIND_BP | 1U << UNWIND_SP | 1U << UNWIND_IP,
        STACK,
        {(const uint8_t *)words, copied * sizeof *words}};
    struct unwind_chain chain = {found, room};
    g_autoptr(unwinder_t) unwinder = unwinder_create();
    unwinder_run(unwinder, &state, locate_made_up, NULL, &chain);
    for (unsigned i = 0; i < chain.count; i++)
        CHECK_NUMBER(found[i].address, CODE + i);
    return chain;
}

TEST(frame_pointers_lead_through_code_without_tables)
{
    struct unwind_frame found[FRAMES_MAX];
    struct unwind_chain chain = follow_frame_pointers(10, 10, FRAMES_MAX, 0xdead0000, found);
    CHECK_NUMBER(chain.count, 10);
    CHECK_NUMBER(chain.end, UNWIND_BROKEN);
    chain = follow_frame_pointers(10, 4, FRAMES_MAX, CODE, found);
    CHECK_NUMBER(chain.count, 5);
    CHECK_NUMBER(chain.end, UNWIND_CUT);
    chain = follow_frame_pointers(10, 10, 3, CODE, found);
    CHECK_NUMBER(chain.count, 3);
    CHECK_NUMBER(chain.end, UNWIND_TOO_DEEP);
}

#ifdef __x86_64__
// The linker defines these. Our code lies as far from the first as from the start of its file.
extern const char __executable_start[], etext[]; // NOLINT(bugprone-reserved-identifier)

static bool locate_own(void *table, uint64_t address, struct unwind_place *place)
{
    *place = (struct unwind_place){table, address - (uintptr_t)__executable_start};
    return place->offset < (uintptr_t)etext - (uintptr_t)__executable_start;
}

// Calls itself, with frames of changing sizes, and compares the chain with the C library's.
// NOLINTNEXTLINE(misc-no-recursion)
static __attribute__((noinline, no_sanitize("address"))) void
descend(struct unwind_table *table, unsigned left, const char *top)
{
    if (left) {
        char *room = __builtin_alloca(16 * (size_t)left);
        descend(table, left - 1, top);
        __asm__ volatile("" : : "r"(room) : "memory"); // The call is no tail call.
        return;
    }
    ucontext_t context;
    getcontext(&context);
    const greg_t *saved = context.uc_mcontext.gregs;
    const char *bottom = (const char *)saved[REG_RSP];
    g_autofree uint8_t *copy = g_malloc((size_t)(top - bottom));
    for (const volatile char *at = bottom; at < top; at++) // memcpy() would meet ASan's red zones.
        copy[at - bottom] = (uint8_t)*at;
    const struct unwind_state state = {{[UNWIND_BP] = (uint64_t)saved[REG_RBP],
                                        [UNWIND_SP] = (uint64_t)saved[REG_RSP],
                                        [UNWIND_IP] = (uint64_t)saved[REG_RIP]},
                                       1U << UNWIND_BP | 1U << UNWIND_SP | 1U << UNWIND_IP,
                                       (uintptr_t)bottom,
                                       {copy, (size_t)(top - bottom)}};
    struct unwind_frame found[FRAMES_MAX];
    struct unwind_chain chain = {found, FRAMES_MAX};
    g_autoptr(unwinder_t) unwinder = unwinder_create();
    unwinder_run(unwinder, &state, locate_own, table, &chain);

    // A sanitizer adds a frame of its own, so begin at our first caller.
    void *expected[FRAMES_MAX];
    const int count = backtrace(expected, FRAMES_MAX);
    int first = 0;
    while (first < count && expected[first] != __builtin_return_address(0))
        first++;
    CU_ASSERT_FATAL(chain.count > DEPTH + 1 && count > first + DEPTH);
    for (int i = 0; i <= DEPTH; i++)
        CHECK_NUMBER(found[1 + i].address, (uintptr_t)expected[first + i]);
    CHECK_NUMBER(chain.end, UNWIND_CUT);
}

TEST(tables_give_the_chain_that_the_c_library_finds)
{
    struct elf_file *file = elf_file_open("/proc/self/exe", NULL);
    g_autoptr(unwind_table_t) table = unwind_table_create(file, NULL);
    elf_file_destroy(file);
    descend(table, DEPTH, __builtin_frame_address(0));
}
#endif
