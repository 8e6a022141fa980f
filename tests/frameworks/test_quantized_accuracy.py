"""Trained models keep their answers in int8: pictures against ONNX Runtime's quantiser, and text against float32."""

import itertools
from importlib import resources

import numpy as np
import onnxruntime
import pytest
import timm
import transformers
from huggingface_hub import hf_hub_download
from PIL import Image
from tokenizers import Tokenizer
from torch import nn

import stretto
from bench.decoder import REPOSITORY, decoder_feeds, decoder_file
from bench.engines import runner_of
from bench.export import export
from bench.quantized_files import quantize_in_onnxruntime
from bench.suite import cached_file, image_feeds

CROPS = 500
MEAN, DEVIATION = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)
PHOTOGRAPHS = {
    "calibration": {
        "skimage.data": "astronaut.png coffee.png brick.png coins.png grass.png hubble_deep_field.jpg retina.jpg",
        "sklearn.datasets.images": "china.jpg",
    },
    "judgement": {
        "skimage.data": "chelsea.png rocket.jpg motorcycle_left.png camera.png gravel.png ihc.png clock_motion.png",
        "sklearn.datasets.images": "flower.jpg",
    },
}


def crops(purpose: str):
    """Squares of random size and place from one photograph after another, as a classifier takes them."""
    photographs = [
        Image.open(resources.files(package) / name).convert("RGB")
        for package, names in PHOTOGRAPHS[purpose].items()
        for name in names.split()
    ]
    rng = np.random.default_rng(0)
    for photograph in itertools.islice(itertools.cycle(photographs), CROPS):
        side = int(min(photograph.size) * rng.uniform(0.4, 1))
        left, top = (rng.integers(size - side + 1) for size in photograph.size)
        crop = photograph.resize((224, 224), Image.Resampling.BICUBIC, (left, top, left + side, top + side))
        yield {"image": np.float32((np.asarray(crop) / 255 - MEAN) / DEVIATION).transpose(2, 0, 1)[None].copy()}


def trained_resnet(name: str):
    def write(path):
        model = timm.create_model(name, pretrained=True).eval()
        export(model, image_feeds(np.random.default_rng(0)), path, "torchscript")

    return cached_file(f"{name}.onnx", write)


def exact_session(path):
    """On processors without VNNI, ONNX Runtime's default int8 kernels saturate, which would flatter Stretto."""
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.x64quantprecision", "1")
    options.intra_op_num_threads = 1  # an idle session's workers would spin while the other engines run
    session = onnxruntime.InferenceSession(path, options)
    return lambda feeds: session.run(None, feeds)


@pytest.mark.parametrize("name", ["resnet18.a1_in1k", "resnet50.a1_in1k"])
def test_resnet_agrees_with_float32_as_often_as_in_onnx_runtime(name):
    path = trained_resnet(name)
    their_file = cached_file(
        f"{name}.int8.static.onnx",
        lambda target: quantize_in_onnxruntime(path, target, crops("calibration")),
    )
    ours = stretto.quantize(path, crops("calibration"), progress=False, threads=1)
    runners = [exact_session(path), runner_of(ours), exact_session(their_file)]
    expected, actual, theirs = np.array([[run(x)[0].argmax() for run in runners] for x in crops("judgement")]).T

    print(f"{name}: Stretto {np.mean(actual == expected):.1%}, ONNX Runtime {np.mean(theirs == expected):.1%}")
    assert len(set(expected)) > 20
    assert np.mean(actual == expected) >= np.mean(theirs == expected)


SUBJECTS = (
    "the film|this sequel|her new novel|the hotel|our dinner|the soundtrack|this laptop|the second act|his performance|"
    "the service|that documentary|the last chapter|their debut album|the plot"
)
VERDICTS = (
    "is a quiet triumph|was a tedious mess|never quite finds its feet|left me grinning for days|is fine, I suppose|"
    "is not as bad as people say|feels cheap and hurried|rewards every minute of patience|could have been so much more|"
    "is hardly a masterpiece|has real warmth and wit|was about what you would expect|collapses under its own weight|"
    "isn't without charm|made me want my money back|is uneven but often moving|does the job"
)
ASIDES = (
    ".|!|, although the ending drags.|, and I would happily go back.|, despite a few clumsy moments early on.|"
    " - at least until the novelty wears off.|, which surprised everyone I went with.|"
    ", but the price is hard to justify.|"
    ", and after two and a half hours I had made up my mind about the people responsible for it."
)


def reviews() -> list[str]:
    """Praise, blame and much that is neither, all different."""
    parts = itertools.product(SUBJECTS.split("|"), VERDICTS.split("|"), ASIDES.split("|"))
    sentences = [f"{subject} {verdict}{aside}" for subject, verdict, aside in parts]
    return np.random.default_rng(0).permutation(sentences).tolist()


def text_batches(repository: str, sentences: list[str], inputs: list[str]):
    tokenizer = Tokenizer.from_file(hf_hub_download(repository, "tokenizer.json"))
    tokenizer.enable_padding()
    fields = {"input_ids": "ids", "attention_mask": "attention_mask", "token_type_ids": "type_ids"}
    for start in range(0, len(sentences), 8):
        encoded = tokenizer.encode_batch(sentences[start : start + 8])
        yield {name: np.int64([getattr(sentence, fields[name]) for sentence in encoded]) for name in inputs}


def in_float32_and_int8(path, inputs: list[str], read):
    """What `read` makes of the feeds and the first output, for 200 sentences that the calibration has not seen."""
    vocabulary = "Xenova/all-MiniLM-L6-v2"  # both models have BERT's, uncased
    engine = stretto.quantize(path, text_batches(vocabulary, reviews()[200:264], inputs), progress=False)
    report = engine.quantization_report(as_dict=True)
    assert report["quantized_layers"] == len(report["layers"]) > 30
    batches = list(text_batches(vocabulary, reviews()[:200], inputs))
    return [np.concatenate([read(x, run(x)[0]) for x in batches]) for run in (exact_session(path), runner_of(engine))]


class Sentiment(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        name = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"
        self.model = transformers.AutoModelForSequenceClassification.from_pretrained(name)

    def forward(self, input_ids, attention_mask):
        return self.model(input_ids=input_ids, attention_mask=attention_mask).logits


def test_distilbert_keeps_its_verdicts():
    example = {"input_ids": np.int64([[101, 2204, 102, 0]]), "attention_mask": np.int64([[1, 1, 1, 0]])}
    path = cached_file(
        "distilbert_sst2.onnx", lambda to: export(Sentiment().eval(), example, to, "torchscript", ("batch", "sequence"))
    )
    expected, actual = in_float32_and_int8(path, list(example), lambda _, logits: logits.argmax(1))
    print(f"agreement {np.mean(actual == expected):.1%}")
    assert 0.25 < expected.mean() < 0.75
    assert np.mean(actual == expected) >= 0.98


def test_minilm_keeps_its_embeddings():
    def embed(feeds, states):
        pooled = (states * feeds["attention_mask"][..., None]).sum(axis=1)
        return pooled / np.linalg.norm(pooled, axis=1, keepdims=True)

    path = hf_hub_download("Xenova/all-MiniLM-L6-v2", "onnx/model.onnx")
    expected, actual = in_float32_and_int8(path, ["input_ids", "attention_mask", "token_type_ids"], embed)
    cosines = (expected * actual).sum(axis=1)
    print(f"cosines: least {cosines.min():.4f}, mean {cosines.mean():.4f}")
    assert (expected @ expected.T).mean() < 0.5
    assert cosines.min() >= 0.99


@pytest.mark.parametrize(("weights", "rise"), [("int8", 1.02), ("int4", 1.25)])
def test_gpt2_keeps_its_perplexity_with_narrow_weights(weights, rise):
    text = (
        "The river runs through the middle of the old town, and for most of the year it is shallow enough to wade "
        "across. In the spring, when the snow melts in the mountains, the water rises by several feet and the people "
        "who live along the banks move their furniture upstairs. The first bridge was built of wood in the twelfth "
        "century. It was destroyed by a flood, rebuilt in stone, and widened again when the railway arrived."
    )
    tokens = transformers.AutoTokenizer.from_pretrained(REPOSITORY).encode(text)

    def perplexity(run):
        logits = run(decoder_feeds(tokens[:-1]))[0][0].astype(np.float64)
        return np.exp(np.mean(np.logaddexp.reduce(logits, axis=1) - logits[np.arange(len(logits)), tokens[1:]]))

    expected = perplexity(exact_session(decoder_file()))
    actual = perplexity(runner_of(stretto.load(decoder_file(), weights=weights)))
    print(f"perplexity {expected:.2f} in float32, {actual:.2f} with {weights} weights")
    assert actual <= rise * expected
