"""SameDiff graphs as flatc takes them, for tests that run without a JVM."""

import json
import struct

import numpy as np

WEIGHT = np.arange(6, dtype=np.float32).reshape(2, 3)


def flat_array(payload, info, dtype="FLOAT", order="BE"):
    buffer = np.frombuffer(payload, np.int8).tolist()
    return {"shape": info, "buffer": buffer, "dtype": dtype, "byteOrder": order}


def matrix():
    return flat_array(WEIGHT.astype(">f4").tobytes(), [2, 2, 3, 3, 1, 8192, 1, 99])


def variable(number, name, kind, **more):
    fields = {"id": {"first": number}, "name": name, "dtype": "FLOAT", "device": -1}
    return {**fields, "variabletype": kind, **more}


def model(x="x", w="w", y="y"):
    config = {
        "updater": {"rate": 0.001, "mode": "x"},
        "dataSetFeatureMapping": [x],
        "lossVariables": [y],
        "trainEvaluationLabels": {y: 0},
    }
    node = {
        "id": 3,
        "name": y,
        "opType": "CUSTOM",
        "opNum": -5176033361941572836,
        "opName": "add",
        "inputPaired": [{"first": 1}, {"first": 2}],
        "output": [2],
        "outputNames": [y],
        "extraParams": [0.5],
        "extraBools": [True],
        "varControlDeps": [w],
        "properties": [
            {"name": "frameName", "s": ["x"]},
            {"name": "operand", "s": [w]},
            {"name": "table", "a": [matrix()]},
        ],
        "scalar": flat_array(struct.pack(">f", 2), [0, 8192, 1, 99]),
    }
    return {
        "variables": [
            variable(1, x, "PLACEHOLDER", shape=[-1, 3]),
            variable(2, w, "VARIABLE", ndarray=matrix(), controlDepForOp=[y]),
            variable(3, y, "ARRAY"),
        ],
        "nodes": [node],
        "placeholders": [x],
        "lossVariables": [y],
        "trainingConfig": json.dumps(config),
        "updaterState": [
            {"paramName": w, "updaterStateKeys": ["M"], "updaterStateValues": [matrix()]}
        ],
    }
