/* Many threads on one open file, and threaded jobs against single-threaded ones. `make sanitize`
 * runs these under ThreadSanitizer. */
#include "support.h"

#include "base/context.h"

#include <pthread.h>
#include <stdio.h>
#include <unistd.h>

#define ROWS 900
#define COLUMNS 1000
#define SIZE (sizeof(float) * ROWS * COLUMNS)
#define READERS 4

static const tslt_context four_threads = {sizeof four_threads, .threads = 4};

typedef struct reader {
    const tslt_file *file;
    const float *expected;
    pthread_t thread;
    bool agreed;
} reader;

/* cmocka's assertions work on the main thread only. */
static void *read_and_verify(void *user) {
    reader *self = user;
    tslt_context_use(&four_threads);
    tslt_findings *findings = NULL;
    tslt_tensor *as_float = NULL;
    tslt_statistics statistics;
    float *values = malloc(SIZE);
    self->agreed =
        values &&
        !tslt_tensor_cast(tslt_file_tensor_at(self->file, 0), TSLT_FLOAT32, false, &as_float,
                          NULL) &&
        !tslt_tensor_read(as_float, 0, SIZE, values, NULL) &&
        memcmp((const char *)values, (const char *)self->expected, SIZE) == 0 &&
        !tslt_tensor_statistics((const tslt_tensor *[]){as_float}, 1, &statistics, NULL) &&
        statistics.maximum == 250 && !tslt_file_verify(self->file, &findings, NULL) &&
        tslt_findings_ok(findings);
    tslt_findings_free(findings);
    tslt_tensor_release(as_float);
    free(values);
    return NULL;
}

static void save_and_share(const tslt_file *original, const float *values, const char *name,
                           const char *layout) {
    tslt_error error;
    tslt_options *options;
    tslt_file *file;
    tslt_diff *diff;
    char path[64];
    snprintf(path, sizeof path, "threads-%d%s", getpid(), name);
    assert_ok(tslt_options_new(&options, &error));
    assert_ok(tslt_options_set(options, "layout", layout, &error));
    assert_ok(tslt_file_save(original, path, options, &error));
    assert_ok(tslt_file_open(path, NULL, &file, &error));
    unlink(path);
    reader readers[READERS];
    for (int i = 0; i < READERS; i++) {
        readers[i] = (reader){file, values};
        assert_int_equal(pthread_create(&readers[i].thread, NULL, read_and_verify, &readers[i]), 0);
    }
    for (int i = 0; i < READERS; i++)
        pthread_join(readers[i].thread, NULL);
    for (int i = 0; i < READERS; i++)
        require(readers[i].agreed, "a reader of %s as %s disagreed", name, layout);
    assert_ok(tslt_file_diff(original, file, NULL, &diff, &error));
    for (size_t i = 0; i < tslt_diff_count(diff); i++)
        assert_int_equal(tslt_diff_at(diff, i)->kind, TSLT_DIFFERENCE_DTYPE);
    tslt_diff_free(diff);
    tslt_file_close(file);
    tslt_options_free(options);
}

TEST(threads_share_a_file_of_each_kind) {
    static const char *const kinds[][2] = {
        {".onnx", "dense"},  {".npz", "dense"},  {".bin", "dense"},
        {".arrow", "dense"}, {".pb", "coo"},     {".npz", "csc"},
        {".tensor", "csf"},  {".mtx.gz", "coo"}, {".tns", "coo"}};
    tslt_error error;
    tslt_context_use(&four_threads);
    float *values = malloc(SIZE);
    require(values, "out of memory");
    for (size_t i = 0; i < ROWS * COLUMNS; i++)
        values[i] = i % 3 ? 0 : (float)(i % 251);
    tslt_tensor *tensor, *named;
    tslt_file *file;
    assert_ok(tslt_tensor_wrap(&(tslt_array){TSLT_FLOAT32, 2, (int64_t[]){ROWS, COLUMNS}, values},
                               free, values, &tensor, &error));
    assert_ok(tslt_tensor_named(tensor, tslt_string_of("w"), NULL, &named, &error));
    assert_ok(tslt_file_compose((const tslt_tensor *[]){named}, 1, NULL, 0, &file, &error));
    for (size_t i = 0; i < sizeof kinds / sizeof *kinds; i++)
        save_and_share(file, values, kinds[i][0], kinds[i][1]);
    tslt_file_close(file);
    tslt_tensor_release(named);
    tslt_tensor_release(tensor);
}

typedef struct counter {
    pthread_t caller;
    uint64_t next, last;
} counter;

static bool count_strings(void *user, const tslt_string *strings, size_t count) {
    counter *seen = user;
    assert_true(pthread_equal(pthread_self(), seen->caller));
    for (size_t i = 0; i < count; i++, seen->next++) {
        assert_int_equal(strings[i].size, sizeof seen->next);
        assert_memory_equal(strings[i].data, &seen->next, sizeof seen->next);
    }
    return seen->next < seen->last;
}

TEST(strings_come_in_order_on_the_callers_thread) {
    const int64_t count = 400000;
    tslt_error error;
    tslt_context_use(&four_threads);
    uint64_t(*framed)[2] = malloc(count * sizeof *framed);
    require(framed, "out of memory");
    for (int64_t i = 0; i < count; i++)
        memcpy(framed[i], (uint64_t[]){sizeof(uint64_t), i}, sizeof *framed);
    tslt_tensor *tensor;
    tslt_array array = {TSLT_STRING, 1, &count, framed, .size = count * sizeof *framed};
    assert_ok(tslt_tensor_wrap(&array, free, framed, &tensor, &error));
    counter seen = {.caller = pthread_self(), .last = UINT64_MAX};
    assert_ok(tslt_tensor_read_strings(tensor, count_strings, &seen, &error));
    assert_int_equal(seen.next, count);
    seen = (counter){.caller = pthread_self(), .last = 1};
    assert_fails(tslt_tensor_read_strings(tensor, count_strings, &seen, &error),
                 TSLT_ERROR_CANCELLED, "cancelled");
    assert_in_range(seen.next, 1, count / 2);
    tslt_tensor_release(tensor);
}

static bool cancel(void *user, uint64_t done, uint64_t total) {
    (void)user, (void)done, (void)total;
    return false;
}

static void a_context_counts_only_up_to_its_size(void **state) {
    (void)state;
    tslt_context context = {.size = sizeof context, .threads = 3, .progress = cancel};
    tslt_context_use(&context);
    assert_int_equal(tslt_progress(0, 1, NULL), TSLT_ERROR_CANCELLED);
    context.size = offsetof(tslt_context, progress);
    assert_int_equal(tslt_progress(0, 1, NULL), TSLT_OK);
    assert_int_equal(tslt_thread_limit(), 3);
    tslt_context_use(NULL);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(threads_share_a_file_of_each_kind),
        cmocka_unit_test(strings_come_in_order_on_the_callers_thread),
        cmocka_unit_test(a_context_counts_only_up_to_its_size)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}
