#include "tests/interpreter/native.h"

#include "base/proc_files.h"
#include "record/latency/bpf/interpreter.h"
#include "record/latency/code_table.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#define DECODED_AHEAD 100

static struct machine_state state;
static struct code_table table;
static struct live_code *code;
static pid_t child;

INLINE int read_line(struct machine_state *machine, uint32_t index,
                     G_GNUC_UNUSED enum line_timing timing)
{
    struct line *line = &machine->lines[index];
    return proc_read_memory((uint32_t)child, line->address, line->data.bytes, LINE_BYTES) ? 0 : -1;
}

// Where the BPF program would end the burst and ask for the code, this has it decoded at once.
INLINE bool find_block(struct machine_state *machine, struct known_code *known)
{
    struct code_window *window = &machine->burst.window;
    *window = (struct code_window){0};
    window->size = live_code_read(code, (uint32_t)child, machine->ip, (uint8_t *)window->words,
                                  sizeof window->words);
    if (!window->size)
        return end_burst(machine, END_UNREADABLE);
    const uint64_t hash = code_window_hash(window);
    const struct index_bucket *bucket = &table.maps.index[hash % INDEX_BUCKETS];
    machine->burst.last_ip = machine->ip;
    if (!index_bucket_find(bucket, hash))
        code_table_add(&table, code, (uint32_t)child, &machine->burst, DECODED_AHEAD);
    *known = (struct known_code){(uint32_t)machine->ip, .epoch = machine->epoch,
                                 .block = index_bucket_find(bucket, hash)};
    return !known->block && end_burst(machine, END_NOT_DECODED);
}

INLINE const struct step *step_at(uint32_t index)
{
    return &table.maps.steps[index];
}

struct machine_state *native_begin(pid_t pid, struct cpu_registers *registers, bool all_known)
{
    if (!code) {
        code = live_code_create(NULL, NULL);
        table.maps =
            (struct burst_maps){g_new0(struct burst_settings, 1), g_new(struct step, STEPS_MAX),
                                g_new0(struct index_bucket, INDEX_BUCKETS)};
    }
    live_code_forget(code);
    child = pid;
    for (unsigned slot = 0; slot < SLOT_K0; slot++)
        state.values[slot] = *general_register(&registers->general, slot);
    state.values[SLOT_FS_BASE] = registers->general.fs_base;
    state.values[SLOT_GS_BASE] = registers->general.gs_base;
    state.ip = registers->general.rip;
    begin_burst(&state, registers->general.eflags);
    for (unsigned i = 0; all_known && i < G_N_ELEMENTS(state.vectors); i++) {
        memcpy(state.vectors[i].bytes, registers->vectors[i], LINE_BYTES);
        state.vectors[i].unknown = 0;
        state.values[SLOT_K0 + i % 8] = registers->masks[i % 8];
        state.tags[SLOT_K0 + i % 8] = 0;
    }
    return &state;
}

bool native_run_instruction(void)
{
    for (const uint64_t ip = state.ip; !run_step(&state);) {
        const struct step *last = step_at(state.next_step);
        if (state.ip != ip || !state.steps_left ||
            (last->operation != DO_COPY_STRING && last->operation != DO_FILL_STRING))
            return true;
    }
    return false;
}

static unsigned differ(const char *what, uint64_t which, uint64_t ours, uint64_t real)
{
    if (ours != real)
        printf("  %s %" PRIx64 " is %" PRIx64 ", and on the CPU %" PRIx64 "\n", what, which, ours,
               real);
    return ours != real;
}

static unsigned bytes_differ(const char *what, uint64_t which, const struct vector *ours,
                             const uint8_t *real, unsigned size)
{
    for (unsigned i = 0; i < size; i++) {
        if (!(ours->unknown >> i & 1) && ours->bytes[i] != real[i])
            return differ(what, which * 0x100 + i, ours->bytes[i], real[i]);
    }
    return 0;
}

// The flags are compared as the interpreter uses them: through each condition that it can test.
static unsigned conditions_differ(uint64_t flags, uint64_t undefined)
{
    enum {
        CF = 1,
        ZF = 0x40,
        SF = 0x80,
        OF = 0x800
    };
    const bool carry = flags & CF, zero = flags & ZF, sign = flags & SF, overflow = flags & OF;
    const struct {
        uint32_t condition, reads;
        bool holds;
    } all[] = {{0, OF, overflow},
               {2, CF, carry},
               {4, ZF, zero},
               {6, CF | ZF, carry || zero},
               {8, SF, sign},
               {12, SF | OF, sign != overflow},
               {14, ZF | SF | OF, zero || sign != overflow}};
    unsigned count = 0;
    for (size_t i = 0; i < G_N_ELEMENTS(all); i++) {
        if (!(all[i].reads & undefined) && condition_tag(&state, all[i].condition) != UNKNOWN)
            count += differ("condition", all[i].condition,
                            condition_holds(&state, all[i].condition), all[i].holds);
    }
    return count;
}

unsigned native_count_differences(uint64_t undefined)
{
    struct cpu_registers real;
    tracee_get(child, &real);
    unsigned count = differ("register", SLOT_NEXT_IP, state.ip, real.general.rip) +
                     conditions_differ(real.general.eflags, undefined);
    for (unsigned slot = 0; slot < (vector_count() == 32 ? SLOT_ZERO : SLOT_K0); slot++) {
        if (state.tags[slot] != UNKNOWN)
            count += differ("register", slot, state.values[slot],
                            slot < SLOT_K0 ? *general_register(&real.general, slot)
                                           : real.masks[slot - SLOT_K0]);
    }
    for (unsigned i = 0; i < vector_count(); i++)
        count +=
            bytes_differ("vector and byte", i, &state.vectors[i], real.vectors[i], vector_size());
    for (const struct line *line = state.lines; line < state.lines + state.line_count; line++) {
        uint8_t bytes[LINE_BYTES];
        g_assert_true(proc_read_memory((uint32_t)child, line->address, bytes, sizeof bytes));
        count += bytes_differ("line and byte", line->address, &line->data, bytes, LINE_BYTES);
    }
    return count;
}

bool native_knows_all(void)
{
    bool known = true;
    for (unsigned slot = 0; slot < SLOT_ZERO; slot++)
        known &= state.tags[slot] != UNKNOWN;
    for (unsigned i = 0; i < G_N_ELEMENTS(state.vectors); i++)
        known &= !state.vectors[i].unknown;
    for (uint32_t i = 0; i < state.line_count; i++)
        known &= !state.lines[i].data.unknown;
    return known;
}
