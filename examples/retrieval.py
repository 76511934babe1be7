"""Retrieval: kernels get a function that finds solved problems like the one in hand.

Its AIMO 3 authors scored 30 to 38 of 50, against about 39 without it: the model followed the
examples. It compares all-MiniLM-L6-v2 embeddings, which need `pip install '.[embeddings]'`.
Without that extra it says so, and compares words.
"""

import logging
import re
import zlib
from functools import cache
from importlib.util import find_spec

import numpy as np

# Put your own here, such as the `problem` and `text` of the right rows of `aimo export`.
SOLVED = (
    ("Find the last three digits of 3^2024.", "They are pow(3, 2024, 1000) = 481."),
    ("How many positive divisors has 720?", "It is 2^4 * 3^2 * 5, so it has 5 * 3 * 2 = 30."),
    ("In how many ways can dominoes tile a 2 by 10 board?", "T(n) = T(n-1) + T(n-2) gives 89."),
    ("How many permutations of 5 letters fix none?", "Inclusion and exclusion gives 44."),
    ("A triangle has sides 13, 14 and 15. Find its inradius.", "Heron: area 84, so 84 / 21 = 4."),
    ("Find the sum of the squared roots of x^2 - 7x + 5.", "By Vieta, 7^2 - 2 * 5 = 39."),
)


def model_files():
    """The tokenizer and the weights. With no internet, return the paths of your own copies."""
    if not find_spec("onnxruntime"):
        logging.warning("Retrieval compares words, since the embeddings extra is not installed.")
        return ()
    from huggingface_hub import hf_hub_download

    names = ("tokenizer.json", "onnx/model.onnx")
    return tuple(hf_hub_download("Xenova/all-MiniLM-L6-v2", name) for name in names)


MODEL_FILES = model_files()


@cache
def load_model():
    import onnxruntime
    from tokenizers import Tokenizer

    tokenizer, options = Tokenizer.from_file(MODEL_FILES[0]), onnxruntime.SessionOptions()
    tokenizer.enable_truncation(256)
    tokenizer.no_padding()
    options.intra_op_num_threads = 1
    return tokenizer, onnxruntime.InferenceSession(MODEL_FILES[1], options)


def embed(text):
    if MODEL_FILES:
        tokenizer, model = load_model()
        ids = np.array([tokenizer.encode(text).ids])
        inputs = {"input_ids": ids, "attention_mask": 0 * ids + 1, "token_type_ids": 0 * ids}
        vector = model.run(None, inputs)[0][0].mean(axis=0)
    else:
        words = {zlib.crc32(word.encode()) % 1024 for word in re.findall(r"\w+", text.lower())}
        vector = np.bincount([*words], minlength=1024) if words else np.ones(1024)
    return vector / np.linalg.norm(vector)


VECTORS = np.array([embed(problem) for problem, _ in SOLVED])  # made once, and sent to each kernel


def similar_problems(query: str, count: int = 2) -> None:
    """Print the solved problems that are most like the query, with their solutions."""
    for place in np.argsort(-VECTORS @ embed(query))[:count]:
        print("Problem: {}\nSolution: {}\n".format(*SOLVED[place]))


class CFG:
    preload = (similar_problems,)
    readable_paths = MODEL_FILES
    jupyter_timeout = 20  # a kernel's first search loads the model
