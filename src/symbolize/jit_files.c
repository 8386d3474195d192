#include "symbolize/jit_files.h"

#include "base/files.h"
#include "symbolize/symbol_text.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <time.h>

// Under each --symfs folder, or else on this machine if `here`.
static GBytes *read_rooted(const struct symbol_options *options, const char *path, bool here)
{
    if (!options->roots)
        return here ? file_read_regular(path, O_NOFOLLOW, SYMBOL_TEXT_SIZE_MAX) : NULL;
    GBytes *content = NULL;
    for (char *const *root = options->roots; !content && *root; root++) {
        g_autofree char *rooted = g_strconcat(*root, path, NULL);
        content = file_read_regular(rooted, O_NOFOLLOW, SYMBOL_TEXT_SIZE_MAX);
    }
    return content;
}

// Anyone can write to /tmp.
static bool is_own_map(uint32_t pid, const char *path)
{
    g_autofree char *process = g_strdup_printf("/proc/%u", pid);
    struct stat owner, map;
    return stat(process, &owner) == 0 && lstat(path, &map) == 0 && map.st_uid == owner.st_uid;
}

GBytes *jit_files_read_map(const struct symbol_options *options, const struct recording *recording,
                           uint32_t pid)
{
    g_autofree char *path = g_strdup_printf("/tmp/" ATTACHMENT_JIT_MAP, pid);
    // A memlens recording carries the map, unless it is still being streamed.
    return read_rooted(options, path,
                       recording_is_of_this_host(recording) &&
                           (!recording->backend || (!recording->size && is_own_map(pid, path))));
}

// The inode shows that the path still leads to the file that the process mapped.
static GBytes *read_dump(const struct symbol_options *options, const struct recording *recording,
                         const struct sideband *map)
{
    struct stat status;
    return read_rooted(options, map->name,
                       recording_is_of_this_host(recording) && lstat(map->name, &status) == 0 &&
                           (!map->inode || map->inode == status.st_ino));
}

// Only with `perf record -k mono` do samples and runtimes use the same clock.
static bool has_runtimes_clock(const struct recording *recording)
{
    const struct event *event = recording->events->len ? recording->events->pdata[0] : NULL;
    return event && event->attr.use_clockid && event->attr.clockid == CLOCK_MONOTONIC &&
           event->attr.sample_type & PERF_SAMPLE_TIME;
}

GBytes *jit_files_find(const struct symbol_options *options, const struct recording *recording,
                       const struct sideband *map, GHashTable *tried)
{
    // A pipe may be read while the files are still being written.
    if (recording->backend || !recording->size || map->kernel ||
        recording_attachment(recording, ATTACHMENT_NAMES))
        return NULL;
    const bool is_dump = jitdump_has_name(map->name);
    if (!is_dump && image_kind_of(map) != IMAGE_ANONYMOUS)
        return NULL;
    g_autofree char *name = g_strdup_printf(ATTACHMENT_JITDUMP, map->pid);
    if ((!is_dump && recording_attachment(recording, name)) ||
        !g_hash_table_add(tried, g_strdup_printf("%d %u", is_dump, map->pid)))
        return NULL;
    g_autoptr(GBytes) content = is_dump ? read_dump(options, recording, map)
                                        : jit_files_read_map(options, recording, map->pid);
    if (!content)
        return NULL;
    g_autoptr(jit_codes_t) codes = is_dump ? jitdump_parse(content) : jit_map_read(content);
    // With no times, the last code at an address holds for all samples.
    for (guint i = 0; !(codes->timed && has_runtimes_clock(recording)) && i < codes->list->len; i++)
        g_array_index(codes->list, struct jit_code, i).time = 0;
    return codes->list->len ? jitdump_write(codes->list) : NULL;
}
