/* A call into the library: the GIL, Ctrl-C, warnings and exceptions. */
#include "binding.h"

#include <time.h>
#include <unistd.h>

/* Taking the GIL can cost a whole switch interval, so signals are looked at only this often. */
#define POLL_MILLISECONDS 50

static int64_t milliseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

bool tslt_py_is_main_thread(void) {
    return gettid() == getpid();
}

void tslt_py_enter(const tslt_py_call *call) {
    if (call->thread)
        PyEval_RestoreThread(call->thread);
}

void tslt_py_leave(const tslt_py_call *call) {
    if (call->thread)
        PyEval_SaveThread();
}

/* A warning that is set to raise cancels whatever is left of the job. */
static void on_note(void *user, const char *text) {
    tslt_py_call *call = user;
    if (call->raised)
        return;
    tslt_py_enter(call);
    PyObject *result = tslt_py_hook("note", "(y)", text);
    call->raised = !result;
    Py_XDECREF(result);
    tslt_py_leave(call);
}

static void on_detail(void *user, const char *text) {
    tslt_py_call *call = user;
    if (call->raised)
        return;
    tslt_py_enter(call);
    if (!call->details)
        call->details = PyList_New(0);
    PyObject *line = call->details ? PyBytes_FromString(text) : NULL;
    call->raised = !line || PyList_Append(call->details, line) < 0;
    Py_XDECREF(line);
    tslt_py_leave(call);
}

static bool on_progress(void *user, uint64_t Py_UNUSED(done), uint64_t Py_UNUSED(total)) {
    tslt_py_call *call = user;
    if (call->raised || milliseconds() - call->polled < POLL_MILLISECONDS)
        return !call->raised;
    /* Only the main thread gets signals. */
    if (tslt_py_is_main_thread()) {
        tslt_py_enter(call);
        call->raised = PyErr_CheckSignals() < 0;
        tslt_py_leave(call);
    }
    call->polled = milliseconds();
    return !call->raised;
}

void tslt_py_begin(tslt_py_call *call, int threads, bool lengthy) {
    call->context =
        (tslt_context){sizeof call->context, threads, on_note, on_detail, on_progress, call};
    call->outer = tslt_context_use(&call->context);
    call->polled = lengthy ? milliseconds() : 0;
    call->raised = false;
    call->details = NULL;
    call->thread = lengthy ? PyEval_SaveThread() : NULL;
}

static void raise_exception(PyObject *exception) {
    if (exception)
        PyErr_SetObject((PyObject *)Py_TYPE(exception), exception);
    Py_XDECREF(exception);
}

static void raise_failure(const tslt_error *error, PyObject *details) {
    if (error->status == TSLT_ERROR_MEMORY)
        PyErr_NoMemory();
    else if (error->status == TSLT_ERROR_SYSTEM)
        raise_exception(
            tslt_py_hook("os_error", "(iyy)", error->os_error, error->cause, error->file));
    else if (error->status == TSLT_ERROR_NOT_FOUND)
        raise_exception(tslt_py_hook("key_error", "(y)", error->message));
    else
        raise_exception(tslt_py_hook("error", "(yOyyyL)", error->message,
                                     details ? details : Py_None, error->code, error->file,
                                     error->path, (long long)error->offset));
}

bool tslt_py_end(tslt_py_call *call, tslt_status status) {
    tslt_py_enter(call);
    tslt_context_use(call->outer);
    if (status != TSLT_OK && !call->raised)
        raise_failure(&call->error, call->details);
    Py_XDECREF(call->details);
    return status == TSLT_OK && !call->raised;
}

void *tslt_py_refuse(const char *format, ...) {
    va_list values;
    va_start(values, format);
    PyObject *message = PyUnicode_FromFormatV(format, values);
    va_end(values);
    raise_exception(tslt_py_hook("ArgumentError", "(N)", message));
    return NULL;
}

void tslt_py_release(void *object) {
    if (!Py_IsInitialized())
        return;
    PyGILState_STATE state = PyGILState_Ensure();
    Py_DECREF((PyObject *)object);
    PyGILState_Release(state);
}
