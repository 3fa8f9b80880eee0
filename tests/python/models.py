"""Small models for the tests, each with its answer in NumPy."""

import numpy as np
import onnx
from onnx import numpy_helper, parser

WEIGHTS = np.random.default_rng(0).standard_normal((8, 4)).astype(np.float32)


def parsed(graph, **weights):
    model = parser.parse_model(f'<ir_version: 9, opset_import: ["" : 19]> {graph}')
    model.graph.initializer.extend(numpy_helper.from_array(array, name) for name, array in weights.items())
    return model


def dense(rows="rows", weights=WEIGHTS):
    """It gives what `dense_answer` does."""
    graph = f"dense (float[{rows}, 8] x) => (float[{rows}, 4] y, float[{rows}, 4] z) {{ y = MatMul(x, w) z = Relu(y) }}"
    return parsed(graph, w=weights)


def dense_answer(x, weights=WEIGHTS):
    return [x @ weights, np.maximum(x @ weights, 0)]


def saved(model, file, **options):
    onnx.save(model, file, **options)
    return file


def floats(*shape):
    return np.random.default_rng(sum(shape)).standard_normal(shape).astype(np.float32)


def assert_close(outputs, expected):
    assert len(outputs) == len(expected)
    for output, answer in zip(outputs, expected, strict=True):
        np.testing.assert_allclose(output, answer, rtol=1e-4, atol=1e-4, strict=True)
