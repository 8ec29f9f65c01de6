/* Resizing, sampling and detection. */
#include "graph/rules/call.h"

#include <math.h>

/* ---- Resize ---- */

static tslt_length scaled(tslt_call *call, tslt_length length, tslt_length scale) {
    double real;
    if (!tslt_length_to_real(call->lengths, scale, &real))
        return times(call, length, scale);
    if (!(real > 0)) {
        value_fault(call, "each scale must be above 0, and one is %g", real);
        return UNKNOWN;
    }
    if (is_number(length)) {
        /* Readers multiply in float32 or in float64, and may then differ. */
        double wide = floor((double)length * real), narrow = floorf((float)length * (float)real);
        return wide == narrow && wide < 0x1p53 ? (int64_t)wide : UNKNOWN;
    }
    /* A fraction of a small power of two is exact in both. */
    double numerator = real * 64;
    return numerator == floor(numerator) && numerator < 0x1p30
               ? divided(call, times(call, length, (int64_t)numerator), 64)
               : UNKNOWN;
}

/* One scale for all axes, such that none is larger than its size, or none smaller. */
static void keep_aspect(tslt_length *shape, const int *axes, tslt_numbers sizes, bool takes_least) {
    bool is_known = true;
    float scale = takes_least ? INFINITY : 0;
    for (int i = 0; i < sizes.count; i++) {
        is_known &= item(sizes, i) > 0 && shape[axes[i]] > 0;
        float own = is_known ? (float)item(sizes, i) / (float)shape[axes[i]] : 1;
        scale = (own < scale) == takes_least ? own : scale;
    }
    for (int i = 0; i < sizes.count; i++) {
        float length = roundf(scale * (float)shape[axes[i]]);
        shape[axes[i]] = is_known && length < 0x1p53F ? (int64_t)length : UNKNOWN;
    }
}

static void check_resize_modes(tslt_call *call) {
    tslt_call_choice(call, "mode",
                     call->op->since == 1 ? "nearest bilinear linear" : "nearest linear cubic");
    tslt_call_choice(call, "nearest_mode", "round_prefer_floor round_prefer_ceil floor ceil");
    tslt_call_choice(call, "coordinate_transformation_mode",
                     "half_pixel half_pixel_symmetric pytorch_half_pixel align_corners asymmetric "
                     "tf_half_pixel_for_nn tf_crop_and_resize");
}

static void infer_resize(tslt_call *call) {
    int rank = rank_of(call, 0), axes[TSLT_MAX_RANK] = {0};
    tslt_numbers scales = tslt_call_numbers(call, "scales", call->op->since >= 11 ? 2 : 1),
                 sizes = tslt_call_numbers(call, NULL, 3),
                 listed = tslt_call_numbers(call, "axes", TSLT_NO_INPUT);
    check_resize_modes(call);
    int policy =
        tslt_call_choice(call, "keep_aspect_ratio_policy", "stretch not_larger not_smaller");
    if (call->op->since > 1 && (scales.count > 0 ? sizes.count > 0 : !scales.count && !sizes.count))
        count_fault(call, "the operator needs either scales or sizes, and has %s",
                    scales.count ? "both" : "neither");
    if (policy && scales.count > 0)
        attribute_fault(call, "keep_aspect_ratio_policy goes with sizes, and not with scales");
    uint64_t mask;
    if (rank < 0 || (listed.count && !tslt_call_axes(call, listed, rank, false, axes, &mask)))
        return;
    int count = listed.count ? (int)listed.count : rank;
    for (int i = 0; !listed.count && i < rank; i++)
        axes[i] = i;
    bool has_sizes = sizes.count > 0 || !scales.count;
    if (call->op->since == 1 || !tslt_call_expect_count(call, has_sizes ? sizes : scales,
                                                        has_sizes ? "sizes" : "scales", count)) {
        tslt_call_shape(call, 0, rank, NULL);
        return;
    }
    tslt_length *shape = copy_shape(call, 0, 0);
    /* The standard scales the region of interest, and runtimes the whole input. */
    bool crops = tslt_string_is(tslt_call_text(call, "coordinate_transformation_mode"),
                                "tf_crop_and_resize");
    if (policy && sizes.count > 0) {
        keep_aspect(shape, axes, sizes, policy == 1);
        return;
    }
    for (int i = 0; i < count; i++)
        shape[axes[i]] = has_sizes ? (policy ? UNKNOWN : item(sizes, i))
                         : crops   ? UNKNOWN
                                   : scaled(call, shape[axes[i]], item(scales, i));
}

/* ---- Sampling ---- */

static void infer_grid_sample(tslt_call *call) {
    int rank = call->op->since < 20    ? 4
               : rank_of(call, 0) >= 0 ? rank_of(call, 0)
                                       : rank_of(call, 1);
    tslt_call_choice(call, "mode",
                     call->op->since < 20 ? "bilinear nearest bicubic" : "linear nearest cubic");
    tslt_call_choice(call, "padding_mode", "zeros border reflection");
    tslt_call_rank(call, 0, 3, TSLT_MAX_RANK);
    if (rank < 3)
        return;
    tslt_call_rank(call, 0, rank, rank);
    tslt_call_rank(call, 1, rank, rank);
    tslt_call_expect(call, 1, -1, rank - 2);
    tslt_length *shape = tslt_call_shape(call, 0, rank, NULL);
    shape[0] = tslt_call_expect(call, 1, 0, length_of(call, 0, 0));
    shape[1] = length_of(call, 0, 1);
    for (int i = 2; i < rank; i++)
        shape[i] = length_of(call, 1, i - 1);
}

static void infer_affine_grid(tslt_call *call) {
    tslt_numbers size = tslt_call_numbers(call, NULL, 1);
    tslt_call_rank(call, 0, 3, 3);
    tslt_call_rank(call, 1, 1, 1);
    if (size.count >= 0 && size.count != 4 && size.count != 5)
        value_fault(call, "size must have 4 or 5 entries, and has %" PRId64, size.count);
    if (size.count < 0 || call->has_fault)
        return;
    tslt_call_expect_shape(call, 0, SHAPE(UNKNOWN, size.count - 2, size.count - 1));
    tslt_length *shape = tslt_call_shape(call, 0, size.count, NULL);
    for (int i = 0; i < size.count - 1; i++)
        shape[i] = item(size, i ? i + 1 : 0);
    shape[size.count - 1] = size.count - 2;
}

static void infer_roi_align(tslt_call *call) {
    tslt_call_rank(call, 0, 4, 4);
    tslt_call_expect_shape(call, 1, SHAPE(UNKNOWN, 4));
    tslt_call_rank(call, 2, 1, 1);
    tslt_call_shape(call, 0,
                    SHAPE(tslt_call_expect(call, 2, 0, length_of(call, 1, 0)),
                          length_of(call, 0, 1), tslt_call_positive(call, "output_height"),
                          tslt_call_positive(call, "output_width")));
}

static void infer_roi_pool(tslt_call *call) {
    tslt_numbers pooled = tslt_call_numbers(call, "pooled_shape", TSLT_NO_INPUT);
    tslt_call_rank(call, 0, 4, 4);
    tslt_call_expect_shape(call, 1, SHAPE(UNKNOWN, 5));
    tslt_call_expect_count(call, pooled, "pooled_shape", 2);
    tslt_call_shape(
        call, 0,
        SHAPE(length_of(call, 1, 0), length_of(call, 0, 1), item(pooled, 0), item(pooled, 1)));
}

static void infer_suppression(tslt_call *call) {
    tslt_call_expect_shape(call, 0, SHAPE(UNKNOWN, UNKNOWN, 4));
    tslt_call_expect_shape(call, 1, SHAPE(length_of(call, 0, 0), UNKNOWN, length_of(call, 0, 1)));
    tslt_call_shape(call, 0, SHAPE(UNKNOWN, 3));
}

static void infer_image_decoder(tslt_call *call) {
    bool is_grey = tslt_call_choice(call, "pixel_format", "RGB BGR Grayscale") == 2;
    tslt_call_rank(call, 0, 1, 1);
    tslt_call_shape(call, 0, SHAPE(UNKNOWN, UNKNOWN, is_grey ? 1 : 3));
}

const tslt_rule tslt_image_rules[] = {
    {"Resize Upsample", infer_resize},     {"GridSample", infer_grid_sample},
    {"AffineGrid", infer_affine_grid},     {"RoiAlign", infer_roi_align},
    {"MaxRoiPool", infer_roi_pool},        {"NonMaxSuppression", infer_suppression},
    {"ImageDecoder", infer_image_decoder}, {0},
};
