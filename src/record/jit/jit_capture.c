#include "record/jit/jit_capture.h"

#include "base/files.h"
#include "base/invoker.h"
#include "base/order.h"
#include "base/quantity.h"
#include "base/text.h"
#include "process/jit_history.h"
#include "record/jit/jit_map_reader.h"
#include "record/system/proc_maps.h"
#include "symbolize/symbol_text.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#define HELD_MAX 4096
#define HELD_BY_PROCESS 3 // Its /tmp, its perf map and its jitdump.
#define SAVED_SIZE_MAX (512 << 20)
#define SWEEP_PAUSE_NS (NS_PER_SECOND / 10)
#define COPIES_SIZE_MAX (256 << 20)
#define FIRST_LOOK_NS (NS_PER_SECOND / 10) // How long a new process may have run unseen.

// A file grew to `size` bytes between two times.
struct growth {
    uint64_t size;
    uint64_t from, to;
};

struct followed_file {
    int fd; // Or -1. It is held, since a runtime or its container may remove the file at exit.
    ino_t inode;
    GArray *growth;   // Of struct growth.
    bool refused;     // There is a file, but it is not trusted.
    bool passed_over; // There is a file, but we had no descriptor for it.
};

struct jit {
    uint32_t pid, own_pid; // The second is the one in its own namespace.
    uid_t owner;
    int directory; // Its own /tmp, or -1 for ours.
    struct followed_file map, dump;
    GBytes *saved_dump; // The jitdump, if its descriptor was given up.
    struct jit_map_reader *reader;
    GArray *sampled; // Of uint64_t: addresses, since the last look.
    uint64_t polled;
    bool ended;
};

struct jit_capture {
    GHashTable *jits;        // By pid.
    unsigned held, held_max; // Descriptors.
    uint64_t next_sweep;   // After a poll that freed no descriptors: when it is worth trying again.
    size_t room;           // For copies of code.
    size_t room_for_files; // For the files whose descriptors were given up.
    uid_t usual_owner;     // Is assumed for a process that ended before we saw it.
};

static void jit_destroy(void *pointer)
{
    struct jit *jit = pointer;
    const int descriptors[] = {jit->directory, jit->map.fd, jit->dump.fd};
    for (size_t i = 0; i < G_N_ELEMENTS(descriptors); i++) {
        if (descriptors[i] >= 0)
            close(descriptors[i]);
    }
    g_array_unref(jit->map.growth);
    g_array_unref(jit->dump.growth);
    g_bytes_unref(jit->saved_dump);
    jit_map_reader_destroy(jit->reader);
    g_array_unref(jit->sampled);
    g_free(jit);
}

struct jit_capture *jit_capture_create(void)
{
    struct rlimit files = {0};
    getrlimit(RLIMIT_NOFILE, &files);
    struct invoker invoker;
    struct jit_capture *capture = g_new(struct jit_capture, 1);
    *capture =
        (struct jit_capture){g_hash_table_new_full(NULL, NULL, NULL, jit_destroy),
                             .held_max = (unsigned)MIN(HELD_MAX, files.rlim_cur / 2),
                             .room = COPIES_SIZE_MAX, .room_for_files = SAVED_SIZE_MAX,
                             .usual_owner = invoker_under_sudo(&invoker) ? invoker.uid : geteuid()};
    return capture;
}

void jit_capture_destroy(struct jit_capture *capture)
{
    g_hash_table_unref(capture->jits);
    g_free(capture);
}

static void release(struct jit_capture *capture, int *fd)
{
    if (*fd >= 0) {
        close(*fd);
        capture->held--;
    }
    *fd = -1;
}

// Follows the file at `path` from now on, if it is trusted and has that inode. 0 matches any.
static bool follow(struct jit_capture *capture, const struct jit *jit, struct followed_file *file,
                   const char *path, int flags, uint64_t inode)
{
    const int fd = file_open_regular(path, flags);
    struct stat status;
    const bool found = fd >= 0 && fstat(fd, &status) == 0 && (!inode || status.st_ino == inode);
    const bool trusted =
        found && status.st_nlink <= 1 && (!status.st_uid || status.st_uid == jit->owner);
    file->refused |= (found && !trusted) || (fd < 0 && errno == EINVAL);
    const bool has_room = file->fd >= 0 || capture->held < capture->held_max;
    file->passed_over |= (trusted && !has_room) || (fd < 0 && errno == EMFILE);
    if (!trusted || !has_room) {
        if (fd >= 0)
            close(fd);
        return false;
    }
    release(capture, &file->fd);
    capture->held++;
    if (file->inode != status.st_ino)
        g_array_set_size(file->growth, 0);
    *file = (struct followed_file){fd, status.st_ino, file->growth};
    return true;
}

static void follow_map(struct jit_capture *capture, struct jit *jit)
{
    if (jit->directory < 0 && jit->own_pid != jit->pid) // Our /tmp is not that of a container.
        return;
    g_autofree char *directory = jit->directory >= 0 ? file_path_of(jit->directory) : NULL;
    g_autofree char *path =
        g_strdup_printf("%s/" ATTACHMENT_JIT_MAP, directory ?: "/tmp", jit->own_pid);
    struct stat status;
    if (lstat(path, &status) == 0 && (jit->map.fd < 0 || status.st_ino != jit->map.inode))
        follow(capture, jit, &jit->map, path, O_NOFOLLOW, 0);
}

// The inode shows that a path still leads to the file that the process mapped.
static void follow_dump(struct jit_capture *capture, struct jit *jit, const struct sideband *map)
{
    g_autoptr(GPtrArray) paths =
        proc_maps_paths(map, (map->inode ? MAPPED_BY_ADDRESS : 0) | MAPPED_IN_OUR_ROOT);
    for (guint i = 0; i < paths->len; i++) {
        const int flags = g_str_has_suffix(paths->pdata[i], map->name) ? O_NOFOLLOW : 0;
        if (follow(capture, jit, &jit->dump, paths->pdata[i], flags, map->inode))
            return;
    }
}

// The time of the file's last change tells more closely than `now` when it grew.
static void note_growth(struct followed_file *file, uint64_t polled, uint64_t now)
{
    struct stat status;
    if (file->fd < 0 || fstat(file->fd, &status) < 0)
        return;
    GArray *all = file->growth;
    const uint64_t size = (uint64_t)status.st_size,
                   known = all->len ? g_array_index(all, struct growth, all->len - 1).size : 0;
    if (size < known) // It is being written anew.
        g_array_set_size(all, 0);
    const double age = (double)g_get_real_time() * 1e3 - (double)time_in_ns(status.st_mtim);
    const struct growth growth = {size, polled,
                                  now - (uint64_t)CLAMP(age, 0, (double)(now - polled))};
    if (size != known)
        g_array_append_val(all, growth);
}

static void look(struct jit_capture *capture, struct jit *jit)
{
    follow_map(capture, jit);
    const uint64_t now = now_in_ns();
    note_growth(&jit->map, jit->polled, now);
    note_growth(&jit->dump, jit->polled, now);
    jit->polled = now;
}

static void hold_directory(struct jit_capture *capture, struct jit *jit)
{
    g_autofree char *path = g_strdup_printf("/proc/%u/root/tmp", jit->pid);
    if (capture->held < capture->held_max)
        jit->directory = open(path, O_PATH | O_DIRECTORY | O_NOFOLLOW | O_CLOEXEC);
    capture->held += jit->directory >= 0;
    jit->map.passed_over |= jit->own_pid != jit->pid && capture->held >= capture->held_max;
}

// A process's id in its own pid namespace is the last on one line of its `status` file.
static uint32_t own_pid_in(const char *status)
{
    const char *line = strstr(status, "\nNSpid:");
    if (!line)
        return 0;
    const char *digits = strchrnul(line + 1, '\n');
    while (g_ascii_isdigit(digits[-1]))
        digits--;
    return (uint32_t)g_ascii_strtoull(digits, NULL, 10);
}

static struct jit *jit_of(struct jit_capture *capture, uint32_t pid)
{
    struct jit *jit = g_hash_table_lookup(capture->jits, GUINT_TO_POINTER(pid));
    if (jit)
        return jit;
    g_autofree char *status_path = g_strdup_printf("/proc/%u/status", pid);
    g_autoptr(GBytes) bytes = file_read_regular(status_path, 0, 1 << 20);
    const char *status = bytes ? g_bytes_get_data(bytes, NULL) : "";
    const char *uids = strstr(status, "\nUid:");
    jit = g_new(struct jit, 1);
    *jit = (struct jit){
        .pid = pid,
        .own_pid = own_pid_in(status) ?: pid,
        .owner = uids ? (uid_t)g_ascii_strtoull(uids + strlen("\nUid:"), NULL, 10)
                      : capture->usual_owner,
        .directory = -1,
        .map = {-1, .growth = g_array_new(false, false, sizeof(struct growth))},
        .dump = {-1, .growth = g_array_new(false, false, sizeof(struct growth))},
        .reader = jit_map_reader_create(),
        .sampled = g_array_new(false, false, sizeof(uint64_t)),
        .polled = now_in_ns() - FIRST_LOOK_NS,
    };
    hold_directory(capture, jit);
    g_hash_table_insert(capture->jits, GUINT_TO_POINTER(pid), jit);
    look(capture, jit);
    return jit;
}

// Takes what was written between two looks to have come at an even pace.
static uint64_t time_of_position(const void *growth, uint64_t position)
{
    const GArray *all = growth;
    const struct growth *steps = (const void *)all->data;
    const size_t before = count_up_to(steps, sizeof *steps, all->len, position - 1);
    if (before == all->len)
        return now_in_ns();
    const struct growth *step = &steps[before];
    const uint64_t start = before ? step[-1].size : 0;
    return step->from + (uint64_t)((double)(step->to - step->from) * (double)(position - start) /
                                   (double)(step->size - start));
}

void jit_capture_see_sample(struct jit_capture *capture, uint32_t pid, uint64_t address)
{
    struct jit *jit = g_hash_table_lookup(capture->jits, GUINT_TO_POINTER(pid));
    if (jit && jit->map.fd >= 0 && !jit->ended)
        g_array_append_val(jit->sampled, address);
}

static void copy_sampled_code(struct jit_capture *capture, struct jit *jit)
{
    if (jit->sampled->len && !jit->ended &&
        jit_map_reader_read(jit->reader, jit->map.fd, false, time_of_position, jit->map.growth)) {
        for (guint i = 0; i < jit->sampled->len; i++)
            jit_map_reader_copy(jit->reader, jit->pid, g_array_index(jit->sampled, uint64_t, i),
                                &capture->room);
    }
    g_array_set_size(jit->sampled, 0);
}

static void poll_process(struct jit_capture *capture, struct jit *jit)
{
    if (jit->ended)
        return;
    jit->ended = kill((pid_t)jit->pid, 0) < 0 && errno == ESRCH;
    look(capture, jit);
    copy_sampled_code(capture, jit);
    if (jit->ended)
        release(capture, &jit->directory);
}

// Whether the file is open, and may be kept in memory. If so, its size is taken from the budget.
static bool reserve_memory(struct jit_capture *capture, const struct followed_file *file)
{
    struct stat status;
    if (file->fd < 0 || fstat(file->fd, &status) < 0 ||
        (uint64_t)status.st_size > capture->room_for_files)
        return false;
    capture->room_for_files -= (size_t)status.st_size;
    return true;
}

// Reads the files of a process that has ended into memory, and closes them.
static void save_files(struct jit_capture *capture, struct jit *jit)
{
    if (reserve_memory(capture, &jit->map) &&
        jit_map_reader_read(jit->reader, jit->map.fd, true, time_of_position, jit->map.growth))
        release(capture, &jit->map.fd);
    if (!reserve_memory(capture, &jit->dump))
        return;
    g_autofree char *path = file_path_of(jit->dump.fd);
    g_bytes_unref(jit->saved_dump);
    jit->saved_dump = file_read_regular(path, 0, SYMBOL_TEXT_SIZE_MAX);
    if (jit->saved_dump)
        release(capture, &jit->dump.fd);
}

static bool lacks_descriptors(const struct jit_capture *capture)
{
    return capture->held + HELD_BY_PROCESS > capture->held_max;
}

void jit_capture_poll(struct jit_capture *capture)
{
    const bool saves = lacks_descriptors(capture);
    GHashTableIter each;
    void *value;
    for (g_hash_table_iter_init(&each, capture->jits);
         g_hash_table_iter_next(&each, NULL, &value);) {
        struct jit *jit = value;
        poll_process(capture, jit);
        if (saves && jit->ended)
            save_files(capture, jit);
    }
    capture->next_sweep = saves && lacks_descriptors(capture) ? now_in_ns() + SWEEP_PAUSE_NS : 0;
}

void jit_capture_see(struct jit_capture *capture, const struct sideband *map)
{
    if (lacks_descriptors(capture) && now_in_ns() >= capture->next_sweep)
        jit_capture_poll(capture);
    struct jit *jit = jit_of(capture, map->pid);
    if (jit->ended) // The record came late, or the pid is in use again.
        hold_directory(capture, jit);
    jit->ended = false;
    if (jitdump_has_name(map->name))
        follow_dump(capture, jit, map);
}

// `failure` is an errno, or 0.
static void explain(const struct jit *jit, const struct followed_file *file, const char *kind,
                    int failure, GPtrArray *notes)
{
    if (file->fd >= 0 && failure)
        sentences_add(notes, "The %s of process %u cannot be read: %s.", kind, jit->pid,
                      g_strerror(failure));
    else if (file->fd < 0 && file->passed_over)
        sentences_add(notes,
                      "The %s of process %u was not used, because memlens had too many files "
                      "open. Its code has no names.",
                      kind, jit->pid);
    else if (file->fd < 0 && file->refused)
        sentences_add(notes,
                      "The %s of process %u was not used: it must be a plain file of that "
                      "process's owner or of root, and no link.",
                      kind, jit->pid);
}

static struct jit_codes *read_dump(const struct jit *jit, GPtrArray *notes)
{
    g_autofree char *path = file_path_of(jit->dump.fd);
    g_autoptr(GBytes) content = jit->dump.fd < 0 && jit->saved_dump
                                    ? g_bytes_ref(jit->saved_dump)
                                    : file_read_regular(path, 0, SYMBOL_TEXT_SIZE_MAX);
    explain(jit, &jit->dump, "jitdump", content ? 0 : errno, notes);
    struct jit_codes *codes = content ? jitdump_parse(content) : jit_codes_create();
    if (codes->damaged)
        sentences_add(notes, "The jitdump of process %u is damaged, so some code may have no name.",
                      jit->pid);
    for (guint i = 0; !codes->timed && i < codes->list->len; i++) {
        struct jit_code *code = &g_array_index(codes->list, struct jit_code, i);
        code->time = time_of_position(jit->dump.growth, code->position);
    }
    return codes;
}

// A runtime may write both, and hold back the end of its jitdump in a buffer.
static void add_missing(GArray *dumped, const GArray *mapped)
{
    g_autoptr(GHashTable) known = g_hash_table_new_full(g_int64_hash, g_int64_equal, g_free, NULL);
    for (guint i = 0; i < dumped->len; i++) {
        const struct jit_code *code = &g_array_index(dumped, struct jit_code, i);
        g_hash_table_add(known, g_memdup2(&code->address, sizeof code->address));
    }
    for (guint i = 0; i < mapped->len; i++) {
        const struct jit_code *code = &g_array_index(mapped, struct jit_code, i);
        if (!g_hash_table_contains(known, &code->address))
            g_array_append_vals(dumped, code, 1);
    }
}

void jit_capture_keep(struct jit_capture *capture, uint32_t pid, const GArray *addresses,
                      struct writer *writer, GPtrArray *notes)
{
    struct jit *jit = jit_of(capture, pid);
    if (!jit->ended)
        look(capture, jit);
    g_autoptr(jit_codes_t) dumped = read_dump(jit, notes);
    const bool done =
        jit_map_reader_read(jit->reader, jit->map.fd, true, time_of_position, jit->map.growth);
    explain(jit, &jit->map, "perf map", done ? 0 : errno, notes);
    add_missing(dumped->list, jit_map_reader_codes(jit->reader));
    if (dumped->list->len) {
        g_autoptr(jit_history_t) history = jit_history_create(dumped->list);
        g_autoptr(GArray) excerpt = jit_history_excerpt(history, addresses);
        g_autoptr(GBytes) content = jitdump_write(excerpt);
        g_autofree char *name = g_strdup_printf(ATTACHMENT_JITDUMP, pid);
        writer_add_attachment(writer, name, content);
    }
    release(capture, &jit->directory);
    release(capture, &jit->map.fd);
    release(capture, &jit->dump.fd);
    g_hash_table_remove(capture->jits, GUINT_TO_POINTER(pid));
}
