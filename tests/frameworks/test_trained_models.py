"""Trained models from Hugging Face agree with ONNX Runtime, and give sensible answers."""

import json
import subprocess
import sys

import numpy as np
import pytest
import timm
from huggingface_hub import hf_hub_download
from PIL import Image
from tokenizers import Tokenizer

import stretto
from bench.engines import Workload, prepare_onnxruntime
from bench.export import export
from bench.suite import corpus_path, image_feeds, relative_error

MEAN, DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def run_and_compare(path, feeds):
    (expected,) = prepare_onnxruntime(Workload("trained", path, feeds), threads=0)()(feeds)
    (actual,) = stretto.load(path).run(feeds).values()
    assert relative_error(actual, expected) <= 1e-4
    return actual


def test_minilm_puts_like_sentences_together():
    repository = "Xenova/all-MiniLM-L6-v2"
    tokenizer = Tokenizer.from_file(hf_hub_download(repository, "tokenizer.json"))
    tokenizer.enable_padding()
    sentences = tokenizer.encode_batch(["A cat sleeps on the sofa.", "The kitten is napping.", "Interest rates rose."])
    fields = {"input_ids": "ids", "attention_mask": "attention_mask", "token_type_ids": "type_ids"}
    feeds = {name: np.int64([getattr(sentence, field) for sentence in sentences]) for name, field in fields.items()}

    states = run_and_compare(hf_hub_download(repository, "onnx/model.onnx"), feeds)
    pooled = (states * feeds["attention_mask"][..., None]).sum(axis=1)
    cat, kitten, rates = pooled / np.linalg.norm(pooled, axis=1, keepdims=True)
    assert cat @ kitten > cat @ rates + 0.3


@pytest.fixture(scope="module")
def resnet(tmp_path_factory):
    path = tmp_path_factory.mktemp("resnet") / "resnet18.onnx"
    model = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    export(model, image_feeds(np.random.default_rng(0)), path, "dynamo")
    return path


@pytest.fixture
def chelsea():
    return corpus_path("photos/chelsea.png") or pytest.skip("STRETTO_CORPUS does not name the corpus folder")


def test_resnet_agrees_on_a_photograph(resnet, chelsea):
    pixels = np.asarray(Image.open(chelsea).convert("RGB").resize((224, 224), Image.Resampling.BILINEAR))
    run_and_compare(resnet, {"image": np.float32((pixels / 255 - MEAN) / DEVIATION).transpose(2, 0, 1)[None].copy()})


def test_the_command_calls_chelsea_a_cat(resnet, chelsea, tmp_path):
    labels = tmp_path / "imagenet.txt"
    labels.write_text("\n".join(timm.data.ImageNetInfo().label_descriptions(detailed=False)))
    scaling = ["--mean", ",".join(map(str, MEAN)), "--std", ",".join(map(str, DEVIATION))]
    command = [sys.executable, "-m", "stretto", "run", resnet, chelsea, *scaling, "--labels", labels, "--json"]
    best = json.loads(subprocess.check_output(command))["classes"]["rows"][0][0]
    assert "cat" in best["label"].replace(",", "").split()
