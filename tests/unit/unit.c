// Runs the unit tests whose names hold the first argument, or all of them. Prints a line for each
// that begins with "pass", "FAIL" or "skip", which tests/run.py counts.
#include "tests/unit/unit.h"

#include <glib.h>
#include <stdio.h>

static const char *skip_reason;

void unit_register(const char *file, const char *name, void (*function)(void))
{
    if (!CU_registry_initialized())
        CU_initialize_registry();
    g_autofree char *suite_name = g_path_get_basename(file);
    CU_pSuite suite = CU_get_suite(suite_name);
    CU_add_test(suite ? suite : CU_add_suite(suite_name, NULL, NULL), name, function);
}

void unit_skip(const char *reason)
{
    skip_reason = reason;
}

void unit_check_number(uint64_t actual, uint64_t expected, const char *text, const char *file,
                       unsigned line)
{
    char message[256] = "";
    if (actual != expected)
        snprintf(message, sizeof message, "%s is %" PRIu64 ", not %" PRIu64, text, actual,
                 expected);
    CU_assertImplementation(actual == expected, line, message, file, "", CU_FALSE);
}

void unit_check_text(const char *actual, const char *expected, const char *text, const char *file,
                     unsigned line)
{
    g_autofree char *message =
        g_strdup_printf("%s is \"%s\", not \"%s\"", text, actual ?: "(null)", expected ?: "(null)");
    CU_assertImplementation(g_strcmp0(actual, expected) == 0, line, message, file, "", CU_FALSE);
}

char *unit_shared_file(const char *name)
{
    g_autofree char *path = g_build_filename(g_getenv("MEMLENS_SHARED") ?: "../shared", name, NULL);
    return g_file_test(path, G_FILE_TEST_EXISTS) ? g_steal_pointer(&path) : NULL;
}

static bool run(CU_pSuite suite, CU_pTest test, const char *name)
{
    skip_reason = NULL;
    CU_run_test(suite, test);
    const CU_FailureRecord *failure = CU_get_failure_list();
    if (!failure && skip_reason) {
        printf("skip %s: %s\n", name, skip_reason);
        return true;
    }
    const bool passed = !failure && CU_get_number_of_asserts() > 0;
    printf("%s %s\n", passed ? "pass" : "FAIL", name);
    for (int shown = 0; failure && shown < 10; failure = failure->pNext, shown++)
        printf("  %s:%u: %s\n", failure->strFileName, failure->uiLineNumber, failure->strCondition);
    return passed;
}

int main(int argc, char **argv)
{
    setvbuf(stdout, NULL, _IOLBF, 0);
    bool passed = true;
    for (CU_pSuite suite = CU_get_registry()->pSuite; suite; suite = suite->pNext) {
        for (CU_pTest test = suite->pTest; test; test = test->pNext) {
            g_autofree char *name = g_strdup_printf("%s:%s", suite->pName, test->pName);
            if (argc < 2 || strstr(name, argv[1]))
                passed &= run(suite, test, name);
        }
    }
    CU_cleanup_registry();
    return !passed;
}
