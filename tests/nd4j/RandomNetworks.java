import java.util.*;
import org.deeplearning4j.nn.api.Model;
import org.deeplearning4j.nn.conf.*;
import org.deeplearning4j.nn.conf.graph.*;
import org.deeplearning4j.nn.conf.inputs.InputType;
import org.deeplearning4j.nn.conf.layers.*;
import org.deeplearning4j.nn.conf.layers.recurrent.*;
import org.nd4j.linalg.activations.Activation;

/** Networks of both sorts, each drawn from the seed that its name gives. */
class RandomNetworks extends Networks {
    static void define() {
        for (int i = 0; i < 20; i++) {
            net("random_images_" + i, RandomNetworks::forImages);
            net("random_sequences_" + i, RandomNetworks::forSequences);
            net("random_graph_" + i, RandomNetworks::branching);
        }
    }

    @SafeVarargs
    static <T> T any(T... choices) { return choices[random.nextInt(choices.length)]; }
    static int upTo(int most) { return 1 + random.nextInt(most); }
    static Activation activation() { return any(Activation.TANH, Activation.RELU, Activation.SIGMOID, Activation.ELU, Activation.SOFTSIGN, Activation.IDENTITY, Activation.LEAKYRELU); }

    static Model forImages() {
        var format = any(CNN2DFormat.values());
        int height = 12 + upTo(6), width = 12 + upTo(6), channels = upTo(3);
        var layers = new ArrayList<Layer>();
        for (int count = upTo(3); count > 0; count--) {
            var mode = any(TRUNCATE, SAME);
            layers.add(any(
                new ConvolutionLayer.Builder(1 + upTo(2), upTo(3)).stride(upTo(2), 1).convolutionMode(mode).nOut(upTo(4)).activation(activation()).dataFormat(format).build(),
                new SeparableConvolution2D.Builder(upTo(3), upTo(3)).depthMultiplier(upTo(2)).convolutionMode(mode).nOut(upTo(4)).dataFormat(format).build(),
                new SubsamplingLayer.Builder(any(PoolingType.MAX, PoolingType.AVG)).kernelSize(2, 1 + upTo(2)).stride(1, upTo(2)).convolutionMode(mode).dataFormat(format).build(),
                new BatchNormalization.Builder().useLogStd(random.nextBoolean()).dataFormat(format).build(),
                new ZeroPaddingLayer.Builder(upTo(2), 0, 0, upTo(2)).dataFormat(format).build()));
        }
        layers.add(any(dense(upTo(5)), new GlobalPoolingLayer(any(PoolingType.MAX, PoolingType.AVG))));
        layers.add(classes(1 + upTo(3)));
        var input = format == CNN2DFormat.NCHW ? x(upTo(3), channels, height, width) : x(upTo(3), height, width, channels);
        layers.add(0, new ConvolutionLayer.Builder(1, 1).nOut(1 + upTo(2)).dataFormat(format).build());
        return stack(InputType.convolutional(height, width, channels, format), input, layers.toArray(Layer[]::new));
    }

    static Model forSequences() {
        int features = upTo(4);
        var layers = new ArrayList<Layer>();
        for (int count = upTo(3); count > 0; count--) {
            Layer cell = any(new LSTM.Builder().nOut(upTo(5)).activation(activation()).build(), new GravesLSTM.Builder().nOut(upTo(5)).build(), new SimpleRnn.Builder().nOut(upTo(5)).activation(activation()).build());
            layers.add(any(cell, cell, new Bidirectional(any(Bidirectional.Mode.values()), cell), dense(upTo(5))));
        }
        layers.add(new RnnOutputLayer.Builder().nOut(1 + upTo(3)).activation(Activation.SOFTMAX).build());
        return stack(InputType.recurrent(features), x(upTo(3), features, upTo(6)), layers.toArray(Layer[]::new));
    }

    /** Its layers have one size, so only their values tell a wrong order from the right one. */
    static Model branching() {
        return graph(g -> {
            var names = new ArrayList<>(List.of("a", "b"));
            for (int count = 4 + upTo(40); count > 0; count--) {
                String name = "v" + count, first = names.get(random.nextInt(any(2, names.size()))), second = names.get(random.nextInt(names.size()));
                if (random.nextInt(4) == 0 && !first.equals(second))
                    g.addVertex(name, new ElementWiseVertex(any(ElementWiseVertex.Op.values())), first, second);
                else
                    g.layer(name, new DenseLayer.Builder().nIn(3).nOut(3).activation(activation()).build(), first);
                names.add(name);
            }
            g.layer("out", dense(3 * names.size(), 2), names.toArray(String[]::new)).setOutputs("out");
        }, x(2, 3), x(2, 3));
    }
}
