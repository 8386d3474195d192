#include "symbolize/dwarf/helper_process.h"

#include "base/files.h"
#include "symbolize/dwarf/queries.h"

#include <errno.h>
#include <fcntl.h>
#include <grp.h>
#include <linux/capability.h>
#include <signal.h>
#include <spawn.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

#define HELPER_NAME "memlens-dwarf" // Its argv[0].
#define CHANNEL STDIN_FILENO
#define CHUNK_SECONDS_MAX 120
#define NOBODY 65534
#define MESSAGE_SIZE_MAX (256 << 20)

// Its memory is freed when the process exits.
struct helper_state {
    GPtrArray *files;    // Of struct elf_file, by number.
    GHashTable *sources; // Of struct query_source, by debug file.
};

static struct elf_file *file_numbered(const struct helper_state *state, uint32_t number)
{
    return number < state->files->len ? state->files->pdata[number] : NULL;
}

// Waits for a message of one kind, and takes the files that come before it. Exits if none comes.
static void receive(const struct helper_state *state, enum message_kind wanted, GByteArray *message)
{
    alarm(0);
    int fd;
    for (enum message_kind kind; (kind = channel_receive(CHANNEL, message, &fd)) != wanted;) {
        if (kind == MESSAGE_STORE) {
            file_numbered(state, state->files->len - 1)->store = fd;
            continue;
        }
        if (kind != MESSAGE_FILE)
            _exit(EXIT_SUCCESS);
        struct cursor cursor = cursor_over(message->data, message->len);
        alarm(CHUNK_SECONDS_MAX);
        struct elf_file *file = elf_file_from_fd(message_take_text(&cursor), fd, NULL);
        alarm(0);
        if (!file)
            _exit(EXIT_FAILURE);
        close(fd);
        g_ptr_array_add(state->files, file);
    }
    alarm(CHUNK_SECONDS_MAX);
}

static GPtrArray *ask_for_split_files(void *context, const char *name, const char *directory)
{
    g_autoptr(GByteArray) message = g_byte_array_new();
    message_add_text(message, name);
    message_add_text(message, directory);
    channel_send(CHANNEL, MESSAGE_FIND_SPLIT, message, -1);
    receive(context, MESSAGE_SPLIT_FILES, message);
    GPtrArray *files = g_ptr_array_new();
    for (struct cursor cursor = cursor_over(message->data, message->len); cursor_left(&cursor);)
        g_ptr_array_add(files, file_numbered(context, cursor_u32(&cursor)));
    return files;
}

static void answer_queries(struct helper_state *state, struct cursor request, GByteArray *answer)
{
    struct query_files numbers;
    cursor_copy(&request, &numbers, sizeof numbers);
    struct elf_file *file = file_numbered(state, numbers.debug);
    struct query_source *source = g_hash_table_lookup(state->sources, file);
    if (!source) {
        g_hash_table_insert(state->sources, file, source = g_new(struct query_source, 1));
        source->info =
            debug_info_create(file, (struct related_files){file_numbered(state, numbers.shared),
                                                           ask_for_split_files, state});
        source->typed = typed_code_create(source->info);
    }
    source->code = file_numbered(state, numbers.code);
    if (!cursor_left(&request))
        debug_info_warm_up(source->info);
    for (struct dwarf_query query; cursor_left(&request);) {
        cursor_copy(&request, &query, sizeof query);
        query_types[query.kind].answer(source, &query, answer);
    }
    const struct symbol_status status = debug_info_status(source->info);
    message_add_text(answer, status.lines);
    message_add_text(answer, status.warning);
}

// Root cannot become nobody in a user namespace that lacks that user, or without CAP_SETUID. It
// then still loses its capabilities.
static bool drop_privilege(void)
{
    if (geteuid() == 0) {
        setgroups(0, NULL);
        G_GNUC_UNUSED const bool is_nobody =
            setresgid(NOBODY, NOBODY, NOBODY) == 0 && setresuid(NOBODY, NOBODY, NOBODY) == 0;
    }
    struct __user_cap_header_struct header = {_LINUX_CAPABILITY_VERSION_3};
    struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = {0};
    return syscall(SYS_capset, &header, none) == 0 && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0;
}

// This runs before main(), so that any program that is linked with this file can be its own helper.
// The test programs have a main() of their own.
__attribute__((constructor)) static void serve_if_helper(void)
{
    if (!g_str_equal(program_invocation_name, HELPER_NAME))
        return;
    closefrom(STDERR_FILENO + 1);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    signal(SIGALRM, SIG_DFL);
    signal(SIGXFSZ, SIG_IGN); // Under `ulimit -f`, it does without a file's `store`.
    if (!drop_privilege())
        _exit(EXIT_FAILURE);
    prctl(PR_SET_NAME, HELPER_NAME);
    struct helper_state state = {g_ptr_array_new(), g_hash_table_new(NULL, NULL)};
    g_ptr_array_add(state.files, NULL);
    GByteArray *request = g_byte_array_new(), *answer = g_byte_array_new();
    do {
        receive(&state, MESSAGE_QUERIES, request);
        answer_queries(&state, cursor_over(request->data, request->len),
                       g_byte_array_set_size(answer, 0));
        alarm(0);
    } while (channel_send(CHANNEL, MESSAGE_ANSWERS, answer, -1));
    _exit(EXIT_SUCCESS);
}

// A session of its own keeps it away from the terminal, and the terminal's signals away from it.
static pid_t spawn(const char *program, int channel)
{
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, channel, CHANNEL);
    posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, "/dev/null", O_WRONLY, 0);
    posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
    sigset_t none;
    sigemptyset(&none);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID | POSIX_SPAWN_SETSIGMASK);
    char name[] = HELPER_NAME;
    pid_t pid;
    if (posix_spawn(&pid, program, &actions, &attributes, (char *[]){name, NULL}, environ) != 0)
        pid = 0;
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    return pid;
}

pid_t helper_process_start(int *socket)
{
    int ends[2];
    *socket = -1;
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
        return 0;
    // Under Valgrind, /proc/self/exe is this program only if it is opened, not if it is executed.
    const int program = open("/proc/self/exe", O_PATH | O_CLOEXEC);
    g_autofree char *path = file_path_of(program);
    const pid_t pid = program >= 0 ? spawn(path, ends[1]) : 0;
    if (program >= 0)
        close(program);
    close(ends[1]);
    if (pid)
        *socket = ends[0];
    else
        close(ends[0]);
    return pid;
}

struct message_header {
    uint32_t kind, size;
};

union descriptor_buffer {
    struct cmsghdr header;
    char bytes[CMSG_SPACE(sizeof(int))];
};

bool channel_send(int socket, enum message_kind kind, const GByteArray *message, int fd)
{
    struct message_header header = {kind, message->len};
    struct iovec part = {&header, sizeof header};
    struct msghdr envelope = {.msg_iov = &part, .msg_iovlen = 1};
    union descriptor_buffer control = {.bytes = {0}};
    if (fd >= 0) {
        control.header = (struct cmsghdr){
            .cmsg_len = CMSG_LEN(sizeof fd), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
        memcpy(control.bytes + CMSG_LEN(0), &fd, sizeof fd);
        envelope.msg_control = &control;
        envelope.msg_controllen = sizeof control;
    }
    bool done = TEMP_FAILURE_RETRY(sendmsg(socket, &envelope, MSG_NOSIGNAL)) == sizeof header;
    for (size_t sent = 0; done && sent < header.size;) {
        const ssize_t count = TEMP_FAILURE_RETRY(
            send(socket, message->data + sent, header.size - sent, MSG_NOSIGNAL));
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

enum message_kind channel_receive(int socket, GByteArray *message, int *fd)
{
    struct message_header header = {0};
    struct iovec part = {&header, sizeof header};
    union descriptor_buffer control = {.bytes = {0}};
    struct msghdr envelope = {.msg_iov = &part,
                              .msg_iovlen = 1,
                              .msg_control = fd ? &control : NULL,
                              .msg_controllen = fd ? sizeof control : 0};
    const bool done =
        TEMP_FAILURE_RETRY(recvmsg(socket, &envelope, MSG_WAITALL)) == sizeof header &&
        header.kind <= MESSAGE_FIND_SPLIT && header.size <= MESSAGE_SIZE_MAX &&
        receive_all(socket, g_byte_array_set_size(message, header.size)->data, header.size);
    if (fd && control.header.cmsg_len == CMSG_LEN(sizeof *fd))
        memcpy(fd, control.bytes + CMSG_LEN(0), sizeof *fd);
    else if (fd)
        *fd = -1;
    return done ? (enum message_kind)header.kind : MESSAGE_NONE;
}
