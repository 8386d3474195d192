#include "perfdata/sample_editor.h"

#include "perfdata/bytes.h"

#define WORD sizeof(uint64_t)

#define BEFORE_ADDRESS                                                                             \
    (PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME)
#define AFTER_ADDRESS                                                                              \
    (PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU | PERF_SAMPLE_PERIOD)
#define AFTER_STACK                                                                                \
    (PERF_SAMPLE_WEIGHT | PERF_SAMPLE_WEIGHT_STRUCT | PERF_SAMPLE_DATA_SRC |                       \
     PERF_SAMPLE_TRANSACTION)
#define BEFORE_AUX                                                                                 \
    (PERF_SAMPLE_PHYS_ADDR | PERF_SAMPLE_CGROUP | PERF_SAMPLE_DATA_PAGE_SIZE |                     \
     PERF_SAMPLE_CODE_PAGE_SIZE)

struct editor {
    struct cursor in;
    uint8_t *next, *end;
    bool overflow;
};

// NULL `bytes` are zeros.
static void put(struct editor *editor, const void *bytes, size_t size)
{
    editor->overflow |= size > (size_t)(editor->end - editor->next);
    if (editor->overflow)
        return;
    if (bytes)
        memcpy(editor->next, bytes, size);
    else
        memset(editor->next, 0, size);
    editor->next += size;
}

static void put_word(struct editor *editor, uint64_t word)
{
    put(editor, &word, WORD);
}

static void copy_words(struct editor *editor, uint64_t fields)
{
    const size_t size = (size_t)__builtin_popcountll(fields) * WORD;
    const uint8_t *words = cursor_take(&editor->in, size);
    put(editor, editor->in.overrun ? NULL : words, size);
}

// For a field whose length only the parser knows.
static void copy_field(struct editor *editor, void (*skip)(struct cursor *, uint64_t),
                       uint64_t format)
{
    const uint8_t *start = editor->in.next;
    skip(&editor->in, format);
    put(editor, start, (size_t)(editor->in.next - start));
}

static void skip_registers(struct editor *editor, uint64_t mask)
{
    uint64_t abi;
    sample_take_registers(&editor->in, sample_registers_size(mask), &abi);
}

static void edit_stack(struct editor *editor, uint64_t top, bool has_field)
{
    const uint64_t room = cursor_u64(&editor->in);
    cursor_take(&editor->in, room ? room + WORD : 0);
    if (has_field && top)
        put(editor, (const uint64_t[]){WORD, top, WORD}, 3 * WORD);
    else if (has_field)
        put_word(editor, 0);
}

bool sample_edit(const uint8_t *record, const struct perf_event_attr *from,
                 const struct perf_event_attr *to, const struct sample_edits *edits,
                 GByteArray *out)
{
    const uint64_t old = from->sample_type, kept = to->sample_type;
    uint8_t bytes[RECORD_SIZE_MAX];
    struct perf_event_header header = record_header(record);
    struct editor editor = {cursor_in_record(record), bytes + sizeof header, bytes + sizeof bytes};
    copy_words(&editor, old & BEFORE_ADDRESS);
    cursor_take(&editor.in, old & PERF_SAMPLE_ADDR ? WORD : 0);
    if (kept & PERF_SAMPLE_ADDR)
        put_word(&editor, edits->address);
    copy_words(&editor, old & AFTER_ADDRESS);
    if (old & PERF_SAMPLE_READ)
        copy_field(&editor, sample_skip_counts, from->read_format);
    if (old & PERF_SAMPLE_CALLCHAIN) {
        cursor_take_array(&editor.in, cursor_u64(&editor.in), WORD);
        put_word(&editor, edits->chain_size);
        put(&editor, edits->chain, (size_t)edits->chain_size * WORD);
    }
    if (old & PERF_SAMPLE_RAW) {
        const uint32_t size = cursor_u32(&editor.in);
        const uint8_t *raw = cursor_take(&editor.in, size);
        put(&editor, &size, sizeof size);
        put(&editor, edits->clears_raw ? NULL : raw, size);
    }
    if (old & PERF_SAMPLE_BRANCH_STACK)
        copy_field(&editor, sample_skip_branches, from->branch_sample_type);
    if (old & PERF_SAMPLE_REGS_USER)
        skip_registers(&editor, from->sample_regs_user);
    if (old & PERF_SAMPLE_STACK_USER)
        edit_stack(&editor, edits->stack_top, kept & PERF_SAMPLE_STACK_USER);
    copy_words(&editor, old & AFTER_STACK);
    if (old & PERF_SAMPLE_REGS_INTR)
        skip_registers(&editor, from->sample_regs_intr);
    if (kept & PERF_SAMPLE_REGS_INTR)
        put(&editor, (const uint64_t[]){edits->abi, edits->flags}, edits->abi ? 2 * WORD : WORD);
    copy_words(&editor, old & BEFORE_AUX);
    if (editor.overflow)
        return false;
    header.size = (uint16_t)(editor.next - bytes);
    memcpy(bytes, &header, sizeof header);
    bytes_add(out, bytes, header.size);
    return true;
}
