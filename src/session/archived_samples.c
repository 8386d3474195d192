#include "session/archived_samples.h"

#include "perfdata/bytes.h"
#include "perfdata/splice.h"
#include "session/code_cache.h"
#include "session/scrubber.h"
#include "session/user_stacks.h"

#define WORD sizeof(uint64_t)

struct archiver {
    const struct recording *recording;
    struct scrubber *scrubber;
    struct stack_reader *stacks;
    GPtrArray *chains; // The memory of the chain at hand.
};

static const struct perf_event_attr *attr_of(void *context, uint32_t event)
{
    const struct archiver *archiver = context;
    return event < archiver->recording->events->len ? scrubber_attr(archiver->scrubber, event)
                                                    : NULL;
}

// One that cannot be read loses all but its header, so that reports still count it as that.
static void add_sample(const struct archiver *archiver, const struct sample_parser *parser,
                       const struct run *one, GByteArray *out)
{
    struct sample_walk walk = sample_walk_over(parser, one);
    struct raw_sample sample;
    bool done =
        sample_walk_parse(&walk, &sample, 1) && sample.event < archiver->recording->events->len;
    if (done)
        stack_reader_unwind(archiver->stacks, &sample, 1, archiver->chains);
    done = done && scrubber_add_sample(archiver->scrubber, one->bytes, &sample, out);
    g_ptr_array_set_size(archiver->chains, 0);
    if (!done)
        bytes_end_record(out, bytes_begin_record(out, PERF_RECORD_SAMPLE, 0));
}

// The record has a cookie, a count, the frames, and a trailer that begins with the pid.
static void add_deferred_chain(const struct archiver *archiver, const struct sample_parser *parser,
                               const struct run *run, GByteArray *out)
{
    struct cursor cursor = cursor_in_record(run->bytes);
    const uint64_t cookie = cursor_u64(&cursor), count = cursor_u64(&cursor);
    const uint8_t *frames = cursor_take_array(&cursor, count, WORD);
    if (cursor.overrun)
        return;
    const struct cursor trailer = cursor;
    const struct raw_sample owner = {.pid = cursor_u32(&cursor),
                                     .timestamp = sample_parser_trailer_time(parser, run->bytes)
                                                      ?: run->position};
    const uint64_t kept = scrubber_count_frames(archiver->scrubber, &owner, frames, count);
    const size_t start =
        bytes_begin_record(out, RECORD_CALLCHAIN_DEFERRED, record_header(run->bytes).misc);
    bytes_add_u64(out, cookie);
    bytes_add_u64(out, kept);
    bytes_add(out, frames, (size_t)kept * WORD);
    bytes_add(out, trailer.next, cursor_left(&trailer));
    bytes_end_record(out, start);
}

static void add_run(void *context, const struct sample_parser *parser, const struct run *run,
                    GByteArray *out)
{
    const struct archiver *archiver = context;
    const uint32_t type = record_header(run->bytes).type;
    if (type == RECORD_CALLCHAIN_DEFERRED) {
        add_deferred_chain(archiver, parser, run, out);
    } else if (type == PERF_RECORD_SAMPLE && scrubber_is_needed(archiver->scrubber)) {
        for (size_t at = 0, size; at < run->size; at += size) {
            size = record_header(run->bytes + at).size;
            add_sample(archiver, parser, &(struct run){run->bytes + at, size, run->position + at},
                       out);
        }
    } else {
        bytes_add(out, run->bytes, run->size);
    }
}

bool archive_samples(const struct session *session, int out, const GByteArray *attachments,
                     bool compress, GError **error)
{
    const struct session_input *input = &g_array_index(session->inputs, struct session_input, 0);
    struct resolver *resolver = session->catalog.resolver;
    struct locator *locator = locator_create(input->history);
    struct listings *listings = listings_create();
    struct code_cache *code = code_cache_create(locator, resolver, listings);
    struct user_stacks *stacks = user_stacks_create(input->recording, resolver);
    struct archiver archiver = {
        input->recording, scrubber_create(input->recording, code_cache_source(code)),
        stack_reader_create(stacks, locator), g_ptr_array_new_with_free_func(g_free)};
    const bool done =
        splice_recording(session->path, out, attachments,
                         &(struct splice_filter){attr_of, add_run, &archiver}, compress, error);
    g_ptr_array_unref(archiver.chains);
    stack_reader_destroy(archiver.stacks);
    scrubber_destroy(archiver.scrubber);
    user_stacks_destroy(stacks);
    code_cache_destroy(code);
    listings_destroy(listings);
    locator_destroy(locator);
    return done;
}
