/* Elementwise arithmetic on constants. It is done in float64 and rounded once, which for + - * /
 * and the square root gives the very result of the narrower type. */
#include "passes/simplify/simplify.h"
#include "tensor/cast/cast.h"

#include <math.h>

#define BLOCK 256
/* The most elements of a result that is made at once, and of an operand that is broadcast. */
#define MOST_HELD ((uint64_t)1 << 16)
#define LEAST_LAZY 1024

/* ---- Formulas ---- */

#define FORMULAS(ROW)                                                                              \
    ROW(Abs, fabs(x))                                                                              \
    ROW(Add, x + y)                                                                                \
    ROW(And, x != 0 && y != 0)                                                                     \
    ROW(Ceil, ceil(x))                                                                             \
    ROW(Cos, cos(x))                                                                               \
    ROW(Div, x / y)                                                                                \
    ROW(Equal, x == y)                                                                             \
    ROW(Erf, erf(x))                                                                               \
    ROW(Exp, exp(x))                                                                               \
    ROW(Floor, floor(x))                                                                           \
    ROW(Greater, x > y)                                                                            \
    ROW(GreaterOrEqual, x >= y)                                                                    \
    ROW(Less, x < y)                                                                               \
    ROW(LessOrEqual, x <= y)                                                                       \
    ROW(Log, log(x))                                                                               \
    ROW(Max, x > y || isnan(x) ? x : y)                                                            \
    ROW(Min, x < y || isnan(x) ? x : y)                                                            \
    ROW(Mul, (x) * (y))                                                                            \
    ROW(Neg, -x)                                                                                   \
    ROW(Not, x == 0)                                                                               \
    ROW(Or, x != 0 || y != 0)                                                                      \
    ROW(Pow, pow(x, y))                                                                            \
    ROW(Reciprocal, 1 / x)                                                                         \
    ROW(Relu, x < 0 ? 0 : x)                                                                       \
    ROW(Round, nearbyint(x))                                                                       \
    ROW(Sigmoid, 1 / (1 + exp(-x)))                                                                \
    ROW(Sin, sin(x))                                                                               \
    ROW(Sqrt, sqrt(x))                                                                             \
    ROW(Sub, x - y)                                                                                \
    ROW(Tanh, tanh(x))                                                                             \
    ROW(Where, x != 0 ? y : z)                                                                     \
    ROW(Xor, (x != 0) != (y != 0))

#define DEFINE(name, result)                                                                       \
    void tslt_formula_##name(size_t count, double *a, const double *b, const double *c) {          \
        for (size_t i = 0; i < count; i++) {                                                       \
            __attribute__((unused)) double x = a[i], y = b[i], z = c[i];                           \
            a[i] = (result);                                                                       \
        }                                                                                          \
    }
#define LIST(name, result) {#name, tslt_formula_##name},

FORMULAS(DEFINE)
DEFINE(copy, x)

tslt_formula *tslt_formula_of(const tslt_edit_node *node, tslt_dtype result) {
    static const struct {
        const char *op;
        tslt_formula *formula;
    } formulas[] = {FORMULAS(LIST){"Cast", tslt_formula_copy}};
    bool is_variadic = tslt_edit_is(node, "Max") || tslt_edit_is(node, "Min");
    /* An integer power may be a hair under the whole number. */
    if ((is_variadic && node->input_count != 2) ||
        (tslt_dtype_is_integer(result) && tslt_edit_is(node, "Pow")))
        return NULL;
    for (size_t i = 0; i < TSLT_COUNT(formulas); i++)
        if (tslt_edit_is(node, formulas[i].op))
            return formulas[i].formula;
    return NULL;
}

/* ---- The producer ---- */

typedef struct operand {
    const tslt_tensor *streamed; /* if it has as many elements as the result */
    const double *held;          /* otherwise */
    const uint64_t *strides;     /* for each axis of the result; 0 where it is broadcast */
} operand;

typedef struct results {
    tslt_producer producer;
    tslt_formula *formula;
    operand operands[TSLT_MOST_OPERANDS];
    const tslt_tensor *tensor;
} results;

static void broadcast(const operand *from, const tslt_tensor *result, uint64_t first, size_t count,
                      double *out) {
    size_t last = result->rank - 1;
    for (size_t done = 0; done < count;) {
        uint64_t at = 0, rest = first + done;
        size_t run = tslt_min(count - done, result->shape[last] - rest % result->shape[last]);
        for (size_t axis = result->rank; axis--; rest /= result->shape[axis])
            at += rest % result->shape[axis] * from->strides[axis];
        /* While the index stays, so does the element: a kernel's axes are passed in one run. */
        for (size_t axis = last, span = result->shape[last];
             axis && !from->strides[axis] && !from->strides[axis - 1];) {
            span *= result->shape[--axis];
            run = tslt_min(count - done, span - (first + done) % span);
        }
        for (size_t i = 0; i < run; i++)
            out[done++] = from->held[at + i * from->strides[last]];
    }
}

static bool are_exact(tslt_dtype dtype, const double *values, size_t count) {
    for (size_t i = 0; tslt_dtype_is_integer(dtype) && i < count; i++)
        if (!(fabs(values[i]) < 0x1p53))
            return false;
    return true;
}

/* Floats overflow to infinity, as they do in a run. */
static bool store(tslt_dtype dtype, double *values, size_t count, char *out) {
    for (size_t i = 0; dtype == TSLT_FLOAT32 && i < count; i++)
        tslt_store_f32(out + 4 * i, (float)values[i]);
    for (size_t i = 0; tslt_dtype_is_integer(dtype) && i < count; i++)
        values[i] = trunc(values[i]);
    return dtype == TSLT_FLOAT32 ||
           (are_exact(dtype, values, count) && tslt_from_doubles(dtype, values, count, out));
}

static tslt_status read_block(const results *self, uint64_t first, size_t count, char *out,
                              tslt_error *error) {
    double values[TSLT_MOST_OPERANDS][BLOCK], stored[BLOCK];
    bool is_exact = true;
    for (size_t i = 0; i < TSLT_MOST_OPERANDS; i++) {
        const tslt_tensor *streamed = self->operands[i].streamed;
        if (self->operands[i].held) {
            broadcast(&self->operands[i], self->tensor, first, count, values[i]);
        } else if (streamed) {
            size_t width = tslt_dtype_width(streamed->dtype);
            TSLT_TRY(tslt_blob_read(&streamed->bytes, first * width, count * width, stored, error));
            tslt_to_doubles(streamed->dtype, stored, count, values[i]);
            is_exact &= are_exact(streamed->dtype, values[i], count);
        } else {
            memset(values[i], 0, sizeof values[i]);
        }
    }
    self->formula(count, values[0], values[1], values[2]);
    if (!store(self->tensor->dtype, values[0], count, out) || !is_exact)
        return tslt_fail_refused(error, "a folded constant does not fit its type");
    return TSLT_OK;
}

static tslt_status read_results(const tslt_producer *producer, uint64_t offset, size_t size,
                                void *out, tslt_error *error) {
    const results *self = (const results *)producer;
    size_t width = producer->grain, count = size / width;
    for (size_t done = 0; done < count; done += BLOCK)
        TSLT_TRY(read_block(self, offset / width + done, tslt_min(BLOCK, count - done),
                            (char *)out + done * width, error));
    return TSLT_OK;
}

/* ---- Setting it up ---- */

static bool is_plain(tslt_dtype dtype) {
    return TSLT_BIT(dtype) &
           (TSLT_BIT(TSLT_BOOL) | TSLT_INTEGER_DTYPES | TSLT_IEEE_DTYPES | TSLT_BIT(TSLT_BFLOAT16));
}

static bool prepare(tslt_editor *editor, const tslt_tensor *tensor, const tslt_tensor *result,
                    operand *out) {
    if (!is_plain(tensor->dtype) || tensor->rank > result->rank ||
        !TSLT_EDIT(editor, tslt_tensor_check(tensor, editor->error)))
        return false;
    if (tensor->count == result->count)
        return TSLT_EDIT(editor, tslt_tensor_resolve(tensor, &out->streamed, editor->error));
    uint64_t *strides = TSLT_NEW_ARRAY(editor->arena, uint64_t, result->rank), stride = 1;
    if (tensor->count > MOST_HELD || !TSLT_EDIT_NEED(editor, strides))
        return false;
    for (size_t back = 1; back <= tensor->rank; back++) {
        int64_t length = tensor->shape[tensor->rank - back];
        if (length != 1 && length != result->shape[result->rank - back])
            return false;
        strides[result->rank - back] = length == 1 ? 0 : stride;
        stride *= (uint64_t)length;
    }
    double *held = NULL;
    if (!TSLT_EDIT(editor, tslt_tensor_doubles(editor->arena, tensor, &held, editor->error)))
        return false;
    *out = (operand){.held = held, .strides = strides};
    return are_exact(tensor->dtype, held, tensor->count);
}

/* Only float32 and float64 are sure to hold every result, so the other types are tried now. */
static bool make_now(tslt_editor *editor, tslt_tensor *tensor) {
    size_t size = tensor->bytes.size;
    void *bytes = tslt_arena_allocate(editor->arena, size + 1);
    if (!TSLT_EDIT_NEED(editor, bytes))
        return false;
    tslt_error caught;
    tslt_status status = tslt_blob_read(&tensor->bytes, 0, size, bytes, &caught);
    tensor->bytes = tslt_blob_of_memory(bytes, size);
    return status != TSLT_ERROR_REFUSED &&
           tslt_edit_try(editor, tslt_pass(status, &caught, editor->error));
}

const tslt_tensor *tslt_arithmetic_result(tslt_editor *editor, const tslt_arithmetic *job) {
    TSLT_INVARIANT(job->operands[0]);
    uint64_t count = 1;
    for (size_t axis = 0; axis < job->rank; axis++)
        if (!tslt_multiply(count, job->shape[axis], &count))
            return NULL;
    bool is_lazy = count >= LEAST_LAZY;
    for (size_t i = 0; i < TSLT_MOST_OPERANDS && job->operands[i]; i++)
        is_lazy &= tslt_dtype_kind(job->operands[i]->dtype) == TSLT_KIND_FLOAT ||
                   tslt_dtype_bits(job->operands[i]->dtype) < 64;
    is_lazy &= job->dtype == TSLT_FLOAT32 || job->dtype == TSLT_FLOAT64;
    if (!is_plain(job->dtype) || (!is_lazy && count > MOST_HELD))
        return NULL;
    results *self = TSLT_NEW(editor->arena, results);
    if (!TSLT_EDIT_NEED(editor, self))
        return NULL;
    self->producer = (tslt_producer){.read = read_results,
                                     .size = tslt_dtype_size(job->dtype, count),
                                     .grain = tslt_dtype_width(job->dtype)};
    self->formula = job->formula;
    tslt_tensor *tensor =
        tslt_edit_new_tensor(editor, job->operands[0]->name, job->dtype, job->rank, job->shape,
                             tslt_blob_of_producer(&self->producer));
    if (!(self->tensor = tensor))
        return NULL;
    size_t computed = 0;
    for (size_t i = 0; i < TSLT_MOST_OPERANDS && job->operands[i]; i++) {
        if (!prepare(editor, job->operands[i], tensor, &self->operands[i]))
            return NULL;
        computed +=
            self->operands[i].streamed && tslt_blob_is_computed(&self->operands[i].streamed->bytes);
    }
    /* With two lazy operands, a chain of nodes could double the work at each step. */
    return (is_lazy ? computed < 2 : make_now(editor, tensor)) ? tensor : NULL;
}
