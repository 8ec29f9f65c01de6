/* The table of options, from which the command, its manual and Python all take theirs. */
#include "base/float_mode.h"
#include "base/number.h"
#include "base/text.h"
#include "file/format.h"
#include "file/option_setters.h"

#include <strings.h>

typedef struct option option;
struct option {
    tslt_option_info info;
    tslt_status (*set)(tslt_options *options, void *field, const char *value, tslt_error *error);
    size_t field;
};

static TSLT_SETTER(set_flag) {
    *(bool *)field = true;
    return TSLT_OK;
}

static TSLT_SETTER(set_text) {
    *(const char **)field = value;
    return TSLT_OK;
}

static TSLT_SETTER(add_text) {
    TSLT_NEED(TSLT_PUSH(options->arena, *(tslt_texts *)field, value), error);
    return TSLT_OK;
}

static TSLT_SETTER(add_texts) {
    for (const char *part = value;; part++) {
        tslt_string item =
            tslt_arena_string(options->arena, (tslt_string){part, strcspn(part, ",")});
        TSLT_NEED(item.data, error);
        TSLT_TRY(add_text(options, field, item.data, error));
        part += item.size;
        if (!*part)
            return TSLT_OK;
    }
}

static TSLT_SETTER(add_pair) {
    const char *equals = strchr(value, '=');
    if (!equals || equals == value)
        return tslt_fail_argument(error, "%s is not of the form NAME=VALUE",
                                  tslt_quote(tslt_string_of(value)).text);
    tslt_pair pair = {{value, (size_t)(equals - value)}, tslt_string_of(equals + 1)};
    TSLT_NEED(TSLT_PUSH(options->arena, *(tslt_pairs *)field, pair), error);
    return TSLT_OK;
}

/* KEY=@FILE takes the file's text, without a byte-order mark. KEY=@@TEXT means @TEXT. */
static TSLT_SETTER(add_metadata) {
    TSLT_TRY(add_pair(options, field, value, error));
    tslt_string *text = &options->set_meta.items[options->set_meta.count - 1].value;
    if (!tslt_string_starts(*text, "@"))
        return TSLT_OK;
    *text = tslt_string_of(text->data + 1);
    if (tslt_string_starts(*text, "@"))
        return TSLT_OK;
    options->set_meta.count--;
    const tslt_source *source;
    const uint8_t *bytes;
    TSLT_TRY(tslt_source_open(options->arena, text->data, TSLT_SOURCE_UNMAPPED, &source, error));
    size_t mark = tslt_string_starts(source->head, "\xEF\xBB\xBF") ? 3 : 0;
    TSLT_TRY(tslt_source_hold(options->arena, source, mark, source->size - mark, &bytes, error));
    *text = (tslt_string){source->size > mark ? (const char *)bytes : "", source->size - mark};
    options->set_meta.count++;
    return TSLT_OK;
}

/* Deletions come first, so that a key which is also set ends up set. */
static TSLT_SETTER(add_deletion) {
    tslt_pairs *changes = field;
    TSLT_NEED(TSLT_PUSH(options->arena, *changes, (tslt_pair){0}), error);
    memmove(changes->items + 1, changes->items, (changes->count - 1) * sizeof *changes->items);
    changes->items[0] = (tslt_pair){.key = tslt_string_of(value)};
    return TSLT_OK;
}

static TSLT_SETTER(set_format) {
    return tslt_format_parse(value, field, error);
}

static TSLT_SETTER(set_dtype) {
    return tslt_dtype_parse(value, field, error);
}

static TSLT_SETTER(set_layout) {
    TSLT_TRY(tslt_layout_parse(value, field, error));
    options->has_layout = true;
    return TSLT_OK;
}

static TSLT_SETTER(add_role) {
    tslt_role role;
    TSLT_TRY(tslt_role_parse(value, &role, error));
    options->roles |= TSLT_BIT(role);
    return TSLT_OK;
}

static TSLT_SETTER(set_sort) {
    static const char *const orders[] = {"size", "name"};
    unsigned order;
    TSLT_TRY(tslt_choose_name(value, "an order", orders, TSLT_COUNT(orders), &order, error));
    *(tslt_sort *)field = (tslt_sort)(TSLT_SORT_SIZE + order);
    return TSLT_OK;
}

static TSLT_SETTER(add_kinds) {
    tslt_texts names = {0};
    TSLT_TRY(add_texts(options, &names, value, error));
    for (size_t i = 0; i < names.count; i++) {
        unsigned kind;
        TSLT_TRY(tslt_choose_name(names.items[i], "a kind of difference",
                                  tslt_difference_kind_names,
                                  TSLT_COUNT(tslt_difference_kind_names), &kind, error));
        *(uint32_t *)field |= TSLT_BIT(kind);
    }
    return TSLT_OK;
}

static TSLT_SETTER(set_runtime) {
    static const char *const runtimes[] = {"onnxruntime"};
    unsigned which;
    *(bool *)field = true;
    return tslt_choose_name(value, "a runtime", runtimes, TSLT_COUNT(runtimes), &which, error);
}

static TSLT_SETTER(set_tolerance) {
    double *number = field;
    const char *end = value + strlen(value);
    if (tslt_parse_f64(value, end, number) != end || !(*number >= 0))
        return tslt_fail_argument(error, "%s is not a number of 0 or more",
                                  tslt_quote(tslt_string_of(value)).text);
    return TSLT_OK;
}

/* As in GNU tools: 2MB counts in thousands, and 2M and 2MiB in 1024s. 0 if it is no unit. */
static double unit_size(const char *unit) {
    static const char prefixes[] = "kmgt";
    if (!*unit || strcasecmp(unit, "B") == 0)
        return 1;
    const char *prefix = strchr(prefixes, *unit | 0x20);
    bool decimal = strcasecmp(unit + 1, "B") == 0;
    if (!prefix || (unit[1] && !decimal && strcasecmp(unit + 1, "iB") != 0))
        return 0;
    double size = 1;
    for (const char *step = prefixes; step <= prefix; step++)
        size *= decimal ? 1000 : 1024;
    return size;
}

static TSLT_SETTER(set_size) {
    double number = 0;
    const char *unit = tslt_parse_f64(value, value + strlen(value), &number);
    double size = unit ? number * unit_size(unit + strspn(unit, " ")) : 0;
    if (!(size >= 1 && size < 0x1p63))
        return tslt_fail_argument(error, "%s is not a size such as 500MB or 2GiB",
                                  tslt_quote(tslt_string_of(value)).text);
    *(uint64_t *)field = (uint64_t)size;
    return TSLT_OK;
}

#define ONCE(job, name, value, set, field, help)                                                   \
    { {name, value, help, TSLT_JOB_##job, false}, set, offsetof(tslt_options, field) }
#define MANY(job, name, value, set, field, help)                                                   \
    { {name, value, help, TSLT_JOB_##job, true}, set, offsetof(tslt_options, field) }

static const option table[] = {
    ONCE(OPEN, "from", "FORMAT", set_format, from, "read as this format, whatever the content"),
    ONCE(OPEN, "no-map", NULL, set_flag, no_map,
         "read the input into memory instead of mapping it"),
    ONCE(OPEN, "variant", "NAME", set_text, variant,
         "of a folder, take this variant, such as fp16"),
    ONCE(CONVERT, "to", "FORMAT", set_format, to, "write this format, whatever the extension"),
    MANY(CONVERT | TSLT_JOB_EDIT | TSLT_JOB_DIFF | TSLT_JOB_LIST, "only", "GLOB", add_text, only,
         "take only the tensors that match"),
    MANY(CONVERT | TSLT_JOB_EDIT | TSLT_JOB_DIFF | TSLT_JOB_LIST, "exclude", "GLOB", add_text,
         exclude, "leave out the tensors that match"),
    MANY(CONVERT | TSLT_JOB_DIFF | TSLT_JOB_LIST, "role", "ROLE", add_role, roles,
         "take only this role: weight, constant or state"),
    ONCE(CONVERT | TSLT_JOB_EDIT | TSLT_JOB_DIFF, "map", "FILE", set_text, map,
         "rename and transpose tensors as this JSON file says"),
    MANY(CONVERT | TSLT_JOB_EDIT, "strip-prefix", "TEXT", add_text, strip_prefix,
         "take this off each name that starts with it"),
    ONCE(CONVERT | TSLT_JOB_EDIT, "dtype", "TYPE", set_dtype, dtype,
         "cast the float, or the integer, tensors"),
    ONCE(CONVERT | TSLT_JOB_EDIT, "saturate", NULL, set_flag, saturate,
         "clamp values that --dtype cannot hold"),
    ONCE(CONVERT, "layout", "LAYOUT", set_layout, layout, "store as dense, coo, csr, csc or csf"),
    MANY(CONVERT | TSLT_JOB_EDIT, "keep", "GLOB", add_text, keep,
         "exempt these from --dtype, --layout and --quantize"),
    ONCE(CONVERT, "quantize", "SCHEME", set_text, quantize,
         "for ONNX int8, int8-dynamic or int4; for GGUF q8_0, q4_k_m..."),
    ONCE(CONVERT | TSLT_JOB_EDIT, "dequantize", NULL, set_flag, dequantize,
         "apply the scales of a float8 checkpoint"),
    ONCE(CONVERT, "external", NULL, set_flag, external, "put a model's weights in OUT.data"),
    ONCE(CONVERT, "inline", NULL, set_flag, inlined, "put a model's weights inside it"),
    ONCE(CONVERT, "shard-size", "SIZE", set_size, shard_size,
         "split into shards of at most, say, 2GB"),
    MANY(CONVERT, "inputs", "A,B", add_texts, inputs, "keep a graph from these values on"),
    MANY(CONVERT, "outputs", "A,B", add_texts, outputs, "keep a graph up to these values"),
    MANY(CONVERT, "shape", "NAME=1,3,h,w", tslt_option_shape, shapes, "set the shape of an input"),
    MANY(CONVERT, "dim", "SYMBOL=N", tslt_option_dim, dims, "fix a symbolic length everywhere"),
    ONCE(CONVERT, "opset", "N", tslt_option_version, opset, "raise a model's opset"),
    ONCE(CONVERT, "ir", "N", tslt_option_ir, ir, "set a model's IR version, or the lowest"),
    ONCE(CONVERT, "infer", NULL, set_flag, infer, "store the inferred types and shapes"),
    ONCE(CONVERT, "simplify", NULL, set_flag, simplify, "fold, fuse and prune a graph"),
    ONCE(CONVERT, "normalize", NULL, set_flag, normalize,
         "put a DL4J model's normalizer in the translated graph"),
    ONCE(CONVERT, "compute", "TYPE", tslt_option_compute, compute,
         "compute in float16, bfloat16 or float32 where safe"),
    ONCE(EDIT, "weights", "FILE", set_text, weights,
         "replace tensors with this file's, after the options above"),
    ONCE(EDIT, "base", "FILE", set_text, base,
         "the checkpoint that IN was exported from, for --weights"),
    MANY(CONVERT | TSLT_JOB_EDIT, "set-meta", "KEY=VALUE", add_metadata, set_meta,
         "set a metadata key; KEY=@FILE reads the value"),
    MANY(CONVERT | TSLT_JOB_EDIT, "delete-meta", "KEY", add_deletion, set_meta,
         "remove a metadata key"),
    MANY(EDIT, "rename", "OLD=NEW", add_pair, renames, "rename a tensor or a value, and each use"),
    ONCE(LIST, "sort", "size|name", set_sort, sort, "order the tensors, largest first or by name"),
    ONCE(LIST, "summary", NULL, set_flag, summary, "print only the totals"),
    ONCE(LIST, "stats", NULL, set_flag, stats, "read the values too, and add their statistics"),
    ONCE(LIST, "nodes", NULL, set_flag, nodes,
         "add a graph's nodes, with the type and shape of each output"),
    ONCE(LIST, "hash", NULL, set_flag, hash,
         "add each tensor's SHA-256, and name those that are equal"),
    MANY(DIFF, "ignore", "KIND,...", add_kinds, ignored,
         "leave out these kinds of difference, such as dtype"),
    ONCE(DIFF | TSLT_JOB_MATCH, "atol", "X", set_tolerance, atol,
         "the absolute difference to allow"),
    ONCE(DIFF | TSLT_JOB_MATCH, "rtol", "X", set_tolerance, rtol,
         "the difference to allow, relative to the second file"),
    ONCE(VERIFY, "finite", NULL, set_flag, finite, "read all values, and report NaN and Inf"),
    ONCE(VERIFY, "for", "RUNTIME", set_runtime, for_runtime,
         "onnxruntime: errors are what its CPU provider refuses or fails on"),
    ONCE(VERIFY, "strict", NULL, set_flag, strict, "count warnings as errors"),
    ONCE(WRITE, "force", NULL, set_flag, force, "replace OUT if it exists, even if it is IN"),
};

const tslt_option_info *tslt_option_at(size_t index) {
    return index < TSLT_COUNT(table) ? &table[index].info : NULL;
}

const tslt_options *tslt_options_or_defaults(const tslt_options *options) {
    static const tslt_options defaults;
    return options ? options : &defaults;
}

tslt_status tslt_options_new(tslt_options **out, tslt_error *error) {
    TSLT_DEFAULT_FLOAT_MODE;
    tslt_arena *arena = tslt_arena_new();
    TSLT_NEED(arena, error);
    *out = TSLT_NEW(arena, tslt_options);
    (*out)->arena = arena;
    return TSLT_OK;
}

void tslt_options_free(tslt_options *options) {
    if (options)
        tslt_arena_release(options->arena);
}

static tslt_status find_option(const char *name, const option **out, tslt_error *error) {
    for (*out = table; *out < table + TSLT_COUNT(table); ++*out)
        if (strcmp((*out)->info.name, name) == 0)
            return TSLT_OK;
    return tslt_fail_argument(error, "there is no option %s",
                              tslt_quote(tslt_string_of(name)).text);
}

tslt_status tslt_options_set(tslt_options *options, const char *name, const char *value,
                             tslt_error *error) {
    TSLT_DEFAULT_FLOAT_MODE;
    const option *found;
    TSLT_TRY(find_option(name, &found, error));
    if (!value != !found->info.value)
        return tslt_fail_argument(error, "--%s takes %s value", name, value ? "no" : "a");
    value = tslt_arena_string(options->arena, tslt_string_of(value)).data;
    TSLT_NEED(value, error);
    tslt_status status = found->set(options, (char *)options + found->field, value, error);
    if (status == TSLT_ERROR_ARGUMENT && error)
        return tslt_fail_argument(error, "--%s: %s", name, error->cause);
    return status;
}

tslt_status tslt_options_add_pair(tslt_options *options, const char *name, tslt_pair pair,
                                  tslt_error *error) {
    TSLT_DEFAULT_FLOAT_MODE;
    const option *found;
    TSLT_TRY(find_option(name, &found, error));
    if (found->set != add_pair && found->set != add_metadata)
        return tslt_fail_argument(error, "--%s takes no pairs", name);
    tslt_pairs *pairs = (tslt_pairs *)((char *)options + found->field);
    pair = (tslt_pair){tslt_arena_string(options->arena, pair.key),
                       tslt_arena_string(options->arena, pair.value)};
    TSLT_NEED(pair.key.data && pair.value.data && TSLT_PUSH(options->arena, *pairs, pair), error);
    return TSLT_OK;
}
