#include "doctor/diagnosis.h"

#include "base/text.h"
#include "render/json.h"
#include "views/summary.h"

#include <string.h>

static const char *const results[VERDICT_COUNT] = {
    [VERDICT_SKIPPED] = "skipped",
    [VERDICT_PASSED] = "passed",
    [VERDICT_TOO_FEW_SAMPLES] = "too few samples",
    [VERDICT_FAILED] = "failed",
};
static const char *const answers[VERDICT_COUNT] = {
    [VERDICT_PASSED] = "yes", [VERDICT_FAILED] = "no"};

static void check_clear(void *check)
{
    g_free(((struct check *)check)->detail);
}

GArray *checks_create(void)
{
    GArray *checks = g_array_new(false, false, sizeof(struct check));
    g_array_set_clear_func(checks, check_clear);
    return checks;
}

void checks_add(GArray *checks, const char *name, enum verdict verdict, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    const struct check check = {name, verdict, g_strdup_vprintf(format, arguments)};
    va_end(arguments);
    g_array_append_val(checks, check);
}

enum verdict checks_verdict(const GArray *checks)
{
    enum verdict verdict = VERDICT_SKIPPED;
    for (guint i = 0; checks && i < checks->len; i++)
        verdict = MAX(verdict, g_array_index(checks, struct check, i).verdict);
    return verdict;
}

static void draw_checks(GString *out, const struct style *style, const GArray *checks,
                        const char *const *words, int name_width)
{
    int word_width = 0;
    for (guint i = 0; i < checks->len; i++)
        word_width =
            MAX(word_width, (int)strlen(words[g_array_index(checks, struct check, i).verdict]) + 2);
    for (guint i = 0; i < checks->len; i++) {
        const struct check *check = &g_array_index(checks, struct check, i);
        g_auto(GStrv) lines = g_strsplit(check->detail, "\n  ", 0);
        for (char **line = lines; *line; line++) {
            const bool first = line == lines, failed = check->verdict == VERDICT_FAILED;
            g_autofree char *lead = g_strdup_printf(
                "%-*s%-*s%s", name_width, first ? check->name : "", word_width,
                first ? words[check->verdict] : "", !first && failed ? "fix: " : "");
            style_paragraph(out, style, failed && first ? INK_ALERT : INK_PLAIN, lead, *line);
        }
    }
}

void render_diagnosis_text(GString *out, const struct style *style,
                           const struct diagnosis *diagnosis)
{
    style_title(out, style,
                diagnosis->simulated ? "memlens " PACKAGE_VERSION
                                       " (SYNTHETIC: a simulated machine)"
                                     : "memlens " PACKAGE_VERSION);
    g_autoptr(GString) machine = summary_machine(&diagnosis->machine);
    if (diagnosis->machine.vendor)
        g_string_append_printf(machine, " (%s, family 0x%x, model 0x%x)", diagnosis->machine.vendor,
                               diagnosis->machine.family, diagnosis->machine.model);
    style_paragraph(out, style, INK_PLAIN, "Machine   ", machine->str);
    style_paragraph(out, style, INK_BOLD, "Back end  ",
                    diagnosis->backend ? diagnosis->backend->name
                                       : "none: nothing can be recorded");
    g_string_append_c(out, '\n');
    draw_checks(out, style, diagnosis->survey, answers, 16);
    if (diagnosis->self_test) {
        g_string_append_c(out, '\n');
        style_title(out, style, "Self-test");
        draw_checks(out, style, diagnosis->self_test, results, 26);
    }
}

static json_t *json_of_checks(const GArray *checks, bool as_results)
{
    json_t *list = json_array();
    for (guint i = 0; checks && i < checks->len; i++) {
        const struct check *check = &g_array_index(checks, struct check, i);
        json_array_append_new(
            list, json_pack("{ss so so}", "name", check->name, as_results ? "result" : "available",
                            as_results ? json_string(results[check->verdict])
                                       : json_boolean(check->verdict == VERDICT_PASSED),
                            "detail", text_to_json(check->detail)));
    }
    return list;
}

void render_diagnosis_json(GString *out, const struct diagnosis *diagnosis)
{
    json_take_document(out, json_pack("{si ss sb so ss? so so}", "schema", JSON_SCHEMA, "version",
                                      PACKAGE_VERSION, "synthetic", diagnosis->simulated, "machine",
                                      json_of_machine(&diagnosis->machine), "backend",
                                      diagnosis->backend ? diagnosis->backend->name : NULL,
                                      "capabilities", json_of_checks(diagnosis->survey, false),
                                      "checks", json_of_checks(diagnosis->self_test, true)));
}
