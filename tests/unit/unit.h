// Unit tests register themselves with CUnit: each file is a suite, and TEST() adds a test to it.
#pragma once

#include <CUnit/CUnit.h>
#include <inttypes.h>
#include <stdbool.h>

void unit_register(const char *file, const char *name, void (*function)(void));
void unit_skip(const char *reason);
void unit_check_number(uint64_t actual, uint64_t expected, const char *text, const char *file,
                       unsigned line);
void unit_check_text(const char *actual, const char *expected, const char *text, const char *file,
                     unsigned line);

// The path of a file under ../shared, which the caller frees, or NULL if it is not there.
char *unit_shared_file(const char *name);

#define TEST(name)                                                                                 \
    static void test_##name(void);                                                                 \
    __attribute__((constructor)) static void register_##name(void)                                 \
    {                                                                                              \
        unit_register(__FILE__, #name, test_##name);                                               \
    }                                                                                              \
    static void test_##name(void)

#define SKIP(reason)                                                                               \
    do {                                                                                           \
        unit_skip(reason);                                                                         \
        return;                                                                                    \
    } while (0)

// Unlike CUnit's own, these print both values. Text may be NULL.
#define CHECK_NUMBER(actual, expected)                                                             \
    unit_check_number((uint64_t)(actual), (uint64_t)(expected), #actual, __FILE__, __LINE__)
#define CHECK_TEXT(actual, expected) unit_check_text(actual, expected, #actual, __FILE__, __LINE__)
