// The sample parser and the ordering of records, on records laid out as perf_event_open(2) says.
#include "perfdata/ordered_events.h"
#include "perfdata/writer.h"
#include "tests/unit/unit.h"

#include <sys/mman.h>
#include <unistd.h>

#define PAIR(low, high) ((uint64_t)(high) << 32 | (low))
#define ABI_SIMD 4
#define WORDS_MAX 64

// Every field in the order of the record, which is not the order of the bits.
static const struct {
    uint64_t bit;
    unsigned count;
    uint64_t words[14];
} fields[] = {
    {PERF_SAMPLE_IDENTIFIER, 1, {7}},
    {PERF_SAMPLE_IP, 1, {101}},
    {PERF_SAMPLE_TID, 1, {PAIR(102, 103)}},
    {PERF_SAMPLE_TIME, 1, {104}},
    {PERF_SAMPLE_ADDR, 1, {105}},
    {PERF_SAMPLE_ID, 1, {7}},
    {PERF_SAMPLE_STREAM_ID, 1, {9}},
    {PERF_SAMPLE_CPU, 1, {106}},
    {PERF_SAMPLE_PERIOD, 1, {107}},
    {PERF_SAMPLE_READ, 2, {9, 7}},
    {PERF_SAMPLE_CALLCHAIN, 3, {2, 108, 9}},
    {PERF_SAMPLE_RAW, 2, {PAIR(12, 109), 9}},
    {PERF_SAMPLE_BRANCH_STACK, 4, {1, 9, 9, 9}},
    // Two general registers, then two vectors of two words, and three predicates of one.
    {PERF_SAMPLE_REGS_USER,
     14,
     {PERF_SAMPLE_REGS_ABI_64 | ABI_SIMD, 110, 9, 2, 2, 3, 1, 9, 9, 9, 9, 9, 9, 9}},
    {PERF_SAMPLE_STACK_USER, 4, {16, 111, 9, 8}},
    {PERF_SAMPLE_WEIGHT, 1, {112}},
    {PERF_SAMPLE_DATA_SRC, 1, {113}},
    {PERF_SAMPLE_TRANSACTION, 1, {9}},
    {PERF_SAMPLE_REGS_INTR, 2, {PERF_SAMPLE_REGS_ABI_64, 9}},
    {PERF_SAMPLE_PHYS_ADDR, 1, {114}},
    {PERF_SAMPLE_CGROUP, 1, {9}},
    {PERF_SAMPLE_DATA_PAGE_SIZE, 1, {115}},
    {PERF_SAMPLE_CODE_PAGE_SIZE, 1, {9}},
    {PERF_SAMPLE_AUX, 3, {16, 9, 9}},
};

static void add_event(struct sample_parser *parser, uint64_t type, uint64_t id)
{
    const struct perf_event_attr attr = {.sample_period = 5000,
                                         .sample_type = type,
                                         .read_format = PERF_FORMAT_ID,
                                         .sample_id_all = 1,
                                         .sample_regs_user = 0x11,
                                         .sample_regs_intr = 0x2};
    CU_ASSERT(sample_parser_add_event(parser, cursor_over(&attr, sizeof attr),
                                      cursor_over(&id, sizeof id), NULL));
}

static void add_record(GByteArray *bytes, uint32_t type, const uint64_t *words, unsigned count)
{
    const struct perf_event_header header = {type, PERF_RECORD_MISC_USER,
                                             (uint16_t)(8 + 8 * count)};
    g_byte_array_append(bytes, (const void *)&header, sizeof header);
    g_byte_array_append(bytes, (const void *)words, 8 * count);
}

static unsigned lay_out(uint64_t type, uint64_t *words)
{
    unsigned count = 0;
    for (size_t i = 0; i < G_N_ELEMENTS(fields); i++) {
        for (unsigned k = 0; type & fields[i].bit && k < fields[i].count; k++)
            words[count++] = fields[i].words[k];
    }
    return count;
}

static uint32_t first_number(const uint8_t *bytes)
{
    struct cursor cursor = cursor_over(bytes, 4);
    return cursor_u32(&cursor);
}

static void check_fields(const struct raw_sample *raw, uint64_t type)
{
#define CHECK_FIELD(actual, name, value)                                                           \
    CHECK_NUMBER(actual, type &PERF_SAMPLE_##name ? (value) : 0)
    CHECK_FIELD(raw->ip, IP, 101);
    CHECK_FIELD(raw->pid, TID, 102);
    CHECK_FIELD(raw->tid, TID, 103);
    CHECK_FIELD(raw->time, TIME, 104);
    CHECK_FIELD(raw->address, ADDR, 105);
    CHECK_FIELD(raw->cpu, CPU, 106);
    CHECK_FIELD(raw->chain_size, CALLCHAIN, 2);
    CHECK_FIELD(raw->chain_size ? first_number(raw->chain) : 0, CALLCHAIN, 108);
    CHECK_FIELD(raw->raw_size, RAW, 12);
    CHECK_FIELD(raw->raw_size ? first_number(raw->raw) : 0, RAW, 109);
    CHECK_FIELD(first_number(raw->registers), REGS_USER, 110);
    CHECK_NUMBER(raw->registers_abi, type & (PERF_SAMPLE_REGS_USER | PERF_SAMPLE_REGS_INTR)
                                         ? PERF_SAMPLE_REGS_ABI_64
                                         : 0);
    CHECK_FIELD(raw->stack_size, STACK_USER, 8);
    CHECK_FIELD(first_number(raw->stack), STACK_USER, 111);
    CHECK_FIELD(raw->weight, WEIGHT, 112);
    CHECK_FIELD(raw->data_src, DATA_SRC, 113);
    CHECK_FIELD(raw->physical, PHYS_ADDR, 114);
    CHECK_FIELD(raw->page_size, DATA_PAGE_SIZE, 115);
    CHECK_NUMBER(raw->period, type & PERF_SAMPLE_PERIOD ? 107 : 5000);
    CHECK_NUMBER(raw->misc, PERF_RECORD_MISC_USER);
}

// Returns how many of the records in `bytes` were read, and checks that the others were counted.
static unsigned parse(const struct sample_parser *parser, const GByteArray *bytes, unsigned records,
                      struct raw_sample *raws)
{
    struct sample_walk walk = sample_walk_over(parser, &(struct run){bytes->data, bytes->len});
    unsigned count = 0;
    for (unsigned more; (more = sample_walk_parse(&walk, raws + count, records + 1 - count));)
        count += more;
    CHECK_NUMBER(walk.unreadable, records - count);
    return count;
}

TEST(any_choice_of_fields_is_parsed_unless_a_word_is_left_over)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    for (unsigned trial = 0; trial < 2000; trial++) {
        uint64_t type = 0, words[WORDS_MAX];
        for (size_t i = 0; i < G_N_ELEMENTS(fields); i++)
            type |= g_rand_boolean(random) ? fields[i].bit : 0;
        g_autoptr(recording_t) recording = recording_create();
        struct sample_parser *parser = sample_parser_create(recording);
        add_event(parser, type, 7);
        g_autoptr(GByteArray) bytes = g_byte_array_new();
        const unsigned count = lay_out(type, words);
        words[count] = 0;
        add_record(bytes, PERF_RECORD_SAMPLE, words, count);
        add_record(bytes, PERF_RECORD_SAMPLE, words, count + 1);
        struct raw_sample raws[3] = {0};
        CHECK_NUMBER(parse(parser, bytes, 2, raws), 1);
        check_fields(raws, type);
        sample_parser_destroy(parser);
    }
}

TEST(cut_samples_and_unknown_ids_are_passed_over)
{
    uint64_t all = 0, words[WORDS_MAX];
    for (size_t i = 0; i < G_N_ELEMENTS(fields); i++)
        all |= fields[i].bit;
    g_autoptr(recording_t) recording = recording_create();
    struct sample_parser *parser = sample_parser_create(recording);
    add_event(parser, PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_TIME, 6);
    add_event(parser, all, 7);
    for (unsigned cut = 0; cut < lay_out(all, words); cut++) {
        g_autoptr(GByteArray) bytes = g_byte_array_new();
        add_record(bytes, PERF_RECORD_SAMPLE, words, cut);
        add_record(bytes, PERF_RECORD_SAMPLE, (uint64_t[]){6, 104}, 2);
        add_record(bytes, PERF_RECORD_SAMPLE, (uint64_t[]){8, 104}, 2);
        add_record(bytes, PERF_RECORD_SAMPLE, words, lay_out(all, words));
        struct raw_sample raws[5] = {0};
        CHECK_NUMBER(parse(parser, bytes, 4, raws), 2);
        CHECK_NUMBER(raws[0].event, 0);
        check_fields(&raws[0], PERF_SAMPLE_TIME);
        CHECK_NUMBER(raws[1].event, 1);
        check_fields(&raws[1], all);
    }
    sample_parser_destroy(parser);
}

enum {
    ROUNDS = 30,
    CPUS = 3,
    PER_CPU = 8,
    RECORDS = ROUNDS * CPUS * PER_CPU,
    FINISHED_ROUND = 68,
};

#define ROUND_NS 400000000

// The planted records, by their place in the file, and what the visitor has seen of them.
struct order {
    uint64_t times[RECORDS];
    bool is_sample[RECORDS], seen[RECORDS];
    uint64_t horizon;
};

static bool on_sideband(void *context, const struct sideband *record, G_GNUC_UNUSED GError **error)
{
    struct order *order = context;
    const uint32_t own = record->pid;
    for (uint32_t i = 0; i < RECORDS; i++) {
        const bool earlier = order->times[i] < order->times[own] ||
                             (order->times[i] == order->times[own] && i < own);
        if (!order->is_sample[i])
            CHECK_NUMBER(order->seen[i], earlier);
    }
    CHECK_TEXT(record->name, "planted");
    order->seen[own] = true;
    return true;
}

static bool on_samples(void *context, const struct run *run, const struct sample_parser *parser,
                       uint64_t latest, G_GNUC_UNUSED GError **error)
{
    struct order *order = context;
    struct sample_walk walk = sample_walk_over(parser, run);
    for (struct raw_sample raw; sample_walk_parse(&walk, &raw, 1);) {
        CU_ASSERT(order->horizon <= raw.time && raw.time <= latest);
        for (uint32_t i = 0; i < RECORDS; i++) {
            if (order->is_sample[i])
                CHECK_NUMBER(order->seen[i], i < raw.ip);
            else if (order->times[i] < raw.time)
                CU_ASSERT(order->seen[i]);
        }
        order->seen[raw.ip] = true;
    }
    stream_release(run);
    return true;
}

// A recorder drains the rings one after the other, so a round overlaps the next in time.
static int plant_rounds(struct order *order, guint32 seed)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(seed);
    g_autoptr(GByteArray) bytes = g_byte_array_new();
    for (unsigned i = 0; i < RECORDS; i++) {
        const uint64_t round = i / (CPUS * PER_CPU), cpu = i / PER_CPU % CPUS;
        order->times[i] = (round * PER_CPU + cpu * 2 + i % PER_CPU + 1) * (ROUND_NS / PER_CPU);
        order->is_sample[i] = g_rand_int_range(random, 0, 3);
        add_record(bytes, order->is_sample[i] ? PERF_RECORD_SAMPLE : PERF_RECORD_COMM,
                   (uint64_t[]){i, order->times[i]}, 2);
        if ((i + 1) % (CPUS * PER_CPU) == 0)
            add_record(bytes, FINISHED_ROUND, (uint64_t[]){0}, 0);
    }
    const int fd = memfd_create("records", MFD_CLOEXEC);
    CHECK_NUMBER(pwrite(fd, bytes->data, bytes->len, 0), bytes->len);
    return fd;
}

static bool hand_over(struct ordered_events *queue, const struct run *run, struct order *order)
{
    const uint32_t type = first_number(run->bytes);
    if (type == PERF_RECORD_SAMPLE)
        return ordered_events_add_samples(queue, run, NULL);
    if (type == FINISHED_ROUND) {
        uint64_t horizon;
        const bool done = ordered_events_end_round(queue, &horizon, NULL);
        order->horizon = horizon;
        return done;
    }
    const uint32_t index = first_number(run->bytes + 8);
    char name[] = "planted"; // The queue must keep a copy.
    const bool done = ordered_events_add_sideband(
        queue, &(struct sideband){SIDEBAND_COMM, order->times[index], index, .name = name}, NULL);
    explicit_bzero(name, sizeof name);
    return done;
}

TEST(sideband_comes_sorted_and_before_later_samples)
{
    for (guint32 seed = 0; seed < 5; seed++) {
        struct order order = {0};
        const struct input input = {plant_rounds(&order, seed), .limit = TO_END_OF_FILE};
        g_autoptr(recording_t) recording = recording_create();
        struct sample_parser *parser = sample_parser_create(recording);
        add_event(parser, PERF_SAMPLE_IP | PERF_SAMPLE_TIME, 7);
        const struct visitor visitor = {&order, on_sideband, on_samples};
        struct ordered_events *queue = ordered_events_create(recording, parser, &visitor);
        struct stream *stream = stream_create(&input);
        for (struct run run;
             stream_next(stream, sample_parser_time_offset(parser), &run, NULL) == STREAM_RUN;)
            CU_ASSERT(hand_over(queue, &run, &order));

        // Only the last round is still held.
        CU_ASSERT(!memchr(order.seen, false, RECORDS - CPUS * PER_CPU));
        CU_ASSERT(order.horizon > 0);
        CU_ASSERT(ordered_events_finish(queue, NULL));
        CU_ASSERT(!memchr(order.seen, false, RECORDS));
        ordered_events_destroy(queue);
        stream_destroy(stream);
        sample_parser_destroy(parser);
        close(input.fd);
    }
}

// One record of a pipe has room for about 8,000 ids.
TEST(a_piped_event_keeps_any_number_of_ids)
{
    static const guint counts[] = {1, 7999, 8000, 8001, 15999, 16000, 40000};
    g_autoptr(recording_t) written = recording_create(), read = recording_create();
    written->piped = true;
    uint64_t id = 1;
    for (size_t i = 0; i < G_N_ELEMENTS(counts); i++) {
        const struct perf_event_attr attr = {.size = PERF_ATTR_SIZE_VER7,
                                             .sample_type = PERF_SAMPLE_IDENTIFIER};
        for (GArray *ids = recording_add_event(written, &attr, "any", NULL)->ids;
             ids->len < counts[i]; id++)
            g_array_append_val(ids, id);
    }
    const int fd = memfd_create("pipe", MFD_CLOEXEC);
    writer_destroy(writer_create(fd, written));
    g_autoptr(GMappedFile) file = g_mapped_file_new_from_fd(fd, false, NULL);
    close(fd);
    struct sample_parser *parser = sample_parser_create(read);
    for (const uint8_t *record = (const uint8_t *)g_mapped_file_get_contents(file) + 16;
         record_header(record).type == RECORD_ATTR; record += record_header(record).size)
        CU_ASSERT(sample_parser_read_attr(parser, record, NULL));
    CHECK_NUMBER(read->events->len, G_N_ELEMENTS(counts));
    id = 1;
    for (uint32_t i = 0; i < G_N_ELEMENTS(counts); i++) {
        guint found = 0;
        for (guint k = 0; k < counts[i]; k++)
            found += sample_parser_event_index(parser, id++) == i;
        CHECK_NUMBER(found, counts[i]);
    }
    sample_parser_destroy(parser);
}
