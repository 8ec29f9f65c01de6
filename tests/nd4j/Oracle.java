import java.io.*;
import java.nio.ByteBuffer;
import java.nio.charset.StandardCharsets;
import java.util.*;
import org.bytedeco.javacpp.BytePointer;
import org.nd4j.autodiff.samediff.*;
import org.nd4j.linalg.api.buffer.DataType;
import org.nd4j.linalg.api.ndarray.INDArray;
import org.nd4j.linalg.dataset.DataSet;
import org.nd4j.linalg.factory.Nd4j;
import org.nd4j.shade.jackson.databind.*;

/** Answers each line of JSON on standard input with one line in the file named by its argument.
 * Standard output is no good for that: ND4J's native code prints there. */
public class Oracle {
    static final ObjectMapper JSON = new ObjectMapper();

    public static void main(String[] arguments) throws IOException {
        var requests = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
        try (var replies = new PrintStream(arguments[0], StandardCharsets.UTF_8)) {
            for (String line; (line = requests.readLine()) != null; replies.flush()) {
                try {
                    replies.println(JSON.writeValueAsString(Map.of("result", answer(JSON.readTree(line)))));
                } catch (Exception | AssertionError failure) {
                    var trace = new StringWriter();
                    failure.printStackTrace(new PrintWriter(trace));
                    replies.println(JSON.writeValueAsString(Map.of("failure", trace.toString())));
                }
            }
        }
    }

    static Object answer(JsonNode request) throws IOException {
        var file = new File(request.path("path").asText());
        switch (request.get("command").asText()) {
        case "build_cases":
            return Case.buildAll(file);
        case "build_networks":
            return Network.buildAll(file);
        case "run_network":
            var network = Network.restore(file);
            var given = decodeAll(request).values().toArray(INDArray[]::new);
            return Map.of("parameters", encode(network.paramTable()), "outputs", given.length == 0 ? List.of() : Network.encode(Network.output(network, given)));
        case "save_wide_network":
            Network.saveWide(file, request.get("width").asInt(), request.get("depth").asInt());
            return true;
        case "time_restore":
            long begun = System.nanoTime();
            Network.restore(file);
            return (System.nanoTime() - begun) / 1e9;
        case "load":
            return weightsOf(SameDiff.load(file, true));
        case "train":
            var resumed = SameDiff.load(file, true);
            var batch = decodeAll(request);
            resumed.fit(new DataSet(batch.get("features"), batch.get("labels")));
            return weightsOf(resumed);
        case "save":
            var graph = SameDiff.create();
            decodeAll(request).forEach(graph::var);
            graph.save(file, false);
            return true;
        case "save_constants":
            var constants = SameDiff.create();
            decodeAll(request).forEach(constants::constant);
            constants.save(file, false);
            return true;
        case "run":
            var outputs = JSON.convertValue(request.get("outputs"), String[].class);
            return encode(SameDiff.load(file, true).output(decodeAll(request), outputs));
        case "time_load":
            long start = System.nanoTime();
            SameDiff.load(file, true);
            return (System.nanoTime() - start) / 1e9;
        case "read_bin":
            return encode(Nd4j.readBinary(file));
        case "write_bin":
            Nd4j.saveBinary(decode(request.get("array")), file);
            return true;
        default:
            throw new IllegalArgumentException("unknown command");
        }
    }

    static Object weightsOf(SameDiff graph) {
        var stored = new LinkedHashMap<String, INDArray>();
        for (SDVariable variable : graph.variables())
            if (variable.isConstant() || variable.getVariableType() == VariableType.VARIABLE)
                stored.put(variable.name(), variable.getArr());
        return encode(stored);
    }

    static Map<String, Object> encode(Map<String, INDArray> arrays) {
        var encoded = new LinkedHashMap<String, Object>();
        arrays.forEach((name, array) -> encoded.put(name, encode(array)));
        return encoded;
    }

    /** Elements travel in row-major order: strings as a list, numbers as their bytes. */
    static Object encode(INDArray array) {
        Object data;
        if (array.isS()) {
            var strings = new ArrayList<String>();
            for (long i = 0; i < array.length(); i++)
                strings.add(array.getString(i));
            data = strings;
        } else {
            var bytes = new byte[(int) array.length() * array.dataType().width()];
            if (bytes.length > 0) {
                INDArray packed = array.dup('c');
                bytesOf(packed, bytes.length).get(bytes);
                packed.close();
            }
            data = bytes;
        }
        long[] shape = array.isEmpty() && array.rank() == 0 ? new long[] {0} : array.shape();
        return Map.of("dtype", array.dataType().name(), "shape", shape, "data", data);
    }

    static Map<String, INDArray> decodeAll(JsonNode request) throws IOException {
        var arrays = new LinkedHashMap<String, INDArray>();
        for (var names = request.get("arrays").fieldNames(); names.hasNext();) {
            String name = names.next();
            arrays.put(name, decode(request.get("arrays").get(name)));
        }
        return arrays;
    }

    static INDArray decode(JsonNode encoded) throws IOException {
        var type = DataType.valueOf(encoded.get("dtype").asText());
        long[] shape = JSON.convertValue(encoded.get("shape"), long[].class);
        if (type == DataType.UTF8) {
            String[] strings = JSON.convertValue(encoded.get("data"), String[].class);
            return shape.length == 0 ? Nd4j.scalar(strings[0]) : Nd4j.create(Arrays.asList(strings), shape, 'c');
        }
        byte[] bytes = encoded.get("data").binaryValue();
        INDArray array = Nd4j.create(type, shape);
        if (bytes.length > 0)
            bytesOf(array, bytes.length).put(bytes);
        return encoded.get("fortran").asBoolean() ? array.dup('f') : array;
    }

    static ByteBuffer bytesOf(INDArray array, int size) {
        return new BytePointer(array.data().addressPointer()).capacity(size).limit(size).asByteBuffer();
    }
}
