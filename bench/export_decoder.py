"""Exports the trained GPT-2 to the file that the command line names."""

import sys
import warnings

import torch
import transformers
from torch import Tensor, nn

from bench.decoder import CACHE, REPOSITORY
from bench.export import OPSET


class CachedDecoder(nn.Module):
    """GPT-2 with its cache as plain inputs and outputs."""

    def __init__(self) -> None:
        super().__init__()
        self.model = transformers.GPT2LMHeadModel.from_pretrained(REPOSITORY, attn_implementation="eager")

    def forward(self, tokens: Tensor, mask: Tensor, *past: Tensor) -> tuple[Tensor, ...]:
        cache = transformers.DynamicCache()
        for layer, (key, value) in enumerate(zip(past[::2], past[1::2], strict=True)):
            cache.update(key, value, layer)
        positions = mask.cumsum(1)[:, past[0].shape[2] :] - 1
        result = self.model(tokens, past_key_values=cache, attention_mask=mask, position_ids=positions)
        return result.logits, *(part for layer in cache.layers for part in (layer.keys, layer.values))


def main() -> None:
    past = [torch.zeros(2, 12, 5, 64) for _ in CACHE]
    axes = {"tokens": {0: "batch", 1: "fresh"}, "mask": {0: "batch", 1: "total"}}
    axes |= {name: {0: "batch", 2: "past"} for name in CACHE}
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        torch.onnx.export(
            CachedDecoder().eval(),
            (torch.ones(2, 3, dtype=torch.int64), torch.ones(2, 8, dtype=torch.int64), *past),
            sys.argv[1],
            input_names=list(axes),
            output_names=["logits", *(f"next_{name}" for name in CACHE)],
            dynamic_axes=axes,
            opset_version=OPSET,
            dynamo=False,
        )


if __name__ == "__main__":
    main()
