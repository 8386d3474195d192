// The bytes are the GNU assembler's for the instructions beside them.
#include "arch/timer/timer.h"
#include "memlens/cleanup.h"
#include "tests/unit/unit.h"
#include "x86/effect.h"
#include "x86/listing.h"

#define START 0x1000
#define CARRY 1
#define ZERO 0x40
#define RESUME 0x10000

static const uint8_t function[] = {
    0x48, 0x8b, 0x07,             //  0 mov (%rdi),%rax
    0x48, 0x89, 0x06,             //  3 mov %rax,(%rsi)
    0x48, 0x8d, 0x04, 0x37,       //  6 lea (%rdi,%rsi),%rax
    0x0f, 0x18, 0x08,             // 10 prefetcht0 (%rax)
    0x48, 0x3b, 0x07,             // 13 cmp (%rdi),%rax
    0x74, 0xf1,                   // 16 je 3
    0xf3, 0xa4,                   // 18 rep movsb
    0xff, 0x13,                   // 20 call *(%rbx)
    0x48, 0x39, 0x06,             // 22 cmp %rax,(%rsi)
    0x72, 0x05,                   // 25 jb 32
    0xc3,                         // 27 ret
    0x0f, 0x1f, 0x40, 0x00,       // 28 nopl 0(%rax)
    0xe8, 0x00, 0x10, 0x00, 0x00, // 32 call elsewhere
    0xc3,                         // 37 ret
};

struct one_function {
    struct listing *listing;
    bool one_line;
};

static struct one_function one_function(const uint8_t *bytes, size_t size, bool one_line)
{
    return (struct one_function){listing_create(&(struct code){bytes, size}, true), one_line};
}

static const struct instruction *find(void *context, G_GNUC_UNUSED const struct raw_sample *sample,
                                      uint64_t address, uint64_t *start)
{
    *start = START;
    return listing_around(((const struct one_function *)context)->listing, address - START);
}

static bool same_line(void *context, G_GNUC_UNUSED const struct raw_sample *sample,
                      G_GNUC_UNUSED uint64_t first, G_GNUC_UNUSED uint64_t second)
{
    return ((const struct one_function *)context)->one_line;
}

static enum outcome decode(struct decoder *decoder, const struct raw_sample *raw,
                           struct sample *sample)
{
    uint64_t outcomes[OUTCOME_COUNT] = {0};
    timer_backend.decode(decoder, raw, 1, sample, outcomes);
    enum outcome outcome = 0;
    while (!outcomes[outcome])
        outcome++;
    return outcome;
}

TEST(each_rule_of_the_step_back)
{
    static const struct {
        uint64_t sampled, flags, stack;
        bool intel, one_line;
        enum outcome outcome;
        enum precision precision;
        uint64_t blamed;
        enum op op;
    } cases[] = {
        {3, 0, 0, false, false, OUTCOME_USED, PRECISION_INSTRUCTION, 0, OP_LOAD},
        {3, ZERO, 0, false, false, OUTCOME_USED, PRECISION_LIKELY, 0, OP_LOAD},
        {3, ZERO, 0, true, true, OUTCOME_USED, PRECISION_LINE, 13, OP_LOAD},
        {3, ZERO, 0, true, false, OUTCOME_USED, PRECISION_FUNCTION, 3, OP_UNKNOWN},
        {3, RESUME, 0, false, false, OUTCOME_USED, PRECISION_INSTRUCTION, 3, OP_STORE},
        {6, 0, 0, false, false, OUTCOME_USED, PRECISION_INSTRUCTION, 3, OP_STORE},
        {7, 0, 0, false, false, OUTCOME_USED, PRECISION_UNDECODED, 7, OP_UNKNOWN},
        {10, 0, 0, false, false, OUTCOME_NOT_MEMORY},
        {13, 0, 0, false, false, OUTCOME_USED, PRECISION_INSTRUCTION, 10, OP_LOAD}, // A prefetch.
        {18, 0, 0, false, false, OUTCOME_USED, PRECISION_INSTRUCTION, 18, OP_LOAD},
        {22, 0, 0, false, false, OUTCOME_USED, PRECISION_FUNCTION, 22, OP_UNKNOWN},
        {0, 0, START + 22, false, false, OUTCOME_USED, PRECISION_INSTRUCTION, 20, OP_LOAD},
        {0, 0, START + 37, false, false, OUTCOME_USED, PRECISION_FUNCTION, 0, OP_UNKNOWN},
        {32, CARRY, 0, false, false, OUTCOME_NOT_MEMORY},
        {32, CARRY, 0, true, false, OUTCOME_USED, PRECISION_INSTRUCTION, 22, OP_LOAD},
        {99, 0, 0, false, false, OUTCOME_USED, PRECISION_UNDECODED, 99, OP_UNKNOWN},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        char vendor[] = "GenuineIntel";
        struct one_function code = one_function(function, sizeof function, cases[i].one_line);
        const struct event event = {.attr.sample_regs_user = TIMER_REGISTERS};
        const struct machine machine = {.vendor = cases[i].intel ? vendor : NULL};
        const struct code_source source = {find, same_line, &code};
        struct decoder *decoder = timer_backend.create(&event, &machine, &source);
        const uint64_t registers[18] = {[REGISTER_FLAGS] = cases[i].flags};
        const struct raw_sample raw = {.ip = START + cases[i].sampled,
                                       .period = 250,
                                       .misc = PERF_RECORD_MISC_USER,
                                       .registers_abi = PERF_SAMPLE_REGS_ABI_64,
                                       .registers = (const uint8_t *)registers,
                                       .stack_size = 8,
                                       .stack = (const uint8_t *)&cases[i].stack};
        struct sample sample = {.ip = raw.ip};
        CHECK_NUMBER(decode(decoder, &raw, &sample), cases[i].outcome);
        if (cases[i].outcome == OUTCOME_USED) {
            CHECK_NUMBER(sample.ip - START, cases[i].blamed);
            CHECK_NUMBER(sample.precision, cases[i].precision);
            CHECK_NUMBER(sample.op, cases[i].op);
            CHECK_NUMBER(sample.cpu_time, cases[i].precision == PRECISION_UNDECODED ? 250 : 0);
            CHECK_NUMBER(sample.cost + sample.cpu_time, 250);
        }
        timer_backend.destroy(decoder);
        listing_destroy(code.listing);
    }
}

TEST(addresses_from_registers)
{
    // In perf's order: ax bx cx dx si di bp sp ip flags r8 ... r15.
    uint64_t registers[18] = {
        0x100, 0x2000, 3, 4, 0x500, 0x6000, 0x70000, 0x800000, [10] = 0x9000, [17] = 0x100000005};
    static const struct {
        uint8_t bytes[16];
        uint64_t length, address; // The length is 0 if it has yet to run.
    } cases[] = {
        {{0x48, 0x8b, 0x44, 0xcb, 0xf8}, 5, 0x2010},  // mov -8(%rbx,%rcx,8),%rax
        {{0x4b, 0x01, 0x04, 0x38}, 4, 0x100009005},   // add %rax,(%r8,%r15)
        {{0x67, 0x41, 0x8b, 0x07}, 4, 5},             // mov (%r15d),%eax
        {{0x8b, 0x45, 0x10}, 3, 0x70010},             // mov 16(%rbp),%eax
        {{0x8b, 0x05, 0x10, 0, 0, 0}, 6, START + 22}, // mov 16(%rip),%eax
        {{0x48, 0x8b, 0x00}, 3},                      // mov (%rax),%rax
        {{0x8a, 0x0c, 0x0b}, 3},                      // mov (%rbx,%rcx),%cl
        {{0xae}, 1},                                  // scasb, which steps %rdi
        {{0xa6}, 1},                                  // cmpsb, which steps %rsi
        {{0x53}, 0, 0x7ffff8},                        // push %rbx, stopped by a page fault
        {{0xff, 0x74, 0x24, 0x08}, 0, 0x800008},      // push 8(%rsp), the same
        {{0x5b}, 1},                                  // pop %rbx
        {{0x64, 0x8b, 0x03}, 3},                      // mov %fs:(%rbx),%eax
        {{0xc4, 0xe2, 0x6d, 0x90, 0x04, 0x8b}, 6},    // vpgatherdd
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        const struct event event = {.attr.sample_regs_user = TIMER_REGISTERS};
        const struct machine machine = {0};
        struct one_function code = one_function(cases[i].bytes, sizeof cases[i].bytes, false);
        const struct code_source source = {find, NULL, &code};
        struct decoder *decoder = timer_backend.create(&event, &machine, &source);
        registers[REGISTER_FLAGS] = cases[i].length ? 0 : RESUME;
        const struct raw_sample raw = {.ip = START + cases[i].length,
                                       .misc = PERF_RECORD_MISC_USER,
                                       .registers_abi = PERF_SAMPLE_REGS_ABI_64,
                                       .registers = (const uint8_t *)registers};
        struct sample sample = {.ip = raw.ip};
        CHECK_NUMBER(decode(decoder, &raw, &sample), OUTCOME_USED);
        CHECK_NUMBER(sample.ip, START);
        CHECK_NUMBER(sample_has(&sample, HAS_ADDRESS) ? sample.address : 0, cases[i].address);
        timer_backend.destroy(decoder);
        listing_destroy(code.listing);
    }
}

// The expected values are from Intel's manual.
TEST(instructions_that_zydis_describes_otherwise)
{
    static const struct {
        uint8_t bytes[3];
        uint16_t overwritten;
    } cases[] = {
        {{0xf2, 0xae}, 1 << PLACE_CX | 1 << PLACE_DI}, // repne scasb
        {{0xa6}, 1 << PLACE_SI | 1 << PLACE_DI},       // cmpsb
        {{0x30, 0xe0}, 1 << PLACE_AX},                 // xor %ah,%al
        {{0xc6, 0xf8, 0xff}, 1 << PLACE_AX},           // xabort $255
        {{0x0f, 0x01, 0xd5}},                          // xend
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        struct effect effect;
        CU_ASSERT(effect_decode(cases[i].bytes, sizeof cases[i].bytes, START, &effect));
        CHECK_NUMBER(effect.kind, EFFECT_OTHER);
        CHECK_NUMBER(effect.overwritten, cases[i].overwritten);
        struct one_function code = one_function(cases[i].bytes, effect.length, false);
        CHECK_NUMBER(listing_around(code.listing, 0)->flow, FLOW_ON);
        listing_destroy(code.listing);
    }
}

TEST(a_load_counts_as_a_write_if_its_result_is_stored_back)
{
#define CASE(bytes, writes)                                                                        \
    {                                                                                              \
        (const uint8_t *)(bytes), sizeof(bytes) - 1, writes                                        \
    }
    const struct {
        const uint8_t *bytes;
        size_t size;
        bool writes;
    } cases[] = {
        // mov (%rdi), %rdx; add %rax, %rdx; mov %rdx, (%rdi)
        CASE("\x48\x8b\x17\x48\x01\xc2\x48\x89\x17", true),
        // The same with add %rax, %rdi, and then with a store to 8(%rdi).
        CASE("\x48\x8b\x17\x48\x01\xc7\x48\x89\x17", false),
        CASE("\x48\x8b\x17\x48\x01\xc2\x48\x89\x57\x08", false),
        // mov 0x20(%rip), %edx; mov %edx, 0x1a(%rip)
        CASE("\x8b\x15\x20\0\0\0\x89\x15\x1a\0\0\0", true),
        // mov (%rdi), %rdx; ret; mov %rdx, (%rdi)
        CASE("\x48\x8b\x17\xc3\x48\x89\x17", false),
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        struct listing *listing =
            listing_create(&(struct code){cases[i].bytes, cases[i].size}, true);
        CHECK_NUMBER(listing_around(listing, 0)->operand.writes, cases[i].writes);
        listing_destroy(listing);
    }
}
