#include "session/user_stacks.h"

#include "aggregate/callchain.h"
#include "arch/common/pmu.h"
#include "base/intern_table.h"
#include "base/text.h"
#include "perfdata/chain.h"
#include "perfdata/stored_chains.h"
#include "symbolize/unwind/unwinder.h"

#define NOTABLE_SHARE 0.05
#define WARNINGS_SIZE_MAX 4096

G_STATIC_ASSERT(USER_CHAIN_MAX == CHAIN_DEPTH_MAX);

struct failure_counts {
    uint64_t samples;
    struct intern_table *failed; // Samples, by failure and the image to blame, which may be NULL.
};

struct user_stacks {
    const struct recording *recording;
    struct resolver *resolver;
    struct stored_chains *stored; // Those of an older archive, or NULL.
    struct failure_counts counts;
};

struct known_table {
    bool asked;
    const struct unwind_table *table;
};

struct stack_reader {
    struct user_stacks *shared;
    struct locator *locator;
    struct unwinder *unwinder;
    GArray *tables; // Of struct known_table, by image id. The resolver's answers take a lock.
    struct failure_counts counts;

    // Of the sample at hand.
    const struct raw_sample *sample;
    bool last_has_table; // The last frame that was found in code.
    struct user_chain chain;
    struct unwind_frame frames[USER_CHAIN_MAX];
};

static struct failure_counts failure_counts_create(void)
{
    return (struct failure_counts){0, intern_table_create_with_values(2, sizeof(uint64_t))};
}

struct user_stacks *user_stacks_create(struct recording *recording, struct resolver *resolver)
{
    GBytes *attachment = recording_attachment(recording, ATTACHMENT_CHAINS);
    struct user_stacks *stacks = g_new(struct user_stacks, 1);
    *stacks = (struct user_stacks){recording, resolver,
                                   attachment ? stored_chains_create(attachment) : NULL,
                                   failure_counts_create()};
    if (attachment && !stacks->stored)
        recording_warn(recording, "The call chains that the archive carries are damaged.");
    return stacks;
}

void user_stacks_destroy(struct user_stacks *stacks)
{
    g_clear_pointer(&stacks->stored, stored_chains_destroy);
    intern_table_destroy(stacks->counts.failed);
    g_free(stacks);
}

struct stack_reader *stack_reader_create(struct user_stacks *stacks, struct locator *locator)
{
    struct stack_reader *reader = g_new(struct stack_reader, 1);
    *reader = (struct stack_reader){stacks, locator, unwinder_create(),
                                    g_array_new(false, true, sizeof(struct known_table)),
                                    failure_counts_create()};
    return reader;
}

void stack_reader_destroy(struct stack_reader *reader)
{
    struct failure_counts *all = &reader->shared->counts;
    all->samples += reader->counts.samples;
    for (uint32_t i = 0; i < reader->counts.failed->count; i++) {
        const uint64_t *entry = intern_table_get(reader->counts.failed, i);
        *(uint64_t *)intern_table_at(all->failed, entry) += entry[2];
    }
    intern_table_destroy(reader->counts.failed);
    g_array_unref(reader->tables);
    unwinder_destroy(reader->unwinder);
    g_free(reader);
}

static struct site site_of(const struct stack_reader *reader, uint64_t address)
{
    return locator_site(reader->locator, reader->sample, PERF_RECORD_MISC_USER, address);
}

static bool locate(void *context, uint64_t address, struct unwind_place *place)
{
    struct stack_reader *reader = context;
    const struct site site = site_of(reader, address);
    const struct image *image = site.image;
    if (image->kind == IMAGE_UNKNOWN)
        return false;
    if (image->id >= reader->tables->len)
        g_array_set_size(reader->tables, image->id + 1);
    struct known_table *known = &g_array_index(reader->tables, struct known_table, image->id);
    if (!known->asked)
        *known = (struct known_table){true, resolver_unwind_table(reader->shared->resolver, image)};
    if (!known->table && image->kind != IMAGE_ANONYMOUS && !reader->chain.failure) {
        reader->chain.failure = UNWIND_FAILURE_NO_FILE;
        reader->chain.culprit = address;
    }
    reader->last_has_table = known->table;
    *place = (struct unwind_place){known->table, site.offset};
    return true;
}

static void unwind(struct stack_reader *reader, const struct event *event)
{
    struct user_chain *chain = &reader->chain;
    const char *arch = reader->shared->recording->machine.arch;
    chain->count = 0;
    chain->culprit = 0;
    chain->failure = UNWIND_FAILURE_NONE;
    struct unwind_state state;
    if ((arch && !g_str_equal(arch, "x86_64")) ||
        !unwind_state_of_sample(reader->sample, event->attr.sample_regs_user, &state)) {
        chain->failure = UNWIND_FAILURE_ARCHITECTURE;
        return;
    }
    struct unwind_chain found = {reader->frames, USER_CHAIN_MAX};
    reader->last_has_table = false;
    unwinder_run(reader->unwinder, &state, locate, reader, &found);
    for (; chain->count < found.count; chain->count++)
        chain->frames[chain->count] = found.frames[chain->count].address;
    if (found.end == UNWIND_COMPLETE) {
        chain->failure = UNWIND_FAILURE_NONE; // Frame pointers have led through what had no file.
    } else if (chain->failure) {
        return;
    } else if (found.end == UNWIND_CUT) {
        chain->failure = UNWIND_FAILURE_CUT;
    } else if (found.end == UNWIND_OTHER_STACK) {
        chain->failure = UNWIND_FAILURE_OTHER_STACK;
    } else if (found.end == UNWIND_TOO_DEEP) {
        chain->failure = UNWIND_FAILURE_TOO_DEEP;
    } else if (pmu_copies_stack_late(event) && reader->last_has_table) {
        // What stood in the slots of return addresses may be left over from earlier calls.
        chain->failure = UNWIND_FAILURE_SKID;
        chain->count = 1;
    } else {
        chain->failure = UNWIND_FAILURE_BROKEN;
        chain->culprit = chain->frames[chain->count - 1] - (chain->count > 1);
    }
}

static void find_chain(struct stack_reader *reader, const struct event *event)
{
    const struct user_stacks *shared = reader->shared;
    const struct user_chain *chain = &reader->chain;
    if (!shared->stored || !stored_chains_find(shared->stored, reader->sample, &reader->chain))
        unwind(reader, event);
    reader->counts.samples++;
    if (!chain->failure)
        return;
    const bool blames =
        chain->failure == UNWIND_FAILURE_NO_FILE || chain->failure == UNWIND_FAILURE_BROKEN;
    const struct image *image = blames ? site_of(reader, chain->culprit).image : NULL;
    ++*(uint64_t *)intern_table_at(reader->counts.failed,
                                   (uint64_t[]){chain->failure, (uintptr_t)image});
}

// The timer's samples have registers and a little of the stack too, but also a chain. A kernel
// thread has no user registers.
static bool lacks_user_chain(const struct raw_sample *sample, const struct perf_event_attr *attr)
{
    if (!attr->exclude_callchain_user || !(attr->sample_type & PERF_SAMPLE_CALLCHAIN) ||
        !(attr->sample_type & PERF_SAMPLE_STACK_USER) || !sample->registers)
        return false;
    for (struct chain_walk walk = {sample}; chain_next(&walk);) {
        if (walk.mode == PERF_RECORD_MISC_USER)
            return false;
    }
    return true;
}

void stack_reader_unwind(struct stack_reader *reader, struct raw_sample *samples, unsigned count,
                         GPtrArray *memory)
{
    const struct raw_sample *last = NULL;
    for (struct raw_sample *sample = samples; sample < samples + count; sample++) {
        const struct event *event = reader->shared->recording->events->pdata[sample->event];
        if (!lacks_user_chain(sample, &event->attr))
            continue;
        // The members of a group follow their leader, and have its chain.
        if (last && last->position == sample->position) {
            sample->chain = last->chain;
            sample->chain_size = last->chain_size;
            continue;
        }
        last = reader->sample = sample;
        find_chain(reader, event);
        // The sampled instruction alone adds nothing, and would be blamed on frame pointers.
        const bool in_user =
            (sample->misc & PERF_RECORD_MISC_CPUMODE_MASK) == PERF_RECORD_MISC_USER;
        if (reader->chain.count > in_user)
            g_ptr_array_add(
                memory, chain_add_user_frames(sample, reader->chain.frames, reader->chain.count));
    }
}

static const struct image *image_in(const uint64_t *entry)
{
    return (const struct image *)(uintptr_t)entry[1];
}

// How many samples have a failure, and in `worst` the image that is most often to blame.
static uint64_t count_failure(const struct intern_table *failed, enum unwind_failure failure,
                              const char **worst)
{
    uint64_t total = 0, most = 0;
    for (uint32_t i = 0; i < failed->count; i++) {
        const uint64_t *entry = intern_table_get(failed, i);
        if (entry[0] != failure)
            continue;
        total += entry[2];
        const char *name = image_in(entry) ? image_in(entry)->name : "";
        if (entry[2] > most || (entry[2] == most && strcmp(name, *worst) < 0)) {
            most = entry[2];
            *worst = name;
        }
    }
    return total;
}

void user_stacks_explain(const struct user_stacks *stacks, GPtrArray *warnings)
{
    // The name of an image stands between the two parts.
    static const char *const reasons[UNWIND_FAILURE_COUNT][2] = {
        [UNWIND_FAILURE_CUT] =
            {"lack their outer frames, since perf copied too little of the stack",
             ". Record with --call-graph dwarf,65528."},
        [UNWIND_FAILURE_NO_FILE] =
            {"could not be unwound, since a binary is missing or of another build, "
             "most often ",
             ". Pass --symfs, or use memlens archive where the binaries are."},
        [UNWIND_FAILURE_BROKEN] =
            {"end in code that has no usable unwind table or frame pointer, most often in ", "."},
        [UNWIND_FAILURE_SKID] =
            {"could not be unwound. With IBS and PEBS, perf copies the stack some "
             "instructions after the sampled one",
             ". memlens record -g allows for that."},
        [UNWIND_FAILURE_ARCHITECTURE] =
            {"could not be unwound, since memlens unwinds only x86-64 code",
             ". Record with --call-graph fp."},
        [UNWIND_FAILURE_OTHER_STACK] = {"lack their outer calls, since " CHAIN_ON_OTHER_STACK, "."},
        [UNWIND_FAILURE_TOO_DEEP] = {"lack their outer calls, since " CHAIN_TOO_DEEP, "."},
    };
    for (enum unwind_failure failure = UNWIND_FAILURE_NONE + 1; failure < UNWIND_FAILURE_COUNT;
         failure++) {
        const char *worst = "";
        const double failed = (double)count_failure(stacks->counts.failed, failure, &worst);
        if (failed > NOTABLE_SHARE * (double)stacks->counts.samples)
            sentences_add(warnings, "%.0f%% of the call chains %s%s%s",
                          100 * failed / (double)stacks->counts.samples, reasons[failure][0], worst,
                          reasons[failure][1]);
    }
    GBytes *kept = recording_attachment(stacks->recording, ATTACHMENT_CHAIN_WARNINGS);
    g_autofree char *text = kept ? g_strndup(g_bytes_get_data(kept, NULL),
                                             MIN(g_bytes_get_size(kept), WARNINGS_SIZE_MAX))
                                 : NULL;
    g_auto(GStrv) lines = g_strsplit(text ?: "", "\n", UNWIND_FAILURE_COUNT);
    for (char **line = lines; *line; line++)
        sentences_add(warnings, "%s", *line);
}
