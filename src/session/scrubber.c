#include "session/scrubber.h"

#include "perfdata/sample_editor.h"
#include "x86/operand.h"

#include <sys/random.h>

#define WORD sizeof(uint64_t)
#define PAGE_OFFSET UINT64_C(0xfff)
#define USER_ADDRESS_END (UINT64_C(1) << 47)
#define REGISTERS (PERF_SAMPLE_REGS_USER | PERF_SAMPLE_REGS_INTR)

struct scrubbed_event {
    struct perf_event_attr sampled, kept;
    const struct backend *backend;
    struct decoder *decoder; // NULL unless it computes data addresses from registers.
    bool clears_raw;
};

struct scrubber {
    const struct code_source *code;
    GArray *events; // Of struct scrubbed_event.
    GArray *chain;  // Of uint64_t.
    GChecksum *digest;
    uint8_t key[32];
    uint16_t offset_hashes[PAGE_OFFSET + 1]; // Of offsets in a page, or 0 until they are needed.
};

static const struct backend *const *backend_of(const struct recording *recording,
                                               const struct event *event)
{
    const struct backend *const *backend = backends;
    while (!(*backend)->claims(event, &recording->machine,
                               g_strcmp0(recording->backend, (*backend)->name) == 0))
        backend++;
    return backend;
}

static struct scrubbed_event describe_event(const struct recording *recording,
                                            const struct event *event,
                                            const struct code_source *code)
{
    const struct backend *const *backend = backend_of(recording, event);
    // The last back end takes any event, and reads no raw data. A tracepoint's may hold anything.
    struct scrubbed_event result = {event->attr, event->attr, *backend, .clears_raw = !backend[1]};
    struct perf_event_attr *kept = &result.kept;
    struct decoder *decoder = (*backend)->create(event, &recording->machine, code);
    const bool has_registers =
        decoder->traits.infers_access && event->attr.sample_regs_user == TIMER_REGISTERS;
    // The flags go with the interrupt's registers. If a sample has user registers and a stack, perf
    // tries to unwind it, and drops its chain when that fails.
    const bool has_flags =
        has_registers || (decoder->traits.infers_access && event->attr.sample_regs_intr);
    kept->sample_regs_user = kept->aux_sample_size = 0;
    kept->sample_regs_intr = has_flags ? 1U << REGISTER_FLAGS : 0;
    kept->sample_stack_user = MIN(kept->sample_stack_user, WORD);
    kept->sample_type &= ~(uint64_t)(PERF_SAMPLE_AUX | REGISTERS);
    kept->sample_type |= has_flags ? PERF_SAMPLE_REGS_INTR : 0;
    if (has_registers) {
        kept->sample_type |= PERF_SAMPLE_ADDR;
        result.decoder = decoder;
    } else {
        (*backend)->destroy(decoder);
    }
    return result;
}

static struct scrubbed_event *event_at(const struct scrubber *scrubber, uint32_t index)
{
    return &g_array_index(scrubber->events, struct scrubbed_event, index);
}

struct scrubber *scrubber_create(const struct recording *recording, const struct code_source *code)
{
    struct scrubber *scrubber = g_new(struct scrubber, 1);
    *scrubber = (struct scrubber){code, g_array_new(false, false, sizeof(struct scrubbed_event)),
                                  g_array_new(false, false, WORD), g_checksum_new(G_CHECKSUM_MD5)};
    if (getrandom(scrubber->key, sizeof scrubber->key, 0) != sizeof scrubber->key)
        g_error("the system gives no random numbers");
    for (guint i = 0; i < recording->events->len; i++) {
        const struct scrubbed_event event =
            describe_event(recording, recording->events->pdata[i], code);
        g_array_append_val(scrubber->events, event);
    }
    return scrubber;
}

void scrubber_destroy(struct scrubber *scrubber)
{
    for (guint i = 0; i < scrubber->events->len; i++)
        g_clear_pointer(&event_at(scrubber, i)->decoder, event_at(scrubber, i)->backend->destroy);
    g_array_unref(scrubber->events);
    g_array_unref(scrubber->chain);
    g_checksum_free(scrubber->digest);
    g_free(scrubber);
}

struct perf_event_attr *scrubber_attr(const struct scrubber *scrubber, uint32_t event)
{
    return &event_at(scrubber, event)->kept;
}

bool scrubber_is_needed(const struct scrubber *scrubber)
{
    for (guint i = 0; i < scrubber->events->len; i++) {
        const struct scrubbed_event *event = event_at(scrubber, i);
        if (event->sampled.sample_type &
            (REGISTERS | PERF_SAMPLE_STACK_USER | PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_AUX |
             UNKNOWN_SAMPLE_FIELDS | (event->clears_raw ? PERF_SAMPLE_RAW : 0)))
            return true;
    }
    return false;
}

// The key is never stored, so the result tells only whether two values were equal. MD5 is
// the quickest of GLib's hashes, and its weakness to collisions does not help to find a key.
static uint64_t keyed_hash(const struct scrubber *scrubber, uint64_t value)
{
    uint64_t words[2];
    g_checksum_reset(scrubber->digest);
    g_checksum_update(scrubber->digest, scrubber->key, sizeof scrubber->key);
    g_checksum_update(scrubber->digest, (const uint8_t *)&value, sizeof value);
    g_checksum_get_digest(scrubber->digest, (uint8_t *)words, &(gsize){sizeof words});
    return words[0];
}

// A report counts the distinct values of a chain of loads, and sees whether they all have the same
// offset in their pages. The token allows for both.
static uint64_t token_of(struct scrubber *scrubber, uint64_t value)
{
    uint16_t *offset = &scrubber->offset_hashes[value & PAGE_OFFSET];
    *offset = *offset ?: (uint16_t)keyed_hash(scrubber, value & PAGE_OFFSET);
    return VALUE_TOKEN | (keyed_hash(scrubber, value) & (VALUE_TOKEN - 1) & ~PAGE_OFFSET) |
           (*offset & PAGE_OFFSET);
}

static uint64_t word_at(const uint8_t *words, uint64_t index)
{
    uint64_t word;
    memcpy(&word, words + index * WORD, WORD);
    return word;
}

// A sample in the kernel has the user's registers as they were when it entered. The CPU sets the
// resume flag in those only on a fault, and in a string instruction that it interrupts.
static uint64_t faulting_ip_of(const struct scrubber *scrubber, const struct raw_sample *raw)
{
    if (!raw->registers_abi || !raw->registers ||
        !(word_at(raw->registers, REGISTER_FLAGS) & FLAG_RESUME))
        return 0;
    const uint64_t ip = word_at(raw->registers, REGISTER_IP);
    return scrubber->code->is_code(scrubber->code->context, raw, ip) ? ip : 0;
}

// After an indirect jump, the instruction before the sampled one may not have run, and its
// registers may hold anything. So only what can be an address is kept.
static uint64_t address_of(struct scrubber *scrubber, const struct scrubbed_event *event,
                           const struct raw_sample *raw)
{
    struct sample sample;
    uint64_t outcomes[OUTCOME_COUNT] = {0};
    if ((raw->misc & PERF_RECORD_MISC_CPUMODE_MASK) == PERF_RECORD_MISC_KERNEL)
        return faulting_ip_of(scrubber, raw);
    if ((raw->misc & PERF_RECORD_MISC_CPUMODE_MASK) != PERF_RECORD_MISC_USER ||
        !event->backend->decode(event->decoder, raw, 1, &sample, outcomes))
        return 0;
    if (sample_has(&sample, HAS_VALUE))
        return token_of(scrubber, sample.address);
    return sample_has(&sample, HAS_ADDRESS) && sample.address > PAGE_OFFSET &&
                   sample.address < USER_ADDRESS_END
               ? sample.address
               : 0;
}

static bool is_return_address(const struct scrubber *scrubber, const struct raw_sample *sample,
                              uint64_t address)
{
    return scrubber->code->is_code(scrubber->code->context, sample, address - 1);
}

uint64_t scrubber_count_frames(const struct scrubber *scrubber, const struct raw_sample *sample,
                               const uint8_t *frames, uint64_t count)
{
    uint64_t kept = MIN(count, 1); // That one is where the thread was interrupted.
    while (kept < count && is_return_address(scrubber, sample, word_at(frames, kept)))
        kept++;
    return kept;
}

// A chain has a part for each mode. Each begins with a marker, which the first may lack.
static void scrub_chain(const struct scrubber *scrubber, const struct raw_sample *sample)
{
    g_array_set_size(scrubber->chain, 0);
    bool in_user = (sample->misc & PERF_RECORD_MISC_CPUMODE_MASK) == PERF_RECORD_MISC_USER;
    for (uint64_t start = 0, end = 0; start < sample->chain_size; start = end) {
        uint64_t first = start;
        if (word_at(sample->chain, start) >= (uint64_t)PERF_CONTEXT_MAX)
            in_user = word_at(sample->chain, first++) == (uint64_t)PERF_CONTEXT_USER;
        // The user's part is the last, so what looks like a marker in it is data.
        for (end = first; end < sample->chain_size &&
                          (in_user || word_at(sample->chain, end) < (uint64_t)PERF_CONTEXT_MAX);)
            end++;
        const uint64_t kept =
            in_user
                ? scrubber_count_frames(scrubber, sample, sample->chain + first * WORD, end - first)
                : end - first;
        g_array_append_vals(scrubber->chain, sample->chain + start * WORD,
                            (guint)(first - start + kept));
    }
}

static uint64_t stack_top_of(const struct scrubber *scrubber, const struct raw_sample *sample)
{
    uint64_t top = 0;
    const size_t size = sample->registers_abi == PERF_SAMPLE_REGS_ABI_32 ? 4 : WORD;
    if (sample->stack_size >= size)
        memcpy(&top, sample->stack, size);
    return top && is_return_address(scrubber, sample, top) ? top : 0;
}

bool scrubber_add_sample(struct scrubber *scrubber, const uint8_t *record,
                         const struct raw_sample *sample, GByteArray *out)
{
    const struct scrubbed_event *event = event_at(scrubber, sample->event);
    scrub_chain(scrubber, sample);
    struct sample_edits edits = {event->decoder ? address_of(scrubber, event, sample)
                                                : sample->address,
                                 (const void *)scrubber->chain->data, scrubber->chain->len,
                                 event->clears_raw, stack_top_of(scrubber, sample)};
    if (sample_flags(&event->sampled, sample, &edits.flags))
        edits.abi = sample->registers_abi;
    return sample_edit(record, &event->sampled, &event->kept, &edits, out);
}
