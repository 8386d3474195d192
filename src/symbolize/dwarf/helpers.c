#include "symbolize/dwarf/helpers.h"

#include "base/order.h"
#include "perfdata/bytes.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

// Each holds its own index of a file's units, so more would cost more memory than they save time.
#define HELPERS 2
// Neighbouring addresses go to one helper, which then parses their unit once.
#define STRIPE_BITS 17
#define FEW_QUERIES 64
#define CHUNK_MAX 256
#define CHUNK_SECONDS_MAX 120
#define MESSAGE_SIZE_MAX (256 << 20)

struct helper {
    pid_t pid; // 0 while there is none.
    int socket;
    const struct dwarf_query *next, *end;
    bool warming;       // Its reply to a warm-up request has not been read yet.
    size_t asked;       // How many from `next` on it is working on.
    GHashTable *opened; // The set of files that it has been asked about.
};

struct dwarf_helpers {
    struct finder *finder;
    struct helper list[HELPERS];
    unsigned in_use;
    GHashTable *problems, *doubts; // By file.
    GHashTable *homes;             // By file: the one helper that reads it, or NULL if all may.
    unsigned homes_given;
    // Sets of files. A crash over the types in one, which is the second set, spares its lines.
    GHashTable *crashed[2];
};

static bool send_message(int socket, const GByteArray *message)
{
    const uint32_t size = message->len;
    bool done = send(socket, &size, sizeof size, MSG_NOSIGNAL) == sizeof size;
    for (size_t sent = 0; done && sent < size;) {
        const ssize_t count =
            TEMP_FAILURE_RETRY(send(socket, message->data + sent, size - sent, MSG_NOSIGNAL));
        done = count > 0;
        sent += (size_t)count;
    }
    return done;
}

// A process that is stopped and continued gets less than all that it waits for.
static bool receive_all(int socket, void *bytes, size_t size)
{
    ssize_t count = 1;
    for (size_t done = 0; count > 0 && done < size; done += (size_t)count)
        count = TEMP_FAILURE_RETRY(recv(socket, (char *)bytes + done, size - done, MSG_WAITALL));
    return count > 0;
}

static bool receive_message(int socket, GByteArray *message)
{
    uint32_t size = 0;
    return receive_all(socket, &size, sizeof size) && size <= MESSAGE_SIZE_MAX &&
           receive_all(socket, g_byte_array_set_size(message, size)->data, size);
}

static struct elf_file *take_file(struct finder *finder, struct cursor *request)
{
    struct search search = {0};
    const char *path = message_take_text(request);
    cursor_copy(request, &search.id, sizeof search.id);
    const char *program = message_take_text(request);
    finder_try(finder, &search, "%s", path);
    if (!search.file)
        _exit(EXIT_FAILURE);
    finder_set_program(finder, search.file, program);
    return search.file;
}

// A request is the path, build id and program of the debug file and of the code's file, and then
// queries. The reply is their answers, then any problem, then any doubt.
static void answer_request(struct finder *finder, GHashTable *sources, struct cursor request,
                           GByteArray *answer)
{
    struct elf_file *file = take_file(finder, &request);
    struct query_source *source = g_hash_table_lookup(sources, file);
    if (!source) {
        g_hash_table_insert(sources, file, source = g_new(struct query_source, 1));
        source->info = debug_info_create(file, finder);
        source->typed = typed_code_create(source->info);
    }
    source->code = take_file(finder, &request);
    if (!cursor_left(&request))
        debug_info_warm_up(source->info);
    for (struct dwarf_query query; cursor_left(&request);) {
        cursor_copy(&request, &query, sizeof query);
        query_types[query.kind].answer(source, &query, answer);
    }
    message_add_text(answer, debug_info_problem(source->info));
    message_add_text(answer, debug_info_doubt(source->info));
}

// The helper's main loop. Its memory is freed when it exits.
G_GNUC_NORETURN static void serve(struct finder *finder, int socket)
{
    dup2(socket, STDIN_FILENO);
    dup2(open("/dev/null", O_WRONLY), STDOUT_FILENO);
    dup2(STDOUT_FILENO, STDERR_FILENO);
    closefrom(STDERR_FILENO + 1);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    GHashTable *sources = g_hash_table_new(NULL, NULL);
    GByteArray *request = g_byte_array_new(), *answer = g_byte_array_new();
    do {
        alarm(0);
        if (!receive_message(STDIN_FILENO, request))
            break;
        alarm(CHUNK_SECONDS_MAX);
        answer_request(finder, sources, cursor_over(request->data, request->len),
                       g_byte_array_set_size(answer, 0));
    } while (send_message(STDIN_FILENO, answer));
    _exit(EXIT_SUCCESS);
}

static void start_helper(struct finder *finder, struct helper *helper)
{
    if (helper->pid)
        return;
    int ends[2] = {-1, -1};
    const pid_t pid = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) == 0 ? fork() : -1;
    if (pid == 0)
        serve(finder, ends[1]);
    close(ends[1]);
    if (pid < 0)
        close(ends[0]);
    helper->pid = MAX(pid, 0);
    helper->socket = pid > 0 ? ends[0] : -1;
}

static void stop_helper(struct helper *helper)
{
    if (helper->pid) {
        kill(helper->pid, SIGKILL);
        close(helper->socket);
        waitpid(helper->pid, NULL, 0);
    }
    helper->pid = 0;
}

struct dwarf_helpers *dwarf_helpers_create(struct finder *finder)
{
    struct dwarf_helpers *helpers = g_new(struct dwarf_helpers, 1);
    *helpers = (struct dwarf_helpers){
        .finder = finder,
        .in_use = HELPERS,
        .homes = g_hash_table_new(NULL, NULL),
        .doubts = g_hash_table_new_full(NULL, NULL, NULL, g_free),
        .problems = g_hash_table_new_full(NULL, NULL, NULL, g_free),
        .crashed = {g_hash_table_new(NULL, NULL), g_hash_table_new(NULL, NULL)}};
    for (unsigned i = 0; i < HELPERS; i++)
        helpers->list[i].opened = g_hash_table_new(NULL, NULL);
    return helpers;
}

void dwarf_helpers_start(struct dwarf_helpers *helpers)
{
    for (unsigned i = 0; i < HELPERS; i++)
        start_helper(helpers->finder, &helpers->list[i]);
}

void dwarf_helpers_destroy(struct dwarf_helpers *helpers)
{
    for (unsigned i = 0; i < HELPERS; i++) {
        stop_helper(&helpers->list[i]);
        g_hash_table_unref(helpers->list[i].opened);
    }
    g_hash_table_unref(helpers->homes);
    g_hash_table_unref(helpers->problems);
    g_hash_table_unref(helpers->doubts);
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

static void begin_request(const struct finder *finder, GByteArray *message,
                          const struct elf_file *file, const struct elf_file *code)
{
    const struct elf_file *const files[] = {file, code ?: file};
    g_byte_array_set_size(message, 0);
    for (size_t i = 0; i < G_N_ELEMENTS(files); i++) {
        message_add_text(message, files[i]->path);
        bytes_add(message, &files[i]->build_id, sizeof files[i]->build_id);
        message_add_text(message, finder_program(finder, files[i]));
    }
}

void dwarf_helpers_warm_up(struct dwarf_helpers *helpers, const struct elf_file *file, bool for_few)
{
    helpers->in_use = for_few ? 1 : HELPERS;
    g_hash_table_insert(helpers->homes, UNCONST(file), NULL);
    g_autoptr(GByteArray) message = g_byte_array_new();
    begin_request(helpers->finder, message, file, NULL);
    for (struct helper *helper = helpers->list;
         helper < helpers->list + helpers->in_use && !helper->warming; helper++) {
        start_helper(helpers->finder, helper);
        helper->warming = send_message(helper->socket, message);
    }
}

static void send_chunk(struct dwarf_helpers *helpers, struct helper *helper, GByteArray *message)
{
    while (!helper->asked && helper->next < helper->end) {
        const struct elf_file *file = helper->next->file;
        if (g_hash_table_contains(helpers->crashed[helper->next->code != NULL], file)) {
            helper->next++;
            continue;
        }
        if (helper->warming && !receive_message(helper->socket, message))
            stop_helper(helper);
        helper->warming = false;
        g_hash_table_add(helper->opened, UNCONST(file));
        begin_request(helpers->finder, message, file, helper->next->code);
        for (const struct dwarf_query *query = helper->next;
             query < helper->end && query->file == file && query->code == helper->next->code &&
             helper->asked < CHUNK_MAX;
             query++, helper->asked++)
            bytes_add(message, query, sizeof *query);
        start_helper(helpers->finder, helper);
        if (!send_message(helper->socket, message))
            give_up(helpers, helper);
    }
}

static void receive_chunk(struct dwarf_helpers *helpers, struct helper *helper, GByteArray *message,
                          struct result_pool *pool)
{
    if (!receive_message(helper->socket, message)) {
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
    const char *doubt = message_take_text(&cursor);
    if (doubt)
        g_hash_table_insert(helpers->doubts, UNCONST(file), g_strdup(doubt));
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

const char *dwarf_helpers_doubt(const struct dwarf_helpers *helpers, const struct elf_file *file)
{
    return g_hash_table_lookup(helpers->doubts, file);
}

const char *dwarf_helpers_problem(const struct dwarf_helpers *helpers, const struct elf_file *file)
{
    return g_hash_table_lookup(helpers->problems, file);
}
