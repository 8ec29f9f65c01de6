/* Running `dot`, without a shell and within bounds. */
#include "base/context.h"
#include "base/io.h"
#include "base/limits.h"
#include "jobs/report/report.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <spawn.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#define MAX_SECONDS 10
#define MAX_PICTURE (16 * TSLT_MIB)
#define POLL_MILLISECONDS 50

static bool spawn(int input, int output, pid_t *child) {
    posix_spawn_file_actions_t actions;
    if (posix_spawn_file_actions_init(&actions))
        return false;
    bool started =
        !posix_spawn_file_actions_adddup2(&actions, input, STDIN_FILENO) &&
        !posix_spawn_file_actions_adddup2(&actions, output, STDOUT_FILENO) &&
        !posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, "/dev/null", O_WRONLY, 0) &&
        !posix_spawnp(child, "dot", &actions, NULL, (char *[]){"dot", "-Tsvg", NULL}, environ);
    posix_spawn_file_actions_destroy(&actions);
    return started;
}

static time_t seconds_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec;
}

/* Reads to the end, unless that takes too long. */
static tslt_status collect(int fd, tslt_buffer *text, bool *ended, tslt_error *error) {
    for (time_t start = seconds_now(); !*ended;) {
        if (seconds_now() - start > MAX_SECONDS || text->size > MAX_PICTURE)
            break;
        TSLT_TRY(tslt_progress((uint64_t)(seconds_now() - start), MAX_SECONDS + 1, error));
        if (poll(&(struct pollfd){fd, POLLIN}, 1, POLL_MILLISECONDS) <= 0)
            continue;
        char *room = tslt_buffer_reserve(text, 64 * TSLT_KIB);
        TSLT_NEED(room, error);
        ssize_t size = read(fd, room, 64 * TSLT_KIB);
        text->size += size > 0 ? (size_t)size : 0;
        *ended = size == 0;
    }
    return TSLT_OK;
}

/* Takes the element out of the XML document. */
static const char *extract(tslt_buffer *document, tslt_buffer *svg) {
    const char *text = tslt_buffer_string(document).data;
    const char *start = text ? strstr(text, "<svg") : NULL;
    if (!start || !strstr(start, "</svg>"))
        return "Graphviz could not draw the graph.";
    tslt_buffer_text(svg, start);
    return NULL;
}

static tslt_status run(int input, tslt_buffer *svg, const char **excuse, tslt_error *error) {
    int ends[2];
    if (pipe2(ends, O_CLOEXEC))
        return tslt_fail_system(error, errno, NULL, "cannot make a pipe");
    pid_t child;
    bool started = spawn(input, ends[1], &child), ended = false;
    close(ends[1]);
    tslt_buffer document = {0};
    tslt_status status = started ? collect(ends[0], &document, &ended, error) : TSLT_OK;
    if (started && !ended)
        kill(child, SIGKILL);
    close(ends[0]);
    while (started && waitpid(child, NULL, 0) < 0 && errno == EINTR) {
    }
    *excuse = !started ? "Install Graphviz, whose dot command draws the graph."
              : !ended ? "Graphviz took too long to draw the graph."
                       : extract(&document, svg);
    tslt_buffer_free(&document);
    return status;
}

tslt_status tslt_graphviz_draw(tslt_string dot, tslt_buffer *svg, const char **excuse,
                               tslt_error *error) {
    /* With a file for its input, neither side can wait for the other. */
    int input;
    TSLT_TRY(tslt_io_temporary(NULL, &input, error));
    tslt_status status = tslt_io_write(input, dot.data, dot.size, 0, "a temporary file", error);
    if (status == TSLT_OK)
        status = run(input, svg, excuse, error);
    close(input);
    return status;
}
