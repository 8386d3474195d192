#include "views/export/samples.h"

#include <inttypes.h>
#include <stdio.h>

#include "query/accesses.h"
#include "query/code_keys.h"
#include "query/column.h"
#include "views/values.h"

static const struct style plain = {0};

// What the samples of one instruction share. It is looked up once, since each lookup takes a lock.
struct place {
    const struct typed_access *access;
    const char *inlined; // The innermost function, if it is inlined.
    char fields[];       // As CSV: the image, function, file and line.
};

struct sample_table {
    struct intern_table *places; // By site and precision: a struct place *, once it is looked up.
    struct intern_table *own_lines; // By place and call chain: a const struct own_line *.
    GHashTable *fields;             // Escaped copies of the session's strings, by pointer.
    const char *backend;
    uint32_t optional; // The HAS_* bits of the columns that follow `origin`.
    bool timing;       // The columns of timed loads follow those.
};

void sample_table_destroy(struct sample_table *table)
{
    for (uint32_t i = 0; i < table->places->count; i++)
        g_free(*(struct place **)intern_table_value(table->places, i));
    intern_table_destroy(table->places);
    intern_table_destroy(table->own_lines);
    g_hash_table_unref(table->fields);
    g_free(table);
}

struct sample_table *sample_table_create(GString *out, const struct session *session)
{
    struct sample_table *table = g_new(struct sample_table, 1);
    *table = (struct sample_table){intern_table_create_with_values(2, sizeof(struct place *)),
                                   intern_table_create_with_values(2, sizeof(struct own_line *)),
                                   g_hash_table_new_full(NULL, NULL, NULL, g_free),
                                   session->backend->name};
    const GPtrArray *profiles = session->profiles;
    uint32_t possible = 0;
    const struct traits *converted = &(struct traits){0};
    for (guint i = 0; i < profiles->len; i++) {
        const struct traits *own = &((const struct profile *)profiles->pdata[i])->traits;
        possible |= own->can_have;
        converted = traits_are_converted(own) ? own : converted;
    }
    g_autoptr(GString) optional = g_string_new(NULL);
    g_string_append(out, "time,cpu,pid,tid,comm,region,event,period,ip,image,function,file,line,op,"
                         "level,address,object,cost,");
    for (enum metric metric = 0; metric < METRIC_COUNT; metric++) {
        if (!metric_names[metric].optional) {
            csv_add_text(out, &plain, metric_names[metric].key);
        } else if (possible & HAS_METRIC(metric)) {
            csv_add_text(optional, &plain, metric_names[metric].key);
            table->optional |= HAS_METRIC(metric);
        }
    }
    g_string_append_printf(out, "l1_miss,tlb_miss,backend,origin,%s", optional->str);
    table->optional |= possible & HAS_CPU_TIME;
    g_string_append(out, possible & HAS_CPU_TIME ? "cpu_time,attribution," : "");
    const struct profile *largest = session_largest_profile(session);
    table->timing = profile_timed(largest);
    if (table->timing)
        g_string_append_printf(out, "cache_miss,%s,", csv_timing_names(largest));
    g_string_append(out, "type,member,untyped,own_function,own_file,own_line,recording,locked,hitm,"
                         "inlined_function,");
    if (traits_are_converted(converted))
        g_string_append_printf(out, "%s,", csv_unit_names(converted));
    csv_end_row(out);
    return table;
}

static void add_text(struct sample_table *table, GString *out, const char *text)
{
    if (!g_hash_table_contains(table->fields, text)) {
        GString *field = g_string_new(NULL);
        csv_add_text(field, &plain, text ?: "");
        g_hash_table_insert(table->fields, UNCONST(text), g_string_free(field, false));
    }
    g_string_append(out, g_hash_table_lookup(table->fields, text));
}

static void add_number(GString *out, bool present, const char *prefix, uint64_t number)
{
    char field[32] = ",";
    if (present)
        snprintf(field, sizeof field, *prefix ? "%s%" PRIx64 "," : "%s%" PRIu64 ",", prefix,
                 number);
    g_string_append(out, field);
}

// Returns the index of the cell's place. For a new one, it tells the resolver what will be asked.
static uint32_t expect_place(struct sample_table *table, struct resolver *resolver,
                             const struct cell *cell)
{
    const uint32_t known = table->places->count;
    const uint32_t index = intern_table_add(
        table->places,
        (uint64_t[]){(uint64_t)cell->site.image->id << 8 | cell->precision, cell->site.offset});
    if (index == known) {
        cell_expect_access(resolver, cell);
        if (cell_has_line(cell))
            resolver_expect(resolver, cell->site);
    }
    return index;
}

static struct place *place_create(const struct catalog *catalog, const struct cell *cell)
{
    g_autoptr(GString) fields = g_string_new(NULL);
    g_autofree char *function =
        key_describe_function(resolver_function(catalog->resolver, cell->site));
    const struct location *location = key_location(catalog, cell);
    const struct frame inner = location ? *innermost_frame(location) : (struct frame){.file = ""};
    csv_add_text(fields, &plain, cell->site.image->name);
    csv_add_text(fields, &plain, function);
    csv_add_text(fields, &plain, inner.file);
    add_number(fields, location, "", inner.line);
    struct place *place = g_malloc(sizeof *place + fields->len + 1);
    place->access = cell_access(catalog->resolver, cell);
    place->inlined = location && location->depth > 1 ? inner.function : NULL;
    memcpy(place->fields, fields->str, fields->len + 1);
    return place;
}

static const struct place *place_at(struct sample_table *table, const struct catalog *catalog,
                                    const struct cell *cell, uint32_t place)
{
    struct place **known = intern_table_value(table->places, place);
    return *known = *known ?: place_create(catalog, cell);
}

static const struct own_line *own_line_at(struct sample_table *table, const struct catalog *catalog,
                                          const struct cell *cell, uint32_t place, uint32_t chain)
{
    const struct own_line **known = intern_table_at(table->own_lines, (uint64_t[]){place, chain});
    return *known = *known ?: own_line_find(catalog, cell, chain);
}

static void add_row(struct sample_table *table, GString *out, const struct batch *batch,
                    unsigned index, uint32_t place_index, const struct object *object)
{
    const struct catalog *catalog = batch->catalog;
    const struct sample *sample = &batch->samples[index];
    const struct cell cell = {batch->sites[index], sample->precision};
    const struct raw_sample *raw = sample->raw;
    const struct recording *recording = locator_recording(batch->locator);
    const struct event *event = recording->events->pdata[raw->event];
    const uint64_t fields = event->attr.sample_type,
                   time = raw->time - MIN(raw->time, recording->first_time);
    const bool addressed = sample_has(sample, HAS_ADDRESS),
               timed = batch->traits->kind == PROFILE_TIMED;
    g_string_append_printf(out, fields & PERF_SAMPLE_TIME ? "%" PRIu64 ".%09" PRIu64 "," : ",",
                           time / NS_PER_SECOND, time % NS_PER_SECOND);
    add_number(out, fields & PERF_SAMPLE_CPU, "", raw->cpu);
    add_number(out, fields & PERF_SAMPLE_TID, "", raw->pid);
    add_number(out, fields & PERF_SAMPLE_TID, "", raw->tid);
    add_text(table, out,
             fields & PERF_SAMPLE_TID ? locator_thread_name(batch->locator, raw, raw->tid).text
                                      : NULL);
    add_text(table, out,
             g_hash_table_size(recording->regions) ? locator_region(batch->locator, raw) : NULL);
    add_text(table, out, event->name);
    add_number(out, true, "", raw->period);
    add_number(out, sample->precision != PRECISION_NONE, "0x", sample->ip);
    const struct place *place = place_at(table, catalog, &cell, place_index);
    g_string_append(out, place->fields);
    add_text(table, out, sample->op == OP_UNKNOWN ? NULL : op_names[sample->op]);
    add_text(table, out, sample->level == LEVEL_UNKNOWN ? NULL : level_names[sample->level]);
    add_number(out, addressed, "0x", sample->address);
    add_text(table, out, addressed ? object->name : NULL);
    add_number(out, sample_has(sample, HAS_COST), "", sample->cost);
    for (enum metric metric = 0; metric < METRIC_COUNT; metric++) {
        if (!metric_names[metric].optional)
            add_number(out, sample_has(sample, HAS_METRIC(metric)), "", sample->metrics[metric]);
    }
    // A timed load that hit may have hit any cache.
    add_number(out, sample_has(sample, HAS_L1_MISS) && !timed, "", sample->l1_miss);
    add_number(out, sample_has(sample, HAS_TLB_MISS), "", sample->tlb_miss);
    add_text(table, out, table->backend);
    g_string_append(out, recording->synthetic ? "synthetic," : "recorded,");
    for (enum metric metric = 0; metric < METRIC_COUNT; metric++) {
        if (table->optional & HAS_METRIC(metric))
            add_number(out, sample_has(sample, HAS_METRIC(metric)), "", sample->metrics[metric]);
    }
    if (table->optional & HAS_CPU_TIME) {
        add_number(out, sample_has(sample, HAS_CPU_TIME), "", sample->cpu_time);
        add_text(table, out, precision_mark(sample->precision));
    }
    if (table->timing) {
        add_number(out, timed, "", sample->l1_miss);
        add_text(table, out, timed ? "alone" : NULL);
        add_number(out, timed, "", batch->traits->miss_threshold);
    }
    const struct typed_access *access = place->access;
    add_text(table, out, access->type);
    add_text(table, out, access_member(access, object));
    add_text(table, out, access_untyped_word(access));
    const struct own_line *own =
        own_line_at(table, catalog, &cell, place_index, batch->callchains[index]);
    add_text(table, out, own->frame.function);
    add_text(table, out, own->frame.file);
    add_number(out, own->frame.file, "", own->frame.line);
    add_text(table, out, recording->path);
    const bool measured = batch->traits->samples_operations;
    add_number(out, measured, "", sample->locked);
    add_number(out, measured && sample->level != LEVEL_UNKNOWN, "", sample->hitm);
    add_text(table, out, place->inlined);
    if (traits_are_converted(batch->traits)) {
        g_autofree char *ghz = csv_clock(batch->traits->clock);
        g_string_append_printf(out, "ns,%s,%s,", ghz, clock_rate_source(batch->traits->clock));
    }
    csv_end_row(out);
}

void sample_table_add(struct sample_table *table, GString *out, const struct batch *batch)
{
    uint32_t places[BATCH_SIZE];
    for (unsigned i = 0; i < batch->count; i++) {
        const struct cell cell = {batch->sites[i], batch->samples[i].precision};
        places[i] = batch->hidden[i] ? 0 : expect_place(table, batch->catalog->resolver, &cell);
    }
    uint32_t ids[BATCH_SIZE];
    const struct object *objects[BATCH_SIZE];
    data_objects_find(batch->catalog->objects, batch->locator, batch->samples, batch->hidden,
                      batch->count, DETAIL_MEMBER, ids);
    data_objects_name_all(batch->catalog->objects, ids, batch->count, objects);
    for (unsigned i = 0; i < batch->count; i++) {
        if (!batch->hidden[i])
            add_row(table, out, batch, i, places[i], objects[i]);
    }
}
