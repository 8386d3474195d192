#include "symbolize/module_files.h"

#include "base/files.h"

#include <fts.h>
#include <string.h>

#define ORDER_SIZE_MAX (16 << 20)
#define VMLINUX_DEPTH_MAX 3 // In a debug package, as lib/modules/RELEASE/vmlinux.

static void add_path(GHashTable *listed, const char *path)
{
    g_autofree char *name = image_module_name(path);
    GPtrArray *paths = g_hash_table_lookup(listed, name);
    if (!paths) {
        paths = g_ptr_array_new_with_free_func(g_free);
        g_hash_table_insert(listed, g_steal_pointer(&name), paths);
    }
    g_ptr_array_add(paths, g_strdup(path));
}

static void add_installed(GHashTable *listed, const char *root, const char *release)
{
    g_autofree char *old = g_build_filename(root, "lib/modules", release, NULL);
    g_autofree char *merged = g_build_filename(root, "usr/lib/modules", release, NULL);
    FTS *walk = fts_open((char *[]){old, merged, NULL},
                         FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR | FTS_NOSTAT, NULL);
    for (const FTSENT *entry; walk && (entry = fts_read(walk));) {
        if (strstr(entry->fts_name, ".ko"))
            add_path(listed, entry->fts_path);
    }
    if (walk)
        fts_close(walk);
}

// modules.order has a line for each, which since Linux 6.2 ends in .o.
static void add_built(GHashTable *listed, const char *tree)
{
    g_autofree char *path = g_build_filename(tree, "modules.order", NULL);
    g_autoptr(GBytes) order = file_read_regular(path, 0, ORDER_SIZE_MAX);
    g_auto(GStrv) lines = g_strsplit(order ? g_bytes_get_data(order, NULL) ?: "" : "", "\n", 0);
    for (char **line = lines; *line; line++) {
        const char *dot = strrchr(*line, '.');
        g_autofree char *module =
            dot ? g_strdup_printf("%s/%.*s.ko", tree, (int)(dot - *line), *line) : NULL;
        if (module)
            add_path(listed, module);
    }
}

// Those in the vmlinux's own folder, and those of an unpacked debug package that it is part of.
static void add_beside(GHashTable *listed, const char *tree, const char *release)
{
    g_auto(GStrv) names = file_list(tree);
    for (char **name = names; *name; name++) {
        g_autofree char *path = g_build_filename(tree, *name, NULL);
        if (strstr(*name, ".ko"))
            add_path(listed, path);
    }
    g_autofree char *root = g_canonicalize_filename(tree, NULL);
    // It stops short of "/", whose modules are not those that --symfs stands for.
    for (unsigned up = 0; release && up <= VMLINUX_DEPTH_MAX && strlen(root) > 1; up++) {
        add_installed(listed, root, release);
        *strrchr(root, '/') = '\0';
    }
}

GHashTable *module_files_list(const struct finder *finder, const char *release,
                              const struct elf_file *vmlinux)
{
    GHashTable *listed =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)g_ptr_array_unref);
    if (release && (strchr(release, '/') || *release == '.')) // It could lead to any folder.
        release = NULL;
    if (vmlinux) {
        g_autofree char *tree = g_path_get_dirname(vmlinux->path);
        add_built(listed, tree);
        add_beside(listed, tree, release);
    }
    if (!release)
        return listed;
    for (char *const *directory = finder_debug_directories(finder); *directory; directory++)
        add_installed(listed, *directory, release);
    char **roots = finder_options(finder)->roots;
    for (char **root = roots; root && *root; root++)
        add_installed(listed, *root, release);
    if (!roots)
        add_installed(listed, "/", release);
    return listed;
}

static void keep_if_bare(struct search *search, struct elf_file **bare)
{
    if (search->file && !elf_file_has_debug(search->file, "info")) {
        *bare = *bare ?: search->file;
        search->file = NULL;
    }
}

void module_files_find(struct finder *finder, GHashTable *listed, const struct image *module,
                       struct search *search)
{
    struct elf_file *bare = NULL;
    const GPtrArray *paths = g_hash_table_lookup(listed, module->name);
    for (guint i = 0; paths && i < paths->len; i++) {
        finder_try(finder, search, "%s", (const char *)paths->pdata[i]);
        keep_if_bare(search, &bare);
    }
    if (module->path[0] == '/')
        finder_try_rooted(finder, search, module->path);
    keep_if_bare(search, &bare);
    finder_try_id(finder, search, true);
    search->file = search->file ?: bare;
    if (search->file && search->file->header.e_type != ET_REL)
        search->file = NULL;
}
