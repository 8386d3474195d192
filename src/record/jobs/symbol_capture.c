// Keeps what a report will need to name the samples: the files of a process can be reached only
// while it lives, and kernel symbols only during this boot.
#include "aggregate/references.h"
#include "base/files.h"
#include "base/order.h"
#include "base/quantity.h"
#include "base/text.h"
#include "record/code/moved_text.h"
#include "record/jit/jit_capture.h"
#include "record/jobs/side_job.h"
#include "record/system/proc_maps.h"
#include "session/session.h"
#include "symbolize/common/cache.h"
#include "symbolize/common/elf_file.h"
#include "symbolize/local_files.h"
#include "symbolize/symbol_text.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define HELD_MAX 4096
#define FAILURES_TOLD 3
#define REPLACED "replaced" // It equals no checksum.

struct mapped_file {
    uint64_t start, end;
    struct build_id id;
    const char *path;
};

// Descriptors that stay open to the end, or -1.
struct held_file {
    int binary; // Without one, its path must do.
    int debug;  // For a debug file that only a container has.
};

struct symbol_capture {
    const struct job_context *context;
    GHashTable *files;  // Of struct held_file, by build id.
    GHashTable *inodes; // Of struct build_id.
    struct jit_capture *jits;
    GArray *mappings; // Of struct mapped_file. NULL unless there will be callers.
    unsigned held;    // Descriptors.
    uint64_t began;
};

static void close_held(void *pointer)
{
    g_autofree const struct held_file *held = pointer;
    if (held->binary >= 0)
        close(held->binary);
    if (held->debug >= 0)
        close(held->debug);
}

static void *create(struct job_context *context)
{
    struct symbol_capture *capture = g_new(struct symbol_capture, 1);
    *capture = (struct symbol_capture){
        .context = context,
        .files = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, close_held),
        .inodes = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, g_free),
        .jits = jit_capture_create(),
        .began = now_in_ns(),
        .mappings =
            context->request->allocs ? g_array_new(false, false, sizeof(struct mapped_file)) : NULL,
    };
    return capture;
}

static void destroy(void *self)
{
    struct symbol_capture *capture = self;
    g_hash_table_unref(capture->files);
    g_hash_table_unref(capture->inodes);
    jit_capture_destroy(capture->jits);
    g_clear_pointer(&capture->mappings, g_array_unref);
    g_free(capture);
}

// Opens it if it is the file with that id, and fills in an id that is empty.
static int open_matching(const char *path, struct build_id *id)
{
    const int fd = file_open_regular(path, 0);
    g_autofree char *same = file_path_of(fd);
    struct build_id found;
    if (fd >= 0 && build_id_of_file(same, &found) && (!id->size || build_id_equal(id, &found))) {
        *id = found;
        return fd;
    }
    if (fd >= 0)
        close(fd);
    return -1;
}

static int open_mapped(struct sideband *map)
{
    // An address may have been mapped anew, but only since the recording began.
    g_autoptr(GPtrArray) paths =
        proc_maps_paths(map, (map->timestamp ? 0 : MAPPED_BY_ADDRESS) |
                                 (map->build_id.size ? MAPPED_IN_OUR_ROOT : 0));
    int fd = -1;
    for (guint i = 0; i < paths->len && fd < 0; i++)
        fd = open_matching(paths->pdata[i], &map->build_id);
    return fd;
}

static void hold_file(struct symbol_capture *capture, struct sideband *map, const char *inode)
{
    const struct build_id *known = inode ? g_hash_table_lookup(capture->inodes, inode) : NULL;
    if (known) {
        map->build_id = *known;
        return;
    }
    g_autofree char *given = build_id_text(&map->build_id);
    const int fd = g_hash_table_contains(capture->files, given) ? -1 : open_mapped(map);
    if (fd < 0)
        return;
    if (inode)
        g_hash_table_insert(capture->inodes, g_strdup(inode),
                            g_memdup2(&map->build_id, sizeof map->build_id));
    // A mapping may come without its id, so only now is it clear whether the file is new.
    g_autofree char *id = build_id_text(&map->build_id);
    const bool is_new = !g_hash_table_contains(capture->files, id);
    const bool holds = is_new && capture->held < HELD_MAX;
    g_autofree char *root = g_strdup_printf("/proc/%u/root", map->pid);
    const struct held_file held = {holds ? fd : -1,
                                   holds ? debug_file_open_in_root(fd, root, map->name) : -1};
    capture->held += (unsigned)holds + (held.debug >= 0);
    if (!holds)
        close(fd);
    if (is_new)
        g_hash_table_insert(capture->files, g_strdup(id), g_memdup2(&held, sizeof held));
}

// Opens and holds the file behind a mapping, and sets the build id if it has none. `inode` is any
// text that is the same for one file, or NULL.
static void see_code(struct symbol_capture *capture, struct sideband *map, const char *inode)
{
    // Only the build id tells a library in a memfd from a JIT's memory, and /proc does not give it.
    if (!map->timestamp && !map->shared && g_str_has_prefix(map->name, MEMFD_PREFIX))
        hold_file(capture, map, inode);
    const enum image_kind kind = image_kind_of(map);
    if ((kind == IMAGE_ANONYMOUS &&
         (map->name[0] == '/' || g_str_has_prefix(map->name, "[anon:"))) ||
        jitdump_has_name(map->name))
        jit_capture_see(capture->jits, map);
    if (kind != IMAGE_FILE)
        return;
    hold_file(capture, map, inode);
    if (capture->mappings) {
        const struct mapped_file file = {map->start, map->start + map->length, map->build_id,
                                         g_intern_string(map->name)};
        g_array_append_val(capture->mappings, file);
    }
}

static void complete_mapping(void *self, struct sideband *map)
{
    struct symbol_capture *capture = self;
    if (!map->executable || map->kernel)
        return;
    const bool moved = moved_text_restore(map);
    if (!map->timestamp) { // It is from /proc, and will be written as we leave it.
        g_autofree char *inode =
            g_strdup_printf("%x:%x %" PRIu64, map->major, map->minor, map->inode);
        see_code(capture, map, moved ? NULL : inode);
        return;
    }
    // The kernel's record is written unchanged. A later one puts the file back in the place of its
    // copy, for perf too.
    if (moved) {
        map->timestamp++;
        writer_add_sideband(capture->context->writer, map);
    }
    const bool had_id = map->build_id.size;
    see_code(capture, map, NULL);
    if (!had_id && map->build_id.size)
        writer_add_build_id(capture->context->writer, map->name, &map->build_id, false);
}

static void see_sample(void *self, const uint8_t *sample)
{
    const struct symbol_capture *capture = self;
    const struct sample_start start = sample_start_of(sample);
    jit_capture_see_sample(capture->jits, start.pid, start.ip);
}

static void see_moment(void *self, enum moment moment)
{
    const struct symbol_capture *capture = self;
    if (moment == MOMENT_POLL)
        jit_capture_poll(capture->jits);
}

static bool keep_file(struct symbol_capture *capture, struct build_id id, const char *path,
                      uint64_t cache_size, GPtrArray *notes)
{
    g_autofree char *text = build_id_text(&id);
    const struct held_file *held =
        g_hash_table_lookup(capture->files, text) ?: &(struct held_file){-1, -1};
    const int fd = held->binary >= 0 || !id.size ? held->binary : open_matching(path, &id);
    g_autoptr(GError) error = NULL;
    if (fd >= 0 && !cache_store(fd, held->debug, path, cache_size, &error))
        sentences_add(notes, "%s was not cached, so a report needs it unchanged: %s.",
                      strrchr(path, '/') ? strrchr(path, '/') + 1 : path, error->message);
    if (fd != held->binary)
        close(fd);
    return !error;
}

static void keep_kallsyms(const GArray *addresses, struct writer *writer)
{
    g_autoptr(GBytes) text = file_read_regular("/proc/kallsyms", 0, SYMBOL_TEXT_SIZE_MAX);
    g_autoptr(kallsyms_t) kallsyms = text ? kallsyms_parse(text) : NULL;
    if (!kallsyms || kallsyms->hidden)
        return;
    g_autoptr(GBytes) excerpt = kallsyms_excerpt(kallsyms, addresses);
    writer_add_attachment(writer, ATTACHMENT_KALLSYMS, excerpt);
}

// Appends a file, or moves it to the end if it is listed already.
static void add_file(GArray *files, struct build_id id, const char *path)
{
    for (guint i = files->len; i-- > 0;) {
        if (build_id_equal(&g_array_index(files, struct mapped_file, i).id, &id))
            g_array_remove_index(files, i);
    }
    g_array_append_vals(files, &(struct mapped_file){.id = id, .path = path}, 1);
}

// Adds the files that have samples to `files`. Returns the addresses of code that is in no file: by
// pid or KERNEL_PID, a GArray of uint64_t.
static GHashTable *sort_references(const struct references *references, GArray *files)
{
    GHashTable *by_process = g_hash_table_new_full(NULL, NULL, NULL, (GDestroyNotify)g_array_unref);
    g_autoptr(GHashTable) added = g_hash_table_new(NULL, NULL);
    for (uint32_t i = 0; i < references->sites->count; i++) {
        const struct site site = references_site(references, i);
        if (site.image->kind == IMAGE_FILE && g_hash_table_add(added, UNCONST(site.image)))
            add_file(files, image_build_id(site.image), site.image->path);
        if (!site.image->kernel && site.image->kind != IMAGE_ANONYMOUS)
            continue;
        void *pid = GUINT_TO_POINTER(site.image->kernel ? KERNEL_PID : site.image->pid);
        if (!g_hash_table_contains(by_process, pid))
            g_hash_table_insert(by_process, pid, g_array_new(false, false, sizeof(uint64_t)));
        g_array_append_val(g_hash_table_lookup(by_process, pid),
                           (uint64_t){site.image->base + site.offset});
    }
    return by_process;
}

// Stores a checksum of a binary that has no build id, so that a report can tell a rebuilt file from
// the one that ran. `began` is when the recording began, as from now_in_ns().
static void attach_checksum(const struct image *image, uint64_t began, struct writer *writer)
{
    g_autoptr(elf_file_t) file = image->kind == IMAGE_FILE && !image_build_id(image).size
                                     ? elf_file_open(image->path, NULL)
                                     : NULL;
    struct stat status;
    if (!file || stat(image->path, &status) < 0)
        return;
    // Files have the time of the wall clock, and mappings that of the monotonic clock.
    const int64_t mapped =
        g_get_real_time() * 1000 - (int64_t)(now_in_ns() - MAX(image->first_mapped, began));
    const bool same_inode = !image->inode || image->inode == file->inode;
    // A linker may reuse the inode. The time of change tells a new file from one dated ahead.
    const bool replaced =
        time_in_ns(status.st_ctim) > mapped && (!same_inode || file->modified > mapped);
    if (!replaced && !same_inode) // The process had another root, with its own file at this path.
        return;
    g_autofree char *text = replaced ? g_strdup(REPLACED) : elf_file_checksum(file);
    g_autofree char *name = g_strdup_printf(ATTACHMENT_CHECKSUM, image->path);
    g_autoptr(GBytes) content = g_bytes_new(text, strlen(text));
    writer_add_attachment(writer, name, content);
}

// For the sampled images, or with `all` for each that was mapped.
static void keep_checksums(const struct session *session, bool all, uint64_t began,
                           struct writer *writer)
{
    const struct references *references =
        collections_result(&session->collections, &references_collector);
    g_autofree bool *sampled = g_new0(bool, images_count(session->images));
    for (uint32_t i = 0; i < references->sites->count; i++)
        sampled[references_site(references, i).image->id] = true;
    for (unsigned id = 0; id < images_count(session->images); id++) {
        if (all || sampled[id])
            attach_checksum(images_at(session->images, id), began, writer);
    }
}

// Reads the recording back. Attaches the symbols that its samples need, and caches their binaries,
// and those that allocated memory.
static void finish(void *self)
{
    struct symbol_capture *capture = self;
    const struct job_context *context = capture->context;
    if (!context->output)
        return;
    const GArray *callers = context->callers;
    const uint64_t cache_size = context->request->cache_size;
    struct writer *writer = context->writer;
    GPtrArray *notes = context->notes;
    g_autofree char *path = file_path_of(context->output->fd);
    g_autoptr(GError) error = NULL;
    struct session_request request = {
        .detail = CELLS_NONE, .needs = NEEDS_NO_DECODING, .threads = 1};
    collections_add(&request.collections, &references_collector, &(const bool){true});
    g_autoptr(session_t) session = session_create((const char *[]){path, NULL}, &request, &error);
    if (!session) {
        sentences_add(notes, "No symbols were kept: %s.", error->message);
        return;
    }
    keep_checksums(session, callers != NULL, capture->began, writer);
    g_autoptr(GPtrArray) untold = g_ptr_array_new_with_free_func(g_free);
    // The sampled files go last, since a full cache drops its oldest files.
    g_autoptr(GArray) files = g_array_new(false, false, sizeof(struct mapped_file));
    for (guint i = 0; callers && i < capture->mappings->len; i++) {
        const struct mapped_file *file = &g_array_index(capture->mappings, struct mapped_file, i);
        const size_t below = count_up_to(callers->data, sizeof(uint64_t), callers->len, file->end);
        if (below && g_array_index(callers, uint64_t, below - 1) > file->start)
            add_file(files, file->id, file->path);
    }
    g_autoptr(GHashTable) by_process =
        sort_references(collections_result(&session->collections, &references_collector), files);
    for (guint i = 0, failures = 0; cache_size && i < files->len; i++) {
        const struct mapped_file *file = &g_array_index(files, struct mapped_file, i);
        failures += !keep_file(capture, file->id, file->path, cache_size,
                               failures < FAILURES_TOLD ? notes : untold);
    }
    if (untold->len)
        sentences_add(notes, "Nor were %u more files.", untold->len);
    GHashTableIter each;
    void *pid, *addresses;
    for (g_hash_table_iter_init(&each, by_process);
         g_hash_table_iter_next(&each, &pid, &addresses);) {
        g_array_sort(addresses, order_u64);
        if (GPOINTER_TO_UINT(pid) == KERNEL_PID)
            keep_kallsyms(addresses, writer);
        else
            jit_capture_keep(capture->jits, GPOINTER_TO_UINT(pid), addresses, writer, notes);
    }
}

const struct side_job symbol_capture_job = {
    .create = create,
    .destroy = destroy,
    .see_moment = see_moment,
    .complete_mapping = complete_mapping,
    .see_sample = see_sample,
    .finish = finish,
};
