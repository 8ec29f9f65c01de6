/* The reshapes between layers of different kinds. Where the steps of a sequence become rows, row
 * t * batch + n holds example n at step t. */
#include "translate/dl4j/rules.h"

tslt_ints tslt_dl4j_image_shape(tslt_dl4j_object preprocessor, unsigned rank) {
    static const char *const keys[] = {"inputDepth", "inputHeight", "inputWidth"};
    bool is_last =
        tslt_dl4j_is_channels_last(preprocessor, "format") ||
        !tslt_dl4j_flag(preprocessor, "isNCDHW", tslt_dl4j_flag(preprocessor, "ncdhw", true));
    tslt_ints shape = {.count = rank - 1};
    for (size_t i = 0; i < shape.count; i++) {
        const char *key = i ? keys[i + 4 - rank] : "numChannels";
        int64_t size = tslt_dl4j_size(preprocessor, key);
        shape.at[is_last ? (i + shape.count - 1) % shape.count : i] = size ? size : TSLT_OPEN;
    }
    return shape;
}

static tslt_val *with_rows_shaped(tslt_ir *ir, tslt_val *x, tslt_ints shape) {
    TSLT_REQUIRE(ir, !tslt_ints_have(&shape, TSLT_OPEN), "its sizes are missing");
    tslt_vals parts = TSLT_VALS(tslt_ir_sizes(ir, x, TSLT_INTS(0)), tslt_ir_ints(ir, shape));
    return tslt_ir_reshape(ir, x, tslt_ir_concat(ir, parts, 0));
}

static tslt_val *flatten_image(const tslt_dl4j_step *s, tslt_val *x, unsigned rank) {
    if (x->rank == 2)
        return x;
    TSLT_REQUIRE(s->ir, x->rank == rank, "its input has rank %u, not %u", x->rank, rank);
    tslt_ints stored = tslt_dl4j_image_shape(s->object, rank);
    for (size_t i = 0; i < stored.count; i++)
        TSLT_REQUIRE(s->ir, !tslt_clash(stored.at[i], x->shape[i + 1]),
                     "axis %zu of its input has the size %" PRId64 ", and it takes %" PRId64, i + 1,
                     x->shape[i + 1], stored.at[i]);
    int64_t count = tslt_length_product(s->ir->lengths, stored.at, stored.count);
    return tslt_known(count) ? with_rows_shaped(s->ir, x, TSLT_INTS(count))
                             : tslt_ir_merge_axes(s->ir, x, 1, rank);
}

static tslt_val *image_to_rows(const tslt_dl4j_step *s, tslt_val *x) {
    return flatten_image(s, x, 4);
}

static tslt_val *volume_to_rows(const tslt_dl4j_step *s, tslt_val *x) {
    return flatten_image(s, x, 5);
}

static tslt_val *rows_to_image(const tslt_dl4j_step *s, tslt_val *x) {
    return x->rank == 4 ? x : with_rows_shaped(s->ir, x, tslt_dl4j_image_shape(s->object, 4));
}

static tslt_val *rows_to_volume(const tslt_dl4j_step *s, tslt_val *x) {
    return x->rank == 5 ? x : with_rows_shaped(s->ir, x, tslt_dl4j_image_shape(s->object, 5));
}

static tslt_val *sequence_to_rows(const tslt_dl4j_step *s, tslt_val *x) {
    if (x->rank == 2)
        return x;
    TSLT_REQUIRE(s->ir, x->rank == 3, "its input has rank %u, not 3", x->rank);
    return tslt_ir_merge_axes(s->ir, tslt_ir_transpose(s->ir, x, TSLT_INTS(2, 0, 1)), 0, 2);
}

static tslt_val *rows_to_sequence(const tslt_dl4j_step *s, tslt_val *x) {
    tslt_ir *ir = s->ir;
    tslt_vals shape =
        TSLT_VALS(tslt_ir_ints(ir, TSLT_INTS(-1)), tslt_ir_sizes(ir, s->first_input, TSLT_INTS(0)),
                  tslt_ir_sizes(ir, x, TSLT_INTS(1)));
    x = tslt_ir_reshape(ir, x, tslt_ir_concat(ir, shape, 0));
    bool is_last = tslt_dl4j_is_channels_last(s->object, "rnnDataFormat");
    return tslt_ir_transpose(ir, x, is_last ? TSLT_INTS(1, 0, 2) : TSLT_INTS(1, 2, 0));
}

static tslt_val *images_to_sequence(const tslt_dl4j_step *s, tslt_val *x) {
    return rows_to_sequence(s, image_to_rows(s, x));
}

static tslt_val *sequence_to_images(const tslt_dl4j_step *s, tslt_val *x) {
    if (tslt_dl4j_is_channels_last(s->object, "rnnDataFormat"))
        x = tslt_ir_move_axis(s->ir, x, 2, 1);
    return rows_to_image(s, sequence_to_rows(s, x));
}

static tslt_val *each_in_turn(const tslt_dl4j_step *s, tslt_val *x) {
    const json_t *list = json_object_get(s->object.fields, "inputPreProcessors");
    for (size_t i = 0; i < json_array_size(list); i++)
        x = tslt_dl4j_apply(s, tslt_dl4j_object_of(json_array_get(list, i)), x);
    return x;
}

const tslt_dl4j_rule tslt_dl4j_preprocessor_rules[] = {
    {"CnnToFeedForwardPreProcessor", image_to_rows},
    {"Cnn3DToFeedForwardPreProcessor", volume_to_rows},
    {"FeedForwardToCnnPreProcessor", rows_to_image},
    {"FeedForwardToCnn3DPreProcessor", rows_to_volume},
    {"RnnToFeedForwardPreProcessor", sequence_to_rows, .format = "rnnDataFormat"},
    {"FeedForwardToRnnPreProcessor", rows_to_sequence, 2},
    {"CnnToRnnPreProcessor", images_to_sequence, 4},
    {"RnnToCnnPreProcessor", sequence_to_images, 3},
    {"ComposableInputPreProcessor", each_in_turn},
    {0},
};
