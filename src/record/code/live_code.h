// Reads the code that is running: a process's, or the kernel's.
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define CODE_PAGE_BYTES 4096

typedef bool read_kernel_page(const void *context, uint64_t address, uint8_t *bytes);

struct live_code;

// The arguments are needed only for the kernel.
struct live_code *live_code_create(read_kernel_page *read_kernel, const void *context);
void live_code_destroy(struct live_code *code);

// Each page is read once, and kept until this is called.
void live_code_forget(struct live_code *code);

// Reads as the thread `tid` sees its memory. Returns how many bytes there were before the first
// page that cannot be read.
size_t live_code_read(struct live_code *code, uint32_t tid, uint64_t address, uint8_t *bytes,
                      size_t size);
