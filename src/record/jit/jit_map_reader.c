#include "record/jit/jit_map_reader.h"

#include "base/order.h"
#include "base/proc_files.h"
#include "base/quantity.h"
#include "symbolize/symbol_text.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

#define COPY_SIZE_MAX (1 << 20)
#define TAIL_SIZE 64
// A runtime writes its code before the line for it. So a copy that was made less than this before
// a later line for its address may already be of that later code.
#define LINE_DELAY_NS (NS_PER_SECOND / 10)

struct code_range {
    uint64_t start, end;
    guint index;
    uint64_t copied; // When it was copied, or that failed. 0 if not yet.
};

struct jit_map_reader {
    struct jit_codes *codes;
    GTree *live; // A set of struct code_range that do not overlap, by their ends.
    uint64_t position, total;
    uint64_t last_time, read_time; // Of the last line, and of the last reading.
    size_t tail_size;
    char tail[TAIL_SIZE]; // The bytes before `position`.
};

static int compare_ends(const void *left, const void *right, G_GNUC_UNUSED void *unused)
{
    const struct code_range *a = left, *b = right;
    return ORDER(a->end, b->end);
}

struct jit_map_reader *jit_map_reader_create(void)
{
    struct jit_map_reader *reader = g_new(struct jit_map_reader, 1);
    *reader = (struct jit_map_reader){jit_codes_create(),
                                      g_tree_new_full(compare_ends, NULL, g_free, NULL)};
    return reader;
}

void jit_map_reader_destroy(struct jit_map_reader *reader)
{
    jit_codes_destroy(reader->codes);
    g_tree_unref(reader->live);
    g_free(reader);
}

static struct code_range *first_ending_after(const struct jit_map_reader *reader, uint64_t address)
{
    GTreeNode *node = g_tree_upper_bound(reader->live, &(struct code_range){.end = address});
    return node ? g_tree_node_key(node) : NULL;
}

static void add_code(struct jit_map_reader *reader, const struct jit_code *code)
{
    GArray *list = reader->codes->list;
    const struct code_range live = {code->address, code->address + code->size, list->len};
    for (const struct code_range *old;
         (old = first_ending_after(reader, live.start)) && old->start < live.end;) {
        if (code->time < old->copied + LINE_DELAY_NS)
            g_array_index(list, struct jit_code, old->index).bytes = NULL;
        g_tree_remove(reader->live, old);
    }
    g_tree_insert(reader->live, g_memdup2(&live, sizeof live), NULL);
    g_array_append_vals(list, code, 1);
}

static bool was_written_anew(const struct jit_map_reader *reader, int fd)
{
    char tail[TAIL_SIZE];
    return pread(fd, tail, reader->tail_size, (off_t)(reader->position - reader->tail_size)) !=
               (ssize_t)reader->tail_size ||
           memcmp(tail, reader->tail, reader->tail_size) != 0;
}

bool jit_map_reader_read(struct jit_map_reader *reader, int fd, bool is_last,
                         time_of_position_t *time_of, const void *context)
{
    if (was_written_anew(reader, fd)) {
        reader->position = reader->tail_size = 0;
        reader->last_time = reader->read_time;
    }
    reader->read_time = now_in_ns();
    struct stat status;
    if (fstat(fd, &status) < 0)
        return false;
    if ((uint64_t)status.st_size <= reader->position)
        return true;
    size_t size = (size_t)status.st_size - reader->position;
    errno = EFBIG;
    if (reader->total + size > SYMBOL_TEXT_SIZE_MAX)
        return false;
    g_autofree char *text = g_malloc(size);
    const ssize_t count = pread(fd, text, size, (off_t)reader->position);
    if (count < 0)
        return false;
    reader->total += (size_t)count;
    for (size = (size_t)count; !is_last && size && text[size - 1] != '\n';)
        size--;
    if (!size)
        return true;
    g_autoptr(GBytes) lines = g_bytes_new_static(text, size);
    g_autoptr(jit_codes_t) fresh = jit_map_read(lines);
    for (guint i = 0; i < fresh->list->len; i++) {
        struct jit_code *code = &g_array_index(fresh->list, struct jit_code, i);
        const uint64_t time = time_of(context, reader->position + code->position);
        code->time = reader->last_time = MAX(reader->last_time, time);
        add_code(reader, code);
    }
    g_ptr_array_extend(reader->codes->owned, fresh->owned, NULL, NULL);
    g_ptr_array_set_free_func(fresh->owned, NULL);
    reader->position += size;
    reader->tail_size = MIN(size, TAIL_SIZE);
    memcpy(reader->tail, text + size - reader->tail_size, reader->tail_size);
    return true;
}

void jit_map_reader_copy(struct jit_map_reader *reader, uint32_t pid, uint64_t address,
                         size_t *room)
{
    struct code_range *live = first_ending_after(reader, address);
    if (!live || live->start > address || live->copied)
        return;
    live->copied = now_in_ns();
    const size_t size = live->end - live->start;
    if (size > MIN(*room, COPY_SIZE_MAX))
        return;
    g_autofree uint8_t *bytes = g_malloc(size);
    if (!proc_read_memory(pid, live->start, bytes, size))
        return;
    *room -= size;
    g_array_index(reader->codes->list, struct jit_code, live->index).bytes = bytes;
    g_ptr_array_add(reader->codes->owned, g_bytes_new_take(g_steal_pointer(&bytes), size));
}

const GArray *jit_map_reader_codes(const struct jit_map_reader *reader)
{
    return reader->codes->list;
}
