"""Quantises a network with ONNX Runtime's quantiser, calibrated on random inputs."""

import numpy as np
import onnx
from onnxruntime import quantization as ort

# The static forms have uint8 activations unless they say otherwise. All have int8 weights.
FORMS = {
    "qdq": (ort.QuantFormat.QDQ, ort.QuantType.QUInt8),
    "signed_qdq": (ort.QuantFormat.QDQ, ort.QuantType.QInt8),
    "qoperator": (ort.QuantFormat.QOperator, ort.QuantType.QUInt8),
    "dynamic": None,
}


class RandomInputs(ort.CalibrationDataReader):
    def __init__(self, path, count=4):
        random = np.random.default_rng(0)

        def sample(tensor):
            shape = [dimension.dim_value for dimension in tensor.shape.dim]
            dtype = onnx.helper.tensor_dtype_to_np_dtype(tensor.elem_type)
            return random.uniform(-1, 1, shape).astype(dtype) if dtype.kind == "f" else np.ones(shape, dtype)

        inputs = onnx.load(path).graph.input
        self.samples = iter([{one.name: sample(one.type.tensor_type) for one in inputs} for _ in range(count)])

    def get_next(self):
        return next(self.samples, None)


def quantize(source, target, form):
    if FORMS[form] is None:
        return ort.quantize_dynamic(source, target, weight_type=ort.QuantType.QInt8)
    layout, activations = FORMS[form]
    return ort.quantize_static(
        source,
        target,
        RandomInputs(source),
        quant_format=layout,
        per_channel=True,
        activation_type=activations,
        weight_type=ort.QuantType.QInt8,
    )
