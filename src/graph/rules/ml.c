/* The operators of ai.onnx.ml. */
#include "graph/rules/call.h"

#define ML .domain = TSLT_DOMAIN_ML

/* How many values a list or a tensor attribute has; 0 if it is absent. */
static tslt_length size_of(tslt_call *call, const char *name) {
    const tslt_onnx_attribute *list = tslt_call_attribute(call, name);
    if (!list)
        return 0;
    if (tslt_onnx_attribute_has_t(list)) {
        const tslt_value_type *type = tslt_call_tensor(call, tslt_onnx_attribute_t(list));
        return type->rank < 0 ? UNKNOWN
                              : tslt_length_product(call->lengths, type->shape, type->rank);
    }
    return (tslt_length)(tslt_onnx_attribute_count_ints(list) +
                         tslt_onnx_attribute_count_floats(list) +
                         tslt_onnx_attribute_count_strings(list));
}

/* A vector is one sample. */
static tslt_length samples_of(const tslt_call *call) {
    return rank_of(call, 0) == 1 ? 1 : length_of(call, 0, 0);
}

static void infer_feature_extractor(tslt_call *call) {
    int rank = rank_of(call, 0);
    if (!tslt_call_rank(call, 0, 1, TSLT_MAX_RANK))
        return;
    /* For a vector the standard gives a vector, and runtimes a row. */
    if (rank > 1)
        copy_shape(call, 0, 0)[rank - 1] = count_of(call, 1);
}

static void infer_cast_map(tslt_call *call) {
    static const tslt_dtype dtypes[] = {TSLT_FLOAT32, TSLT_STRING, TSLT_INT64};
    call->outputs->dtype = dtypes[tslt_call_choice(call, "cast_to", "TO_FLOAT TO_STRING TO_INT64")];
    tslt_call_choice(call, "map_form", "DENSE SPARSE");
}

static void infer_category_mapper(tslt_call *call) {
    tslt_dtype from = input(call, 0)->dtype;
    call->outputs->dtype = from == TSLT_STRING ? TSLT_INT64 : from ? TSLT_STRING : from;
    tslt_call_agree(call, size_of(call, "cats_int64s"), size_of(call, "cats_strings"),
                    "the numbers of integers and of strings");
    tslt_rule_same_shape(call);
}

static void infer_dictionary(tslt_call *call) {
    if (input(call, 0)->inner)
        call->outputs->dtype = input(call, 0)->inner->dtype;
    tslt_call_shape(call, 0,
                    SHAPE(1, plus(call, size_of(call, "int64_vocabulary"),
                                  size_of(call, "string_vocabulary"))));
}

static void infer_feature_vectorizer(tslt_call *call) {
    tslt_numbers widths = tslt_call_numbers(call, "inputdimensions", TSLT_NO_INPUT);
    tslt_length total = widths.is_given ? 0 : UNKNOWN;
    for (int64_t i = 0; i < widths.count; i++)
        total = plus(call, total, item(widths, i));
    tslt_call_shape(call, 0, SHAPE(samples_of(call), total));
}

/* The type and size of the one attribute that is given of four: strings, integers, floats, tensor.
 */
static tslt_dtype one_list(tslt_call *call, const char *const *names, tslt_length *size) {
    static const tslt_dtype dtypes[] = {TSLT_STRING, TSLT_INT64, TSLT_FLOAT32};
    tslt_dtype dtype = TSLT_DTYPE_UNKNOWN;
    int given = 0;
    for (size_t i = 0; i < 4; i++) {
        const tslt_onnx_attribute *list = tslt_call_attribute(call, names[i]);
        if (!list)
            continue;
        given++;
        *size = size_of(call, names[i]);
        dtype = i < 3 ? dtypes[i] : tslt_call_tensor(call, tslt_onnx_attribute_t(list))->dtype;
    }
    if (given != 1)
        attribute_fault(call, "the operator needs exactly one of %s and its like, and has %d",
                        names[0], given);
    return dtype;
}

static void infer_label_encoder(tslt_call *call) {
    static const char *const keys[] = {"keys_strings", "keys_int64s", "keys_floats", "keys_tensor"};
    static const char *const values[] = {"values_strings", "values_int64s", "values_floats",
                                         "values_tensor"};
    if (call->op->since == 1) {
        infer_category_mapper(call);
        return;
    }
    tslt_length key_count = UNKNOWN, value_count = UNKNOWN;
    tslt_dtype key = one_list(call, keys, &key_count), given = input(call, 0)->dtype;
    call->outputs->dtype = one_list(call, values, &value_count);
    if (key && given && key != given)
        type_fault(call, "the keys are %s, and %s is %s", tslt_dtype_name(key),
                   tslt_call_name(call, 0).text, tslt_dtype_name(given));
    tslt_call_agree(call, key_count, value_count, "the numbers of keys and of values");
    const tslt_onnx_attribute *fallback = tslt_call_attribute(call, "default_tensor");
    const tslt_value_type *type =
        fallback ? tslt_call_tensor(call, tslt_onnx_attribute_t(fallback)) : NULL;
    if (type && (type->dtype != call->outputs->dtype || type->rank != 1 || type->shape[0] != 1))
        attribute_fault(call, "default_tensor must be one value of the values' type");
    tslt_rule_same_shape(call);
}

static void infer_one_hot(tslt_call *call) {
    const tslt_value_type *x = input(call, 0);
    tslt_length integers = size_of(call, "cats_int64s"), strings = size_of(call, "cats_strings");
    if (!integers == !strings)
        attribute_fault(call, "the operator needs either cats_int64s or cats_strings");
    if (x->rank < 0 || x->rank == TSLT_MAX_RANK)
        return;
    tslt_length *shape = tslt_call_shape(call, 0, x->rank + 1, NULL);
    tslt_copy(shape, x->shape, x->rank * sizeof *shape);
    shape[x->rank] = plus(call, integers, strings);
}

static void check_transform(tslt_call *call) {
    tslt_call_choice(call, "post_transform", "NONE SOFTMAX LOGISTIC SOFTMAX_ZERO PROBIT");
}

/* The variant is true if there is a score for each class. */
static void infer_classifier(tslt_call *call) {
    tslt_length strings = size_of(call, "classlabels_strings");
    tslt_length classes =
        plus(call, strings,
             plus(call, size_of(call, "classlabels_ints"), size_of(call, "classlabels_int64s")));
    check_transform(call);
    tslt_call_rank(call, 0, 1, 2);
    call->outputs->dtype = strings ? TSLT_STRING : TSLT_INT64;
    tslt_call_shape(call, 0, SHAPE(samples_of(call)));
    tslt_call_shape(call, 1,
                    SHAPE(samples_of(call), call->variant && classes > 1 ? classes : UNKNOWN));
}

static void infer_regressor(tslt_call *call) {
    if (call->op->since < 5)
        check_transform(call);
    tslt_call_rank(call, 0, call->op->since < 5 ? 1 : 2, 2);
    tslt_call_shape(call, 0,
                    SHAPE(samples_of(call), call->variant ? tslt_call_positive(call, "n_targets")
                                                          : tslt_call_integer(call, "targets", 1)));
}

static void infer_tree_ensemble(tslt_call *call) {
    static const char *const lists[] = {"nodes_featureids",  "nodes_modes",
                                        "nodes_truenodeids", "nodes_falsenodeids",
                                        "nodes_trueleafs",   "nodes_falseleafs"};
    static const char *const reals[] = {"nodes_splits", "leaf_weights", "membership_values"};
    for (size_t i = 0; i < TSLT_COUNT(lists); i++)
        if (differs(call, size_of(call, lists[i]), size_of(call, "nodes_splits")))
            attribute_fault(call, "%s must have as many entries as nodes_splits", lists[i]);
    static const char *const optional[] = {"nodes_hitrates", "nodes_missing_value_tracks_true"};
    for (size_t i = 0; i < TSLT_COUNT(optional); i++)
        if (tslt_call_attribute(call, optional[i]) &&
            differs(call, size_of(call, optional[i]), size_of(call, "nodes_splits")))
            attribute_fault(call, "%s must have as many entries as nodes_splits", optional[i]);
    if (differs(call, size_of(call, "leaf_targetids"), size_of(call, "leaf_weights")))
        attribute_fault(call, "leaf_targetids must have as many entries as leaf_weights");
    for (size_t i = 0; i < TSLT_COUNT(reals); i++) {
        const tslt_onnx_attribute *list = tslt_call_attribute(call, reals[i]);
        if (list && tslt_types_conflict(tslt_call_tensor(call, tslt_onnx_attribute_t(list)),
                                        input(call, 0)))
            type_fault(call, "%s must have the type of %s", reals[i], tslt_call_name(call, 0).text);
    }
    infer_regressor(call);
}

static void infer_zip_map(tslt_call *call) {
    static const tslt_value_type score = {
        .kind = TSLT_VALUE_TENSOR, .dtype = TSLT_FLOAT32, .rank = TSLT_UNKNOWN_RANK};
    tslt_value_type map = {.kind = TSLT_VALUE_MAP,
                           .dtype = size_of(call, "classlabels_strings") ? TSLT_STRING : TSLT_INT64,
                           .rank = TSLT_UNKNOWN_RANK,
                           .inner = &score};
    tslt_call_rank(call, 0, 1, 2);
    *call->outputs = (tslt_value_type){.kind = TSLT_VALUE_SEQUENCE,
                                       .rank = TSLT_UNKNOWN_RANK,
                                       .inner = tslt_call_keep(call, &map)};
}

const tslt_rule tslt_ml_rules[] = {
    {"Binarizer Imputer Normalizer Scaler", tslt_rule_same_shape, ML},
    {"ArrayFeatureExtractor", infer_feature_extractor, ML},
    {"CastMap", infer_cast_map, ML},
    {"CategoryMapper", infer_category_mapper, ML},
    {"DictVectorizer", infer_dictionary, ML},
    {"FeatureVectorizer", infer_feature_vectorizer, ML},
    {"LabelEncoder", infer_label_encoder, ML},
    {"OneHotEncoder", infer_one_hot, ML},
    {"LinearClassifier TreeEnsembleClassifier", infer_classifier, true, ML},
    {"SVMClassifier", infer_classifier, ML},
    {"LinearRegressor SVMRegressor", infer_regressor, ML},
    {"TreeEnsembleRegressor", infer_regressor, true, ML},
    {"TreeEnsemble", infer_tree_ensemble, true, ML},
    {"ZipMap", infer_zip_map, ML},
    {0},
};
