// Prints what each memory instruction accesses, for tests and benchmarks:
//
//   list_accesses BINARY               every function of an x86-64 program
//   list_accesses --json BINARY        the same in JSON lines, with layouts and languages
//   list_accesses --archived BINARY    the same again, but read from an archive of it
//   list_accesses RECORDING VMLINUX    the sampled functions of the kernel itself
//
// A line of text has these fields, between tabs: address, function, why it has no type (or the word
// for TYPED), type, member, the type's size, offset, width, and the instruction.
#include "base/text.h"
#include "session/session.h"
#include "symbolize/archive_writer.h"
#include "symbolize/common/elf_file.h"
#include "symbolize/common/elf_tables.h"
#include "symbolize/resolver.h"
#include "x86/disassembly.h"
#include "x86/listing.h"

#include <inttypes.h>
#include <stdio.h>

enum mode {
    MODE_TEXT,
    MODE_JSON,
    MODE_ARCHIVED
};

struct line {
    struct site site;
    char *instruction;
};

struct walk {
    struct site start;
    const struct listing *listing;
    GArray *lines;
};

static void add_line(void *context, const struct disassembled *each)
{
    const struct walk *walk = context;
    const struct instruction *instruction = listing_around(walk->listing, each->offset);
    if (!instruction || instruction->access == ACCESS_NONE)
        return;
    const struct line line = {{walk->start.image, walk->start.offset + each->offset},
                              g_strdup(each->text)};
    g_array_append_val(walk->lines, line);
}

static void add_function(struct resolver *resolver, struct site site, GArray *lines)
{
    struct code code;
    if (!resolver_code(resolver, site, &code))
        return;
    struct listing *listing = listing_create(&code, true);
    disassemble(&code, NULL, add_line, &(struct walk){{site.image, code.start}, listing, lines});
    listing_destroy(listing);
}

static int compare_sites(const void *left, const void *right)
{
    const struct site *a = left, *b = right;
    return (a->offset > b->offset) - (a->offset < b->offset);
}

static json_t *json_of_layout(const struct type_layout *layout)
{
    json_t *members = json_array();
    for (const struct layout_member *each = layout->members; each < layout->members + layout->count;
         each++)
        json_array_append_new(
            members,
            json_pack("{so so so sI sI sI si sb sb sb sb}", "name", text_to_json(each->name),
                      "type", text_to_json(each->type), "declaration",
                      text_to_json(each->declaration), "offset", (json_int_t)each->offset, "size",
                      (json_int_t)each->size, "data_size", (json_int_t)each->data_size, "access",
                      (int)each->access, "empty", each->is_empty, "aligned", each->is_aligned,
                      "tag", each->is_tag, "niche", each->is_niche));
    return json_pack("{so ss ss? sI sI sb so}", "name", text_to_json(layout->name), "keyword",
                     layout->keyword, "language", language_names[layout->language], "size",
                     (json_int_t)layout->size, "asked_alignment",
                     (json_int_t)layout->asked_alignment, "typedef", layout->is_typedef, "members",
                     members);
}

static void print_json(struct resolver *resolver, const GArray *lines)
{
    for (guint i = 0; i < lines->len; i++) {
        resolver_expect_layout(resolver, g_array_index(lines, struct line, i).site);
        resolver_expect_language(resolver, g_array_index(lines, struct line, i).site);
    }
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    for (guint i = 0; i < lines->len; i++) {
        const struct site site = g_array_index(lines, struct line, i).site;
        const struct typed_access *access = resolver_access(resolver, site);
        const struct type_layout *layout = resolver_layout(resolver, site);
        json_t *used = json_array();
        for (uint32_t k = 0; layout && k < layout->count; k++) {
            if (layout_is_accessed(layout, &layout->members[k], access))
                json_array_append_new(used, text_to_json(layout->members[k].name));
        }
        json_auto_t *object = json_pack(
            "{so ss? so so so*}", "function", text_to_json(resolver_function(resolver, site)->name),
            "language", language_names[resolver_language(resolver, site)], "member",
            text_to_json(access->member), "uses", used, "layout",
            layout && g_hash_table_add(seen, UNCONST(layout)) ? json_of_layout(layout) : NULL);
        json_dumpf(object, stdout, JSON_COMPACT);
        putchar('\n');
    }
}

static void line_clear(void *line)
{
    g_free(((struct line *)line)->instruction);
}

// Of struct line. The sites are in one image. A function counts once, however many of them it
// holds.
static GArray *lines_of_functions(struct resolver *resolver, GArray *sites)
{
    g_array_sort(sites, compare_sites);
    g_autoptr(GHashTable) seen = g_hash_table_new(NULL, NULL);
    GArray *lines = g_array_new(false, false, sizeof(struct line));
    g_array_set_clear_func(lines, line_clear);
    for (guint i = 0; i < sites->len; i++) {
        const struct site site = g_array_index(sites, struct site, i);
        if (g_hash_table_add(seen, UNCONST(resolver_function(resolver, site))))
            add_function(resolver, site, lines);
    }
    return lines;
}

static void print_text(struct resolver *resolver, const GArray *lines)
{
    for (guint i = 0; i < lines->len; i++)
        resolver_expect_access(resolver, g_array_index(lines, struct line, i).site);
    for (guint i = 0; i < lines->len; i++) {
        const struct line *line = &g_array_index(lines, struct line, i);
        const struct typed_access *access = resolver_access(resolver, line->site);
        const char *function = resolver_function(resolver, line->site)->name;
        printf("%" PRIx64 "\t%s\t%s\t%s\t%s\t%" PRIu64 "\t%" PRIu64 "\t%" PRIu32 "\t%s\n",
               resolver_address(resolver, line->site), function ?: "",
               untyped_names[access->untyped].word, access->type ?: "", access->member ?: "",
               access->type_size, access->offset, access->width, line->instruction);
    }
}

static void find_functions(const struct elf_file *file, const struct image *image, GArray *sites)
{
    const struct symtab table = symtab_open(file->elf, elf_file_find(file, ".symtab"));
    struct symtab_entry entry;
    GElf_Shdr section;
    for (uint64_t i = 0; symtab_read(&table, i, &entry); i++) {
        const GElf_Sym *symbol = &entry.symbol;
        if (GELF_ST_TYPE(symbol->st_info) != STT_FUNC || !symbol->st_size ||
            !gelf_getshdr(elf_getscn(file->elf, entry.section), &section))
            continue;
        const struct site site = {image, symbol->st_value - section.sh_addr + section.sh_offset};
        g_array_append_val(sites, site);
    }
}

static void attach_archive(struct recording *recording, struct resolver *resolver,
                           const GArray *lines)
{
    g_autoptr(GArray) lookups = g_array_new(false, false, sizeof(struct lookup));
    for (guint i = 0; i < lines->len; i++) {
        const struct site site = g_array_index(lines, struct line, i).site;
        g_array_append_vals(lookups, (struct lookup[]){{LOOKUP_SITE, site}, {LOOKUP_ACCESS, site}},
                            2);
    }
    g_hash_table_insert(recording->attachments, g_strdup(ATTACHMENT_NAMES),
                        archive_make(resolver, lookups));
}

static void list_binary(const struct elf_file *file, GArray *sites, enum mode mode)
{
    static const struct symbol_options no_options;
    struct recording *recording = recording_create();
    struct images *images = images_create();
    images_begin(images, recording);
    g_autofree char *path = g_canonicalize_filename(file->path, NULL);
    const struct sideband map = {SIDEBAND_MAP, .name = path, .executable = true,
                                 .build_id = file->build_id};
    find_functions(file, images_intern(images, &map, &(uint64_t){0}), sites);
    struct resolver *resolver = resolver_create(images, &no_options);
    g_autoptr(GArray) lines = lines_of_functions(resolver, sites);
    if (mode == MODE_ARCHIVED) {
        attach_archive(recording, resolver, lines);
        resolver_destroy(resolver);
        resolver = resolver_create(images, &no_options);
        // It would have one if it fell back to the file.
        g_assert_null(resolver_unwind_table(resolver, g_array_index(sites, struct site, 0).image));
    }
    (mode == MODE_TEXT ? print_text : print_json)(resolver, lines);
    resolver_destroy(resolver);
    images_destroy(images);
    recording_destroy(recording);
}

static bool list_kernel(const char *path, const char *vmlinux, GArray *sites, GError **error)
{
    struct session_request request = {.symbols = {.vmlinux = (char *[]){UNCONST(vmlinux), NULL}}};
    const char *const paths[] = {path, NULL};
    g_autoptr(session_t) session = session_create(paths, &request, error);
    if (!session)
        return false;
    const struct profile *profile = session->profiles->pdata[0];
    FOR_EACH_CELL (cell, profile->cells) {
        if (cell->site.image->kind == IMAGE_KERNEL)
            g_array_append_val(sites, cell->site);
    }
    g_autoptr(GArray) lines = lines_of_functions(session->catalog.resolver, sites);
    print_text(session->catalog.resolver, lines);
    return true;
}

int main(int argc, char **argv)
{
    if (argc < 2 || argc > 3) {
        fputs("usage: list_accesses [--json | --archived] BINARY | RECORDING VMLINUX\n", stderr);
        return 2;
    }
    g_autoptr(GArray) sites = g_array_new(false, false, sizeof(struct site));
    const enum mode mode = argc < 3                             ? MODE_TEXT
                           : g_str_equal(argv[1], "--json")     ? MODE_JSON
                           : g_str_equal(argv[1], "--archived") ? MODE_ARCHIVED
                                                                : MODE_TEXT;
    g_autoptr(elf_file_t) file = elf_file_open(argv[mode == MODE_TEXT ? 1 : 2], NULL);
    g_autoptr(GError) error = NULL;
    if (file) {
        list_binary(file, sites, mode);
    } else if (!list_kernel(argv[1], argv[2], sites, &error)) {
        fprintf(stderr, "list_accesses: %s\n", error->message);
        return 1;
    }
    return 0;
}
