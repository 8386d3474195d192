#include "symbolize/dwarf/helpers.h"

#include "base/order.h"
#include "perfdata/bytes.h"
#include "symbolize/dwarf/channel.h"
#include "symbolize/dwarf/helper_process.h"

#include <poll.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

// Each holds its own index of a file's units, so more would cost more memory than they save time.
#define HELPERS 2
// Neighbouring addresses go to one helper, which then parses their unit once.
#define STRIPE_BITS 17
#define FEW_QUERIES 64
#define CHUNK_MAX 256

struct helper {
    pid_t pid; // 0 while there is none.
    int socket;
    const struct dwarf_query *next, *end;
    bool warming;       // Its reply to a warm-up request has not been read yet.
    size_t asked;       // How many from `next` on it is working on.
    GHashTable *opened; // The set of files that it has been asked about.
    GHashTable *files;  // The number of each file that this process has been sent.
};

struct dwarf_helpers {
    struct finder *finder;
    struct helper list[HELPERS];
    unsigned in_use;
    GHashTable *problems, *warnings; // By file.
    GHashTable *shared; // By file: the one that dwz moved its shared parts to, or NULL.
    GHashTable *homes;  // By file: the one helper that reads it, or NULL if all may.
    unsigned homes_given;
    // Sets of files. A crash over the types in one, which is the second set, spares its lines.
    GHashTable *crashed[2];
};

static void start_helper(struct helper *helper)
{
    if (!helper->pid)
        helper->pid = helper_process_start(&helper->socket);
}

static void stop_helper(struct helper *helper)
{
    if (helper->pid) {
        kill(helper->pid, SIGKILL);
        close(helper->socket);
        waitpid(helper->pid, NULL, 0);
    }
    helper->pid = 0;
    g_hash_table_remove_all(helper->files);
}

// The number by which a helper knows a file, which is sent to it if it is new. 0 on failure.
static uint32_t file_number(const struct helper *helper, const struct elf_file *file)
{
    const uint32_t known = GPOINTER_TO_UINT(g_hash_table_lookup(helper->files, file));
    const int fd = known || !file ? -1 : elf_file_share(file);
    if (fd < 0)
        return known;
    g_autoptr(GByteArray) message = g_byte_array_new();
    message_add_text(message, file->path);
    const bool sent = channel_send(helper->socket, MESSAGE_FILE, message, fd);
    close(fd);
    const uint32_t number = sent ? g_hash_table_size(helper->files) + 1 : 0;
    if (sent)
        g_hash_table_insert(helper->files, UNCONST(file), GUINT_TO_POINTER(number));
    return number;
}

struct dwarf_helpers *dwarf_helpers_create(struct finder *finder)
{
    struct dwarf_helpers *helpers = g_new(struct dwarf_helpers, 1);
    *helpers = (struct dwarf_helpers){
        .finder = finder,
        .in_use = HELPERS,
        .homes = g_hash_table_new(NULL, NULL),
        .shared = g_hash_table_new(NULL, NULL),
        .warnings = g_hash_table_new_full(NULL, NULL, NULL, g_free),
        .problems = g_hash_table_new_full(NULL, NULL, NULL, g_free),
        .crashed = {g_hash_table_new(NULL, NULL), g_hash_table_new(NULL, NULL)}};
    for (unsigned i = 0; i < HELPERS; i++) {
        helpers->list[i].opened = g_hash_table_new(NULL, NULL);
        helpers->list[i].files = g_hash_table_new(NULL, NULL);
    }
    return helpers;
}

void dwarf_helpers_start(struct dwarf_helpers *helpers)
{
    for (unsigned i = 0; i < HELPERS; i++)
        start_helper(&helpers->list[i]);
}

void dwarf_helpers_destroy(struct dwarf_helpers *helpers)
{
    for (unsigned i = 0; i < HELPERS; i++) {
        stop_helper(&helpers->list[i]);
        g_hash_table_unref(helpers->list[i].opened);
        g_hash_table_unref(helpers->list[i].files);
    }
    g_hash_table_unref(helpers->shared);
    g_hash_table_unref(helpers->homes);
    g_hash_table_unref(helpers->problems);
    g_hash_table_unref(helpers->warnings);
    g_hash_table_unref(helpers->crashed[0]);
    g_hash_table_unref(helpers->crashed[1]);
    g_free(helpers);
}

static void give_up(struct dwarf_helpers *helpers, struct helper *helper)
{
    const struct elf_file *file = helper->next->file;
    g_hash_table_add(helpers->crashed[helper->next->code != NULL], UNCONST(file));
    g_hash_table_insert(
        helpers->problems, UNCONST(file),
        helper->pid
            ? g_strdup_printf("libdwarf crashed or hung on %s, which may be damaged.", file->path)
            : g_strdup("no process could be started to read them."));
    stop_helper(helper);
    helper->asked = 0;
}

// Starts the helper if need be, and sends it the files that it lacks.
static bool begin_request(const struct dwarf_helpers *helpers, struct helper *helper,
                          GByteArray *message, const struct elf_file *file,
                          const struct elf_file *code)
{
    start_helper(helper);
    if (!g_hash_table_contains(helpers->shared, file))
        g_hash_table_insert(helpers->shared, UNCONST(file),
                            finder_shared_debug(helpers->finder, UNCONST(file)));
    struct query_files numbers;
    numbers.debug = file_number(helper, file);
    numbers.code = file_number(helper, code ?: file);
    numbers.shared = file_number(helper, g_hash_table_lookup(helpers->shared, file));
    bytes_add(g_byte_array_set_size(message, 0), &numbers, sizeof numbers);
    return numbers.debug && numbers.code;
}

void dwarf_helpers_warm_up(struct dwarf_helpers *helpers, const struct elf_file *file, bool for_few)
{
    helpers->in_use = for_few ? 1 : HELPERS;
    g_hash_table_insert(helpers->homes, UNCONST(file), NULL);
    g_autoptr(GByteArray) message = g_byte_array_new();
    for (struct helper *helper = helpers->list;
         helper < helpers->list + helpers->in_use && !helper->warming; helper++)
        helper->warming = begin_request(helpers, helper, message, file, NULL) &&
                          channel_send(helper->socket, MESSAGE_QUERIES, message, -1);
}

static void send_chunk(struct dwarf_helpers *helpers, struct helper *helper, GByteArray *message)
{
    while (!helper->asked && helper->next < helper->end) {
        const struct elf_file *file = helper->next->file;
        if (g_hash_table_contains(helpers->crashed[helper->next->code != NULL], file)) {
            helper->next++;
            continue;
        }
        if (helper->warming && channel_receive(helper->socket, message, NULL) != MESSAGE_ANSWERS)
            stop_helper(helper);
        helper->warming = false;
        g_hash_table_add(helper->opened, UNCONST(file));
        const bool begun = begin_request(helpers, helper, message, file, helper->next->code);
        for (const struct dwarf_query *query = helper->next;
             query < helper->end && query->file == file && query->code == helper->next->code &&
             helper->asked < CHUNK_MAX;
             query++, helper->asked++)
            bytes_add(message, query, sizeof *query);
        if (!begun || !channel_send(helper->socket, MESSAGE_QUERIES, message, -1))
            give_up(helpers, helper);
    }
}

// Answers the MESSAGE_FIND_SPLIT in `message`.
static bool send_split_files(struct finder *finder, const struct helper *helper,
                             GByteArray *message)
{
    struct cursor cursor = cursor_over(message->data, message->len);
    const char *name = message_take_text(&cursor), *directory = message_take_text(&cursor);
    if (!name)
        return false;
    g_autoptr(GPtrArray) files = finder_split_debug(finder, helper->next->file, name, directory);
    g_byte_array_set_size(message, 0);
    for (guint i = 0; i < files->len; i++) {
        const uint32_t number = file_number(helper, files->pdata[i]);
        if (number)
            bytes_add_u32(message, number);
    }
    return channel_send(helper->socket, MESSAGE_SPLIT_FILES, message, -1);
}

static void receive_chunk(struct dwarf_helpers *helpers, struct helper *helper, GByteArray *message,
                          struct result_pool *pool)
{
    const enum message_kind kind = channel_receive(helper->socket, message, NULL);
    if (kind == MESSAGE_FIND_SPLIT && send_split_files(helpers->finder, helper, message))
        return;
    if (kind != MESSAGE_ANSWERS) {
        give_up(helpers, helper);
        return;
    }
    const struct elf_file *file = helper->next->file;
    struct cursor cursor = cursor_over(message->data, message->len);
    for (; helper->asked; helper->asked--, helper->next++)
        query_types[helper->next->kind].read(&cursor, pool, helper->next->result);
    const char *problem = message_take_text(&cursor);
    if (problem)
        g_hash_table_insert(helpers->problems, UNCONST(file), g_strdup(problem));
    const char *warning = message_take_text(&cursor);
    if (warning)
        g_hash_table_insert(helpers->warnings, UNCONST(file), g_strdup(warning));
}

// A compressed file or a module takes longer to open than a few queries take to answer. So one
// helper gets all queries about it, until there are many at once.
static void find_homes(struct dwarf_helpers *helpers, const GArray *queries)
{
    g_autoptr(GHashTable) counts = g_hash_table_new(NULL, NULL);
    for (guint i = 0; i < queries->len; i++) {
        struct elf_file *file = UNCONST(g_array_index(queries, struct dwarf_query, i).file);
        const guint count = GPOINTER_TO_UINT(g_hash_table_lookup(counts, file)) + 1;
        g_hash_table_insert(counts, file, GUINT_TO_POINTER(count));
        if (count > FEW_QUERIES) {
            g_hash_table_insert(helpers->homes, file, NULL);
        } else if (!g_hash_table_contains(helpers->homes, file)) {
            struct helper *home = elf_file_section_is_copied(file, ".debug_info")
                                      ? &helpers->list[++helpers->homes_given % HELPERS]
                                      : NULL;
            g_hash_table_insert(helpers->homes, file, home);
        }
    }
}

static unsigned helper_for(const struct dwarf_helpers *helpers, const struct dwarf_query *query)
{
    if (query_types[query->kind].one_helper)
        return 0;
    const struct helper *home = g_hash_table_lookup(helpers->homes, query->file);
    if (home)
        return (unsigned)(home - helpers->list);
    return helpers->in_use == 1 ? 0 : (unsigned)(query->address >> STRIPE_BITS) % HELPERS;
}

static int compare_queries(const void *left, const void *right)
{
    const struct dwarf_query *a = left, *b = right;
    if (a->helper != b->helper)
        return ORDER(a->helper, b->helper);
    if (a->file != b->file)
        return (uintptr_t)a->file < (uintptr_t)b->file ? -1 : 1;
    return ORDER((uintptr_t)a->code, (uintptr_t)b->code) ?: ORDER(a->address, b->address);
}

static bool can_take(const struct helper *idle, const struct dwarf_query *query)
{
    return query->code && g_hash_table_contains(idle->opened, query->file);
}

// If one helper has all the queries, and they are of several files, the other takes those about
// types in the first or the last file, provided that it has that file open.
static void share_queries(struct helper *busy, struct helper *idle)
{
    const struct dwarf_query *first = busy->next, *end = busy->end;
    if (idle->next != idle->end || first == end || first->file == end[-1].file)
        return;
    while (busy->end[-1].file == end[-1].file && can_take(idle, &busy->end[-1]))
        busy->end--;
    while (busy->end == end && busy->next->file == first->file && can_take(idle, busy->next))
        busy->next++;
    idle->next = busy->end == end ? first : busy->end;
    idle->end = busy->end == end ? busy->next : end;
}

void dwarf_helpers_ask(struct dwarf_helpers *helpers, GArray *queries, struct result_pool *pool)
{
    if (!queries->len)
        return;
    if (queries->len > FEW_QUERIES)
        helpers->in_use = HELPERS;
    find_homes(helpers, queries);
    for (guint i = 0; i < queries->len; i++) {
        struct dwarf_query *query = &g_array_index(queries, struct dwarf_query, i);
        query->helper = helper_for(helpers, query);
    }
    g_array_sort(queries, compare_queries);
    const struct dwarf_query *next = (const void *)queries->data, *end = next + queries->len;
    for (unsigned i = 0; i < HELPERS; i++) {
        helpers->list[i].next = next;
        while (next < end && next->helper == i)
            next++;
        helpers->list[i].end = next;
    }
    for (unsigned i = 0; i < HELPERS; i++)
        share_queries(&helpers->list[i], &helpers->list[(i + 1) % HELPERS]);
    g_autoptr(GByteArray) message = g_byte_array_new();
    for (bool busy = true; busy;) {
        struct pollfd polls[HELPERS];
        busy = false;
        for (unsigned i = 0; i < HELPERS; i++) {
            struct helper *helper = &helpers->list[i];
            send_chunk(helpers, helper, message);
            polls[i] = (struct pollfd){helper->asked ? helper->socket : -1, POLLIN, 0};
            busy |= helper->asked > 0;
        }
        poll(polls, HELPERS, busy ? -1 : 0);
        for (unsigned i = 0; i < HELPERS; i++) {
            if (polls[i].revents)
                receive_chunk(helpers, &helpers->list[i], message, pool);
        }
    }
}

const char *dwarf_helpers_warning(const struct dwarf_helpers *helpers, const struct elf_file *file)
{
    return g_hash_table_lookup(helpers->warnings, file);
}

const char *dwarf_helpers_problem(const struct dwarf_helpers *helpers, const struct elf_file *file)
{
    return g_hash_table_lookup(helpers->problems, file);
}
