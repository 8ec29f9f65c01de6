/* Ops that change an image's resolution. */
#include "translate/samediff/rules/rules.h"

/* The text is the number of spatial axes. A factor for each comes first, then the layout. */
static tslt_val *upsample(tslt_ir *ir) {
    size_t axes = (size_t)(tslt_step_text(ir, TSLT_FLOAT32)[0] - '0');
    size_t first = tslt_arg_int_or(ir, axes, 0) ? 2 : 1;
    tslt_ints factors = tslt_arg_ints(ir, 0, axes);
    tslt_val *x = tslt_arg_ranked(ir, 0, (unsigned)axes + 2);
    return tslt_layer_upsample(ir, x, first, factors);
}

typedef struct resizing {
    tslt_val *image; /* NHWC or HWC */
    tslt_val *size;
    size_t height_axis;
    bool corners, centres;
} resizing;

static resizing read_resizing(tslt_ir *ir, bool corners, bool centres) {
    resizing r = {.corners = corners, .centres = centres};
    TSLT_REQUIRE(ir, !r.corners || !r.centres, "it aligns both corners and centres");
    tslt_arg_expect_rank(ir, 0, 4);
    r.image = tslt_arg_data(ir, 0);
    r.size = tslt_arg_list(ir, 1, 0);
    TSLT_REQUIRE(ir, (r.image->rank == 3 || r.image->rank == 4) && r.size->shape[0] == 2,
                 "it needs an image, a height and a width");
    r.height_axis = r.image->rank - 3;
    return r;
}

static tslt_val *interpolate(tslt_ir *ir, resizing r) {
    size_t height = r.height_axis;
    tslt_val *x = tslt_ir_move_axis(ir, r.image, height + 2, height);
    tslt_val *kept = tslt_ir_sizes(ir, x, tslt_ints_run(0, height + 1));
    tslt_val *size = tslt_ir_concat(ir, TSLT_VALS(kept, r.size), 0);
    tslt_ir_node *node = tslt_ir_add_node(ir, "Resize", TSLT_VALS(x, NULL, NULL, size), 1);
    const char *unaligned = r.centres ? "half_pixel" : "asymmetric";
    tslt_ir_set_text(ir, node, "mode", "linear");
    tslt_ir_set_text(ir, node, "coordinate_transformation_mode",
                     r.corners ? "align_corners" : unaligned);
    return tslt_ir_move_axis(ir, tslt_ir_finish(ir, node), height, height + 2);
}

/* ONNX's Resize divides by a scale where ND4J multiplies by its inverse, and at some sizes they
 * round to different pixels. In the formulas, a is each new place, b the old size and c the new. */
static tslt_val *pick_nearest(tslt_ir *ir, resizing r) {
    const char *source = r.centres ? "Mul(Add(a, 0.5), Div(Number(b), Number(c)))"
                                   : "Mul(a, Div(Number(b), Number(c)))";
    if (r.corners)
        source = "Add(Mul(a, Div(Sub(Number(b), 1), Max(Sub(Number(c), 1), 1))), 0.5)";
    tslt_val *x = r.image;
    for (int64_t i = 0; i < 2; i++) {
        int64_t axis = (int64_t)r.height_axis + i;
        tslt_val *had = tslt_ir_sizes(ir, x, TSLT_INTS(axis));
        tslt_val *size = tslt_ir_cut(ir, r.size, 0, i, i + 1);
        tslt_val *places = tslt_ir_cast(ir, tslt_ir_iota(ir, size), TSLT_FLOAT32);
        places = TSLT_FORMULA(ir, source, places, had, size);
        x = tslt_ir_gather(ir, x, TSLT_FORMULA(ir, "Min(Number(b), Sub(a, 1))", had, places), axis);
    }
    return x;
}

static tslt_val *resize_bilinear(tslt_ir *ir) {
    return interpolate(ir,
                       read_resizing(ir, tslt_arg_flag(ir, 0, false), tslt_arg_flag(ir, 1, false)));
}

static tslt_val *resize_nearest(tslt_ir *ir) {
    return pick_nearest(
        ir, read_resizing(ir, tslt_arg_flag(ir, 0, false), tslt_arg_flag(ir, 1, false)));
}

enum {
    BILINEAR,
    NEAREST,
    BICUBIC,
    AREA,
    GAUSSIAN,
    LANCZOS3,
    LANCZOS5,
    MITCHELL
};

#define LANCZOS(radius)                                                                            \
    "c = Mul(a, 3.14159265359); d = Div(Mul(Mul(Sin(c), Sin(Div(c, " radius "))), " radius         \
    "), Mul(c, c)); "                                                                              \
    "Where(Greater(a, " radius "), 0, Where(LessOrEqual(a, 0.001), 1, d))"

/* The weight of an old pixel at the distance `a` from a new one, which covers `b` old ones. */
static const char *const filters[] = {
    [BILINEAR] = "Max(Sub(1, a), 0)",
    [BICUBIC] = "c = Add(Mul(Sub(Mul(Add(Mul(a, -0.5), 2.5), a), 4), a), 2); "
                "d = Add(Mul(Mul(Sub(Mul(a, 1.5), 2.5), a), a), 1); "
                "Where(Less(a, 1), d, Where(Less(a, 2), c, 0))",
    [AREA] = "Max(Min(Sub(Mul(Add(b, 1), 0.5), a), Min(b, 1)), 0)",
    [GAUSSIAN] = "Where(Less(a, 1.5), Exp(Mul(Mul(a, a), -2)), 0)",
    [LANCZOS3] = LANCZOS("3"),
    [LANCZOS5] = LANCZOS("5"),
    [MITCHELL] = "c = Add(Mul(Sub(Mul(Add(Mul(a, -7), 36), a), 60), a), 32); "
                 "d = Add(Mul(Mul(Sub(Mul(a, 21), 36), a), a), 16); "
                 "Where(Less(a, 1), d, Where(Less(a, 2), c, 0))",
};

/* Multiplies one axis by a matrix of weights, each column of which sums to 1. */
static tslt_val *filter_axis(tslt_ir *ir, tslt_val *x, size_t axis, tslt_val *size, int64_t method,
                             bool smooths) {
    tslt_val *had = tslt_ir_sizes(ir, x, TSLT_INTS((int64_t)axis));
    tslt_val *old = tslt_ir_along(ir, tslt_ir_cast(ir, tslt_ir_iota(ir, had), x->dtype), 0, 2);
    tslt_val *places = tslt_ir_cast(ir, tslt_ir_iota(ir, size), x->dtype);
    tslt_val *ratio = TSLT_FORMULA(ir, "Div(Number(b), Number(c))", places, had, size);
    places = TSLT_FORMULA(ir, "Sub(Mul(Add(a, 0.5), b), 0.5)", places, ratio);
    /* ND4J looks these weights up in a table of 1024 steps. */
    if (method == BICUBIC && !smooths)
        places = TSLT_FORMULA(ir, "Div(Round(Mul(a, 1024)), 1024)", places);
    tslt_val *distance = TSLT_FORMULA(
        ir, smooths && method != AREA ? "Div(Abs(Sub(a, b)), Max(c, 1))" : "Abs(Sub(a, b))", old,
        places, ratio);
    tslt_val *weights = TSLT_FORMULA(ir, filters[method], distance, ratio);
    weights =
        tslt_ir_reduce_formula(ir, "Div(a, ReduceSum(a))", TSLT_VALS(weights), &TSLT_INTS(0), true);
    x = tslt_ir_matmul(ir, tslt_ir_move_axis(ir, x, axis, x->rank - 1), weights);
    return tslt_ir_move_axis(ir, x, x->rank - 1, axis);
}

static tslt_val *resize(tslt_ir *ir) {
    TSLT_REQUIRE(
        ir, tslt_arg_int_count(ir) <= 1 && !tslt_arg_real_count(ir) && tslt_arg_flag(ir, 2, true),
        "only the settings of Java's imageResize are translated");
    TSLT_REQUIRE(ir, !tslt_arg_flag(ir, 0, false),
                 "with preserveAspectRatio, ND4J fills a result of one width with rows of another");
    int64_t method = tslt_arg_choice(ir, 0, MITCHELL, "method");
    bool smooths = tslt_arg_flag(ir, 1, false);
    resizing r = read_resizing(ir, false, true);
    if (method == NEAREST)
        return pick_nearest(ir, r);
    r.image = tslt_ir_cast(ir, r.image, TSLT_FLOAT32);
    if (method == BILINEAR && !smooths)
        return interpolate(ir, r);
    for (int64_t i = 0; i < 2; i++)
        r.image = filter_axis(ir, r.image, r.height_axis + (size_t)i,
                              tslt_ir_cut(ir, r.size, 0, i, i + 1), method, smooths);
    return r.image;
}

/* The batch takes the place of ONNX's channels. The amounts are top, bottom, left and right. */
static tslt_val *move_blocks_of_batch(tslt_ir *ir) {
    int64_t block = tslt_arg_int(ir, 0);
    tslt_val *x = tslt_ir_transpose(ir, tslt_arg_ranked(ir, 0, 4), TSLT_INTS(3, 0, 1, 2));
    const char *type = tslt_step_text(ir, x->dtype);
    bool to_batch = strcmp(type, "SpaceToDepth") == 0;
    tslt_ints amounts = tslt_arg_fixed_list(ir, 1, SIZE_MAX);
    TSLT_REQUIRE(ir, amounts.count == 4, "it needs two pads or crops for each axis");
    amounts = tslt_sliding_sizes(ir, amounts, 0);
    if (!to_batch)
        x = tslt_layer_move_blocks(ir, type, x, block);
    tslt_ints pads = {.count = 8};
    for (size_t i = 0; i < 4; i++)
        pads.at[i % 2 * 4 + 2 + i / 2] = to_batch ? amounts.at[i] : -amounts.at[i];
    x = tslt_ir_pad(ir, x, tslt_ir_ints(ir, pads), tslt_ir_number(ir, x->dtype, 0));
    if (to_batch)
        x = tslt_layer_move_blocks(ir, type, x, block);
    return tslt_ir_transpose(ir, x, TSLT_INTS(1, 2, 3, 0));
}

static tslt_val *move_blocks(tslt_ir *ir) {
    int64_t block = tslt_arg_int(ir, 0);
    size_t channels = tslt_arg_int(ir, 1) ? 3 : 1;
    tslt_val *x = tslt_ir_move_axis(ir, tslt_arg_ranked(ir, 0, 4), channels, 1);
    x = tslt_layer_move_blocks(ir, tslt_step_text(ir, x->dtype), x, block);
    return tslt_ir_move_axis(ir, x, 1, channels);
}

const tslt_sd_rule tslt_sd_image_rules[] = {
    {"upsampling2d", TSLT_NUMBERS, upsample, "2"},
    {"upsampling3d", TSLT_NUMBERS, upsample, "3"},
    {"resize_bilinear", TSLT_FLOATS, resize_bilinear},
    {"resize_nearest_neighbor", TSLT_NUMBERS, resize_nearest},
    {"image_resize", TSLT_NUMBERS, resize},
    {"space_to_batch", TSLT_ANY, move_blocks_of_batch, "SpaceToDepth"},
    {"batch_to_space", TSLT_ANY, move_blocks_of_batch, "DepthToSpace"},
    {"space_to_depth", TSLT_ANY, move_blocks, "SpaceToDepth"},
    {"depth_to_space", TSLT_ANY, move_blocks, "DepthToSpace"},
    {0},
};
