#include "store/remote/libcurl.h"

#include "os/os.h"
#include "store/remote/http.h"
#include "store/remote/settings.h"

#include <pthread.h>

#define MOST_IDLE 32

tslt_libcurl tslt_curl;
static bool is_loaded;

static pthread_mutex_t idle_lock = PTHREAD_MUTEX_INITIALIZER;
static tslt_curl_handles idle[MOST_IDLE];
static size_t idle_count;

static void lock_idle(void) {
    pthread_mutex_lock(&idle_lock);
}

static void unlock_idle(void) {
    pthread_mutex_unlock(&idle_lock);
}

/* A child must leave its parent's connections alone: even closing one would write to it. */
static void forget_idle(void) {
    idle_count = 0;
    unlock_idle();
}

static bool load_from(const char *name) {
    void *library = tslt_os_load_library(name);
    bool is_whole = library;
#define FIND(function)                                                                             \
    is_whole =                                                                                     \
        is_whole && (tslt_curl.function = (__typeof__(tslt_curl.function))tslt_os_find_function(   \
                         library, "curl_" #function));
    TSLT_CURL_FUNCTIONS(FIND)
    return is_whole && tslt_curl.global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK;
}

static void load(void) {
    const char *chosen = tslt_setting("TENSLATE_LIBCURL", NULL);
    is_loaded =
        chosen ? load_from(chosen) : load_from("libcurl.so.4") || load_from("libcurl-gnutls.so.4");
    pthread_atfork(lock_idle, unlock_idle, forget_idle);
}

tslt_status tslt_curl_load(tslt_error *error) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, load);
    if (is_loaded)
        return TSLT_OK;
    return tslt_fail_network(
        error, ENOSYS,
        "reading a URL takes libcurl 7.66 or later: install it (apt install libcurl4), "
        "or give its path in TENSLATE_LIBCURL");
}

static void destroy(tslt_curl_handles handles) {
    tslt_curl.easy_cleanup(handles.easy);
    if (handles.multi)
        tslt_curl.multi_cleanup(handles.multi);
}

tslt_status tslt_curl_take(tslt_curl_handles *out, tslt_error *error) {
    lock_idle();
    *out = idle_count ? idle[--idle_count] : (tslt_curl_handles){0};
    unlock_idle();
    if (out->easy)
        return TSLT_OK;
    tslt_curl_handles made = {.multi = tslt_curl.multi_init(),
                              .easy = tslt_curl.easy_init(),
                              .process = tslt_os_process_id()};
    if (!made.multi || !made.easy) {
        destroy(made);
        return tslt_fail_memory(error);
    }
    *out = made;
    return TSLT_OK;
}

void tslt_curl_give_back(tslt_curl_handles *handles, bool went_well) {
    tslt_curl_handles given = *handles;
    *handles = (tslt_curl_handles){0};
    if (!given.easy || given.process != tslt_os_process_id())
        return;
    tslt_curl.multi_remove_handle(given.multi, given.easy);
    tslt_curl.easy_reset(given.easy);
    lock_idle();
    bool is_kept = went_well && idle_count < MOST_IDLE;
    if (is_kept)
        idle[idle_count++] = given;
    unlock_idle();
    if (!is_kept)
        destroy(given);
}
