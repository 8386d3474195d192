// libFuzzer's entry, for each parser of ours. $MEMLENS_FUZZ names the target. It runs in the folder
// that seeds.py has filled, and scripts/fuzz starts it there.
#include "base/files.h"
#include "base/order.h"
#include "cli/cli.h"
#include "perfdata/extension.h"
#include "perfdata/recording.h"
#include "process/jit_image.h"
#include "symbolize/common/go_table.h"
#include "symbolize/symbol_text.h"
#include "tests/fuzz/debug_info.h"
#include "tests/fuzz/program.h"
#include "tests/fuzz/unwind.h"

#include <stdlib.h>
#include <unistd.h>

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

struct command {
    int (*run)(int argc, char **argv);
    const char *words;
};

// seeds.py knows how many there are of these, and of the options.
static const struct command views[] = {
    {cli_report, "input"},
    {cli_report, "input --by function,thread,cpu --threads 3 --format json"},
    {cli_report, "input --by member,mapping,memory-node,region --format csv"},
    {cli_report, "input --by cacheline,cpu-node,caller --call-graph --format markdown"},
    {cli_report, "input --by object --format html"},
    {cli_sharing, "input"},
    {cli_annotate, "* input"},
    {cli_timeline, "input"},
    {cli_flame, "input base.data"},
    {cli_diff, "input input --by line"},
    {cli_export, "input"},
    {cli_export, "input --format folded"},
    {cli_archive, "input -o output"},
    {cli_plot, "input -o figures"},
};

// The value follows the last word. None of these starts a program or opens an event.
static const struct command options[] = {
    {cli_report, "base.data --by="},
    {cli_report, "base.data --sort="},
    {cli_report, "base.data --top="},
    {cli_report, "base.data --pid="},
    {cli_report, "base.data --time="},
    {cli_report, "base.data --level="},
    {cli_report, "base.data --op="},
    {cli_report, "base.data --function="},
    {cli_report, "base.data --region="},
    {cli_timeline, "base.data --interval="},
    {cli_flame, "base.data --metric="},
    {cli_diff, "base.data base.data --work="},
    {cli_diff, "base.data base.data --min-effect="},
    {cli_diff, "base.data base.data --fail-above="},
    {cli_diff, "base.data --time 0-1 --vs-time="},
    {cli_plot, "base.data -o figures --range="},
    {cli_plot, "base.data -o figures --bins="},
    {cli_plot, "base.data -o figures --title="},
    {cli_plot, "base.data -o figures --log-latency --size="},
    {cli_record, "--dry-run --sysfs sysfs --cpu="},
    {cli_record, "--dry-run --sysfs sysfs -a --period="},
    {cli_record, "--dry-run --sysfs sysfs -a --ldlat="},
    {cli_record, "--dry-run --sysfs sysfs -a --duration="},
    {cli_record, "--dry-run --sysfs sysfs -a --max-size="},
};

static void run(const struct command *command, const char *more, const char *value)
{
    g_autofree char *line = g_strconcat(command->words, more, NULL);
    g_auto(GStrv) words = g_strsplit(line, " ", 0);
    const guint count = g_strv_length(words);
    g_autofree char *last = g_strconcat(words[count - 1], value, NULL);
    g_autofree char **argv = g_new0(char *, count + 2); // The parser rearranges it.
    memcpy(argv + 1, words, count * sizeof *words);
    argv[0] = argv[count] = last;
    const int status = command->run((int)count + 1, argv);
    g_assert_cmpint(status, <=, STATUS_UNDECIDED);
}

static void write_file(const char *path, const uint8_t *data, size_t size)
{
    g_assert_true(g_file_set_contents_full(path, (const char *)data, (gssize)size,
                                           G_FILE_SET_CONTENTS_NONE, 0600, NULL));
}

static void view(uint8_t choice, const char *more, const uint8_t *data, size_t size)
{
    write_file("input", data, size);
    run(&views[choice % G_N_ELEMENTS(views)], more, "");
}

// A file that has lost its end names no kernel. Without a list, it would be given /proc/kallsyms.
static void fuzz_recording(const uint8_t *data, size_t size)
{
    view(data[0], " --kallsyms base.kallsyms", data + 1, size - 1);
}

// As from `perf record --threads`. A mark separates the files, and the first has the header.
static void fuzz_directory(const uint8_t *data, size_t size)
{
    static const char mark[] = "NEXTFILE";
    static const char *const paths[] = {"threads/input/data", "threads/input/data.0",
                                        "threads/input/data.1", "threads/input/data.3"};
    const uint8_t *next = data + 1, *end = data + size;
    for (size_t i = 0; i < G_N_ELEMENTS(paths); i++) {
        unlink(paths[i]);
        if (!next)
            continue;
        const uint8_t *found = memmem(next, (size_t)(end - next), mark, strlen(mark));
        write_file(paths[i], next, (size_t)((found ?: end) - next));
        next = found ? found + strlen(mark) : NULL;
    }
    g_assert_true(chdir("threads") == 0);
    run(&views[data[0] % G_N_ELEMENTS(views)], " --kallsyms ../base.kallsyms", "");
    g_assert_true(chdir("..") == 0);
}

// In a recording these are packed, and would not outlive a mutation. The second byte picks the
// name, and the rest goes between the header of a pipe and the samples that ask for it.
static void fuzz_attachment(const uint8_t *data, size_t size)
{
    static const char *const names[] = {
        ATTACHMENT_NAMES, ATTACHMENT_ALLOCATIONS, ATTACHMENT_PAGES, ATTACHMENT_KALLSYMS,
        "perf-1.map",     ATTACHMENT_CHAINS,      "jit-1.dump"};
    const char *name = names[data[1] % G_N_ELEMENTS(names)];
    g_autoptr(GBytes) base = file_read_regular(
        g_str_equal(name, ATTACHMENT_CHAINS) ? "stacks.data" : "base.data", 0, SIZE_MAX / 2);
    g_autoptr(GBytes) content = g_bytes_new(data + 2, size - 2);
    g_autoptr(GByteArray) file = g_byte_array_new();
    const uint8_t *bytes = g_bytes_get_data(base, NULL);
    g_byte_array_append(file, bytes, PIPE_HEADER_SIZE);
    extension_add_attachment(file, name, content);
    g_byte_array_append(file, bytes + PIPE_HEADER_SIZE,
                        (guint)g_bytes_get_size(base) - PIPE_HEADER_SIZE);
    view(data[0], "", file->data, file->len);
}

static GArray *starts_of(const struct symbols *symbols)
{
    GArray *starts = g_array_new(false, false, sizeof(uint64_t));
    size_t count;
    const struct symbol *list = symbols_list(symbols, &count);
    for (size_t i = 0; i < count; i++)
        g_array_append_val(starts, list[i].start);
    return starts;
}

// What a recording keeps of a text must name each address as the whole text did.
static void check_same_names(const struct symbols *whole, const struct symbols *kept,
                             const GArray *addresses)
{
    for (guint i = 0; i < addresses->len; i++) {
        const uint64_t address = g_array_index(addresses, uint64_t, i);
        const struct symbol *a = symbols_find(whole, address), *b = symbols_find(kept, address);
        g_assert_cmpstr(a ? a->name : NULL, ==, b ? b->name : NULL);
    }
}

static void fuzz_kallsyms(const uint8_t *data, size_t size)
{
    g_autoptr(GBytes) text = g_bytes_new(data, size);
    g_autoptr(kallsyms_t) whole = kallsyms_parse(text);
    g_autoptr(GArray) addresses = starts_of(whole->symbols);
    g_autoptr(GBytes) excerpt = kallsyms_excerpt(whole, addresses);
    g_autoptr(kallsyms_t) kept = kallsyms_parse(excerpt);
    check_same_names(whole->symbols, kept->symbols, addresses);
}

// What the recorder keeps of a JIT's file must name its code as the whole file does.
static void check_jit_codes(struct jit_codes *codes)
{
    g_autoptr(jit_history_t) history = jit_history_create(codes->list);
    const struct jit_code *list = (const void *)codes->list->data;
    g_autoptr(GArray) addresses = g_array_new(false, false, sizeof(uint64_t));
    for (guint i = 0; i < codes->list->len; i += 2)
        g_array_append_val(addresses, list[i].address);
    g_array_sort(addresses, order_u64);
    g_autoptr(GArray) excerpt = jit_history_excerpt(history, addresses);
    g_autoptr(GBytes) dump = jitdump_write(excerpt);
    g_autoptr(jit_image_t) kept = jit_image_create(dump);
    for (guint i = 0; i < codes->list->len; i += 2) {
        const uint64_t address = list[i].address, time = list[i / 2].time;
        const struct jit_find expected = jit_history_find(history, address, time);
        uint64_t offset = 0;
        const struct jit_find found = jit_image_find(kept, address, time, &offset);
        g_assert((found.index == NO_JIT_CODE) == (expected.index == NO_JIT_CODE));
        if (found.index == NO_JIT_CODE)
            continue;
        offset += address - found.start;
        const struct jit_part *part = jit_image_part(kept, offset);
        g_assert(offset - part->offset == address - list[expected.index].address);
        g_assert(part->code->size == list[expected.index].size);
        const struct jit_line *line = jit_image_line(kept, offset);
        g_assert(!line || (line->line && *line->file));
    }
}

static void fuzz_jit(const uint8_t *data, size_t size)
{
    g_autoptr(GBytes) text = g_bytes_new(data, size);
    symbols_destroy(jit_map_parse(text));
    g_autoptr(jit_codes_t) codes = jit_map_read(text);
    for (guint i = 0; i < codes->list->len; i++)
        g_array_index(codes->list, struct jit_code, i).time = i;
    check_jit_codes(codes);
}

static void fuzz_jitdump(const uint8_t *data, size_t size)
{
    g_autoptr(GBytes) dump = g_bytes_new(data, size);
    jit_image_destroy(jit_image_create(dump));
    g_autoptr(jit_codes_t) codes = jitdump_parse(dump);
    check_jit_codes(codes);
}

// The bytes are a whole ELF file.
static void fuzz_go(const uint8_t *data, size_t size)
{
    g_autoptr(GBytes) content = g_bytes_new(data, size);
    g_autoptr(elf_file_t) file = elf_file_from_bytes("", content, NULL);
    g_autofree struct go_table *table = file ? go_table_find(file) : NULL;
    if (!table)
        return;
    g_autoptr(symbols_t) functions = symbols_create();
    go_table_add_functions(table, functions);
    symbols_sort(functions);
    g_autoptr(GArray) starts = starts_of(functions);
    for (guint i = 0; i < starts->len; i++) {
        for (uint64_t offset = 0; offset < 16; offset += 5)
            g_array_unref(go_table_frames(table, g_array_index(starts, uint64_t, i) + offset));
    }
}

static void fuzz_option(const uint8_t *data, size_t size)
{
    g_autofree char *value = g_strndup((const char *)data + 1, size - 1);
    run(&options[data[0] % G_N_ELEMENTS(options)], "", value);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const struct {
        const char *name;
        void (*fuzz)(const uint8_t *data, size_t size);
    } targets[] = {{"recording", fuzz_recording}, {"attachment", fuzz_attachment},
                   {"kallsyms", fuzz_kallsyms},   {"go", fuzz_go},
                   {"unwind", fuzz_unwind},       {"jit", fuzz_jit},
                   {"jitdump", fuzz_jitdump},     {"option", fuzz_option},
                   {"directory", fuzz_directory}, {"program", fuzz_program},
                   {"dwarf", fuzz_debug_info}};
    g_log_set_always_fatal(G_LOG_LEVEL_CRITICAL | G_LOG_LEVEL_WARNING);
    for (size_t i = 0; i < G_N_ELEMENTS(targets); i++) {
        if (g_strcmp0(g_getenv("MEMLENS_FUZZ"), targets[i].name) == 0) {
            if (size >= 2)
                targets[i].fuzz(data, size);
            return 0;
        }
    }
    g_error("$MEMLENS_FUZZ names no target");
}
