import java.io.*;
import java.util.*;
import java.util.function.*;
import org.deeplearning4j.nn.api.Model;
import org.deeplearning4j.nn.conf.*;
import org.deeplearning4j.nn.conf.inputs.InputType;
import org.deeplearning4j.nn.conf.layers.Layer;
import org.deeplearning4j.nn.graph.ComputationGraph;
import org.deeplearning4j.nn.multilayer.MultiLayerNetwork;
import org.deeplearning4j.util.ModelSerializer;
import org.nd4j.linalg.api.buffer.DataType;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.dataset.MultiDataSet;
import org.nd4j.linalg.dataset.DataSet;
import org.nd4j.linalg.dataset.api.preprocessor.*;
import org.nd4j.linalg.factory.Nd4j;
import org.nd4j.linalg.learning.config.Adam;

/** The words in which DL4J cases are written. A case builds one network, which is saved, restored and run. */
class Network {
    static Random random;
    static DataType type;
    static INDArray[] inputs;
    static Normalizer<?> normalizer;
    private static final Map<String, Supplier<Model>> CASES = new LinkedHashMap<>();

    static void net(String name, Supplier<Model> build) {
        if (CASES.put(name, build) != null)
            throw new IllegalArgumentException("two cases are called " + name);
    }

    /** Saves each network as NAME.zip, and gives its inputs, parameters and outputs, or what DL4J threw. */
    static Map<String, Object> buildAll(File folder) {
        Networks.define();
        RandomNetworks.define();
        var results = new LinkedHashMap<String, Object>();
        CASES.forEach((name, build) -> {
            random = new Random(name.hashCode());
            type = DataType.FLOAT;
            normalizer = null;
            var result = new LinkedHashMap<String, Object>();
            results.put(name, result);
            try {
                var file = new File(folder, name + ".zip");
                ModelSerializer.writeModel(build.get(), file, name.startsWith("trained"));
                if (normalizer != null)
                    ModelSerializer.addNormalizerToModel(file, normalizer);
                result.put("inputs", encode(inputs));
                Model restored = restore(file);
                result.put("parameters", Oracle.encode(restored.paramTable()));
                result.put("outputs", encode(output(restored, inputs)));
                if (normalizer != null)
                    result.put("normalized", encode(output(restored, normalized(ModelSerializer.restoreNormalizerFromFile(file)))));
            } catch (Exception | AssertionError failure) {
                result.put("failure", failure + " " + failure.getCause());
            }
        });
        return results;
    }

    static Model restore(File file) throws IOException {
        try (var archive = new java.util.zip.ZipFile(file)) {
            var configuration = Oracle.JSON.readTree(archive.getInputStream(archive.getEntry("configuration.json")));
            return configuration.has("confs") ? ModelSerializer.restoreMultiLayerNetwork(file, false) : ModelSerializer.restoreComputationGraph(file, false);
        }
    }

    static INDArray[] output(Model model, INDArray[] given) {
        var copies = copies(given);
        return model instanceof MultiLayerNetwork ? new INDArray[] {((MultiLayerNetwork) model).output(copies[0])} : ((ComputationGraph) model).output(copies);
    }

    static INDArray[] copies(INDArray[] arrays) { return Arrays.stream(arrays).map(INDArray::dup).toArray(INDArray[]::new); }
    static List<Object> encode(INDArray[] arrays) { return Arrays.asList(Arrays.stream(arrays).map(Oracle::encode).toArray()); }

    static INDArray[] normalized(Normalizer<?> restored) {
        var copies = copies(inputs);
        if (restored instanceof DataNormalization)
            ((DataNormalization) restored).transform(copies[0]);
        else
            ((MultiDataNormalization) restored).preProcess(new MultiDataSet(copies, copies));
        return copies;
    }

    static INDArray uniform(double low, double high, long... shape) {
        long count = Arrays.stream(shape).reduce(1, (a, b) -> a * b);
        return Nd4j.createFromArray(random.doubles(count, low, high).toArray()).reshape(shape).castTo(type);
    }

    static INDArray x(long... shape) { return uniform(-2, 2, shape); }
    static INDArray indices(int count, long... shape) { return uniform(0, count, shape).castTo(DataType.INT32).castTo(type); }

    static NeuralNetConfiguration.Builder settings() {
        return new NeuralNetConfiguration.Builder().seed(1).dataType(type).updater(new Adam(0.01)).activation(org.nd4j.linalg.activations.Activation.TANH);
    }

    /** Fresh parameters are zeros and ones in many places, which would hide mistakes. */
    static <M extends Model> M scrambled(M model) {
        model.init();
        model.paramTable().forEach((key, values) -> values.assign(key.endsWith("_var") ? uniform(0.5, 2, values.shape()) : uniform(-0.5, 0.5, values.shape())));
        return model;
    }

    /** Without an input type, DL4J adds no preprocessor and works out no sizes. */
    static MultiLayerNetwork stack(InputType inputType, INDArray input, Layer... layers) {
        return stack(list -> inputType == null ? list : list.setInputType(inputType), input, layers);
    }

    static MultiLayerNetwork stack(Function<NeuralNetConfiguration.ListBuilder, MultiLayerConfiguration.Builder> more, INDArray input, Layer... layers) {
        inputs = new INDArray[] {input};
        return scrambled(new MultiLayerNetwork(more.apply(settings().list(layers)).validateOutputLayerConfig(false).build()));
    }

    static MultiLayerNetwork plain(INDArray input, Layer... layers) { return stack((InputType) null, input, layers); }

    /** Its inputs are called a, b and so on. */
    static ComputationGraph graph(Consumer<ComputationGraphConfiguration.GraphBuilder> build, INDArray... given) {
        inputs = given;
        var builder = settings().graphBuilder().allowDisconnected(true).validateOutputLayerConfig(false);
        for (int i = 0; i < given.length; i++)
            builder.addInputs(String.valueOf((char) ('a' + i)));
        build.accept(builder);
        return scrambled(new ComputationGraph(builder.build()));
    }

    /** Trains on the inputs, with labels that are one-hot along axis 1. */
    static Model trained(Model model) {
        INDArray labels = output(model, inputs)[0].like();
        for (long i = 0; i < labels.size(0); i++)
            labels.slice(i).get(org.nd4j.linalg.indexing.NDArrayIndex.interval(i % 3, i % 3 + 1)).assign(1);
        for (int step = 0; step < 10; step++)
            if (model instanceof MultiLayerNetwork)
                ((MultiLayerNetwork) model).fit(new DataSet(inputs[0].dup(), labels));
            else
                ((ComputationGraph) model).fit(new MultiDataSet(copies(inputs), new INDArray[] {labels}));
        return model;
    }

    static <M> M normalizedBy(DataNormalization scaler, M model) {
        scaler.fit(new DataSet(inputs[0].mul(3).add(1), inputs[0].dup()));
        normalizer = scaler;
        return model;
    }

    /** Dense layers of this width, saved for timing. */
    static void saveWide(File file, int width, int depth) throws IOException {
        type = DataType.FLOAT;
        var list = settings().list();
        for (int i = 0; i < depth; i++)
            list.layer(new org.deeplearning4j.nn.conf.layers.DenseLayer.Builder().nIn(width).nOut(width).build());
        var model = new MultiLayerNetwork(list.build());
        model.init();
        ModelSerializer.writeModel(model, file, false);
    }
}
