#include "symbolize/module_files.h"

#include "base/files.h"

#include <fts.h>
#include <string.h>

#define ORDER_SIZE_MAX (16 << 20)
#define VMLINUX_DEPTH_MAX 3 // In a debug package, as lib/modules/RELEASE/vmlinux.

struct module_files {
    struct finder *finder;
    char *release, *build_tree;
    GHashTable *paths; // A GPtrArray of paths for each module's name. NULL until it is needed.
};

struct module_files *module_files_create(struct finder *finder, const char *release,
                                         const struct elf_file *vmlinux)
{
    struct module_files *files = g_new(struct module_files, 1);
    *files = (struct module_files){
        .finder = finder,
        .release = release && !strchr(release, '/') && *release != '.' ? g_strdup(release) : NULL,
        .build_tree = vmlinux ? g_path_get_dirname(vmlinux->path) : NULL,
    };
    return files;
}

void module_files_destroy(struct module_files *files)
{
    g_free(files->release);
    g_free(files->build_tree);
    g_clear_pointer(&files->paths, g_hash_table_unref);
    g_free(files);
}

static void add_path(struct module_files *files, const char *path)
{
    g_autofree char *name = image_module_name(path);
    GPtrArray *paths = g_hash_table_lookup(files->paths, name);
    if (!paths) {
        paths = g_ptr_array_new_with_free_func(g_free);
        g_hash_table_insert(files->paths, g_steal_pointer(&name), paths);
    }
    g_ptr_array_add(paths, g_strdup(path));
}

static void add_installed(struct module_files *files, const char *root)
{
    g_autofree char *old = g_build_filename(root, "lib/modules", files->release, NULL);
    g_autofree char *merged = g_build_filename(root, "usr/lib/modules", files->release, NULL);
    FTS *walk = fts_open((char *[]){old, merged, NULL},
                         FTS_PHYSICAL | FTS_COMFOLLOW | FTS_NOCHDIR | FTS_NOSTAT, NULL);
    for (const FTSENT *entry; walk && (entry = fts_read(walk));) {
        if (strstr(entry->fts_name, ".ko"))
            add_path(files, entry->fts_path);
    }
    if (walk)
        fts_close(walk);
}

// modules.order has a line for each, which since Linux 6.2 ends in .o.
static void add_built(struct module_files *files, const char *tree)
{
    g_autofree char *path = g_build_filename(tree, "modules.order", NULL);
    g_autoptr(GBytes) order = file_read_regular(path, 0, ORDER_SIZE_MAX);
    g_auto(GStrv) lines = g_strsplit(order ? g_bytes_get_data(order, NULL) ?: "" : "", "\n", 0);
    for (char **line = lines; *line; line++) {
        const char *dot = strrchr(*line, '.');
        g_autofree char *module =
            dot ? g_strdup_printf("%s/%.*s.ko", tree, (int)(dot - *line), *line) : NULL;
        if (module)
            add_path(files, module);
    }
}

// Those in the vmlinux's own folder, and those of an unpacked debug package that it is part of.
static void add_beside(struct module_files *files, const char *tree)
{
    g_auto(GStrv) names = file_list(tree);
    for (char **name = names; *name; name++) {
        g_autofree char *path = g_build_filename(tree, *name, NULL);
        if (strstr(*name, ".ko"))
            add_path(files, path);
    }
    g_autofree char *root = g_canonicalize_filename(tree, NULL);
    // It stops short of "/", whose modules are not those that --symfs stands for.
    for (unsigned up = 0; files->release && up <= VMLINUX_DEPTH_MAX && strlen(root) > 1; up++) {
        add_installed(files, root);
        *strrchr(root, '/') = '\0';
    }
}

static void list_paths(struct module_files *files)
{
    files->paths =
        g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)g_ptr_array_unref);
    if (files->build_tree) {
        add_built(files, files->build_tree);
        add_beside(files, files->build_tree);
    }
    if (!files->release)
        return;
    for (char *const *directory = finder_debug_directories(files->finder); *directory; directory++)
        add_installed(files, *directory);
    char **roots = finder_options(files->finder)->roots;
    for (char **root = roots; root && *root; root++)
        add_installed(files, *root);
    if (!roots)
        add_installed(files, "/");
}

static void keep_if_bare(struct search *search, struct elf_file **bare)
{
    if (search->file && !elf_file_has_debug(search->file, "info")) {
        *bare = *bare ?: search->file;
        search->file = NULL;
    }
}

void module_files_find(struct module_files *files, const struct image *module,
                       struct search *search)
{
    if (!files->paths)
        list_paths(files);
    struct elf_file *bare = NULL;
    const GPtrArray *paths = g_hash_table_lookup(files->paths, module->name);
    for (guint i = 0; paths && i < paths->len; i++) {
        finder_try(files->finder, search, "%s", (const char *)paths->pdata[i]);
        keep_if_bare(search, &bare);
    }
    if (module->path[0] == '/')
        finder_try_rooted(files->finder, search, module->path);
    keep_if_bare(search, &bare);
    finder_try_id(files->finder, search, true);
    search->file = search->file ?: bare;
    if (search->file && search->file->header.e_type != ET_REL)
        search->file = NULL;
}
