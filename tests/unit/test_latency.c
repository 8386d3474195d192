// The bytes are the GNU assembler's for the instructions beside them.
#include "arch/timer/timer.h"
#include "record/latency/window.h"
#include "record/load_sites.h"
#include "tests/unit/unit.h"
#include "x86/probing.h"

TEST(what_may_be_probed)
{
    static const struct {
        uint8_t bytes[16];
        bool faithful;
    } cases[] = {
        {{0x48, 0x8b, 0x00}, true},             // mov (%rax),%rax
        {{0x48, 0x01, 0x07}, true},             // add %rax,(%rdi)
        {{0x66, 0x0f, 0x74, 0x07}, true},       // pcmpeqb (%rdi),%xmm0
        {{0xc5, 0xfe, 0x6f, 0x07}, true},       // vmovdqu (%rdi),%ymm0
        {{0xc5, 0xfd, 0x74, 0x07}},             // vpcmpeqb (%rdi),%ymm0,%ymm0
        {{0xc5, 0xfd, 0xeb, 0x07}},             // vpor (%rdi),%ymm0,%ymm0
        {{0xc5, 0xfa, 0x7e, 0x07}},             // vmovq (%rdi),%xmm0
        {{0xc5, 0xfe, 0x6f, 0x05, 1, 0, 0, 0}}, // vmovdqu 1(%rip),%ymm0
        {{0xf0, 0x48, 0x01, 0x07}},             // lock add %rax,(%rdi)
        {{0xff, 0x10}},                         // call *(%rax)
        {{0xf3, 0xa4}},                         // rep movsb
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        struct listing *listing = listing_create(&(struct code){cases[i].bytes, 16}, true);
        CHECK_NUMBER(probing_is_faithful(cases[i].bytes, listing_around(listing, 0)),
                     cases[i].faithful);
        listing_destroy(listing);
    }
}

TEST(data_within_a_function_is_not_reached)
{
    static const uint8_t bytes[] = {
        0xeb, 0x03,       // 0 jmp 5
        0x48, 0x8b, 0x07, // 2 data that reads as mov (%rdi),%rax
        0x48, 0x8b, 0x06, // 5 mov (%rsi),%rax
        0x75, 0xfb,       // 8 jne 5
        0xc3,             // 10 ret
    };
    struct listing *listing = listing_create(&(struct code){bytes, sizeof bytes}, true);
    g_autoptr(GHashTable) reached = g_hash_table_new(NULL, NULL);
    probing_add_reachable(listing, listing_around(listing, 0), reached);
    CHECK_NUMBER(g_hash_table_size(reached), 4);
    CHECK_NUMBER(g_hash_table_contains(reached, listing_around(listing, 2)), false);
    listing_destroy(listing);
}

TEST(hints_of_data_in_a_function)
{
    static const struct {
        uint8_t bytes[8];
        bool all_code;
    } cases[] = {
        {{0xff, 0xe0, 0x48, 0x8b, 0x07, 0x75, 0xfb, 0xc3}, true}, // jmp *%rax; mov; jne 2; ret
        {{0xff, 0xe0, 0x48, 0x8b, 0x07, 0x75, 0xfc, 0xc3}},       // jne 3
        {{0xff, 0xe0, 0x00, 0x00, 0x48, 0x8b, 0x07, 0xc3}},       // zeros
        {{0xff, 0xe0, 0x48, 0x8b, 0x07, 0xc3, 0x48, 0x8b}},       // half an instruction
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        const struct code code = {cases[i].bytes, sizeof cases[i].bytes};
        struct listing *listing = listing_create(&code, true);
        CHECK_NUMBER(probing_is_all_code(&code, listing), cases[i].all_code);
        listing_destroy(listing);
    }
}

TEST(formulas_of_addresses)
{
    // ax bx cx dx si di bp sp ip r8 ... r15.
    static const uint64_t registers[FORMULA_REGISTERS] = {
        0x100, 0x2000, 3, [8] = 0x400000, 0x9000, [16] = 0x100000005};
    static const struct {
        uint8_t bytes[16];
        uint64_t address;
    } cases[] = {
        {{0x48, 0x8b, 0x44, 0xcb, 0xf8}, 0x2010}, // mov -8(%rbx,%rcx,8),%rax
        {{0x48, 0x8b, 0x04, 0x40}, 0x300},        // mov (%rax,%rax,2),%rax
        {{0x4b, 0x8b, 0x04, 0x38}, 0x100009005},  // mov (%r8,%r15),%rax
        {{0x67, 0x41, 0x8b, 0x07}, 5},            // mov (%r15d),%eax
        {{0x8b, 0x05, 0x10, 0, 0, 0}, 0x400016},  // mov 16(%rip),%eax
    };
    for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
        struct listing *listing = listing_create(&(struct code){cases[i].bytes, 16}, true);
        const struct instruction *load = listing_around(listing, 0);
        const struct address_formula formula = operand_formula(&load->operand, load->length);
        uint64_t address = formula.displacement;
        for (size_t k = 0; k < FORMULA_REGISTERS; k++)
            address += formula.factors[k] * registers[k];
        CHECK_NUMBER(address & formula.mask, cases[i].address);
        listing_destroy(listing);
    }
}

// Hits 10 us apart, whose first read takes 90 ns longer than the second.
static struct probe_hit *planted_hits(void)
{
    struct probe_hit *hits = g_new(struct probe_hit, PROBE_HITS);
    for (uint64_t i = 0; i < PROBE_HITS; i++)
        hits[i] = (struct probe_hit){.address = 0x100000 - 4096 * i / 2,
                                     .times = {10000 * i, 10000 * i + 200, 10000 * i + 310}};
    return hits;
}

static GArray *loads_of(const struct probe_hit *hits)
{
    GArray *loads = g_array_new(false, false, sizeof(struct timed_load_record));
    window_add_loads(hits, PROBE_HITS, (struct timed_load_record){0}, loads);
    return loads;
}

static guint count_loads(const struct probe_hit *hits)
{
    g_autoptr(GArray) loads = loads_of(hits);
    return loads->len;
}

static void delay_from(struct probe_hit *hits, unsigned first)
{
    for (unsigned i = first; i < PROBE_HITS; i++) {
        for (size_t k = 0; k < G_N_ELEMENTS(hits->times); k++)
            hits[i].times[k] += 150000;
    }
}

TEST(loads_of_a_window)
{
    g_autofree struct probe_hit *hits = planted_hits();
    hits[HITS_SKIPPED].around[3] = hits[HITS_SKIPPED + 1].address - 32;
    g_autoptr(GArray) loads = loads_of(hits);
    const struct timed_load_record *load = (const void *)loads->data;
    CHECK_NUMBER(loads->len, PROBE_HITS - HITS_SKIPPED);
    CHECK_NUMBER(load->weight, 90);
    CHECK_NUMBER(load->raw.step, -2048);
    CHECK_NUMBER(load[0].raw.flags, TIMED_HAS_STEP);
    CHECK_NUMBER(load[1].raw.flags, TIMED_HAS_STEP | TIMED_FOLLOWS_POINTER);
}

TEST(hits_that_cannot_be_trusted)
{
    g_autofree struct probe_hit *hits = planted_hits();
    hits[HITS_SKIPPED + 1].failed = 1;
    hits[HITS_SKIPPED + 2].times[2] += 5000;
    CHECK_NUMBER(count_loads(hits), PROBE_HITS - HITS_SKIPPED - 2);
    hits[HITS_SKIPPED + 40].cpu = 1;
    CHECK_NUMBER(count_loads(hits), 38);
    delay_from(hits, HITS_SKIPPED + 10);
    CHECK_NUMBER(count_loads(hits), 8);
    // Many gaps are the program's own.
    for (unsigned i = 20; i < 100; i += 20)
        delay_from(hits, HITS_SKIPPED + i);
    CHECK_NUMBER(count_loads(hits), 38);
}

TEST(a_sample_of_a_process_that_has_ended_gives_no_site)
{
    const struct event event = {
        .attr = {.type = PERF_TYPE_SOFTWARE,
                 .size = PERF_ATTR_SIZE_VER5,
                 .sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_REGS_USER,
                 .sample_regs_user = TIMER_REGISTERS}};
    const struct {
        struct perf_event_header header;
        uint64_t ip;
        uint32_t pid, tid;
        uint64_t abi, registers[18];
    } record = {{PERF_RECORD_SAMPLE, PERF_RECORD_MISC_USER, sizeof record},
                0x401000,
                INT32_MAX, // Linux gives no pid above 2^22.
                INT32_MAX,
                PERF_SAMPLE_REGS_ABI_64};
    g_autoptr(recording_t) recording = recording_create();
    struct site_finder *finder = site_finder_create(&timer_backend, recording, &event);
    struct load_site site;
    CHECK_NUMBER(site_finder_find(finder, (const uint8_t *)&record, &site), SITE_NONE);
    site_finder_destroy(finder);
}
