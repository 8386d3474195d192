#include "perfdata/feature_writer.h"

#include "perfdata/bytes.h"
#include "perfdata/packer.h"

void feature_add_build_id_record(GByteArray *bytes, const char *path, const struct build_id *id,
                                 bool kernel)
{
    const uint16_t mode = kernel ? PERF_RECORD_MISC_KERNEL : PERF_RECORD_MISC_USER;
    const size_t position = bytes_begin_record(bytes, RECORD_BUILD_ID, mode | MISC_BUILD_ID_SIZE);
    bytes_add_u32(bytes, UINT32_MAX); // The pid that stands for the host, rather than a guest.
    uint8_t field[BUILD_ID_MAX + 4] = {[BUILD_ID_MAX] = id->size};
    memcpy(field, id->bytes, id->size);
    bytes_add(bytes, field, sizeof field);
    bytes_add_text(bytes, path);
    bytes_add_u32(bytes, 0);
    bytes_end_record(bytes, position);
}

static void add_string(GByteArray *bytes, const char *text)
{
    bytes_add_u32(bytes, (uint32_t)bytes_padded_size(strlen(text) + 1));
    bytes_add_text(bytes, text);
}

static void add_event_descriptions(GByteArray *bytes, const GPtrArray *events)
{
    const uint32_t attr_size = ((const struct event *)events->pdata[0])->attr.size;
    bytes_add_u32(bytes, events->len);
    bytes_add_u32(bytes, attr_size);
    for (guint i = 0; i < events->len; i++) {
        const struct event *event = events->pdata[i];
        bytes_add(bytes, &event->attr, attr_size);
        bytes_add_u32(bytes, event->ids->len);
        add_string(bytes, event->name ?: "");
        bytes_add(bytes, event->ids->data, event->ids->len * sizeof(uint64_t));
    }
}

static gboolean same_pmu(const void *a, const void *b)
{
    return g_str_equal(((const struct event *)a)->pmu, ((const struct event *)b)->pmu);
}

// The first event of each named PMU; with `with_caps`, only of those that have capabilities.
static GPtrArray *distinct_pmus(const GPtrArray *events, bool with_caps)
{
    GPtrArray *distinct = g_ptr_array_new();
    for (guint i = 0; i < events->len; i++) {
        struct event *event = events->pdata[i];
        if (event->pmu && (!with_caps || (event->caps && *event->caps)) &&
            !g_ptr_array_find_with_equal_func(distinct, event, same_pmu, NULL))
            g_ptr_array_add(distinct, event);
    }
    return distinct;
}

static void add_caps(GByteArray *bytes, char **caps)
{
    bytes_add_u32(bytes, g_strv_length(caps));
    for (; *caps; caps++) {
        g_auto(GStrv) pair = g_strsplit(*caps, "=", 2);
        add_string(bytes, pair[0]);
        add_string(bytes, pair[1]);
    }
}

static void add_pmus(GByteArray *bytes, const GPtrArray *events, bool with_caps)
{
    g_autoptr(GPtrArray) pmus = distinct_pmus(events, with_caps);
    if (pmus->len)
        bytes_add_u32(bytes, pmus->len);
    for (guint i = 0; i < pmus->len; i++) {
        const struct event *event = pmus->pdata[i];
        if (with_caps)
            add_caps(bytes, event->caps);
        else
            bytes_add_u32(bytes, event->attr.type);
        add_string(bytes, event->pmu);
    }
}

static void add_known_string(GByteArray *bytes, const char *text)
{
    if (text)
        add_string(bytes, text);
}

// Adds nothing for a feature that we do not write, or know nothing of.
static void add_section(GByteArray *bytes, unsigned feature, const struct recording *recording,
                        const GByteArray *build_ids)
{
    const struct machine *machine = &recording->machine;
    switch (feature) {
    case FEATURE_BUILD_ID:
        bytes_add(bytes, build_ids->data, build_ids->len);
        break;
    case FEATURE_HOSTNAME:
        add_known_string(bytes, machine->host);
        break;
    case FEATURE_OSRELEASE:
        add_known_string(bytes, machine->release);
        break;
    case FEATURE_ARCH:
        add_known_string(bytes, machine->arch);
        break;
    case FEATURE_NRCPUS:
        bytes_add_u32(bytes, machine->cpus); // Present,
        bytes_add_u32(bytes, machine->cpus); // and online.
        break;
    case FEATURE_CPUDESC:
        add_known_string(bytes, machine->cpu_name);
        break;
    case FEATURE_CPUID:
        if (machine->vendor) {
            g_autofree char *text = g_strdup_printf("%s,%u,%u,%u", machine->vendor, machine->family,
                                                    machine->model, machine->stepping);
            add_string(bytes, text);
        }
        break;
    case FEATURE_EVENT_DESC:
        add_event_descriptions(bytes, recording->events);
        break;
    case FEATURE_COMPRESSED:
        if (recording->compressed)
            bytes_add(bytes, packer_feature, sizeof packer_feature);
        break;
    case FEATURE_PMU_MAPPINGS:
    case FEATURE_PMU_CAPS:
        add_pmus(bytes, recording->events, feature == FEATURE_PMU_CAPS);
        break;
    default:
        break;
    }
}

void feature_add_table(GByteArray *bytes, const struct recording *recording,
                       const GByteArray *build_ids, struct file_header *header)
{
    g_autoptr(GByteArray) contents = g_byte_array_new();
    struct file_section sections[FEATURE_BITS];
    size_t count = 0;
    for (unsigned feature = 0; feature < FEATURE_BITS; feature++) {
        const guint start = contents->len;
        add_section(contents, feature, recording, build_ids);
        if (contents->len > start) {
            sections[count++] = (struct file_section){start, contents->len - start};
            header->features[feature / 64] |= UINT64_C(1) << feature % 64;
        }
    }
    for (size_t i = 0; i < count; i++)
        sections[i].offset += header->data.offset + header->data.size + count * sizeof *sections;
    bytes_add(bytes, sections, count * sizeof *sections);
    bytes_add(bytes, contents->data, contents->len);
}
