#include "perfdata/sample_parser.h"

#include "memlens/error.h"

// Newer than the kernel headers that we build with.
#define BRANCH_COUNTERS (1U << 19)

// Beside PERF_SAMPLE_REGS_ABI_32 or _64, in the word before a sample's registers: vector and
// predicate registers follow the general ones.
#define REGS_ABI_SIMD UINT64_C(4)

#define WORD sizeof(uint64_t)

struct id_entry {
    uint64_t id; // First, so that an entry is its own key.
    uint32_t event;
};

// The fields of one word, in the order of a sample. They stand in three groups, with fields of
// varying length between them.
enum field {
    FIELD_IDENTIFIER,
    FIELD_IP,
    FIELD_TID,
    FIELD_TIME,
    FIELD_ADDR,
    FIELD_ID,
    FIELD_STREAM_ID,
    FIELD_CPU,
    FIELD_PERIOD,

    FIELD_WEIGHT,
    FIELD_DATA_SRC,
    FIELD_TRANSACTION,

    FIELD_PHYS_ADDR,
    FIELD_CGROUP,
    FIELD_DATA_PAGE_SIZE,
    FIELD_CODE_PAGE_SIZE,

    FIELD_COUNT,
};

// Where they are in one event's samples. Offsets count from the word before a group, which for the
// first is the header. A field that is absent is read from that word and masked.
struct shape {
    const struct perf_event_attr *attr;
    uint64_t masks[FIELD_COUNT];
    uint8_t offsets[FIELD_COUNT];
    uint8_t first_size, middle_size, last_size; // Of each group, in bytes.
    uint16_t user_registers_size, interrupt_registers_size;
    // The size of a sample without its raw data, if that is its only field of varying length.
    // Otherwise 0.
    uint16_t plain_size;
    bool may_be_padded;    // Unused bytes may follow the last field.
    uint64_t fixed_period; // For samples that have none. Otherwise 0.
};

struct sample_parser {
    struct recording *recording;
    GHashTable *ids; // A set of struct id_entry.

    GArray *shapes; // By event.
    bool timed;
    unsigned time_offset;
    // Where ids are, in words: from the start of a sample, and from the end of another record.
    // perf makes these the same for all events. Negative where there are none.
    int sample_id_word, trailer_id_word;
};

struct sample_parser *sample_parser_create(struct recording *recording)
{
    struct sample_parser *sample_parser = g_new0(struct sample_parser, 1);
    sample_parser->recording = recording;
    sample_parser->ids = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL);
    sample_parser->shapes = g_array_new(false, false, sizeof(struct shape));
    sample_parser->timed = true;
    return sample_parser;
}

void sample_parser_destroy(struct sample_parser *sample_parser)
{
    g_hash_table_unref(sample_parser->ids);
    g_array_unref(sample_parser->shapes);
    g_free(sample_parser);
}

static int words_in(uint64_t bits)
{
    return __builtin_popcountll(bits);
}

static int sample_id_word(uint64_t type)
{
    if (type & PERF_SAMPLE_IDENTIFIER)
        return 0;
    const uint64_t before = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ADDR;
    return type & PERF_SAMPLE_ID ? words_in(type & before) : -1;
}

static int trailer_id_word(uint64_t type)
{
    if (type & PERF_SAMPLE_IDENTIFIER)
        return 0;
    return type & PERF_SAMPLE_ID ? words_in(type & (PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU)) : -1;
}

// Returns the size of the group.
static uint8_t place_group(struct shape *shape, enum field first, enum field last)
{
    static const uint64_t bits[FIELD_COUNT] = {
        PERF_SAMPLE_IDENTIFIER,
        PERF_SAMPLE_IP,
        PERF_SAMPLE_TID,
        PERF_SAMPLE_TIME,
        PERF_SAMPLE_ADDR,
        PERF_SAMPLE_ID,
        PERF_SAMPLE_STREAM_ID,
        PERF_SAMPLE_CPU,
        PERF_SAMPLE_PERIOD,
        PERF_SAMPLE_WEIGHT | PERF_SAMPLE_WEIGHT_STRUCT,
        PERF_SAMPLE_DATA_SRC,
        PERF_SAMPLE_TRANSACTION,
        PERF_SAMPLE_PHYS_ADDR,
        PERF_SAMPLE_CGROUP,
        PERF_SAMPLE_DATA_PAGE_SIZE,
        PERF_SAMPLE_CODE_PAGE_SIZE,
    };
    uint8_t size = 0;
    for (enum field field = first; field <= last; field++) {
        if (shape->attr->sample_type & bits[field]) {
            size += WORD;
            shape->masks[field] = UINT64_MAX;
            shape->offsets[field] = size;
        }
    }
    return size;
}

static struct shape shape_of(const struct perf_event_attr *attr)
{
    struct shape shape = {.attr = attr,
                          .user_registers_size = sample_registers_size(attr->sample_regs_user),
                          .interrupt_registers_size =
                              sample_registers_size(attr->sample_regs_intr)};
    shape.first_size = place_group(&shape, FIELD_IDENTIFIER, FIELD_PERIOD);
    shape.middle_size = place_group(&shape, FIELD_WEIGHT, FIELD_TRANSACTION);
    shape.last_size = place_group(&shape, FIELD_PHYS_ADDR, FIELD_CODE_PAGE_SIZE);
    if (!shape.masks[FIELD_PERIOD])
        shape.fixed_period = attr->freq ? 1 : MAX(attr->sample_period, 1);
    // Linux 6.12, for one, prepares a single sample for all who watch a software event such as a
    // page fault, and leaves room in it for fields that only another of them asked for. Tracepoints
    // have had the same fault.
    shape.may_be_padded =
        attr->type == PERF_TYPE_TRACEPOINT ||
        (attr->type == PERF_TYPE_SOFTWARE && attr->config > PERF_COUNT_SW_TASK_CLOCK);
    const uint64_t varying = PERF_SAMPLE_READ | PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_BRANCH_STACK |
                             PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER |
                             PERF_SAMPLE_REGS_INTR | PERF_SAMPLE_AUX | UNKNOWN_SAMPLE_FIELDS;
    if (!(attr->sample_type & varying) && !shape.may_be_padded)
        shape.plain_size =
            (uint16_t)(WORD + shape.first_size + shape.middle_size + shape.last_size +
                       (attr->sample_type & PERF_SAMPLE_RAW ? sizeof(uint32_t) : 0));
    return shape;
}

static bool add_ids(struct sample_parser *sample_parser, uint32_t event, struct cursor ids,
                    GError **error)
{
    if (g_hash_table_size(sample_parser->ids) + cursor_left(&ids) / WORD > EVENT_IDS_MAX)
        return FAIL(error, ERROR_LIMIT, "it has more than %d event ids", EVENT_IDS_MAX);
    while (cursor_left(&ids) >= WORD) {
        struct id_entry *entry = g_new(struct id_entry, 1);
        *entry = (struct id_entry){cursor_u64(&ids), event};
        g_hash_table_add(sample_parser->ids, entry);
    }
    return true;
}

bool sample_parser_add_event(struct sample_parser *sample_parser, struct cursor attr,
                             struct cursor ids, GError **error)
{
    const uint32_t index = sample_parser->recording->events->len;
    if (index == EVENTS_MAX)
        return FAIL(error, ERROR_LIMIT, "it has more than %d events", EVENTS_MAX);
    if (cursor_left(&attr) < PERF_ATTR_SIZE_VER0)
        return FAIL(error, ERROR_FORMAT, "the description of event %u is damaged", index + 1);

    struct perf_event_attr known = {0};
    cursor_copy(&attr, &known, MIN(cursor_left(&attr), sizeof known));
    if (index == 0) {
        sample_parser->sample_id_word = sample_id_word(known.sample_type);
        sample_parser->trailer_id_word =
            known.sample_id_all ? trailer_id_word(known.sample_type) : -1;
    } else if (sample_parser->sample_id_word < 0 ||
               sample_parser->sample_id_word != sample_id_word(known.sample_type)) {
        return FAIL(error, ERROR_FORMAT, "it has several events, and no ids that tell them apart");
    }
    sample_parser->timed &= known.sample_id_all && known.sample_type & PERF_SAMPLE_TIME;

    const struct shape shape =
        shape_of(&recording_add_event(sample_parser->recording, &known, NULL, NULL)->attr);
    g_array_append_val(sample_parser->shapes, shape);
    sample_parser->time_offset = !index || sample_parser->time_offset == shape.offsets[FIELD_TIME]
                                     ? shape.offsets[FIELD_TIME]
                                     : 0;
    return add_ids(sample_parser, index, ids, error);
}

void sample_parser_copy_event(struct sample_parser *sample_parser, const struct event *event)
{
    sample_parser_add_event(sample_parser, cursor_over(&event->attr, sizeof event->attr),
                            cursor_over(event->ids->data, event->ids->len * WORD), NULL);
}

bool sample_parser_read_attr(struct sample_parser *sample_parser, const uint8_t *record,
                             GError **error)
{
    struct cursor ids = cursor_in_record(record);
    const size_t size = attr_size_in(ids);
    const uint8_t *attr = cursor_take(&ids, size);
    if (!attr)
        return FAIL(error, ERROR_FORMAT, "the description of an event is damaged");
    struct cursor first = ids;
    const uint32_t continued = cursor_left(&ids) > WORD
                                   ? sample_parser_event_index(sample_parser, cursor_u64(&first))
                                   : NO_EVENT;
    return continued == NO_EVENT
               ? sample_parser_add_event(sample_parser, cursor_over(attr, size), ids, error)
               : add_ids(sample_parser, continued, ids, error);
}

uint32_t sample_parser_event_index(const struct sample_parser *sample_parser, uint64_t id)
{
    const struct id_entry *entry = g_hash_table_lookup(sample_parser->ids, &id);
    return entry ? entry->event : NO_EVENT;
}

struct event *sample_parser_event_with_id(const struct sample_parser *sample_parser, uint64_t id)
{
    const uint32_t index = sample_parser_event_index(sample_parser, id);
    return index == NO_EVENT ? NULL : sample_parser->recording->events->pdata[index];
}

struct cursor sample_parser_counts(const struct sample_parser *sample_parser, uint32_t event,
                                   const uint8_t *record)
{
    struct cursor cursor = cursor_in_record(record);
    cursor_take(&cursor, g_array_index(sample_parser->shapes, struct shape, event).first_size);
    return cursor;
}

bool sample_parser_timed(const struct sample_parser *sample_parser)
{
    return sample_parser->timed;
}

unsigned sample_parser_time_offset(const struct sample_parser *sample_parser)
{
    return sample_parser->time_offset;
}

// Samples come a ring at a time, so ids repeat.
static bool find_shape(struct sample_walk *walk, const uint8_t *record)
{
    struct cursor cursor = cursor_in_record(record);
    const struct sample_parser *sample_parser = walk->sample_parser;
    if (walk->shape && sample_parser->shapes->len == 1)
        return true;
    cursor_take_array(&cursor, (uint64_t)sample_parser->sample_id_word, WORD);
    const uint64_t id = sample_parser->shapes->len > 1 ? cursor_u64(&cursor) : 0;
    if (walk->shape && id == walk->id)
        return true;
    // An id of 0 is made up by perf, for the first event.
    const uint32_t event = id ? sample_parser_event_index(sample_parser, id) : 0;
    if (event >= sample_parser->shapes->len)
        return false;
    walk->id = id;
    walk->event = event;
    walk->shape = &g_array_index(sample_parser->shapes, struct shape, walk->event);
    return true;
}

static uint64_t word_if(struct cursor *cursor, uint64_t present)
{
    return present ? cursor_u64(cursor) : 0;
}

void sample_skip_counts(struct cursor *cursor, uint64_t format)
{
    const uint64_t times = PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING;
    const uint64_t members = format & PERF_FORMAT_GROUP ? cursor_u64(cursor) : 1;
    const int member_words = 1 + words_in(format & (PERF_FORMAT_ID | FORMAT_LOST));
    cursor_take_array(cursor, (uint64_t)words_in(format & times), WORD);
    cursor_take_array(cursor, members, (uint64_t)member_words * WORD);
}

void sample_skip_branches(struct cursor *cursor, uint64_t type)
{
    const uint64_t count = cursor_u64(cursor);
    word_if(cursor, type & PERF_SAMPLE_BRANCH_HW_INDEX);
    const size_t counters = type & BRANCH_COUNTERS ? WORD : 0;
    cursor_take_array(cursor, count, sizeof(struct perf_branch_entry) + counters);
}

// Steps over a count of vector registers and their size in words, the same for predicate
// registers, and then the contents of both.
static void skip_simd_registers(struct cursor *cursor)
{
    const uint64_t vectors = cursor_u64(cursor), vector_words = cursor_u64(cursor);
    const uint64_t predicates = cursor_u64(cursor), predicate_words = cursor_u64(cursor);
    cursor->overrun |= vector_words > UINT16_MAX || predicate_words > UINT16_MAX;
    cursor_take_array(cursor, vectors, vector_words * WORD);
    cursor_take_array(cursor, predicates, predicate_words * WORD);
}

const uint8_t *sample_take_registers(struct cursor *cursor, size_t size, uint64_t *abi)
{
    const uint64_t word = cursor_u64(cursor);
    *abi = word;
    if (!word)
        return NULL;
    const uint8_t *registers = cursor_take(cursor, size);
    if (G_UNLIKELY(word > PERF_SAMPLE_REGS_ABI_64)) {
        *abi &= ~REGS_ABI_SIMD;
        // Any other bit may announce more data, as that for vectors does.
        cursor->overrun |= *abi > PERF_SAMPLE_REGS_ABI_64;
        skip_simd_registers(cursor);
    }
    return registers;
}

static void parse_user_state(struct cursor *cursor, const struct shape *shape,
                             struct raw_sample *sample)
{
    const struct perf_event_attr *attr = shape->attr;
    if (attr->sample_type & PERF_SAMPLE_REGS_USER)
        sample->registers =
            sample_take_registers(cursor, shape->user_registers_size, &sample->registers_abi);
    const uint64_t room = word_if(cursor, attr->sample_type & PERF_SAMPLE_STACK_USER);
    if (room) {
        sample->stack = cursor_take(cursor, room);
        const uint64_t copied = cursor_u64(cursor);
        sample->stack_size = MIN(copied, room);
    }
}

static uint64_t field_of(const uint8_t *group, const struct shape *shape, enum field field)
{
    uint64_t word;
    memcpy(&word, group - WORD + shape->offsets[field], sizeof word);
    return word & shape->masks[field];
}

// Reads the three groups of one-word fields.
static inline void read_words(const struct shape *shape, const uint8_t *record,
                              const uint8_t *middle, const uint8_t *last,
                              struct raw_sample *restrict sample)
{
    const uint8_t *first = record + WORD;
    sample->misc = record_header(record).misc;
    sample->ip = field_of(first, shape, FIELD_IP);
    sample->pid = (uint32_t)field_of(first, shape, FIELD_TID);
    sample->tid = (uint32_t)(field_of(first, shape, FIELD_TID) >> 32);
    sample->time = field_of(first, shape, FIELD_TIME);
    sample->address = field_of(first, shape, FIELD_ADDR);
    sample->cpu = (uint32_t)field_of(first, shape, FIELD_CPU);
    sample->period = field_of(first, shape, FIELD_PERIOD) | shape->fixed_period;
    sample->weight = field_of(middle, shape, FIELD_WEIGHT);
    sample->data_src = field_of(middle, shape, FIELD_DATA_SRC);
    sample->physical = field_of(last, shape, FIELD_PHYS_ADDR);
    sample->page_size = field_of(last, shape, FIELD_DATA_PAGE_SIZE);
}

static inline void clear_state(struct raw_sample *sample)
{
    sample->chain = sample->registers = sample->interrupt_registers = sample->stack = NULL;
    sample->chain_size = sample->registers_abi = sample->stack_size = 0;
}

// Its last two groups are found from its end, and one comparison of sizes checks all fields.
static inline bool parse_plain_sample(const struct shape *shape, const uint8_t *record,
                                      struct raw_sample *restrict sample)
{
    const size_t size = record_header(record).size;
    const uint8_t *raw = record + WORD + shape->first_size,
                  *last = record + size - shape->last_size;
    uint32_t raw_size = 0;
    if (size < shape->plain_size)
        return false;
    if (shape->attr->sample_type & PERF_SAMPLE_RAW) {
        memcpy(&raw_size, raw, sizeof raw_size);
        raw += sizeof raw_size;
    }
    if (raw_size != size - shape->plain_size)
        return false;
    sample->raw = raw;
    sample->raw_size = raw_size;
    clear_state(sample);
    read_words(shape, record, raw + raw_size, last, sample);
    return true;
}

static bool parse_sample(const struct shape *shape, const uint8_t *record,
                         struct raw_sample *sample)
{
    struct cursor cursor = cursor_in_record(record);
    const struct perf_event_attr *attr = shape->attr;
    const uint64_t type = attr->sample_type;
    if (type & UNKNOWN_SAMPLE_FIELDS)
        return false;
    clear_state(sample);
    cursor_take(&cursor, shape->first_size);
    if (type & PERF_SAMPLE_READ)
        sample_skip_counts(&cursor, attr->read_format);
    sample->chain_size = word_if(&cursor, type & PERF_SAMPLE_CALLCHAIN);
    sample->chain = cursor_take_array(&cursor, sample->chain_size, WORD);
    sample->raw_size = type & PERF_SAMPLE_RAW ? cursor_u32(&cursor) : 0;
    sample->raw = cursor_take(&cursor, sample->raw_size);
    if (type & PERF_SAMPLE_BRANCH_STACK)
        sample_skip_branches(&cursor, attr->branch_sample_type);
    parse_user_state(&cursor, shape, sample);
    const uint8_t *middle = cursor_take(&cursor, shape->middle_size);
    if (type & PERF_SAMPLE_REGS_INTR) {
        uint64_t abi;
        sample->interrupt_registers =
            sample_take_registers(&cursor, shape->interrupt_registers_size, &abi);
        sample->registers_abi = sample->registers_abi ?: abi;
    }
    const uint8_t *last = cursor_take(&cursor, shape->last_size);
    cursor_take(&cursor, word_if(&cursor, type & PERF_SAMPLE_AUX));
    // Bytes that are left over mean that some field is longer than we think, and that all after it
    // would be read from the wrong place.
    if (cursor.overrun || (G_UNLIKELY(cursor_left(&cursor)) && !shape->may_be_padded))
        return false;
    read_words(shape, record, middle, last, sample);
    return true;
}

static unsigned hand_out_completed(struct sample_walk *walk, struct raw_sample *samples,
                                   unsigned room)
{
    const GArray *all = walk->completed->samples;
    const unsigned count = MIN(room, all->len - walk->handed_out);
    for (unsigned i = 0; i < count; i++)
        samples[i] = g_array_index(all, struct raw_sample, walk->handed_out++);
    walk->unreadable = walk->completed->unreadable;
    return count;
}

// With all that it calls inlined, the cursor stays in registers.
__attribute__((flatten)) unsigned sample_walk_parse(struct sample_walk *walk,
                                                    struct raw_sample *samples, unsigned room)
{
    if (walk->completed)
        return hand_out_completed(walk, samples, room);
    struct sample_walk own = *walk; // A copy can stay in registers.
    const bool timed = own.sample_parser->timed;
    struct raw_sample *sample = samples;
    while (own.next < own.end && sample < samples + room) {
        const uint8_t *record = own.next;
        own.next += record_header(record).size;
        prefetch_records(record);
        if (!find_shape(&own, record) ||
            !(own.shape->plain_size ? parse_plain_sample(own.shape, record, sample)
                                    : parse_sample(own.shape, record, sample))) {
            own.unreadable++;
            continue;
        }
        sample->event = own.event;
        sample->position = own.position - (uint64_t)(own.end - record);
        sample->timestamp = timed ? sample->time : sample->position;
        sample++;
    }
    *walk = own;
    return (unsigned)(sample - samples);
}

// Word 0 is the last one. 0 where the record is too short.
static uint64_t word_from_end(const uint8_t *record, int word)
{
    struct cursor cursor = cursor_in_record(record);
    cursor_take(&cursor, cursor_left(&cursor) - (size_t)(word + 1) * WORD);
    return cursor_u64(&cursor);
}

uint64_t sample_parser_trailer_time(const struct sample_parser *sample_parser,
                                    const uint8_t *record)
{
    if (!sample_parser->timed || !sample_parser->recording->events->len)
        return 0;
    const struct event *event = NULL;
    if (sample_parser->trailer_id_word >= 0)
        event = sample_parser_event_with_id(sample_parser,
                                            word_from_end(record, sample_parser->trailer_id_word));
    if (!event)
        event = sample_parser->recording->events->pdata[0];
    const uint64_t after =
        PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU | PERF_SAMPLE_IDENTIFIER;
    return word_from_end(record, words_in(event->attr.sample_type & after));
}
