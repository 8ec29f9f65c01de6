/* normalizer.bin: a name, settings as Java's DataOutputStream writes them, and .bin arrays. */
#include "base/limits.h"
#include "base/text.h"
#include "formats/dl4j/network.h"
#include "formats/nd4j/bin.h"

/* Four statistics for each of millions of features. */
#define LARGEST_NORMALIZER (128 * TSLT_MIB)

static const struct {
    const char *name;
    tslt_dl4j_scaling scaling;
    bool counts_inputs;
} kinds[] = {
    {"STANDARDIZE", TSLT_DL4J_STANDARDIZE},     {"MIN_MAX", TSLT_DL4J_MIN_MAX},
    {"IMAGE_MIN_MAX", TSLT_DL4J_IMAGE},         {"MULTI_STANDARDIZE", TSLT_DL4J_STANDARDIZE, true},
    {"MULTI_MIN_MAX", TSLT_DL4J_MIN_MAX, true},
};

static double take_double(tslt_java_input *from) {
    int64_t bits = tslt_java_integer(from, 8);
    return tslt_load_f64(&bits);
}

static tslt_status read_settings(tslt_java_input *from, tslt_dl4j_normalizer *out,
                                 tslt_error *error) {
    if (!tslt_string_is(tslt_java_text(from), "NORMALIZER") || tslt_java_integer(from, 4) != 1)
        return tslt_fail_unsupported(error, "the normalizer is not in the form of release 0.8 on");
    tslt_string name = tslt_java_text(from);
    size_t kind = 0;
    while (kind < TSLT_COUNT(kinds) && !tslt_string_is(name, kinds[kind].name))
        kind++;
    if (kind == TSLT_COUNT(kinds))
        return tslt_fail_unsupported(error, "a normalizer of the kind %s is not read",
                                     tslt_quote(name).text);
    *out = (tslt_dl4j_normalizer){.scaling = kinds[kind].scaling, .input_count = 1};
    if (out->scaling != TSLT_DL4J_IMAGE)
        out->scales_labels = tslt_java_integer(from, 1);
    if (kinds[kind].counts_inputs) {
        out->input_count = (uint32_t)tslt_java_integer(from, 4);
        tslt_java_integer(from, 4); /* the number of outputs */
    }
    if (out->scaling != TSLT_DL4J_STANDARDIZE) {
        out->low = take_double(from);
        out->high = take_double(from);
    }
    if (out->scaling == TSLT_DL4J_IMAGE)
        out->largest_pixel = take_double(from);
    return from->ran_out ? tslt_fail_invalid(error, "truncated", "the normalizer is truncated")
                         : TSLT_OK;
}

static tslt_status read_normalizer(tslt_arena *arena, const tslt_dl4j_model *model,
                                   tslt_dl4j_normalizer *out, tslt_error *error) {
    if (model->normalizer->size > LARGEST_NORMALIZER)
        return tslt_fail_limit(error, "the normalizer is larger than %s",
                               tslt_size_text(LARGEST_NORMALIZER).text);
    tslt_java_input from = {0};
    TSLT_TRY(tslt_zip_member_read(arena, &model->zip, model->normalizer, &from.rest, error));
    TSLT_TRY(read_settings(&from, out, error));
    tslt_blob rest = tslt_blob_of_memory(from.rest.data, from.rest.size);
    while (out->scaling != TSLT_DL4J_IMAGE && out->statistics.count < 2 * out->input_count) {
        tslt_tensor *tensor = tslt_tensor_new(arena, NULL);
        TSLT_NEED(tensor && TSLT_PUSH(arena, out->statistics, tensor), error);
        tslt_bin_head head;
        uint64_t size;
        TSLT_TRY(tslt_bin_head_read(&rest, &head, error));
        TSLT_TRY(tslt_bin_read(tensor, &head, rest, &size, error));
        if (tslt_dtype_kind(tensor->dtype) != TSLT_KIND_FLOAT)
            return tslt_fail_invalid(error, "bad_dtype", "the statistics are not floats");
        rest = tslt_blob_slice(rest, size, rest.size - size);
    }
    return TSLT_OK;
}

tslt_status tslt_dl4j_normalizer_read(tslt_arena *arena, const tslt_dl4j_model *model,
                                      tslt_dl4j_normalizer *out, tslt_error *error) {
    tslt_status status = read_normalizer(arena, model, out, error);
    if (status != TSLT_OK)
        tslt_error_locate(error, NULL, model->normalizer->name, TSLT_NO_OFFSET);
    return status;
}
