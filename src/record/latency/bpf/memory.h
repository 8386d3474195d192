// The interpreter's memory. Each cache line is read from the program once, when the burst first
// touches it, and that read is the one that is timed. The program's memory is never written.
#pragma once

#include "record/latency/bpf/machine.h"

#define LINE_PROBES 6
#define NO_LINE (-1)
#define READ_NS_MAX 3000 // A slower read was interrupted, such as by the hypervisor.

// Copies the program's line at `lines[index].address` into that entry. Returns by how many ns that
// was slower than an L1 hit, or 0 if it was not timed, or -1 if it cannot be read.
// reading.h defines it for BPF.
INLINE int read_line(struct machine_state *machine, uint32_t index, enum line_timing timing);

INLINE uint32_t line_slot_of(uint64_t address)
{
    return (uint32_t)(address / LINE_BYTES * UINT64_C(0x9e3779b97f4a7c15) >> 40);
}

INLINE struct trace_entry *last_entry(struct machine_state *machine)
{
    return &machine->burst.trace[(machine->burst.count - 1U) % TRACE_MAX];
}

INLINE struct path_entry *present_path_entry(struct machine_state *machine)
{
    return &machine->burst.path[machine->burst.path_length % PATH_MAX_LENGTH];
}

INLINE bool chooses_page_walk(struct machine_state *machine)
{
    machine->random = machine->random * 1664525 + 1013904223;
    return machine->random >> 30 == 0;
}

// Returns the index of the line that holds `address`, and reads that line if it is new. With
// `is_traced`, the last entry of the trace is the load that needs it.
GLOBAL int find_line_slowly(struct machine_state *machine, uint64_t address, int is_traced)
{
    if (!machine)
        return NO_LINE;
    address &= -(uint64_t)LINE_BYTES;
    uint32_t slot = line_slot_of(address), probes = 0;
    for (; probes < LINE_PROBES; probes++, slot++) {
        const uint32_t word = machine->line_slots[slot % LINE_SLOTS];
        if (!word)
            break;
        if (machine->lines[(word - 1) % LINES_MAX].address == address)
            return (int)(word - 1);
    }
    const uint32_t index = machine->line_count;
    if (probes == LINE_PROBES || index >= LINES_MAX)
        return end_burst(machine, END_BUDGET), NO_LINE;

    struct trace_entry *entry = last_entry(machine);
    struct line *line = &machine->lines[index];
    line->address = address;
    const bool walks = is_traced ? entry->with_page_walk : chooses_page_walk(machine);
    const enum line_timing timing = machine->position < UNTIMED_INSTRUCTIONS ? NOT_TIMED
                                    : walks                                  ? TIMED_WITH_WALK
                                                                             : TIMED_WITHOUT_WALK;
    const int ns = read_line(machine, index, timing);
    if (ns < 0 || ns > READ_NS_MAX) {
        if (is_traced)
            machine->burst.count--;
        return end_burst(machine, ns < 0 ? END_UNREADABLE : END_BUDGET), NO_LINE;
    }
    if (is_traced) {
        entry->is_timed = true;
        entry->ns = (uint16_t)ns;
    }
    struct path_entry *instruction = present_path_entry(machine);
    if (ns >= instruction->ns) {
        instruction->ns = (uint16_t)ns;
        instruction->timing = (uint8_t)timing;
    }
    const uint16_t tag =
        is_traced && (uint32_t)ns > machine->miss_threshold ? machine->burst.count : 0;
    for (unsigned i = 0; i < 8; i++)
        line->tags[i] = tag;
    line->data.unknown = 0;
    machine->line_slots[slot % LINE_SLOTS] = (uint16_t)(index + 1);
    machine->line_count = index + 1;
    return (int)index;
}

// NULL if the burst is over.
INLINE struct line *find_line(struct machine_state *machine, uint64_t address, bool is_traced)
{
    const uint32_t word = machine->line_slots[line_slot_of(address) % LINE_SLOTS];
    struct line *line = &machine->lines[(word - 1) % LINES_MAX];
    if (word && (line->address ^ address) < LINE_BYTES)
        return line;
    const int index = find_line_slowly(machine, address, is_traced);
    return index < 0 ? NULL : &machine->lines[(uint32_t)index % LINES_MAX];
}

INLINE struct trace_entry *add_trace_entry(struct machine_state *machine)
{
    const uint32_t count = machine->burst.count;
    if (count >= TRACE_MAX)
        return end_burst(machine, END_BUDGET), NULL;
    machine->burst.count = (uint16_t)(count + 1);
    return &machine->burst.trace[count];
}

// Finds the line of the present instruction's load, and adds the load to the trace.
INLINE struct line *find_line_of_load(struct machine_state *machine, uint64_t address,
                                      uint32_t size, uint32_t address_tag)
{
    const bool is_traced = machine->position >= UNTIMED_INSTRUCTIONS;
    if (is_traced) {
        struct trace_entry *entry = add_trace_entry(machine);
        if (!entry)
            return NULL;
        *entry = (struct trace_entry){.ip = machine->ip,
                                      .address = address,
                                      .successors = {(uint32_t)machine->values[SLOT_NEXT_IP]},
                                      .awaits = (uint16_t)address_tag,
                                      .position = (uint16_t)machine->position,
                                      .size = (uint8_t)size,
                                      .with_page_walk = chooses_page_walk(machine)};
        machine->last_load = machine->position;
    }
    return find_line(machine, address, is_traced);
}

// The 8 bytes from `offset` on. Those past the line's end belong to its other members.
typedef uint64_t __attribute__((aligned(1), may_alias)) unaligned_word;
INLINE unaligned_word *word_in_line(struct line *line, uint64_t offset)
{
    return (unaligned_word *)((uint8_t *)&line->data + offset);
}

// Reads the part of `size` bytes that lies in this line. The others are arbitrary.
INLINE struct piece read_piece(struct line *line, uint64_t address, uint32_t size)
{
    const uint64_t offset = address % LINE_BYTES;
    return (struct piece){*word_in_line(line, offset),
                          (uint32_t)(line->data.unknown >> offset & byte_bits(size)),
                          line->tags[offset / 8]};
}

// Reads up to 8 bytes into `machine->piece`, from one line or two.
GLOBAL int load_piece(struct machine_state *machine, uint64_t address, uint32_t size)
{
    struct line *line = machine ? find_line(machine, address, false) : NULL;
    if (!line)
        return true;
    machine->piece = read_piece(line, address, size);
    const uint32_t fitting = LINE_BYTES - (uint32_t)(address % LINE_BYTES);
    if (size <= fitting)
        return false;
    if (!(line = find_line(machine, address + fitting, false)))
        return true;
    const struct piece rest = read_piece(line, 0, size - fitting);
    machine->piece.value = low_bytes(machine->piece.value, fitting) | rest.value << 8 * fitting;
    machine->piece.unknown |= rest.unknown << fitting;
    return false;
}

// `chosen` has a bit for each of the piece's bytes that is to be written.
INLINE void write_piece(struct line *line, uint64_t address, struct piece piece, uint64_t chosen)
{
    const uint64_t offset = address % LINE_BYTES;
    chosen &= UINT64_MAX >> offset;
    unaligned_word *word = word_in_line(line, offset);
    *word ^= (*word ^ piece.value) & bytes_of_bits(chosen);
    line->data.unknown = (line->data.unknown & ~(chosen << offset)) | (piece.unknown & chosen)
                                                                          << offset;
    line->tags[offset / 8] = (uint16_t)piece.tag;
}

// Writes the chosen bytes of `machine->piece`, to one line or two.
GLOBAL int store_piece(struct machine_state *machine, uint64_t address, uint32_t chosen)
{
    struct line *line = machine ? find_line(machine, address, false) : NULL;
    if (!line)
        return true;
    const struct piece piece = machine->piece;
    write_piece(line, address, piece, chosen);
    const uint32_t fitting = LINE_BYTES - (uint32_t)(address % LINE_BYTES);
    if (fitting >= 8 || !(chosen >> fitting))
        return false;
    if (!(line = find_line(machine, address + fitting, false)))
        return true;
    write_piece(line, 0,
                (struct piece){piece.value >> 8 * fitting, piece.unknown >> fitting, piece.tag},
                chosen >> fitting);
    return false;
}

INLINE bool store_scalar(struct machine_state *machine, uint64_t address, uint32_t size,
                         uint64_t value, uint32_t tag)
{
    machine->piece = (struct piece){value, tag == UNKNOWN ? 0xff : 0, tag == UNKNOWN ? 0 : tag};
    return store_piece(machine, address, (uint32_t)byte_bits(size) & 0xff);
}

// Reads the chosen bytes into `machine->right`, and their tag into SLOT_MEMORY. The other bytes
// become arbitrary.
GLOBAL int load_vector(struct machine_state *machine, uint64_t address, uint64_t chosen)
{
    if (!machine)
        return true;
    machine->right.unknown = 0;
    for (uint64_t i = 0; i < 8; i++) {
        const uint32_t bits = chosen >> 8 * i & 0xff;
        if (!bits)
            continue;
        // Only the chosen bytes at the end of a page may be there.
        if (load_piece(machine, address + 8 * i, (uint32_t)bit_width(bits)))
            return true;
        machine->right.words[i] = machine->piece.value;
        machine->right.unknown |= (uint64_t)machine->piece.unknown << 8 * i;
    }
    machine->tags[SLOT_MEMORY] = (uint16_t)machine->piece.tag;
    return false;
}

// Writes the chosen bytes of `machine->result`.
GLOBAL int store_vector(struct machine_state *machine, uint64_t address, uint64_t chosen,
                        uint32_t tag)
{
    if (!machine)
        return true;
    for (uint64_t i = 0; i < 8; i++) {
        const uint32_t bits = chosen >> 8 * i & 0xff;
        if (!bits)
            continue;
        machine->piece =
            (struct piece){machine->result.words[i], machine->result.unknown >> 8 * i & 0xff, tag};
        if (store_piece(machine, address + 8 * i, bits))
            return true;
    }
    return false;
}
