#include "record/events/dry_run.h"

#include "base/quantity.h"
#include "base/text.h"
#include "render/json.h"
#include "render/style.h"

#include <inttypes.h>

#define FIELD(name)                                                                                \
    {                                                                                              \
#name, attr->name                                                                          \
    }

static json_t *json_of_attr(const struct perf_event_attr *attr)
{
    const struct {
        const char *name;
        uint64_t value;
    } fields[] = {FIELD(type),
                  FIELD(size),
                  FIELD(config),
                  FIELD(config1),
                  FIELD(config2),
                  FIELD(sample_period),
                  FIELD(sample_type),
                  FIELD(read_format),
                  FIELD(disabled),
                  FIELD(inherit),
                  FIELD(pinned),
                  FIELD(exclusive),
                  FIELD(exclude_user),
                  FIELD(exclude_kernel),
                  FIELD(exclude_hv),
                  FIELD(exclude_idle),
                  FIELD(mmap),
                  FIELD(comm),
                  FIELD(freq),
                  FIELD(enable_on_exec),
                  FIELD(task),
                  FIELD(watermark),
                  FIELD(precise_ip),
                  FIELD(mmap_data),
                  FIELD(sample_id_all),
                  FIELD(exclude_host),
                  FIELD(exclude_guest),
                  FIELD(exclude_callchain_kernel),
                  FIELD(exclude_callchain_user),
                  FIELD(mmap2),
                  FIELD(comm_exec),
                  FIELD(use_clockid),
                  FIELD(ksymbol),
                  FIELD(build_id),
                  FIELD(wakeup_events),
                  FIELD(branch_sample_type),
                  FIELD(sample_regs_user),
                  FIELD(sample_regs_intr),
                  FIELD(sample_stack_user),
                  {"clockid", (uint64_t)attr->clockid}};
    json_t *object = json_object();
    for (size_t i = 0; i < G_N_ELEMENTS(fields); i++)
        json_object_set_new(object, fields[i].name, json_integer((json_int_t)fields[i].value));
    return object;
}

static void add_word(GString *out, const char *before, const char *word)
{
    g_autofree char *quoted = g_shell_quote(word);
    const bool plain =
        *word && !word[strspn(word, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "+,-./:=_")];
    g_string_append_printf(out, "%s%s", before, plain ? word : quoted);
}

static void add_perf_event(GString *out, const struct plan_event *event)
{
    const struct perf_event_attr *attr = &event->attr;
    if (attr->type == PERF_TYPE_SOFTWARE)
        g_string_append_printf(out, "%s/", event->terms);
    else
        g_string_append_printf(out, "%s/%s%s", event->pmu, event->terms,
                               *event->terms && attr->sample_period ? "," : "");
    if (attr->sample_period)
        g_string_append_printf(out, "%s=%" PRIu64, event->periods ? "freq" : "period",
                               event->frequency ?: (uint64_t)attr->sample_period);
    g_string_append_printf(out, "/%s%.*s",
                           attr->exclude_kernel ? "u"
                           : attr->exclude_user ? "k"
                                                : "",
                           (int)attr->precise_ip, "ppp");
}

static char *perf_command(const struct record_request *request, const struct setup *setup)
{
    GString *out = g_string_new("perf record -k mono --sample-cpu");
    uint64_t type = 0;
    bool per_cpu = false;
    for (guint i = 0; i < setup->plan->events->len; i++) {
        const struct plan_event *event = setup->plan->events->pdata[i];
        if (!event->attr.sample_period)
            continue;
        g_autoptr(GString) text = g_string_new(event->leader ? "{" : "");
        if (event->leader) {
            add_perf_event(text, event->leader);
            g_string_append_c(text, ',');
        }
        add_perf_event(text, event);
        add_word(out, " -e ", g_string_append(text, event->leader ? "}" : "")->str);
        type |= event->attr.sample_type;
        per_cpu |= !plan_follows_tasks(&setup->request, event);
    }
    static const struct {
        uint64_t bits;
        const char *option;
    } options[] = {
        {PERF_SAMPLE_DATA_SRC, " -d"},
        {PERF_SAMPLE_WEIGHT_TYPE, " -W"},
        {PERF_SAMPLE_RAW, " -R"},
        {PERF_SAMPLE_PHYS_ADDR, " --phys-data"},
        {PERF_SAMPLE_DATA_PAGE_SIZE, " --data-page-size"},
        {PERF_SAMPLE_CALLCHAIN, " -g"},
        {PERF_SAMPLE_REGS_USER, " --user-regs"},
        {PERF_SAMPLE_REGS_INTR, " --intr-regs=flags"},
    };
    if (setup->request.stack_size) {
        g_string_append_printf(out, " --call-graph dwarf,%u", setup->request.stack_size);
        type &= ~(uint64_t)(PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_REGS_USER);
    }
    for (size_t i = 0; i < G_N_ELEMENTS(options); i++)
        g_string_append(out, type & options[i].bits ? options[i].option : "");
    g_string_append(out, per_cpu && !request->plan.cpus ? " -a" : "");
    ranges_describe(out, " -C ", request->plan.cpus);
    ranges_describe(out, " -p ", per_cpu ? NULL : request->pids);
    if (request->cgroup)
        add_word(out, " -G ", request->cgroup);
    if (request->delay)
        g_string_append_printf(out, " -D %" PRIu64, request->delay / NS_PER_MS);
    if (request->max_size)
        g_string_append_printf(out, " --max-size %" PRIu64 "B", request->max_size);
    g_string_append(out, request->compress ? " -z" : "");
    add_word(out, " -o ", request->output);
    if (request->run_as)
        add_word(out, " -- runuser -u ", request->run_as);
    for (char **word = request->command; word && *word; word++)
        add_word(out, word == request->command ? " -- " : " ", *word);
    if (request->duration && !request->command)
        g_string_append_printf(out, " -- sleep %g",
                               (double)(request->delay + request->duration) / 1e9);
    return g_string_free(out, false);
}

static json_t *json_of_event(const struct setup *setup, const struct plan_event *event)
{
    json_t *cpus = json_array();
    for (guint i = 0; i < event->cpus->len; i++)
        json_array_append_new(cpus, json_integer(g_array_index(event->cpus, int, i)));
    guint leader = 0;
    g_ptr_array_find(setup->plan->events, event->leader, &leader);
    json_t *object =
        json_pack("{so so ss so sb so}", "name", text_to_json(event->name), "pmu",
                  text_to_json(event->pmu), "role",
                  event->attr.sample_period ? "sample"
                  : event == setup->tracker ? "track"
                                            : "count",
                  "leader", event->leader ? json_integer(leader) : json_null(), "per_task",
                  plan_follows_tasks(&setup->request, event), "cpus", cpus);
    json_object_update_new(object, json_of_attr(&event->attr));
    json_t *periods = json_array();
    for (guint i = 0; event->periods && i < event->periods->len; i++)
        json_array_append_new(periods,
                              json_integer((json_int_t)g_array_index(event->periods, uint64_t, i)));
    json_object_set_new(object, "periods", periods);
    json_object_set_new(object, "frequency",
                        event->periods ? json_integer((json_int_t)event->frequency) : json_null());
    return object;
}

static void draw_event(GString *out, const struct setup *setup, const struct plan_event *event)
{
    const struct style style = {.width = 80};
    g_autoptr(GString) text = g_string_new(NULL);
    g_string_printf(text, "%s, for %s on %u CPUs", event->name,
                    plan_follows_tasks(&setup->request, event) ? "each task" : "all tasks",
                    event->cpus->len);
    if (event->leader)
        g_string_append_printf(text, ", led by %s", event->leader->name);
    g_string_append_c(out, '\n');
    style_paragraph(out, &style, INK_PLAIN, "", text->str);
    json_auto_t *attr = json_of_attr(&event->attr);
    const char *name;
    json_t *value;
    g_string_truncate(text, 0);
    json_object_foreach (attr, name, value) {
        const bool bits = g_str_has_prefix(name, "config") ||
                          g_str_has_prefix(name, "sample_regs") ||
                          g_str_has_suffix(name, "_type") || g_str_equal(name, "read_format");
        if (json_integer_value(value) || g_str_equal(name, "config"))
            g_string_append_printf(text, bits ? "%s=0x%llx " : "%s=%llu ", name,
                                   (unsigned long long)json_integer_value(value));
    }
    style_paragraph(out, &style, INK_PLAIN, "  ", g_strchomp(text->str));
    if (!event->periods)
        return;
    g_string_printf(text, "For about %" PRIu64 " samples a second, it switches between the periods",
                    event->frequency);
    for (guint i = 0; i < event->periods->len; i++)
        g_string_append_printf(text, " %" PRIu64, g_array_index(event->periods, uint64_t, i));
    style_paragraph(out, &style, INK_PLAIN, "  ", text->str);
}

void render_dry_run(GString *out, const struct record_request *request, const struct setup *setup,
                    bool as_json)
{
    const GPtrArray *events = setup->plan->events;
    g_autofree char *command = perf_command(request, setup);
    if (as_json) {
        json_t *list = json_array();
        for (guint i = 0; i < events->len; i++)
            json_array_append_new(list, json_of_event(setup, events->pdata[i]));
        json_t *timed = setup->burst_program ? json_pack("{sI}", "miss_threshold_ns",
                                                         (json_int_t)setup->scale.threshold)
                                             : NULL;
        json_take_document(
            out, json_pack("{si ss so so so so so*}", "schema", JSON_SCHEMA, "backend",
                           setup->backend->name, "events", list, "perf_command",
                           text_to_json(command), "fallback", text_to_json(setup->fallback),
                           "notes", json_of_sentences(setup->plan->notes), "timed_loads", timed));
        return;
    }
    g_string_append_printf(out, "Back end: %s\n", setup->backend->name);
    for (guint i = 0; i < events->len; i++)
        draw_event(out, setup, events->pdata[i]);
    if (setup->burst_program)
        g_string_append_printf(
            out,
            "\nLoads would be timed by a BPF program at the timer's ticks.\n"
            "  One over about %u ns would be a miss; each recording measures that anew.\n",
            setup->scale.threshold);
    g_autofree char *printable = text_printable(command, false);
    g_string_append_printf(out, "\nThe same with perf:\n  %s\n", printable);
}
