"""Ranks sentences by their likeness to the first. It needs tokenizers and huggingface_hub, and downloads MiniLM.

python embed_sentences.py "A cat sleeps." "Rates rose." "The kitten is napping."
"""

import sys

import numpy as np
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

import stretto

REPOSITORY = "Xenova/all-MiniLM-L6-v2"

sentences = sys.argv[1:]
engine = stretto.load(hf_hub_download(REPOSITORY, "onnx/model.onnx"))
tokenizer = Tokenizer.from_file(hf_hub_download(REPOSITORY, "tokenizer.json"))
tokenizer.enable_padding()  # to the longest of the batch, since the engine takes any length

tokens = tokenizer.encode_batch(sentences)
ids, mask = np.array([each.ids for each in tokens]), np.array([each.attention_mask for each in tokens])
states = engine.run({"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)})

embeddings = (states["last_hidden_state"] * mask[..., np.newaxis]).sum(axis=1)
embeddings /= np.linalg.norm(embeddings, axis=1, keepdims=True)
for likeness, sentence in sorted(zip(embeddings[1:] @ embeddings[0], sentences[1:], strict=True), reverse=True):
    print(f"{likeness:5.2f}  {sentence}")
