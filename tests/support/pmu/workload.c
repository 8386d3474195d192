// Plays the script, and writes its records to the rings as the kernel would.
#include "tests/support/pmu/simulator.h"

#include "perfdata/bytes.h"
#include "symbolize/local_files.h"

#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#define CHILD 2900000
#define KERNEL_BASE UINT64_C(0xffffffff81000000)
#define RESUME_FLAG (1 << 16) // Keeps a timer's sample at the access itself.
#define BATCH 40              // For each CPU: it fits the smallest ring that a test asks for.
// Of a plain script. Its accesses are far enough apart for the recorder to keep every sample.
#define STEP_NS 25000
#define STACK_POINTER UINT64_C(0x7ffc00000000)

enum {
    STACK_INTERRUPTED,
    STACK_SKID,
    STACK_WORDS
};

static bool has_room(const struct buffer *buffer, size_t size)
{
    return buffer->control->data_head - buffer->control->data_tail + size < buffer->size;
}

static void copy_in(struct buffer *buffer, const GByteArray *record)
{
    uint8_t *data = (uint8_t *)buffer->control + PAGE;
    const size_t at = buffer->control->data_head % buffer->size;
    const size_t before_wrap = MIN(record->len, buffer->size - at);
    memcpy(data + at, record->data, before_wrap);
    memcpy(data, record->data + before_wrap, record->len - before_wrap);
    buffer->control->data_head += record->len;
}

static void add_if(GByteArray *record, const struct sim_event *event, uint64_t bit, uint64_t word)
{
    if (event->attr.sample_type & bit)
        bytes_add_u64(record, word);
}

static void add_trailer(const struct host *host, const struct sim_event *event,
                        struct moment moment, GByteArray *record)
{
    if (event->attr.sample_id_all) {
        add_if(record, event, PERF_SAMPLE_TID, (uint64_t)moment.tid << 32 | moment.pid);
        add_if(record, event, PERF_SAMPLE_TIME, host->clock);
        add_if(record, event, PERF_SAMPLE_ID, event->id);
        add_if(record, event, PERF_SAMPLE_CPU, (uint64_t)moment.cpu);
        add_if(record, event, PERF_SAMPLE_IDENTIFIER, event->id);
    }
    bytes_end_record(record, 0);
}

// A loss is told of together with the next record that fits.
static void output(const struct host *host, struct sim_event *event, struct moment moment,
                   const GByteArray *record)
{
    struct buffer *buffer = event->buffer;
    g_autoptr(GByteArray) loss = g_byte_array_new();
    if (buffer->lost) {
        bytes_begin_record(loss, PERF_RECORD_LOST, 0);
        bytes_add_u64(loss, event->id);
        bytes_add_u64(loss, buffer->lost);
        add_trailer(host, event, moment, loss);
    }
    if (!has_room(buffer, loss->len + record->len)) {
        buffer->lost++;
        event->lost++;
        return;
    }
    if (buffer->lost)
        copy_in(buffer, loss);
    buffer->lost = 0;
    copy_in(buffer, record);
}

bool sim_sees(const struct host *host, const struct sim_event *event, struct moment moment)
{
    if (!event->buffer || !event->enabled || (event->leader && !event->leader->enabled))
        return false;
    if (event->attr.precise_ip && sim_is_stopped(host, event))
        return false;
    const bool descends = moment.tid == CHILD || (host->phases->len && moment.tid > FIRST_THREAD);
    if (descends && event->attr.inherit && event->pid == host->workload)
        return true;
    return event->pid == -1 || event->pid == (pid_t)moment.tid;
}

// The numbers of the `stack` setting, or none.
static GArray *read_stack(const struct host *host)
{
    GArray *numbers = g_array_new(false, false, sizeof(uint64_t));
    g_autofree char *text = NULL;
    if (sim_setting(host, "stack"))
        g_file_get_contents(sim_setting(host, "stack"), &text, NULL, NULL);
    for (char *rest = text; rest;)
        g_array_append_val(numbers, (uint64_t){g_ascii_strtoull(strsep(&rest, " "), NULL, 16)});
    return numbers;
}

// The stack pointer that the kernel reports, less that of the interrupt. It is the sampled moment's
// where adaptive PEBS records the registers, which it does for user registers from Linux 6.15 on.
static uint64_t stack_skid(const struct host *host, const struct sim_event *event,
                           const GArray *stack)
{
    return stack->len && event->attr.precise_ip && host->model->golden_cove && host->kernel >= 615
               ? g_array_index(stack, uint64_t, STACK_SKID)
               : 0;
}

static void add_stack(GByteArray *record, const GArray *stack, uint64_t skid, uint32_t room)
{
    const guint first = STACK_WORDS + (guint)(skid / sizeof(uint64_t));
    bytes_add_u64(record, stack->len ? room : 0);
    if (!stack->len)
        return;
    for (guint i = first; i < first + room / sizeof(uint64_t); i++) {
        const uint64_t offset = i < stack->len ? g_array_index(stack, uint64_t, i) : 0;
        bytes_add_u64(record, offset ? BINARY_BASE + offset : 0);
    }
    bytes_add_u64(record, MIN(room, (stack->len - first) * sizeof(uint64_t)));
}

static void build_sample(const struct host *host, const struct sim_event *event,
                         struct moment moment, uint64_t ip, const struct measurement *measured,
                         GByteArray *record)
{
    const struct perf_event_attr *attr = &event->attr;
    const bool kernel = ip >= KERNEL_BASE,
               exact = attr->type == TYPE_IBS_OP || attr->precise_ip > 1;
    bytes_begin_record(record, PERF_RECORD_SAMPLE,
                       (kernel ? PERF_RECORD_MISC_KERNEL : PERF_RECORD_MISC_USER) |
                           (exact ? PERF_RECORD_MISC_EXACT_IP : 0));
    add_if(record, event, PERF_SAMPLE_IDENTIFIER, event->id);
    add_if(record, event, PERF_SAMPLE_IP, ip);
    add_if(record, event, PERF_SAMPLE_TID, (uint64_t)moment.tid << 32 | moment.pid);
    add_if(record, event, PERF_SAMPLE_TIME, host->clock);
    add_if(record, event, PERF_SAMPLE_ADDR, measured->address);
    add_if(record, event, PERF_SAMPLE_ID, event->id);
    add_if(record, event, PERF_SAMPLE_CPU, (uint64_t)moment.cpu);
    add_if(record, event, PERF_SAMPLE_PERIOD, attr->sample_period);
    g_autoptr(GArray) stack = read_stack(host);
    const uint64_t skid = stack_skid(host, event, stack);
    const uint64_t chain[] = {
        2, (uint64_t)(kernel ? PERF_CONTEXT_KERNEL : PERF_CONTEXT_USER),
        stack->len ? BINARY_BASE + g_array_index(stack, uint64_t, STACK_INTERRUPTED) : ip + 64};
    if (attr->sample_type & PERF_SAMPLE_CALLCHAIN)
        bytes_add(record, chain, sizeof chain);
    if (attr->sample_type & PERF_SAMPLE_RAW) {
        bytes_add_u32(record, sizeof(uint32_t) + sizeof measured->registers);
        bytes_add_u32(record, host->model->ibs_caps);
        bytes_add(record, measured->registers, sizeof measured->registers);
    }
    add_if(record, event, PERF_SAMPLE_REGS_USER, PERF_SAMPLE_REGS_ABI_64);
    for (unsigned bit = 0; bit < 64; bit++) {
        if (attr->sample_regs_user >> bit & 1)
            add_if(record, event, PERF_SAMPLE_REGS_USER,
                   bit == 7 && stack->len ? STACK_POINTER + skid
                   : bit == 8             ? ip
                   : bit == 9             ? RESUME_FLAG
                                          : UINT64_C(0));
    }
    if (attr->sample_type & PERF_SAMPLE_STACK_USER)
        add_stack(record, stack, skid, attr->sample_stack_user);
    add_if(record, event, PERF_SAMPLE_WEIGHT_TYPE, measured->weight);
    add_if(record, event, PERF_SAMPLE_DATA_SRC, measured->data_src);
    add_if(record, event, PERF_SAMPLE_REGS_INTR, PERF_SAMPLE_REGS_ABI_NONE);
    add_if(record, event, PERF_SAMPLE_PHYS_ADDR, measured->address & UINT32_MAX);
    add_if(record, event, PERF_SAMPLE_DATA_PAGE_SIZE, measured->address ? 4096 : 0);
    bytes_end_record(record, 0);
}

static void finish(struct host *host)
{
    host->finished = true;
    // Until now no time has passed for a plain script, so the recorder has kept its first periods.
    for (guint i = 0; i < host->events->len && !host->phases->len; i++) {
        struct sim_event *event = host->events->pdata[i];
        if (event && event->enabled)
            event->counter.enabled = event->counter.running = RUN_TIME;
    }
    if (sim_setting(host, "done"))
        close(open(sim_setting(host, "done"), O_WRONLY | O_CLOEXEC));
}

bool sim_excludes(const struct sim_event *event, const struct access *access)
{
    return g_str_equal(access->who, "kernel") ? event->attr.exclude_kernel
                                              : event->attr.exclude_user;
}

void sim_sample(struct host *host, struct sim_event *event, struct moment moment,
                const struct access *access)
{
    const uint64_t ip =
        (g_str_equal(access->who, "kernel") ? KERNEL_BASE : BINARY_BASE) + access->offset;
    struct measurement measured;
    if (sim_excludes(event, access) || !sim_measure(host, event, access, ip, &measured))
        return;
    if (event->attr.sample_type & PERF_SAMPLE_RAW && sim_has_raw_faults(host) &&
        sim_number(host, "crash", 1)) {
        fputs("simulated kernel panic: a permission check in the IBS interrupt\n", stderr);
        finish(host);
        _exit(STATUS_PANIC);
    }
    g_autoptr(GByteArray) record = g_byte_array_sized_new(256);
    build_sample(host, event, moment, ip, &measured, record);
    output(host, event, moment, record);
    const uint32_t wakeup = event->attr.watermark ? 0 : event->attr.wakeup_events;
    if (wakeup && ++event->buffer->samples >= wakeup) {
        event->buffer->samples = 0;
        host->woken = true;
    }
}

void sim_log_throttle(struct host *host, struct sim_event *event, struct moment moment,
                      uint32_t type)
{
    g_autoptr(GByteArray) record = g_byte_array_new();
    const uint64_t body[] = {host->clock, event->id, event->id};
    bytes_begin_record(record, type, 0);
    bytes_add(record, body, sizeof body);
    add_trailer(host, event, moment, record);
    output(host, event, moment, record);
}

static void play_access(struct host *host, const struct access *access)
{
    const uint32_t thread = (uint32_t)(host->played % host->threads),
                   workload = (uint32_t)host->workload;
    struct moment moment = {workload, thread ? FIRST_THREAD + thread : workload,
                            (int)(host->played % host->cpus)};
    if (g_str_equal(access->who, "child") || g_str_equal(access->who, "stranger"))
        moment.pid = moment.tid = access->who[0] == 'c' ? CHILD : STRANGER;
    host->clock += STEP_NS;
    host->played++;
    for (guint i = 0; i < host->by_cpu[moment.cpu]->len; i++) {
        struct sim_event *event = host->by_cpu[moment.cpu]->pdata[i];
        if (sim_sees(host, event, moment) && event->attr.sample_period)
            sim_sample(host, event, moment, access);
    }
}

static void build_change(const struct host *host, const struct sim_event *event, uint32_t type,
                         struct moment moment, uint32_t born, GByteArray *record)
{
    const char *binary = sim_setting(host, "binary") ?: "/none";
    struct build_id id = {0};
    const bool with_id =
        type == PERF_RECORD_MMAP2 && event->attr.build_id && build_id_of_file(binary, &id);
    bytes_begin_record(record, type,
                       PERF_RECORD_MISC_USER | (with_id ? PERF_RECORD_MISC_MMAP_BUILD_ID : 0) |
                           (type == PERF_RECORD_COMM ? PERF_RECORD_MISC_COMM_EXEC : 0));
    if (type == PERF_RECORD_FORK) {
        const uint32_t ids[] = {born == CHILD ? CHILD : moment.pid, moment.pid, born, moment.tid};
        bytes_add(record, ids, sizeof ids);
        bytes_add_u64(record, host->clock);
        return;
    }
    bytes_add_u64(record, (uint64_t)moment.tid << 32 | moment.pid);
    if (type == PERF_RECORD_MMAP2) {
        const uint64_t place[] = {BINARY_BASE, 1 << 28, 0};
        bytes_add(record, place, sizeof place);
        bytes_add_u32(record, id.size);
        bytes_add(record, id.bytes, sizeof id.bytes);
        bytes_add_u64(record, UINT64_C(2) << 32 | 5);
    }
    bytes_add_text(record, type == PERF_RECORD_COMM ? "app" : binary);
}

// It happens on the last CPU, whose ring is drained after those with the first samples. `born`
// is the thread that a fork makes.
static void play_change(struct host *host, uint32_t type, uint32_t pid, uint32_t born)
{
    const struct moment moment = {pid, pid, (int)host->cpus - 1};
    host->clock += 1000;
    for (guint i = 0; i < host->by_cpu[moment.cpu]->len; i++) {
        struct sim_event *event = host->by_cpu[moment.cpu]->pdata[i];
        const struct perf_event_attr *attr = &event->attr;
        if (!sim_sees(host, event, moment) || !(type == PERF_RECORD_COMM   ? attr->comm
                                                : type == PERF_RECORD_FORK ? attr->task
                                                                           : attr->mmap2))
            continue;
        g_autoptr(GByteArray) record = g_byte_array_new();
        build_change(host, event, type, moment, born, record);
        add_trailer(host, event, moment, record);
        output(host, event, moment, record);
    }
}

static void begin(struct host *host)
{
    host->begun = true;
    host->clock = (uint64_t)g_get_monotonic_time() * 1000;
    host->workload = (pid_t)sim_number(host, "pid", (unsigned)host->workload);
    const uint32_t workload = (uint32_t)host->workload;
    for (unsigned i = sim_setting(host, "pid") ? 1 : 0; i < 2; i++) {
        play_change(host, PERF_RECORD_COMM, i ? STRANGER : workload, 0);
        play_change(host, PERF_RECORD_MMAP2, i ? STRANGER : workload, 0);
    }
    play_change(host, PERF_RECORD_FORK, workload, CHILD);
    for (unsigned thread = 1; thread < sim_number(host, "busy", 1); thread++)
        play_change(host, PERF_RECORD_FORK, workload, FIRST_THREAD + thread);
}

bool sim_play(struct host *host, uint64_t timeout)
{
    if (host->finished)
        return false;
    uint64_t batch = (uint64_t)BATCH * host->cpus;
    if (!host->begun) {
        begin(host);
        batch = sim_number(host, "burst", (unsigned)batch);
    }
    if (host->phases->len) {
        if (!sim_play_phases(host, timeout))
            finish(host);
        return true;
    }
    while (batch && host->line < host->script->len) {
        struct access *access = &g_array_index(host->script, struct access, host->line);
        play_access(host, access);
        batch--;
        host->line += --access->count == 0;
    }
    if (host->line == host->script->len)
        finish(host);
    return true;
}
