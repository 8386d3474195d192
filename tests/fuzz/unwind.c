#include "tests/fuzz/unwind.h"

#include "symbolize/unwind/unwinder.h"

#define STACK_ADDRESS 0x7ffc0000
#define OFFSETS_MAX 4096
#define STRIDE                                                                                     \
    37 // Between the offsets to unwind from. An unused byte of the header picks the first.

// The whole file is mapped at address 0.
static bool locate(void *table, uint64_t address, struct unwind_place *place)
{
    *place = (struct unwind_place){table, address};
    return address < OFFSETS_MAX;
}

void fuzz_unwind(const uint8_t *data, size_t size)
{
    g_autoptr(GBytes) content = g_bytes_new(data, size);
    g_autoptr(elf_file_t) file = elf_file_from_bytes("input", content, NULL);
    if (!file)
        return;
    g_autoptr(unwind_table_t) table = unwind_table_create(file, NULL);
    g_autoptr(unwinder_t) unwinder = unwinder_create();
    // Code addresses and stack addresses in turn, so that chains get somewhere.
    uint64_t stack[64];
    for (size_t i = 0; i < G_N_ELEMENTS(stack); i++)
        stack[i] = i % 2 ? 0x100 + 7 * i : STACK_ADDRESS + 8 * (i + 4);
    struct unwind_state state = {.known = (1U << UNWIND_REGISTERS) - 1,
                                 .stack_address = STACK_ADDRESS,
                                 .stack = {(const uint8_t *)stack, sizeof stack}};
    for (unsigned i = 0; i < UNWIND_IP; i++)
        state.registers[i] = STACK_ADDRESS + (i == UNWIND_SP ? 0 : 16);
    for (uint64_t offset = data[EI_PAD] % STRIDE; offset < MIN(size, OFFSETS_MAX);
         offset += STRIDE) {
        struct unwind_frame frames[16];
        struct unwind_chain chain = {frames, G_N_ELEMENTS(frames)};
        state.registers[UNWIND_IP] = offset;
        unwinder_run(unwinder, &state, locate, table, &chain);
        g_assert_true(chain.count >= 1 && chain.count <= chain.room && frames[0].address == offset);
    }
}
