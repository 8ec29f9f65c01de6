/* Which nodes a narrower type would harm. Without a run, that is judged from the graph in two ways:
 * forward, how far each value may be out of the type's range, and backward, how exact it must be.
 */
#include "graph/purposes.h"
#include "passes/compute/compute.h"
#include "tenslate/core/values.h"

#include <float.h>
#include <math.h>

/* How far out of range a value may be. */
typedef enum reach {
    IN_RANGE,
    ROOT,   /* the root of a square, or its inverse: what a normalization scales by */
    RISKY,  /* a square, a sum, a power, a count, or an epsilon */
    EXTREME /* made of a constant that does not fit, such as a mask */
} reach;

/* How exact a value must be. */
typedef enum need {
    ROUGH,
    EXACT, /* an index, an angle or a coordinate: so are the steps since the last layer */
    LENGTH /* it decides a shape or a phase: so does every step that leads to it */
} need;

/* A value's `mark`. */
typedef union facts {
    uint32_t mark;
    struct {
        uint8_t reach, need;
        bool is_fed; /* it comes from an input without passing a layer */
    };
} facts;

enum {
    LAYER = 1,      /* it has weights, takes the time, and sums in float32 by itself */
    GROWS = 2,      /* its result is RISKY */
    BOUNDS = 4,     /* its result is in range, whatever it is given */
    STAYS_WIDE = 8, /* though its result is no worse than its inputs */
    NO_VALUES = 16, /* it reads only shapes */
    MAY_SUM = 32
};

typedef struct traits {
    const char *ops;
    unsigned flags;
    uint32_t exact_inputs, length_inputs; /* a bit for each */
} traits;

static const traits table[] = {
    {" Conv ConvTranspose DeformConv Einsum FusedConv FusedGemm FusedMatMul Gemm MatMul ", LAYER},
    {" Attention GRU GroupQueryAttention LSTM MultiHeadAttention RNN ", LAYER | BOUNDS},
    {" Cosh CumProd CumSum Det Exp Pow ReduceL1 ReduceL2 ReduceProd ReduceSum "
     "ReduceSumSquare Sinh ",
     GROWS},
    {" Atan Erf GroupNormalization HardSigmoid Hardmax InstanceNormalization LayerNormalization "
     "RMSNormalization Sigmoid Sign "
     "SimplifiedLayerNormalization Softmax Softsign Tanh ",
     BOUNDS},
    {" Log LpNormalization MeanVarianceNormalization ", BOUNDS | STAYS_WIDE},
    {" DFT LRN NegativeLogLikelihoodLoss ReduceLogSum ReduceLogSumExp ReduceMean STFT "
     "SoftmaxCrossEntropyLoss Softplus ",
     STAYS_WIDE},
    {" Reciprocal ", GROWS},
    {" Cos Sin ", BOUNDS, .exact_inputs = 1},
    {" Ceil Floor Mod NonMaxSuppression Round Tan ", .exact_inputs = UINT32_MAX},
    {" GridSample MaxRoiPool RoiAlign ", .exact_inputs = 2},
    {" OneHot ", .exact_inputs = 1, .length_inputs = 2},
    {" Range ", GROWS, .length_inputs = 7},
    {" ConstantOfShape ", .length_inputs = 1},
    {" Expand Pad Reshape Split Tile TopK Upsample ", .length_inputs = 2},
    {" Resize Slice ", .length_inputs = 0x1E},
    {" Shape Size ", NO_VALUES},
    {" BatchNormalization ScatterElements ScatterND ", MAY_SUM},
};

typedef struct finder {
    tslt_op_table table;
    bool is_half; /* float16 or bfloat16, and not float32 */
    double least, most;
    const uint8_t *purposes;
    const bool *kept;
    bool has_changed;
} finder;

static facts facts_of(const tslt_edit_value *value) {
    return (facts){.mark = value ? value->mark : 0};
}

static bool is_float(const tslt_edit_value *value) {
    return tslt_dtype_kind(tslt_edit_type(value)->dtype) == TSLT_KIND_FLOAT;
}

/* Facts only ever grow, so repeating the walks comes to an end. */
static void learn(finder *self, tslt_edit_value *value, facts news) {
    if (!value)
        return;
    facts known = facts_of(value);
    known.reach = (uint8_t)tslt_max(known.reach, news.reach);
    known.need = (uint8_t)tslt_max(known.need, news.need);
    known.is_fed |= news.is_fed;
    self->has_changed |= known.mark != value->mark;
    value->mark = known.mark;
}

static const traits *traits_of(tslt_editor *editor, finder *self, const tslt_edit_node *node) {
    static const traits plain;
    const traits *row = tslt_op_table_find(editor, &self->table, node);
    return row ? row : &plain;
}

/* ---- Constants ---- */

/* Two masks may be added, so a quarter of the range is the most. */
static reach reach_of_numbers(const finder *self, double least, double most, bool is_infinite) {
    double largest = fmax(fabs(least), fabs(most));
    if (largest > self->most / 4 || (is_infinite && self->is_half))
        return EXTREME;
    return largest > 0 && largest < self->least ? RISKY : IN_RANGE;
}

static void judge_constants(tslt_editor *editor, finder *self) {
    size_t total = editor->graph->value_count, count = 0;
    const tslt_tensor **tensors = TSLT_NEW_ARRAY(editor->scratch, const tslt_tensor *, total);
    if (!TSLT_EDIT_NEED(editor, tensors))
        return;
    for (size_t i = 0; i < total; i++)
        if (editor->values[i].tensor && is_float(&editor->values[i]))
            tensors[count++] = editor->values[i].tensor;
    tslt_statistics *found = TSLT_NEW_ARRAY(editor->scratch, tslt_statistics, count);
    if (!TSLT_EDIT_NEED(editor, found) ||
        !TSLT_EDIT(editor, tslt_tensor_statistics(tensors, count, found, editor->error)))
        return;
    for (size_t i = 0; i < total; i++) {
        tslt_edit_value *value = &editor->values[i];
        facts news = {.is_fed =
                          value->is_input && value->scope == editor->scopes && is_float(value)};
        if (value->tensor && is_float(value)) {
            news.reach = reach_of_numbers(self, found->minimum, found->maximum, found->infinities);
            news.need = self->purposes[i] & TSLT_PURPOSE_SCALE ? EXACT : ROUGH;
            found++;
        }
        learn(self, value, news);
    }
}

static reach reach_of_fill(tslt_editor *editor, const finder *self, const tslt_edit_node *node) {
    double fill;
    return tslt_read_fill(editor, node, &fill) ? reach_of_numbers(self, fill, fill, false)
                                               : EXTREME;
}

/* ---- Forward ---- */

static reach input_reach(const tslt_edit_node *node, size_t index) {
    return facts_of(tslt_edit_input(node, index)).reach;
}

static bool is_activation(const tslt_edit_value *value, reach worst) {
    return value && !value->tensor && facts_of(value).reach <= worst;
}

/* Where a normalization takes its root, and where it ends. */
static reach reach_in_norm(tslt_editor *editor, const tslt_edit_node *node, reach worst) {
    const tslt_edit_value *a = tslt_edit_input(node, 0), *b = tslt_edit_input(node, 1);
    if (tslt_edit_is(node, "Div") && input_reach(node, 1) && is_activation(a, RISKY))
        return IN_RANGE;
    if (tslt_edit_is(node, "Mul") && worst == ROOT &&
        (is_activation(a, IN_RANGE) || is_activation(b, IN_RANGE)))
        return IN_RANGE;
    const double *power =
        tslt_edit_is(node, "Pow") ? tslt_edit_read(editor, b, TSLT_FLOAT64, 1) : NULL;
    bool is_root = tslt_edit_is(node, "Sqrt") || tslt_edit_is(node, "ReduceL2") ||
                   (power && b->tensor->count && fabs(*power) == 0.5) ||
                   (tslt_edit_is(node, "Reciprocal") && input_reach(node, 0) == ROOT);
    /* An epsilon that is added to a root leaves it one. */
    bool has_epsilon = input_reach(node, 0) == ROOT && b && b->tensor;
    return worst == RISKY && (is_root || has_epsilon) ? ROOT : worst;
}

/* Integers past 2,048 do not fit float16, nor those past 256 bfloat16. */
static bool makes_floats_of_counts(const tslt_edit_node *node) {
    tslt_dtype from = tslt_edit_type(tslt_edit_input(node, 0))->dtype;
    return (tslt_edit_is(node, "Cast") || tslt_edit_is(node, "CastLike")) &&
           is_float(tslt_edit_result(node, 0)) && from != TSLT_BOOL &&
           (tslt_dtype_bits(from) > 32 ||
            (!is_float(tslt_edit_input(node, 0)) && tslt_dtype_bits(from) != 8));
}

static bool is_square(const tslt_edit_node *node) {
    return tslt_edit_is(node, "Mul") && tslt_edit_input(node, 0) == tslt_edit_input(node, 1);
}

/* The bit of an input that must not round to zero. One that is out of range, as the divisor of a
 * normalization is, keeps its type already. */
static uint32_t nonzero_input(const tslt_edit_node *node) {
    bool is_quotient = tslt_edit_is(node, "Div");
    if (!is_quotient && !tslt_edit_is(node, "Reciprocal") && !tslt_edit_is(node, "Log"))
        return 0;
    const tslt_edit_value *input = tslt_edit_input(node, is_quotient);
    return is_float(input) && is_activation(input, IN_RANGE) ? 1u << is_quotient : 0;
}

/* Scores or a mask that are fed as floats may be extreme. */
static bool takes_fed_mask(const tslt_edit_node *node) {
    bool is_attention = tslt_edit_is(node, "Attention");
    return (is_attention || tslt_edit_is(node, "Softmax") || tslt_edit_is(node, "LogSoftmax")) &&
           facts_of(tslt_edit_input(node, is_attention ? 3 : 0)).is_fed;
}

/* The first step of a softmax that is spelled out, on such scores. */
static bool shifts_fed_scores(const tslt_edit_node *node) {
    const tslt_edit_value *shift = tslt_edit_is(node, "Sub") ? tslt_edit_input(node, 1) : NULL;
    return shift && shift->producer && tslt_edit_is(shift->producer, "ReduceMax") &&
           facts_of(shift).is_fed;
}

/* Sums that an attribute asks for. ONNX Runtime also fails on these in float16. */
static bool accumulates(const tslt_edit_node *node, unsigned flags) {
    return flags & MAY_SUM && (!tslt_string_is(tslt_edit_text(node, "reduction", "none"), "none") ||
                               tslt_edit_int(node, "training_mode", 0) || node->output_count > 1);
}

/* The values at the ends of a subgraph or a function are linked to those of the node. */
static void pass_forward(finder *self, tslt_edit_node *node, const tslt_edit_scope *body,
                         facts worst) {
    for (size_t i = 0; i < body->inputs.count; i++) {
        facts given = node->callee ? facts_of(tslt_edit_input(node, i)) : worst;
        learn(self, body->inputs.items[i], (facts){.reach = given.reach, .is_fed = given.is_fed});
    }
    for (size_t i = 0; i < body->outputs.count; i++) {
        tslt_edit_value *result = body->outputs.items[i]->use.value;
        size_t skipped = body->outputs.count - tslt_min(node->output_count, body->outputs.count);
        facts made = {.reach = facts_of(result).reach, .is_fed = facts_of(result).is_fed};
        learn(self, tslt_edit_result(node, node->callee ? i : i - skipped), made);
        /* A loop adds to what it carries, again and again. */
        if (!node->callee && body->inputs.count) {
            learn(self, result, (facts){.need = is_float(result) ? EXACT : ROUGH});
            for (size_t k = 0; k < body->inputs.count; k++)
                learn(self, body->inputs.items[k], made);
        }
    }
}

static void look_forward(tslt_editor *editor, tslt_edit_node *node, void *user) {
    finder *self = user;
    unsigned flags = traits_of(editor, self, node)->flags;
    facts worst = {0};
    bool is_kept = false;
    for (size_t i = 0; i < node->input_count && !(flags & NO_VALUES); i++) {
        const tslt_edit_value *input = node->inputs[i].value;
        node->mark |= facts_of(input).reach != IN_RANGE;
        /* Bounds and the model of a cast add nothing to the result. */
        if (i && (tslt_edit_is(node, "Clip") || tslt_edit_is(node, "CastLike")))
            continue;
        worst.reach = (uint8_t)tslt_max(worst.reach, facts_of(input).reach);
        worst.is_fed |= facts_of(input).is_fed && !(flags & LAYER);
        is_kept |= input && self->kept[input->index];
    }
    if (node->callee)
        pass_forward(self, node, node->callee, worst);
    for (const tslt_edit_scope *body = node->first_body; body; body = body->next_body)
        pass_forward(self, node, body, worst);
    if (node->callee || node->first_body)
        return;
    reach result = worst.reach;
    if (self->is_half && (flags & GROWS || accumulates(node, flags) || is_square(node) ||
                          makes_floats_of_counts(node)))
        result = tslt_max(result, RISKY);
    if (tslt_edit_is(node, "ConstantOfShape"))
        result = reach_of_fill(editor, self, node);
    if (tslt_edit_is(node, "Constant") && !(tslt_edit_result(node, 0) && node->outputs[0]->tensor))
        result = EXTREME;
    node->mark |= result != IN_RANGE || is_kept || (self->is_half && flags & STAYS_WIDE);
    if (self->is_half && takes_fed_mask(node)) {
        node->mark = true;
        learn(self, tslt_edit_input(node, flags & LAYER ? 3 : 0), (facts){.need = EXACT});
    }
    if (self->is_half && shifts_fed_scores(node))
        learn(self, tslt_edit_result(node, 0), (facts){.need = EXACT});
    if (flags & BOUNDS || (flags & LAYER && result != EXTREME))
        result = IN_RANGE;
    else if (tslt_edit_is(node, "Exp") && result == EXTREME)
        result = RISKY;
    else if (result)
        result = reach_in_norm(editor, node, result);
    /* Whoever keeps a layer's weight may know that its results are large. */
    worst.reach = is_kept && flags & LAYER ? (uint8_t)tslt_max(result, RISKY) : (uint8_t)result;
    for (size_t i = 0; i < node->output_count; i++)
        if (is_float(node->outputs[i]) || !tslt_edit_type(node->outputs[i])->dtype)
            learn(self, node->outputs[i], worst);
}

/* ---- Backward ---- */

static void pass_backward(finder *self, tslt_edit_node *node, const tslt_edit_scope *body,
                          facts most) {
    for (size_t i = 0; i < body->outputs.count; i++)
        learn(self, body->outputs.items[i]->use.value,
              node->callee ? (facts){.need = facts_of(tslt_edit_result(node, i)).need} : most);
    for (size_t i = 0; i < body->inputs.count; i++) {
        facts wanted = {.need = facts_of(body->inputs.items[i]).need};
        size_t skipped = node->input_count - tslt_min(body->inputs.count, node->input_count);
        learn(self, tslt_edit_input(node, node->callee ? i : i + skipped), wanted);
    }
}

/* Whether all that takes its results keeps its type, and something that it takes does too. Casts
 * around such a node would cost more than it saves. */
static bool lies_between_wide(const tslt_edit_node *node) {
    bool follows_wide = false;
    for (size_t i = 0; i < node->input_count; i++) {
        const tslt_edit_value *input = node->inputs[i].value;
        follows_wide |=
            is_float(input) && !input->tensor && (!input->producer || input->producer->mark);
    }
    bool has_wide_user = false;
    for (size_t i = 0; follows_wide && i < node->output_count; i++)
        for (const tslt_edit_use *use = is_float(node->outputs[i]) ? node->outputs[i]->uses : NULL;
             use; use = use->next) {
            if (use->node && !use->node->mark && !tslt_edit_is(use->node, "Shape"))
                return false;
            has_wide_user |= use->node && use->node->mark;
        }
    return has_wide_user;
}

static void look_backward(tslt_editor *editor, finder *self, tslt_edit_node *node) {
    const traits *row = traits_of(editor, self, node);
    facts most = {0};
    for (size_t i = 0; i < node->output_count; i++)
        most.need = (uint8_t)tslt_max(most.need, facts_of(node->outputs[i]).need);
    if (node->callee)
        pass_backward(self, node, node->callee, most);
    for (const tslt_edit_scope *body = node->first_body; body; body = body->next_body)
        pass_backward(self, node, body, most);
    tslt_dtype to = tslt_edit_type(tslt_edit_result(node, 0))->dtype;
    bool is_cast = tslt_edit_is(node, "Cast") || tslt_edit_is(node, "CastLike");
    bool truncates = is_cast && is_float(tslt_edit_input(node, 0)) && to != TSLT_BOOL &&
                     tslt_dtype_kind(to) != TSLT_KIND_FLOAT;
    /* Integers that a comparison or a search gives do not depend on the last bits. */
    bool is_search =
        !is_cast && is_float(tslt_edit_input(node, 0)) && !is_float(tslt_edit_result(node, 0));
    if (node->callee || node->first_body || row->flags & NO_VALUES || is_search ||
        (row->flags & LAYER && most.need == EXACT))
        most.need = ROUGH;
    /* A running sum, such as a phase, adds up the errors of all its terms. */
    if (most.need == EXACT && tslt_edit_is(node, "CumSum"))
        most.need = LENGTH;
    node->mark |= most.need != ROUGH || truncates;
    uint32_t exact_inputs = row->exact_inputs | nonzero_input(node);
    for (size_t i = 0; i < node->input_count; i++) {
        uint32_t bit = 1u << tslt_min(i, 31);
        bool is_exact = (self->is_half && exact_inputs & bit) || (truncates && !i);
        need wanted = row->length_inputs & bit ? LENGTH
                      : is_exact               ? tslt_max(most.need, EXACT)
                                               : most.need;
        learn(self, node->inputs[i].value, (facts){.need = (uint8_t)wanted});
        /* Resize takes its scales in float32 whatever its data is. */
        node->mark |= wanted != ROUGH && is_float(node->inputs[i].value) &&
                      !(tslt_edit_is(node, "Resize") && i > 1) && !tslt_edit_is(node, "Upsample");
    }
    if (self->is_half && !node->mark && !(row->flags & LAYER))
        node->mark = lies_between_wide(node);
}

static void walk_backward(tslt_editor *editor, finder *self, tslt_edit_scope *scope) {
    for (tslt_edit_node *node = scope->end.previous; node != &scope->end; node = node->previous) {
        look_backward(editor, self, node);
        for (tslt_edit_scope *body = node->first_body; body; body = body->next_body)
            walk_backward(editor, self, body);
    }
}

void tslt_mark_fragile(tslt_editor *editor, tslt_dtype narrow) {
    finder self = {.table = TSLT_OP_TABLE(table),
                   .is_half = narrow != TSLT_FLOAT32,
                   .least = narrow == TSLT_FLOAT16 ? 0x1p-14 : FLT_MIN,
                   .most = narrow == TSLT_FLOAT16 ? 65504 : FLT_MAX,
                   .kept = tslt_edit_kept(editor)};
    if (!TSLT_EDIT(editor, tslt_graph_find_purposes(editor->scratch, editor->graph, &self.purposes,
                                                    editor->error)))
        return;
    judge_constants(editor, &self);
    /* Only loops and calls lead back to a node that has been passed. */
    do {
        self.has_changed = false;
        tslt_edit_visit(editor, look_forward, &self);
        for (uint32_t i = 0; i < editor->graph->scope_count; i++)
            if (!editor->scopes[i].holder)
                walk_backward(editor, &self, &editor->scopes[i]);
    } while (self.has_changed && editor->graph->scope_count > 1 && editor->status == TSLT_OK);
}

bool tslt_read_fill(tslt_editor *editor, const tslt_edit_node *node, double *out) {
    const tslt_onnx_attribute *fill = tslt_onnx_find_attribute(node->message, "value");
    const tslt_value_type *type = &tslt_unknown_type;
    *out = 0;
    if (!fill)
        return true;
    tslt_onnx_tensor const *tensor = tslt_onnx_attribute_t(fill);
    TSLT_EDIT(editor, tslt_type_of_tensor(editor->scratch, editor->inference->lengths, tensor,
                                          &type, editor->error));
    return type->elements && type->count == 1 &&
           tslt_length_to_real(editor->inference->lengths, type->elements[0], out);
}
