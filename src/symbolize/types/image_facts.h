// What an ELF file tells the analysis of its code, beyond the debug information.
#pragma once

#include "symbolize/common/elf_file.h"
#include "symbolize/common/symbols.h"
#include "x86/effect.h"

// Thread-local variables get addresses from here on, apart from all others.
#define TLS_BASE (UINT64_C(0x7) << 60)

// What the dynamic linker puts in a slot of the global offset table.
struct got_slot {
    enum {
        SLOT_NONE,
        SLOT_ADDRESS,    // Of a function or variable. A thread-local one lacks the thread's base.
        SLOT_TLS_MODULE, // The argument for which __tls_get_addr() returns `address`.
    } kind;
    uint64_t address;
};

// Functions that break the usual rules of a call.
struct special_function {
    enum {
        FUNCTION_ORDINARY,
        FUNCTION_NEVER_RETURNS,
        FUNCTION_KEEPS_REGISTERS,
        FUNCTION_RETPOLINE, // It calls what `through` points to.
        FUNCTION_TLS_GET_ADDR,
        FUNCTION_WITHOUT_DWARF, // No unit defines it, so a search would read them all in vain.
    } kind;
    enum place through;
};

struct image_facts;

// `file` has the code, and `debug` may have more symbols. The result lives until the process exits.
struct image_facts *image_facts_create(struct elf_file *file, struct elf_file *debug);

bool image_facts_is_kernel(const struct image_facts *facts);

// From an address to the end of its section, if that is never written. A module's are relocated.
struct span image_facts_read_only(const struct image_facts *facts, uint64_t address);

// Whether a constant in the code can be an address. In position-independent code, none can.
bool image_facts_is_address(const struct image_facts *facts, uint64_t constant);

// The address of what is at an offset from the base of thread-local or per-CPU data, or 0.
uint64_t image_facts_thread_address(const struct image_facts *facts, uint64_t offset);

// The address from which Go counts the offsets of its type descriptors, or 0.
uint64_t image_facts_go_types(const struct image_facts *facts);

// The variable around an address, or NULL. Those of other images have made-up addresses.
const struct symbol *image_facts_variable(const struct image_facts *facts, uint64_t address);

struct got_slot image_facts_got_slot(const struct image_facts *facts, uint64_t address);
struct special_function image_facts_function(const struct image_facts *facts, uint64_t address);

// Where the kernel may patch the instruction at an address to jump to, or 0.
uint64_t image_facts_jump_label(const struct image_facts *facts, uint64_t address);

// Whether an address is in the kernel's tests of CPU features, which jump back to their function.
bool image_facts_is_feature_test(const struct image_facts *facts, uint64_t address);
