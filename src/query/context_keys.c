// The keys that go by who took a sample, when, and how it was served.
#include "query/code_keys.h"

#include <inttypes.h>

static uint64_t task_word(const struct batch *batch, const struct raw_sample *raw, uint32_t id)
{
    return (uint64_t)locator_thread_name(batch->locator, raw, id).id << 32 | id;
}

OF_SAMPLE(process_of)
{
    return task_word(batch, sample->raw, sample->raw->pid);
}

OF_SAMPLE(thread_of)
{
    return task_word(batch, sample->raw, sample->raw->tid);
}

OF_SAMPLE(cpu_of)
{
    return sample->raw->cpu;
}

static char *describe_task(const struct catalog *catalog, uint64_t word, const char *name_field,
                           const char *id_field, json_t *fields)
{
    g_autofree char *name =
        key_set_text(fields, name_field, threads_name(catalog->threads, (uint32_t)(word >> 32)));
    fields_set_integer(fields, id_field, true, (int32_t)word);
    return g_strdup_printf("%s (%d)", name, (int32_t)word);
}

DESCRIBE(describe_process)
{
    return describe_task(catalog, value.first, "process", "pid", fields);
}

DESCRIBE(describe_thread)
{
    return describe_task(catalog, value.first, "thread", "tid", fields);
}

DESCRIBE(describe_cpu)
{
    fields_set_integer(fields, "cpu", true, (int64_t)value.first);
    return g_strdup_printf("%" PRIu64, value.first);
}

OF_SAMPLE(caller_of)
{
    const struct site leaf =
        locator_site(batch->locator, sample->raw, sample->raw->misc, sample->ip);
    return batch->hidden[i] ? NO_CALLER
                            : callchain_read(batch->callchain_reader, sample->raw, leaf, true);
}

OF_CELL(calling_function_of)
{
    return (struct key_value){
        word ? word_of(resolver_function(catalog->resolver,
                                         callchains_site(catalog->callchains, (uint32_t)word)))
             : 0,
        0};
}

DESCRIBE(describe_caller)
{
    const struct function *function = pointer_in(value.first);
    g_autofree char *name = function ? key_describe_function(function) : NULL;
    return key_set_text(fields, "caller", name);
}

OF_SAMPLE(region_name_of)
{
    return word_of(locator_region(batch->locator, sample->raw));
}

OF_CELL(region_of)
{
    return (struct key_value){word ? key_intern(catalog, pointer_in(word)) : 0, 0};
}

DESCRIBE(describe_region)
{
    return key_set_text(fields, "region", pointer_in(value.first) ?: "[none]");
}

OF_CELL(op_of)
{
    return (struct key_value){cell->op, 0};
}

DESCRIBE(describe_op)
{
    return key_set_text(fields, "op", op_names[value.first]);
}

OF_CELL(level_of)
{
    return (struct key_value){cell->level, 0};
}

DESCRIBE(describe_level)
{
    return key_set_text(fields, "level", level_names[value.first]);
}

const struct key context_keys[] = {
    {"process",
     "Process",
     key_as_sampled,
     describe_process,
     {process_of},
     PERF_SAMPLE_TID,
     .field_names = {"process", "pid"}},
    {"thread",
     "Thread",
     key_as_sampled,
     describe_thread,
     {thread_of},
     PERF_SAMPLE_TID,
     .field_names = {"thread", "tid"}},
    {"cpu", "CPU", key_as_sampled, describe_cpu, {cpu_of}, PERF_SAMPLE_CPU},
    {"caller",
     "Caller",
     calling_function_of,
     describe_caller,
     {caller_of, NEEDS_NAME_FILTER, .is_id = true},
     PERF_SAMPLE_CALLCHAIN},
    {"region",
     "Region",
     region_of,
     describe_region,
     {region_name_of, NEEDS_REGIONS, .is_id = true},
     PERF_SAMPLE_TID},
    {"op", "Op", op_of, describe_op},
    {"level", "Level", level_of, describe_level},
    {0},
};
