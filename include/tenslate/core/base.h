/* Statuses, errors, text, and the context that governs a thread's calls. */
#ifndef TENSLATE_CORE_BASE_H
#define TENSLATE_CORE_BASE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define TSLT_VERSION "0.2.0"

#ifdef __cplusplus
#define TSLT_API extern "C" __attribute__((visibility("default")))
#else
#define TSLT_API extern __attribute__((visibility("default")))
#endif

typedef enum tslt_status {
    TSLT_OK,
    TSLT_ERROR_MEMORY,
    TSLT_ERROR_SYSTEM,      /* a system call failed: see tslt_error.os_error */
    TSLT_ERROR_ARGUMENT,    /* the caller passed something unusable */
    TSLT_ERROR_NOT_FOUND,   /* no tensor of that name */
    TSLT_ERROR_INVALID,     /* the input breaks its format's rules */
    TSLT_ERROR_UNSUPPORTED, /* the input is legal, but tenslate does not read it */
    TSLT_ERROR_LIMIT,       /* the input is past a stated limit */
    TSLT_ERROR_REFUSED,     /* the job would change or lose something unasked */
    TSLT_ERROR_CANCELLED
} tslt_status;

#define TSLT_NO_OFFSET (-1)

/* Written only when a call fails. All its text is safe to print on a terminal. */
typedef struct tslt_error {
    tslt_status status;
    int os_error;       /* errno, for TSLT_ERROR_SYSTEM */
    int64_t offset;     /* byte offset in the file, or TSLT_NO_OFFSET */
    char code[32];      /* the kind of fault, such as "size_mismatch" */
    char file[512];     /* empty if no file is at fault */
    char path[512];     /* the place in the file, such as "graph.initializer[0]" */
    char cause[1792];   /* what is wrong */
    char name[256];     /* of the tensor at fault, unless that is its path too */
    char message[3136]; /* file, name, path, offset and cause in one sentence */
} tslt_error;

/* Text or bytes from a file: it may hold NULs, and need be neither terminated nor UTF-8. */
typedef struct tslt_string {
    const char *data;
    size_t size;
} tslt_string;

typedef struct tslt_pair {
    tslt_string key;
    tslt_string value;
} tslt_pair;

typedef void (*tslt_release_fn)(void *owner);

/* How the calls of one thread run. Callbacks run on that thread only. */
typedef struct tslt_context {
    size_t size; /* sizeof(tslt_context) */
    int threads; /* 0: TENSLATE_THREADS, or else the CPUs that the process may use */
    /* Something the user should know, such as what a conversion drops. */
    void (*note)(void *user, const char *text);
    /* A line of a list of problems that did not fit in the error about to be returned. */
    void (*detail)(void *user, const char *text);
    /* Called often during long work. Return false to cancel it. */
    bool (*progress)(void *user, uint64_t done, uint64_t total);
    void *user;
} tslt_context;

/* Makes `context` (NULL for the defaults) govern this thread's calls, and returns the one before.
 * It must stay valid until it is replaced. */
TSLT_API const tslt_context *tslt_context_use(const tslt_context *context);

TSLT_API const char *tslt_version(void);

/* Says that this process handles SIGBUS itself, or that its inputs never shrink. The library then
 * computes straight from mapped files, which is a little faster than from copies of their parts. */
TSLT_API void tslt_trust_mappings(bool trust);

/* Memory to read into, or NULL. It is aligned to 64 bytes, and large blocks get huge pages, which
 * fault ten times faster. */
TSLT_API void *tslt_allocate(uint64_t size);
/* Refuses at once a result larger than the machine's memory. `what` reads "the dense tensor". */
TSLT_API tslt_status tslt_memory_admit(uint64_t size, const char *what, tslt_error *error);
/* Frees memory that the library handed over. */
TSLT_API void tslt_free(void *memory);

static inline tslt_string tslt_string_of(const char *text) {
    tslt_string string = {text, text ? __builtin_strlen(text) : 0};
    return string;
}

typedef enum tslt_escaping {
    TSLT_ESCAPE_TERMINAL, /* control characters become \n, \x1b, \u202e and so on */
    TSLT_ESCAPE_JSON,     /* the inside of a JSON string, safe on a terminal too */
    TSLT_ESCAPE_HTML      /* as for a terminal, and markup characters become entities */
} tslt_escaping;

/* Writes `text` so that it stays text; a byte that is not UTF-8 reads \xNN. Like snprintf, it
 * terminates what fits and returns the whole length. */
TSLT_API size_t tslt_escape(tslt_string text, tslt_escaping escaping, char *out, size_t capacity);

/* Takes the password and the query out of a URL, so that it can be shown. Any other path stays. */
TSLT_API void tslt_hide_secrets(char *path);

/* Writes "1.5 GiB" or "24 bytes", as snprintf does. */
TSLT_API size_t tslt_format_size(uint64_t bytes, char *out, size_t capacity);

#endif
