// Planted loops, from the path of a burst to the verdict on one of their instructions. The machine
// is made up too: a cycle takes 250 ps, and a miss 100 ns.
#include "record/latency/replayer.h"
#include "tests/unit/unit.h"
#include "views/report/verdict.h"
#include "x86/step_decoder.h"

#include <math.h>
#include <string.h>

#define CODE 0x401000
#define PID 7
#define BURSTS 60
#define THRESHOLD 50
#define MISS_NS 100
#define STEPS_IN_LOOP_MAX 64
#define LARGE (UINT32_C(1) << 30)

#define CHASE "\x48\x8b\x00"                  // mov (%rax), %rax
#define LOAD_INDEX "\x8b\x0e\x48\x83\xc6\x04" // mov (%rsi), %ecx; add $4, %rsi
#define GATHER "\x48\x03\x14\xcf"             // add (%rdi,%rcx,8), %rdx
#define STORE "\x48\x89\x17"                  // mov %rdx, (%rdi)
#define WIDE_LOAD "\x0f\x10\x07"              // movups (%rdi), %xmm0
#define LOCKED_ADD "\xf0\x48\x01\x17"         // lock add %rdx, (%rdi)
#define MULTIPLY "\x48\x0f\xaf\xc0"           // imul %rax, %rax
#define AGAIN "\x75\x80"                      // jne
#define LOOP(bytes) .code = (const uint8_t *)(bytes AGAIN), .size = sizeof(bytes AGAIN) - 1

// Where an instruction's access goes in one round of the loop, and whether a new line misses there.
struct place {
    uint32_t address;
    bool misses;
};

struct loop {
    const uint8_t *code;
    size_t size;
    struct place (*place)(GRand *random, unsigned step, unsigned round, unsigned thread);
    unsigned judged;  // The index of an instruction.
    unsigned threads; // Beyond the first, each on a CPU of its own.
};

static void plant_burst(struct burst *burst, const struct loop *loop, const uint32_t *ips,
                        unsigned count, GRand *random, unsigned thread)
{
    g_autoptr(GHashTable) lines = g_hash_table_new(NULL, NULL);
    burst->path_length = burst->instructions = PATH_MAX_LENGTH - 1;
    for (unsigned i = 0; i < burst->path_length; i++) {
        const struct place place = loop->place(random, i % count, i / count, thread);
        const bool is_timed =
            g_hash_table_add(lines, GUINT_TO_POINTER(place.address / LINE_BYTES)) &&
            i >= UNTIMED_INSTRUCTIONS;
        burst->path[i] = (struct path_entry){ips[i % count], place.address, i % count,
                                             is_timed && place.misses ? MISS_NS : 0,
                                             !is_timed                        ? NOT_TIMED
                                             : g_rand_int_range(random, 0, 4) ? TIMED_WITHOUT_WALK
                                                                              : TIMED_WITH_WALK};
    }
}

static struct replay replay_of(struct loop loop)
{
    struct step steps[STEPS_IN_LOOP_MAX];
    uint32_t ips[STEPS_IN_LOOP_MAX];
    unsigned count = 0;
    struct replayer *replayer = replayer_create(THRESHOLD, (struct machine_speed){250, 512 << 10});
    for (size_t at = 0; at < loop.size; at += steps[count++].length) {
        g_assert_true(step_decode(loop.code + at, loop.size - at, &steps[count]));
        ips[count] = CODE + (uint32_t)at;
        replayer_see_tick(replayer, &(struct raw_sample){.ip = ips[count], .pid = PID});
    }
    g_assert(count);
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    g_autofree struct burst *burst = g_new0(struct burst, 1);
    for (unsigned i = 0; i < BURSTS; i++) {
        const unsigned thread = i % (loop.threads + 1);
        plant_burst(burst, &loop, ips, count, random, thread);
        const struct raw_sample tick = {.ip = CODE,
                                        .time = i * UINT64_C(3000000),
                                        .pid = PID,
                                        .tid = PID + thread,
                                        .cpu = thread};
        replayer_add_burst(replayer, &tick, burst, steps);
    }
    g_autoptr(GBytes) attachment = replayer_finish(replayer);
    replayer_destroy(replayer);
    struct replay replay = {0};
    CU_ASSERT(replays_find(attachment, replay_key(PID, ips[loop.judged]), &replay));
    return replay;
}

static struct verdict verdict_on(const struct replay *replay)
{
    return verdict_of_replay(replay, &(struct access_pattern){0}, 20);
}

static double ns_per_access(const struct replay *replay, enum replay_sum sum)
{
    return (double)replay->sums[sum] / 1000 / (double)replay->sums[REPLAY_ACCESSES];
}

#define PLACE(name)                                                                                \
    static struct place name(G_GNUC_UNUSED GRand *random, G_GNUC_UNUSED unsigned step,             \
                             G_GNUC_UNUSED unsigned round, G_GNUC_UNUSED unsigned thread)

static uint32_t anywhere_in(GRand *random, uint32_t bytes)
{
    return LARGE + (uint32_t)g_rand_int_range(random, 0, (int32_t)(bytes / 8)) * 8;
}

PLACE(far)
{
    return (struct place){anywhere_in(random, LARGE), true};
}

PLACE(near)
{
    return (struct place){step ? 0 : anywhere_in(random, 16 << 10)};
}

// The clock has read one hit in fifty as a miss.
PLACE(near_with_noise)
{
    return (struct place){step ? 0 : anywhere_in(random, 128 << 10),
                          !g_rand_int_range(random, 0, 50)};
}

PLACE(one_in_eight_far)
{
    return round % 8 ? (struct place){4096} : far(random, step, round, thread);
}

PLACE(index_then_far)
{
    return step ? far(random, step, round, thread) : (struct place){4096 + 4 * round};
}

PLACE(column)
{
    return (struct place){LARGE + round % 256 * 2048};
}

PLACE(padded_column)
{
    return (struct place){LARGE + round % 256 * 2112};
}

PLACE(one_word)
{
    return (struct place){4096};
}

PLACE(own_word)
{
    return (struct place){4096 + 8 * thread};
}

PLACE(own_line)
{
    return (struct place){4096 + 64 * thread};
}

PLACE(next_line)
{
    return (struct place){LARGE + round * 64, true};
}

// The second instruction uses the object that the first has just used, two cache lines further on.
PLACE(two_members)
{
    return (struct place){LARGE + round * 7919 % 4096 * 65536 + step * 128, true};
}

TEST(a_later_line_of_an_object_is_told_from_another_object)
{
    const struct replay first = replay_of((struct loop){LOOP(GATHER GATHER), two_members}),
                        second =
                            replay_of((struct loop){LOOP(GATHER GATHER), two_members, .judged = 1}),
                        apart = replay_of((struct loop){LOOP(GATHER GATHER), far, .judged = 1}),
                        in_order = replay_of((struct loop){LOOP(GATHER), next_line});
    CU_ASSERT_DOUBLE_EQUAL(replay_ratio(&second, REPLAY_NEARBY_LINES, REPLAY_NEW_LINES), 1, 0.01);
    CU_ASSERT_DOUBLE_EQUAL(replay_ratio(&apart, REPLAY_NEARBY_LINES, REPLAY_NEW_LINES), 0, 0.01);
    CHECK_NUMBER(first.sums[REPLAY_NEARBY_LINES] + in_order.sums[REPLAY_NEARBY_LINES], 0);
}

TEST(a_chain_takes_one_miss_after_another)
{
    const struct replay replay = replay_of((struct loop){LOOP(CHASE), far});
    CHECK_NUMBER(verdict_on(&replay).cause, CAUSE_CHAIN);
    CU_ASSERT_DOUBLE_EQUAL(ns_per_access(&replay, REPLAY_SLOW_TIME), MISS_NS + 1, 3);
    CU_ASSERT_DOUBLE_EQUAL(ns_per_access(&replay, REPLAY_FAST_TIME), 1, 0.05);
    CU_ASSERT_DOUBLE_EQUAL(verdict_on(&replay).saved, 0.99, 0.01);
    CHECK_NUMBER(replay.sums[REPLAY_EARLY_WAIT], 0);
}

TEST(arithmetic_in_the_chain_takes_time_in_both_runs)
{
    const struct replay replay = replay_of((struct loop){LOOP(CHASE MULTIPLY MULTIPLY), far});
    CU_ASSERT_DOUBLE_EQUAL(ns_per_access(&replay, REPLAY_FAST_TIME), 0.25 * (4 + 3 + 3), 0.05);
}

TEST(one_miss_in_eight_loads_is_judged_by_its_time)
{
    const struct replay replay = replay_of((struct loop){LOOP(CHASE), one_in_eight_far});
    CHECK_NUMBER(verdict_on(&replay).cause, CAUSE_CHAIN);
    CU_ASSERT_DOUBLE_EQUAL(verdict_on(&replay).saved, 12.5 / 13.5, 0.02);
}

TEST(cached_data_saves_nothing)
{
    struct replay replay = replay_of((struct loop){LOOP(CHASE), near});
    CHECK_NUMBER(verdict_on(&replay).cause, CAUSE_NOT_MEMORY);
    CU_ASSERT(verdict_on(&replay).saved < 0.02);
    replay = replay_of((struct loop){LOOP(CHASE), near_with_noise});
    CHECK_NUMBER(verdict_on(&replay).cause, CAUSE_NOT_MEMORY);
}

TEST(independent_misses_overlap_and_are_known_early)
{
    const struct replay replay =
        replay_of((struct loop){LOOP(LOAD_INDEX GATHER), index_then_far, .judged = 2});
    CHECK_NUMBER(verdict_on(&replay).cause, CAUSE_MISSES);
    CU_ASSERT(ns_per_access(&replay, REPLAY_SLOW_TIME) < MISS_NS / 5.0);
    CU_ASSERT((double)replay.sums[REPLAY_EARLY_WAIT] > 0.9 * replay_wait(&replay));
}

TEST(a_stride_under_a_page_conflicts_unless_it_is_padded)
{
    struct replay replay = replay_of((struct loop){LOOP(GATHER), column});
    CHECK_NUMBER(verdict_on(&replay).cause, CAUSE_CONFLICT);
    CHECK_NUMBER(verdict_on(&replay).stride, 2048);
    replay = replay_of((struct loop){LOOP(GATHER), padded_column});
    CHECK_NUMBER(verdict_on(&replay).cause, CAUSE_NOT_MEMORY);
}

TEST(only_a_load_that_is_wider_than_the_store_is_blocked)
{
    struct replay replay = replay_of((struct loop){LOOP(STORE WIDE_LOAD), one_word, .judged = 1});
    CHECK_NUMBER(verdict_on(&replay).cause, CAUSE_FORWARDING);
    replay = replay_of((struct loop){LOOP(STORE CHASE), one_word, .judged = 1});
    CHECK_NUMBER(replay.sums[REPLAY_FORWARDING_WAIT], 0);
}

TEST(threads_contend_only_for_a_line_that_is_written)
{
    const struct {
        struct loop loop;
        enum cause cause;
    } cases[] = {
        {{LOOP(LOCKED_ADD), one_word, .threads = 1}, CAUSE_TRUE_SHARING},
        {{LOOP(LOCKED_ADD), own_word, .threads = 1}, CAUSE_FALSE_SHARING},
        {{LOOP(STORE), own_word, .threads = 1}, CAUSE_FALSE_SHARING},
        {{LOOP(LOCKED_ADD), own_line, .threads = 1}, CAUSE_NOT_MEMORY},
        {{LOOP(LOCKED_ADD), one_word}, CAUSE_NOT_MEMORY},
        {{LOOP(GATHER), one_word, .threads = 1}, CAUSE_NOT_MEMORY},
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        const struct replay replay = replay_of(cases[i].loop);
        CHECK_NUMBER(verdict_on(&replay).cause, cases[i].cause);
    }
}

PLACE(second_store_far)
{
    return step == 1 ? far(random, step, round, thread) : (struct place){4096};
}

TEST(a_store_that_hits_points_to_the_one_that_misses)
{
    const struct replay replay = replay_of((struct loop){LOOP(STORE STORE), second_store_far});
    CHECK_NUMBER(verdict_on(&replay).cause, CAUSE_MISSES);
    CHECK_NUMBER(replay.votes[REPLAY_CULPRIT].value, strlen(STORE));
}

PLACE(near_or_far)
{
    return g_rand_boolean(random) ? near(random, 0, round, thread)
                                  : far(random, step, round, thread);
}

TEST(no_loop_saves_more_than_it_stalls_or_runs_faster_for_waiting)
{
    static const char *const parts[] = {LOAD_INDEX, GATHER, STORE, WIDE_LOAD, LOCKED_ADD, MULTIPLY};
    g_autoptr(GRand) random = g_rand_new_with_seed(2);
    for (unsigned trial = 0; trial < 20; trial++) {
        g_autoptr(GString) code = g_string_new(GATHER);
        for (int i = g_rand_int_range(random, 0, 20); i > 0; i--)
            g_string_append(code, parts[g_rand_int_range(random, 0, G_N_ELEMENTS(parts))]);
        g_string_append(code, AGAIN);
        const struct replay replay = replay_of((struct loop){(const uint8_t *)code->str, code->len,
                                                             near_or_far, .threads = trial % 2});
        CU_ASSERT(replay.sums[REPLAY_SAVED] <= replay.sums[REPLAY_STALL]);
        CU_ASSERT(replay.sums[REPLAY_STALL] <= replay.sums[REPLAY_BURSTS] * REPLAY_BURST_TIME);
        CU_ASSERT(replay.sums[REPLAY_FAST_TIME] <= replay.sums[REPLAY_SLOW_TIME]);
    }
}

// As in a long recording of a JIT, most code is seen only once, and it fills the table many times.
TEST(an_instruction_that_ran_three_times_outlasts_those_that_ran_once)
{
    struct step step;
    g_assert_true(step_decode((const uint8_t *)STORE, strlen(STORE), &step));
    struct replayer *replayer = replayer_create(THRESHOLD, (struct machine_speed){250, 512 << 10});
    g_autofree struct burst *burst = g_new0(struct burst, 1);
    burst->path_length = burst->instructions = PATH_MAX_LENGTH - 1;
    for (uint32_t round = 0; round < 200; round++) {
        const uint32_t start = CODE + (round < 3 ? 0 : round) * PATH_MAX_LENGTH;
        for (uint32_t i = 0; i < burst->path_length; i++) {
            burst->path[i] = (struct path_entry){start + i, LARGE};
            replayer_see_tick(replayer, &(struct raw_sample){.ip = start + i, .pid = PID});
        }
        replayer_add_burst(replayer, &(struct raw_sample){.ip = start, .pid = PID}, burst, &step);
    }
    g_autoptr(GBytes) attachment = replayer_finish(replayer);
    replayer_destroy(replayer);
    struct replay replay = {0};
    CU_ASSERT(replays_find(attachment, replay_key(PID, CODE + 1000), &replay));
    CHECK_NUMBER(replay.sums[REPLAY_BURSTS], 3);
    CU_ASSERT(g_bytes_get_size(attachment) < 60000 * sizeof replay);
}
