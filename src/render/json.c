#include "render/json.h"

#include <math.h>

json_t *json_count(uint64_t count)
{
    return json_integer((json_int_t)MIN(count, INT64_MAX));
}

json_t *json_finite(double value)
{
    return isfinite(value) ? json_real(value) : json_null();
}

json_t *json_of_sentences(const GPtrArray *sentences)
{
    json_t *array = json_array();
    for (guint i = 0; i < sentences->len; i++)
        json_array_append_new(array, text_to_json(sentences->pdata[i]));
    return array;
}

json_t *json_of_machine(const struct machine *machine)
{
    return json_pack("{so so so so so so so so}", "vendor", text_to_json(machine->vendor), "family",
                     machine->vendor ? json_count(machine->family) : json_null(), "model",
                     machine->vendor ? json_count(machine->model) : json_null(), "host",
                     text_to_json(machine->host), "release", text_to_json(machine->release), "arch",
                     text_to_json(machine->arch), "cpu", text_to_json(machine->cpu_name), "cpus",
                     machine->cpus ? json_count(machine->cpus) : json_null());
}

static int append_text(const char *text, size_t size, void *out)
{
    g_string_append_len(out, text, (gssize)size);
    return 0;
}

// Escaping all but ASCII keeps a terminal's control characters out.
void json_take_document(GString *out, json_t *document)
{
    json_dump_callback(document, append_text, out,
                       JSON_INDENT(1) | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(12));
    g_string_append_c(out, '\n');
    json_decref(document);
}

json_t *json_printable(const char *text)
{
    g_autofree char *printable = text_printable(text ?: "", false);
    return json_string(printable);
}

char *json_take_attribute(json_t *data, unsigned digits)
{
    g_autofree char *text =
        json_dumps(data, JSON_COMPACT | JSON_ENSURE_ASCII | JSON_REAL_PRECISION(digits));
    json_decref(data);
    return g_markup_escape_text(text, -1);
}
