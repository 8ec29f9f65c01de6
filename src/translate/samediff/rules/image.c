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

static resizing read_resizing(tslt_ir *ir) {
    resizing r = {.corners = tslt_arg_flag(ir, 0, false), .centres = tslt_arg_flag(ir, 1, false)};
    TSLT_REQUIRE(ir, !r.corners || !r.centres, "it aligns both corners and centres");
    tslt_arg_expect_rank(ir, 0, 4);
    r.image = tslt_arg_data(ir, 0);
    r.size = tslt_arg_list(ir, 1, 0);
    TSLT_REQUIRE(ir, (r.image->rank == 3 || r.image->rank == 4) && r.size->shape[0] == 2,
                 "it needs an image, a height and a width");
    r.height_axis = r.image->rank - 3;
    return r;
}

static tslt_val *resize_bilinear(tslt_ir *ir) {
    resizing r = read_resizing(ir);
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
static tslt_val *resize_nearest(tslt_ir *ir) {
    resizing r = read_resizing(ir);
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

static tslt_val *move_blocks(tslt_ir *ir) {
    int64_t block = tslt_arg_int(ir, 0);
    size_t channels = tslt_arg_int(ir, 1) ? 3 : 1;
    tslt_val *x = tslt_ir_move_axis(ir, tslt_arg_ranked(ir, 0, 4), channels, 1);
    x = tslt_layer_move_blocks(ir, tslt_step_text(ir, x->dtype), x, block);
    return tslt_ir_move_axis(ir, x, 1, channels);
}

const tslt_rule tslt_sd_image_rules[] = {
    {"upsampling2d", TSLT_NUMBERS, upsample, "2"},
    {"upsampling3d", TSLT_NUMBERS, upsample, "3"},
    {"resize_bilinear", TSLT_FLOATS, resize_bilinear},
    {"resize_nearest_neighbor", TSLT_NUMBERS, resize_nearest},
    {"space_to_depth", TSLT_ANY, move_blocks, "SpaceToDepth"},
    {"depth_to_space", TSLT_ANY, move_blocks, "DepthToSpace"},
    {0},
};
