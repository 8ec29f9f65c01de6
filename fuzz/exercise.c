#include "exercise.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

/* A small file may declare a huge sparse or broadcast tensor, which is then only verified. */
#define MOST_ELEMENTS (1 << 16)

_Noreturn void broken_promise(const char *promise, const char *detail) {
    fprintf(stderr, "broken promise: %s: %s\n", promise, detail);
    abort();
}

/* The state of one exercise. */
typedef struct trial {
    const exercise *how;
    tslt_error error;
    uint64_t choice; /* a hash of the input, from which it picks its jobs */
    bool has_unread; /* legal content that tenslate does not read */
    bool is_table;   /* its nulls and ragged rows are no findings, and show when they are read */
    bool is_valid;
} trial;

static uint64_t choose(trial *run, uint64_t count) {
    run->choice = run->choice * 6364136223846793005u + 1442695040888963407u;
    return (run->choice >> 33) % count;
}

static bool succeeds(trial *run, tslt_status status) {
    if (status == TSLT_OK)
        return true;
    if (run->error.status != status || !run->error.cause[0] || !run->error.code[0])
        broken_promise("a failure fills in its error", run->error.message);
    for (const char *at = run->error.message; *at; at++)
        if ((unsigned char)*at < 0x20 && *at != '\n')
            broken_promise("a message is safe to print", run->error.code);
    run->error.status = TSLT_OK;
    return false;
}

/* For a job that only a lack of memory or a stated limit may stop. */
static bool must(trial *run, tslt_status status, const char *promise) {
    bool is_legal =
        status == TSLT_ERROR_LIMIT || (status == TSLT_ERROR_UNSUPPORTED && run->is_table);
    if (!succeeds(run, status) && !is_legal && !run->how->scarce_memory)
        broken_promise(promise, run->error.message);
    return status == TSLT_OK;
}

static bool if_valid(trial *run, tslt_status status, const char *promise) {
    return run->is_valid && !run->has_unread ? must(run, status, promise) : succeeds(run, status);
}

typedef struct scratch {
    int fd;
    char path[32];
} scratch;

static scratch open_scratch(void) {
    scratch file = {memfd_create("exercise", MFD_CLOEXEC)};
    snprintf(file.path, sizeof file.path, "/proc/self/fd/%d", file.fd);
    return file;
}

/* Pairs of a name and a value, up to a NULL name. NULL if that fails. */
static tslt_options *options_of(trial *run, const char *const *settings) {
    tslt_options *options = NULL;
    bool set = succeeds(run, tslt_options_new(&options, &run->error));
    for (; set && settings[0]; settings += 2)
        set = !settings[1] ||
              succeeds(run, tslt_options_set(options, settings[0], settings[1], &run->error));
    if (!set)
        tslt_options_free(options);
    return set ? options : NULL;
}

#define OPTIONS(run, ...) options_of(run, (const char *[]){__VA_ARGS__, NULL})

static bool is_small(const tslt_file *file) {
    uint64_t elements = 0;
    const tslt_tensor *tensor;
    for (size_t i = 0; elements <= MOST_ELEMENTS && (tensor = tslt_file_tensor_at(file, i)); i++) {
        uint64_t extent = 1;
        for (size_t axis = 0; axis < tslt_tensor_rank(tensor); axis++) {
            uint64_t length = (uint64_t)tslt_tensor_shape(tensor)[axis];
            if (length > MOST_ELEMENTS || (extent *= length ? length : 1) > MOST_ELEMENTS)
                return false;
        }
        elements += extent;
    }
    return elements <= MOST_ELEMENTS;
}

/* `user` points at the canonical bytes that the strings should be, and is moved past them. */
static bool expect_strings(void *user, const tslt_string *strings, size_t count) {
    const uint8_t **next = user;
    for (size_t i = 0; i < count; i++) {
        size_t size = sizeof(uint64_t) + strings[i].size;
        if (memcmp(*next, strings[i].data - sizeof(uint64_t), size) != 0)
            broken_promise("strings in batches equal the canonical bytes", "");
        *next += size;
    }
    return true;
}

static void read_tensor(trial *run, const tslt_tensor *tensor) {
    uint64_t size;
    if (!if_valid(run, tslt_tensor_byte_size(tensor, &size, &run->error),
                  "a valid tensor has a size"))
        return;
    uint8_t *whole = malloc(size + 1), *part = malloc(size + 1);
    uint64_t start = choose(run, size + 1);
    bool is_read = whole && if_valid(run, tslt_tensor_read(tensor, 0, size, whole, &run->error),
                                     "a valid tensor reads");
    if (is_read && tslt_tensor_dtype(tensor) == TSLT_STRING)
        must(run,
             tslt_tensor_read_strings(tensor, expect_strings, &(const uint8_t *){whole},
                                      &run->error),
             "strings read in batches");
    if (is_read && part &&
        must(run, tslt_tensor_read(tensor, start, size - start, part, &run->error),
             "a part reads") &&
        memcmp(whole + start, part, size - start) != 0)
        broken_promise("a part of a tensor equals that part of the whole", "");
    free(whole);
    free(part);
    char *text = NULL;
    tslt_statistics statistics;
    if_valid(run, tslt_tensor_text(tensor, &text, &run->error), "a valid tensor prints");
    tslt_free(text);
    succeeds(run, tslt_tensor_statistics(&tensor, 1, &statistics, &run->error));
}

static void expect_same_values(trial *run, const tslt_file *file, const tslt_file *copy) {
    tslt_diff *diff;
    tslt_status status = tslt_file_diff(file, copy, NULL, &diff, &run->error);
    /* A FlatBuffer's unknown field has no known size, so such a graph cannot be compared. */
    bool is_unknown =
        status == TSLT_ERROR_REFUSED && strcmp(tslt_file_format(file), "samediff") == 0;
    if (is_unknown || !must(run, status, "a copy compares"))
        return;
    const tslt_difference *difference;
    for (size_t i = 0; (difference = tslt_diff_at(diff, i)); i++)
        if (difference->kind == TSLT_DIFFERENCE_VALUES)
            broken_promise("values never change unless asked", tslt_file_format(copy));
    tslt_diff_free(diff);
}

/* A .pb file does not say which message it holds, and stray fields can mislead the guess. */
static const char *format_of_copy(const tslt_file *file) {
    static const char *const variants[][2] = {{"TensorProto", "onnx-tensor:tensor"},
                                              {"SparseTensorProto", "onnx-tensor:sparse"},
                                              {"SequenceProto", "onnx-tensor:sequence"},
                                              {"MapProto", "onnx-tensor:map"},
                                              {"OptionalProto", "onnx-tensor:optional"}};
    const char *format = tslt_file_format(file);
    if (strcmp(format, "onnx-tensor") != 0)
        return format;
    const char *message = tslt_file_properties(file, &(size_t){0})[0].value.data;
    for (size_t i = 0; i < sizeof variants / sizeof *variants; i++)
        if (strcmp(message, variants[i][0]) == 0)
            return variants[i][1];
    return format;
}

static void check_output(trial *run, const tslt_file *file, const char *path, const char *format,
                         bool compare) {
    tslt_options *options = OPTIONS(run, "from", format);
    tslt_file *copy = NULL;
    if (options &&
        if_valid(run, tslt_file_open(path, options, &copy, &run->error), "our output opens") &&
        compare && run->is_valid)
        expect_same_values(run, file, copy);
    tslt_file_close(copy);
    tslt_options_free(options);
}

static void convert(trial *run, const tslt_file *file) {
    static const char *const layouts[] = {NULL, NULL, NULL, "dense", "coo", "csr", "csc", "csf"};
    size_t formats = 1;
    while (tslt_format_name(formats))
        formats++;
    const char *to = run->how->to ? run->how->to : tslt_format_name(choose(run, formats));
    const char *layout = run->how->to ? NULL : layouts[choose(run, 8)];
    const char *dtype =
        run->how->to || choose(run, 4) ? NULL : tslt_dtype_name(choose(run, TSLT_STRING) + 1);
    bool translates = strcmp(tslt_file_format(file), "samediff") == 0 && strcmp(to, "onnx") == 0;
    bool is_copy = strcmp(tslt_file_format(file), to) == 0 && !layout && !dtype;
    tslt_options *options = OPTIONS(run, "to", to, "layout", layout, "dtype", dtype);
    scratch out = open_scratch();
    if (options && succeeds(run, tslt_file_save(file, out.path, options, &run->error)))
        check_output(run, file, out.path, is_copy ? format_of_copy(file) : to,
                     !dtype && !translates);
    tslt_options_free(options);
    close(out.fd);
}

static void dump_and_pack(trial *run, const tslt_file *file) {
    scratch json = open_scratch(), out = open_scratch();
    if (succeeds(run, tslt_file_dump(file, json.path, NULL, &run->error)) &&
        if_valid(run, tslt_pack(json.path, out.path, NULL, &run->error), "a dump packs"))
        check_output(run, file, out.path, format_of_copy(file), false);
    close(json.fd);
    close(out.fd);
}

static void edit(trial *run, const tslt_file *file) {
    const tslt_tensor *first = tslt_file_tensor_at(file, 0);
    tslt_options *options = OPTIONS(run, "set-meta", choose(run, 2) ? "key=value" : NULL);
    tslt_pair rename = {first ? tslt_tensor_name(first) : tslt_string_of("x"),
                        tslt_string_of("new")};
    if (options && succeeds(run, tslt_options_add_pair(options, "rename", rename, &run->error)))
        succeeds(run, tslt_file_edit(file, file, "/dev/null", options, &run->error));
    tslt_options_free(options);
}

/* The first row is the one that runs when memory is scarce. */
static void change_graph(trial *run, const tslt_file *file) {
    static const char *const choices[][6] = {
        {"opset=20", "simplify", "compute=float16", "infer", "ir=lowest", "shape=x=n,4,6,6"},
        {"simplify"},
        {"opset=24", "dtype=bfloat16"},
        {"compute=float16"},
        {"compute=float32", "dtype=float32", "simplify"},
        {"inputs=a", "outputs=y", "dim=n=2", "simplify"}};
    const char *const *chosen =
        choices[run->how->scarce_memory ? 0 : choose(run, sizeof choices / sizeof *choices)];
    tslt_options *options = OPTIONS(run, "to", "onnx");
    bool is_set = options;
    for (size_t i = 0; is_set && i < sizeof *choices / sizeof **choices && chosen[i]; i++) {
        char name[16] = "";
        const char *equals = strchr(chosen[i], '=');
        memcpy(name, chosen[i], strcspn(chosen[i], "="));
        is_set =
            succeeds(run, tslt_options_set(options, name, equals ? equals + 1 : NULL, &run->error));
    }
    scratch out = open_scratch();
    if (is_set && succeeds(run, tslt_file_save(file, out.path, options, &run->error)))
        check_output(run, file, out.path, "onnx", false);
    tslt_options_free(options);
    close(out.fd);
}

static void quantize(trial *run, const tslt_file *file) {
    static const char *const schemes[][2] = {{"q4_k_m", "int4"},
                                             {"q8_0", "int8-dynamic"},
                                             {"q2_k", "int8"},
                                             {"q5_1", "int4"},
                                             {"q6_k", "int8"}};
    bool is_onnx = strcmp(tslt_file_format(file), "onnx") == 0;
    size_t row = run->how->scarce_memory ? 0 : choose(run, sizeof schemes / sizeof *schemes);
    const char *to = is_onnx ? "onnx" : "gguf";
    tslt_options *options = OPTIONS(run, "to", to, "quantize", schemes[row][is_onnx]);
    scratch out = open_scratch();
    if (options && succeeds(run, tslt_file_save(file, out.path, options, &run->error)))
        check_output(run, file, out.path, to, false);
    tslt_options_free(options);
    close(out.fd);
}

static void dequantize(trial *run, const tslt_file *file) {
    tslt_options *options = OPTIONS(run, "to", "safetensors");
    if (options && succeeds(run, tslt_options_set(options, "dequantize", NULL, &run->error)))
        succeeds(run, tslt_file_save(file, "/dev/null", options, &run->error));
    tslt_options_free(options);
}

static void read_metadata(trial *run, const tslt_file *file) {
    size_t count;
    tslt_file_metadata(file, &count);
    for (size_t i = 0; i < count; i++)
        if (tslt_file_metadata_value(file, i))
            read_tensor(run, tslt_file_metadata_value(file, i));
}

static void list(trial *run, const tslt_file *file) {
    tslt_options *options = OPTIONS(run, "sort", choose(run, 2) ? "name" : "size");
    tslt_listing *listing = NULL;
    if (options && succeeds(run, tslt_options_set(options, "hash", NULL, &run->error)) &&
        if_valid(run, tslt_listing_open(file, options, &listing, &run->error),
                 "a valid file lists")) {
        scratch out = open_scratch();
        must(run, tslt_listing_write_json(listing, out.fd, &run->error), "a listing is written");
        close(out.fd);
    }
    tslt_listing_close(listing);
    tslt_options_free(options);
}

static bool run_jobs(trial *run, tslt_file *file) {
    tslt_findings *findings = NULL;
    tslt_graph *graph = NULL;
    run->is_table = tslt_file_is_table(file);
    if (must(run, tslt_file_verify(file, &findings, &run->error), "an open file can be verified"))
        run->is_valid = tslt_findings_ok(findings);
    for (size_t i = 0; findings && i < tslt_findings_count(findings); i++) {
        const char *code = tslt_findings_at(findings, i)->code;
        run->has_unread |= strcmp(code, "unsupported") == 0 || strcmp(code, "pickle") == 0;
    }
    tslt_findings_free(findings);
    if_valid(run, tslt_graph_open(file, &graph, &run->error), "a valid graph lists");
    tslt_graph_close(graph);
    if (is_small(file)) {
        for (size_t i = 0; i < tslt_file_tensor_count(file); i++)
            read_tensor(run, tslt_file_tensor_at(file, i));
        read_metadata(run, file);
        convert(run, file);
        if (strcmp(tslt_file_format(file), "safetensors") == 0 ||
            strcmp(tslt_file_format(file), "torch") == 0)
            dequantize(run, file);
        if (strcmp(tslt_file_format(file), "gguf") == 0 ||
            strcmp(tslt_file_format(file), "onnx") == 0)
            quantize(run, file);
        if (strcmp(tslt_file_format(file), "onnx") == 0)
            change_graph(run, file);
        if (run->how->scarce_memory || !choose(run, 4))
            dump_and_pack(run, file);
        if (run->how->scarce_memory || !choose(run, 4))
            edit(run, file);
        if (run->how->scarce_memory || !choose(run, 4))
            list(run, file);
    }
    tslt_file_close(file);
    return run->is_valid;
}

bool exercise_input(const exercise *how, const uint8_t *data, size_t size) {
    trial run = {how};
    for (size_t i = 0; i < size; i++)
        run.choice = run.choice * 31 + data[i];
    tslt_options *options = OPTIONS(&run, "from", how->from);
    tslt_file *file;
    bool opened = options && succeeds(&run, tslt_file_open_memory(data, size, NULL, NULL, options,
                                                                  &file, &run.error));
    tslt_options_free(options);
    return opened && run_jobs(&run, file);
}

bool exercise_path(const exercise *how, const char *path) {
    trial run = {how};
    tslt_file *file;
    return succeeds(&run, tslt_file_open(path, NULL, &file, &run.error)) && run_jobs(&run, file);
}

bool exercise_pack(const exercise *how, const uint8_t *data, size_t size) {
    trial run = {how};
    scratch json = open_scratch(), out = open_scratch();
    bool valid = write(json.fd, data, size) == (ssize_t)size &&
                 succeeds(&run, tslt_pack(json.path, out.path, NULL, &run.error)) &&
                 exercise_path(how, out.path);
    close(json.fd);
    close(out.fd);
    return valid;
}
