#include "process/image.h"

#include <inttypes.h>

struct images {
    GPtrArray *list;
    GHashTable *by_identity;
    const struct image *unknown_user, *unknown_kernel;
    const struct recording *recording;
    uint32_t group;
    GHashTable *kernels; // By recording.
};

static void image_destroy(void *pointer)
{
    struct image *image = pointer;
    g_free(image->path);
    g_free(image->name);
    g_clear_pointer(&image->jit, jit_image_destroy);
    g_free(image);
}

static struct image *add_image(struct images *images, enum image_kind kind, bool kernel,
                               const char *path, char *name)
{
    struct image *image = g_new(struct image, 1);
    *image = (struct image){.id = images->list->len,
                            .recording = images->recording,
                            .group = images->group,
                            .kind = kind,
                            .kernel = kernel,
                            .path = g_strdup(path)};
    image->name = name;
    g_ptr_array_add(images->list, image);
    return image;
}

struct images *images_create(void)
{
    struct images *images = g_new0(struct images, 1);
    images->list = g_ptr_array_new_with_free_func(image_destroy);
    images->by_identity = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
    images->kernels = g_hash_table_new(NULL, NULL);
    return images;
}

void images_begin_group(struct images *images)
{
    images->group++;
}

void images_begin(struct images *images, const struct recording *recording)
{
    images->recording = recording;
    g_hash_table_remove_all(images->by_identity);
    images->unknown_user = add_image(images, IMAGE_UNKNOWN, false, "", g_strdup("[unknown]"));
    images->unknown_kernel = add_image(images, IMAGE_UNKNOWN, true, "", g_strdup("[kernel]"));
}

unsigned images_count(const struct images *images)
{
    return images->list->len;
}

const struct image *images_at(const struct images *images, unsigned id)
{
    return images->list->pdata[id];
}

void images_mark_program(struct images *images, const struct image *image)
{
    ((struct image *)images->list->pdata[image->id])->is_program = true;
}

void images_destroy(struct images *images)
{
    g_ptr_array_unref(images->list);
    g_hash_table_unref(images->by_identity);
    g_hash_table_unref(images->kernels);
    g_free(images);
}

static bool is_anonymous(const char *path)
{
    return g_str_has_prefix(path, "//anon") || g_str_has_prefix(path, "/anon_hugepage") ||
           g_str_has_prefix(path, "/dev/zero") || g_str_has_prefix(path, MEMFD_PREFIX);
}

enum image_kind image_kind_of(const struct sideband *map)
{
    if (map->is_symbol)
        return IMAGE_BPF;
    if (map->kernel)
        return g_str_has_prefix(map->name, KERNEL_MAP_PREFIX) ? IMAGE_KERNEL : IMAGE_MODULE;
    if (g_str_equal(map->name, "[vdso]"))
        return IMAGE_VDSO;
    if (g_str_has_prefix(map->name, MEMFD_PREFIX) && map->build_id.size)
        return IMAGE_FILE;
    return map->name[0] == '/' && !is_anonymous(map->name) ? IMAGE_FILE : IMAGE_ANONYMOUS;
}

// perf gives a module as its path, or as "[name]" where it found no file.
char *image_module_name(const char *path)
{
    char *name = g_path_get_basename(path + (path[0] == '['));
    name[strcspn(name, ".]")] = '\0';
    return g_strdelimit(name, "-", '_');
}

static char *display_name(enum image_kind kind, const char *path)
{
    switch (kind) {
    case IMAGE_KERNEL:
        return g_strdup("vmlinux");
    case IMAGE_MODULE:
        return image_module_name(path);
    case IMAGE_BPF:
        return g_strdup(g_str_has_prefix(path, "bpf_") ? "[bpf]" : "[kernel]");
    case IMAGE_FILE:
        return g_path_get_basename(path);
    default:
        return g_strdup(is_anonymous(path) || !*path ? "[anon]" : path);
    }
}

static uint64_t base_of(enum image_kind kind, const struct sideband *map)
{
    switch (kind) {
    case IMAGE_KERNEL:
        return map->page_offset; // The address of the symbol that ends the map's name.
    case IMAGE_MODULE:
    case IMAGE_BPF:
        return map->start;
    default:
        return 0;
    }
}

const struct image *images_intern(struct images *images, const struct sideband *map,
                                  uint64_t *offset)
{
    const enum image_kind kind = image_kind_of(map);
    const uint64_t base = base_of(kind, map);
    const uint32_t pid = kind == IMAGE_ANONYMOUS ? map->pid : 0;
    const bool narrow = kind == IMAGE_VDSO && map->start <= UINT32_MAX;
    *offset = kind == IMAGE_FILE ? map->page_offset : kind == IMAGE_VDSO ? 0 : map->start - base;

    g_autofree char *build_id = build_id_text(&map->build_id);
    g_autofree char *identity =
        g_strdup_printf("%d %d %" PRIx64 " %u %s %s", kind, narrow, base, pid, build_id, map->name);
    struct image *image = g_hash_table_lookup(images->by_identity, identity);
    if (!image) {
        image = add_image(images, kind, map->kernel, map->name, display_name(kind, map->name));
        image->build_id = map->build_id;
        image->base = base;
        image->pid = pid;
        image->narrow = narrow;
        image->first_mapped = map->timestamp;
        image->inode = map->inode;
        if (kind == IMAGE_KERNEL)
            g_hash_table_insert(images->kernels, UNCONST(images->recording), image);
        g_hash_table_insert(images->by_identity, g_steal_pointer(&identity), image);
    }
    return image;
}

const struct image *images_intern_jit(struct images *images, uint32_t pid)
{
    g_autofree char *name = g_strdup_printf(ATTACHMENT_JITDUMP, pid);
    GBytes *dump = recording_attachment(images->recording, name);
    if (!dump)
        return NULL;
    // The attachment may be replaced. The image keeps a reference to the old buffer, so comparing
    // pointers is safe.
    g_autofree char *identity = g_strdup_printf("%s %p", name, (void *)dump);
    struct image *image = g_hash_table_lookup(images->by_identity, identity);
    if (!image) {
        image = add_image(images, IMAGE_JIT, false, "//anon", g_strdup("[anon]"));
        image->pid = pid;
        image->jit = jit_image_create(dump);
        g_hash_table_insert(images->by_identity, g_steal_pointer(&identity), image);
    }
    return image;
}

const struct image *images_unknown(const struct images *images, bool kernel)
{
    return kernel ? images->unknown_kernel : images->unknown_user;
}

const struct image *images_kernel(const struct images *images, const struct recording *recording)
{
    return g_hash_table_lookup(images->kernels, recording);
}

struct build_id image_build_id(const struct image *image)
{
    const char *path = image->kind == IMAGE_KERNEL ? KERNEL_MAP_PREFIX : image->path;
    const struct build_id *listed = g_hash_table_lookup(image->recording->build_ids, path);
    return image->build_id.size || !listed ? image->build_id : *listed;
}

char *image_checksum(const struct image *image)
{
    g_autofree char *name = g_strdup_printf(ATTACHMENT_CHECKSUM, image->path);
    GBytes *text = recording_attachment(image->recording, name);
    return text ? g_strndup(g_bytes_get_data(text, NULL), g_bytes_get_size(text)) : NULL;
}
