/* sweep cut FILE      exercises FILE cut at every length, and prints those that still verify
 * sweep memory FILE TO  exercises FILE with each allocation failing in turn, and prints their count
 * sweep replace IN OUT [OPTION VALUE]...  the same for replacing OUT, and verifying IN
 * sweep replay FILE   gives FILE to the fuzz target that FUZZ_TARGET names
 * Each ends with an abort on a broken promise, or on a leak of memory or of a descriptor. */
#include "exercise.h"

#include <dirent.h>
#include <errno.h>
#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MOST_BLOCKS 65536

/* The linker sends the library's allocations here. */
void *__real_malloc(size_t size);
void *__real_calloc(size_t count, size_t size);
void *__real_realloc(void *memory, size_t size);
int __real_posix_memalign(void **out, size_t alignment, size_t size);
void __real_free(void *memory);

static void *live[MOST_BLOCKS];
static size_t live_count, allocations, failing = SIZE_MAX;

static bool may_allocate(void) {
    if (allocations == failing)
        errno = ENOMEM;
    return allocations++ != failing;
}

static void *track(void *memory) {
    if (live_count == MOST_BLOCKS)
        broken_promise("a small file takes few allocations", "");
    if (memory)
        live[live_count++] = memory;
    return memory;
}

static void untrack(const void *memory) {
    for (size_t i = live_count; memory && i-- > 0;)
        if (live[i] == memory) {
            live[i] = live[--live_count];
            return;
        }
}

void *__wrap_malloc(size_t size) {
    return may_allocate() ? track(__real_malloc(size)) : NULL;
}

void *__wrap_calloc(size_t count, size_t size) {
    return may_allocate() ? track(__real_calloc(count, size)) : NULL;
}

void *__wrap_realloc(void *memory, size_t size) {
    if (!may_allocate())
        return NULL;
    untrack(memory);
    return track(__real_realloc(memory, size));
}

int __wrap_posix_memalign(void **out, size_t alignment, size_t size) {
    return !may_allocate() || __real_posix_memalign(out, alignment, size) || !track(*out);
}

void __wrap_free(void *memory) {
    untrack(memory);
    __real_free(memory);
}

static size_t open_descriptors(void) {
    size_t count = 0;
    DIR *folder = opendir("/proc/self/fd");
    if (!folder)
        abort();
    while (readdir(folder))
        count++;
    closedir(folder);
    return count;
}

static void expect_no_leak(size_t descriptors, size_t step) {
    char detail[32];
    snprintf(detail, sizeof detail, "at step %zu", step);
    if (live_count)
        broken_promise("no memory leaks", detail);
    if (open_descriptors() != descriptors)
        broken_promise("no descriptor leaks", detail);
}

static uint8_t whole[1 << 20];

static size_t read_whole(const char *path) {
    FILE *file = fopen(path, "rb");
    if (!file)
        abort();
    size_t size = fread(whole, 1, sizeof whole, file);
    fclose(file);
    return size;
}

/* A block of its own, so that a sanitizer sees a read past the cut. */
static uint8_t *cut_at(size_t length) {
    return memcpy(__real_malloc(length + !length), whole, length);
}

static void replay(const char *path) {
    size_t size = read_whole(path), descriptors = open_descriptors();
    uint8_t *input = cut_at(size);
    LLVMFuzzerTestOneInput(input, size);
    __real_free(input);
    expect_no_leak(descriptors, 0);
}

static void sweep_lengths(const char *path) {
    size_t size = read_whole(path), descriptors = open_descriptors();
    for (size_t length = 0; length <= size; length++) {
        uint8_t *cut = cut_at(length);
        if (exercise_input(&(exercise){0}, cut, length))
            printf("%zu\n", length);
        __real_free(cut);
        expect_no_leak(descriptors, length);
    }
}

static void sweep_allocations(const char *path, const char *to) {
    size_t descriptors = open_descriptors();
    for (failing = 0;; failing++) {
        allocations = 0;
        bool valid = exercise_path(&(exercise){.to = to, .scarce_memory = true}, path);
        /* Connections stay open for the next request. */
        expect_no_leak(strstr(path, "://") ? open_descriptors() : descriptors, failing);
        if (allocations <= failing) {
            printf("%zu\n", valid ? allocations : 0);
            return;
        }
    }
}

static bool replace(char *const *arguments) {
    tslt_options *options = NULL;
    tslt_findings *findings = NULL;
    tslt_error error;
    tslt_status status = tslt_options_new(&options, &error);
    if (status == TSLT_OK)
        status = tslt_options_set(options, "force", NULL, &error);
    for (char *const *option = arguments + 2; status == TSLT_OK && *option; option += 2)
        status = tslt_options_set(options, option[0], option[1], &error);
    if (status == TSLT_OK)
        status = tslt_convert(arguments[0], arguments[1], options, &error);
    if (status == TSLT_OK)
        status = tslt_verify(arguments[0], NULL, &findings, &error);
    if (status != TSLT_OK && status != TSLT_ERROR_MEMORY)
        broken_promise("only memory runs out", error.message);
    tslt_findings_free(findings);
    tslt_options_free(options);
    return status == TSLT_OK;
}

static void sweep_replacement(char *const *arguments) {
    size_t descriptors = open_descriptors();
    for (failing = 0;; failing++) {
        allocations = 0;
        bool done = replace(arguments);
        expect_no_leak(descriptors, failing);
        if (allocations <= failing) {
            printf("%zu\n", done ? allocations : 0);
            return;
        }
    }
}

int main(int argc, char **argv) {
    tslt_context_use(&(tslt_context){sizeof(tslt_context), .threads = 1});
    json_set_alloc_funcs(__wrap_malloc, __wrap_free);
    if (argc == 3 && strcmp(argv[1], "cut") == 0)
        sweep_lengths(argv[2]);
    else if (argc == 3 && strcmp(argv[1], "replay") == 0)
        replay(argv[2]);
    else if (argc == 4 && strcmp(argv[1], "memory") == 0)
        sweep_allocations(argv[2], argv[3]);
    else if (argc >= 4 && argc % 2 == 0 && strcmp(argv[1], "replace") == 0)
        sweep_replacement(argv + 2);
    else
        return 2;
    return 0;
}
