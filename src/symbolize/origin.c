#include "symbolize/origin.h"

#include "symbolize/jit_files.h"
#include "symbolize/local_files.h"
#include "symbolize/symbol_text.h"

#include <string.h>

#define DELETED " (deleted)"

// For an image with no build id: why the file at its path may be the wrong one, or NULL. Only
// perf's recordings, older ones and unfinished ones lack a checksum too.
static const char *reason_to_distrust(const struct recording *recording, const char *checksum,
                                      const struct elf_file *file)
{
    g_autofree char *now = checksum ? elf_file_checksum(file) : NULL;
    if (checksum)
        return g_str_equal(now, checksum) ? NULL : "has changed since the recording";
    if (recording->modified && file->modified > recording->modified)
        return "has changed since the recording";
    const bool of_system =
        g_regex_match_simple("^/(usr|lib|lib32|lib64|bin|sbin)/", file->path, 0, 0);
    return of_system && !recording_is_of_this_host(recording)
               ? "is this machine's, and not that of the recording"
               : NULL;
}

static void find_file(struct sources *sources, const struct image *image, struct origin *origin)
{
    struct search search = {.id = image_build_id(image)};
    const bool deleted = g_str_has_suffix(image->path, DELETED);
    g_autofree char *path =
        g_strndup(image->path, strlen(image->path) - (deleted ? strlen(DELETED) : 0));
    if (search.id.size || !deleted)
        finder_try_rooted(sources->finder, &search, path);
    // The file at the path may have been stripped since the cache took its copy.
    struct search kept = {.id = search.id};
    if (!search.file || !elf_file_find(search.file, ".symtab"))
        finder_try_id(sources->finder, &kept, false);
    const char *refusal = search.refusal ?: finder_sentence(sources->finder, "%s is missing", path);
    origin->file = kept.file ?: search.file;

    g_autofree char *checksum = image_checksum(image);
    const char *distrust = origin->file && !search.id.size
                               ? reason_to_distrust(sources->recording, checksum, origin->file)
                               : NULL;
    if (distrust && !finder_options(sources->finder)->roots) {
        origin->file = NULL;
        origin->no_names = finder_sentence(
            sources->finder,
            "%s %s, which has no build id for it. Pass --symfs / if it is the same build.", path,
            distrust);
    } else if (!origin->file) {
        origin->no_names = finder_sentence(
            sources->finder,
            "%s. Pass --symfs with a copy of the files that were run, or use memlens archive "
            "where they are.",
            refusal);
    } else if (distrust && checksum) {
        origin->warning =
            finder_sentence(sources->finder,
                            "%s is not the file that was recorded, so its names may be "
                            "those of another build.",
                            origin->file->path);
    } else if (!search.id.size && !checksum) {
        origin->warning = "the recording has no build id for it, so its names are those of "
                          "whatever file is at its path.";
    }
    origin->no_lines = "it has no line table. Build it with -g, or install its debug "
                       "package (-dbgsym, -dbg or -debuginfo), or pass --debug-dir or "
                       "--debuginfod.";
}

static void find_vdso(struct sources *sources, const struct image *image, struct origin *origin)
{
    struct search search = {.id = image_build_id(image)};
    GBytes *kept = recording_attachment(sources->recording, ATTACHMENT_VDSO);
    g_autoptr(GBytes) running = vdso_copy_own();
    if (kept || running)
        search.file =
            finder_adopt(sources->finder, elf_file_from_bytes(image->path, kept ?: running, NULL));
    // A 32-bit process has another one, at a 32-bit address.
    if (search.file &&
        (image->narrow || (!kept && !build_id_equal(&search.id, &search.file->build_id))))
        search.file = NULL;
    if (!image->narrow)
        finder_try_id(sources->finder, &search, false);
    origin->file = search.file;
    if (!search.file)
        origin->no_names = "the recorded kernel's vDSO is not at hand. Use memlens archive "
                           "on the machine that made the recording.";
}

static void find_jit_map(struct sources *sources, const struct image *image, struct origin *origin)
{
    if (g_str_equal(image->path, "[uprobes]")) {
        origin->no_names = "the kernel runs the instructions that have a uprobe there.";
        return;
    }
    g_autofree char *name = g_strdup_printf(ATTACHMENT_JIT_MAP, image->pid);
    GBytes *kept = recording_attachment(sources->recording, name);
    g_autofree char *dump = g_strdup_printf(ATTACHMENT_JITDUMP, image->pid);
    // With such an attachment, all code that has a name is in an IMAGE_JIT, and this is the rest.
    g_autoptr(GBytes) text =
        recording_attachment(sources->recording, dump) ? g_bytes_new_static("", 0)
        : kept
            ? g_bytes_ref(kept)
            : jit_files_read_map(finder_options(sources->finder), sources->recording, image->pid);
    if (!text) {
        origin->no_names = finder_sentence(
            sources->finder,
            "it was made at run time, and there is no /tmp/%s and no jitdump. Have the runtime "
            "write one: node --perf-prof, python -X perf, java -XX:+DumpPerfMapAtExit.",
            name);
        return;
    }
    struct symbols *symbols = jit_map_parse(text);
    g_ptr_array_add(sources->tables, symbols);
    origin->listed = symbols;
}

void origin_of_user_image(struct sources *sources, const struct image *image, struct origin *origin)
{
    origin->has_segments = true;
    if (image->kind == IMAGE_FILE)
        find_file(sources, image, origin);
    else if (image->kind == IMAGE_VDSO)
        find_vdso(sources, image, origin);
    else if (image->kind == IMAGE_ANONYMOUS)
        find_jit_map(sources, image, origin);
    else if (image->kind != IMAGE_JIT) // That has its names in itself.
        origin->no_names = "no recorded mapping holds these addresses, or the hardware "
                           "gave none.";
}

bool origin_address(const struct origin *origin, uint64_t offset, uint64_t *address)
{
    *address = offset + origin->bias;
    return origin->file &&
           (!origin->has_segments || elf_file_address(origin->file, offset, address));
}

uint64_t origin_data_bias(const struct origin *origin)
{
    const GArray *segments = origin->file->segments;
    const GElf_Phdr *code = (const void *)segments->data;
    return origin->has_segments && segments->len ? code->p_vaddr - code->p_offset : origin->bias;
}

const struct symbol *origin_listed(const struct origin *origin, uint64_t address, uint64_t *run)
{
    const struct symbol *symbol =
        origin->listed ? symbols_find_run(origin->listed, address, run) : NULL;
    return symbol && (g_strcmp0(origin->owner, "*") == 0 ||
                      g_strcmp0(origin->owner, symbol->owner) == 0)
               ? symbol
               : NULL;
}
