import java.io.File;
import java.util.*;
import java.util.function.*;
import org.nd4j.autodiff.samediff.*;
import org.nd4j.linalg.api.buffer.DataType;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.api.ops.DynamicCustomOp;
import org.nd4j.linalg.factory.Nd4j;

/** The words in which cases are written. A case builds one graph, which is saved and run. */
class Case {
    static final DataType F16 = DataType.FLOAT16, F32 = DataType.FLOAT, F64 = DataType.DOUBLE,
        I32 = DataType.INT32, I64 = DataType.INT64, BOOL = DataType.BOOL;

    static SameDiff sd;
    private static Random random;
    private static Map<String, INDArray> inputs;
    private static final Map<String, Supplier<SDVariable[]>> CASES = new LinkedHashMap<>();

    static void op(String name, Supplier<SDVariable> build) {
        ops(name, () -> new SDVariable[] {build.get()});
    }

    static void ops(String name, Supplier<SDVariable[]> build) {
        if (CASES.put(name, build) != null)
            throw new IllegalArgumentException("two cases are called " + name);
    }

    /** Saves each graph as NAME.fb, and gives its inputs and ND4J's outputs, or what ND4J threw. */
    static Map<String, Object> buildAll(File folder) {
        OpCases.define();
        LayerCases.define();
        ModelCases.define();
        CornerCases.define();
        ImportCases.define();
        RareCases.define();
        var results = new LinkedHashMap<String, Object>();
        CASES.forEach((name, build) -> {
            sd = SameDiff.create();
            random = new Random(name.hashCode());
            inputs = new LinkedHashMap<>();
            var result = new LinkedHashMap<String, Object>();
            results.put(name, result);
            try {
                var names = Arrays.stream(build.get()).map(SDVariable::name).toArray(String[]::new);
                sd.save(new File(folder, name + ".fb"), true);
                result.put("inputs", Oracle.encode(inputs));
                result.put("names", names);
                result.put("outputs", Oracle.encode(sd.output(inputs, names)));
            } catch (RuntimeException | AssertionError failure) {
                result.put("failure", failure + " " + failure.getCause());
            }
        });
        return results;
    }

    static INDArray uniform(double low, double high, long... shape) {
        long count = Arrays.stream(shape).reduce(1, (a, b) -> a * b);
        return Nd4j.createFromArray(random.doubles(count, low, high).toArray()).reshape(shape);
    }

    static SDVariable placeholder(INDArray value, long... declared) {
        String name = "x" + inputs.size();
        inputs.put(name, value);
        return sd.placeHolder(name, value.dataType(), declared);
    }

    /** A placeholder whose first axis is left open. */
    static SDVariable batch(INDArray value) {
        long[] declared = value.shape().clone();
        if (declared.length > 0)
            declared[0] = -1;
        return placeholder(value, declared);
    }

    static SDVariable x(long... shape) { return batch(uniform(-2, 2, shape).castTo(F32)); }
    static SDVariable wide(long... shape) { return batch(uniform(-9, 9, shape).castTo(F32)); }
    static SDVariable unit(long... shape) { return batch(uniform(0.05, 0.95, shape).castTo(F32)); }
    static SDVariable x64(long... shape) { return batch(uniform(-2, 2, shape)); }
    static SDVariable whole(int low, int high, long... shape) { return batch(uniform(low, high, shape).castTo(I32)); }
    static SDVariable flags(long... shape) { return batch(uniform(0, 2, shape).castTo(I32).castTo(BOOL)); }
    static SDVariable given(float... values) { return batch(Nd4j.createFromArray(values)); }
    static SDVariable givenInts(int... values) { return placeholder(Nd4j.createFromArray(values), values.length); }
    static SDVariable number(float value) { return batch(Nd4j.scalar(value)); }
    static SDVariable fixed(long... shape) { return placeholder(uniform(-2, 2, shape).castTo(F32), shape); }

    /** A placeholder of which only the rank and axis `known` are declared. */
    static SDVariable open(int known, long... shape) {
        long[] declared = new long[shape.length];
        Arrays.setAll(declared, axis -> axis == known ? shape[axis] : -1);
        return placeholder(uniform(-2, 2, shape).castTo(F32), declared);
    }

    static SDVariable w(long... shape) { return sd.var(uniform(-0.6, 0.6, shape).castTo(F32)); }
    static SDVariable positive(long... shape) { return sd.var(uniform(0.5, 2, shape).castTo(F32)); }
    static SDVariable ints(int... values) { return sd.constant(Nd4j.createFromArray(values)); }
    static SDVariable longs(long... values) { return sd.constant(Nd4j.createFromArray(values)); }
    static SDVariable pairs(int... values) { return sd.constant(Nd4j.createFromArray(values).reshape(-1, 2)); }
    static int[] at(int... values) { return values; }
    static long[] of(long... values) { return values; }
    static SDVariable[] all(SDVariable... values) { return values; }

    static <V, T> T with(V value, Function<V, T> use) { return use.apply(value); }

    /** An op as the importers make them: its class, its inputs, and bare arguments. */
    static SDVariable[] raw(DynamicCustomOp op, SDVariable[] arguments, Object... settings) {
        op.setSameDiff(sd);
        op.setOwnName(op.opName());
        sd.putOpForId(op.opName(), op);
        sd.addArgsFor(arguments, op);
        for (Object setting : settings) {
            if (setting instanceof Integer) op.addIArgument((int) setting);
            else if (setting instanceof Double) op.addTArgument((double) setting);
            else op.addBArgument((boolean) setting);
        }
        return op.outputVariables();
    }
}
