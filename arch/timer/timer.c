#include "arch/timer/timer.h"

#include "arch/timer/timed_loads.h"
#include "base/text.h"
#include "x86/listing.h"

#include <string.h>

enum {
    SEEN_KERNEL = 1,
    SEEN_UNATTRIBUTED = 2,
    SEEN_LIKELY = 4,
    SEEN_UNDECODED = 8,
};

struct timer_decoder {
    struct decoder base;
    const struct code_source *code;
    const struct perf_event_attr *attr;
    // Samples have all registers while they are being recorded, and in older recordings. In newer
    // ones they have only the flags, and the address that the recorder computed.
    bool has_registers, has_address;
    bool intel;
};

// The instructions that may have run just before the sampled one.
struct predecessors {
    unsigned count;
    unsigned accesses; // Those of them that use memory.
    bool unknown;      // One of them is in some other function.
    bool unmasks;      // One of them may have let a waiting interrupt in.
    bool differ;       // They are not all the same kind of access on one line.
    uint64_t address;  // Of the last, or of the last that uses memory if any does.
    const struct instruction *last;
    bool pending; // It is the sampled one, and has not finished.
};

static const struct traits timer_traits = {
    .can_have = HAS_COST | HAS_CPU_TIME | HAS_OP | HAS_ADDRESS,
    .cost_unit = COST_NANOSECONDS,
    .infers_access = true,
    .cost_heading = "Time at\nAccess",
    .period_unit = "ns",
};

static bool claims(const struct event *event, G_GNUC_UNUSED const struct machine *machine,
                   bool declared)
{
    return declared && ((event->attr.type == PERF_TYPE_SOFTWARE &&
                         event->attr.config == PERF_COUNT_SW_CPU_CLOCK) ||
                        timed_loads_claims(event));
}

static struct decoder *create(const struct event *event, const struct machine *machine,
                              const struct code_source *code)
{
    struct timer_decoder *decoder = g_new(struct timer_decoder, 1);
    *decoder = (struct timer_decoder){
        .base.traits =
            timed_loads_claims(event) ? timed_loads_traits(event, &timer_traits) : timer_traits,
        .code = code,
        .has_registers = event->attr.sample_regs_user == TIMER_REGISTERS,
        .has_address = event->attr.sample_type & PERF_SAMPLE_ADDR,
        .attr = &event->attr,
        .intel = g_strcmp0(machine->vendor, "GenuineIntel") == 0,
    };
    return &decoder->base;
}

static bool in_user_code(const struct raw_sample *raw)
{
    return (raw->misc & PERF_RECORD_MISC_CPUMODE_MASK) == PERF_RECORD_MISC_USER;
}

// `start` is the address of the instruction's function.
static void add_predecessor(const struct timer_decoder *decoder, const struct raw_sample *raw,
                            struct predecessors *predecessors, uint64_t start,
                            const struct instruction *instruction)
{
    // STI takes effect one instruction late.
    predecessors->unmasks |=
        instruction->unmasks || (instruction->offset && instruction_before(instruction)->unmasks);
    // No interrupt falls between a fused pair, so there the wait shows after the branch.
    if (decoder->intel && instruction->flow == FLOW_BRANCH && instruction->offset) {
        const struct instruction *before = instruction_before(instruction);
        // The kernel may have patched the first of the pair.
        predecessors->unknown |=
            !in_user_code(raw) && !decoder->code->find(decoder->code->context, raw,
                                                       start + instruction->offset, &(uint64_t){0});
        instruction = before->fuses ? before : instruction;
    }
    const uint64_t address = start + instruction->offset;
    if (predecessors->count++ && !predecessors->differ)
        predecessors->differ =
            instruction->access == ACCESS_NONE ||
            instruction->access != predecessors->last->access ||
            !decoder->code->same_line(decoder->code->context, raw, address, predecessors->address);
    if (instruction->access == ACCESS_NONE && predecessors->accesses)
        return;
    predecessors->accesses += instruction->access != ACCESS_NONE;
    predecessors->address = address;
    predecessors->last = instruction;
}

// At a function's first byte, the top of the stack tells which call led here.
static void add_caller(const struct timer_decoder *decoder, const struct raw_sample *raw,
                       struct predecessors *predecessors)
{
    uint64_t back = 0;
    const size_t size = raw->registers_abi == PERF_SAMPLE_REGS_ABI_64 ? 8 : 4;
    if (raw->stack_size >= size)
        memcpy(&back, raw->stack, size);
    uint64_t start;
    const struct instruction *call =
        decoder->code->find(decoder->code->context, raw, back - 1, &start);
    // A direct call to somewhere else came here through a jump.
    if (call && call->flow == FLOW_CALL && start + call->offset + call->length == back &&
        (!call->direct || start + (uint64_t)call->target == raw->ip))
        add_predecessor(decoder, raw, predecessors, start, call);
    else
        predecessors->unknown = true;
}

// `start` is the address of the sampled instruction's function.
static struct predecessors find_predecessors(const struct timer_decoder *decoder,
                                             const struct raw_sample *raw, uint64_t start,
                                             const struct instruction *sampled)
{
    struct predecessors predecessors = {0};
    uint64_t flags = 0;
    const bool either_way = !sample_flags(decoder->attr, raw, &flags);
    if (sampled->repeats || flags & FLAG_RESUME) {
        add_predecessor(decoder, raw, &predecessors, start, sampled);
        predecessors.pending = true;
        return predecessors;
    }

    const struct instruction *before = instruction_before(sampled);
    if (!before && in_user_code(raw))
        add_caller(decoder, raw, &predecessors);
    else if (!before || before->flow == FLOW_CALL)
        predecessors.unknown = true;
    else if (before->flow == FLOW_ON || (before->flow == FLOW_BRANCH &&
                                         (either_way || instruction_may_go(before, flags, false))))
        add_predecessor(decoder, raw, &predecessors, start, before);
    for (const struct instruction *jump = instruction_first_jump(sampled); jump;
         jump = instruction_next_jump(jump)) {
        if (either_way || instruction_may_go(jump, flags, true))
            add_predecessor(decoder, raw, &predecessors, start, jump);
    }
    return predecessors;
}

static enum outcome count_as_cpu_time(struct sample *sample, enum precision precision)
{
    sample->precision = precision;
    sample->has |= HAS_CPU_TIME;
    sample->cpu_time = sample->raw->period;
    return OUTCOME_USED;
}

static enum outcome leave_undecoded(struct decoder *base, struct sample *sample)
{
    base->seen |= SEEN_UNDECODED;
    return count_as_cpu_time(sample, PRECISION_UNDECODED);
}

static void add_access(const struct timer_decoder *decoder, const struct predecessors *predecessors,
                       struct sample *sample)
{
    const struct instruction *last = predecessors->last;
    const bool done = !predecessors->pending;
    const uint64_t evaluated = decoder->has_registers
                                   ? operand_evaluate(&last->operand, sample->raw,
                                                      predecessors->address + last->length, done)
                                   : sample->raw->address;
    // The recorder may not have had the code.
    const bool is_known =
        decoder->has_registers ||
        (evaluated && (evaluated >= VALUE_TOKEN) == operand_is_overwritten(&last->operand, done));
    operand_apply(&last->operand, is_known ? &evaluated : NULL, done, sample);
}

static enum outcome decode_sample(struct decoder *base, const struct raw_sample *raw,
                                  struct sample *sample)
{
    struct timer_decoder *decoder = (struct timer_decoder *)base;
    const bool kernel = (raw->misc & PERF_RECORD_MISC_CPUMODE_MASK) == PERF_RECORD_MISC_KERNEL;
    base->seen |= kernel ? SEEN_KERNEL : 0;
    uint64_t start;
    const struct instruction *sampled =
        (decoder->has_registers || decoder->has_address) &&
                (kernel || (in_user_code(raw) && raw->registers_abi))
            ? decoder->code->find(decoder->code->context, raw, raw->ip, &start)
            : NULL;
    if (!sampled || start + sampled->offset != raw->ip)
        return leave_undecoded(base, sample);
    const struct predecessors predecessors = find_predecessors(decoder, raw, start, sampled);
    const bool all_known = predecessors.count && !predecessors.unknown;
    // The kernel replaces calls with other code: for ftrace, static calls, retpolines and paravirt.
    if (kernel && (!all_known || predecessors.unmasks))
        return leave_undecoded(base, sample);
    if (all_known && !predecessors.accesses) {
        sample->ip = predecessors.address;
        return base->keeps_other_work ? count_as_cpu_time(sample, PRECISION_LINE)
                                      : OUTCOME_NOT_MEMORY;
    }
    sample_add_cost(sample, raw->period);
    if (!all_known || (predecessors.differ && predecessors.accesses > 1)) {
        sample->precision = PRECISION_FUNCTION;
        base->seen |= SEEN_UNATTRIBUTED;
        return OUTCOME_USED;
    }
    sample->ip = predecessors.address;
    sample->precision = predecessors.differ      ? PRECISION_LIKELY
                        : predecessors.count > 1 ? PRECISION_LINE
                                                 : PRECISION_INSTRUCTION;
    base->seen |= predecessors.differ ? SEEN_LIKELY : 0;
    const struct instruction *last = predecessors.last;
    sample->op = last->access == ACCESS_STORE ? OP_STORE : OP_LOAD;
    sample->repeats = last->repeats;
    sample->has_faulted = predecessors.pending && !last->repeats && !kernel;
    if (predecessors.count == 1 && !kernel)
        add_access(decoder, &predecessors, sample);
    return OUTCOME_USED;
}

static unsigned decode(struct decoder *decoder, const struct raw_sample *raws, unsigned count,
                       struct sample *samples, uint64_t outcomes[OUTCOME_COUNT])
{
    if (decoder->traits.kind != PROFILE_SAMPLED)
        return timed_loads_decode(decoder, raws, count, samples, outcomes);
    const struct code_source *code = ((const struct timer_decoder *)decoder)->code;
    if (code->expect)
        code->expect(code->context, raws, count);
    return decode_each(decode_sample, decoder, raws, count, samples, outcomes);
}

static void explain(const struct decoder *base, GPtrArray *notes)
{
    if (base->traits.kind != PROFILE_SAMPLED) {
        timed_loads_explain(&base->traits, notes);
        return;
    }
    sentences_add(notes, "Time at Access is time spent at an instruction that uses memory, cache "
                         "hits included. It does not tell how long one access takes, or how many "
                         "accesses miss. The first of two overlapping misses hides the second, and "
                         "a slow store may be blamed on another store in its loop.");
    if (base->seen & SEEN_UNATTRIBUTED)
        sentences_add(notes, "An unattributed sample has a function and no line, because no one "
                             "instruction is known to have run before it.");
    if (base->seen & SEEN_LIKELY)
        sentences_add(notes, "A likely place is the only access among several instructions that "
                             "may have run just before the sample.");
    if (base->seen & SEEN_UNDECODED)
        sentences_add(notes, "CPU Time is of code that could not be decoded: a JIT's, a missing "
                             "file's, or the kernel's, where it patches itself or has no matching "
                             "vmlinux or module file (see --vmlinux). It may be spent on anything, "
                             "and is no part of Time at Access, the shares or the findings.");
    if (base->seen & SEEN_KERNEL)
        sentences_add(notes,
                      "Kernel code that runs with interrupts off is charged to where they come on "
                      "again, such as _raw_spin_unlock_irqrestore. --user leaves the kernel out.");
}

const struct backend timer_backend = {
    .name = "timer",
    .title = "Timer Analysis: Time at Access",
    .plan = timer_plan,
    .claims = claims,
    .create = create,
    .destroy = decoder_free,
    .decode = decode,
    .explain = explain,
};
