/* The rules that translate ND4J's ops, and how a rule reads the node that it is given.
 *
 * A rule that reads an input whose own node was refused ends without a word. So it checks its
 * settings first, and one run lists as many problems as it can. */
#ifndef TSLT_TRANSLATE_SAMEDIFF_RULES_RULES_H
#define TSLT_TRANSLATE_SAMEDIFF_RULES_RULES_H

#include "translate/layers/layers.h"

/* The types that ONNX's ops are defined for. */
#define TSLT_FLOATS TSLT_IEEE_DTYPES
#define TSLT_WIDE (TSLT_FLOATS | TSLT_BIT(TSLT_INT32) | TSLT_BIT(TSLT_INT64))
#define TSLT_NUMBERS (TSLT_FLOATS | TSLT_INTEGER_DTYPES)
#define TSLT_BOOLS TSLT_BIT(TSLT_BOOL)
#define TSLT_ANY (TSLT_NUMBERS | TSLT_BOOLS | TSLT_BIT(TSLT_BFLOAT16))

typedef struct tslt_sd_rule {
    const char *name; /* the op's, in ND4J */
    uint32_t dtypes;  /* what it can compute in */
    /* Gives the first result. A rule with more hands each to tslt_step_result. */
    tslt_val *(*build)(tslt_ir *ir);
    const char *text;         /* for `build`: a formula, or an ONNX op */
    const char *for_integers; /* what replaces it for them, if anything */
} tslt_sd_rule;

/* One table for each family. A row with no name ends it. */
extern const tslt_sd_rule tslt_sd_elementwise_rules[], tslt_sd_reduction_rules[],
    tslt_sd_shape_rules[], tslt_sd_indexing_rules[], tslt_sd_creation_rules[],
    tslt_sd_product_rules[], tslt_sd_window_rules[], tslt_sd_normalization_rules[],
    tslt_sd_image_rules[], tslt_sd_recurrent_rules[], tslt_sd_condition_rules[],
    tslt_sd_segment_rules[];

/* The rule's text for the type that it computes in. */
const char *tslt_step_text(const tslt_ir *ir, tslt_dtype dtype);
/* The name of the first result, quoted for a note. */
tslt_phrase tslt_step_name(const tslt_ir *ir);
size_t tslt_step_result_count(const tslt_ir *ir);
/* The type that the file gives the first result. Each result is cast to its own in the end. */
tslt_dtype tslt_step_dtype(tslt_ir *ir);
void tslt_step_result(tslt_ir *ir, size_t index, tslt_val *value);
/* Whether it is one of ND4J's custom ops, as opposed to a legacy op. */
bool tslt_step_is_custom(const tslt_ir *ir);

/* ---- Inputs. A node is refused if it lacks one that its rule reads, or has more. ---- */

size_t tslt_arg_count(const tslt_ir *ir);
tslt_val *tslt_arg_input(tslt_ir *ir, size_t index);
/* An input in a type that the rule can compute in. */
tslt_val *tslt_arg_data(tslt_ir *ir, size_t index);
/* The same, of a given rank. */
tslt_val *tslt_arg_ranked(tslt_ir *ir, size_t index, unsigned rank);
/* If the input is a placeholder that was saved without a shape, gives it this rank. */
void tslt_arg_expect_rank(tslt_ir *ir, size_t index, unsigned rank);
/* An input of rank 3, with its time axis moved to the front. ND4J runs any number of steps,
 * whatever a placeholder declares, so one that is first used here has that axis open. */
tslt_val *tslt_arg_sequence(tslt_ir *ir, size_t index, size_t time_axis);
/* An input in the type of `like`. */
tslt_val *tslt_arg_like(tslt_ir *ir, size_t index, const tslt_val *like);
/* The first `count` inputs in the widest of their types, or for reals in that of the result. */
tslt_vals tslt_arg_promoted(tslt_ir *ir, size_t count);
/* A scalar op's operand: a second input, or else the stored scalar or the first real setting. */
tslt_val *tslt_arg_operand(tslt_ir *ir, const tslt_val *like);

/* ---- Settings ---- */

/* Which elements meet the node's condition. The first real setting is what it compares with, and
 * from `first` on come a tolerance and the kind of test. */
tslt_val *tslt_arg_matches(tslt_ir *ir, tslt_val *x, size_t first);

size_t tslt_arg_int_count(const tslt_ir *ir);
int64_t tslt_arg_int(tslt_ir *ir, size_t index);
int64_t tslt_arg_int_or(const tslt_ir *ir, size_t index, int64_t otherwise);
/* One from 0 to `last`; 0 if it is absent. `what` names it in the refusal. */
int64_t tslt_arg_choice(tslt_ir *ir, size_t index, int64_t last, const char *what);
tslt_ints tslt_arg_ints(tslt_ir *ir, size_t first, size_t count);
tslt_ints tslt_arg_ints_from(tslt_ir *ir, size_t first);
size_t tslt_arg_real_count(const tslt_ir *ir);
double tslt_arg_real(tslt_ir *ir, size_t index);
double tslt_arg_real_or(const tslt_ir *ir, size_t index, double otherwise);
bool tslt_arg_flag(const tslt_ir *ir, size_t index, bool otherwise);
bool tslt_arg_property(const tslt_ir *ir, const char *name, bool otherwise);
tslt_ints tslt_arg_dimensions(tslt_ir *ir);

/* ---- What may be given either way: as the input `index`, or else as settings ---- */

/* An int64 vector, or the integer settings from `first` on. */
tslt_val *tslt_arg_list(tslt_ir *ir, size_t index, size_t first);
/* The same, where ONNX needs it to be constant. */
tslt_ints tslt_arg_fixed_list(tslt_ir *ir, size_t index, size_t first);
int64_t tslt_arg_fixed_int(tslt_ir *ir, size_t index, size_t setting, int64_t otherwise);
/* A scalar, or the real setting `setting`. */
tslt_val *tslt_arg_scalar(tslt_ir *ir, size_t index, size_t setting, double otherwise,
                          tslt_dtype dtype);

#endif
