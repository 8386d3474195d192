#include "process/vma.h"

#include "base/glob.h"
#include "base/order.h"

#include <inttypes.h>
#include <string.h>

#define VMAS_MAX 1000000
#define GUARD_SIZE_MAX (64 << 10)
#define USUAL_STACK_SIZE (8 << 20)

struct vmas {
    GHashTable *all;    // A set.
    GHashTable *firsts; // Likewise.
    GHashTable *files;  // Their numbers.
    GStringChunk *strings;
};

static guint hash_vma(const void *pointer)
{
    const struct vma *vma = pointer;
    return (guint)(((vma->start * 31 + vma->end + vma->file_offset + (uintptr_t)vma->name) * 31 +
                    vma->file + vma->pid) *
                       HASH_MULTIPLIER >>
                   32);
}

static gboolean equal_vmas(const void *a, const void *b)
{
    return memcmp(a, b, offsetof(struct vma, first)) == 0;
}

static guint hash_start(const void *pointer)
{
    const struct vma *vma = pointer;
    return hash_vma(&(struct vma){.name = vma->name, .start = vma->start, .pid = vma->pid});
}

static gboolean equal_starts(const void *left, const void *right)
{
    const struct vma *a = left, *b = right;
    return a->start == b->start && a->pid == b->pid && a->name == b->name;
}

struct vmas *vmas_create(void)
{
    struct vmas *vmas = g_new(struct vmas, 1);
    *vmas = (struct vmas){g_hash_table_new_full(hash_vma, equal_vmas, g_free, NULL),
                          g_hash_table_new(hash_start, equal_starts),
                          g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
                          g_string_chunk_new(4096)};
    return vmas;
}

void vmas_destroy(struct vmas *vmas)
{
    g_hash_table_unref(vmas->firsts);
    g_hash_table_unref(vmas->all);
    g_hash_table_unref(vmas->files);
    g_string_chunk_free(vmas->strings);
    g_free(vmas);
}

// The C library reserves a thread's stack, and then opens all of it but a guard at the bottom.
static bool is_thread_stack(const struct sideband *map, const struct vma *below)
{
    return below && below->forbidden && !map->forbidden &&
           map->start - below->start <= GUARD_SIZE_MAX &&
           (below->end == map->start + map->length || map->length == USUAL_STACK_SIZE);
}

static uint64_t number_file(struct vmas *vmas, const struct sideband *map)
{
    g_autofree char *key =
        map->inode ? g_strdup_printf("%u %u %" PRIu64, map->major, map->minor, map->inode)
                   : g_strconcat(" ", map->name, NULL);
    if (!g_hash_table_contains(vmas->files, key))
        g_hash_table_insert(vmas->files, g_strdup(key),
                            GUINT_TO_POINTER(g_hash_table_size(vmas->files) + 1));
    return GPOINTER_TO_UINT(g_hash_table_lookup(vmas->files, key));
}

// The kernel names memory that has no file after the hidden file that backs it.
const char *vma_name(const struct sideband *map, const struct vma *below)
{
    const bool huge = g_str_has_prefix(map->name, "/anon_hugepage");
    if (!*map->name || g_str_has_prefix(map->name, "//anon") ||
        ((huge || g_str_equal(map->name, "/dev/zero")) && !map->shared))
        return is_thread_stack(map, below) ? THREAD_STACK_VMA : ANONYMOUS_VMA;
    if (huge || g_str_has_prefix(map->name, "/dev/zero"))
        return "[shared memory]";
    if (glob_matches("/SYSV???????? (deleted)", map->name))
        return "[System V shared memory]";
    return g_str_equal(map->name, "/memfd:memlens (deleted)") ? OWN_VMA : map->name;
}

const struct vma *vmas_intern(struct vmas *vmas, const struct sideband *map,
                              const struct vma *below)
{
    const struct vma vma = {g_string_chunk_insert_const(vmas->strings, vma_name(map, below)),
                            map->start,
                            map->start + map->length,
                            map->shared ? number_file(vmas, map) : 0,
                            map->shared ? map->page_offset : 0,
                            map->pid,
                            map->forbidden};
    struct vma *known = g_hash_table_lookup(vmas->all, &vma);
    if (!known) {
        g_hash_table_add(vmas->all, known = g_memdup2(&vma, sizeof vma));
        struct vma *first = g_hash_table_lookup(vmas->firsts, known) ?: known;
        g_hash_table_add(vmas->firsts, first);
        known->first = first;
        first->reach = MAX(first->reach, vma.end);
    }
    return known;
}

bool vmas_are_full(const struct vmas *vmas)
{
    return g_hash_table_size(vmas->all) >= VMAS_MAX;
}
