#include "x86/listing.h"

#include "memlens/cleanup.h"

#include <Zydis/Zydis.h>
#include <pthread.h>

#define UPDATE_LENGTH_MAX 6          // In instructions, from a load to the store of its result.
#define FUNCTION_SIZE_MAX (16 << 20) // A symbol in a damaged file can be of any size.

union flags {
    uint64_t word;
    struct {
        uint64_t carry : 1, : 1, parity : 1, : 3, zero : 1, sign : 1, : 3, overflow : 1;
    };
};

struct listing {
    size_t count;
    struct instruction instructions[];
};

static enum flow flow_of(const ZydisDecodedInstruction *decoded)
{
    // Zydis files these two under jumps, but they name no target, and may go on.
    if (decoded->mnemonic == ZYDIS_MNEMONIC_XABORT || decoded->mnemonic == ZYDIS_MNEMONIC_XEND)
        return FLOW_ON;
    switch (decoded->meta.category) {
    case ZYDIS_CATEGORY_COND_BR:
        return FLOW_BRANCH;
    case ZYDIS_CATEGORY_UNCOND_BR:
        return FLOW_JUMP;
    case ZYDIS_CATEGORY_CALL:
        return FLOW_CALL;
    case ZYDIS_CATEGORY_RET:
        return FLOW_END;
    default:
        return decoded->mnemonic == ZYDIS_MNEMONIC_UD2 || decoded->mnemonic == ZYDIS_MNEMONIC_HLT ||
                       decoded->mnemonic == ZYDIS_MNEMONIC_INT3
                   ? FLOW_END
                   : FLOW_ON;
    }
}

static enum access access_of(const ZydisDecodedInstruction *decoded,
                             const ZydisDecodedOperand *operands, struct operand *memory)
{
    const ZydisInstructionCategory category = decoded->meta.category;
    // A prefetch waits too: for a page walk, or for a free miss buffer.
    if (category == ZYDIS_CATEGORY_PREFETCH || category == ZYDIS_CATEGORY_PREFETCHWT1)
        return ACCESS_LOAD;
    if (category == ZYDIS_CATEGORY_NOP || category == ZYDIS_CATEGORY_WIDENOP)
        return ACCESS_NONE;
    // Nothing waits for the store of a return address.
    const unsigned count =
        category == ZYDIS_CATEGORY_CALL ? decoded->operand_count_visible : decoded->operand_count;
    enum access access = ACCESS_NONE;
    for (const ZydisDecodedOperand *operand = operands; operand < operands + count; operand++) {
        if (operand->type != ZYDIS_OPERAND_TYPE_MEMORY ||
            (operand->mem.type != ZYDIS_MEMOP_TYPE_MEM &&
             operand->mem.type != ZYDIS_MEMOP_TYPE_VSIB))
            continue;
        *memory = operand_describe(decoded, operands, operand);
        if (operand->actions & ZYDIS_OPERAND_ACTION_MASK_READ)
            return ACCESS_LOAD;
        access = ACCESS_STORE;
    }
    return access;
}

static bool fuses(const ZydisDecodedInstruction *decoded)
{
    return (decoded->mnemonic == ZYDIS_MNEMONIC_CMP || decoded->mnemonic == ZYDIS_MNEMONIC_TEST) &&
           !decoded->raw.imm[0].size && !(decoded->attributes & ZYDIS_ATTRIB_IS_RELATIVE);
}

static struct instruction describe(const ZydisDecodedInstruction *decoded,
                                   const ZydisDecodedOperand *operands, uint32_t offset)
{
    const enum flow flow = flow_of(decoded);
    const unsigned jcc = decoded->opcode_map == ZYDIS_OPCODE_MAP_DEFAULT ? 0x70 : 0x80;
    const ZydisInstructionAttributes repeats =
        ZYDIS_ATTRIB_HAS_REP | ZYDIS_ATTRIB_HAS_REPE | ZYDIS_ATTRIB_HAS_REPNE;
    // In a module's file, a jump out of the section has the distance 0 until it is loaded.
    const bool unrelocated =
        flow != FLOW_CALL && decoded->raw.imm[0].size == 32 && !decoded->raw.imm[0].value.s;
    struct operand memory = {0};
    const enum access access = access_of(decoded, operands, &memory);
    return (struct instruction){
        .offset = offset,
        .length = decoded->length,
        .flow = (uint8_t)flow,
        .access = (uint8_t)access,
        .written = operand_registers_written(decoded, operands),
        .operand = memory,
        .first_jump = NO_JUMP,
        .condition = flow == FLOW_BRANCH && (decoded->opcode & 0xf0) == jcc ? decoded->opcode & 0xf
                                                                            : NO_CONDITION,
        .repeats =
            decoded->meta.category == ZYDIS_CATEGORY_STRINGOP && decoded->attributes & repeats,
        .is_nop = decoded->mnemonic == ZYDIS_MNEMONIC_NOP,
        .unmasks =
            decoded->mnemonic == ZYDIS_MNEMONIC_STI || decoded->mnemonic == ZYDIS_MNEMONIC_POPFQ,
        .fuses = fuses(decoded),
        .direct = decoded->raw.imm[0].is_relative && !unrelocated,
        .target = decoded->raw.imm[0].is_relative
                      ? (int32_t)CLAMP(offset + decoded->length + decoded->raw.imm[0].value.s,
                                       INT32_MIN, INT32_MAX)
                      : 0,
    };
}

static bool decode(const uint8_t *bytes, size_t size, uint32_t offset, bool wide,
                   struct instruction *instruction)
{
    ZydisDecoder decoder;
    ZydisDecoderInit(&decoder,
                     wide ? ZYDIS_MACHINE_MODE_LONG_64 : ZYDIS_MACHINE_MODE_LONG_COMPAT_32,
                     wide ? ZYDIS_STACK_WIDTH_64 : ZYDIS_STACK_WIDTH_32);
    ZydisDecodedInstruction decoded;
    ZydisDecodedOperand operands[ZYDIS_MAX_OPERAND_COUNT];
    if (!ZYAN_SUCCESS(ZydisDecoderDecodeFull(&decoder, bytes, size, &decoded, operands)))
        return false;
    *instruction = describe(&decoded, operands, offset);
    return true;
}

bool instruction_decode(const uint8_t *bytes, size_t size, uint32_t offset,
                        struct instruction *instruction)
{
    return decode(bytes, size, offset, true, instruction);
}

static void link_jumps(struct listing *listing)
{
    struct instruction *all = listing->instructions;
    for (size_t i = listing->count; i-- > 0;) {
        const struct instruction *found = all[i].direct && all[i].flow != FLOW_CALL
                                              ? listing_around(listing, (uint64_t)all[i].target)
                                              : NULL;
        if (!found || (int32_t)found->offset != all[i].target)
            continue;
        const struct instruction *next = instruction_first_jump(found);
        all[i].next_jump = next ? (int32_t)(next - &all[i]) : NO_JUMP;
        all[found - all].first_jump = (int32_t)(&all[i] - found);
    }
}

static void end_flow_at_padding(struct listing *listing)
{
    struct instruction *all = listing->instructions;
    for (size_t i = 1; i < listing->count; i++) {
        if (all[i].is_nop && (all[i - 1].flow == FLOW_JUMP || all[i - 1].flow == FLOW_END) &&
            !instruction_first_jump(&all[i]))
            all[i].flow = FLOW_END;
    }
}

// Compilers often split `*p += x` into a load, some arithmetic and a store. All of its time may
// then show at the load, which must count as a write, or else nothing would seem to write that
// line.
static void mark_updates(struct listing *listing)
{
    const struct instruction *end = listing->instructions + listing->count;
    for (struct instruction *load = listing->instructions; load < end; load++) {
        uint32_t changed = 0;
        for (const struct instruction *last = load, *next = load + 1;
             load->access == ACCESS_LOAD && last->flow == FLOW_ON && next < end &&
             next - load <= UPDATE_LENGTH_MAX;
             last = next++) {
            changed |= last->written;
            const int64_t distance =
                (int64_t)next->offset + next->length - load->offset - load->length;
            load->operand.writes |=
                next->access == ACCESS_STORE &&
                operand_has_same_address(&load->operand, &next->operand, changed, distance);
        }
    }
}

struct listing *listing_create(const struct code *code, bool wide)
{
    g_autoptr(GArray) instructions = g_array_new(false, false, sizeof(struct instruction));
    const uint32_t size = (uint32_t)MIN(code->size, FUNCTION_SIZE_MAX);
    struct instruction each;
    for (uint32_t offset = 0;
         offset < size && decode(code->bytes + offset, size - offset, offset, wide, &each);
         offset += each.length)
        g_array_append_val(instructions, each);
    struct listing *listing =
        g_malloc(sizeof *listing + instructions->len * sizeof(struct instruction));
    for (listing->count = 0; listing->count < instructions->len; listing->count++)
        listing->instructions[listing->count] =
            g_array_index(instructions, struct instruction, listing->count);
    link_jumps(listing);
    end_flow_at_padding(listing);
    mark_updates(listing);
    return listing;
}

void listing_destroy(struct listing *listing)
{
    g_free(listing);
}

static int compare_with_byte(const void *byte, const void *element)
{
    const uint64_t offset = *(const uint64_t *)byte;
    const struct instruction *instruction = element;
    return offset < instruction->offset ? -1 : offset >= instruction->offset + instruction->length;
}

const struct instruction *listing_around(const struct listing *listing, uint64_t offset)
{
    return bsearch(&offset, listing->instructions, listing->count, sizeof(struct instruction),
                   compare_with_byte);
}

bool instruction_may_go(const struct instruction *branch, uint64_t word, bool taken)
{
    if (branch->condition == NO_CONDITION)
        return true;
    const union flags flags = {word};
    const bool less = flags.sign != flags.overflow;
    const bool holds[] = {flags.overflow, flags.carry,  flags.zero, flags.carry || flags.zero,
                          flags.sign,     flags.parity, less,       less || flags.zero};
    // Each odd condition is the opposite of the one before.
    return (holds[branch->condition / 2] != (branch->condition & 1)) == taken;
}

struct listings {
    pthread_mutex_t lock;
    GHashTable *by_bytes[2]; // Read as 32-bit code, and as 64-bit code.
};

struct listings *listings_create(void)
{
    struct listings *listings = g_new(struct listings, 1);
    pthread_mutex_init(&listings->lock, NULL);
    for (unsigned wide = 0; wide < 2; wide++)
        listings->by_bytes[wide] =
            g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)listing_destroy);
    return listings;
}

void listings_destroy(struct listings *listings)
{
    for (unsigned wide = 0; wide < 2; wide++)
        g_hash_table_unref(listings->by_bytes[wide]);
    pthread_mutex_destroy(&listings->lock);
    g_free(listings);
}

// Decoding is slow, so it is done without the lock. Of two threads that race, the first one wins.
const struct listing *listings_find(struct listings *listings, const struct code *code, bool wide)
{
    GHashTable *by_bytes = listings->by_bytes[wide];
    pthread_mutex_lock(&listings->lock);
    const struct listing *known = g_hash_table_lookup(by_bytes, code->bytes);
    pthread_mutex_unlock(&listings->lock);
    if (known)
        return known;

    struct listing *own = listing_create(code, wide);
    pthread_mutex_lock(&listings->lock);
    known = g_hash_table_lookup(by_bytes, code->bytes);
    if (!known)
        g_hash_table_insert(by_bytes, UNCONST(code->bytes), own);
    pthread_mutex_unlock(&listings->lock);
    if (known)
        listing_destroy(own);
    return known ?: own;
}
