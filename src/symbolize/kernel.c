#include "symbolize/kernel.h"

#include "base/files.h"
#include "base/unpack.h"
#include "symbolize/common/elf_symbols.h"
#include "symbolize/local_files.h"
#include "symbolize/module_files.h"
#include "symbolize/symbol_text.h"

#include <errno.h>
#include <inttypes.h>
#include <string.h>
#include <sys/utsname.h>

#define PAGE 4096
#define GET_DEBUG_FILES                                                                            \
    "Install the kernel's debug package (linux-image-%s-dbg or -dbgsym, or kernel-debuginfo), or " \
    "pass --vmlinux or --debug-dir."

struct kernel {
    struct finder *finder;
    struct kallsyms *kallsyms; // Of the recorded boot, or NULL.
    const char *refusal;       // Why a kallsyms file was not used.
    struct search vmlinux;
    GPtrArray *unused; // Sentences about the files that the user named in vain.
    uint64_t bias;
    GHashTable *modules; // From module_files_list(). NULL until it is needed.
};

void kernel_destroy(struct kernel *kernel)
{
    g_clear_pointer(&kernel->kallsyms, kallsyms_destroy);
    g_clear_pointer(&kernel->modules, g_hash_table_unref);
    g_ptr_array_unref(kernel->unused);
    g_free(kernel);
}

// The kernel's mapping is named for the symbol whose address it gives.
static const char *anchor_of(const struct image *core)
{
    return g_str_has_suffix(core->path, "_stext") ? "_stext" : "_text";
}

static uint64_t anchor_in(const struct kallsyms *kallsyms, const struct image *core)
{
    return g_str_equal(anchor_of(core), "_text") ? kallsyms->text : kallsyms->stext;
}

// Takes the text as the kernel's kallsyms, or else returns why not.
static const char *try_kallsyms(struct kernel *kernel, const struct image *core, const char *name,
                                GBytes *text)
{
    g_autoptr(kallsyms_t) kallsyms = kallsyms_parse(text);
    const uint64_t anchor = anchor_in(kallsyms, core);
    if (!kallsyms->entries)
        return finder_sentence(kernel->finder, "%s has no line of the form ADDRESS TYPE NAME.",
                               name);
    if (kallsyms->hidden)
        return finder_sentence(
            kernel->finder,
            "%s has no address other than 0: read it as root, with kernel.kptr_restrict under 2.",
            name);
    if (anchor != core->base)
        return finder_sentence(kernel->finder,
                               "%s is of another boot or kernel: it has %s at %" PRIx64
                               ", and the recording at %" PRIx64 ".",
                               name, anchor_of(core), anchor, core->base);
    kernel->kallsyms = g_steal_pointer(&kallsyms);
    return NULL;
}

static const char *cannot_read(const struct kernel *kernel, const char *path, const char *failure)
{
    return finder_sentence(kernel->finder, "%s cannot be read: %s.", path, failure);
}

static void try_kallsyms_file(struct kernel *kernel, const struct image *core, const char *path)
{
    if (kernel->kallsyms)
        return;
    g_autoptr(GBytes) text = file_read_regular(path, 0, SYMBOL_TEXT_SIZE_MAX);
    const char *refusal = text ? try_kallsyms(kernel, core, path, text)
                               : cannot_read(kernel, path, g_strerror(errno));
    kernel->refusal = kernel->refusal ?: refusal;
}

// With several recordings, each file may be meant for another. So a file is worth a word only if
// none of them fits.
static void try_named_kallsyms(struct kernel *kernel, const struct image *core, char *const *paths)
{
    const guint before = kernel->unused->len;
    for (; paths && *paths && !kernel->kallsyms; paths++) {
        g_autoptr(GBytes) stored = file_read_named(*paths, SYMBOL_TEXT_SIZE_MAX);
        const char *failure = stored            ? "it is compressed, and damaged"
                              : errno == EINVAL ? "it is no file"
                                                : g_strerror(errno);
        g_autoptr(GBytes) text = stored ? unpack_if_packed(stored, SYMBOL_TEXT_SIZE_MAX) : NULL;
        const char *refusal =
            text ? try_kallsyms(kernel, core, *paths, text) : cannot_read(kernel, *paths, failure);
        if (refusal)
            g_ptr_array_add(kernel->unused, g_strconcat("--kallsyms is not used: ", refusal, NULL));
    }
    if (kernel->kallsyms)
        g_ptr_array_set_size(kernel->unused, (gint)before);
}

static bool is_running(const struct recording *recording, const struct build_id *id)
{
    struct utsname names;
    struct build_id running = {0};
    uname(&names);
    build_id_of_note_file("/sys/kernel/notes", &running);
    return recording_is_of_this_host(recording) &&
           g_strcmp0(recording->machine.release ?: names.release, names.release) == 0 &&
           (!id->size || build_id_equal(id, &running));
}

static void find_kallsyms(struct sources *sources, const struct image *core)
{
    struct kernel *kernel = sources->kernel;
    try_named_kallsyms(kernel, core, finder_options(sources->finder)->kallsyms);
    GBytes *kept = recording_attachment(sources->recording, ATTACHMENT_KALLSYMS);
    if (!kernel->kallsyms && kept)
        kernel->refusal = try_kallsyms(kernel, core, "the recording's kallsyms", kept);
    if (is_running(sources->recording, &kernel->vmlinux.id))
        try_kallsyms_file(kernel, core, "/proc/kallsyms");
    g_autofree char *id = build_id_text(&kernel->vmlinux.id);
    g_autofree char *in_perf_cache = g_strdup_printf("%s/.debug/.build-id/%.2s/%s/kallsyms",
                                                     g_get_home_dir(), id, *id ? id + 2 : "");
    if (*id && g_file_test(in_perf_cache, G_FILE_TEST_EXISTS))
        try_kallsyms_file(kernel, core, in_perf_cache);
}

static void try_all_kernels_in(struct finder *finder, struct search *search, const char *directory)
{
    finder_try(finder, search, "%s/vmlinux", directory);
    g_autofree char *boot = g_build_filename(directory, "boot", NULL);
    g_auto(GStrv) names = file_list(boot);
    for (char **name = names; *name; name++) {
        if (g_str_has_prefix(*name, "vmlinux"))
            finder_try(finder, search, "%s/%s", boot, *name);
    }
}

static void try_named_vmlinux(struct kernel *kernel, struct finder *finder)
{
    const guint before = kernel->unused->len;
    for (char **path = finder_options(finder)->vmlinux; path && *path && !kernel->vmlinux.file;
         path++) {
        struct search named = {.id = kernel->vmlinux.id};
        finder_try(finder, &named, "%s", *path);
        kernel->vmlinux.file = named.file;
        if (named.refusal)
            g_ptr_array_add(kernel->unused,
                            g_strdup_printf("--vmlinux is not used: %s.", named.refusal));
    }
    if (kernel->vmlinux.file)
        g_ptr_array_set_size(kernel->unused, (gint)before);
}

static void find_vmlinux(struct sources *sources)
{
    struct finder *finder = sources->finder;
    struct search *search = &sources->kernel->vmlinux;
    const char *release = sources->recording->machine.release;
    try_named_vmlinux(sources->kernel, finder);
    for (char *const *directory = finder_debug_directories(finder); release && *directory;
         directory++) {
        finder_try(finder, search, "%s/boot/vmlinux-%s", *directory, release);
        finder_try(finder, search, "%s/lib/modules/%s/vmlinux", *directory, release);
        finder_try(finder, search, "%s/usr/lib/modules/%s/vmlinux", *directory, release);
    }
    static const char *const rooted[][2] = {
        {"/lib/modules/", "/build/vmlinux"}, {"/lib/modules/", "/vmlinux"}, {"/boot/vmlinux-", ""}};
    for (size_t i = 0; release && i < G_N_ELEMENTS(rooted); i++) {
        g_autofree char *path = g_strconcat(rooted[i][0], release, rooted[i][1], NULL);
        finder_try_rooted(finder, search, path);
    }
    // Any other is trusted only by its build id.
    for (char *const *directory = finder_debug_directories(finder); search->id.size && *directory;
         directory++)
        try_all_kernels_in(finder, search, *directory);
    if (search->id.size)
        finder_try(finder, search, "vmlinux");
    finder_try_id(finder, search, true);
}

// KASLR moves all of the kernel by one distance, which the anchor tells.
static void place_vmlinux(struct kernel *kernel, const struct image *core, char *const *named)
{
    const struct elf_file *file = kernel->vmlinux.file;
    if (!file)
        return;
    kernel->bias = elf_symbols_value(file, anchor_of(core));
    const struct kallsyms *kallsyms = kernel->kallsyms;
    if (kernel->bias &&
        (kernel->vmlinux.id.size || !kallsyms || !kallsyms->etext ||
         elf_symbols_value(file, "_etext") - kernel->bias == kallsyms->etext - core->base))
        return;
    kernel->vmlinux.refusal =
        finder_sentence(kernel->finder, "%s is not the recorded kernel", file->path);
    if (named && g_strv_contains((const char *const *)named, file->path))
        g_ptr_array_add(kernel->unused,
                        g_strdup_printf("--vmlinux is not used: %s.", kernel->vmlinux.refusal));
    kernel->vmlinux.file = NULL;
}

static void search_once(struct sources *sources, const struct image *core)
{
    if (sources->kernel)
        return;
    struct kernel *kernel = sources->kernel = g_new(struct kernel, 1);
    *kernel = (struct kernel){sources->finder, .unused = g_ptr_array_new_with_free_func(g_free)};
    const struct symbol_options *options = finder_options(sources->finder);
    if (core && core->base) {
        kernel->vmlinux.id = image_build_id(core);
        find_kallsyms(sources, core);
        find_vmlinux(sources);
        place_vmlinux(kernel, core, options->vmlinux);
    } else {
        kernel->refusal = "the recording does not say where the kernel was, which is hidden unless "
                          "it is made as root, with kernel.kptr_restrict under 2.";
        if (options->vmlinux || options->kallsyms)
            g_ptr_array_add(
                kernel->unused,
                g_strdup_printf("%s is not used: the recording does not say where the kernel was.",
                                options->vmlinux ? "--vmlinux" : "--kallsyms"));
    }
}

static void explain(const struct sources *sources, const struct search *search, const char *file,
                    struct origin *origin)
{
    struct finder *finder = sources->finder;
    const char *refusal = sources->kernel->refusal;
    const char *release = sources->recording->machine.release ?: "RELEASE";
    const char *cause = search->refusal ?: finder_sentence(finder, "no %s was found", file);
    if (search->file)
        cause = finder_sentence(finder, "%s has no debug information", search->file->path);
    origin->no_lines = finder_sentence(finder, "%s. " GET_DEBUG_FILES, cause, release);
    if (!origin->listed && !origin->file)
        origin->no_names =
            finder_sentence(finder, "%s%s%s Or pass --kallsyms with that boot's copy.",
                            refusal ?: "", refusal ? " " : "", origin->no_lines);
    else if (origin->file && !search->id.size)
        origin->warning =
            finder_sentence(finder,
                            "the recording has no build id for it, so %s was chosen by "
                            "its name and the kernel's release.",
                            origin->file->path);
}

// After a reload, or in another boot, a module of the same name is somewhere else.
static bool lists_module(const struct kallsyms *kallsyms, const struct image *image)
{
    const uint64_t *start = kallsyms ? g_hash_table_lookup(kallsyms->starts, image->name) : NULL;
    return start && *start - image->base < PAGE;
}

const GPtrArray *kernel_unused_files(struct sources *sources, const struct image *core)
{
    const struct symbol_options *options = finder_options(sources->finder);
    if (options->vmlinux || options->kallsyms)
        search_once(sources, core);
    static const GPtrArray none;
    return sources->kernel ? sources->kernel->unused : &none;
}

void origin_of_kernel_image(struct sources *sources, const struct image *core,
                            const struct image *image, struct origin *origin)
{
    search_once(sources, core);
    struct kernel *kernel = sources->kernel;
    origin->listed = kernel->kallsyms ? kernel->kallsyms->symbols : NULL;
    if (image->kind == IMAGE_MODULE) {
        struct search search = {.id = image_build_id(image)};
        if (!kernel->modules)
            kernel->modules = module_files_list(
                sources->finder, sources->recording->machine.release, kernel->vmlinux.file);
        module_files_find(sources->finder, kernel->modules, image, &search);
        origin->listed = lists_module(kernel->kallsyms, image) ? origin->listed : NULL;
        origin->owner = image->name;
        origin->file = image->base ? search.file : NULL;
        origin->bias = MODULE_BASE;
        g_autofree char *file = g_strconcat(image->name, ".ko", NULL);
        explain(sources, &search, file, origin);
    } else if (image->kind == IMAGE_KERNEL) {
        origin->file = kernel->vmlinux.file;
        origin->bias = kernel->bias;
        origin->listed_variables = kernel->kallsyms ? kernel->kallsyms->variables : NULL;
        // perf's mapping of the kernel may take in BPF programs, and modules that came later.
        origin->owner = "*";
        explain(sources, &kernel->vmlinux, "vmlinux", origin);
    } else {
        origin->owner = "*";
        origin->no_names = kernel->refusal ?: "no recorded mapping holds these addresses.";
    }
}
