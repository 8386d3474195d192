#include "symbolize/dwarf/helpers.h"

#include "base/order.h"
#include "perfdata/bytes.h"
#include "symbolize/dwarf/helper_process.h"

#include <poll.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

// Each holds its own index of a file's units, so more would cost more memory than they save time.
#define HELPERS 2
// Neighbouring addresses go to one helper, which then parses their unit once.
#define STRIPE_BITS 17
#define FEW_QUERIES 64
#define CHUNK_MAX 256
#define STORE_SIZE_MIN (4 << 20) // Of .debug_info. Less is unpacked in a few milliseconds.

struct helper {
    pid_t pid; // 0 while there is none.
    int socket;
    const struct dwarf_query *next, *end;
    bool warming;      // Its reply to a warm-up request has not been read yet.
    size_t asked;      // How many from `next` on it is working on.
    GHashTable *files; // The number of each file that this process has been sent.
};

struct debug_file {
    const struct elf_file *shared; // The one that dwz moved its shared parts to, or NULL.
    int store;                     // For the helpers' copies of its struct elf_file.
    // It takes longer to open than a few queries take to answer. So this helper gets them all,
    // until there are many at once. NULL if any helper may read it.
    const struct helper *home;
    unsigned queries; // In the batch that is being divided.
    bool crashed[2];  // While reading lines, and types. A crash on types still leaves the lines.
    char *problem, *warning;
};

struct dwarf_helpers {
    struct finder *finder;
    struct helper list[HELPERS];
    GHashTable *files; // Of struct debug_file, by struct elf_file.
    unsigned homes_given;
};

static void debug_file_destroy(void *pointer)
{
    struct debug_file *debug = pointer;
    if (debug->store >= 0)
        close(debug->store);
    g_free(debug->problem);
    g_free(debug->warning);
    g_free(debug);
}

static struct debug_file *debug_file_of(struct dwarf_helpers *helpers, const struct elf_file *file)
{
    struct debug_file *debug = g_hash_table_lookup(helpers->files, file);
    if (debug)
        return debug;
    debug = g_new(struct debug_file, 1);
    *debug = (struct debug_file){finder_shared_debug(helpers->finder, UNCONST(file)), -1};
    g_hash_table_insert(helpers->files, UNCONST(file), debug);
    if (!elf_file_section_is_copied(file, ".debug_info"))
        return debug;
    if (file->header.e_type != ET_REL &&
        elf_file_section_size(file, ".debug_info") >= STORE_SIZE_MIN)
        debug->store = memfd_create("memlens-sections", MFD_CLOEXEC);
    if (debug->store < 0)
        debug->home = &helpers->list[++helpers->homes_given % HELPERS];
    return debug;
}

static void set_text(char **text, const char *value)
{
    if (value) {
        g_free(*text);
        *text = g_strdup(value);
    }
}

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
static uint32_t file_number(const struct helper *helper, const struct elf_file *file, int store)
{
    const uint32_t known = GPOINTER_TO_UINT(g_hash_table_lookup(helper->files, file));
    const int fd = known || !file ? -1 : elf_file_share(file);
    if (fd < 0)
        return known;
    g_autoptr(GByteArray) message = g_byte_array_new();
    message_add_text(message, file->path);
    const bool sent = channel_send(helper->socket, MESSAGE_FILE, message, fd) &&
                      (store < 0 || channel_send(helper->socket, MESSAGE_STORE,
                                                 g_byte_array_set_size(message, 0), store));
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
        finder, .files = g_hash_table_new_full(NULL, NULL, NULL, debug_file_destroy)};
    for (unsigned i = 0; i < HELPERS; i++)
        helpers->list[i].files = g_hash_table_new(NULL, NULL);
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
        g_hash_table_unref(helpers->list[i].files);
    }
    g_hash_table_unref(helpers->files);
    g_free(helpers);
}

static void give_up(struct dwarf_helpers *helpers, struct helper *helper)
{
    const struct elf_file *file = helper->next->file;
    struct debug_file *debug = debug_file_of(helpers, file);
    debug->crashed[helper->next->code != NULL] = true;
    g_free(debug->problem);
    debug->problem =
        helper->pid
            ? g_strdup_printf("libdwarf crashed or hung on %s, which may be damaged.", file->path)
            : g_strdup("no process could be started to read them.");
    stop_helper(helper);
    helper->asked = 0;
}

// Starts the helper if need be, and sends it the files that it lacks.
static bool begin_request(struct dwarf_helpers *helpers, struct helper *helper, GByteArray *message,
                          const struct elf_file *file, const struct elf_file *code)
{
    start_helper(helper);
    const struct debug_file *debug = debug_file_of(helpers, file);
    struct query_files numbers;
    numbers.debug = file_number(helper, file, debug->store);
    numbers.code = file_number(helper, code ?: file, -1);
    numbers.shared = file_number(helper, debug->shared, -1);
    bytes_add(g_byte_array_set_size(message, 0), &numbers, sizeof numbers);
    return numbers.debug && numbers.code;
}

// Makes each helper that may read a file, and has nothing to do, open it.
static void warm_up(struct dwarf_helpers *helpers, const struct elf_file *file)
{
    const struct helper *home = debug_file_of(helpers, file)->home;
    g_autoptr(GByteArray) message = g_byte_array_new();
    for (struct helper *helper = helpers->list; helper < helpers->list + HELPERS; helper++) {
        if ((!home || helper == home) && !helper->warming && helper->next == helper->end &&
            !g_hash_table_contains(helper->files, file))
            helper->warming = begin_request(helpers, helper, message, file, NULL) &&
                              channel_send(helper->socket, MESSAGE_QUERIES, message, -1);
    }
}

void dwarf_helpers_warm_up(struct dwarf_helpers *helpers, const struct elf_file *file, bool for_few)
{
    struct debug_file *debug = debug_file_of(helpers, file);
    debug->home = for_few && debug->store < 0 ? helpers->list : NULL;
    warm_up(helpers, file);
}

static void send_chunk(struct dwarf_helpers *helpers, struct helper *helper, GByteArray *message)
{
    while (!helper->asked && !helper->warming && helper->next < helper->end) {
        const struct elf_file *file = helper->next->file;
        const struct debug_file *debug = debug_file_of(helpers, file);
        if (debug->crashed[helper->next->code != NULL]) {
            helper->next++;
            continue;
        }
        if (debug->store >= 0 && !g_hash_table_contains(helper->files, file))
            warm_up(helpers, file); // The other helper unpacks a part of it.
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
        const uint32_t number = file_number(helper, files->pdata[i], -1);
        if (number)
            bytes_add_u32(message, number);
    }
    return channel_send(helper->socket, MESSAGE_SPLIT_FILES, message, -1);
}

static void receive_chunk(struct dwarf_helpers *helpers, struct helper *helper, GByteArray *message,
                          struct result_pool *pool)
{
    const enum message_kind kind = channel_receive(helper->socket, message, NULL);
    if (helper->warming) {
        helper->warming = false;
        if (kind != MESSAGE_ANSWERS)
            stop_helper(helper);
        return;
    }
    if (kind == MESSAGE_FIND_SPLIT && send_split_files(helpers->finder, helper, message))
        return;
    if (kind != MESSAGE_ANSWERS) {
        give_up(helpers, helper);
        return;
    }
    struct debug_file *debug = debug_file_of(helpers, helper->next->file);
    struct cursor cursor = cursor_over(message->data, message->len);
    for (; helper->asked; helper->asked--, helper->next++)
        query_types[helper->next->kind].read(&cursor, pool, helper->next->result);
    set_text(&debug->problem, message_take_text(&cursor));
    set_text(&debug->warning, message_take_text(&cursor));
}

static void choose_helpers(struct dwarf_helpers *helpers, struct dwarf_query *first,
                           const struct dwarf_query *end)
{
    for (const struct dwarf_query *query = first; query < end; query++) {
        struct debug_file *debug = debug_file_of(helpers, query->file);
        if (++debug->queries > FEW_QUERIES)
            debug->home = NULL;
    }
    for (struct dwarf_query *query = first; query < end; query++) {
        struct debug_file *debug = debug_file_of(helpers, query->file);
        debug->queries = 0;
        query->helper = query_types[query->kind].one_helper ? 0
                        : debug->home ? (unsigned)(debug->home - helpers->list)
                                      : (unsigned)(query->address >> STRIPE_BITS) % HELPERS;
    }
}

static int compare_queries(const void *left, const void *right)
{
    const struct dwarf_query *a = left, *b = right;
    const int order = ORDER(a->helper, b->helper) ?: ORDER((uintptr_t)a->file, (uintptr_t)b->file);
    return order ?: ORDER((uintptr_t)a->code, (uintptr_t)b->code) ?: ORDER(a->address, b->address);
}

void dwarf_helpers_ask(struct dwarf_helpers *helpers, GArray *queries, struct result_pool *pool,
                       pthread_mutex_t *lock)
{
    if (!queries->len)
        return;
    struct dwarf_query *next = (void *)queries->data, *end = next + queries->len;
    choose_helpers(helpers, next, end);
    g_array_sort(queries, compare_queries);
    for (unsigned i = 0; i < HELPERS; i++) {
        helpers->list[i].next = next;
        while (next < end && next->helper == i)
            next++;
        helpers->list[i].end = next;
    }
    g_autoptr(GByteArray) message = g_byte_array_new();
    for (bool busy = true; busy;) {
        struct pollfd polls[HELPERS];
        busy = false;
        for (unsigned i = 0; i < HELPERS; i++) {
            struct helper *helper = &helpers->list[i];
            send_chunk(helpers, helper, message);
            const bool has_work = helper->next < helper->end;
            polls[i] = (struct pollfd){has_work ? helper->socket : -1, POLLIN, 0};
            busy |= has_work;
        }
        pthread_mutex_unlock(lock);
        poll(polls, HELPERS, busy ? -1 : 0);
        pthread_mutex_lock(lock);
        for (unsigned i = 0; i < HELPERS; i++) {
            if (polls[i].revents)
                receive_chunk(helpers, &helpers->list[i], message, pool);
        }
    }
}

struct symbol_status dwarf_helpers_status(const struct dwarf_helpers *helpers,
                                          const struct elf_file *file)
{
    const struct debug_file *debug = g_hash_table_lookup(helpers->files, file);
    return debug ? (struct symbol_status){.lines = debug->problem, .warning = debug->warning}
                 : (struct symbol_status){0};
}
