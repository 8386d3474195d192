// As in the product, each input is read in a child process: the readers never free their memory,
// and libdwarf may crash or hang on a damaged file. Only a fault in our own code counts.
#include "tests/fuzz/debug_info.h"

#include "base/files.h"
#include "symbolize/common/elf_symbols.h"
#include "symbolize/common/finder.h"
#include "symbolize/dwarf/queries.h"

#include <dlfcn.h>
#include <execinfo.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#define PROGRAMS 6 // seeds.py builds as many.
#define CPU_SECONDS_MAX 5
#define CODE_SIZE_MAX 1024
#define STRIDE 3 // Between the addresses that are asked about.

// libFuzzer's counters of coverage, under the names that the linker gives their section's ends.
extern uint8_t counters[] __asm__("__start___sancov_cntrs");
extern uint8_t counters_end[] __asm__("__stop___sancov_cntrs");

// ASan calls this before it reports an error.
void excuse_libdwarf(void) __asm__("__asan_on_error");

// Every seed gives the same coverage, so libFuzzer would keep only the smallest. These extra
// counters make it keep one input of the right size for each section of each program.
__attribute__((section("__libfuzzer_extra_counters"),
               used)) static uint8_t whole_sections[PROGRAMS][UINT8_MAX + 1];

static bool is_child;

// The child ends either way, so it does not matter that these calls are unsafe in a signal handler.
// NOLINTBEGIN(bugprone-signal-handler)
void excuse_libdwarf(void)
{
    void *frames[64];
    for (int i = is_child ? backtrace(frames, G_N_ELEMENTS(frames)) : 0; i-- > 0;) {
        Dl_info place;
        if (dladdr(frames[i], &place) && strstr(place.dli_fname, "libdwarf"))
            _exit(EXIT_SUCCESS);
    }
}
// NOLINTEND(bugprone-signal-handler)

static void end_hang(G_GNUC_UNUSED int number)
{
    excuse_libdwarf();
    abort();
}

// Code is read through its segment, so the bytes are copied over the old ones. The section's header
// points to a second copy at the end of the file, where ASan sees a read that goes too far.
static GBytes *replace_section(GBytes *program, uint8_t choice, const uint8_t *data, size_t size,
                               uint8_t *is_whole)
{
    size_t old_size;
    const uint8_t *old = g_bytes_get_data(program, &old_size);
    uint8_t *bytes = g_malloc(old_size + size);
    memcpy(bytes, old, old_size);
    memcpy(bytes + old_size, data, size);
    const Elf64_Ehdr *header = (const void *)bytes;
    Elf64_Shdr *section =
        (Elf64_Shdr *)(void *)(bytes + header->e_shoff) + choice % header->e_shnum;
    is_whole[choice % header->e_shnum] = size == section->sh_size;
    if (section->sh_type == SHT_PROGBITS)
        memcpy(bytes + section->sh_offset, data, MIN(size, section->sh_size));
    section->sh_offset = old_size;
    section->sh_size = size;
    return g_bytes_new_take(bytes, old_size + size);
}

// The answer also takes the way from a helper to the main process.
static void ask(const struct query_source *source, struct result_pool *pool,
                struct dwarf_query query)
{
    g_autoptr(GByteArray) message = g_byte_array_new();
    query_types[query.kind].answer(source, &query, message);
    struct cursor cursor = cursor_over(message->data, message->len);
    union {
        const void *pointer;
        struct member member;
    } result;
    query_types[query.kind].read(&cursor, pool, &result);
    g_assert_true(!cursor.overrun && !cursor_left(&cursor));
}

static GPtrArray *find_split(void *file, const char *name, const char *directory)
{
    static const struct symbol_options options;
    return finder_split_debug(finder_create(&options), file, name, directory);
}

// The addresses come from the sound program.
static void ask_about_all(const char *path, GBytes *program, GBytes *damaged)
{
    const struct elf_file *sound = elf_file_from_bytes(path, program, NULL);
    struct elf_file *file = elf_file_from_bytes(path, damaged, NULL);
    const struct symbol_options options = {0};
    struct elf_file *shared = finder_shared_debug(finder_create(&options), file);
    struct debug_info *info =
        debug_info_create(file, (struct related_files){shared, find_split, file});
    const struct query_source source = {info, typed_code_create(info), file};
    struct result_pool pool = result_pool_create();
    debug_info_warm_up(info);

    struct symbols *symbols = symbols_create();
    elf_symbols_add(sound, symbols);
    elf_symbols_add_variables(sound, symbols);
    symbols_sort(symbols);
    size_t count;
    const struct symbol *list = symbols_list(symbols, &count);
    for (const struct symbol *each = list; each < list + count; each++) {
        const bool is_code = elf_file_code(sound, each->start).bytes;
        for (uint64_t at = 0; at < MIN(each->end - each->start, CODE_SIZE_MAX); at += STRIDE) {
            if (is_code) {
                ask(&source, &pool, (struct dwarf_query){file, QUERY_LOCATION, each->start + at});
                ask(&source, &pool, (struct dwarf_query){file, QUERY_ACCESS, each->start + at});
                ask(&source, &pool, (struct dwarf_query){file, QUERY_LAYOUT, each->start + at});
                ask(&source, &pool, (struct dwarf_query){file, QUERY_LANGUAGE, each->start + at});
            } else {
                ask(&source, &pool, (struct dwarf_query){file, QUERY_MEMBER, each->start, at});
                at *= 2;
            }
        }
    }
}

__attribute__((no_sanitize("address", "coverage"))) static void copy_counters(uint8_t *to,
                                                                              const uint8_t *from)
{
    for (ptrdiff_t i = 0; i < counters_end - counters; i++)
        ((volatile uint8_t *)to)[i] = from[i];
}

void fuzz_debug_info(const uint8_t *data, size_t size)
{
    g_autofree char *path = g_strdup_printf("program-%d/types", data[0] % PROGRAMS);
    g_autoptr(GBytes) program = file_read_regular(path, 0, SIZE_MAX / 2);
    g_autoptr(GBytes) damaged =
        replace_section(program, data[1], data + 2, size - 2, whole_sections[data[0] % PROGRAMS]);
    const size_t shared_size = (size_t)(counters_end - counters);
    uint8_t *shared =
        mmap(NULL, shared_size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    const pid_t child = fork();
    g_assert_true(shared != MAP_FAILED && child >= 0);
    if (child == 0) {
        is_child = true;
        signal(SIGVTALRM, end_hang);
        setitimer(ITIMER_VIRTUAL, &(struct itimerval){.it_value = {CPU_SECONDS_MAX}}, NULL);
        ask_about_all(path, program, damaged);
        copy_counters(shared, counters);
        _exit(EXIT_SUCCESS);
    }
    int status;
    g_assert_true(TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) == child && status == 0);
    copy_counters(counters, shared);
    munmap(shared, shared_size);
}
