"""Writes sample.onnx beside this file: python generate.py. It needs numpy and onnx.

The network is a small image classifier with seeded random weights. It is untrained, and is there to be tuned: it
has the layers of real networks, and some of them twice, so that tasks have weights above 1.
"""

from pathlib import Path

import numpy as np
import onnx
from onnx import helper, numpy_helper

IMAGE = [1, 3, 128, 128]
CLASSES = 10


class Network:
    def __init__(self) -> None:
        self.random = np.random.default_rng(0)
        self.nodes: list[onnx.NodeProto] = []
        self.weights: list[onnx.TensorProto] = []

    def weight(self, name: str, shape: list[int], low: float, high: float) -> str:
        values = self.random.uniform(low, high, shape).astype(np.float32)
        self.weights.append(numpy_helper.from_array(values, name))
        return name

    def node(self, op: str, name: str, inputs: list[str], **attributes: int | list[int]) -> str:
        node = helper.make_node(op, inputs, [name], name)
        node.attribute.extend(helper.make_attribute(key, value) for key, value in attributes.items())
        self.nodes.append(node)
        return name

    def conv_norm(self, name: str, x: str, shape: list[int], stride: int = 1, groups: int = 1) -> str:
        """`shape` is the number of filters, the channels that each reads, and the kernel's size."""
        filters, channels, kernel = shape
        bound = (6 / (channels * kernel * kernel)) ** 0.5
        weights = self.weight(f"{name}.weights", [filters, channels, kernel, kernel], -bound, bound)
        x = self.node("Conv", f"{name}.conv", [x, weights], strides=[stride] * 2, pads=[kernel // 2] * 4, group=groups)
        ranges = {"scale": (0.5, 1.0), "shift": (-0.2, 0.2), "mean": (-0.2, 0.2), "variance": (0.8, 1.2)}
        statistics = [self.weight(f"{name}.{part}", [filters], *span) for part, span in ranges.items()]
        return self.node("BatchNormalization", f"{name}.norm", [x, *statistics])

    def relu(self, name: str, x: str) -> str:
        return self.node("Relu", f"{name}.relu", [x])

    def residual_block(self, name: str, x: str, channels: int) -> str:
        inner = self.relu(f"{name}.a", self.conv_norm(f"{name}.a", x, [channels, channels, 3]))
        inner = self.conv_norm(f"{name}.b", inner, [channels, channels, 3])
        return self.relu(name, self.node("Add", f"{name}.add", [inner, x]))

    def separable_block(self, name: str, x: str, channels: int, filters: int) -> str:
        x = self.conv_norm(f"{name}.depthwise", x, [channels, 1, 3], stride=2, groups=channels)
        x = self.conv_norm(f"{name}.pointwise", self.relu(f"{name}.depthwise", x), [filters, channels, 1])
        return self.relu(name, x)


def sample() -> onnx.ModelProto:
    net = Network()
    x = net.relu("stem", net.conv_norm("stem", "image", [32, 3, 3], stride=2))
    x = net.node("MaxPool", "stem.pool", [x], kernel_shape=[2, 2], strides=[2, 2])
    x = net.residual_block("block1", x, 32)
    x = net.residual_block("block2", x, 32)
    x = net.separable_block("block3", x, 32, 128)
    x = net.node("Flatten", "head.flatten", [net.node("GlobalAveragePool", "head.pool", [x])])
    head = [net.weight("head.weights", [CLASSES, 128], -0.2, 0.2), net.weight("head.bias", [CLASSES], -0.1, 0.1)]
    net.node("Softmax", "scores", [net.node("Gemm", "head.dense", [x, *head], transB=1)])

    image = helper.make_tensor_value_info("image", onnx.TensorProto.FLOAT, IMAGE)
    scores = helper.make_tensor_value_info("scores", onnx.TensorProto.FLOAT, [1, CLASSES])
    graph = helper.make_graph(net.nodes, "sample", [image], [scores], net.weights)
    model = helper.make_model(
        graph, opset_imports=[helper.make_opsetid("", 17)], ir_version=8, producer_name="Tilesmith"
    )
    onnx.checker.check_model(model, full_check=True)
    return model


if __name__ == "__main__":
    onnx.save(sample(), Path(__file__).with_name("sample.onnx"))
