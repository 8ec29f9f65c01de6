#include "console.h"

#include "command.h"
#include "print.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#define QUIET_SECONDS 0.3
#define REDRAW_SECONDS 0.1
#define BAR_WIDTH 30

static volatile sig_atomic_t interruption;
static bool is_terminal, bar_shown;
static double next_draw;
/* Lines that did not fit in an error, to be printed after it. */
static FILE *details;
static char *details_text;
static size_t details_size;

static double seconds_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec * 1e-9;
}

void console_clear(void) {
    if (bar_shown)
        fputs("\r\033[K", stderr);
    bar_shown = false;
}

static void draw_bar(uint64_t done, uint64_t total) {
    static const char full[] = "##############################";
    if (total) {
        double share = (double)done / (double)total;
        fprintf(stderr, "\r[%-*.*s] %3.0f%%\033[K", BAR_WIDTH, (int)(share * BAR_WIDTH), full,
                share * 100);
    } else {
        fprintf(stderr, "\r%.0f MiB\033[K", (double)done / (1 << 20));
    }
    bar_shown = true;
}

static bool on_progress(void *user, uint64_t done, uint64_t total) {
    (void)user;
    if (is_terminal && seconds_now() >= next_draw) {
        draw_bar(done, total);
        next_draw = seconds_now() + REDRAW_SECONDS;
    }
    return !interruption;
}

void console_note(const char *format, ...) {
    console_clear();
    fflush(stdout);
    va_list arguments;
    va_start(arguments, format);
    fputs("tenslate: note: ", stderr);
    vfprintf(stderr, format, arguments);
    fputs("\n", stderr);
    va_end(arguments);
}

static void on_note(void *user, const char *text) {
    (void)user;
    console_note("%s", text);
}

static void on_detail(void *user, const char *text) {
    (void)user;
    if (!details)
        details = console_need(open_memstream(&details_text, &details_size));
    fprintf(details, "  %s\n", text);
}

static void on_interrupt(int number) {
    interruption = number;
}

static void on_bus_error(int number) {
    (void)number;
    static const char message[] =
        "\ntenslate: an input file shrank or became unreadable while it was mapped\n";
    ssize_t written = write(STDERR_FILENO, message, sizeof message - 1);
    (void)written;
    _exit(EXIT_FAILED);
}

static ssize_t write_patiently(void *descriptor, const char *data, size_t size) {
    int fd = (int)(intptr_t)descriptor;
    size_t done = 0;
    while (done < size && !interruption) {
        ssize_t put = write(fd, data + done, size - done);
        if (put >= 0)
            done += (size_t)put;
        else if (errno == EAGAIN)
            poll(&(struct pollfd){.fd = fd, .events = POLLOUT}, 1, -1);
        else if (errno != EINTR)
            break;
    }
    return (ssize_t)done;
}

/* stdio gives up on a full pipe that is non-blocking. The flag is shared with whoever started us,
 * so it stays, and the stream is replaced by one that waits. */
static void make_patient(FILE **stream, int fd, int buffering) {
    int flags = fcntl(fd, F_GETFL);
    if (flags < 0 || !(flags & O_NONBLOCK))
        return;
    /* NOLINTNEXTLINE(performance-no-int-to-ptr): the cookie is only handed back */
    void *cookie = (void *)(intptr_t)fd;
    *stream =
        console_need(fopencookie(cookie, "w", (cookie_io_functions_t){.write = write_patiently}));
    setvbuf(*stream, NULL, buffering, 0);
}

void console_start(int threads, bool writes) {
    static tslt_context context = {sizeof context, 0, on_note, on_detail, on_progress};
    context.threads = threads;
    tslt_context_use(&context);
    is_terminal = isatty(STDERR_FILENO);
    next_draw = seconds_now() + QUIET_SECONDS;
    signal(SIGBUS, on_bus_error);
    tslt_trust_mappings(true);
    make_patient(&stdout, STDOUT_FILENO, _IOFBF);
    make_patient(&stderr, STDERR_FILENO, _IONBF);
    /* Both then show as a failed write, which has a message. */
    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    /* A second signal kills at once. One that is ignored, as under nohup, stays so. */
    static const int endings[] = {SIGINT, SIGTERM, SIGHUP};
    struct sigaction cancel = {.sa_handler = on_interrupt, .sa_flags = (int)SA_RESETHAND}, before;
    for (size_t i = 0; writes && i < sizeof endings / sizeof *endings; i++)
        if (sigaction(endings[i], NULL, &before) == 0 && before.sa_handler != SIG_IGN)
            sigaction(endings[i], &cancel, NULL);
}

int console_finish(int status) {
    console_clear();
    if (interruption && status != EXIT_DONE)
        raise(interruption);
    if (fflush(stdout) == 0 && !ferror(stdout))
        return status;
    /* A reader such as `head` may leave a listing early. */
    if (errno != EPIPE)
        fprintf(stderr, "tenslate: standard output: cannot write: %s\n", strerror(errno));
    return EXIT_FAILED;
}

int console_fail(const tslt_error *error) {
    console_clear();
    fflush(stdout);
    if (!interruption)
        fprintf(stderr, "tenslate: %s%s\n", error->message, details ? ":" : "");
    if (details && fclose(details) == 0)
        fputs(details_text, stderr);
    free(details_text);
    details = NULL;
    details_text = NULL;
    return EXIT_FAILED;
}

int console_outcome(tslt_status status, const tslt_error *error) {
    return status == TSLT_OK ? EXIT_DONE : console_fail(error);
}

int console_usage(const char *topic, const char *problem, const char *argument) {
    fprintf(stderr, "tenslate: %s ", problem);
    print_text(stderr, tslt_string_of(argument));
    fprintf(stderr, "\nTry 'tenslate %s%s--help'.\n", topic, *topic ? " " : "");
    return EXIT_FAILED;
}

void *console_need(void *memory) {
    if (!memory) {
        fputs("tenslate: out of memory\n", stderr);
        exit(EXIT_FAILED);
    }
    return memory;
}
