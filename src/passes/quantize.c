/* --quantize for ONNX, in the forms that ONNX Runtime runs fast.
 *
 *   MatMul, Gemm   MatMulNBits; or for int8-dynamic, DynamicQuantizeLinear and MatMulInteger
 *   Gather         int8 rows, of which only those that are gathered are scaled
 *   Conv           int8 behind a Cast and a Mul, which the runtime folds when it loads the model
 *
 * A weight is quantised only if all its uses are, since it would otherwise be stored twice. */
#include "base/context.h"
#include "base/text.h"
#include "graph/elements.h"
#include "passes/editor.h"
#include "passes/passes.h"
#include "tensor/encodings/integers.h"

#include <strings.h>

/* Smaller weights would gain nothing from it. */
#define SHORTEST_LINE 16
#define SMALLEST_MATRIX 256
#define SMALLEST_TABLE 1024
#define LONGEST_PATH 8

typedef struct scheme {
    const char *name;
    unsigned bits;
    bool is_dynamic;
    int64_t opset;
} scheme;

static const scheme schemes[] = {
    {.name = "int8", .bits = 8, .opset = 7},
    {.name = "int8-dynamic", .bits = 8, .is_dynamic = true, .opset = 11},
    {.name = "int4", .bits = 4, .opset = 7},
};

/* How a weight has changed on the way to a node. */
typedef struct view {
    tslt_dtype dtype;
    bool is_transposed;
} view;

typedef struct weight_use {
    tslt_edit_node *node;
    view view;
    bool is_product;
} weight_use;

/* A weight in one form. */
typedef struct quantised {
    tslt_edit_value *codes, *scales, *zero_points;
} quantised;

typedef struct quantiser {
    tslt_editor *editor;
    const scheme *scheme;
    tslt_edit_value *weight; /* the one in hand, with its uses and its forms so far */
    TSLT_LIST(weight_use) uses;
    quantised forms[2][2][2]; /* by is_product, is_transposed, and whether it is float16 */
    TSLT_LIST(tslt_edit_node *) roundings; /* an activation's `mark` counts these from 1 */
    size_t done, fed;
} quantiser;

/* ---- Finding the uses ---- */

static bool is_product(const tslt_edit_node *node, size_t input, view *seen) {
    if (input != 1 || tslt_edit_is(node, "MatMul"))
        return input == 1;
    if (!tslt_edit_is(node, "Gemm") || tslt_edit_int(node, "transA", 0) ||
        tslt_edit_float(node, "alpha", 1) != 1 ||
        (tslt_edit_input(node, 2) && tslt_edit_float(node, "beta", 1) != 1))
        return false;
    seen->is_transposed ^= tslt_edit_int(node, "transB", 0) != 0;
    return true;
}

static bool takes_rows(const tslt_edit_node *node, size_t input) {
    return tslt_edit_is(node, "Gather")
               ? input == 0 && tslt_edit_int(node, "axis", 0) == 0
               : input == 1 && (tslt_edit_is(node, "Conv") || tslt_edit_is(node, "ConvTranspose"));
}

static bool is_worthwhile(const tslt_tensor *weight, weight_use use) {
    uint64_t first = (uint64_t)weight->shape[0], rest = weight->count / first;
    uint64_t line = use.is_product != use.view.is_transposed ? first : rest;
    bool is_matrix = weight->rank == 2 && first <= TSLT_LONGEST_LINE;
    return (use.view.dtype == TSLT_FLOAT32 || use.view.dtype == TSLT_FLOAT16) &&
           line >= SHORTEST_LINE && rest <= TSLT_LONGEST_LINE &&
           weight->count >= (use.is_product ? SMALLEST_MATRIX : SMALLEST_TABLE) &&
           (is_matrix || (!use.is_product && !use.view.is_transposed));
}

/* True for a node that only passes the weight on. */
static bool passes_on(quantiser *q, const tslt_edit_node *node, view *seen) {
    if (tslt_edit_is(node, "Cast")) {
        seen->dtype = tslt_onnx_dtype_of((int32_t)tslt_edit_int(node, "to", 0));
        return seen->dtype == TSLT_FLOAT32 || seen->dtype == TSLT_FLOAT16;
    }
    if (!tslt_edit_is(node, "Transpose") || q->weight->tensor->rank != 2)
        return tslt_edit_is(node, "Identity");
    size_t count;
    const int64_t *axes = tslt_edit_ints(q->editor, node, "perm", &count);
    seen->is_transposed ^= !count || axes[0] == 1;
    return true;
}

/* False if some use cannot be quantised. */
static bool find_uses(quantiser *q, const tslt_edit_value *value, view seen, unsigned depth) {
    if (!value || value->is_pinned || depth > LONGEST_PATH)
        return false;
    for (const tslt_edit_use *link = value->uses; link; link = link->next) {
        weight_use use = {.node = link->node, .view = seen};
        if (!use.node || !tslt_edit_result(use.node, 0) || tslt_edit_has_reference(use.node))
            return false;
        size_t input = (size_t)(link - use.node->inputs);
        if (passes_on(q, use.node, &use.view)) {
            if (!find_uses(q, use.node->outputs[0], use.view, depth + 1))
                return false;
            continue;
        }
        use.is_product = is_product(use.node, input, &use.view);
        if (!(use.is_product || takes_rows(use.node, input)) ||
            !tslt_edit_input(use.node, !input) || !is_worthwhile(q->weight->tensor, use) ||
            !TSLT_EDIT_NEED(q->editor, TSLT_PUSH(q->editor->scratch, q->uses, use)))
            return false;
    }
    return true;
}

/* ---- The new tensors ---- */

static tslt_edit_value *add_part(quantiser *q, const char *suffix, tslt_dtype dtype, size_t rank,
                                 const int64_t *shape, tslt_blob bytes) {
    const tslt_tensor *source = q->weight->tensor;
    tslt_tensor *tensor = tslt_edit_new_tensor(q->editor, source->name, dtype, rank, shape, bytes);
    if (tensor && TSLT_EDIT(q->editor, tslt_tensor_resolve(source, &source, q->editor->error)))
        tensor->check = source->check;
    return tslt_edit_add_tensor(q->editor, q->weight->scope, q->weight->name, suffix, tensor);
}

static void add_rows(quantiser *q, tslt_quantised *weight, tslt_dtype dtype, quantised *out) {
    tslt_editor *editor = q->editor;
    const tslt_tensor *source = weight->source;
    tslt_integer_weight made;
    if (!TSLT_EDIT(editor, tslt_quantize_rows(editor->arena, weight, dtype, &made, editor->error)))
        return;
    int64_t shape[TSLT_MAX_RANK];
    for (size_t axis = 0; axis < source->rank; axis++)
        shape[axis] = axis ? 1 : source->shape[0];
    out->codes = add_part(q, "_quantized", TSLT_INT8, source->rank, source->shape, made.codes);
    out->scales = add_part(q, "_scale", dtype, source->rank, shape, made.scales);
}

static void add_columns(quantiser *q, tslt_quantised *weight, quantised *out) {
    tslt_editor *editor = q->editor;
    const int64_t *shape = weight->source->shape;
    tslt_integer_weight made;
    if (!TSLT_EDIT(editor, tslt_quantize_columns(editor->arena, weight, &made, editor->error)))
        return;
    out->codes = add_part(q, "_quantized", TSLT_INT8, 2, shape, made.codes);
    out->scales = add_part(q, "_scale", TSLT_FLOAT32, 1, shape + 1, made.scales);
}

static void add_blocks(quantiser *q, tslt_quantised *weight, tslt_dtype dtype, quantised *out) {
    tslt_editor *editor = q->editor;
    unsigned bits = q->scheme->bits;
    tslt_integer_weight made;
    if (!TSLT_EDIT(editor,
                   tslt_quantize_blocks(editor->arena, weight, bits, dtype, &made, editor->error)))
        return;
    int64_t blocks =
        (int64_t)tslt_divide_up((uint64_t)weight->source->shape[0], TSLT_INTEGER_BLOCK);
    int64_t shape[] = {weight->source->shape[1], blocks, TSLT_INTEGER_BLOCK * bits / 8};
    out->codes = add_part(q, "_quantized", TSLT_UINT8, 3, shape, made.codes);
    out->scales = add_part(q, "_scale", dtype, 2, shape, made.scales);
    shape[1] = (blocks + 1) / 2;
    if (bits == 4)
        out->zero_points = add_part(q, "_zero_point", TSLT_UINT8, 2, shape, made.zero_points);
}

static const quantised *form_for(quantiser *q, weight_use use) {
    tslt_editor *editor = q->editor;
    quantised *form =
        &q->forms[use.is_product][use.view.is_transposed][use.view.dtype == TSLT_FLOAT16];
    const tslt_tensor *source = q->weight->tensor;
    tslt_tensor *turned;
    tslt_quantised *weight;
    if (form->codes)
        return form;
    if (use.view.is_transposed &&
        TSLT_EDIT(editor, tslt_tensor_transpose(source, NULL, &turned, editor->error)))
        source = tslt_edit_keep(editor, turned);
    if (!TSLT_EDIT(editor, tslt_quantisation_add(editor->options->quantisation, source, &weight,
                                                 editor->error)))
        return form;
    if (!use.is_product)
        add_rows(q, weight, use.view.dtype, form);
    else if (q->scheme->is_dynamic)
        add_columns(q, weight, form);
    else
        add_blocks(q, weight, use.view.dtype, form);
    return form;
}

/* ---- The new nodes. Each goes before the old one, and is named after its result. ---- */

#define ADD(q, node, op, ...)                                                                      \
    tslt_edit_result(                                                                              \
        tslt_edit_add((q)->editor, node, op, (node)->outputs[0]->name, TSLT_INPUTS(__VA_ARGS__)),  \
        0)

static tslt_edit_value *scaled(quantiser *q, weight_use use, tslt_edit_value *codes,
                               tslt_edit_value *scales) {
    tslt_edit_value *wide = tslt_edit_add_cast(q->editor, use.node, codes, use.view.dtype);
    return ADD(q, use.node, "Mul", wide, scales);
}

static tslt_edit_value *multiply_by_blocks(quantiser *q, weight_use use, const quantised *form) {
    tslt_editor *editor = q->editor;
    const int64_t *shape = q->weight->tensor->shape;
    tslt_edit_node *node =
        tslt_edit_add(editor, use.node, "MatMulNBits", use.node->outputs[0]->name,
                      (tslt_edit_value *[]){tslt_edit_input(use.node, 0), form->codes, form->scales,
                                            form->zero_points},
                      form->zero_points ? 4 : 3);
    tslt_edit_set_domain(editor, node, "com.microsoft", 1);
    tslt_edit_set_int(editor, node, "K", shape[use.view.is_transposed]);
    tslt_edit_set_int(editor, node, "N", shape[!use.view.is_transposed]);
    tslt_edit_set_int(editor, node, "bits", q->scheme->bits);
    tslt_edit_set_int(editor, node, "block_size", TSLT_INTEGER_BLOCK);
    /* Lets the kernel multiply in int8. Without it, the result is slower than float32. */
    tslt_edit_set_int(editor, node, "accuracy_level", 4);
    return tslt_edit_result(node, 0);
}

/* The products in one scope that take the same activations share their rounding. */
static tslt_edit_node *round_activations(quantiser *q, weight_use use) {
    tslt_editor *editor = q->editor;
    tslt_edit_value *given = tslt_edit_input(use.node, 0), *input = given;
    bool is_shared = given->scope == use.node->scope;
    if (is_shared && given->mark)
        return q->roundings.items[given->mark - 1];
    tslt_edit_node *place = is_shared ? tslt_edit_after(given) : use.node;
    if (use.view.dtype != TSLT_FLOAT32)
        input = tslt_edit_add_cast(editor, place, input, TSLT_FLOAT32);
    tslt_edit_node *node =
        tslt_edit_add(editor, place, "DynamicQuantizeLinear", given->name, TSLT_INPUTS(input));
    tslt_edit_add_output(editor, node, given->name);
    tslt_edit_add_output(editor, node, given->name);
    if (is_shared && TSLT_EDIT_NEED(editor, TSLT_PUSH(editor->scratch, q->roundings, node)))
        given->mark = (uint32_t)q->roundings.count;
    return node;
}

/* ONNX Runtime fuses exactly this arrangement into one kernel. */
static tslt_edit_value *multiply_as_integers(quantiser *q, weight_use use, const quantised *form) {
    tslt_edit_node *rounded = round_activations(q, use);
    tslt_edit_value *scales = ADD(q, use.node, "Mul", tslt_edit_result(rounded, 1), form->scales);
    tslt_edit_value *sums = ADD(q, use.node, "MatMulInteger", tslt_edit_result(rounded, 0),
                                form->codes, tslt_edit_result(rounded, 2));
    weight_use wide = {.node = use.node, .view = {.dtype = TSLT_FLOAT32}};
    tslt_edit_value *product = scaled(q, wide, sums, scales);
    return use.view.dtype == TSLT_FLOAT32
               ? product
               : tslt_edit_add_cast(q->editor, use.node, product, use.view.dtype);
}

static void quantize_use(quantiser *q, weight_use use) {
    const quantised *form = form_for(q, use);
    tslt_edit_node *node = use.node;
    tslt_edit_value *result;
    if (use.is_product) {
        result = (q->scheme->is_dynamic ? multiply_as_integers : multiply_by_blocks)(q, use, form);
        if (tslt_edit_input(node, 2))
            result = ADD(q, node, "Add", result, tslt_edit_input(node, 2));
    } else if (tslt_edit_is(node, "Gather")) {
        tslt_edit_value *codes = ADD(q, node, "Gather", form->codes, tslt_edit_input(node, 1));
        result =
            scaled(q, use, codes, ADD(q, node, "Gather", form->scales, tslt_edit_input(node, 1)));
    } else {
        tslt_edit_set_input(q->editor, node, 1, scaled(q, use, form->codes, form->scales));
        return;
    }
    if (!result)
        return;
    tslt_edit_set_output(q->editor, result->producer, 0, node->outputs[0]);
    tslt_edit_remove(q->editor, node);
}

/* ---- The pass ---- */

static bool is_float_weight(const tslt_tensor *tensor) {
    return tensor && tensor->layout == TSLT_DENSE && tensor->rank >= 2 && tensor->count &&
           TSLT_BIT(tensor->dtype) & (TSLT_IEEE_DTYPES | TSLT_BIT(TSLT_BFLOAT16));
}

static void quantize_weights(tslt_editor *editor, void *user) {
    quantiser *q = user;
    q->editor = editor;
    const bool *kept = tslt_edit_kept(editor);
    for (uint32_t i = 0; kept && editor->status == TSLT_OK && i < editor->graph->value_count; i++) {
        q->weight = &editor->values[i];
        q->uses.count = 0;
        if (kept[i] || !is_float_weight(q->weight->tensor) ||
            !find_uses(q, q->weight, (view){.dtype = q->weight->tensor->dtype}, 0) ||
            !q->uses.count)
            continue;
        if (!tslt_edit_constant(q->weight)) {
            q->fed++;
            continue;
        }
        memset(q->forms, 0, sizeof q->forms);
        for (size_t k = 0; k < q->uses.count; k++)
            quantize_use(q, q->uses.items[k]);
        q->done++;
    }
    if (q->done)
        tslt_edit_prune(editor);
}

static tslt_status find_scheme(const char *name, const scheme **out, tslt_error *error) {
    for (*out = schemes; *out < schemes + TSLT_COUNT(schemes); ++*out)
        if (strcasecmp((*out)->name, name) == 0)
            return TSLT_OK;
    return tslt_fail_argument(
        error, "--quantize: %s is not a scheme for onnx; choose from int8, int8-dynamic, int4",
        tslt_quote(tslt_string_of(name)).text);
}

tslt_status tslt_pass_quantize_opset(const tslt_file *file, const tslt_options *options,
                                     tslt_file **out, tslt_error *error) {
    const scheme *asked;
    TSLT_TRY(find_scheme(options->quantize, &asked, error));
    return tslt_raise_opset(file, options, asked->opset, "--quantize", out, error);
}

tslt_status tslt_pass_quantize(const tslt_file *file, const tslt_options *options, tslt_file **out,
                               tslt_error *error) {
    quantiser q = {0};
    TSLT_TRY(find_scheme(options->quantize, &q.scheme, error));
    TSLT_TRY(tslt_edit_model(file, options, (tslt_edit_job){.edit = quantize_weights, .user = &q},
                             out, error));
    if (!q.done)
        return tslt_fail_argument(error, "--quantize matches nothing: %s",
                                  q.fed
                                      ? "the weights are inputs too, which a caller may replace"
                                      : "no MatMul, Gemm, Gather or Conv has a large float weight");
    if (q.fed)
        tslt_note("weights that are inputs too stay as they are: %zu of them", q.fed);
    return TSLT_OK;
}
