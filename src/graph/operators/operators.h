/* The signatures of ONNX's and ONNX Runtime's operators, and the kernels of its CPU provider.
 * tools/generate_operators.py makes the tables. They hold no pointers, so loading costs nothing. */
#ifndef TSLT_GRAPH_OPERATORS_OPERATORS_H
#define TSLT_GRAPH_OPERATORS_OPERATORS_H

#include "graph/infer/type.h"

#define TSLT_MAX_TYPE_VARIABLES 16

typedef enum tslt_domain {
    TSLT_DOMAIN_DEFAULT,
    TSLT_DOMAIN_ML,
    TSLT_DOMAIN_PREVIEW,
    TSLT_DOMAIN_TRAINING,
    TSLT_DOMAIN_MICROSOFT,
    TSLT_DOMAIN_OTHER
} tslt_domain;

/* The ways in which a type can hold elements. */
typedef enum tslt_type_form {
    TSLT_FORM_TENSOR,
    TSLT_FORM_SPARSE,
    TSLT_FORM_SEQUENCE,
    TSLT_FORM_OPTIONAL,
    TSLT_FORM_OPTIONAL_SEQUENCE,
    TSLT_FORM_INT64_MAP,
    TSLT_FORM_STRING_MAP,
    TSLT_FORM_INT64_MAP_SEQUENCE,
    TSLT_FORM_STRING_MAP_SEQUENCE,
    TSLT_FORM_COUNT
} tslt_type_form;

/* For each form, a bit for each element type. */
typedef struct tslt_type_set {
    uint64_t dtypes[TSLT_FORM_COUNT];
} tslt_type_set;

typedef enum tslt_parameter_option {
    TSLT_PARAMETER_SINGLE,
    TSLT_PARAMETER_OPTIONAL,
    TSLT_PARAMETER_VARIADIC,
    TSLT_PARAMETER_MIXED /* variadic, and each may have a type of its own */
} tslt_parameter_option;

/* An input or an output. Those with one `variable` have one type. */
typedef struct tslt_parameter {
    char name[36];
    uint8_t option;
    uint8_t variable;
    uint16_t types; /* for tslt_parameter_types */
} tslt_parameter;

typedef struct tslt_attribute_rule {
    char name[36];
    uint8_t type; /* as in an AttributeProto */
    bool is_required;
    bool has_default; /* only an int, a float or a string has one here */
    float real;
    int64_t integer;
    char text[24];
} tslt_attribute_rule;

/* Where an operator that is a function leads to no kernels. */
typedef struct tslt_function_gap {
    uint16_t types;  /* a set, for its first input */
    uint64_t opsets; /* a mask */
} tslt_function_gap;

#define TSLT_ANY_COUNT UINT8_MAX

/* One version of an operator. */
typedef struct tslt_operator {
    char name[36];
    uint8_t domain;
    uint8_t since;                                            /* the opset that brought it */
    uint8_t min_inputs, max_inputs, min_outputs, max_outputs; /* a most may be TSLT_ANY_COUNT */
    uint8_t input_count, output_count, attribute_count, variable_count, kernel_count;
    uint16_t first_parameter, first_attribute, first_kernel;
    uint16_t first_gap, gap_count;
    bool is_removed;           /* the operator ends at `since` */
    bool is_runtime_only;      /* ONNX Runtime has it, and the standard does not or no longer */
    bool is_function;          /* a runtime with no kernel can spell it out in other operators */
    bool takes_any_attributes; /* besides those that it lists */
} tslt_operator;

typedef struct tslt_operator_releases {
    char onnx[16];
    char runtime[32];                      /* "ONNX Runtime 1.2.3" */
    int onnx_ir, runtime_ir;               /* the newest that each knows */
    int opsets[TSLT_DOMAIN_OTHER];         /* the newest in the tables */
    int runtime_opsets[TSLT_DOMAIN_OTHER]; /* the newest that it loads */
} tslt_operator_releases;

extern const tslt_operator_releases tslt_releases;

/* Sorted by domain, name and version. */
extern const tslt_operator tslt_operators[];
extern const size_t tslt_operator_count;
extern const tslt_parameter tslt_operator_parameters[];
extern const tslt_attribute_rule tslt_operator_attributes[];
extern const tslt_type_set tslt_operator_type_sets[];
extern const uint16_t tslt_operator_kernels[];
extern const tslt_function_gap tslt_operator_gaps[];

tslt_domain tslt_domain_of(tslt_string name);
const char *tslt_domain_name(tslt_domain domain); /* "ai.onnx" for the default */

/* The version in force at an opset, which may be a removed one. NULL if there is none yet. */
const tslt_operator *tslt_operator_find(tslt_domain domain, tslt_string name, int64_t opset);

/* The first version of an operator, and the one after a version. NULL if there is none. */
const tslt_operator *tslt_operator_first(tslt_domain domain, tslt_string name);
const tslt_operator *tslt_operator_next(const tslt_operator *op);

/* The parameter that takes a node's input or output `index`. NULL if there are not so many. */
static inline const tslt_parameter *tslt_parameter_at(const tslt_parameter *list, size_t count,
                                                      size_t index) {
    if (index < count)
        return &list[index];
    return count && list[count - 1].option >= TSLT_PARAMETER_VARIADIC ? &list[count - 1] : NULL;
}

static inline const tslt_parameter *tslt_operator_input(const tslt_operator *op, size_t index) {
    return tslt_parameter_at(tslt_operator_parameters + op->first_parameter, op->input_count,
                             index);
}

static inline const tslt_parameter *tslt_operator_output(const tslt_operator *op, size_t index) {
    return tslt_parameter_at(tslt_operator_parameters + op->first_parameter + op->input_count,
                             op->output_count, index);
}

static inline const tslt_type_set *tslt_parameter_types(const tslt_parameter *parameter) {
    return &tslt_operator_type_sets[parameter->types];
}

/* Whether it may be a tensor of this element type. */
static inline bool tslt_parameter_takes(const tslt_parameter *parameter, tslt_dtype dtype) {
    return tslt_parameter_types(parameter)->dtypes[TSLT_FORM_TENSOR] >> dtype & 1;
}

/* False only if what is known of the type rules it out. */
bool tslt_type_set_has(const tslt_type_set *set, const tslt_value_type *type);

/* NULL if this version has no such attribute. */
const tslt_attribute_rule *tslt_operator_attribute(const tslt_operator *op, tslt_string name);

/* How ONNX Runtime's CPU provider runs an operator. */
typedef enum tslt_kernel {
    TSLT_KERNEL_NONE,
    TSLT_KERNEL_AS_FUNCTION, /* spelled out in other operators, which may lack kernels in turn */
    TSLT_KERNEL_AS_FLOAT32,  /* float16, between casts that it adds */
    TSLT_KERNEL_NATIVE
} tslt_kernel;

/* `variables` has the type of each of the operator's variables, or NULL where any will do. */
tslt_kernel tslt_operator_kernel(const tslt_operator *op, const tslt_value_type *const *variables);

/* Whether TSLT_KERNEL_AS_FUNCTION leads to kernels, at an opset and for a type of the first input.
 */
bool tslt_operator_spells_out(const tslt_operator *op, int64_t opset, tslt_dtype dtype);

/* The same as tslt_operator_kernel when one parameter, and all that share its variable, are tensors
 * of `dtype`. */
tslt_kernel tslt_operator_kernel_for(const tslt_operator *op, const tslt_parameter *parameter,
                                     tslt_dtype dtype);

#endif
