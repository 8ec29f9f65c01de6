/* cmocka, and assertions on the library's statuses. They expect a `tslt_error error` in scope. */
#ifndef TSLT_TESTS_SUPPORT_H
#define TSLT_TESTS_SUPPORT_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "tenslate/tenslate.h"

#define TEST(name) static void name(__attribute__((unused)) void **state)

/* fail_msg does not return, which the abort tells the analyser. */
#define require(condition, ...)                                                                    \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            fail_msg(__VA_ARGS__);                                                                 \
            abort();                                                                               \
        }                                                                                          \
    } while (0)

#define assert_ok(call) require((call) == TSLT_OK, "%s: %s", #call, error.message)

#define assert_fails(call, expected_status, words)                                                 \
    do {                                                                                           \
        assert_int_equal(call, expected_status);                                                   \
        require(strstr(error.message, words), "'%s' lacks '%s'", error.message, words);            \
    } while (0)

#endif
