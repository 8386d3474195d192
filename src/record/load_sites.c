#include "record/load_sites.h"

#include "base/files.h"
#include "base/proc_files.h"
#include "perfdata/format.h"
#include "perfdata/sample_parser.h"
#include "record/proc_maps.h"
#include "record/synthesize.h"
#include "symbolize/probe.h"
#include "symbolize/resolver.h"
#include "x86/listings.h"
#include "x86/probing.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define MAPS_SIZE_MAX (64 << 20)
#define FILES_MAX 256
#define REMEMBERED_MAX 4096

struct code_file {
    int fd;
    const struct image *image;
};

// A function in the sampled process.
struct found_function {
    const struct code_file *file;
    struct code code;
    const struct listing *listing;
    uint64_t address;
};

struct site_finder {
    const struct backend *backend;
    struct recording *recording; // It has only the timer's event.
    struct sample_parser *parser;
    struct code_source source;
    struct decoder *decoder;
    struct images *images;
    struct resolver *resolver;
    GHashTable *files; // Of struct code_file, by device and inode.
    struct listings *listings;
    GHashTable *reached; // The instructions that are surely code.
    GHashTable *devices; // Whether a process maps a device, by a digest of its mappings.
    GArray *mappings;    // Of struct sideband: those of the sample's process.
};

static void code_file_destroy(void *file)
{
    close(((struct code_file *)file)->fd);
    g_free(file);
}

// It opens the very file that is mapped, even if that was deleted or lies in a container.
static const struct code_file *open_file(const struct site_finder *finder, struct sideband map)
{
    g_autofree char *mapped = proc_mapped_file_path(map.pid, map.start, map.length);
    struct stat status;
    const int fd = file_open_regular(mapped, 0);
    if (fd < 0)
        return NULL;
    g_autofree char *key =
        fstat(fd, &status) == 0
            ? g_strdup_printf("%jx %jx %jx", (uintmax_t)status.st_dev, (uintmax_t)status.st_ino,
                              (uintmax_t)status.st_mtime)
            : NULL;
    struct code_file *file = key ? g_hash_table_lookup(finder->files, key) : NULL;
    if (!key || file || g_hash_table_size(finder->files) == FILES_MAX) {
        close(fd);
        return file;
    }
    g_autofree char *path = file_path_of(fd);
    map.name = path;
    probe_build_id(path, &map.build_id);
    file = g_new(struct code_file, 1);
    *file = (struct code_file){fd, images_intern(finder->images, &map, &(uint64_t){0})};
    g_hash_table_insert(finder->files, g_steal_pointer(&key), file);
    return file;
}

// A process that has ended has no mappings left.
static const struct sideband *mapping_at(const GArray *mappings, uint64_t address)
{
    for (guint i = 0; i < mappings->len; i++) {
        const struct sideband *map = &g_array_index(mappings, struct sideband, i);
        if (address - map->start < map->length)
            return map;
    }
    return NULL;
}

static bool find_function(const struct site_finder *finder, uint64_t address,
                          struct found_function *found)
{
    const struct sideband *map = mapping_at(finder->mappings, address);
    if (!map || !map->executable || map->shared || !map->inode ||
        !(found->file = open_file(finder, *map)))
        return false;
    const struct site site = {found->file->image, address - map->start + map->page_offset};
    if (!resolver_code(finder->resolver, site, &found->code))
        return false;
    found->address = address - site.offset + found->code.start;
    found->listing = listings_find(finder->listings, &found->code, true);
    return true;
}

static const struct instruction *find_instruction(void *context, const struct raw_sample *raw,
                                                  uint64_t address, uint64_t *start)
{
    const struct site_finder *finder = context;
    struct found_function function;
    if (!find_function(finder, address, &function))
        return NULL;
    *start = function.address;
    const struct instruction *found = listing_around(function.listing, address - function.address);
    if (found && function.address + found->offset == raw->ip) {
        probing_add_reachable(function.listing, listing_around(function.listing, 0),
                              finder->reached);
        probing_add_reachable(function.listing, found, finder->reached);
    }
    return found;
}

// Where a sample may have followed several loads, any of them is worth timing.
static bool any_line(G_GNUC_UNUSED void *context, G_GNUC_UNUSED const struct raw_sample *raw,
                     G_GNUC_UNUSED uint64_t first, G_GNUC_UNUSED uint64_t second)
{
    return true;
}

struct site_finder *site_finder_create(const struct backend *backend,
                                       const struct recording *recording, const struct event *event)
{
    static const struct symbol_options no_options;
    struct site_finder *finder = g_new(struct site_finder, 1);
    *finder = (struct site_finder){
        .backend = backend,
        .recording = recording_create(),
        .source = {find_instruction, any_line, finder},
        .images = images_create(),
        .files = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, code_file_destroy),
        .listings = listings_create(),
        .reached = g_hash_table_new(NULL, NULL),
        .devices = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL),
        .mappings = g_array_new(false, false, sizeof(struct sideband)),
    };
    finder->parser = sample_parser_create(finder->recording);
    sample_parser_add_event(finder->parser, cursor_over(&event->attr, sizeof event->attr),
                            cursor_over(NULL, 0), NULL);
    finder->decoder = backend->create(event, &recording->machine, &finder->source);
    images_begin(finder->images, finder->recording);
    finder->resolver = resolver_create(finder->images, &no_options);
    return finder;
}

void site_finder_destroy(struct site_finder *finder)
{
    finder->backend->destroy(finder->decoder);
    resolver_destroy(finder->resolver);
    images_destroy(finder->images);
    sample_parser_destroy(finder->parser);
    recording_destroy(finder->recording);
    g_hash_table_unref(finder->files);
    listings_destroy(finder->listings);
    g_hash_table_unref(finder->reached);
    g_hash_table_unref(finder->devices);
    g_array_unref(finder->mappings);
    g_free(finder);
}

// The kernel's own pages, such as [vvar], carry the flags of a device, but are memory.
static bool smaps_show_device(char *smaps)
{
    struct sideband map = {.name = ""};
    while (smaps) {
        char *line = strsep(&smaps, "\n");
        if (!g_ascii_isupper(*line))
            proc_maps_parse_line(line, &map);
        else if (g_str_has_prefix(line, "VmFlags:") && map.name[0] != '[' &&
                 (strstr(line, " io ") || strstr(line, " pf ")))
            return true;
    }
    return false;
}

// Reading smaps walks all page tables, so it is done only when the mapped files have changed.
static bool maps_device(const struct site_finder *finder, const struct raw_sample *raw)
{
    g_autoptr(GChecksum) digest = g_checksum_new(G_CHECKSUM_SHA256);
    g_checksum_update(digest, (const void *)&raw->pid, sizeof raw->pid);
    for (guint i = 0; i < finder->mappings->len; i++) {
        const struct sideband *map = &g_array_index(finder->mappings, struct sideband, i);
        const uint64_t words[] = {map->start, map->major, map->minor, map->inode};
        if (map->inode)
            g_checksum_update(digest, (const void *)words, sizeof words);
    }
    void *known;
    if (g_hash_table_lookup_extended(finder->devices, g_checksum_get_string(digest), NULL, &known))
        return known;
    g_autoptr(GBytes) smaps = proc_read_of_thread(raw->pid, raw->tid, "smaps", MAPS_SIZE_MAX);
    const bool device = !smaps || smaps_show_device(UNCONST(g_bytes_get_data(smaps, NULL)));
    if (g_hash_table_size(finder->devices) == REMEMBERED_MAX)
        g_hash_table_remove_all(finder->devices);
    g_hash_table_insert(finder->devices, g_strdup(g_checksum_get_string(digest)),
                        GINT_TO_POINTER(device));
    return device;
}

// The kernel takes its copy of the instruction from the file. A debugger, or the program itself,
// may have changed the one in memory.
static bool is_in_memory(uint32_t pid, uint64_t address, const uint8_t *bytes, size_t size)
{
    g_autofree char *path = g_strdup_printf("/proc/%u/mem", pid);
    const int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return false;
    uint8_t found[ZYDIS_MAX_INSTRUCTION_LENGTH];
    const bool same =
        pread(fd, found, size, (off_t)address) == (ssize_t)size && memcmp(found, bytes, size) == 0;
    close(fd);
    return same;
}

static enum site_result judge(const struct site_finder *finder, const struct sample *sample,
                              struct load_site *site)
{
    struct found_function function;
    if (!find_function(finder, sample->ip, &function))
        return SITE_NONE;
    const struct instruction *load =
        listing_around(function.listing, sample->ip - function.address);
    if (!load)
        return SITE_NONE;
    const uint8_t *bytes = function.code.bytes + load->offset;
    if (!load->operand.computable ||
        !(g_hash_table_contains(finder->reached, load) ||
          probing_is_all_code(&function.code, function.listing)) ||
        !probing_is_faithful(bytes, load) ||
        !is_in_memory(sample->raw->pid, sample->ip, bytes, load->length))
        return SITE_UNSAFE;
    *site = (struct load_site){function.file->fd, function.code.start + load->offset,
                               load->operand.size, operand_formula(&load->operand, load->length)};
    return maps_device(finder, sample->raw) ? SITE_DEVICE : SITE_FOUND;
}

enum site_result site_finder_find(struct site_finder *finder, const uint8_t *record,
                                  struct load_site *site)
{
    struct sample_walk walk =
        sample_walk_over(finder->parser, &(struct run){record, record_header(record).size});
    struct raw_sample raw;
    if (!sample_walk_parse(&walk, &raw, 1) || raw.registers_abi != PERF_SAMPLE_REGS_ABI_64)
        return SITE_NONE;
    g_autoptr(GBytes) maps = proc_read_of_thread(raw.pid, raw.tid, "maps", MAPS_SIZE_MAX);
    g_array_set_size(finder->mappings, 0);
    for (char *rest = maps ? UNCONST(g_bytes_get_data(maps, NULL)) : NULL; rest;) {
        struct sideband map = {.kind = SIDEBAND_MAP, .pid = raw.pid};
        if (proc_maps_parse_line(strsep(&rest, "\n"), &map))
            g_array_append_val(finder->mappings, map);
    }
    struct sample sample;
    uint64_t outcomes[OUTCOME_COUNT] = {0};
    if (!finder->backend->decode(finder->decoder, &raw, 1, &sample, outcomes) ||
        sample.op != OP_LOAD)
        return SITE_NONE;
    return judge(finder, &sample, site);
}
