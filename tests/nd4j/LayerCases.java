import org.nd4j.autodiff.samediff.*;
import org.nd4j.enums.*;
import org.nd4j.linalg.api.ops.custom.FusedBatchNorm;
import org.nd4j.linalg.api.ops.impl.image.*;
import org.nd4j.linalg.api.ops.impl.layers.convolution.*;
import org.nd4j.linalg.api.ops.impl.layers.convolution.config.*;
import org.nd4j.linalg.api.ops.impl.layers.recurrent.config.*;
import org.nd4j.linalg.api.ops.impl.layers.recurrent.config.LSTMDataFormat;
import org.nd4j.linalg.api.ops.impl.layers.recurrent.config.LSTMDirectionMode;
import org.nd4j.linalg.api.ops.impl.layers.recurrent.weights.*;
import org.nd4j.linalg.api.ops.impl.reduce.*;
import org.nd4j.linalg.api.ops.impl.transforms.custom.*;

/** One line for each variant of the ops that layers are made of. */
class LayerCases extends Case {
    static final PaddingMode VALID = PaddingMode.VALID, SAME = PaddingMode.SAME;

    static void define() {
        products();
        convolutions();
        pools();
        norms();
        images();
        recurrent();
    }

    static SDVariable nchw() { return x(2, 3, 7, 8); }
    static SDVariable nhwc() { return x(2, 7, 8, 3); }

    static void products() {
        op("matmul", () -> x(2, 3).mmul(w(3, 4)));
        op("matmul_transpose_a", () -> sd.mmul(x(3, 2), w(3, 4), true, false, false));
        op("matmul_transpose_b", () -> sd.mmul(x(2, 3), w(4, 3), false, true, false));
        op("matmul_transpose_result", () -> sd.mmul(x(2, 3), w(3, 4), false, false, true));
        op("matmul_batch", () -> sd.mmul(x(2, 3, 4), x(2, 5, 4), false, true, false));
        op("matmul_vector", () -> x(2, 3).mmul(w(3)));
        op("matmul_alpha", () -> raw(new Mmul(), all(x(2, 3), w(3, 4)), 0, 0, 0, 2.5, 0.0)[0]);
        op("matmul_broadcast", () -> x(2, 3, 4).mmul(x(4, 5)));
        op("matmul_column_major_weights", () -> x(2, 3).mmul(sd.var(uniform(-1, 1, 3, 4).castTo(F32).dup('f'))));
        op("linear", () -> sd.nn.linear(x(2, 3), w(3, 4), w(4)));
        op("linear_transposed", () -> raw(new XwPlusB(), all(x(2, 3), w(4, 3), w(4)), 1)[0]);
        op("relu_layer", () -> sd.nn.reluLayer(x(2, 3), w(3, 4), w(4)));
        op("tensordot", () -> sd.tensorMmul(x(2, 3, 4), w(5, 3), at(1), 1));
        op("tensordot_two_axes", () -> new TensorMmul(sd, x(2, 3, 4), w(4, 5, 3), new int[][] {{1, 2}, {2, 0}}).outputVariable());
        op("bias_add", () -> sd.nn.biasAdd(nhwc(), w(3), false));
        op("bias_add_nchw", () -> sd.nn.biasAdd(nchw(), w(3), true));
        op("attention", () -> sd.nn.dotProductAttention(x(2, 4, 3), x(2, 4, 5), x(2, 6, 5), null, true));
        op("attention_masked", () -> sd.nn.dotProductAttention(x(2, 4, 3), x(2, 4, 5), x(2, 6, 5), mask(), false));
        op("attention_heads", () -> sd.nn.dotProductAttention(x(2, 3, 4, 3), x(2, 3, 4, 5), x(2, 3, 6, 5), mask(), true));
        ops("attention_weights", () -> new DotProductAttention(sd, x(2, 4, 3), x(2, 4, 5), x(2, 6, 5), null, true, true).outputVariables());
        op("multi_head", () -> sd.nn.multiHeadDotProductAttention(x(2, 4, 3), x(2, 4, 5), x(2, 4, 5), w(2, 3, 4), w(2, 3, 4), w(2, 3, 4), w(6, 7), null, true));
        op("multi_head_masked", () -> sd.nn.multiHeadDotProductAttention(x(2, 4, 3), x(2, 4, 5), x(2, 4, 5), w(2, 3, 4), w(2, 3, 4), w(2, 3, 4), w(6, 7), mask(), false));
    }

    static SDVariable mask() { return sd.sequenceMask(givenInts(3, 5), 5, F32); }

    static Conv2DConfig.Conv2DConfigBuilder conv(PaddingMode mode, String layout) {
        return Conv2DConfig.builder().kH(3).kW(2).sH(1).sW(1).dH(1).dW(1).paddingMode(mode).dataFormat(layout).weightsFormat(WeightsFormat.YXIO);
    }
    static Conv1DConfig.Conv1DConfigBuilder conv1(PaddingMode mode, String layout) {
        return Conv1DConfig.builder().k(3).paddingMode(mode).dataFormat(layout);
    }
    static Conv3DConfig.Conv3DConfigBuilder conv3(PaddingMode mode, String layout) {
        return Conv3DConfig.builder().kD(2).kH(3).kW(2).paddingMode(mode).dataFormat(layout);
    }
    static DeConv2DConfig.DeConv2DConfigBuilder deconv(boolean same, String layout) {
        return DeConv2DConfig.builder().kH(3).kW(2).isSameMode(same).dataFormat(layout);
    }

    static void convolutions() {
        op("conv2d", () -> sd.cnn.conv2d(nchw(), w(3, 2, 3, 4), w(4), conv(VALID, "NCHW").build()));
        op("conv2d_padded", () -> sd.cnn.conv2d(nchw(), w(3, 2, 3, 4), conv(VALID, "NCHW").pH(2).pW(1).sH(2).dW(2).build()));
        op("conv2d_same", () -> sd.cnn.conv2d(nchw(), w(3, 2, 3, 4), w(1, 4), conv(SAME, "NCHW").sH(2).sW(3).build()));
        op("conv2d_same_dilated", () -> sd.cnn.conv2d(nchw(), w(3, 2, 3, 4), conv(SAME, "NCHW").dH(2).dW(3).build()));
        op("conv2d_same_any_size", () -> sd.cnn.conv2d(open(1, 2, 3, 8, 7), w(3, 2, 3, 4), conv(SAME, "NCHW").sH(2).sW(2).build()));
        op("conv2d_same_dilated_any_size", () -> sd.cnn.conv2d(open(1, 2, 3, 8, 7), w(3, 2, 3, 4), conv(SAME, "NCHW").sH(2).dH(2).dW(3).build()));
        op("conv2d_same_wide_stride", () -> sd.cnn.conv2d(nchw(), w(3, 2, 3, 4), conv(SAME, "NCHW").sW(4).build()));
        op("conv2d_nhwc", () -> sd.cnn.conv2d(nhwc(), w(3, 2, 3, 4), w(4), conv(SAME, "NHWC").build()));
        op("conv2d_oiyx", () -> sd.cnn.conv2d(nchw(), w(4, 3, 3, 2), conv(VALID, "NCHW").weightsFormat(WeightsFormat.OIYX).build()));
        op("conv2d_oyxi", () -> sd.cnn.conv2d(nhwc(), w(4, 3, 2, 3), conv(VALID, "NHWC").weightsFormat(WeightsFormat.OYXI).build()));
        op("conv2d_fed_weights", () -> sd.cnn.conv2d(nchw(), fixed(3, 2, 3, 4), conv(VALID, "NCHW").build()));
        op("conv1d", () -> sd.cnn.conv1d(x(2, 3, 9), w(3, 3, 4), w(4), conv1(VALID, "NCW").p(1).s(2).build()));
        op("conv1d_same_nwc", () -> sd.cnn.conv1d(x(2, 8, 3), w(3, 3, 4), conv1(SAME, "NWC").s(2).build()));
        op("conv1d_causal", () -> sd.cnn.conv1d(x(2, 3, 9), w(3, 3, 4), conv1(PaddingMode.CAUSAL, "NCW").d(2).s(2).build()));
        op("conv3d", () -> sd.cnn.conv3d(x(2, 3, 4, 5, 6), w(2, 3, 2, 3, 4), w(4), conv3(VALID, "NCDHW").biasUsed(true).sW(2).dD(2).build()));
        op("conv3d_padded", () -> sd.cnn.conv3d(x(2, 3, 4, 5, 6), w(2, 3, 2, 3, 4), conv3(VALID, "NCDHW").pH(1).build()));
        op("conv3d_same_ndhwc", () -> sd.cnn.conv3d(x(2, 4, 5, 6, 3), w(2, 3, 2, 3, 4), conv3(SAME, "NDHWC").sH(2).build()));
        op("depthwise", () -> sd.cnn.depthWiseConv2d(nchw(), w(3, 2, 3, 2), w(6), conv(VALID, "NCHW").pH(1).build()));
        op("depthwise_same_nhwc", () -> sd.cnn.depthWiseConv2d(nhwc(), w(3, 2, 3, 2), conv(SAME, "NHWC").sH(2).build()));
        op("separable", () -> sd.cnn.separableConv2d(nchw(), w(3, 2, 3, 2), w(1, 1, 6, 4), w(4), conv(VALID, "NCHW").sW(2).build()));
        op("separable_same_nhwc", () -> sd.cnn.separableConv2d(nhwc(), w(3, 2, 3, 2), w(1, 1, 6, 4), conv(SAME, "NHWC").build()));
        op("deconv2d", () -> sd.cnn.deconv2d(nchw(), w(3, 2, 4, 3), w(4), deconv(false, "NCHW").sH(2).build()));
        op("deconv2d_padded", () -> sd.cnn.deconv2d(nchw(), w(3, 2, 4, 3), deconv(false, "NCHW").pH(1).dW(2).build()));
        op("deconv2d_same_nhwc", () -> sd.cnn.deconv2d(nhwc(), w(3, 2, 4, 3), w(4), deconv(true, "NHWC").sH(2).sW(1).build()));
        op("deconv2d_same_wide_stride", () -> sd.cnn.deconv2d(nchw(), w(3, 2, 4, 3), w(4), deconv(true, "NCHW").sH(2).sW(3).build()));
        op("deconv2d_tf", () -> raw(new DeConv2DTF(), all(ints(2, 8, 8, 4), w(3, 2, 4, 3), x(2, 4, 4, 3)), 3, 2, 2, 2, 0, 0, 1, 1, 1, 1)[0]);
        op("deconv2d_tf_valid", () -> raw(new DeConv2DTF(), all(ints(2, 4, 7, 8), w(3, 2, 4, 3), x(2, 3, 3, 4)), 3, 2, 2, 2, 0, 0, 1, 1, 0, 0)[0]);
        op("deconv3d", () -> sd.cnn.deconv3d(x(2, 3, 3, 4, 3), w(2, 3, 2, 4, 3), w(4), DeConv3DConfig.builder().kD(2).kH(3).kW(2).sH(2).dataFormat("NCDHW").build()));
    }

    static Pooling2DConfig.Pooling2DConfigBuilder pool(PaddingMode mode) {
        return Pooling2DConfig.builder().kH(3).kW(2).sH(2).sW(2).paddingMode(mode);
    }
    static Pooling3DConfig.Pooling3DConfigBuilder pool3(boolean same, boolean channelsFirst) {
        return Pooling3DConfig.builder().kD(2).kH(3).kW(2).sD(1).sH(2).sW(2).isSameMode(same).isNCDHW(channelsFirst);
    }

    static void pools() {
        op("max_pool", () -> sd.cnn.maxPooling2d(nchw(), pool(VALID).build()));
        op("max_pool_padded", () -> sd.cnn.maxPooling2d(nchw(), pool(VALID).pH(1).pW(1).build()));
        op("max_pool_dilated", () -> sd.cnn.maxPooling2d(nchw(), pool(VALID).dH(2).build()));
        op("max_pool_same_nhwc", () -> sd.cnn.maxPooling2d(nhwc(), pool(SAME).isNHWC(true).build()));
        op("max_pool_same_any_size", () -> sd.cnn.maxPooling2d(open(1, 2, 3, 8, 7), pool(SAME).build()));
        op("max_pool_same_wide_stride", () -> sd.cnn.maxPooling2d(nchw(), pool(SAME).sW(4).build()));
        op("avg_pool", () -> sd.cnn.avgPooling2d(nchw(), pool(VALID).build()));
        op("avg_pool_padded", () -> sd.cnn.avgPooling2d(nchw(), pool(VALID).pH(1).pW(1).build()));
        op("avg_pool_counting_pads", () -> sd.cnn.avgPooling2d(nchw(), pool(VALID).pH(1).extra(1).divisor(Pooling2D.Divisor.INCLUDE_PADDING).build()));
        op("avg_pool_dilated", () -> sd.cnn.avgPooling2d(nchw(), pool(VALID).dW(2).build()));
        op("avg_pool_same_dilated_any_size", () -> sd.cnn.avgPooling2d(open(1, 2, 3, 8, 7), pool(SAME).dH(3).build()));
        op("avg_pool_same_nhwc", () -> sd.cnn.avgPooling2d(nhwc(), pool(SAME).isNHWC(true).build()));
        op("max_pool3d", () -> sd.cnn.maxPooling3d(x(2, 3, 4, 5, 6), pool3(false, true).build()));
        op("max_pool3d_same_ndhwc", () -> sd.cnn.maxPooling3d(x(2, 4, 5, 6, 3), pool3(true, false).build()));
        op("avg_pool3d", () -> sd.cnn.avgPooling3d(x(2, 3, 4, 5, 6), pool3(false, true).pH(1).build()));
        op("avg_pool3d_same_ndhwc", () -> sd.cnn.avgPooling3d(x(2, 4, 5, 6, 3), pool3(true, false).build()));
    }

    static void norms() {
        op("batch_norm", () -> sd.nn.batchNorm(nchw(), w(3), positive(3), w(3), w(3), 1e-3, 1));
        op("batch_norm_nhwc", () -> sd.nn.batchNorm(nhwc(), w(3), positive(3), w(3), w(3), 1e-3, 3));
        op("batch_norm_dense", () -> sd.nn.batchNorm(x(4, 3), w(3), positive(3), w(3), w(3), 1e-5, 1));
        op("batch_norm_two_axes", () -> sd.nn.batchNorm(x(2, 3, 4), w(1, 3, 4), positive(1, 3, 4), w(1, 3, 4), w(1, 3, 4), 1e-3, 1, 2));
        op("fused_batch_norm", () -> raw(new FusedBatchNorm(), all(nhwc(), w(3), w(3), w(3), positive(3)), 0, 0, 1e-3)[0]);
        op("fused_batch_norm_nchw", () -> raw(new FusedBatchNorm(), all(nchw(), w(3), w(3), w(3), positive(3)), 1, 0, 1e-9)[0]);
        ops("fused_batch_norm_training", () -> raw(new FusedBatchNorm(), all(nhwc(), w(3), w(3), w(3), positive(3)), 0, 1, 1e-3));
        op("layer_norm", () -> sd.nn.layerNorm(x(2, 3, 4), w(4), w(4), false, 2));
        op("layer_norm_channels_first", () -> sd.nn.layerNorm(nchw(), w(3), true, 1, 2, 3));
        op("standardize", () -> sd.math.standardize(x(2, 3, 4), 0, 2));
        op("standardize_tiny", () -> sd.math.standardize(x(2, 5).mul(1e-11), 1));
        op("standardize_constant", () -> sd.math.standardize(given(2, 2, 2, 2), 0));
        op("lrn", () -> sd.cnn.localResponseNormalization(x(2, 3, 4, 7), LocalResponseNormalizationConfig.builder().alpha(0.3).beta(0.75).bias(2).depth(2).build()));
    }

    static void images() {
        op("upsampling", () -> sd.cnn.upsampling2d(nchw(), 2, 3, true));
        op("upsampling_nhwc", () -> sd.cnn.upsampling2d(nhwc(), 3, 2, false));
        op("upsampling3d", () -> sd.cnn.upsampling3d(x(2, 3, 2, 3, 2), true, 2, 1, 3));
        op("resize_bilinear", () -> sd.image.resizeBiLinear(nhwc(), 10, 5, false, false));
        op("resize_bilinear_corners", () -> sd.image.resizeBiLinear(nhwc(), 10, 5, true, false));
        op("resize_bilinear_half_pixel", () -> sd.image.resizeBiLinear(nhwc(), 10, 5, false, true));
        op("resize_nearest", () -> raw(new ResizeNearestNeighbor(), all(nhwc(), ints(10, 5)))[0]);
        op("resize_nearest_corners", () -> raw(new ResizeNearestNeighbor(), all(nhwc(), ints(13, 5)), true, false)[0]);
        op("resize_nearest_half_pixel", () -> raw(new ResizeNearestNeighbor(), all(nhwc(), ints(10, 4)), false, true)[0]);
        op("space_to_depth", () -> sd.cnn.spaceToDepth(x(2, 3, 4, 6), 2, DataFormat.NCHW));
        op("space_to_depth_nhwc", () -> sd.cnn.spaceToDepth(x(2, 4, 6, 3), 2, DataFormat.NHWC));
        op("depth_to_space", () -> sd.cnn.depthToSpace(x(2, 8, 3, 2), 2, DataFormat.NCHW));
        op("depth_to_space_nhwc", () -> sd.cnn.depthToSpace(x(2, 3, 2, 8), 2, DataFormat.NHWC));
    }

    static LSTMLayerConfig.LSTMLayerConfigBuilder lstm(LSTMDataFormat layout, LSTMDirectionMode direction) {
        return LSTMLayerConfig.builder().lstmdataformat(layout).directionMode(direction).retFullSequence(true).retLastH(true).retLastC(true);
    }
    static LSTMLayerWeights.LSTMLayerWeightsBuilder oneWay() {
        return LSTMLayerWeights.builder().weights(w(3, 16)).rWeights(w(4, 16)).bias(w(16));
    }
    static LSTMLayerWeights.LSTMLayerWeightsBuilder twoWays() {
        return LSTMLayerWeights.builder().weights(w(2, 3, 16)).rWeights(w(2, 4, 16)).bias(w(2, 16));
    }
    static LSTMWeights block() {
        return LSTMWeights.builder().weights(w(7, 16)).bias(w(16)).inputPeepholeWeights(w(4)).forgetPeepholeWeights(w(4)).outputPeepholeWeights(w(4)).build();
    }

    static void recurrent() {
        final LSTMDataFormat TNS = LSTMDataFormat.TNS, NTS = LSTMDataFormat.NTS, NST = LSTMDataFormat.NST;
        final LSTMDirectionMode FORWARD = LSTMDirectionMode.FWD, BACK = LSTMDirectionMode.BWD;
        ops("lstm", () -> sd.rnn.lstmLayer(x(5, 2, 3), oneWay().build(), lstm(TNS, FORWARD).build()));
        ops("lstm_nts", () -> sd.rnn.lstmLayer(x(2, 5, 3), oneWay().bias(null).build(), lstm(NTS, FORWARD).retLastH(false).build()));
        ops("lstm_nst", () -> sd.rnn.lstmLayer(x(2, 3, 5), oneWay().build(), lstm(NST, FORWARD).build()));
        ops("lstm_last_only", () -> sd.rnn.lstmLayer(x(2, 5, 3), oneWay().build(), lstm(NTS, FORWARD).retFullSequence(false).retLastC(false).build()));
        ops("lstm_backward", () -> sd.rnn.lstmLayer(x(2, 5, 3), oneWay().build(), lstm(NTS, BACK).build()));
        ops("lstm_state_peepholes", () -> sd.rnn.lstmLayer(x(2, 5, 3), x(2, 4), x(2, 4), null, oneWay().peepholeWeights(w(12)).build(), lstm(NTS, FORWARD).build()));
        ops("lstm_lengths", () -> sd.rnn.lstmLayer(x(3, 5, 3), x(3, 4), x(3, 4), givenInts(3, 5, 0), oneWay().build(), lstm(NTS, FORWARD).build()));
        ops("lstm_lengths_backward", () -> sd.rnn.lstmLayer(x(2, 5, 3), null, null, givenInts(3, 5), oneWay().build(), lstm(NTS, BACK).build()));
        ops("lstm_activations", () -> sd.rnn.lstmLayer(x(2, 5, 3), oneWay().build(), lstm(NTS, FORWARD).gateAct(LSTMActivations.HARD_SIGMOID).cellAct(LSTMActivations.RELU).outAct(LSTMActivations.SOFTSIGN).build()));
        ops("lstm_sum", () -> sd.rnn.lstmLayer(x(2, 5, 3), twoWays().build(), lstm(NTS, LSTMDirectionMode.BIDIR_SUM).build()));
        ops("lstm_concat", () -> sd.rnn.lstmLayer(x(2, 3, 5), x(2, 2, 4), x(2, 2, 4), null, twoWays().peepholeWeights(w(2, 12)).build(), lstm(NST, LSTMDirectionMode.BIDIR_CONCAT).build()));
        ops("lstm_concat_lengths", () -> sd.rnn.lstmLayer(x(5, 2, 3), null, null, givenInts(3, 5), twoWays().build(), lstm(TNS, LSTMDirectionMode.BIDIR_CONCAT).build()));
        ops("lstm_extra_axis", () -> sd.rnn.lstmLayer(x(5, 2, 3), twoWays().build(), lstm(LSTMDataFormat.T2NS, LSTMDirectionMode.BIDIR_EXTRA_DIM).build()));
        ops("lstm_shared_weights", () -> with(w(3, 16), w -> sd.rnn.lstmLayer(x(2, 5, 3).add(w.sum()), oneWay().weights(w).build(), lstm(NTS, FORWARD).build())));
        op("gru", () -> sd.rnn.gru(x(5, 2, 3), x(2, 4), w(3, 12), w(4, 12), w(12)));
        ops("gru_cell", () -> sd.rnn.gruCell(x(2, 3), x(2, 4), GRUWeights.builder().ruWeight(w(7, 8)).cWeight(w(7, 4)).ruBias(w(8)).cBias(w(4)).build()));
        ops("lstm_cell", () -> sd.rnn.lstmCell(x(2, 3), x(2, 4), x(2, 4), block(), LSTMConfiguration.builder().forgetBias(1).build()));
        ops("lstm_cell_peepholes", () -> sd.rnn.lstmCell(x(2, 3), x(2, 4), x(2, 4), block(), LSTMConfiguration.builder().peepHole(true).clippingCellValue(0.4).build()));
    }
}
