import java.util.function.IntFunction;
import org.nd4j.autodiff.samediff.*;
import org.nd4j.linalg.api.ops.impl.layers.recurrent.config.*;
import org.nd4j.linalg.api.ops.impl.layers.recurrent.weights.LSTMLayerWeights;
import org.nd4j.linalg.factory.Nd4j;

/** Whole models, control flow, and graphs whose outputs must be chosen or that must be refused. */
class ModelCases extends LayerCases {
    static void define() {
        op("model_mlp", () -> sd.nn.softmax("probabilities", dense(sd.nn.relu(dense(x(5, 20), 20, 16), 0), 16, 4)));
        op("model_cnn", ModelCases::cnn);
        op("model_lstm", ModelCases::stackedLstm);
        op("model_gru", ModelCases::gru);
        op("model_transformer", ModelCases::transformer);
        op("model_shared_weights", () -> with(w(3, 2, 3, 3), w -> sd.cnn.conv2d(sd.cnn.conv2d(nchw(), w, conv(SAME, "NCHW").build()), w, conv(SAME, "NCHW").build()).add(w.sum())));
        op("model_shapeless", () -> sd.nn.softmax(dense(placeholder(uniform(-2, 2, 2, 3).castTo(F32)), 3, 4)));
        op("model_null_shape", () -> sd.nn.softmax(dense(placeholder(uniform(-2, 2, 2, 3).castTo(F32), (long[]) null), 3, 4)));
        op("shapeless_reshaped", () -> placeholder(uniform(-2, 2, 2, 3).castTo(F32)).div(255).reshape(3, 2));
        op("model_double", () -> sd.nn.softmax(sd.nn.tanh(x64(2, 3).mmul(sd.var(uniform(-1, 1, 3, 4))).add(0.5))));

        op("trained_cross_entropy", () -> with(dense(x(5, 3), 3, 4), logits -> {
            sd.loss.softmaxCrossEntropy("loss", labels(), logits, null);
            return sd.nn.softmax("probabilities", logits);
        }));
        op("trained_log_loss", () -> with(sd.nn.sigmoid("probabilities", dense(x(5, 3), 3, 4)), out -> {
            sd.loss.logLoss("loss", labels(), out);
            return out;
        }));
        op("trained_own_loss", () -> with(dense(x(5, 3), 3, 4).rename("prediction"), out -> {
            sd.math.square(labels().sub(out)).mean().markAsLoss();
            return out;
        }));
        op("trained_own_cross_entropy", () -> with(sd.nn.softmax("softmax_out", dense(x(5, 3), 3, 4)), out -> {
            labels().mul(sd.math.log(out.add(1e-7))).sum().neg().markAsLoss();
            return out;
        }));
        op("trained_own_binary_entropy", () -> with(sd.nn.sigmoid("out", dense(x(5, 3), 3, 4)), out -> {
            SDVariable labels = labels(), clipped = sd.math.clipByValue(out, 1e-6, 1);
            labels.mul(sd.math.log(clipped)).add(labels.rsub(1).mul(sd.math.log(clipped.rsub(1)))).mean().markAsLoss();
            return out;
        }));
        op("trained_own_log_softmax", () -> with(dense(x(5, 3), 3, 4).rename("logits"), out -> {
            labels().mul(sd.nn.logSoftmax(out)).sum().markAsLoss();
            return out;
        }));
        op("trained_nameless_entropy", () -> with(sd.nn.softmax(dense(sd.nn.tanh("hidden", dense(x(5, 3), 3, 3)), 3, 4)), out -> {
            labels().mul(sd.math.log(out)).sum().markAsLoss();
            return out;
        }));
        op("trained_nameless_regression", () -> with(dense(sd.nn.tanh("hidden", dense(x(5, 3), 3, 3)), 3, 4), out -> {
            sd.math.square(labels().sub(out)).mean().markAsLoss();
            return out;
        }));
        op("trained_with_accuracy", () -> with(sd.nn.softmax("probabilities", dense(x(5, 3), 3, 4)), out -> {
            SDVariable labels = labels();
            sd.loss.meanSquaredError(labels, out, null).add(sd.loss.l2Loss(w(3))).markAsLoss();
            out.argmax(1).eq(labels.argmax(1)).castTo(F32).mean();
            return out;
        }));

        bothWays("if", sign -> branch(number(sign), x(2, 3)));
        bothWays("if_constants", sign -> with(number(sign), n -> sd.ifCond(s -> n.gt(0), s -> s.constant(1f), s -> s.constant(2f))));
        bothWays("if_one_constant", sign -> with(number(sign), n -> sd.ifCond(s -> n.gt(0), s -> n.mul(3), s -> s.constant(2f))));
        bothWays("if_passes_through", sign -> with(number(sign), n -> with(x(2, 3), x -> sd.ifCond(s -> n.gt(0), s -> x, s -> x.neg()))));
        bothWays("if_nested", sign -> nestedBranches(number(sign), number(-sign), x(2, 3)));
        bothWays("if_guards_gather", sign -> with(batch(Nd4j.scalar(sign * -9 + 10)), i -> with(x(3), x -> sd.ifCond(s -> i.lt(3), s -> s.gather(x, i, 0), s -> x.sum()))));
        ops("while", () -> repeat(number(4), x(2, 3)));
        ops("while_never", () -> repeat(number(0), x(2, 3)));
        ops("while_growing", () -> sd.whileLoop(all(x(1, 2)), (s, v) -> s.sizeAt(v[0], 1).lt(9), (s, v) -> all(s.concat(1, v[0], v[0].mul(2)))));
        ops("while_nested", () -> sd.whileLoop(all(number(0), x(2, 3)), (s, v) -> v[0].lt(3), (s, v) -> all(v[0].add(1), s.whileLoop(all(v[0], v[1]), (t, u) -> u[0].lt(3), (t, u) -> all(u[0].add(1), u[1].mul(1.1)))[1])));
        ops("while_with_if", () -> sd.whileLoop(all(number(0), x(2, 3)), (s, v) -> v[0].lt(4), (s, v) -> all(v[0].add(1), s.ifCond(t -> v[0].gt(1), t -> v[1].mul(2), t -> v[1].add(1)))));
        op("if_with_while", () -> with(number(3), n -> with(x(2, 3), x -> sd.ifCond(s -> n.gt(0), s -> s.whileLoop(all(n, x), (t, v) -> v[0].gt(0), (t, v) -> all(v[0].sub(1), v[1].mul(2)))[1], s -> x.neg()))));
        ops("while_with_outer_flag", () -> with(number(1), flag -> sd.whileLoop(all(number(0), x(2, 3)), (s, v) -> v[0].lt(3), (s, v) -> all(v[0].add(1), s.ifCond(t -> flag.gt(0), t -> v[1].mul(flag.add(1)), t -> v[1].neg())))));
        op("while_twice", () -> repeat(number(2), repeat(number(3), x(2, 3))[2])[2].add(1));

        op("refused_settings", () -> sd.rnn.lstmLayer(sd.math.matrixInverse("inverse", x(2, 3, 3)), oneWay().build(), lstm(LSTMDataFormat.NTS, LSTMDirectionMode.FWD).cellClip(0.2).build())[0]);
        op("refused", () -> sd.math.matrixDeterminant("volume", sd.math.matrixInverse("inverse", sd.math.abs("size", x(3, 3))).add(sd.math.eye(3))));
    }

    static void bothWays(String name, IntFunction<SDVariable> build) {
        op(name + "_true", () -> build.apply(1));
        op(name + "_false", () -> build.apply(-1));
    }

    static SDVariable labels() { return sd.placeHolder("labels", F32, -1, 4); }
    static SDVariable dense(SDVariable x, int in, int out) { return x.mmul(w(in, out)).add(w(1, out)); }

    static SDVariable cnn() {
        SDVariable x = x(3, 144).reshape(-1, 1, 12, 12);
        for (int[] channels : new int[][] {{1, 4}, {4, 6}}) {
            int n = channels[1];
            x = sd.cnn.conv2d(x, w(3, 2, channels[0], n), w(n), conv(SAME, "NCHW").build());
            x = sd.nn.relu(sd.nn.batchNorm(x, w(n), positive(n), positive(n), w(n), 1e-5, 1), 0);
            x = sd.cnn.maxPooling2d(x, pool(VALID).kH(2).build());
        }
        return sd.nn.softmax(sd.nn.linear(x.reshape(-1, 54), w(54, 5), w(5)));
    }

    static SDVariable stackedLstm() {
        var config = lstm(LSTMDataFormat.NTS, LSTMDirectionMode.FWD).build();
        SDVariable x = sd.rnn.lstmLayer(open(2, 3, 40, 3), oneWay().build(), config)[0];
        x = sd.rnn.lstmLayer(x, LSTMLayerWeights.builder().weights(w(4, 24)).rWeights(w(6, 24)).bias(w(24)).build(), config)[0];
        return dense(x.get(SDIndex.all(), SDIndex.point(-1), SDIndex.all()), 6, 2);
    }

    static SDVariable gru() {
        SDVariable x = x(3, 30, 5);
        SDVariable start = sd.fill(sd.stack(0, sd.sizeAt(x, 0), sd.constant(6L)), F32, 0);
        return dense(sd.rnn.gru(x.permute(1, 0, 2), start, w(5, 18), w(6, 18), w(18)).mean(0), 6, 2);
    }

    static SDVariable transformer() {
        SDVariable x = sd.gather(w(11, 8), whole(0, 11, 2, 5), 0).add(w(5, 8));
        SDVariable across = x.permute(0, 2, 1);
        across = sd.nn.multiHeadDotProductAttention(across, across, across, w(2, 4, 8), w(2, 4, 8), w(2, 4, 8), w(8, 8), mask(), true);
        x = sd.nn.layerNorm(x.add(across.permute(0, 2, 1)), positive(8), w(8), false, 2);
        SDVariable wide = sd.nn.gelu(dense(x.reshape(-1, 8), 8, 16));
        return sd.nn.layerNorm(x.add(dense(wide, 16, 8).reshape(x.shape())), positive(8), w(8), false, 2);
    }

    static SDVariable branch(SDVariable sign, SDVariable x) {
        SDVariable weights = w(3, 3);
        return sd.ifCond("chosen", null, s -> sign.gt(0), s -> x.mmul(weights), s -> s.math.abs(x).sub(sign)).mul(2);
    }

    static SDVariable nestedBranches(SDVariable a, SDVariable b, SDVariable x) {
        return sd.ifCond(s -> a.gt(0), s -> s.ifCond(t -> b.gt(0), t -> x.add(1), t -> x.add(2)), s -> s.ifCond(t -> b.gt(0), t -> x.mul(3), t -> x.mul(4)));
    }

    static SDVariable[] repeat(SDVariable times, SDVariable x) {
        SDVariable weights = w(3, 3);
        return sd.whileLoop(all(sd.constant(0f), times, x), (s, v) -> v[0].lt(v[1]), (s, v) -> all(v[0].add(1), v[1], s.nn.tanh(v[2].mmul(weights))));
    }
}
