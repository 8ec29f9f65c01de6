#include "graph/operators/operators.h"

#include "graph/graph.h"

static const char *const domain_names[TSLT_DOMAIN_OTHER] = {
    [TSLT_DOMAIN_DEFAULT] = "ai.onnx",
    [TSLT_DOMAIN_ML] = "ai.onnx.ml",
    [TSLT_DOMAIN_PREVIEW] = "ai.onnx.preview",
    [TSLT_DOMAIN_TRAINING] = "ai.onnx.preview.training",
    [TSLT_DOMAIN_MICROSOFT] = "com.microsoft"};

tslt_domain tslt_domain_of(tslt_string name) {
    tslt_domain domain = TSLT_DOMAIN_DEFAULT;
    while (name.size && domain < TSLT_DOMAIN_OTHER && !tslt_string_is(name, domain_names[domain]))
        domain++;
    return domain;
}

const char *tslt_domain_name(tslt_domain domain) {
    return domain_names[domain];
}

/* ---- Signatures ---- */

/* The tables' names are padded with zeros, and text from a file may hold zeros too. */
static bool is_named(const char name[static 36], tslt_string wanted) {
    return wanted.size && wanted.size < 36 && !name[wanted.size] && name[wanted.size - 1] &&
           memcmp(name, wanted.data, wanted.size) == 0;
}

const tslt_operator *tslt_operator_first(tslt_domain domain, tslt_string name) {
    size_t low = 0, high = tslt_operator_count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        const tslt_operator *op = &tslt_operators[middle];
        if (op->domain != domain ? op->domain < domain
                                 : tslt_string_compare(tslt_string_of(op->name), name) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    const tslt_operator *op = &tslt_operators[low];
    return low < tslt_operator_count && op->domain == domain && is_named(op->name, name) ? op
                                                                                         : NULL;
}

const tslt_operator *tslt_operator_next(const tslt_operator *op) {
    const tslt_operator *next = op + 1;
    return next < tslt_operators + tslt_operator_count && next->domain == op->domain &&
                   strcmp(next->name, op->name) == 0
               ? next
               : NULL;
}

const tslt_operator *tslt_operator_find(tslt_domain domain, tslt_string name, int64_t opset) {
    const tslt_operator *found = NULL;
    for (const tslt_operator *op = tslt_operator_first(domain, name); op && op->since <= opset;
         op = tslt_operator_next(op))
        found = op;
    return found;
}

const tslt_attribute_rule *tslt_operator_attribute(const tslt_operator *op, tslt_string name) {
    const tslt_attribute_rule *rules = tslt_operator_attributes + op->first_attribute;
    for (size_t i = 0; i < op->attribute_count; i++)
        if (is_named(rules[i].name, name))
            return &rules[i];
    return NULL;
}

/* ---- Types ---- */

static bool form_has(const tslt_type_set *set, tslt_type_form form, const tslt_value_type *tensor) {
    if (tensor->kind > TSLT_VALUE_SPARSE)
        return false;
    return tensor->dtype ? set->dtypes[form] >> tensor->dtype & 1 : set->dtypes[form] != 0;
}

/* The form for string keys follows that for int64 keys. */
static bool maps_have(const tslt_type_set *set, tslt_type_form form, const tslt_value_type *map) {
    return (map->dtype == TSLT_INT64 && form_has(set, form, map->inner)) ||
           (map->dtype == TSLT_STRING && form_has(set, form + 1, map->inner));
}

bool tslt_type_set_has(const tslt_type_set *set, const tslt_value_type *type) {
    const tslt_value_type *inner = type->inner;
    switch (type->kind) {
    case TSLT_VALUE_UNKNOWN:
        return true;
    case TSLT_VALUE_TENSOR:
        return form_has(set, TSLT_FORM_TENSOR, type);
    case TSLT_VALUE_SPARSE:
        return form_has(set, TSLT_FORM_SPARSE, type);
    case TSLT_VALUE_SEQUENCE:
        return inner->kind == TSLT_VALUE_MAP ? maps_have(set, TSLT_FORM_INT64_MAP_SEQUENCE, inner)
                                             : form_has(set, TSLT_FORM_SEQUENCE, inner);
    case TSLT_VALUE_OPTIONAL:
        return inner->kind == TSLT_VALUE_SEQUENCE
                   ? form_has(set, TSLT_FORM_OPTIONAL_SEQUENCE, inner->inner)
                   : form_has(set, TSLT_FORM_OPTIONAL, inner);
    case TSLT_VALUE_MAP:
        return maps_have(set, TSLT_FORM_INT64_MAP, type);
    default:
        return false;
    }
}

/* ---- Kernels ---- */

/* A kernel is a set of types for each variable, in which set 0 stands for any. */
static bool has_kernel(const tslt_operator *op, const tslt_value_type *const *variables) {
    const uint16_t *sets = tslt_operator_kernels + op->first_kernel;
    for (size_t kernel = 0; kernel < op->kernel_count; kernel++, sets += op->variable_count) {
        size_t i = 0;
        while (i < op->variable_count &&
               (!sets[i] || !variables[i] ||
                tslt_type_set_has(&tslt_operator_type_sets[sets[i]], variables[i])))
            i++;
        if (i == op->variable_count)
            return true;
    }
    return false;
}

tslt_kernel tslt_operator_kernel(const tslt_operator *op, const tslt_value_type *const *variables) {
    static const tslt_value_type float32 = {
        .kind = TSLT_VALUE_TENSOR, .dtype = TSLT_FLOAT32, .rank = TSLT_UNKNOWN_RANK};
    /* The runtime turns a Constant into an initializer. */
    if (has_kernel(op, variables) || strcmp(op->name, "Constant") == 0)
        return TSLT_KERNEL_NATIVE;
    const tslt_value_type *widened[TSLT_MAX_TYPE_VARIABLES];
    for (size_t i = 0; i < op->variable_count; i++) {
        const tslt_value_type *type = variables[i];
        bool is_half = type && type->kind == TSLT_VALUE_TENSOR && type->dtype == TSLT_FLOAT16;
        widened[i] = is_half ? &float32 : type;
    }
    if (has_kernel(op, widened))
        return TSLT_KERNEL_AS_FLOAT32;
    return op->is_function ? TSLT_KERNEL_AS_FUNCTION : TSLT_KERNEL_NONE;
}

bool tslt_operator_spells_out(const tslt_operator *op, int64_t opset, tslt_dtype dtype) {
    const tslt_function_gap *gaps = tslt_operator_gaps + op->first_gap;
    for (size_t i = 0; i < op->gap_count; i++)
        if (gaps[i].opsets >> tslt_min(opset, 63) & 1 &&
            tslt_operator_type_sets[gaps[i].types].dtypes[TSLT_FORM_TENSOR] >> dtype & 1)
            return false;
    return true;
}

tslt_kernel tslt_operator_kernel_for(const tslt_operator *op, const tslt_parameter *parameter,
                                     tslt_dtype dtype) {
    const tslt_value_type type = {
        .kind = TSLT_VALUE_TENSOR, .dtype = dtype, .rank = TSLT_UNKNOWN_RANK};
    const tslt_value_type *variables[TSLT_MAX_TYPE_VARIABLES] = {0};
    variables[parameter->variable] = &type;
    return tslt_operator_kernel(op, variables);
}
