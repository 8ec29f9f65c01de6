"""Inference and verify on onnx's backend models and on real models, judged by the oracles."""

import os
import random

import exports
import onnx
import pytest
import tenslate
from onnx_inference import (
    all_values,
    backend_case,
    backend_folders,
    disagreement,
    errors_of,
    is_resolved,
    make_constant,
    make_symbolic,
    mutant_of,
    outputs_of,
    passes_full_check,
    runs,
    symbols_of,
)

MUTANTS = int(os.environ.get("TENSLATE_MUTANTS", "600"))


def test_backend_models_are_valid_and_their_inferred_types_are_the_real_ones():
    wrong, resolved, count = [], 0, 0
    for folder in backend_folders():
        whole, feeds, outputs = backend_case(folder)
        wrong += [(folder.name, each.message) for each in errors_of(whole)]
        for each in whole.graph.output:
            each.ClearField("type")
        for step in None, make_constant, make_symbolic:
            if step:
                step(whole, feeds)
            inferred = outputs_of(whole)
            for name in outputs.keys() & inferred:
                problem = disagreement(inferred[name], outputs[name], symbols_of(whole, feeds))
                wrong += [(folder.name, problem)] * bool(problem or not inferred[name].dtype)
                if step is make_constant and "<" not in str(inferred[name].dtype):
                    resolved += is_resolved(inferred[name])
                    count += 1
    print(f"{resolved} of {count} outputs have every length")
    assert wrong == []
    assert resolved > 0.95 * count > 2000


def test_mutants_are_judged_as_by_the_full_check_and_a_run():
    folders, missed, blamed, found = backend_folders(), [], [], 0
    for seed in range(MUTANTS):
        chance = random.Random(seed)
        folder = chance.choice(folders)
        whole, feeds, change = mutant_of(folder, chance)
        errors, is_checked = errors_of(whole), passes_full_check(whole)
        found += bool(errors)
        if not errors and not is_checked:
            missed.append((seed, folder.name, change))
        if errors and is_checked and runs(whole, feeds):
            blamed.append((seed, folder.name, change, errors[0].message))
    print(f"{found} of {MUTANTS} mutants have errors")
    assert (missed, blamed) == ([], [])
    assert 0.3 * MUTANTS < found < 0.9 * MUTANTS


@pytest.mark.parametrize("name", exports.MODELS)
def test_real_models_have_their_lengths(name):
    path = exports.MODELS[name]()
    assert tenslate.verify(path, for_="onnxruntime", strict=True).findings == []
    whole = onnx.load(path, load_external_data=False)
    del whole.graph.value_info[:]
    inferred = outputs_of(whole)
    made = [
        inferred[value]
        for node in whole.graph.node
        if node.op_type != "Constant"
        for value in node.output
    ]
    share = sum(map(is_resolved, made)) / len(made)
    print(f"{share:.1%} of {len(made)} outputs have every length")
    assert share >= (0.76 if name == "piper" else 1)
    assert all(each.dtype and each.shape is not None for each in made)
    whole = onnx.load(path)
    for batch, length in (1, 1), (1, 3), (2, 17):
        feeds = exports.feeds(name, batch, length)
        symbols, values = symbols_of(whole, feeds), all_values(whole, feeds)
        assert not [*filter(None, (disagreement(e, values[e.name], symbols) for e in made))]
