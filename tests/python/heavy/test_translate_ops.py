"""Graphs that ND4J built and ran give the same outputs in ONNX Runtime."""

import json
import re

import nd4j_oracle
import numpy as np
import pytest
from command import ROOT, run
from translation import Translation, assert_matches, case_names

# ND4J saves these, but then throws or gives nothing. NumPy says what they mean.
ND4J_FAILS = {
    "matmul_broadcast": lambda a, b: [a @ b],
    "strided_slice_back": lambda x: [x[::-1, 4:0:-2]],
    "strided_slice_down": lambda x: [x[-1:0:-1, 4:0:-2]],
    "strided_slice_ellipsis": lambda x: [x[..., 1:3]],
    "while_nested": lambda count, x: [count + 3, x * np.float32(1.1) ** 6],
    "while_with_outer_flag": lambda flag, count, x: [count + 3, x * 8],
    "if_with_while": lambda count, x: [x * 8],
}
# ND4J gives values for these that do not follow from the op's definition.
ND4J_STRAYS = {
    "softplus_extreme": lambda x: [np.logaddexp(x, 0)],
    "log_sigmoid_extreme": lambda x: [-np.logaddexp(-x, 0)],
    "log_softmax_extreme": lambda x: [x[None] - np.logaddexp.reduce(x)],
    "log_sum_exp_rows": lambda x: [np.logaddexp.reduce(x * 30, 1)],
    "relu6_nan": lambda x: [x.clip(0, 6)],
    "sign_nan": lambda x: [np.sign(x)],
    "maximum_nan": lambda a, b: [np.maximum(a, b)],
    "top_k_input_ties": lambda x: [
        -np.sort(-x)[:, :4].astype(np.float32),
        np.argsort(-x, kind="stable")[:, :4].astype(np.int32),
    ],
    "sequence_mask_narrow": lambda lengths: [(np.arange(3) < lengths[:, None]).astype(np.float32)],
    "and_with_row": lambda a, b: [a & b],
    "mean_last_kept": lambda x: [x.mean(-1, keepdims=True)],
    "count_last_kept": lambda x: [np.count_nonzero(x, -1, keepdims=True)],
}
RANDOM = {"dropout": 0.8, "dropout_inverted": 1}
REFUSED = ("refused", "shapeless_reshaped", "if_constants", "if_one_constant", "selu_double")
MATCHING = [
    name
    for name in case_names()
    if name not in {*ND4J_FAILS, *ND4J_STRAYS, *RANDOM} and not name.startswith(REFUSED)
]


def translated(case, folder):
    return Translation(case.path, folder, "--outputs", ",".join(case.names))


@pytest.mark.parametrize("name", MATCHING)
def test_matches_nd4j(name, tmp_path):
    case = nd4j_oracle.case(name)
    assert_matches(translated(case, tmp_path).run(case.inputs), case.outputs)


@pytest.mark.parametrize("name", ND4J_FAILS)
def test_matches_numpy_where_nd4j_fails(name, tmp_path):
    case = nd4j_oracle.case(name)
    assert sum(array.size > 0 for array in (case.outputs or {}).values()) < len(case.names)
    expected = map(np.asarray, ND4J_FAILS[name](*case.inputs.values()))
    results = translated(case, tmp_path).run(case.inputs)
    assert_matches(results, dict(zip(case.names, expected, strict=True)))


@pytest.mark.parametrize("name", ND4J_STRAYS)
def test_matches_numpy_where_nd4j_strays(name, tmp_path):
    case = nd4j_oracle.case(name)
    expected = dict(zip(case.names, ND4J_STRAYS[name](*case.inputs.values()), strict=True))
    with pytest.raises(AssertionError, match=r"(?i)mismatch"):
        assert_matches(case.outputs, expected)
    model = translated(case, tmp_path)
    assert_matches(model.run(case.inputs), expected)
    assert ("unwritten" in model.notes) == name.endswith("_kept")
    assert ("does not broadcast" in model.notes) == (name == "and_with_row")


@pytest.mark.parametrize("name", RANDOM)
def test_dropout_gives_the_mean_of_what_nd4j_draws(name, tmp_path):
    case = nd4j_oracle.case(name)
    model = translated(case, tmp_path)
    assert f"'{case.names[0]}' is a dropout" in model.notes
    (result,) = model.run(case.inputs).values()
    np.testing.assert_allclose(result, case.inputs["x0"] * RANDOM[name], 1e-6)
    for drawn in (case.outputs or {}).values():
        assert abs(drawn.mean() / result.mean() - 1) < 0.05  # five standard deviations


def rules():
    text = "".join(path.read_text() for path in (ROOT / "src/translate/samediff/rules").glob("*.c"))
    return re.findall(r'^    \{"(\w+)", TSLT_', text, re.MULTILINE)


def documented(heading):
    section = (ROOT / "docs/translation.md").read_text().split(f"## {heading}\n")[1]
    rows = [line for line in section.split("\n#")[0].splitlines() if line.startswith("|")]
    return [op for row in rows for op in re.findall(r"`(\w+)`", row.split("|")[1])]


def test_the_docs_list_each_rule_once():
    assert sorted(documented("Supported ops")) == sorted(set(rules())) == sorted(rules())


def test_the_docs_list_the_ops_that_nd4j_has_not_confirmed():
    confirmed = set()
    for name in [*MATCHING, "dropout"]:
        graph = json.loads(run("dump", nd4j_oracle.case(name).path).stdout)["data"]
        confirmed |= {node["opName"] for node in graph["nodes"]}
    assert len(confirmed & set(rules())) >= 200
    assert set(rules()) - confirmed == set(documented("Not confirmed by ND4J 1.0.0-M2.1"))
