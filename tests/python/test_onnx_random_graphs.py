"""Random graphs of the operators that the passes rewrite, run before and after."""

import numpy as np
import pytest
from onnx import TensorProto
from onnx_models import graph, model, node, tensor, value
from onnx_passes import changed, results, with_rounding

INT64_MAX = 2**63 - 1


class Builder:
    """Each value is a float32 tensor of rank 3, with the shape [n, 4, 4] or one that broadcasts."""

    def __init__(self, seed):
        self.random, self.count = np.random.default_rng(seed), 0
        self.nodes, self.stored, self.values = [], [], ["x", "z"]

    def pick(self, choices):
        return choices[self.random.integers(len(choices))]

    def add(self, op, *inputs, outputs=1, **attributes):
        names = [f"v{self.count + i}" for i in range(outputs)]
        self.count += outputs
        self.nodes.append(node(op, inputs, names, **attributes))
        return names[0] if outputs == 1 else names

    def constant(self, values, dtype=np.int64):
        array = np.asarray(values, dtype)
        if self.pick([True, False]):
            return self.add("Constant", value=tensor(array))
        self.count += 1
        self.stored.append(tensor(array, f"c{self.count}"))
        return self.stored[-1].name

    def numbers(self, *shape):
        fill = self.pick([None, None, 0, 1])
        values = self.random.uniform(-1, 1, shape) if fill is None else np.full(shape, fill)
        return self.constant(values, np.float32)

    def operand(self):
        shape = self.pick([None, None, None, (), (4,), (4, 1), (1, 4, 4)])
        return self.pick(self.values) if shape is None else self.numbers(*shape)

    def reshaped(self, x):
        shape = self.add("Shape", self.pick([x, self.add("Neg", x)]))
        rows = self.add("Unsqueeze", self.add("Gather", shape, self.constant(0)), axes=[0])
        halves = self.add("Concat", rows, self.constant(self.pick([[2, 8], [16], [-1, 2]])), axis=0)
        return self.add("Reshape", self.add("Reshape", x, halves), shape)

    def convolved(self, x):
        padded = self.add("Pad", x, self.constant([0, 0, 1, 0, 0, 1]))
        y = self.add("Conv", padded, self.numbers(4, 4, 3), *[self.numbers(4)][: self.pick([0, 1])])
        scale, bias, mean = (self.numbers(4) for _ in range(3))
        variance = self.constant([1, 2, 3, 4], np.float32)
        return self.pick([y, self.add("BatchNormalization", y, scale, bias, mean, variance)])

    def multiplied(self, x):
        weight = self.pick([self.numbers(4, 4), self.add("Transpose", self.numbers(4, 4))])
        product = self.add("MatMul", self.add("Flatten", x, axis=2), weight)
        shifted = self.add(self.pick(["Add", "Mul", "Sub"]), product, self.numbers(4))
        return self.add("Reshape", shifted, self.add("Shape", x))

    def branched(self, x):
        def branch():
            outer, self.nodes, self.stored = (self.nodes, self.stored, [*self.values]), [], []
            self.values.append(self.step())
            result = self.add("Identity", self.step())
            made = graph(self.nodes, [], [value(result, None)], self.stored)
            self.nodes, self.stored, self.values = outer
            return made

        condition = self.pick(["flag", self.constant(self.pick([True, False]), bool)])
        return self.add("If", condition, then_branch=branch(), else_branch=branch())

    def sliced(self, x):
        start, end, step = self.pick([(0, INT64_MAX, 1), (-1, -INT64_MAX, -1)])
        bounds = [self.constant([each]) for each in (start, end, self.pick([0, 1, -1]), step)]
        return self.add("Slice", x, *bounds)

    def swapped(self, x):
        halves = self.add("Split", x, outputs=2, axis=1)
        return self.add("Concat", self.pick(halves), self.pick(halves), axis=1)

    def step(self):
        x = self.pick([*self.values, self.values[-1], self.add("Add", "x", self.operand())])
        steps = [
            lambda x: self.add(self.pick(["Add", "Sub", "Mul", "Max"]), x, self.operand()),
            lambda x: self.add(self.pick(["Add", "Sub", "Mul"]), self.operand(), x),
            lambda x: self.add(self.pick(["Identity", "Tanh", "Dropout", "Relu", "Softmax"]), x),
            lambda x: self.add("Transpose", x, perm=self.pick([[0, 2, 1], [0, 1, 2]])),
            lambda x: self.add("Cast", self.add("Cast", x, to=self.pick([1, 11])), to=1),
            lambda x: self.add("Expand", self.operand(), self.add("Shape", x)),
            lambda x: self.add("Sub", x, self.add("ReduceMean", x, axes=[-1])),
            *(self.reshaped, self.convolved, self.multiplied, self.sliced, self.swapped),
        ]
        return self.pick(steps + [self.branched] * (self.count < 60))(x)

    def build(self):
        for _ in range(8):
            self.values.append(self.step())
        inputs = [*(value(name, ["n", 4, 4]) for name in "xz"), value("flag", (), TensorProto.BOOL)]
        names = sorted({self.values[-1], self.pick(self.values[2:]), self.pick(self.values[2:])})
        outputs = [value(name, [None] * 3) for name in names]
        return model(self.nodes, inputs, outputs, self.stored, ir=6, opset=11)


@pytest.mark.parametrize("first", range(0, 30, 10))
def test_the_results_stay(tmp_path, first):
    for seed in range(first, first + 10):
        whole, random = Builder(seed).build(), np.random.default_rng(seed)
        feeds = {name: random.uniform(-1, 1, (3, 4, 4)).astype("f4") for name in "xz"}
        feeds["flag"] = np.array(seed % 2 == 0)
        expected = results(whole, feeds)
        for options in {}, {"opset": 20, "infer": True}, {"dim": "n=3"}:
            simple = changed(whole, tmp_path, simplify=True, **options)
            for ours, theirs in zip(results(simple, feeds, optimized=True), expected, strict=True):
                np.testing.assert_allclose(ours, theirs, atol=1e-4, rtol=1e-4, err_msg=str(seed))
        mixed = with_rounding(changed(whole, tmp_path, compute="float16"))
        for ours, theirs in zip(results(mixed, feeds), expected, strict=True):
            np.testing.assert_allclose(ours, theirs, atol=0.05, rtol=0.05, err_msg=str(seed))
