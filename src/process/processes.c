#include "process/processes.h"

#include "memlens/error.h"

// One program in one process: from its fork or exec, to its next exec or its exit.
struct process {
    uint32_t pid;
    uint64_t born, died;
    struct address_space *spaces[SPACE_COUNT];
    struct mapping program; // The code of the file that it ran by exec, if that was recorded.
    bool awaits_program;
    bool has_file; // It has mapped the code of some file.
    uint32_t other_threads;
    bool leader_exited;
    struct process *older, *newer; // With the same pid.
};

struct processes {
    struct images *images;
    struct vmas *vmas; // NULL unless mappings of data are followed.
    bool keeps_code;
    GHashTable *newest; // By pid.
    GQueue dead;        // In order of death.
    uint64_t horizon;
    size_t mappings;
    struct address_space *kernel;
    GHashTable *jits; // Each one's IMAGE_JIT, by pid.
};

struct processes *processes_create(struct images *images, struct vmas *vmas, bool keeps_code)
{
    struct processes *processes = g_new(struct processes, 1);
    *processes = (struct processes){images,
                                    vmas,
                                    keeps_code,
                                    g_hash_table_new(NULL, NULL),
                                    .kernel = address_space_create(),
                                    .jits = g_hash_table_new(NULL, NULL)};
    return processes;
}

static size_t process_size(const struct process *process)
{
    return address_space_size(process->spaces[SPACE_CODE]) +
           address_space_size(process->spaces[SPACE_DATA]);
}

static void process_destroy(struct process *process)
{
    for (enum space space = SPACE_CODE; space < SPACE_COUNT; space++)
        address_space_destroy(process->spaces[space]);
    g_free(process);
}

void processes_destroy(struct processes *processes)
{
    g_autoptr(GList) newest = g_hash_table_get_values(processes->newest);
    for (const GList *link = newest; link; link = link->next) {
        for (struct process *process = link->data, *older; process; process = older) {
            older = process->older;
            process_destroy(process);
        }
    }
    g_hash_table_unref(processes->newest);
    g_hash_table_unref(processes->jits);
    g_queue_clear(&processes->dead);
    address_space_destroy(processes->kernel);
    g_free(processes);
}

static struct process *newest_process(const struct processes *processes, uint32_t pid)
{
    return g_hash_table_lookup(processes->newest, GUINT_TO_POINTER(pid));
}

static void end_process(struct processes *processes, struct process *process, uint64_t timestamp)
{
    if (process && process->died == STILL_ALIVE) {
        process->died = timestamp;
        g_queue_push_tail(&processes->dead, process);
    }
}

static struct process *begin_process(struct processes *processes, uint32_t pid, uint64_t timestamp,
                                     const struct process *parent)
{
    struct process *process = g_new(struct process, 1);
    *process = (struct process){
        .pid = pid,
        .born = timestamp,
        .died = STILL_ALIVE,
        .program = parent ? parent->program : (struct mapping){0},
        .has_file = parent && parent->has_file,
        .older = newest_process(processes, pid),
    };
    for (enum space space = SPACE_CODE; space < SPACE_COUNT; space++)
        process->spaces[space] = parent && (space == SPACE_CODE || processes->vmas)
                                     ? address_space_copy(parent->spaces[space])
                                     : address_space_create();
    if (process->older)
        process->older->newer = process;
    end_process(processes, process->older, timestamp);
    g_hash_table_insert(processes->newest, GUINT_TO_POINTER(pid), process);
    processes->mappings += process_size(process);
    return process;
}

static struct process *running_process(struct processes *processes, uint32_t pid,
                                       uint64_t timestamp)
{
    return newest_process(processes, pid) ?: begin_process(processes, pid, timestamp, NULL);
}

// A program that wants its code on huge pages copies it to anonymous memory at the same address.
// Only the program is known to be there still: a library may have been unloaded, with no record.
static void keep_program(struct images *images, struct process *process, struct mapping *mapping)
{
    const struct mapping *program = &process->program;
    const enum image_kind kind = mapping->first.image->kind;
    if (kind == IMAGE_FILE && !process->has_file)
        images_mark_program(images, mapping->first.image);
    process->has_file |= kind == IMAGE_FILE;
    if (kind == IMAGE_FILE && process->awaits_program) {
        process->program = *mapping;
        process->awaits_program = false;
    } else if (kind == IMAGE_ANONYMOUS && program->start <= mapping->start &&
               mapping->end <= program->end) {
        mapping->first = mapping_site(program, mapping->start);
    }
}

static void add_jit(struct processes *processes, uint32_t pid)
{
    const struct image *image = images_intern_jit(processes->images, pid);
    if (image)
        g_hash_table_insert(processes->jits, GUINT_TO_POINTER(pid), UNCONST(image));
}

static void apply_map(struct processes *processes, const struct sideband *record, enum space kind)
{
    struct mapping mapping = {
        .start = record->start, .born = record->timestamp, .died = STILL_ALIVE};
    if (__builtin_add_overflow(record->start, record->length, &mapping.end))
        mapping.end = UINT64_MAX;
    struct address_space *space =
        record->kernel ? processes->kernel
                       : running_process(processes, record->pid, record->timestamp)->spaces[kind];
    if (kind == SPACE_CODE) {
        if (image_kind_of(record) == IMAGE_ANONYMOUS || jitdump_has_name(record->name))
            add_jit(processes, record->pid);
        mapping.first.image = images_intern(processes->images, record, &mapping.first.offset);
        if (!record->kernel)
            keep_program(processes->images, newest_process(processes, record->pid), &mapping);
    } else if (!g_str_equal(record->name, UNKNOWN_MAP_NAME)) {
        const struct mapping *below =
            address_space_find(space, record->start - 1, record->timestamp);
        mapping.vma = vmas_intern(processes->vmas, record, below ? below->vma : NULL);
    }
    processes->mappings -= address_space_size(space);
    // perf's map of the kernel may span those of the modules, and come after them.
    if (kind == SPACE_CODE && mapping.first.image->kind == IMAGE_KERNEL)
        address_space_map_beneath(space, &mapping);
    else
        address_space_map(space, &mapping,
                          kind == SPACE_CODE && processes->keeps_code ? 0 : processes->horizon);
    processes->mappings += address_space_size(space);
}

static void apply_exit(struct processes *processes, const struct sideband *record)
{
    struct process *process = newest_process(processes, record->pid);
    if (!process)
        return;
    if (record->tid == record->pid)
        process->leader_exited = true;
    else if (process->other_threads)
        process->other_threads--;
    if (process->leader_exited && !process->other_threads)
        end_process(processes, process, record->timestamp);
}

static void empty_data(struct processes *processes, struct process *process)
{
    processes->mappings -= address_space_size(process->spaces[SPACE_DATA]);
    address_space_destroy(process->spaces[SPACE_DATA]);
    process->spaces[SPACE_DATA] = address_space_create();
}

bool processes_have_too_much_data(const struct processes *processes)
{
    return processes->vmas &&
           (processes->mappings > MAPPINGS_MAX / 2 || vmas_are_full(processes->vmas));
}

void processes_drop_data(struct processes *processes)
{
    g_autoptr(GList) newest = g_hash_table_get_values(processes->newest);
    for (const GList *link = newest; link; link = link->next) {
        for (struct process *process = link->data; process; process = process->older)
            empty_data(processes, process);
    }
    processes->vmas = NULL;
}

bool processes_apply(struct processes *processes, const struct sideband *record, GError **error)
{
    if (record->kind == SIDEBAND_MAP && !record->kernel && record->length && processes->vmas)
        apply_map(processes, record, SPACE_DATA);
    if (record->kind == SIDEBAND_MAP && record->executable && record->length)
        apply_map(processes, record, SPACE_CODE);
    else if (record->kind == SIDEBAND_EXEC)
        begin_process(processes, record->pid, record->timestamp, NULL)->awaits_program = true;
    else if (record->kind == SIDEBAND_FORK && record->pid == record->parent_pid)
        running_process(processes, record->pid, record->timestamp)->other_threads++;
    else if (record->kind == SIDEBAND_FORK)
        begin_process(processes, record->pid, record->timestamp,
                      newest_process(processes, record->parent_pid));
    else if (record->kind == SIDEBAND_EXIT)
        apply_exit(processes, record);

    if (images_count(processes->images) > IMAGES_MAX)
        return FAIL(error, ERROR_LIMIT, "it has more than %d files and regions of code",
                    IMAGES_MAX);
    if (processes->mappings > MAPPINGS_MAX && !processes->vmas)
        return FAIL(error, ERROR_LIMIT, "it has more than %d mappings at a time", MAPPINGS_MAX);
    return true;
}

void processes_forget_before(struct processes *processes, uint64_t timestamp)
{
    processes->horizon = timestamp;
    while (processes->dead.head &&
           ((struct process *)processes->dead.head->data)->died < timestamp) {
        struct process *process = g_queue_pop_head(&processes->dead);
        if (processes->keeps_code && processes->mappings < MAPPINGS_MAX / 4) {
            empty_data(processes, process);
            continue;
        }
        if (process->older)
            process->older->newer = process->newer;
        if (process->newer)
            process->newer->older = process->older;
        else if (process->older)
            g_hash_table_insert(processes->newest, GUINT_TO_POINTER(process->pid), process->older);
        else
            g_hash_table_remove(processes->newest, GUINT_TO_POINTER(process->pid));
        processes->mappings -= process_size(process);
        process_destroy(process);
    }
}

static const struct process *process_at(const struct processes *processes, uint32_t pid,
                                        uint64_t timestamp)
{
    const struct process *process = newest_process(processes, pid);
    while (process && process->born > timestamp)
        process = process->older;
    return process;
}

// Narrows a mapping of anonymous code to what a JIT had put at the address by then.
static void find_jit_code(const struct processes *processes, uint64_t address, uint64_t timestamp,
                          struct mapping *mapping)
{
    const struct image *image =
        g_hash_table_lookup(processes->jits, GUINT_TO_POINTER(mapping->first.image->pid));
    if (!image)
        return;
    uint64_t offset = 0;
    const struct jit_find code = jit_image_find(image->jit, address, timestamp, &offset);
    const uint64_t start = MAX(mapping->start, code.start);
    *mapping = (struct mapping){start, MIN(mapping->end, code.end), MAX(mapping->born, code.since),
                                MIN(mapping->died, code.until),
                                code.index == NO_JIT_CODE
                                    ? mapping_site(mapping, start)
                                    : (struct site){image, offset + (start - code.start)}};
}

bool processes_find(const struct processes *processes, enum space space, uint32_t pid,
                    uint64_t address, uint64_t timestamp, struct mapping *found)
{
    const bool kernel = pid == KERNEL_PID && space == SPACE_CODE;
    const struct process *process = kernel ? NULL : process_at(processes, pid, timestamp);
    const struct address_space *mappings = kernel    ? processes->kernel
                                           : process ? process->spaces[space]
                                                     : NULL;
    const struct mapping *mapping =
        mappings ? address_space_find(mappings, address, timestamp) : NULL;
    if (!mapping)
        return false;
    *found = *mapping;
    if (space == SPACE_CODE && mapping->first.image->kind == IMAGE_ANONYMOUS)
        find_jit_code(processes, address, timestamp, found);
    if (process)
        found->born = MAX(found->born, process->born);
    if (process && process->newer)
        found->died = MIN(found->died, process->newer->born);
    return true;
}

void processes_files_around(const struct processes *processes, uint32_t pid, uint64_t address,
                            uint64_t timestamp, struct site sites[2])
{
    const struct process *process = process_at(processes, pid, timestamp);
    const struct mapping *around[2] = {0};
    if (process)
        address_space_around(process->spaces[SPACE_CODE], address, timestamp, around);
    unsigned count = 0;
    for (size_t i = 0; i < G_N_ELEMENTS(around); i++) {
        if (around[i] && around[i]->first.image->kind == IMAGE_FILE)
            sites[count++] = mapping_site(around[i], address);
    }
}
