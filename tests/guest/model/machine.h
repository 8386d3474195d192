// What the model needs of the emulator. Each function acts on the CPU that is running.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

struct registers {
    uint64_t flags;
    uint64_t general[16]; // By their numbers in instructions: rax, rcx, rdx, rbx, rsp and so on.
};

void machine_read_registers(struct registers *registers);
uint64_t machine_time_stamp(void);

// The interrupt arrives at the end of the translated block, which gives samples some skid.
void machine_raise_nmi(void);

// These take virtual addresses, ignore page protection, and fail if a page is not mapped.
bool machine_read(uint64_t address, void *bytes, size_t size);
bool machine_write(uint64_t address, void *bytes, size_t size);
