"""Builds the suite's architectures with seeded random weights and exports them to ONNX."""

import argparse
import tempfile
import warnings
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import timm
import torch
import torchvision
import transformers
from torch import Tensor, nn

from bench.suite import EXPORTED, EXPORTERS, SUITE, VARIANTS, Feeds, exported_path

OPSET = 18


class Encoder(nn.Module):
    """A BERT encoder that gives its last hidden state alone."""

    def __init__(self, width: int, layers: int) -> None:
        super().__init__()
        config = transformers.BertConfig(hidden_size=width, num_hidden_layers=layers, intermediate_size=4 * width)
        self.bert = transformers.BertModel(config, add_pooling_layer=False)

    def forward(self, input_ids: Tensor, attention_mask: Tensor) -> Tensor:
        state: Tensor = self.bert(input_ids=input_ids, attention_mask=attention_mask).last_hidden_state
        return state


class BiLstm(nn.Module):
    """Two stacked bidirectional layers of 256 units."""

    def __init__(self) -> None:
        super().__init__()
        self.lstm = nn.LSTM(256, 256, num_layers=2, bidirectional=True, batch_first=True)

    def forward(self, frames: Tensor) -> Tensor:
        states: Tensor = self.lstm(frames)[0]
        return states


def original_resnet50() -> nn.Module:
    """With each stage's stride on its first convolution, as in Keras; torchvision has it on the second."""
    model = torchvision.models.resnet50()
    for stage in (model.layer2, model.layer3, model.layer4):
        stage[0].conv1.stride, stage[0].conv2.stride = stage[0].conv2.stride, stage[0].conv1.stride
    return model


ARCHITECTURES: dict[str, Callable[[], nn.Module]] = {
    "resnet18": torchvision.models.resnet18,
    "resnet50": torchvision.models.resnet50,
    "resnet50_v1": original_resnet50,
    "resnet50_free": torchvision.models.resnet50,
    "mobilenet_v2": torchvision.models.mobilenet_v2,
    "efficientnet_b0": torchvision.models.efficientnet_b0,
    "vit_b16": lambda: timm.create_model("vit_base_patch16_224"),
    "bert_base": lambda: Encoder(width=768, layers=12),
    "minilm": lambda: Encoder(width=384, layers=6),
    "bilstm": BiLstm,
    "dla34": lambda: timm.create_model("dla34"),
    "res2net50": lambda: timm.create_model("res2net50_26w_4s"),
    "fbnet_c": lambda: timm.create_model("fbnetc_100"),
    "pit_xs": lambda: timm.create_model("pit_xs_224"),
    "edgenext_xs": lambda: timm.create_model("edgenext_x_small"),
}


def randomise_offsets(model: nn.Module) -> None:
    """Moves biases off zero and scales off one, where an exporter would drop or merge them as no trained model's."""
    for parameter in model.parameters():
        if parameter.ndim == 1:
            parameter.add_(0.02 * torch.randn_like(parameter))


def settle_batch_norms(model: nn.Module) -> None:
    """Gives each batch norm the statistics of its input, without which a random network's signal dies or explodes."""
    norms = [module for module in model.modules() if isinstance(module, nn.BatchNorm2d)]
    for norm in norms:
        norm.momentum = 1.0
        norm.train()
    if norms:
        model(torch.randn(4, 3, 224, 224))


def build(name: str) -> nn.Module:
    """The model in inference mode, with the same weights on every call."""
    torch.manual_seed(0)
    model = ARCHITECTURES[name]().eval()
    with torch.no_grad():
        randomise_offsets(model)
        settle_batch_norms(model)
    return model.eval()


def export(model: nn.Module, feeds: Feeds, path: Path, exporter: str, free_axes: Sequence[str] = ()) -> None:
    """Writes one self-contained file. `free_axes` names the leading axes of every input that may vary."""
    axes = {axis: name for axis, name in enumerate(free_axes) if name}
    example = [torch.from_numpy(array) for array in feeds.values()]
    options: Mapping[str, object] = {}
    if axes and exporter == "dynamo":
        # torch.export takes a size of 1 for a constant.
        example = [torch.cat([tensor, tensor]) for tensor in example]
        options = {"dynamic_shapes": [axes] * len(feeds)}
    elif axes:
        options = {"dynamic_axes": dict.fromkeys([*feeds, "output"], axes)}

    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent) as folder, warnings.catch_warnings():
        warnings.simplefilter("ignore")
        draft = Path(folder, path.name)
        torch.onnx.export(
            model,
            tuple(example),
            draft,
            input_names=list(feeds),
            output_names=["output"],
            opset_version=OPSET,
            dynamo=exporter == "dynamo",
            external_data=False,
            verbose=False,
            **options,
        )
        draft.replace(path)


def ensure_exported(name: str, exporter: str = "dynamo") -> Path:
    """The suite model's file, which is written if it is missing."""
    path = exported_path(name, exporter)
    if not path.exists():
        model = (SUITE | VARIANTS)[name]
        export(build(name), model.feeds(), path, exporter, model.free_axes)
    return path


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m bench.export", description=__doc__)
    parser.add_argument("--models", nargs="+", choices=[*EXPORTED, *VARIANTS], default=EXPORTED)
    parser.add_argument("--exporters", nargs="+", choices=EXPORTERS, default=EXPORTERS)
    arguments = parser.parse_args()
    for name in arguments.models:
        for exporter in arguments.exporters:
            print(ensure_exported(name, exporter), flush=True)


if __name__ == "__main__":
    main()
