import java.util.*;
import org.nd4j.autodiff.samediff.*;
import org.nd4j.imports.graphmapper.tf.TFGraphMapper;
import org.nd4j.shade.protobuf.TextFormat;
import org.tensorflow.framework.GraphDef;

/** TensorFlow graphs as ND4J imports them, with most settings given as inputs. */
class ImportCases extends Case {
    private static final StringBuilder nodes = new StringBuilder();
    private static final String FLOAT = attr("T", "type: DT_FLOAT"), NHWC = attr("data_format", "s: 'NHWC'");

    static void define() {
        imported("tf_cnn", () -> node("Softmax", "", node("Mean", "", node("MaxPool", window("SAME", 2) + list("ksize", 1, 3, 3, 1), node("Relu6", "", node("BiasAdd", NHWC, node("Conv2D", window("SAME", 2), fed(2, 9, 8, 3), reals(3, 3, 3, 4)), reals(4)))), list(1, 2))));
        imported("tf_depthwise", () -> node("AvgPool", window("VALID", 1) + list("ksize", 1, 2, 2, 1), node("DepthwiseConv2dNative", window("SAME", 1), fed(2, 5, 6, 3), reals(3, 3, 3, 2))));
        imported("tf_batch_norm", () -> node("FusedBatchNorm", NHWC + attr("epsilon", "f: 0.01") + attr("is_training", "b: false"), fed(2, 4, 5, 3), reals(3), reals(3), reals(3), node("Exp", "", reals(3))));
        imported("tf_matmul", () -> node("MatMul", attr("transpose_a", "b: false") + attr("transpose_b", "b: true"), fed(2, 3), node("Identity", "", reals(4, 3))));
        imported("tf_batch_matmul", () -> node("BatchMatMulV2", attr("adj_x", "b: false") + attr("adj_y", "b: true"), fed(2, 3, 4), fed(2, 5, 4)));
        imported("tf_mean_kept", () -> node("Mean", attr("keep_dims", "b: true"), fed(2, 3, 4), one(-1)));
        imported("tf_sum_unsorted", () -> node("Sum", attr("keep_dims", "b: true"), fed(2, 3, 4), list(2, 0)));
        imported("tf_argmax", () -> node("ArgMax", attr("output_type", "type: DT_INT32"), fed(2, 3, 4), one(-1)));
        imported("tf_concat", () -> node("ConcatV2", attr("N", "i: 2"), fed(2, 3), fed(2, 4), one(-1)));
        imported("tf_split", () -> node("Split", attr("num_split", "i: 2"), one(1), fed(2, 6)));
        imported("tf_split_v", () -> node("SplitV", attr("num_split", "i: 2"), fed(2, 6), list(2, 4), one(1)));
        imported("tf_gather", () -> node("GatherV2", "", fed(2, 5, 3), list(4, 0), one(1)));
        imported("tf_flatten", () -> with(fed(2, 3, 4), x -> node("Reshape", "", x, node("Pack", attr("N", "i: 2") + attr("axis", "i: 0"), node("StridedSlice", masks(0, 0, 1), node("Shape", attr("out_type", "type: DT_INT32"), x), list(0), list(1), list(1)), one(-1)))));
        imported("tf_last_step", () -> node("StridedSlice", masks(5, 5, 2), fed(2, 5, 3), list(0, -1, 0), list(0, 0, 0), list(1, 1, 1)));
        imported("tf_slice", () -> node("Slice", "", fed(4, 5), list(1, 2), list(-1, 2)));
        imported("tf_transpose", () -> node("Transpose", "", fed(2, 3, 4), list(1, 2, 0)));
        imported("tf_expand_dims", () -> node("ExpandDims", "", fed(2, 3), one(-1)));
        imported("tf_squeeze", () -> node("Squeeze", list("squeeze_dims", 1, 2), fed(2, 1, 1, 3)));
        imported("tf_tile", () -> node("Tile", "", fed(2, 3), list(2, 1)));
        imported("tf_unpack", () -> node("Unpack", attr("num", "i: 3") + attr("axis", "i: 1"), fed(2, 3)));
        imported("tf_cumsum", () -> node("Cumsum", attr("exclusive", "b: true") + attr("reverse", "b: false"), fed(2, 3, 4), one(1)));
        imported("tf_reverse", () -> node("ReverseV2", "", fed(2, 3, 4), list(-1)));
        imported("tf_fill", () -> node("Fill", "", node("Shape", attr("out_type", "type: DT_INT32"), fed(2, 3)), reals()));
        imported("tf_leaky_relu", () -> node("LeakyRelu", attr("alpha", "f: 0.3"), fed(4, 3)));
        imported("tf_round", () -> node("Round", "", node("Mul", "", fed(4, 3), reals())));
        imported("tf_select", () -> with(fed(4, 3), x -> node("Select", "", node("Greater", "", x, reals()), x, node("Neg", "", x))));
        imported("tf_pow", () -> node("Pow", "", node("Abs", "", fed(4, 3)), reals()));
        imported("tf_top_k", () -> node("TopKV2", attr("sorted", "b: true"), fed(3, 6), one(3)));
        imported("tf_resize", () -> node("ResizeBilinear", attr("align_corners", "b: true") + attr("half_pixel_centers", "b: false"), fed(2, 4, 5, 3), list(7, 3)));
        imported("tf_resize_nearest", () -> node("ResizeNearestNeighbor", attr("align_corners", "b: false") + attr("half_pixel_centers", "b: true"), fed(2, 4, 5, 3), list(7, 3)));
        imported("tf_lrn", () -> node("LRN", attr("depth_radius", "i: 2") + attr("bias", "f: 1") + attr("alpha", "f: 0.2") + attr("beta", "f: 0.75"), fed(2, 3, 3, 6)));
        imported("tf_cast", () -> node("Cast", attr("SrcT", "type: DT_FLOAT") + attr("DstT", "type: DT_INT32"), fed(4, 3)));
    }

    /** `write` adds the nodes, and gives the name of the output. */
    static void imported(String name, java.util.function.Supplier<String> write) {
        op(name, () -> {
            nodes.setLength(0);
            String output = write.get();
            var graph = GraphDef.newBuilder();
            try {
                TextFormat.merge(nodes, graph);
            } catch (TextFormat.ParseException failure) {
                throw new IllegalArgumentException(failure);
            }
            sd = TFGraphMapper.importGraph(graph.build());
            return sd.getVariable(output);
        });
    }

    static String attr(String key, String value) { return "attr { key: '" + key + "' value { " + value + " } } "; }
    static String list(String key, int... values) { return attr(key, "list { i: " + Arrays.toString(values) + " }"); }
    static String window(String padding, int stride) { return NHWC + attr("padding", "s: '" + padding + "'") + list("strides", 1, stride, stride, 1); }

    static String masks(int begin, int end, int shrink) {
        return attr("begin_mask", "i: " + begin) + attr("end_mask", "i: " + end) + attr("shrink_axis_mask", "i: " + shrink) + attr("ellipsis_mask", "i: 0") + attr("new_axis_mask", "i: 0");
    }

    static String add(String name, String op, String rest) {
        nodes.append("node { name: '" + name + "' op: '" + op + "' " + rest + " }\n");
        return name;
    }

    static String node(String op, String attributes, String... inputs) {
        return add("model/" + op + "_" + nodes.length(), op, FLOAT + attributes + "input: ['" + String.join("', '", inputs) + "']");
    }

    static String dims(long... shape) {
        return Arrays.stream(shape).mapToObj(size -> "dim { size: " + size + " } ").reduce("", String::concat);
    }

    static String fed(long... shape) {
        SDVariable x = x(shape);
        return add(x.name(), "Placeholder", attr("dtype", "type: DT_FLOAT") + attr("shape", "shape { " + dims(x.placeholderShape()) + "}"));
    }

    static String constant(String type, String values, long... shape) {
        String tensor = "tensor { dtype: " + type + " tensor_shape { " + dims(shape) + "} " + values + " }";
        return add("model/Const_" + nodes.length(), "Const", attr("dtype", "type: " + type) + attr("value", tensor));
    }

    static String reals(long... shape) {
        long count = Arrays.stream(shape).reduce(1, (a, b) -> a * b);
        return constant("DT_FLOAT", "float_val: " + Arrays.toString(uniform(-1, 1, count).toFloatVector()), shape);
    }

    static String list(int... values) { return constant("DT_INT32", "int_val: " + Arrays.toString(values), values.length); }
    static String one(int value) { return constant("DT_INT32", "int_val: " + value); }
}
