import java.util.*;
import org.deeplearning4j.nn.conf.*;
import org.deeplearning4j.nn.conf.graph.*;
import org.deeplearning4j.nn.conf.graph.rnn.*;
import org.deeplearning4j.nn.conf.inputs.InputType;
import org.deeplearning4j.nn.conf.layers.*;
import org.deeplearning4j.nn.conf.layers.convolutional.*;
import org.deeplearning4j.nn.conf.layers.misc.*;
import org.deeplearning4j.nn.conf.layers.recurrent.*;
import org.deeplearning4j.nn.conf.preprocessor.*;
import org.nd4j.linalg.activations.*;
import org.nd4j.linalg.activations.impl.*;
import org.nd4j.linalg.api.buffer.DataType;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.dataset.MultiDataSet;
import org.nd4j.linalg.dataset.api.preprocessor.*;
import org.nd4j.linalg.lossfunctions.LossFunctions.LossFunction;

/** Each kind of layer, activation, preprocessor and vertex, with its variants, and some whole models. */
class Networks extends Network {
    static final ConvolutionMode SAME = ConvolutionMode.Same, TRUNCATE = ConvolutionMode.Truncate;

    static void define() {
        activations();
        denseLayers();
        for (CNN2DFormat format : CNN2DFormat.values())
            images(format);
        for (Convolution3D.DataFormat format : Convolution3D.DataFormat.values())
            volumes(format);
        for (RNNFormat format : RNNFormat.values())
            sequences(format);
        preprocessors();
        vertices();
        models();
    }

    static Layer dense(int in, int out) { return new DenseLayer.Builder().nIn(in).nOut(out).build(); }
    static Layer dense(int out) { return new DenseLayer.Builder().nOut(out).build(); }
    static Layer classes(int count) { return new OutputLayer.Builder(LossFunction.MCXENT).nOut(count).activation(Activation.SOFTMAX).build(); }
    static Layer activated(IActivation activation) { return new DenseLayer.Builder().nIn(4).nOut(9).activation(activation).build(); }
    static LSTM.Builder lstm(RNNFormat format) { return new LSTM.Builder().nIn(3).nOut(4).dataFormat(format); }
    static INDArray sequence(RNNFormat format) { return format == RNNFormat.NCW ? x(2, 3, 7) : x(2, 7, 3); }

    static void activations() {
        for (Activation activation : Activation.values()) {
            String name = activation.name().toLowerCase();
            net((activation == Activation.RRELU ? "refused_" : "activation_") + name, () -> plain(uniform(-9, 9, 5, 4), activated(activation.getActivationFunction()), dense(9, 4), activated(activation.getActivationFunction())));
            if (activation != Activation.RRELU && activation != Activation.CUBE) {
                net("lstm_with_" + name, () -> plain(x(2, 3, 5), lstm(RNNFormat.NCW).activation(activation).build()));
                net("rnn_with_" + name, () -> plain(x(2, 3, 5), new SimpleRnn.Builder().nIn(3).nOut(3).activation(activation).build()));
            }
        }
        Map.of("slope", new ActivationLReLU(0.3), "elu_alpha", new ActivationELU(0.4), "precise_gelu", new ActivationGELU(true), "theta", new ActivationThresholdedReLU(0.3),
               "relu_max", new ActivationReLU(0.7, null, null), "relu_threshold", new ActivationReLU(1.5, 0.4, 0.2), "relu_slope", new ActivationReLU(null, null, 0.2))
            .forEach((name, activation) -> net("activation_" + name, () -> plain(x(5, 4), activated(activation))));
    }

    static void denseLayers() {
        net("dense_square", () -> plain(x(3, 4), dense(4, 4), dense(4, 1)));
        net("dense_without_bias", () -> plain(x(3, 4), new DenseLayer.Builder().nIn(4).nOut(5).hasBias(false).build()));
        net("dense_layer_norm", () -> plain(x(3, 4), new DenseLayer.Builder().nIn(4).nOut(5).hasLayerNorm(true).build()));
        net("center_loss", () -> plain(x(3, 4), new CenterLossOutputLayer.Builder().nIn(4).nOut(3).activation(Activation.SOFTMAX).build()));
        net("auto_encoder", () -> plain(x(3, 4), new AutoEncoder.Builder().nIn(4).nOut(3).build(), dense(3, 2)));
        net("multiplication", () -> plain(x(3, 4), new ElementWiseMultiplicationLayer.Builder().nIn(4).nOut(4).build()));
        net("dropout_and_loss", () -> plain(x(3, 4), dense(4, 4), new ActivationLayer(Activation.ELU), new DropoutLayer.Builder(0.5).activation(Activation.SIGMOID).build(), new org.deeplearning4j.nn.conf.layers.util.MaskLayer(), dense(4, 3), new LossLayer.Builder().activation(Activation.SOFTMAX).build()));
        net("no_parameters", () -> plain(x(2, 3, 6, 6), new SubsamplingLayer.Builder().kernelSize(2, 2).build()));
        net("frozen", () -> plain(x(3, 4), new FrozenLayer(dense(4, 5)), new FrozenLayerWithBackprop(dense(5, 2))));
        net("prelu", () -> plain(x(3, 4), new PReLULayer.Builder().inputShape(4).build()));
        net("prelu_image", () -> plain(x(2, 3, 4, 5), new PReLULayer.Builder().inputShape(3, 4, 5).build()));
        net("prelu_shared", () -> plain(x(2, 3, 4, 5), new PReLULayer.Builder().inputShape(3, 4, 5).sharedAxes(2).build()));
        for (boolean bias : new boolean[] {false, true})
            net("embedding_" + bias, () -> plain(indices(7, 5, 1), new EmbeddingLayer.Builder().nIn(7).nOut(3).hasBias(bias).build()));
        net("batch_norm", () -> stack(InputType.feedForward(4), x(3, 4), new BatchNormalization.Builder().eps(0.1).build(), dense(2)));
        net("batch_norm_variance", () -> stack(InputType.feedForward(4), x(3, 4), dense(5), new BatchNormalization.Builder().useLogStd(false).build()));
        net("batch_norm_locked", () -> stack(InputType.feedForward(4), x(3, 4), dense(5), new BatchNormalization.Builder().lockGammaBeta(true).gamma(2).beta(0.5).build()));
        net("batch_norm_locked_gamma", () -> stack(InputType.feedForward(4), x(3, 4), dense(5), new BatchNormalization.Builder().lockGammaBeta(true).gamma(2).build()));
        net("needs_shape", () -> plain(x(2, 3, 4, 5), new GlobalPoolingLayer(PoolingType.AVG), dense(3, 2)));
        for (DataType each : List.of(DataType.DOUBLE, DataType.HALF))
            net("dense_" + each.name().toLowerCase(), () -> { type = each; return plain(x(3, 4), dense(4, 5), dense(5, 2)); });
        net("lstm_double", () -> { type = DataType.DOUBLE; return plain(x(2, 3, 5), new GravesLSTM.Builder().nIn(3).nOut(4).build()); });
        net("refused_layers", () -> plain(x(4, 2, 4, 4), new SpaceToBatchLayer.Builder(new int[] {2, 2}).build(), new SubsamplingLayer.Builder().build(), new SpaceToBatchLayer.Builder(new int[] {1, 1}).build()));
        net("unknown_layer", () -> plain(x(2, 3, 5), lstm(RNNFormat.NCW).build(), new SelfAttentionLayer.Builder().nIn(4).nOut(4).nHeads(1).projectInput(true).build()));
    }

    static void images(CNN2DFormat format) {
        var layers = new LinkedHashMap<String, Layer>();
        for (ConvolutionMode mode : List.of(TRUNCATE, SAME)) {
            int pad = mode == SAME ? 0 : 1;
            String how = "_" + mode.name().toLowerCase();
            layers.put("conv" + how, new ConvolutionLayer.Builder(3, 2).stride(2, 1).padding(pad, 0).convolutionMode(mode).nOut(4).build());
            layers.put("conv_dilated" + how, new ConvolutionLayer.Builder(3, 2).stride(2, 2).dilation(2, 3).convolutionMode(mode).hasBias(false).nOut(3).build());
            layers.put("depthwise" + how, new DepthwiseConvolution2D.Builder(3, 2).stride(1, 2).padding(pad, pad).depthMultiplier(2).convolutionMode(mode).build());
            layers.put("separable" + how, new SeparableConvolution2D.Builder(2, 3).stride(2, 1).padding(0, pad).depthMultiplier(2).convolutionMode(mode).dataFormat(format).nOut(4).build());
            layers.put("deconv" + how, new Deconvolution2D.Builder(3, 2).stride(2, 1).padding(pad, 0).convolutionMode(mode).dataFormat(format).nOut(4).build());
            for (PoolingType kind : List.of(PoolingType.MAX, PoolingType.AVG, PoolingType.PNORM))
                layers.put("pool_" + kind.name().toLowerCase() + how, new SubsamplingLayer.Builder(kind).kernelSize(3, 2).stride(2, 1).padding(pad, pad).pnorm(3).convolutionMode(mode).build());
            layers.put("pool_with_pads" + how, new SubsamplingLayer.Builder(PoolingType.AVG).kernelSize(3, 3).padding(pad, pad).avgPoolIncludePadInDivisor(true).convolutionMode(mode).build());
        }
        layers.put("conv_softmax", new ConvolutionLayer.Builder(1, 1).nOut(4).activation(Activation.SOFTMAX).build());
        layers.put("image_batch_norm", new BatchNormalization.Builder().dataFormat(format).build());
        layers.put("local_norm", new LocalResponseNormalization.Builder().n(3).alpha(0.3).dataFormat(format).build());
        layers.put("padding", new ZeroPaddingLayer.Builder(1, 2, 0, 3).dataFormat(format).build());
        layers.put("cropping", new Cropping2D.Builder(1, 2, 3, 0).dataFormat(format).build());
        layers.put("upsampling", new Upsampling2D.Builder().size(new int[] {2, 3}).dataFormat(format).build());
        layers.put("space_to_depth", new SpaceToDepthLayer.Builder().blocks(2).dataFormat(format).build());
        layers.put("image_loss", new CnnLossLayer.Builder().activation(Activation.SOFTMAX).format(format).build());
        for (PoolingType kind : PoolingType.values())
            layers.put("global_" + kind.name().toLowerCase(), new GlobalPoolingLayer.Builder(kind).pnorm(3).build());
        layers.put("global_kept", new GlobalPoolingLayer.Builder().collapseDimensions(false).build());
        layers.forEach((name, layer) -> {
            if (format == CNN2DFormat.NCHW || !name.equals("global_kept"))
                net(name + "_" + format.name().toLowerCase(), () -> stack(InputType.convolutional(10, 8, 3, format), format == CNN2DFormat.NCHW ? x(2, 3, 10, 8) : x(2, 10, 8, 3), new ZeroPaddingLayer.Builder(0, 0).dataFormat(format).build(), layer));
        });
    }

    static void volumes(Convolution3D.DataFormat format) {
        var layers = new LinkedHashMap<String, Layer>();
        boolean first = format == Convolution3D.DataFormat.NCDHW;
        for (ConvolutionMode mode : List.of(TRUNCATE, SAME)) {
            int pad = mode == SAME ? 0 : 1;
            String how = "_" + mode.name().toLowerCase();
            layers.put("conv" + how, new Convolution3D.Builder(2, 3, 2).stride(1, 2, 1).padding(0, pad, 0).convolutionMode(mode).dataFormat(format).nIn(2).nOut(3).build());
            layers.put("deconv" + how, new Deconvolution3D.Builder().kernelSize(2, 3, 2).stride(1, 2, 2).convolutionMode(mode).dataFormat(format).nIn(2).nOut(3).build());
            for (PoolingType kind : List.of(PoolingType.MAX, PoolingType.AVG))
                layers.put("pool_" + kind.name().toLowerCase() + how, new Subsampling3DLayer.Builder(kind).kernelSize(2, 3, 2).stride(1, 2, 1).padding(0, pad, 0).convolutionMode(mode).dataFormat(format).build());
        }
        layers.put("upsampling", new Upsampling3D.Builder(format, 2).build());
        layers.put("loss", new Cnn3DLossLayer.Builder(format).activation(Activation.SOFTMAX).build());
        if (first) {
            layers.put("padding", new ZeroPadding3DLayer.Builder(1, 0, 2, 1, 0, 3).build());
            layers.put("cropping", new Cropping3D(1, 0, 2, 1, 0, 3));
        }
        layers.forEach((name, layer) -> net(name + "_" + format.name().toLowerCase(), () -> plain(first ? x(2, 2, 4, 5, 6) : x(2, 4, 5, 6, 2), layer)));
        net("flatten_" + format.name().toLowerCase(), () -> stack(InputType.convolutional3D(format, 4, 5, 6, 2), first ? x(2, 2, 4, 5, 6) : x(2, 4, 5, 6, 2), dense(3)));
    }

    static void sequences(RNNFormat format) {
        var layers = new LinkedHashMap<String, Layer>();
        layers.put("lstm", lstm(format).gateActivationFunction(Activation.HARDSIGMOID).build());
        layers.put("lstm_square", lstm(format).nOut(1).build());
        layers.put("graves", new GravesLSTM.Builder().nIn(3).nOut(4).dataFormat(format).build());
        layers.put("graves_elu", new GravesLSTM.Builder().nIn(3).nOut(4).dataFormat(format).activation(Activation.ELU).build());
        layers.put("graves_both_ways", new GravesBidirectionalLSTM.Builder().nIn(3).nOut(4).dataFormat(format).build());
        layers.put("rnn", new SimpleRnn.Builder().nIn(3).nOut(4).dataFormat(format).build());
        layers.put("rnn_layer_norm", new SimpleRnn.Builder().nIn(3).nOut(4).dataFormat(format).hasLayerNorm(true).build());
        for (Bidirectional.Mode mode : Bidirectional.Mode.values())
            layers.put("both_ways_" + mode.name().toLowerCase(), new Bidirectional(mode, lstm(format).build()));
        layers.put("last_step", new LastTimeStep(lstm(format).build()));
        layers.put("last_step_of_both_ways", new LastTimeStep(new Bidirectional(lstm(format).build())));
        layers.put("both_ways_of_last_step", new Bidirectional(new LastTimeStep(lstm(format).weightInit(org.deeplearning4j.nn.weights.WeightInit.XAVIER).activation(Activation.TANH).biasInit(0).updater(new org.nd4j.linalg.learning.config.Sgd()).build())));
        layers.put("each_step", new TimeDistributed(dense(3, 5), format));
        layers.put("sequence_output", new RnnOutputLayer.Builder().nIn(3).nOut(5).activation(Activation.SOFTMAX).dataFormat(format).build());
        layers.put("sequence_loss", new RnnLossLayer.Builder().activation(Activation.SOFTMAX).dataFormat(format).build());
        for (ConvolutionMode mode : ConvolutionMode.values())
            layers.put("conv_" + mode.name().toLowerCase(), new Convolution1DLayer.Builder().kernelSize(3).stride(2).dilation(mode == ConvolutionMode.Causal ? 2 : 1).padding(mode == TRUNCATE ? 1 : 0).convolutionMode(mode).rnnDataFormat(format).nIn(3).nOut(4).build());
        if (format == RNNFormat.NCW) {
            for (PoolingType kind : List.of(PoolingType.MAX, PoolingType.AVG, PoolingType.PNORM))
                layers.put("pool_" + kind.name().toLowerCase(), new Subsampling1DLayer.Builder(3, 2).poolingType(kind).pnorm(2).convolutionMode(SAME).build());
            layers.put("padding", new ZeroPadding1DLayer(1, 2));
            layers.put("cropping", new Cropping1D(1, 2));
            layers.put("upsampling", new Upsampling1D.Builder(3).build());
        }
        String suffix = "_" + format.name().toLowerCase();
        layers.forEach((name, layer) -> net(name + suffix, () -> plain(sequence(format), layer)));
        net("global" + suffix, () -> stack(InputType.recurrent(3, format), sequence(format), lstm(format).build(), new GlobalPoolingLayer.Builder(PoolingType.AVG).poolingDimensions(format == RNNFormat.NCW ? 2 : 1).build(), classes(2)));
        net("dense_between" + suffix, () -> stack(InputType.recurrent(3, format), sequence(format), dense(3), lstm(format).build(), dense(5), new RnnOutputLayer.Builder().nOut(2).dataFormat(format).build()));
        net("embedding_sequence" + suffix, () -> plain(indices(7, 2, 5), new EmbeddingSequenceLayer.Builder().nIn(7).nOut(3).hasBias(true).outputDataFormat(format).build(), lstm(format).build()));
        net("repeat" + suffix, () -> plain(x(2, 4), dense(4, 3), new RepeatVector.Builder().repetitionFactor(5).dataFormat(format).build()));
    }

    static void preprocessors() {
        net("flat_image", () -> stack(InputType.convolutionalFlat(6, 5, 2), x(3, 60), new ConvolutionLayer.Builder(2, 2).nOut(3).build(), classes(4)));
        net("image_first", () -> stack(InputType.convolutional(4, 5, 2, CNN2DFormat.NHWC), x(3, 4, 5, 2), dense(3)));
        net("flat_volume", () -> stack(list -> list.inputPreProcessor(0, new FeedForwardToCnn3DPreProcessor(3, 4, 5, 2, true)), x(2, 120), new Convolution3D.Builder(2, 2, 2).nIn(2).nOut(3).dataFormat(Convolution3D.DataFormat.NCDHW).build()));
        net("video", () -> stack(list -> list.inputPreProcessor(0, new RnnToCnnPreProcessor(4, 3, 2)).inputPreProcessor(1, new CnnToRnnPreProcessor(3, 2, 2)), x(2, 24, 5), new ConvolutionLayer.Builder(2, 2).nIn(2).nOut(2).build(), lstm(RNNFormat.NCW).nIn(12).build()));
        net("composed", () -> stack(list -> list.inputPreProcessor(0, new ComposableInputPreProcessor(new RnnToFeedForwardPreProcessor(), new FeedForwardToCnnPreProcessor(4, 3, 2))), x(2, 24, 5), new ConvolutionLayer.Builder(2, 2).nIn(2).nOut(2).build()));
    }

    static void vertex(String name, GraphVertex vertex, int count) {
        net(name, () -> graph(g -> g.layer("p", dense(3, 6), "a").layer("q", dense(3, 6), "a").layer("r", dense(3, 6), "a").addVertex("v", vertex, Arrays.copyOf(new String[] {"p", "q", "r"}, count)).setOutputs("v"), x(4, 3)));
    }

    static void vertices() {
        for (ElementWiseVertex.Op op : ElementWiseVertex.Op.values())
            vertex("each_" + op.name().toLowerCase(), new ElementWiseVertex(op), op == ElementWiseVertex.Op.Subtract ? 2 : 3);
        vertex("merge", new MergeVertex(), 3);
        vertex("stack", new StackVertex(), 2);
        vertex("unstack", new UnstackVertex(1, 2), 1);
        vertex("subset", new SubsetVertex(1, 4), 1);
        vertex("scale", new ScaleVertex(1.5), 1);
        vertex("shift", new FrozenVertex(new ShiftVertex(0.3)), 1);
        vertex("unit_length", new L2NormalizeVertex(), 1);
        vertex("distance", new L2Vertex(), 2);
        vertex("reshape", new ReshapeVertex(-1, 2, 3), 1);
        vertex("preprocessor", new PreprocessorVertex(new FeedForwardToCnnPreProcessor(1, 3, 2)), 1);
        net("image_vertices", () -> graph(g -> g.addVertex("h", new PoolHelperVertex(), "a").addVertex("u", new L2NormalizeVertex(), "h").setOutputs("u", "h"), x(2, 3, 4, 5)));
        net("merge_nhwc", () -> graph(g -> g.setInputTypes(InputType.convolutional(4, 5, 3, CNN2DFormat.NHWC)).layer("p", new ConvolutionLayer.Builder(1, 1).nOut(2).build(), "a").layer("q", new ConvolutionLayer.Builder(1, 1).nOut(4).build(), "a", "p").setOutputs("q"), x(2, 4, 5, 3)));
        net("two_in_two_out", () -> graph(g -> g.layer("rnn", lstm(RNNFormat.NCW).build(), "a").layer("side", dense(2, 5), "b").addVertex("last", new LastTimeStepVertex("a"), "rnn").addVertex("back", new ReverseTimeSeriesVertex(), "rnn")
            .addVertex("repeated", new DuplicateToTimeSeriesVertex("a"), "side").layer("value", dense(9, 1), "last", "side").layer("tags", new RnnOutputLayer.Builder().nIn(9).nOut(3).build(), "back", "repeated").setOutputs("value", "tags"), x(2, 3, 5), x(2, 2)));
    }

    static Layer convolution(int out, int stride) { return new ConvolutionLayer.Builder(3, 3).stride(stride, stride).nOut(out).convolutionMode(SAME).activation(Activation.IDENTITY).hasBias(false).build(); }

    static void models() {
        net("trained_lenet", () -> trained(stack(InputType.convolutionalFlat(28, 28, 1), uniform(0, 1, 6, 784), new ConvolutionLayer.Builder(5, 5).nOut(6).activation(Activation.RELU).build(), new SubsamplingLayer.Builder().kernelSize(2, 2).build(),
            new ConvolutionLayer.Builder(5, 5).nOut(8).build(), new SubsamplingLayer.Builder().kernelSize(2, 2).build(), dense(20), classes(10))));
        net("trained_residual", () -> trained(graph(g -> {
            g.setInputTypes(InputType.convolutional(12, 12, 3)).layer("r0", convolution(6, 2), "a");
            for (int i = 1; i <= 2; i++)
                g.layer("c" + i, convolution(6, 1), "r" + (i - 1)).layer("n" + i, new BatchNormalization(), "c" + i).addVertex("s" + i, new ElementWiseVertex(ElementWiseVertex.Op.Add), "n" + i, "r" + (i - 1)).layer("r" + i, new ActivationLayer(Activation.RELU), "s" + i);
            g.layer("pool", new GlobalPoolingLayer(PoolingType.AVG), "r2").layer("out", classes(5), "pool").setOutputs("out");
        }, x(6, 3, 12, 12))));
        net("trained_characters", () -> trained(stack(InputType.recurrent(12), uniform(0, 1, 4, 12, 30), new LSTM.Builder().nOut(16).build(), new GravesLSTM.Builder().nOut(16).build(), new RnnOutputLayer.Builder().nOut(12).activation(Activation.SOFTMAX).build())));
        net("normalized_standard", () -> normalizedBy(new NormalizerStandardize(), plain(x(6, 4), dense(4, 3))));
        net("normalized_constant_feature", () -> normalizedBy(new NormalizerMinMaxScaler(), plain(x(6, 4).muliRowVector(org.nd4j.linalg.factory.Nd4j.createFromArray(1f, 0f, 1f, 1f)).subi(0.5), dense(4, 3))));
        net("normalized_sequence", () -> normalizedBy(new NormalizerMinMaxScaler(-1, 2), plain(x(4, 3, 6), lstm(RNNFormat.NCW).build())));
        net("normalized_image", () -> normalizedBy(new ImagePreProcessingScaler(-1, 1), plain(uniform(0, 255, 2, 3, 4, 4), new ConvolutionLayer.Builder(2, 2).nIn(3).nOut(2).build())));
        net("normalized_labels", () -> { var scaler = new NormalizerStandardize(); scaler.fitLabel(true); return normalizedBy(scaler, plain(x(6, 4), dense(4, 4))); });
        for (String kind : List.of("standard", "range"))
            net("normalized_pair_" + kind, () -> {
                var model = graph(g -> g.layer("out", dense(5, 2), "a", "b").setOutputs("out"), x(6, 2), x(6, 3));
                AbstractMultiDataSetNormalizer<?> scaler = kind.equals("range") ? new MultiNormalizerMinMaxScaler(-1, 1) : new MultiNormalizerStandardize();
                scaler.fit(new MultiDataSet(copies(inputs), copies(inputs)));
                normalizer = scaler;
                return model;
            });
    }
}
