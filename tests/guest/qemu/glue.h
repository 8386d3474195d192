// What emulator.py makes QEMU call. Include it after QEMU's cpu.h.
#pragma once

// What is known of an access when its instruction is translated.
union access_kind {
    uint32_t word;
    struct {
        uint8_t size_log, instruction_size, mmu_index;
        bool store;
    };
};

// False until the guest reaches user space, so that the kernel boots at QEMU's full speed.
extern bool glue_watches_accesses;

// Amends the answer that QEMU is about to give for the leaf in RAX.
void glue_cpuid(CPUX86State *env, uint32_t *eax, uint32_t *ebx, uint32_t *ecx, uint32_t *edx);

// Each returns false for a register that is not the model's.
bool glue_read_msr(CPUX86State *env, uint64_t *value);
bool glue_write_msr(CPUX86State *env, uint64_t value);
