#include "process/threads.h"

#include "base/order.h"

struct naming {
    uint64_t since;
    uint32_t name_id;
};

struct ending {
    uint64_t timestamp;
    uint32_t tid;
};

struct threads {
    GHashTable *histories; // By tid: a GArray of struct naming, oldest first.
    GHashTable *marks;     // By tid: a GArray of struct mark, in order of time.
    GArray *exits;         // Of struct ending, in order.
    GPtrArray *names;      // By id.
    GHashTable *ids;       // By name.
};

static uint32_t intern_name(struct threads *threads, const char *name)
{
    const uint32_t known = GPOINTER_TO_UINT(g_hash_table_lookup(threads->ids, name));
    if (known)
        return known;
    char *copy = g_strdup(name);
    g_hash_table_insert(threads->ids, copy, GUINT_TO_POINTER(threads->names->len));
    g_ptr_array_add(threads->names, copy);
    return threads->names->len - 1;
}

static void name_thread(struct threads *threads, uint32_t tid, struct naming naming)
{
    GArray *history = g_hash_table_lookup(threads->histories, GUINT_TO_POINTER(tid));
    if (!history) {
        history = g_array_new(false, false, sizeof naming);
        g_hash_table_insert(threads->histories, GUINT_TO_POINTER(tid), history);
    }
    g_array_append_val(history, naming);
}

void threads_reset(struct threads *threads)
{
    g_hash_table_remove_all(threads->histories);
    g_hash_table_remove_all(threads->marks);
    g_array_set_size(threads->exits, 0);
    // The idle task has no record of its own.
    name_thread(threads, 0, (struct naming){0, intern_name(threads, "swapper")});
}

struct threads *threads_create(void)
{
    struct threads *threads = g_new(struct threads, 1);
    threads->histories = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref);
    threads->marks = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref);
    threads->exits = g_array_new(false, false, sizeof(struct ending));
    threads->names = g_ptr_array_new_with_free_func(g_free);
    threads->ids = g_hash_table_new(g_str_hash, g_str_equal);
    g_ptr_array_add(threads->names, NULL);
    return threads;
}

void threads_destroy(struct threads *threads)
{
    g_hash_table_unref(threads->histories);
    g_hash_table_unref(threads->marks);
    g_hash_table_unref(threads->ids);
    g_array_unref(threads->exits);
    g_ptr_array_unref(threads->names);
    g_free(threads);
}

static guint marks_up_to(const GArray *marks, uint64_t time)
{
    return (guint)count_up_to(marks->data, sizeof(struct mark), marks->len, time);
}

void threads_mark(struct threads *threads, const struct mark *mark)
{
    GArray *marks = g_hash_table_lookup(threads->marks, GUINT_TO_POINTER(mark->tid));
    if (!marks)
        g_hash_table_insert(threads->marks, GUINT_TO_POINTER(mark->tid),
                            marks = g_array_new(false, false, sizeof *mark));
    if (!marks->len || g_array_index(marks, struct mark, marks->len - 1).time <= mark->time)
        g_array_append_vals(marks, mark, 1);
}

// An exit or an exec ends a thread's regions.
static void end_regions(struct threads *threads, const struct sideband *sideband)
{
    if ((sideband->kind != SIDEBAND_EXIT && sideband->kind != SIDEBAND_EXEC) ||
        !threads_region(threads, sideband->tid, sideband->timestamp))
        return;
    GArray *marks = g_hash_table_lookup(threads->marks, GUINT_TO_POINTER(sideband->tid));
    const struct mark end = {sideband->timestamp, sideband->tid, 0};
    g_array_insert_val(marks, marks_up_to(marks, end.time), end);
}

static gboolean forget_marks(G_GNUC_UNUSED void *tid, void *list, void *time)
{
    GArray *marks = list;
    const guint past = marks_up_to(marks, *(const uint64_t *)time);
    if (past > marks->len / 2)
        g_array_remove_range(marks, 0, past - 1);
    return past && marks->len == 1 && !g_array_index(marks, struct mark, 0).region;
}

uint32_t threads_region(const struct threads *threads, uint32_t tid, uint64_t time)
{
    const GArray *marks = g_hash_table_lookup(threads->marks, GUINT_TO_POINTER(tid));
    const guint count = marks ? marks_up_to(marks, time) : 0;
    return count ? g_array_index(marks, struct mark, count - 1).region : 0;
}

void threads_apply(struct threads *threads, const struct sideband *sideband)
{
    end_regions(threads, sideband);
    // A process keeps the name of its first thread, which may end before the others.
    if (sideband->kind == SIDEBAND_EXIT && sideband->tid != sideband->pid)
        g_array_append_val(threads->exits, ((struct ending){sideband->timestamp, sideband->tid}));
    struct naming naming = {.since = sideband->timestamp};
    if (sideband->kind == SIDEBAND_COMM || sideband->kind == SIDEBAND_EXEC)
        naming.name_id = intern_name(threads, sideband->name);
    else if (sideband->kind == SIDEBAND_FORK)
        naming.name_id = threads_find(threads, sideband->parent_tid, sideband->timestamp).id;
    else
        return;
    name_thread(threads, sideband->tid, naming);
}

void threads_forget_before(struct threads *threads, uint64_t timestamp)
{
    g_hash_table_foreach_remove(threads->marks, forget_marks, &timestamp);
    guint past = 0;
    for (; past < threads->exits->len &&
           g_array_index(threads->exits, struct ending, past).timestamp < timestamp;
         past++) {
        const struct ending ending = g_array_index(threads->exits, struct ending, past);
        const GArray *history =
            g_hash_table_lookup(threads->histories, GUINT_TO_POINTER(ending.tid));
        if (history &&
            g_array_index(history, struct naming, history->len - 1).since <= ending.timestamp)
            g_hash_table_remove(threads->histories, GUINT_TO_POINTER(ending.tid));
    }
    g_array_remove_range(threads->exits, 0, past);
}

struct thread_name threads_find(const struct threads *threads, uint32_t tid, uint64_t timestamp)
{
    const GArray *history = g_hash_table_lookup(threads->histories, GUINT_TO_POINTER(tid));
    uint64_t until = UINT64_MAX;
    for (guint i = history ? history->len : 0; i-- > 0;) {
        const struct naming *naming = &g_array_index(history, struct naming, i);
        if (naming->since <= timestamp)
            return (struct thread_name){naming->name_id, threads_name(threads, naming->name_id),
                                        naming->since, until};
        until = MIN(until, naming->since);
    }
    return (struct thread_name){UNNAMED_THREAD, NULL, 0, until};
}

const char *threads_name(const struct threads *threads, uint32_t name_id)
{
    return threads->names->pdata[name_id];
}
