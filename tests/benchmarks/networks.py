"""Exports the benchmark's networks to ONNX: python networks.py FOLDER [NAME...].

A NAME that is not listed here is one of torchvision's classifiers. NAME.FORM, such as resnet50.qdq, is a network
quantised in one of the forms of quantizing.py. NAME.varying has the open sizes batch, height and width.
"""

import argparse
import itertools
from pathlib import Path

import torch
import torchvision


def with_varied_norms(network):
    """Fresh batch norms are the identity, which would hide a wrong fold and let activations die away."""
    for module in network.modules():
        if isinstance(module, torch.nn.modules.batchnorm._BatchNorm):
            module.momentum = 1.0
            torch.nn.init.uniform_(module.weight, 0.5, 1.5)
            torch.nn.init.uniform_(module.bias, -0.2, 0.2)
    return network


def calibrated(network, shape):
    """Takes the batch norms' statistics from one random batch."""
    with torch.no_grad():
        with_varied_norms(network).train()(torch.rand(2, *shape[1:]) * 2 - 1)
    return network, {"input": torch.rand(shape)}


def dcgan():
    widths = [100, 1024, 512, 256, 128]
    layers = []
    for position, (before, after) in enumerate(itertools.pairwise(widths)):
        stride, padding = (2, 1) if position else (1, 0)
        layers += [
            torch.nn.ConvTranspose2d(before, after, 4, stride, padding, bias=False),
            torch.nn.BatchNorm2d(after),
            torch.nn.ReLU(),
        ]
    layers += [torch.nn.ConvTranspose2d(widths[-1], 3, 4, 2, 1, bias=False), torch.nn.Tanh()]
    return calibrated(torch.nn.Sequential(*layers), (1, 100, 1, 1))


class HiddenStates(torch.nn.Module):
    def __init__(self, encoder):
        super().__init__()
        self.encoder = encoder

    def forward(self, input_ids, attention_mask):
        return self.encoder(input_ids=input_ids, attention_mask=attention_mask).last_hidden_state


def bert_base():
    import transformers

    encoder = transformers.BertModel(transformers.BertConfig(attn_implementation="eager"), add_pooling_layer=False)
    tokens = torch.randint(0, 30000, (1, 128))
    return HiddenStates(encoder), {"input_ids": tokens, "attention_mask": torch.ones_like(tokens)}


def timm_network(name, pretrained):
    import timm

    return timm.create_model(name, pretrained=pretrained), {"input": torch.rand(IMAGE)}


IMAGE = (1, 3, 224, 224)
BUILDERS = {
    "dcgan": dcgan,
    "bert_base": bert_base,
    "resnet3d_18": lambda: calibrated(torchvision.models.video.r3d_18(), (1, 3, 16, 112, 112)),
    "vit_small": lambda: timm_network("vit_small_patch16_224", pretrained=False),
    "resnet50_trained": lambda: timm_network("resnet50.a1_in1k", pretrained=True),
}
DOWNLOADS = {
    "minilm": ("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx"),
    "minilm_quantized": ("Xenova/all-MiniLM-L6-v2", "onnx/model_quantized.onnx"),
}
NAMES = ["resnet18", "resnet50", "mobilenet_v2", *BUILDERS, *DOWNLOADS]


def export_network(name, folder, batch=1):
    """Returns the network's file in `folder`, which is written unless it is there already."""
    path = folder / (f"{name}.onnx" if batch == 1 else f"{name}_batch{batch}.onnx")
    if path.exists():
        return path
    folder.mkdir(parents=True, exist_ok=True)
    partial = path.with_suffix(".partial")
    name, varies = name.removesuffix(".varying"), name.endswith(".varying")
    if "." in name:
        from quantizing import quantize

        network, form = name.split(".")
        quantize(export_network(network, folder, batch), partial, form)
    elif name in DOWNLOADS:
        import huggingface_hub

        partial.write_bytes(Path(huggingface_hub.hf_hub_download(*DOWNLOADS[name])).read_bytes())
    else:
        torch.manual_seed(0)
        network, inputs = (
            BUILDERS[name]() if name in BUILDERS else calibrated(torchvision.models.get_model(name), IMAGE)
        )
        torch.onnx.export(
            network.eval(),
            tuple(torch.cat([tensor] * batch) for tensor in inputs.values()),
            str(partial),
            input_names=list(inputs),
            output_names=["output"],
            dynamic_axes={"input": {0: "batch", 2: "height", 3: "width"}} if varies else None,
            opset_version=17,
            dynamo=False,
        )
    return partial.rename(path)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"default: {' '.join(NAMES)}")
    parser.add_argument("--batch", type=int, default=1, help="downloaded networks keep their symbolic sizes")
    arguments = parser.parse_args()
    for network_name in arguments.names or NAMES:
        print(export_network(network_name, arguments.folder, arguments.batch), flush=True)
