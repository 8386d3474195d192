// The resolver is asked about the code of this program.
#include "symbolize/common/elf_file.h"
#include "symbolize/resolver.h"
#include "tests/unit/unit.h"

#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

#define PATIENCE_SECONDS 60

struct asker {
    struct resolver *resolver;
    struct site site;
    gint tid;
};

static void *ask_for_location(void *context)
{
    struct asker *asker = context;
    g_atomic_int_set(&asker->tid, gettid());
    return UNCONST(resolver_location(asker->resolver, asker->site));
}

static void *ask_for_function(void *context)
{
    const struct asker *asker = context;
    return UNCONST(resolver_function(asker->resolver, asker->site)->name);
}

static char *read_of_thread(pid_t tid, const char *name)
{
    g_autofree char *path = g_strdup_printf("/proc/self/task/%d/%s", tid, name);
    char *text;
    return g_file_get_contents(path, &text, NULL, NULL) ? text : NULL;
}

static void signal_children(int number)
{
    g_autofree char *children = read_of_thread(gettid(), "children");
    for (char *next = children; next && g_ascii_isdigit(*next); next++)
        kill((pid_t)strtol(next, &next, 10), number);
}

static void wait_until_asleep(struct asker *asker)
{
    for (unsigned i = 0; i < PATIENCE_SECONDS * 100; i++, g_usleep(10000)) {
        g_autofree char *status = read_of_thread(g_atomic_int_get(&asker->tid), "status");
        if (status && strstr(status, "State:\tS"))
            return;
    }
}

TEST(other_threads_go_on_while_one_waits_for_a_helper)
{
    g_autofree char *path = g_file_read_link("/proc/self/exe", NULL);
    g_autoptr(elf_file_t) file = elf_file_open(path, NULL);
    if (!elf_file_has_debug(file, "info"))
        SKIP("the tests were built without -g");
    struct recording *recording = recording_create();
    struct images *images = images_create();
    images_begin(images, recording);
    const struct sideband map = {SIDEBAND_MAP, .name = path, .executable = true,
                                 .build_id = file->build_id};
    const GElf_Phdr *code = &g_array_index(file->segments, GElf_Phdr, 0);
    const uint64_t address =
        (uintptr_t)ask_for_location - getauxval(AT_ENTRY) + file->header.e_entry;
    const struct symbol_options options = {0};
    struct asker asker = {
        resolver_create(images, &options),
        {images_intern(images, &map, &(uint64_t){0}), address - code->p_vaddr + code->p_offset}};
    resolver_start_helpers(asker.resolver);
    signal_children(SIGSTOP);

    pthread_t waiting, other;
    pthread_create(&waiting, NULL, ask_for_location, &asker);
    wait_until_asleep(&asker);
    pthread_create(&other, NULL, ask_for_function, &asker);
    void *name = NULL, *location;
    const int status =
        pthread_timedjoin_np(other, &name, &(struct timespec){time(NULL) + PATIENCE_SECONDS});
    CHECK_TEXT(name, "ask_for_location");
    signal_children(SIGCONT);
    if (status != 0)
        pthread_join(other, NULL);
    pthread_join(waiting, &location);
    CHECK_TEXT(location ? ((const struct location *)location)->frames[0].function : NULL,
               "ask_for_location");

    resolver_destroy(asker.resolver);
    images_destroy(images);
    recording_destroy(recording);
}
