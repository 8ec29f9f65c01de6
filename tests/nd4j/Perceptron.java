import java.io.File;
import org.nd4j.autodiff.samediff.*;
import org.nd4j.linalg.api.buffer.DataType;
import org.nd4j.linalg.factory.Nd4j;

/** Saves a graph for the benchmarks: Perceptron FILE LAYERS WIDTH. */
public class Perceptron {
    public static void main(String[] arguments) {
        int layers = Integer.parseInt(arguments[1]), width = Integer.parseInt(arguments[2]);
        var graph = SameDiff.create();
        SDVariable value = graph.placeHolder("x", DataType.FLOAT, -1, width);
        for (int i = 0; i < layers; i++) {
            var weight = graph.var("w" + i, Nd4j.rand(DataType.FLOAT, width, width));
            var bias = graph.var("b" + i, Nd4j.rand(DataType.FLOAT, 1, width));
            value = graph.math.tanh(value.mmul(weight).add(bias));
        }
        graph.save(new File(arguments[0]), false);
    }
}
