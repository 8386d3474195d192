// The recorder's part of timing loads. It joins each burst to the timer's sample at which it began,
// decodes the code that the burst lacked, replays the burst, and turns some of its loads into
// samples.
#include "base/quantity.h"
#include "base/text.h"
#include "perfdata/bytes.h"
#include "perfdata/sample_parser.h"
#include "record/code/code_capture.h"
#include "record/jobs/side_job.h"
#include "record/latency/burst_loads.h"
#include "record/latency/burst_program.h"
#include "record/latency/code_table.h"
#include "record/latency/quotas.h"
#include "record/latency/replayer.h"

#include <inttypes.h>

#define FIRST_EVENT_ID (UINT64_C(1) << 62) // The kernel's ids count up from 1.
#define WORD sizeof(uint64_t)

// On a CPU so slow that many bursts in a row run out of time before they have timed much, as in an
// emulator, bursts are made longer.
#define BURST_NS 90000
#define BURST_NS_MAX 400000
#define SLOW_BURSTS_MAX 16

// Bursts take one part in this many of a busy CPU's time, on up to BUSY_CPUS_MAX CPUs. With more,
// they share the time of that many, so that the recorder keeps up.
#define PAUSE_FACTOR 36
#define BUSY_CPUS_MAX 8
// With no CPU left for the recorder, its work is taken from the program too. The pauses between
// bursts are then this many times as long.
#define FULL_MACHINE_FACTOR 2

// Replaying takes one part in REPLAY_FACTOR of the sampled time. It can save up REPLAY_NS_MAX of
// that, and starts with as much.
#define REPLAY_FACTOR 60
#define REPLAY_NS_MAX (10 * (int64_t)NS_PER_MS)

// How many loads to keep.
#define LOADS_PER_SECOND 26000 // For each busy CPU.
#define BYTES_PER_SECOND 5e6   // For all CPUs together.
#define FIRST_SIZE_GUESS 100

// How many instructions may be decoded ahead of need: for one burst, at once, and each second.
#define DECODING_PER_BURST 1000
#define DECODING_MAX 200000
#define DECODING_PER_SECOND 50000

// Bursts wait for a round to decode their code. Where one lacked some, more may be right behind it.
#define ROUND_NS (NS_PER_SECOND / 40)
#define DECODING_ROUND_NS (NS_PER_SECOND / 250)

#define JOIN_SLACK_NS 100000 // A tick's sample is taken just before its burst, or just after.
#define BURSTS_ENOUGH 100

struct load_timer {
    struct job_context *context;
    struct burst_program *program;
    uint32_t miss_threshold;
    unsigned cpus;           // That the recorder may run on.
    struct recording *ticks; // Only the timer's event, for the parser.
    struct sample_parser *parser;
    uint64_t fields; // The sample_type of timed loads.
    struct code_table table;
    GHashTable *waiting; // By CPU: a GQueue of the bursts that have no sample yet.
    struct quotas *quotas;
    struct replayer *replayer;

    uint64_t round_began, sampled_ns; // The second is of this round.
    double loads_per_ns, mean_size, decoding_left;
    int64_t replay_ns_left;
    bool lacks_code;      // A burst has lately ended at code that was not decoded.
    unsigned slow_bursts; // In a row.
    uint32_t burst_number;
    uint64_t bursts_run, cut_short[END_COUNT]; // Those that ended before their first timed load.

    struct burst_stack stack;
    struct timed_load_detail details[TRACE_MAX];
    GByteArray *records[2]; // By `with_page_walk`.
};

static void free_queue(void *queue)
{
    g_queue_free_full(queue, g_free);
}

static void add_event(const struct plan_request *request, struct timing_scale scale,
                      enum timing_method method, struct recording *recording)
{
    const struct event *timer = recording->events->pdata[0];
    struct perf_event_attr attr = timed_loads_attr(&timer->attr, scale, method);
    // As in the timer's own samples, the top of the stack completes a chain by frame pointers.
    if (attr.sample_type & PERF_SAMPLE_CALLCHAIN && !request->stack_size) {
        attr.sample_type |= PERF_SAMPLE_STACK_USER;
        attr.sample_stack_user = WORD;
    }
    g_autofree char *name =
        g_strdup_printf("loads-timed-%s/miss_ns=%u/",
                        method == TIMED_IN_BURSTS ? "alone" : "with-page-walk", scale.threshold);
    g_array_append_val(recording_add_event(recording, &attr, name, timer->pmu)->ids,
                       (uint64_t){FIRST_EVENT_ID + method});
}

// Adds the events of timed loads to the recording, whose first event is the timer's.
static void *create(struct job_context *context)
{
    struct burst_program *program = context->setup->burst_program;
    if (!program)
        return NULL;
    const struct plan_request *request = &context->setup->request;
    const struct timing_scale scale = context->setup->scale;
    struct recording *recording = context->recording;
    add_event(request, scale, TIMED_IN_BURSTS, recording);
    add_event(request, scale, TIMED_WITH_PAGE_WALK, recording);
    const struct event *ticks = recording->events->pdata[0];
    const struct event *loads = recording->events->pdata[recording->events->len - 1];
    struct load_timer *timer = g_new(struct load_timer, 1);
    *timer = (struct load_timer){
        .context = context,
        .program = program,
        .miss_threshold = scale.threshold,
        .cpus = g_get_num_processors(),
        .ticks = recording_create(),
        .fields = loads->attr.sample_type,
        .table = {burst_program_maps(program)},
        .waiting = g_hash_table_new_full(NULL, NULL, NULL, free_queue),
        .quotas = quotas_create(),
        .replayer = replayer_create(scale.threshold, context->setup->speed),
        .round_began = now_in_ns(),
        .loads_per_ns = (double)LOADS_PER_SECOND / NS_PER_SECOND,
        .mean_size = FIRST_SIZE_GUESS,
        .decoding_left = DECODING_MAX,
        .replay_ns_left = REPLAY_NS_MAX,
        .stack = burst_stack_create(),
        .records = {g_byte_array_new(), g_byte_array_new()},
    };
    timer->parser = sample_parser_create(timer->ticks);
    sample_parser_copy_event(timer->parser, ticks);
    struct burst_settings *settings = timer->table.maps.settings;
    settings->miss_threshold = scale.threshold;
    settings->burst_ns = BURST_NS;
    settings->pause_factor = PAUSE_FACTOR;
    settings->traces_calls = request->call_graph;
    settings->only_admitted = context->setup->tracker->per_cpu_only; // It ticks in others too.
    return timer;
}

static void destroy(void *self)
{
    struct load_timer *timer = self;
    sample_parser_destroy(timer->parser);
    recording_destroy(timer->ticks);
    g_hash_table_unref(timer->waiting);
    quotas_destroy(timer->quotas);
    replayer_destroy(timer->replayer);
    burst_stack_clear(&timer->stack);
    g_byte_array_unref(timer->records[0]);
    g_byte_array_unref(timer->records[1]);
    g_free(timer);
}

static void queue_burst(void *context, const struct burst *burst, size_t size)
{
    GHashTable *waiting = ((const struct load_timer *)context)->waiting;
    void *cpu = GUINT_TO_POINTER(burst->cpu);
    if (!g_hash_table_contains(waiting, cpu))
        g_hash_table_insert(waiting, cpu, g_queue_new());
    g_queue_push_tail(g_hash_table_lookup(waiting, cpu), g_memdup2(burst, size));
}

// Drops the bursts whose samples must have come before `time`, and so were lost or left out.
static void drop_bursts_before(GQueue *queue, uint64_t time)
{
    while (queue->head && ((const struct burst *)queue->head->data)->ended + JOIN_SLACK_NS < time)
        g_free(g_queue_pop_head(queue));
}

// Shares out the budgets by how busy the recorded CPUs have been.
static void adapt_rates(struct load_timer *timer, uint64_t elapsed)
{
    const double busy_cpus = (double)timer->sampled_ns / (double)elapsed;
    timer->table.maps.settings->pause_factor =
        (uint32_t)(PAUSE_FACTOR * MAX(busy_cpus > timer->cpus - 0.5 ? FULL_MACHINE_FACTOR : 1,
                                      busy_cpus / BUSY_CPUS_MAX));
    timer->loads_per_ns =
        MIN(LOADS_PER_SECOND, BYTES_PER_SECOND / timer->mean_size / MAX(1, busy_cpus)) /
        NS_PER_SECOND;
    timer->decoding_left =
        MIN(DECODING_MAX,
            timer->decoding_left + (double)DECODING_PER_SECOND * (double)elapsed / NS_PER_SECOND);
}

static void begin_round(void *self, G_GNUC_UNUSED const struct round *round)
{
    struct load_timer *timer = self;
    code_capture_begin_round(timer->context->code);
    timer->lacks_code = !timer->bursts_run;
    burst_program_collect(timer->program, queue_burst, timer);
    // Rings with stacks are drained too often for each time to count as a round.
    const uint64_t now = now_in_ns();
    if (now - timer->round_began < NS_PER_SECOND / 100)
        return;
    GHashTableIter each;
    void *queue;
    for (g_hash_table_iter_init(&each, timer->waiting);
         g_hash_table_iter_next(&each, NULL, &queue);)
        drop_bursts_before(queue, timer->round_began - NS_PER_SECOND);
    adapt_rates(timer, now - timer->round_began);
    timer->round_began = now;
    timer->sampled_ns = 0;
}

static uint64_t round_length(const void *self)
{
    const struct load_timer *timer = self;
    return timer->lacks_code ? DECODING_ROUND_NS : ROUND_NS;
}

static void see_sideband(void *self, const struct sideband *map)
{
    const struct load_timer *timer = self;
    code_capture_see_mapping(timer->context->code, map);
}

// The burst that began at this tick, which the caller frees, or NULL.
static struct burst *take_burst(const struct load_timer *timer, const struct raw_sample *tick)
{
    GQueue *queue = g_hash_table_lookup(timer->waiting, GUINT_TO_POINTER(tick->cpu));
    if (!queue)
        return NULL;
    drop_bursts_before(queue, tick->time);
    const struct burst *first = g_queue_peek_head(queue);
    return first && first->began <= tick->time + JOIN_SLACK_NS && first->first_ip == tick->ip
               ? g_queue_pop_head(queue)
               : NULL;
}

static void add_chain(const struct load_timer *timer, const struct trace_entry *load,
                      GByteArray *out)
{
    const GArray *words = timer->stack.words;
    bytes_add_u64(out, 2 + (uint64_t)words->len);
    bytes_add_u64(out, (int64_t)load->ip < 0 ? PERF_CONTEXT_KERNEL : PERF_CONTEXT_USER);
    bytes_add_u64(out, load->ip);
    for (guint i = words->len; i-- > 0;)
        bytes_add_u64(out, g_array_index(words, uint64_t, i));
}

// The tick's top of the stack holds for as long as user code stays in the same call.
static void add_stack_top(const struct load_timer *timer, const struct raw_sample *tick,
                          GByteArray *out)
{
    const bool holds =
        tick->stack_size >= WORD &&
        ((int64_t)tick->ip < 0 || (!timer->stack.has_returned && !timer->stack.slots->len));
    bytes_add_u64(out, holds ? WORD : 0);
    if (holds) {
        bytes_add(out, tick->stack, WORD);
        bytes_add_u64(out, WORD);
    }
}

// Loads get times a ns apart, so that they keep their order.
static void add_record(struct load_timer *timer, const struct raw_sample *tick,
                       const struct burst *burst, uint32_t index)
{
    const struct trace_entry *load = &burst->trace[index];
    struct timed_load_detail *detail = &timer->details[index];
    detail->burst = timer->burst_number;
    GByteArray *out = timer->records[load->with_page_walk];
    const size_t start = bytes_begin_record(out, PERF_RECORD_SAMPLE,
                                            (tick->misc & PERF_RECORD_MISC_CPUMODE_MASK) |
                                                PERF_RECORD_MISC_EXACT_IP);
    const uint64_t fields[] = {FIRST_EVENT_ID +
                                   (load->with_page_walk ? TIMED_WITH_PAGE_WALK : TIMED_IN_BURSTS),
                               load->ip,
                               (uint64_t)tick->tid << 32 | tick->pid,
                               tick->time + 1 + index,
                               load->address,
                               tick->cpu,
                               1};
    bytes_add(out, fields, sizeof fields);
    if (timer->fields & PERF_SAMPLE_CALLCHAIN)
        add_chain(timer, load, out);
    bytes_add_u32(out, sizeof *detail);
    bytes_add(out, detail, sizeof *detail);
    if (timer->fields & PERF_SAMPLE_STACK_USER)
        add_stack_top(timer, tick, out);
    bytes_add_u64(out, load->ns);
    bytes_end_record(out, start);
    timer->context->timed_loads += !load->with_page_walk;
    timer->mean_size += ((double)(out->len - start) - timer->mean_size) / 1024;
}

static void take_loads(struct load_timer *timer, const struct raw_sample *tick,
                       const struct burst *burst)
{
    bool chosen[TRACE_MAX];
    quotas_choose(timer->quotas, burst, chosen);
    burst_describe_loads(burst, timer->miss_threshold, timer->details);
    burst_stack_begin(&timer->stack, tick);
    timer->burst_number++;
    for (uint32_t i = 0; i < burst->count; i++) {
        const struct trace_entry *entry = &burst->trace[i];
        if (entry->kind != TRACE_LOAD) {
            burst_stack_follow(&timer->stack, entry);
            continue;
        }
        code_capture_add(timer->context->code, tick, entry->ip);
        if (chosen[i])
            add_record(timer, tick, burst, i);
    }
}

static void adapt_length(struct load_timer *timer, const struct burst *burst)
{
    timer->slow_bursts =
        burst->instructions < UNTIMED_INSTRUCTIONS * 5 / 4 ? timer->slow_bursts + 1 : 0;
    struct burst_settings *settings = timer->table.maps.settings;
    if (timer->slow_bursts == SLOW_BURSTS_MAX) {
        settings->burst_ns = MIN(settings->burst_ns * 3 / 2, BURST_NS_MAX);
        timer->slow_bursts = 0;
    }
}

static void take_ending(struct load_timer *timer, const struct raw_sample *tick,
                        const struct burst *burst)
{
    g_debug("burst of %" PRIu64 " ns, %u instructions and %u entries had end %u at %" PRIx64,
            burst->ended - burst->began, burst->instructions, burst->count, burst->end,
            burst->last_ip);
    timer->bursts_run++;
    timer->cut_short[burst->end % END_COUNT] += burst->instructions < UNTIMED_INSTRUCTIONS;
    if (burst->end == END_BUDGET)
        adapt_length(timer, burst);
    if (burst->end == END_NOT_ADMITTED)
        burst_program_admit(timer->program, burst->tgid);
    timer->lacks_code |= burst->end == END_NOT_DECODED;
    if (burst->end == END_NOT_DECODED)
        timer->decoding_left -= code_table_add(
            &timer->table, code_capture_live_code(timer->context->code), tick->tid, burst,
            (unsigned)CLAMP(timer->decoding_left, DECODING_PER_BURST / 10.0, DECODING_PER_BURST));
}

// Replays the tick's burst, if it has one and there is time for that.
static void replay(struct load_timer *timer, const struct raw_sample *tick,
                   const struct burst *burst)
{
    const struct burst_maps *maps = &timer->table.maps;
    replayer_see_tick(timer->replayer, tick);
    const int64_t earned =
        (int64_t)(tick->period * PAUSE_FACTOR / maps->settings->pause_factor / REPLAY_FACTOR);
    timer->replay_ns_left = MIN(timer->replay_ns_left + earned, REPLAY_NS_MAX);
    if (!burst || !burst->path_length || burst->generation != maps->settings->generation ||
        timer->replay_ns_left < 0)
        return;
    const uint64_t before = now_in_ns();
    replayer_add_burst(timer->replayer, tick, burst, maps->steps);
    timer->replay_ns_left -= (int64_t)MIN(now_in_ns() - before, NS_PER_MS);
}

// Writes the loads that were timed at this tick, if any.
static void see_sample(void *self, const uint8_t *record)
{
    struct load_timer *timer = self;
    GByteArray *records = g_byte_array_set_size(timer->records[0], 0);
    GByteArray *with_walks = g_byte_array_set_size(timer->records[1], 0);
    struct sample_walk walk =
        sample_walk_over(timer->parser, &(struct run){record, record_header(record).size});
    struct raw_sample tick;
    if (!sample_walk_parse(&walk, &tick, 1))
        return;
    timer->sampled_ns += tick.period;
    quotas_earn(timer->quotas, tick.ip, timer->loads_per_ns * (double)tick.period);
    code_capture_add(timer->context->code, &tick, tick.ip);
    g_autofree struct burst *burst = take_burst(timer, &tick);
    replay(timer, &tick, burst);
    if (burst)
        take_ending(timer, &tick, burst);
    if (burst && burst->count)
        take_loads(timer, &tick, burst);
    // Samples of one event are quicker to read when they stand together.
    g_byte_array_append(records, with_walks->data, with_walks->len);
    if (records->len && job_context_has_room(timer->context, records->len)) {
        writer_add_records(timer->context->writer, records->data, records->len);
        timer->context->added_size += records->len;
    }
}

// Attaches the replays, and the code that a report needs and cannot find in a file. Adds a note if
// most bursts ended too soon to time anything.
static void finish(void *self)
{
    const struct load_timer *timer = self;
    static const char *const causes[END_COUNT] = {
        [END_UNKNOWN_BRANCH] = "a branch that depends on floating-point or vector arithmetic",
        [END_UNKNOWN_STORE] =
            "a store whose address depends on floating-point or vector arithmetic",
        [END_STOP] = "a system call or another instruction that cannot be followed",
        [END_UNREADABLE] = "a page fault, or a device's memory",
    };
    code_capture_finish(timer->context->code, timer->context->writer);
    g_autoptr(GBytes) replays = replayer_finish(timer->replayer);
    writer_add_attachment(timer->context->writer, ATTACHMENT_REPLAYS, replays);
    for (size_t end = 0; end < END_COUNT && timer->bursts_run >= BURSTS_ENOUGH; end++) {
        const double share = (double)timer->cut_short[end] / (double)timer->bursts_run;
        if (causes[end] && share > 0.9)
            sentences_add(timer->context->notes,
                          "%.0f%% of the attempts to time loads stopped early, at %s.", 100 * share,
                          causes[end]);
    }
}

const struct side_job load_timer_job = {
    .create = create,
    .destroy = destroy,
    .round_length = round_length,
    .begin_round = begin_round,
    .see_sideband = see_sideband,
    .see_sample = see_sample,
    .finish = finish,
};
