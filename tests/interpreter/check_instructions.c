// Usage: check_instructions SEED TRIALS
//
// Runs single instructions on the CPU and in the interpreter, from the same random registers and
// memory, and compares the results. First each of instructions.s runs TRIALS times, and must give
// known results. Then come instructions of random bytes, for which unknown results will do.
#include "tests/interpreter/native.h"
#include "x86/disassembly.h"
#include "x86/step_decoder.h"

#include <glib.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

#define INSTRUCTION_BYTES_MAX 15
#define RANDOM_INSTRUCTIONS_PER_TRIAL 1000
#define DATA_BYTES 2048
#define ARITHMETIC_FLAGS 0x8d5
#define ZERO_FLAG 0x40
#define SIGN_FLAG 0x80

extern const uint8_t listed_instructions[], listed_instructions_end[];

// The child shares this, so that it can be written directly.
struct arena {
    uint8_t code[PAGE_BYTES];
    uint64_t data[DATA_BYTES / sizeof(uint64_t)];
};

struct check {
    GRand *random;
    struct arena *arena;
    pid_t child;
    struct cpu_registers first; // Of the child.
    unsigned agreed[OPERATION_COUNT], failures;
};

enum result {
    RESULT_NOT_RUN, // It faulted, or the interpreter stopped at it.
    RESULT_NO_SUCH_INSTRUCTION,
    RESULT_DIFFERS,
    RESULT_PARTLY_KNOWN,
    RESULT_KNOWN,
};

static uint64_t below(const struct check *check, int32_t limit)
{
    return (uint64_t)g_rand_int_range(check->random, 0, limit);
}

// Half are near the edges at which carries and signs change.
static uint64_t random_value(const struct check *check)
{
    static const unsigned edges[] = {0, 0, 7, 8, 15, 16, 31, 32, 63};
    const uint64_t any = (uint64_t)g_rand_int(check->random) << 32 | g_rand_int(check->random);
    const uint64_t near =
        (UINT64_C(1) << edges[below(check, G_N_ELEMENTS(edges))]) - below(check, 3);
    const uint64_t kinds[] = {
        near, near, -near, below(check, 70), any, any, any >> below(check, 64)};
    return kinds[below(check, G_N_ELEMENTS(kinds))];
}

static uint64_t address_in_data(const struct check *check)
{
    const uint64_t offset = DATA_BYTES / 4 + below(check, DATA_BYTES / 4);
    return (uintptr_t)check->arena->data + (below(check, 2) ? offset & ~UINT64_C(63) : offset);
}

// Changes registers so that the instruction's memory operands lie in the arena.
static void aim_at_data(const struct check *check, const struct step *step,
                        struct user_regs_struct *r)
{
    r->rsp = address_in_data(check);
    r->fs_base = LINE_BYTES * below(check, 3);
    r->gs_base = LINE_BYTES * below(check, 3);
    if (step->operation == DO_COPY_STRING || step->operation == DO_FILL_STRING) {
        r->rdi = address_in_data(check);
        r->rsi = below(check, 4) ? address_in_data(check) : r->rdi - below(check, 20);
        r->rcx = below(check, 100);
    }
    if (step->traits & STEP_BIT_STRING)
        *general_register(r, step->right) = below(check, 2000) - 1000;
    if (step->base >= SLOT_K0 || step->operation == DO_LEA)
        return;
    uint64_t indexed = 0;
    if (step->index < SLOT_K0)
        indexed = (*general_register(r, step->index) = 16 * below(check, 3)) << step->scale;
    *general_register(r, step->base) =
        address_in_data(check) - indexed - (uint64_t)(int64_t)step->displacement;
}

// Random values would hardly ever compare equal, or divide without overflow.
static void make_special_cases_likely(const struct check *check, const struct step *step,
                                      struct user_regs_struct *r)
{
    const uint64_t *data = check->arena->data;
    if (step->operation == DO_DIVIDE || step->operation == DO_DIVIDE_SIGNED)
        r->rdx =
            step->operation == DO_DIVIDE_SIGNED && r->rax >> (8 * step->size - 1) & 1 ? ~0ULL : 0;
    if (step->operation == DO_COMPARE_EXCHANGE && below(check, 2))
        r->rax = r->rcx = r->r13 = data[0];
    if (step->operation == DO_COMPARE_EXCHANGE_16 && below(check, 2))
        r->rax = r->rdx = data[0];
    if (step->operation >= DO_JUMP && step->operation <= DO_RETURN) {
        r->rcx = address_in_data(check);
        for (size_t i = 0; i < G_N_ELEMENTS(check->arena->data); i++)
            check->arena->data[i] = r->rcx;
    }
}

// Registers and memory often share a value, so that comparisons find equal bytes.
static void randomize(const struct check *check, const struct step *step,
                      struct cpu_registers *registers)
{
    const uint64_t common = random_value(check);
    uint64_t pool[61];
    for (size_t i = 0; i < G_N_ELEMENTS(pool); i++)
        pool[i] = i % 3 ? random_value(check) : common;
    const bool all_alike = below(check, 4) == 0;
    for (size_t i = 0; i < G_N_ELEMENTS(check->arena->data); i++)
        check->arena->data[i] = all_alike ? common : pool[i % G_N_ELEMENTS(pool)];
    *registers = check->first;
    for (unsigned i = 0; i < vector_count(); i++)
        memcpy(registers->vectors[i], &pool[below(check, G_N_ELEMENTS(pool) - 8)], vector_size());
    for (unsigned i = 0; i < G_N_ELEMENTS(registers->masks); i++)
        registers->masks[i] = random_value(check);
    struct user_regs_struct *r = &registers->general;
    for (unsigned slot = 0; slot < SLOT_K0; slot++)
        *general_register(r, slot) = pool[below(check, G_N_ELEMENTS(pool))];
    r->eflags =
        (r->eflags & ~(uint64_t)ARITHMETIC_FLAGS) | (g_rand_int(check->random) & ARITHMETIC_FLAGS);
    r->eflags &= r->eflags & ZERO_FLAG ? ~(uint64_t)SIGN_FLAG : UINT64_MAX; // No result sets both.
    r->rip = (uintptr_t)check->arena->code + PAGE_BYTES - LINE_BYTES * 2;
    r->orig_rax = UINT64_MAX; // It is in no system call.
    make_special_cases_likely(check, step, r);
    aim_at_data(check, step, r);
}

// The interpreter keeps the sign flag together with the zero flag. These set only the second.
static uint64_t undefined_flags(const struct step *step)
{
    return (step->operation >= DO_LOWEST_BIT && step->operation <= DO_LEADING_ZEROS) ||
                   step->operation == DO_COMPARE_EXCHANGE_16
               ? SIGN_FLAG
               : 0;
}

static void print_first(G_GNUC_UNUSED void *context, const struct disassembled *each)
{
    if (!each->offset)
        printf("%s\n", each->text);
}

static void fail(struct check *check, const char *why, const uint8_t *bytes, size_t size)
{
    printf("%s:", why);
    for (size_t i = 0; i < size; i++)
        printf(" %02x", bytes[i]);
    printf(": ");
    disassemble(&(struct code){bytes, size}, "x86_64", print_first, NULL);
    if (++check->failures == 20)
        exit(1);
}

static enum result run_once(struct check *check, const uint8_t *bytes, const struct step *step)
{
    struct cpu_registers registers;
    randomize(check, step, &registers);
    memcpy((void *)(uintptr_t)registers.general.rip, bytes, step->length);
    tracee_set(check->child, &registers);
    const struct machine_state *machine = native_begin(check->child, &registers, true);
    if (!native_run_instruction())
        return RESULT_NOT_RUN;
    // The CPU stops after each repetition of a string instruction.
    int signal;
    struct user_regs_struct now;
    do {
        signal = tracee_step(check->child);
        ptrace(PTRACE_GETREGS, check->child, 0, &now);
    } while (signal == SIGTRAP && now.rip == registers.general.rip && machine->ip != now.rip);
    if (signal != SIGTRAP)
        return signal == SIGILL ? RESULT_NO_SUCH_INSTRUCTION : RESULT_NOT_RUN;
    if (native_count_differences(undefined_flags(step))) {
        fail(check, "the interpreter differs", bytes, step->length);
        return RESULT_DIFFERS;
    }
    check->agreed[step->operation]++;
    return native_knows_all() ? RESULT_KNOWN : RESULT_PARTLY_KNOWN;
}

static void check_listed(struct check *check, unsigned trials)
{
    struct step step;
    unsigned count = 0, absent = 0;
    for (const uint8_t *at = listed_instructions; at < listed_instructions_end; at += step.length) {
        g_assert_true(step_decode(at, (size_t)(listed_instructions_end - at), &step));
        enum result result = RESULT_NOT_RUN;
        unsigned known = 0;
        for (unsigned i = 0; i < 10 * trials && known < trials; i++) {
            result = run_once(check, at, &step);
            known += result == RESULT_KNOWN;
            if (result != RESULT_KNOWN && result != RESULT_NOT_RUN)
                break;
        }
        count++;
        absent += result == RESULT_NO_SUCH_INSTRUCTION;
        if (known < trials && result != RESULT_NO_SUCH_INSTRUCTION && result != RESULT_DIFFERS)
            fail(check, "the interpreter gives no result", at, step.length);
    }
    printf("%u listed instructions, of which this CPU lacks %u\n", count, absent);
    for (unsigned operation = 0; !absent && operation < OPERATION_COUNT; operation++) {
        if (!check->agreed[operation] && operation != DO_STOP && operation != DO_ZERO_UPPER) {
            printf("no listed instruction has operation %u\n", operation);
            check->failures++;
        }
    }
}

// Half are listed instructions with a byte or two changed, which finds their neighbours.
static void check_random(struct check *check, unsigned count)
{
    static const uint8_t vzeroupper[] = {0xc5, 0xf8, 0x77};
    const int32_t listed = (int32_t)(listed_instructions_end - listed_instructions);
    unsigned agreed = 0;
    for (unsigned i = 0; i < count; i++) {
        uint8_t bytes[INSTRUCTION_BYTES_MAX];
        memcpy(bytes, listed_instructions + below(check, listed - INSTRUCTION_BYTES_MAX),
               sizeof bytes);
        for (unsigned changes = i % 2 ? sizeof bytes : 2; changes; changes--)
            bytes[below(check, i % 2 ? sizeof bytes : 6)] = (uint8_t)below(check, 256);
        if (!i)
            memcpy(bytes, vzeroupper, sizeof vzeroupper);
        struct step step;
        // WRPKRU, which is among those, would lock the child out of its memory for good.
        if (step_decode(bytes, sizeof bytes, &step) && !memmem(bytes, step.length, "\x0f\x01", 2))
            agreed += run_once(check, bytes, &step) >= RESULT_PARTLY_KNOWN;
    }
    printf("%u random instructions agree\n", agreed);
}

int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    struct check check = {g_rand_new_with_seed((uint32_t)strtoul(argv[1], NULL, 10)),
                          mmap(NULL, sizeof(struct arena), PROT_READ | PROT_WRITE | PROT_EXEC,
                               MAP_SHARED | MAP_ANONYMOUS, -1, 0)};
    g_assert_true(check.arena != MAP_FAILED);
    if (!(check.child = fork())) {
        ptrace(PTRACE_TRACEME, 0, 0, 0);
        raise(SIGSTOP);
        _exit(1);
    }
    waitpid(check.child, NULL, 0);
    ptrace(PTRACE_SETOPTIONS, check.child, 0, PTRACE_O_EXITKILL);
    tracee_get(check.child, &check.first);
    const unsigned trials = (unsigned)strtoul(argv[2], NULL, 10);
    check_listed(&check, trials);
    check_random(&check, trials * RANDOM_INSTRUCTIONS_PER_TRIAL);
    g_rand_free(check.random);
    return check.failures != 0;
}
