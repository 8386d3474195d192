#include "record/code/code_capture.h"

#include "base/intern_table.h"
#include "base/quantity.h"
#include "perfdata/jitdump.h"
#include "process/address_space.h"
#include "x86/listing.h"

#define CHUNK_BYTES (64 << 10)
#define CHUNKS_MAX 1024
#define KEPT_BYTES_MAX (64 << 20)
#define ROUND_NS_MIN (NS_PER_SECOND / 100)
#define GAP_MAX 64 // Code that lies further apart is kept as separate pieces.
#define INSTRUCTION_BYTES_MAX 15
#define EXCERPT_BEFORE 2 // Instructions: a comparison may have been fused with a branch.
#define TRAP 0xcc        // INT3. It fills the gaps, and ends the flow of control.

// What is known of a byte.
enum {
    KNOWN = 1,  // It is part of an instruction.
    FIRST = 2,  // That begins with it.
    TARGET = 4, // A jump leads to it.
};

// An aligned part of one process's addresses. Jumps from one chunk to another are not followed.
struct chunk {
    uint64_t since; // When its first instruction was seen.
    uint8_t bytes[CHUNK_BYTES];
    uint8_t marks[CHUNK_BYTES];
    // For each page: the round in which it was last compared with the running code.
    uint32_t checked[CHUNK_BYTES / CODE_PAGE_BYTES];
};

struct code_capture {
    struct live_code *code;
    bool keeps;
    // Of all processes together, so that it holds for their children too.
    struct address_space *anonymous;
    struct intern_table *chunks; // Of struct chunk *, by pid or KERNEL_PID, and by address.
    GHashTable *pieces;          // Of struct jit_codes, by pid or KERNEL_PID.
    size_t kept_bytes;
    uint32_t round;
    uint64_t round_began;
};

struct code_capture *code_capture_create(read_kernel_page *read_kernel, const void *context)
{
    struct code_capture *capture = g_new(struct code_capture, 1);
    *capture = (struct code_capture){
        live_code_create(read_kernel, context),
        read_kernel != NULL,
        address_space_create(),
        intern_table_create_with_values(2, sizeof(struct chunk *)),
        g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)jit_codes_destroy),
        .round = 1};
    return capture;
}

struct live_code *code_capture_live_code(const struct code_capture *capture)
{
    return capture->code;
}

static struct chunk **chunk_at(const struct code_capture *capture, uint32_t index)
{
    return intern_table_value(capture->chunks, index);
}

void code_capture_destroy(struct code_capture *capture)
{
    for (uint32_t i = 0; i < capture->chunks->count; i++)
        g_free(*chunk_at(capture, i));
    intern_table_destroy(capture->chunks);
    address_space_destroy(capture->anonymous);
    g_hash_table_unref(capture->pieces);
    live_code_destroy(capture->code);
    g_free(capture);
}

void code_capture_see_mapping(struct code_capture *capture, const struct sideband *map)
{
    if (map->kind == SIDEBAND_MAP && map->executable && !map->kernel && map->length &&
        image_kind_of(map) == IMAGE_ANONYMOUS)
        address_space_map_beneath(
            capture->anonymous,
            &(struct mapping){map->start, map->start + map->length, .died = STILL_ALIVE});
}

static void keep_piece(struct code_capture *capture, const uint64_t key[2],
                       const struct chunk *chunk, size_t start, size_t end)
{
    if (capture->kept_bytes + end - start > KEPT_BYTES_MAX)
        return;
    capture->kept_bytes += end - start;
    void *pid = GUINT_TO_POINTER(key[0]);
    if (!g_hash_table_contains(capture->pieces, pid))
        g_hash_table_insert(capture->pieces, pid, jit_codes_create());
    struct jit_codes *codes = g_hash_table_lookup(capture->pieces, pid);
    GBytes *bytes = g_bytes_new(chunk->bytes + start, end - start);
    g_ptr_array_add(codes->owned, bytes);
    jit_codes_add(codes, &(struct jit_code){chunk->since, key[1] + start, end - start, "",
                                            g_bytes_get_data(bytes, NULL)});
}

// Moves a chunk's code to `pieces`, and frees the chunk.
static void close_chunk(struct code_capture *capture, uint32_t index)
{
    g_autofree const struct chunk *chunk = g_steal_pointer(chunk_at(capture, index));
    for (size_t at = 0, start = 0, end = 0; capture->keeps && chunk && at <= CHUNK_BYTES; at++) {
        if (end && (at == CHUNK_BYTES || at - end > GAP_MAX)) {
            keep_piece(capture, intern_table_get(capture->chunks, index), chunk, start, end);
            end = 0;
        }
        if (at < CHUNK_BYTES && chunk->marks[at] & KNOWN) {
            start = end ? start : at;
            end = at + 1;
        }
    }
}

static void close_all_chunks(struct code_capture *capture)
{
    for (uint32_t i = 0; i < capture->chunks->count; i++)
        close_chunk(capture, i);
    intern_table_empty(capture->chunks);
}

static bool page_has_changed(const struct code_capture *capture, struct chunk *chunk, uint32_t tid,
                             uint64_t address)
{
    const size_t page = address % CHUNK_BYTES / CODE_PAGE_BYTES, start = page * CODE_PAGE_BYTES;
    uint8_t now[CODE_PAGE_BYTES];
    if (chunk->checked[page] == capture->round ||
        !live_code_read(capture->code, tid, address - address % CODE_PAGE_BYTES, now, sizeof now))
        return false;
    chunk->checked[page] = capture->round;
    uint8_t differences = 0;
    for (size_t i = 0; i < CODE_PAGE_BYTES; i++)
        differences |=
            (uint8_t) - (chunk->marks[start + i] & KNOWN) & (chunk->bytes[start + i] ^ now[i]);
    return differences;
}

static bool any_is_known(const uint8_t *marks, size_t count)
{
    while (count && !(marks[count - 1] & KNOWN))
        count--;
    return count > 0;
}

// `base` is the address of the chunk, and `first` an offset in it.
static void decode_from(const struct code_capture *capture, struct chunk *chunk, uint32_t tid,
                        uint64_t base, uint32_t first)
{
    g_autoptr(GArray) pending = g_array_new(false, false, sizeof first);
    g_array_append_val(pending, first);
    for (guint i = 0; i < pending->len; i++) {
        struct instruction each = {.flow = FLOW_ON};
        for (uint32_t at = g_array_index(pending, uint32_t, i);
             each.flow != FLOW_JUMP && each.flow != FLOW_END && at < CHUNK_BYTES &&
             !(chunk->marks[at] & KNOWN);
             at += each.length) {
            uint8_t bytes[INSTRUCTION_BYTES_MAX];
            const size_t size = live_code_read(capture->code, tid, base + at, bytes,
                                               MIN(sizeof bytes, CHUNK_BYTES - at));
            if (!instruction_decode(bytes, size, at, &each) ||
                any_is_known(&chunk->marks[at], each.length))
                break;
            memcpy(&chunk->bytes[at], bytes, each.length);
            for (unsigned k = 0; k < each.length; k++)
                chunk->marks[at + k] |= k ? KNOWN : KNOWN | FIRST;
            const uint32_t target = (uint32_t)each.target;
            if (each.direct && each.flow != FLOW_CALL && target < CHUNK_BYTES) {
                chunk->marks[target] |= TARGET;
                g_array_append_val(pending, target);
            }
        }
    }
}

static const struct chunk *decode_at(struct code_capture *capture, const struct raw_sample *tick,
                                     uint64_t address)
{
    const bool is_kernel = (int64_t)address < 0;
    const uint32_t offset = address % CHUNK_BYTES;
    const uint32_t index = intern_table_add(
        capture->chunks, (uint64_t[]){is_kernel ? KERNEL_PID : tick->pid, address - offset});
    struct chunk **chunk = chunk_at(capture, index);
    if (*chunk && page_has_changed(capture, *chunk, tick->tid, address))
        close_chunk(capture, index);
    if (!*chunk) {
        *chunk = g_new0(struct chunk, 1);
        (*chunk)->since = tick->time;
        memset((*chunk)->bytes, TRAP, CHUNK_BYTES);
    }
    if (!((*chunk)->marks[offset] & KNOWN))
        decode_from(capture, *chunk, tick->tid, address - offset, offset);
    return *chunk;
}

void code_capture_add(struct code_capture *capture, const struct raw_sample *tick, uint64_t address)
{
    if ((int64_t)address < 0 || (tick->registers_abi == PERF_SAMPLE_REGS_ABI_64 &&
                                 address_space_find(capture->anonymous, address, 0)))
        decode_at(capture, tick, address);
}

bool code_capture_excerpt(struct code_capture *capture, const struct raw_sample *tick,
                          struct code *excerpt)
{
    if (tick->registers_abi != PERF_SAMPLE_REGS_ABI_64)
        return false;
    const struct chunk *chunk = decode_at(capture, tick, tick->ip);
    const uint8_t *marks = chunk->marks;
    const uint32_t offset = tick->ip % CHUNK_BYTES;
    uint32_t start = offset, end = offset + 1;
    while (end < CHUNK_BYTES && (marks[end] & (KNOWN | FIRST)) == KNOWN)
        end++;
    for (unsigned left = marks[offset] & TARGET ? 0 : EXCERPT_BEFORE;
         left && start && marks[start - 1] & KNOWN;)
        left -= (marks[--start] & FIRST) != 0;
    *excerpt = (struct code){chunk->bytes + start, end - start, tick->ip - offset + start};
    return marks[offset] & FIRST;
}

void code_capture_begin_round(struct code_capture *capture)
{
    // Rings with stacks are drained too often to read the same pages each time.
    const uint64_t now = now_in_ns();
    if (now - capture->round_began < ROUND_NS_MIN)
        return;
    capture->round_began = now;
    live_code_forget(capture->code);
    capture->round++;
    if (capture->chunks->count > CHUNKS_MAX)
        close_all_chunks(capture);
}

void code_capture_finish(struct code_capture *capture, struct writer *writer)
{
    close_all_chunks(capture);
    GHashTableIter each;
    void *pid, *codes;
    for (g_hash_table_iter_init(&each, capture->pieces);
         g_hash_table_iter_next(&each, &pid, &codes);) {
        g_autoptr(GBytes) content = jitdump_write(((const struct jit_codes *)codes)->list);
        g_autofree char *name = g_strdup_printf(ATTACHMENT_CODE, GPOINTER_TO_UINT(pid));
        writer_add_attachment(writer, name, content);
    }
}
