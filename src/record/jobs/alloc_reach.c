#include "record/jobs/alloc_reach.h"

#include "base/text.h"

#define NAMES_TOLD 5

struct start {
    uint64_t time;
    uint32_t pid;
    enum alloc_reach reach;
    char name[16];
};

// Both are of struct start.
struct alloc_reach_table {
    GArray *execs;  // In order of time, without those that turned out to be followed in full.
    GArray *begins; // That are not paired yet.
    bool any;       // Of either kind.
};

struct alloc_reach_table *alloc_reach_create(void)
{
    struct alloc_reach_table *table = g_new0(struct alloc_reach_table, 1);
    table->execs = g_array_new(false, false, sizeof(struct start));
    table->begins = g_array_new(false, false, sizeof(struct start));
    return table;
}

void alloc_reach_destroy(struct alloc_reach_table *table)
{
    g_array_unref(table->execs);
    g_array_unref(table->begins);
    g_free(table);
}

void alloc_reach_see_exec(struct alloc_reach_table *table, const struct sideband *exec)
{
    struct start start = {exec->timestamp, exec->pid, ALLOC_REACH_NONE};
    g_strlcpy(start.name, exec->name, sizeof start.name);
    guint index = table->execs->len;
    while (index > 0 && g_array_index(table->execs, struct start, index - 1).time > start.time)
        index--;
    g_array_insert_val(table->execs, index, start);
    table->any = true;
}

void alloc_reach_see_begin(struct alloc_reach_table *table, uint32_t pid,
                           const struct alloc_event *begin)
{
    const struct start start = {begin->time, pid,
                                (enum alloc_reach)MIN(begin->stack, ALLOC_REACH_NONE)};
    g_array_append_val(table->begins, start);
    table->any = true;
}

static void pair(GArray *execs, const struct start *begin)
{
    for (guint i = execs->len; i-- > 0;) {
        struct start *exec = &g_array_index(execs, struct start, i);
        if (exec->pid != begin->pid || exec->time > begin->time)
            continue;
        exec->reach = begin->reach;
        if (begin->reach == ALLOC_REACH_ALL)
            g_array_remove_index(execs, i);
        return;
    }
}

void alloc_reach_settle(struct alloc_reach_table *table, uint64_t time)
{
    struct start *begins = (struct start *)(void *)table->begins->data;
    guint kept = 0;
    for (guint i = 0; i < table->begins->len; i++) {
        if (begins[i].time < time)
            pair(table->execs, &begins[i]);
        else
            begins[kept++] = begins[i];
    }
    g_array_set_size(table->begins, kept);
}

// Such as "ldconfig (pid 7), cc1 (pid 9) and 12 more processes". NULL if there are none.
static char *list_processes(const GArray *execs, enum alloc_reach reach, uint64_t time)
{
    g_autoptr(GString) list = g_string_new(NULL);
    const char *told[NAMES_TOLD + 1] = {0};
    unsigned names = 0, others = 0;
    for (guint i = 0; i < execs->len; i++) {
        const struct start *exec = &g_array_index(execs, struct start, i);
        if (exec->reach != reach || exec->time >= time)
            continue;
        if (names == NAMES_TOLD || g_strv_contains(told, exec->name)) {
            others++;
            continue;
        }
        g_string_append_printf(list, "%s%s (pid %u)", names ? ", " : "", exec->name, exec->pid);
        told[names++] = exec->name;
    }
    if (others)
        g_string_append_printf(list, " and %u more process%s", others, others > 1 ? "es" : "");
    return names ? g_strdup(list->str) : NULL;
}

void alloc_reach_describe(const struct alloc_reach_table *table, uint64_t time,
                          GPtrArray *sentences)
{
    static const char *const reasons[] = {
        [ALLOC_REACH_MMAP] = "The executable has its own malloc, so only the memory that it gets "
                             "from mmap is named.",
        [ALLOC_REACH_SANITIZER] = "It leaves the heap of a program with a sanitizer alone.",
        [ALLOC_REACH_NONE] =
            "Its library cannot enter a program that is static or setuid, is of another "
            "architecture, or starts with a cleared environment, as another user or in a "
            "container.",
    };
    for (enum alloc_reach reach = ALLOC_REACH_NONE; reach != ALLOC_REACH_ALL; reach--) {
        g_autofree char *list = list_processes(table->execs, reach, time);
        if (list)
            sentences_add(sentences, "--allocs could not follow %s. %s", list, reasons[reach]);
    }
    // The kernel does not report the exec of a setuid program.
    if (!table->any && time == UINT64_MAX)
        sentences_add(sentences, "--allocs could not follow the command. %s",
                      reasons[ALLOC_REACH_NONE]);
}
