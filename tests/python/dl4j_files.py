"""Small DL4J archives, written without a JVM."""

import json
import struct
import zipfile

import numpy as np

CONF = "org.deeplearning4j.nn.conf."


def text(words):
    return struct.pack(">H", len(words)) + words.encode()


def row(values):
    """A float32 array of shape [1, N] as Nd4j.write stores it."""
    info = np.array([2, 1, len(values), len(values), 1, 8192, 1, 99], ">i8")
    return b"".join(
        text("MIXED_DATA_TYPES") + struct.pack(">q", len(part)) + text(name) + part.tobytes()
        for name, part in [("LONG", info), ("FLOAT", np.asarray(values, ">f4"))]
    )


def standardizer(mean, deviation):
    head = text("NORMALIZER") + struct.pack(">i", 1) + text("STANDARDIZE") + b"\0"
    return head + row(mean) + row(deviation)


def layer(kind, activation="TanH", **fields):
    function = {"@class": f"org.nd4j.linalg.activations.impl.Activation{activation}"}
    return {"@class": f"{CONF}layers.{kind}", "activationFn": function, **fields}


def stack(*layers, **preprocessors):
    by_index = {key.removeprefix("at"): value for key, value in preprocessors.items()}
    return {"confs": [{"layer": each} for each in layers], "inputPreProcessors": by_index}


def write(path, configuration, values, method=zipfile.ZIP_DEFLATED, folder="", **more):
    with zipfile.ZipFile(path, "w", method) as archive:
        members = {"configuration.json": json.dumps(configuration), "coefficients.bin": row(values)}
        for name, content in (members | {f"{key}.bin": more[key] for key in more}).items():
            archive.writestr(zipfile.ZipInfo(folder + name), content, method)
    return path


def perceptron(path, **options):
    """Its parameters are 0.00, 0.01 and so on."""
    layers = layer("DenseLayer", nin=2, nout=3), layer("OutputLayer", "Identity", nin=3, nout=2)
    return write(path, stack(*layers), np.arange(17) / 100, **options)


def branching(path):
    """A graph in the spelling of release 0.8, which stores no order."""

    def vertex(kind, preprocessor=None, **fields):
        inner = {kind: {"activationFn": {"TanH": {}}, **fields}}
        return {"LayerVertex": {"layerConf": {"layer": inner}, "preProcessor": preprocessor}}

    image = {"feedForwardToCnn": {"inputHeight": 2, "inputWidth": 2, "numChannels": 1}}
    vertices = {
        "c": vertex("convolution", image, nin=1, nout=2, kernelSize=[2, 2], stride=[1, 1]),
        "p": vertex("GlobalPooling", poolingType="MAX"),
        "r": vertex("gravesLSTM", nin=1, nout=1),
        "l": {"LastTimeStepVertex": {}},
        "m": {"MergeVertex": {}},
    }
    inputs = {"c": ["a"], "p": ["c"], "r": ["b"], "l": ["r"], "m": ["p", "l"]}
    # jansson crashes if its buffer fails to grow at a closing quote, so it grows once, at first.
    ends = {"longest": "-" * 100, "networkInputs": ["a", "b"], "networkOutputs": ["m"]}
    return write(
        path,
        ends | {"vertices": vertices, "vertexInputs": inputs},
        np.arange(25) / 25,
        zipfile.ZIP_STORED,
    )
