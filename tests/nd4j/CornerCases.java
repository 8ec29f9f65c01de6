import org.nd4j.autodiff.samediff.*;
import org.nd4j.enums.*;
import org.nd4j.linalg.api.buffer.DataType;
import org.nd4j.linalg.api.ops.impl.controlflow.*;
import org.nd4j.linalg.api.ops.impl.image.*;
import org.nd4j.linalg.api.ops.impl.layers.convolution.config.*;
import org.nd4j.linalg.api.ops.impl.layers.recurrent.config.*;
import org.nd4j.linalg.api.ops.impl.layers.recurrent.config.LSTMDataFormat;
import org.nd4j.linalg.api.ops.impl.layers.recurrent.config.LSTMDirectionMode;
import org.nd4j.linalg.api.ops.impl.reduce.*;
import org.nd4j.linalg.api.ops.impl.shape.*;
import org.nd4j.linalg.api.ops.impl.transforms.custom.*;
import org.nd4j.linalg.api.ops.impl.transforms.pairwise.arithmetic.*;
import org.nd4j.linalg.dataset.DataSet;
import org.nd4j.linalg.factory.Nd4j;
import org.nd4j.linalg.learning.config.Adam;

/** The corners of the ops: extreme values, mixed types, odd ranks and negative axes. */
class CornerCases extends ModelCases {
    static void define() {
        values();
        types();
        axes();
        layouts();
        layers();
        graphs();
    }

    static SDVariable extremes() { return given(-200, -90, -20, -1e-20f, 0, 1e-20f, 20, 90, 200); }
    static SDVariable odd() { return OpCases.odd(); }
    static SDVariable typed(DataType type, int low, int high, long... shape) { return batch(uniform(low, high, shape).castTo(type)); }
    static SDVariable columnMajor(long... shape) { return batch(uniform(-2, 2, shape).castTo(F32).dup('f')); }

    static SDVariable trained(SDVariable out) {
        sd.loss.logLoss("loss", labels(), out).markAsLoss();
        sd.setTrainingConfig(TrainingConfig.builder().updater(new Adam(0.1)).l2(0.01).dataSetFeatureMapping("x0").dataSetLabelMapping("labels").build());
        sd.fit(new DataSet(uniform(-1, 1, 8, 3).castTo(F32), uniform(0, 1, 8, 4).castTo(F32)));
        return out;
    }

    static void values() {
        op("softplus_extreme", () -> sd.nn.softplus(extremes()));
        op("log_sigmoid_extreme", () -> sd.nn.logSigmoid(extremes()));
        op("sigmoid_extreme", () -> sd.nn.sigmoid(extremes()));
        op("tanh_extreme", () -> sd.nn.tanh(extremes()));
        op("gelu_extreme", () -> sd.nn.gelu(extremes()));
        op("precise_gelu_extreme", () -> sd.nn.preciseGelu(extremes()));
        op("selu_extreme", () -> sd.nn.selu(extremes()));
        op("elu_extreme", () -> sd.nn.elu(extremes()));
        op("swish_extreme", () -> sd.nn.swish(extremes()));
        op("softmax_extreme", () -> sd.nn.softmax(extremes()));
        op("log_softmax_extreme", () -> sd.nn.logSoftmax(extremes().reshape(1, -1)));
        op("log_softmax_vector", () -> sd.nn.logSoftmax(x(5)));
        op("log_softmax_first", () -> sd.nn.logSoftmax(x(3, 4), 0));
        op("softmax_first", () -> sd.nn.softmax(x(3, 4), 0));
        op("softmax_column", () -> sd.nn.softmax(x(4, 1)));
        op("softmax_row_across", () -> sd.nn.softmax(x(1, 4), 0));
        op("log_softmax_column", () -> sd.nn.logSoftmax(x(4, 1)));
        op("softmax_negative_axis", () -> sd.nn.softmax(x(2, 3, 4), -2));
        op("log_sum_exp_extreme", () -> sd.math.logSumExp(extremes(), 0));
        op("log_sum_exp_rows", () -> sd.math.logSumExp(wide(4, 3).mul(30), 1));
        op("log_sum_exp_all", () -> sd.math.logSumExp(x(4, 3)));
        op("relu_nan", () -> sd.nn.relu(odd(), 0));
        op("relu6_nan", () -> sd.nn.relu6(odd(), 0));
        op("sign_nan", () -> sd.math.sign(odd()));
        op("round_nan", () -> sd.math.round(odd()));
        op("clip_nan", () -> sd.math.clipByValue(odd(), -1, 0.5));
        op("maximum_nan", () -> sd.math.max(odd(), given(0, 0, 0, 0, Float.NaN)));
        op("max_nan", () -> odd().max());
        op("argmax_nan", () -> odd().argmax());
        op("equal_nan", () -> with(odd(), x -> x.eq(x)));
        op("greater_equal_near", () -> given(1, 1, 1e-7f).gte(given(1.000001f, 1.1f, 2e-7f)));
        op("less_equal_near", () -> given(1.000001f, 1.1f, 2e-7f).lte(given(1, 1, 1e-7f)));
        op("equal_scalar_near", () -> given(1e-7f, 0, 1).eq(0));
        op("divide_by_zero", () -> given(1, -1, 0).div(given(0, 0, 0)));
        op("pow_negative", () -> sd.math.pow(given(-2, -2, 0, 0), given(2, 0.5f, 0, -1)));
        op("floor_mod_exact", () -> sd.math.floorMod(given(-4, 4, 0, 0, -1e-9f, 6), given(2, -2, 3, -3, 1, 3)));
        op("cosine_of_zero", () -> sd.math.cosineSimilarity(given(0, 0), given(1, 2), 0));
        op("clip_norm_zero", () -> sd.math.clipByNorm(given(0, 0), 2));
        op("range_down_to_zero", () -> sd.range(5, 0, -2, I32));
        op("range_down_fed", () -> sd.range(batch(Nd4j.scalar(7)), batch(Nd4j.scalar(1)), sd.constant(-4), I32));
        op("range_long", () -> sd.range(0, 300, 0.1, F32));
        op("range_fractions_as_int", () -> sd.range(0.5, 6, 1.5, I32));
        op("range_fed", () -> sd.range(number(0.1f), number(1), number(0.3f), F32));
        op("linspace_one", () -> sd.linspace(F32, 1, 4, 1));
        op("linspace_int", () -> sd.linspace(I32, 0, 10, 4));
        op("top_k_ties", () -> sd.nn.topK(whole(0, 2, 4, 6).castTo(F32), 1, true)[1]);
        ops("top_k_input_ties", () -> raw(new TopK(), all(whole(0, 3, 4, 8).castTo(F32), sd.constant(4)), 4, true));
        op("one_hot_reals", () -> sd.oneHot(given(0, 1.7f, 2), 3));
    }

    static void types() {
        op("float_power_int", () -> sd.math.pow(x(2, 3), whole(0, 4, 2, 3)));
        op("gelu_double", () -> sd.nn.gelu(x64(4, 3)));
        op("rational_tanh_double", () -> sd.math.rationalTanh(x64(4, 3)));
        op("merge_avg_double", () -> sd.math.mergeAvg(x64(4), x64(4), x64(4)));
        op("float_plus_double", () -> given(1e8f).add(batch(Nd4j.createFromArray(1 - 1e8))));
        op("long_plus_int", () -> typed(I64, -9, 9, 2, 3).add(whole(-9, 9, 2, 3)));
        op("long_scalar", () -> typed(I64, -9, 9, 2, 3).add(16777217));
        op("bytes_wrap", () -> typed(DataType.UINT8, 100, 255, 2, 3).add(typed(DataType.UINT8, 100, 255, 2, 3)));
        op("bytes_scaled", () -> typed(DataType.UINT8, 0, 255, 2, 3).castTo(F32).div(255));
        op("bytes_divided", () -> typed(DataType.UINT8, 0, 255, 2, 3).div(7));
        op("refused_bytes_summed", () -> typed(DataType.UINT8, 0, 60, 2, 3).sum(1));
        op("refused_bytes_mean", () -> typed(DataType.UINT8, 0, 255, 2, 3).mean(1));
        op("shorts_multiplied", () -> typed(DataType.INT16, -99, 99, 2, 3).mul(typed(DataType.INT16, -99, 99, 2, 3)));
        op("pow_int", () -> sd.math.pow(whole(-5, 5, 4, 3), whole(0, 5, 4, 3)));
        op("pow_scalar_int", () -> whole(1, 9, 4, 3).pow(0.5));
        op("rdiv_scalar_int", () -> whole(1, 9, 4, 3).rdiv(20));
        op("sqrt_int", () -> sd.math.sqrt(whole(0, 20, 4, 3)));
        op("refused_reciprocal_int", () -> sd.math.reciprocal(whole(1, 4, 4, 3)));
        op("relu_int", () -> sd.nn.relu(whole(-9, 9, 4, 3), 0));
        op("norm2_int", () -> whole(-9, 9, 4, 3).norm2(1));
        op("refused_variance_int", () -> sd.variance(whole(-9, 9, 4, 3), true, 1));
        op("dot_int", () -> sd.dot(whole(-9, 9, 2, 3), whole(-9, 9, 2, 3), 1));
        op("cast_negative_to_bytes", () -> whole(-300, 300, 8).castTo(DataType.UINT8));
        op("cast_fraction_to_bool", () -> given(0.3f, -0.3f, 0, Float.NaN).castTo(BOOL));
        op("cast_long_constant", () -> longs(5000000000L, -1).castTo(I32).add(givenInts(0, 0)));
        op("mod_scalar_int", () -> sd.scalarFloorMod(whole(-9, 9, 4, 3), 4));
        op("count_nonzero_fractions", () -> sd.math.countNonZero(given(0.3f, 0, -0.2f, 2), 0));
        op("any_fractions", () -> sd.any(given(0.3f, 0), 0));
        op("all_negative", () -> sd.all(given(-1, 2), 0));
        op("resize_bytes", () -> sd.image.resizeBiLinear(typed(DataType.UINT8, 0, 255, 1, 3, 4, 2), 5, 7, false, true));
        op("one_hot_long", () -> sd.oneHot(givenInts(0, 2), 3, 0, 5, 1, I64));
        op("sequence_mask_bool", () -> sd.sequenceMask(givenInts(1, 3, 0), 4, BOOL));
        op("sequence_mask_narrow", () -> sd.sequenceMask(givenInts(1, 3, 0), sd.constant(2), F32));
        op("sequence_mask_unbounded_short", () -> sd.sequenceMask(givenInts(1, 0), I32));
        op("bfloat16_cast", () -> x(2, 3).castTo(DataType.BFLOAT16).castTo(F32));
    }

    static void axes() {
        op("sum_of_scalar", () -> number(2).sum());
        op("sum_vector_kept", () -> x(4).sum(true, 0));
        op("sum_row", () -> x(1, 4).sum(1));
        op("sum_every_axis", () -> x(3, 4).sum(0, 1));
        op("max_negative", () -> x(2, 3, 4).max(-1));
        op("mean_negative_input", () -> sd.mean(x(2, 3, 4), ints(-2), true));
        op("sum_no_axes_input", () -> sd.math.sum(x(2, 3), sd.constant(Nd4j.empty(I32)), false));
        op("sum_scalar_input", () -> sd.math.sum(x(2, 3), sd.constant(1), false));
        op("mean_last_kept", () -> x(2, 3, 4).mean(true, -1));
        op("mean_last_kept_matrix", () -> x(3, 4).mean(true, -1));
        op("mean_last", () -> x(2, 3, 4).mean(-1));
        op("mean_unsorted", () -> x(2, 3, 4, 5).mean(3, 1));
        op("std_last_kept", () -> sd.standardDeviation(x(2, 3, 4), true, true, -1));
        op("count_last_kept", () -> sd.math.countNonZero(whole(0, 3, 2, 3, 4), true, -1));
        op("any_last", () -> sd.any(flags(4, 3, 2), -1));
        op("argmin_all_kept", () -> sd.argmin(x(2, 3), true));
        op("squared_norm_kept", () -> sd.squaredNorm(x(2, 3, 4), true, 0));
        op("amax_kept", () -> sd.math.reduceAMax(x(2, 3, 4), true, 1));
        op("count_nonzero_kept", () -> sd.math.countNonZero(whole(0, 3, 4, 5), true, 1));
        op("variance_negative", () -> sd.variance(x(2, 3, 4), false, -1));
        op("variance_all_kept", () -> sd.variance(x(2, 3), true, true));
        op("argmax_unsorted_kept", () -> sd.argmax(x(2, 3, 4), true, 2, 0));
        op("argmax_all_kept", () -> sd.argmax(x(2, 3), true));
        op("argmin_negative", () -> sd.argmin(x(2, 3, 4), -2));
        op("argmin_kept", () -> sd.argmin(x(2, 3, 4), true, 1));
        op("argmax_permuted", () -> x(2, 3, 4).permute(2, 0, 1).argmax());
        op("argmax_column_major", () -> columnMajor(3, 4).argmax());
        op("cosine_kept", () -> sd.math.cosineSimilarity(x(2, 3), x(2, 3), true, false, -1));
        op("cosine_against_row", () -> sd.math.cosineSimilarity(x(4, 3), x(1, 3), 1));
        op("dot_all", () -> sd.dot(x(2, 3), x(2, 3)));
        ops("moments_negative", () -> sd.math.moments(x(2, 3, 4), at(-1), false));
        op("cumsum_permuted", () -> sd.cumsum(x(2, 3, 4).permute(2, 0, 1), true, false, 1));
        op("clip_norm_negative", () -> sd.math.clipByNorm(x(4, 3), 1, -1));
        op("standardize_negative", () -> sd.math.standardize(x(2, 3, 4), -1));
        op("layer_norm_negative", () -> sd.nn.layerNorm(x(2, 3, 4), w(4), w(4), false, -1));
        op("prelu_shaped", () -> sd.nn.prelu(x(2, 3, 4), w(1, 4), 1));
        op("reverse_negative", () -> sd.reverse(x(2, 3, 4), -1));
        op("reverse_no_axes", () -> sd.reverse(x(2, 3)));
        op("reverse_sequence_time_first", () -> sd.reverseSequence(x(4, 3, 2), givenInts(3, 0, 4), 0, 1));
        op("squeeze_negative", () -> sd.squeeze(x(2, 3, 1), -1));
        op("squeeze_to_scalar", () -> sd.squeeze(fixed(1), 0));
        op("squeeze_open_axis", () -> sd.squeeze(x(1, 3), 0));
        op("squeeze_one_of_ones", () -> sd.squeeze(fixed(1, 1), 0));
        op("expand_dims_scalar", () -> sd.expandDims(number(2), 0));
        op("expand_dims_negative", () -> sd.expandDims(x(2, 3), -2));
        op("refused_permute_negative", () -> x(2, 3, 4).permute(0, -1, 1));
        op("stack_scalars", () -> sd.stack(0, number(1), number(2)));
        ops("unstack_negative", () -> sd.unstack(x(2, 3, 2), -1, 2));
        ops("unstack_vector", () -> sd.unstack(fixed(3), 0, 3));
        ops("split_negative", () -> sd.split(x(2, 6), 2, -1));
        ops("split_one", () -> sd.split(x(2, 6), 1, 1));
        op("gather_negative_axis", () -> sd.gather(x(2, 5, 3), at(2, 0), -1));
        op("gather_vector_one", () -> sd.gather(x(5), at(2), 0));
        op("gather_one_input", () -> sd.gather(x(4, 3), givenInts(2), 0));
        op("gather_nd_full", () -> sd.gatherNd(x(3, 4), givenInts(1, 2)));
        op("scatter_add_scalar", () -> sd.scatterAdd(x(4, 3), sd.constant(2), x(3)));
        op("scatter_add_vector", () -> sd.scatterAdd(x(4), ints(2, 2, 0), x(3)));
        op("tensordot_negative", () -> sd.tensorMmul(x(2, 3, 4), w(4, 5), at(-1), 0));
        op("tensordot_to_scalar", () -> sd.tensorMmul(x(4), w(4), at(0), 0));
        op("tensordot_transposed", () -> sd.tensorMmul(x(3, 3), w(3, 3), at(1), at(0), true, false, true));
        op("triu_negative", () -> sd.linalg.triu(x(2, 3, 4), -1));
        op("one_hot_scalar", () -> sd.oneHot(batch(Nd4j.scalar(2)), 4));
        op("one_hot_first", () -> sd.oneHot(whole(0, 4, 2, 3), 4, 0, 1, 0));
    }

    static void layouts() {
        op("reshape_fortran_fed", () -> raw(new Reshape(), all(columnMajor(4, 6)), -102, 2, 3, 4)[0]);
        op("reshape_fortran_transposed", () -> raw(new Reshape(), all(sd.transpose(x(4, 6))), -102, 2, 3, 4)[0]);
        op("reshape_column_major", () -> columnMajor(4, 6).reshape(2, 3, 4));
        op("reshape_column_major_product", () -> columnMajor(4, 3).mmul(w(3, 6)).reshape(3, 8));
        op("reshape_to_scalar", () -> x(1, 1).reshape(sd.constant(Nd4j.empty(I64))));
        op("flatten_2d_negative", () -> raw(new Flatten2D(), all(x(2, 3, 4)), -1)[0]);
        op("flatten_2d_column_major", () -> raw(new Flatten2D(), all(columnMajor(2, 3, 4)), 1)[0]);
        op("flatten_column_major", () -> sd.flatten(columnMajor(2, 3)));
        op("squeeze_column_major", () -> sd.squeeze(columnMajor(2, 1, 3), 1));
        op("concat_one", () -> sd.concat(0, x(2, 3)));
        op("concat_empty", () -> sd.concat(0, sd.constant(Nd4j.create(F32, 0, 3)), x(2, 3)));
        op("slice_empty", () -> sd.slice(x(4, 5), at(1, 2), 0, 2));
        op("strided_slice_fewer", () -> sd.stridedSlice(x(4, 6, 2), of(1), of(3), 1));
        op("strided_slice_one", () -> sd.stridedSlice(x(4, 6), of(1, 2), of(2, 3), 1, 1));
        op("strided_slice_all_shrunk", () -> x(4, 6).get(SDIndex.point(1), SDIndex.point(-2)));
        op("strided_slice_shrunk_masked", () -> sd.stridedSlice(x(4, 6), of(2, 1), of(3, 4), of(1, 1), 1, 1, 0, 0, 1));
        op("strided_slice_uneven", () -> sd.stridedSlice(x(7, 8), of(0, 1), of(7, 8), 3, 4));
        op("strided_slice_new_axis_last", () -> sd.stridedSlice(x(4, 5), of(0, 0, 0), of(0, 0, 0), of(1, 1, 1), 3, 3, 0, 4, 0));
        op("strided_slice_new_and_shrunk", () -> sd.stridedSlice(x(4, 5), of(0, 1, 0), of(0, 2, 0), of(1, 1, 1), 4, 4, 0, 1, 2));
        op("get_stepped", () -> x(2, 7).get(SDIndex.all(), SDIndex.interval(1, 2, 7)));
        op("get_negative_interval", () -> x(2, 7).get(SDIndex.all(), SDIndex.interval(-3, -1)));
        op("pad_int", () -> sd.nn.pad(whole(0, 9, 2, 3), pairs(1, 0, 0, 2), 7));
        op("pad_vector_reflect", () -> sd.nn.pad(x(4), pairs(2, 3), PadMode.REFLECT, 0));
        op("pad_fed", () -> sd.nn.pad(x(2, 3), placeholder(Nd4j.createFromArray(1, 0, 2, 1).reshape(2, 2), 2, 2), 0));
        op("where_indices_of_numbers", () -> sd.where(whole(0, 2, 6).castTo(BOOL)));
        op("add_column_to_row", () -> x(3, 1).add(x(1, 4)));
        op("add_vector_to_column", () -> x(3, 1).add(x(3)));
        op("add_unit_to_scalar", () -> number(1).add(x(1, 1)));
        op("subtract_from_smaller", () -> w(3).sub(x(2, 4, 3)));
        op("divide_smaller", () -> w(4, 1).div(unit(2, 4, 3)));
        op("greater_than_larger", () -> w(3).gt(x(4, 3)));
        op("floor_mod_smaller", () -> sd.math.floorMod(wide(3), x(4, 3)));
        op("pow_smaller", () -> sd.math.pow(unit(3), x(4, 3)));
        op("and_broadcast", () -> new LogicalAnd(sd, flags(4, 1), flags(4, 3)).outputVariable());
        op("matmul_vector_first", () -> x(3).mmul(w(3, 4)));
        op("matmul_vector_first_transposed", () -> sd.mmul(x(3), w(3, 3), false, true, false));
        op("matmul_vectors", () -> x(3).mmul(w(3)));
        op("matmul_all_transposed", () -> sd.mmul(x(2, 4, 3), x(2, 5, 4), true, true, true));
        op("matmul_with_itself", () -> with(w(3, 3), w -> sd.mmul(w, w, false, true, false).add(x(3))));
        op("bias_add_matrix", () -> sd.nn.biasAdd(x(3, 3), w(3), true));
        op("bias_add_rank3", () -> sd.nn.biasAdd(x(3, 3, 3), w(3), true));
    }

    static void layers() {
        op("conv2d_same_padded", () -> sd.cnn.conv2d(nchw(), w(3, 2, 3, 4), conv(SAME, "NCHW").pH(2).build()));
        op("conv2d_pointwise_strided", () -> sd.cnn.conv2d(x(2, 3, 8, 8), w(1, 1, 3, 4), conv(SAME, "NCHW").kH(1).kW(1).sH(2).sW(3).build()));
        op("refused_conv2d_causal", () -> sd.cnn.conv2d(nchw(), w(3, 2, 3, 4), conv(PaddingMode.CAUSAL, "NCHW").build()));
        op("conv1d_same_dilated", () -> sd.cnn.conv1d(x(2, 3, 9), w(3, 3, 4), conv1(SAME, "NCW").d(2).s(2).build()));
        op("conv1d_causal_nwc", () -> sd.cnn.conv1d(x(2, 8, 3), w(3, 3, 4), w(4), conv1(PaddingMode.CAUSAL, "NWC").s(3).build()));
        op("conv3d_same_wide_stride", () -> sd.cnn.conv3d(x(2, 3, 4, 5, 8), w(2, 3, 2, 3, 4), conv3(SAME, "NCDHW").sW(4).build()));
        op("depthwise_dilated", () -> sd.cnn.depthWiseConv2d(nchw(), w(3, 2, 3, 1), conv(SAME, "NCHW").dH(2).build()));
        op("separable_padded", () -> sd.cnn.separableConv2d(nchw(), w(3, 2, 3, 2), w(1, 1, 6, 4), w(4), conv(VALID, "NCHW").pH(1).dW(2).build()));
        op("deconv2d_same_dilated", () -> sd.cnn.deconv2d(nchw(), w(3, 2, 4, 3), deconv(true, "NCHW").sH(2).dH(2).dW(2).build()));
        op("deconv2d_same_odd_gap", () -> sd.cnn.deconv2d(nchw(), w(3, 2, 4, 3), deconv(true, "NCHW").sH(6).sW(4).build()));
        op("deconv3d_same_ndhwc", () -> sd.cnn.deconv3d(x(2, 3, 4, 3, 3), w(2, 3, 2, 4, 3), DeConv3DConfig.builder().kD(2).kH(3).kW(2).sH(2).isSameMode(true).dataFormat("NDHWC").build()));
        op("max_pool_padded_dilated", () -> sd.cnn.maxPooling2d(nchw(), pool(VALID).pH(2).pW(1).dH(2).dW(2).build()));
        op("max_pool_same_dilated", () -> sd.cnn.maxPooling2d(nchw(), pool(SAME).dH(2).build()));
        op("max_pool_wide_pad", () -> sd.cnn.maxPooling2d(nchw(), pool(VALID).pW(2).build()));
        op("avg_pool_same_counting_pads", () -> sd.cnn.avgPooling2d(nchw(), pool(SAME).extra(1).build()));
        op("avg_pool_same_wide_stride", () -> sd.cnn.avgPooling2d(nchw(), pool(SAME).sW(4).build()));
        op("avg_pool_padded_dilated", () -> sd.cnn.avgPooling2d(nchw(), pool(VALID).pH(1).dH(2).build()));
        op("avg_pool3d_same", () -> sd.cnn.avgPooling3d(x(2, 3, 5, 5, 7), pool3(true, true).build()));
        op("batch_norm_negative", () -> sd.nn.batchNorm(nhwc(), w(3), positive(3), w(3), w(3), 1e-3, -1));
        op("batch_norm_sequence", () -> sd.nn.batchNorm(x(2, 3, 5), w(3), positive(3), w(3), w(3), 0, 1));
        op("lrn_wide", () -> sd.cnn.localResponseNormalization(x(2, 3, 4, 3), LocalResponseNormalizationConfig.builder().alpha(0.3).beta(0.5).bias(1).depth(5).build()));
        op("resize_bilinear_to_one", () -> sd.image.resizeBiLinear(nhwc(), 1, 1, true, false));
        op("resize_bilinear_same_size", () -> sd.image.resizeBiLinear(nhwc(), 7, 16, false, true));
        op("resize_nearest_thirds", () -> raw(new ResizeNearestNeighbor(), all(x(1, 6, 14, 1), ints(74, 46)))[0]);
        op("resize_nearest_half_pixel_ties", () -> raw(new ResizeNearestNeighbor(), all(x(1, 14, 6, 1), ints(7, 9)), false, true)[0]);
        op("resize_nearest_corners_ties", () -> raw(new ResizeNearestNeighbor(), all(x(1, 4, 6, 1), ints(7, 11)), true, false)[0]);
        op("upsampling_by_seven", () -> sd.cnn.upsampling2d(x(1, 1, 30, 30), 7, 41, true));
        op("attention_all_masked", () -> sd.nn.dotProductAttention(x(2, 4, 3), x(2, 4, 5), x(2, 6, 5), sd.sequenceMask(givenInts(0, 5), 5, F32), true));
        op("attention_one_query", () -> sd.nn.dotProductAttention(x(1, 4, 1), x(1, 4, 5), x(1, 6, 5), null, true));
        op("multi_head_one_example", () -> sd.nn.multiHeadDotProductAttention(x(1, 4, 1), x(1, 5, 5), x(1, 6, 5), w(2, 3, 4), w(2, 3, 5), w(2, 3, 6), w(6, 7), null, true));
        ops("lstm_backward_state_lengths", () -> sd.rnn.lstmLayer(x(3, 3, 5), x(3, 4), x(3, 4), givenInts(2, 5, 0), oneWay().build(), lstm(LSTMDataFormat.NST, LSTMDirectionMode.BWD).build()));
        ops("lstm_sum_lengths", () -> sd.rnn.lstmLayer(x(3, 5, 3), x(2, 3, 4), x(2, 3, 4), givenInts(2, 5, 0), twoWays().build(), lstm(LSTMDataFormat.NTS, LSTMDirectionMode.BIDIR_SUM).build()));
        ops("lstm_only_cell_state", () -> sd.rnn.lstmLayer(x(2, 5, 3), x(2, 4), null, null, oneWay().build(), lstm(LSTMDataFormat.NTS, LSTMDirectionMode.FWD).build()));
        ops("lstm_last_with_lengths", () -> sd.rnn.lstmLayer(x(2, 5, 3), null, null, givenInts(2, 5), oneWay().build(), lstm(LSTMDataFormat.NTS, LSTMDirectionMode.BWD).retFullSequence(false).build()));
        ops("lstm_softplus", () -> sd.rnn.lstmLayer(x(2, 5, 3), twoWays().build(), lstm(LSTMDataFormat.NTS, LSTMDirectionMode.BIDIR_CONCAT).cellAct(LSTMActivations.SOFTPLUS).outAct(LSTMActivations.HARD_SIGMOID).build()));
        ops("lstm_one_example", () -> sd.rnn.lstmLayer(x(1, 3, 1), oneWay().build(), lstm(LSTMDataFormat.NST, LSTMDirectionMode.FWD).build()));
        op("gru_one_example", () -> sd.rnn.gru(x(5, 1, 3), x(1, 4), w(3, 12), w(4, 12), w(12)));
    }

    static void graphs() {
        op("names_with_odd_characters", () -> sd.nn.tanh("sortie \"é\" 出力/a b:1", x(2, 3).mmul("%s\\n", sd.var("poids #0", uniform(-1, 1, 3, 4).castTo(F32)))));
        op("names_like_made_ones", () -> sd.math.round("y", x(2, 3).add("y__1", 1).mul("constant__0", 2)));
        op("weight_as_read", () -> sd.cnn.conv2d(nchw(), sd.identity("filters/read", w(3, 2, 3, 4)), conv(SAME, "NCHW").build()));
        ops("weight_tied", () -> with(w(6, 3), w -> all(sd.gather(w, whole(0, 6, 4), 0).mmul(sd.transpose(w)), w)));
        op("weight_permuted", () -> x(2, 3).mmul(sd.transpose(w(3, 3))));
        op("trained_with_adam", () -> trained(sd.nn.softmax("probabilities", dense(sd.nn.tanh(dense(x(5, 3), 3, 6)), 6, 4))));
        op("trained_in_fortran_order", () -> trained(sd.nn.softmax("probabilities", x(5, 3).mmul(sd.var("w", uniform(-1, 1, 3, 4).castTo(F32).dup('f'))))));
        bothWays("if_twice_on_one_test", sign -> with(number(sign).gt(0), test -> with(x(2, 3), x -> with(sd.ifCond(s -> test, s -> x.add(1), s -> x.sub(1)), y -> sd.ifCond(s -> test, s -> y.mul(2), s -> y.mul(x))))));
        bothWays("if_shapes_differ", sign -> with(number(sign), n -> with(fixed(2, 3), x -> sd.ifCond(s -> n.gt(0), s -> s.concat(0, x, x), s -> x.neg()).shape())));
        bothWays("if_convolves", sign -> with(number(sign), n -> with(nchw(), x -> with(w(3, 2, 3, 3), w -> sd.ifCond(s -> n.gt(0), s -> s.cnn.conv2d(x, w, conv(SAME, "NCHW").build()), s -> x.neg())))));
        ops("while_indexing", () -> with(x(4, 3), rows -> sd.whileLoop(all(sd.constant(0), x(3)), (s, v) -> v[0].lt(4), (s, v) -> all(v[0].add(1), s.nn.tanh(v[1].add(s.gather(rows, v[0], 0)))))));
        ops("while_swapping", () -> sd.whileLoop(all(number(0), x(3), x(3)), (s, v) -> v[0].lt(3), (s, v) -> all(v[0].add(1), v[2], v[1].add(v[2]))));
        ops("while_on_values", () -> sd.whileLoop(all(unit(2, 3)), (s, v) -> v[0].sum().lt(50), (s, v) -> all(v[0].mul(1.5))));
    }
}
