// What the recorder makes of a burst's trace. The traces are planted, so their answers are known.
#include "record/latency/burst_loads.h"
#include "record/latency/quotas.h"
#include "tests/unit/unit.h"

#define THRESHOLD 40
#define MISS_NS 100

static struct burst burst;
static struct timed_load_detail details[TRACE_MAX];

// Plants a loop of `length` instructions with one load, which always misses. Each load needs the
// result of the one `distance` before it, or of none if that is 0.
static void plant_loop(unsigned length, unsigned distance)
{
    burst.count = 200;
    for (unsigned i = 0; i < burst.count; i++)
        burst.trace[i] = (struct trace_entry){
            .ip = 0x401000,
            .address = 0x7000000 - 4096 * i,
            .ns = MISS_NS,
            .awaits = (uint16_t)(distance && i >= distance ? i - distance + 1 : 0),
            .position = (uint16_t)(length * i),
            .size = 8,
            .is_timed = true};
    burst_describe_loads(&burst, THRESHOLD, details);
}

TEST(each_chain_has_one_miss_in_flight)
{
    for (unsigned chains = 1; chains <= 5; chains++) {
        plant_loop(3, chains);
        CHECK_NUMBER(details[100].open_requests, chains);
        CHECK_NUMBER(details[100].flags, TIMED_HAS_STEP | TIMED_FOLLOWS_POINTER);
        CHECK_NUMBER(details[100].step, -4096);
        CHECK_NUMBER(details[0].flags, 0);
    }
}

TEST(independent_misses_overlap_as_far_as_the_cpu_looks_ahead)
{
    for (unsigned length = 16; length <= 256; length *= 2) {
        plant_loop(length, 0);
        CHECK_NUMBER(details[100].open_requests, 256 / length);
        CHECK_NUMBER(details[100].flags, TIMED_HAS_STEP);
    }
}

TEST(a_hit_is_no_request)
{
    plant_loop(16, 0);
    burst.trace[100].ns = THRESHOLD;
    burst.trace[101].ns = burst.trace[101].is_timed = 0;
    burst_describe_loads(&burst, THRESHOLD, details);
    CHECK_NUMBER(details[100].open_requests + details[101].open_requests, 0);
    CHECK_NUMBER(details[101].flags, TIMED_HAS_STEP | TIMED_LINE_WAS_READ);
}

// Two instructions get 3 and 1 of every 4 timer samples, and bursts have any number of the loads of
// each. Those of the second miss, except in the first half of each burst.
TEST(loads_are_kept_by_time_and_not_by_their_number_or_place)
{
    g_autoptr(GRand) random = g_rand_new_with_seed(1);
    struct quotas *quotas = quotas_create();
    unsigned kept[2] = {0}, misses = 0;
    for (unsigned round = 0; round < 4000; round++) {
        quotas_earn(quotas, 0x1000, 7.5);
        quotas_earn(quotas, 0x2000, 2.5);
        const int32_t first = g_rand_int_range(random, 10, 50);
        const int32_t second = 2 * g_rand_int_range(random, 10, 400);
        burst.count = (uint16_t)(first + second);
        for (int32_t i = 0; i < burst.count; i++)
            burst.trace[i] = (struct trace_entry){.successors = {i < first ? 0x1000 : 0x2000}};
        bool chosen[TRACE_MAX];
        quotas_choose(quotas, &burst, chosen);
        for (int32_t i = 0; i < burst.count; i++) {
            kept[i >= first] += chosen[i];
            misses += chosen[i] && i >= first + second / 2;
        }
    }
    quotas_destroy(quotas);
    CHECK_NUMBER((kept[0] + 50) / 100, 300);
    CHECK_NUMBER((kept[1] + 50) / 100, 100);
    CU_ASSERT(misses > 4700 && misses < 5300);
}

// Follows a call or a return, and gives the callers from the innermost out.
static const char *follow(struct burst_stack *stack, enum trace_kind kind, uint64_t ip,
                          uint64_t stack_slot)
{
    static char text[16];
    burst_stack_follow(stack, &(struct trace_entry){ip, stack_slot, .kind = kind & 3});
    for (guint i = 0; i < stack->words->len; i++)
        text[i] = (char)g_array_index(stack->words, uint64_t, stack->words->len - 1 - i);
    text[stack->words->len] = '\0';
    return text;
}

TEST(the_callers_of_a_load)
{
    const uint64_t chain[] = {PERF_CONTEXT_USER, 0x401000, 'c', 'b', 'a'};
    struct burst_stack stack = burst_stack_create();
    burst_stack_begin(&stack, &(struct raw_sample){.chain = (const void *)chain, .chain_size = 5});
    CHECK_TEXT(follow(&stack, TRACE_CALL, 'd', 900), "dcba");
    // A retpoline returns to the function that is called.
    CHECK_TEXT(follow(&stack, TRACE_CALL, 't', 892), "tdcba");
    CHECK_TEXT(follow(&stack, TRACE_RETURN, 'x', 892), "dcba");
    // The thunk against return stack overflow drops its own return address.
    CHECK_TEXT(follow(&stack, TRACE_CALL, 't', 892), "tdcba");
    CHECK_TEXT(follow(&stack, TRACE_RETURN, 'd', 900), "cba");
    CHECK_NUMBER(stack.has_returned, false);
    // Frame pointers had skipped this caller.
    CHECK_TEXT(follow(&stack, TRACE_RETURN, 'f', 950), "cba");
    CHECK_TEXT(follow(&stack, TRACE_RETURN, 'c', 1000), "ba");
    CHECK_NUMBER(stack.has_returned, true);
    burst_stack_clear(&stack);
}
