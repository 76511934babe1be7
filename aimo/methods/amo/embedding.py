"""Embeds approaches with all-MiniLM-L6-v2 if it is available, or else as bags of words."""

import asyncio
import re
from collections.abc import Callable, Sequence
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from aimo.errors import UsageError

Vectors = NDArray[np.float64]  # one row for each text, of length 1 or 0

MODEL = "Xenova/all-MiniLM-L6-v2"
FILES = ["tokenizer.json", "onnx/model.onnx"]
_MOST_TOKENS = 256  # what the model was trained for
_MOST_SECONDS = 30.0


def by_words(texts: Sequence[str]) -> Vectors:
    """Bag-of-words vectors, with each word weighted by its inverse document frequency."""
    bags = [set(re.findall(r"\w+", text.lower())) for text in texts]
    words = sorted(set().union(*bags))
    present = np.array([[word in bag for word in words] for bag in bags], dtype=np.float64)
    return _unit(present * np.log(1 + len(bags) / present.sum(axis=0)))


class MiniLM:
    def __init__(self, folder: Path) -> None:
        import onnxruntime
        from tokenizers import Tokenizer

        self._tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        self._tokenizer.enable_truncation(_MOST_TOKENS)
        self._tokenizer.no_padding()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # the other cores run the model's code
        self._session = onnxruntime.InferenceSession(
            str(_weights(folder)), options, providers=["CPUExecutionProvider"]
        )

    def __call__(self, texts: Sequence[str]) -> Vectors:
        return _unit(np.array([self._mean(text) for text in texts], dtype=np.float64))

    def _mean(self, text: str) -> Vectors:
        ids = np.array([self._tokenizer.encode(text).ids], dtype=np.int64)
        inputs = {"input_ids": ids, "attention_mask": 0 * ids + 1, "token_type_ids": 0 * ids}
        return np.asarray(self._session.run(None, inputs)[0][0].mean(axis=0))


@cache
def load(folder: Path | None) -> MiniLM:
    if folder is None:
        from huggingface_hub import hf_hub_download

        tokenizer, _ = (hf_hub_download(MODEL, name) for name in FILES)
        folder = Path(tokenizer).parent
    return MiniLM(folder)


class Embedder:
    def __init__(self, path: str | None) -> None:
        self._folder = Path(path).expanduser() if path else None
        self._fault = "" if find_spec("onnxruntime") else "the embeddings extra is not installed"
        if self._folder and self._fault:
            raise UsageError("embedding_path needs onnxruntime: install the embeddings extra.")
        if self._folder and not (
            _weights(self._folder) and (self._folder / "tokenizer.json").is_file()
        ):
            raise UsageError(
                f"embedding_path: {path} must hold tokenizer.json and onnx/model.onnx of {MODEL}."
            )

    async def embed(
        self, texts: Sequence[str], seconds: float, note: Callable[[str], None]
    ) -> Vectors:
        """Embed in a thread, or by words if the model is late. One that fails is not retried."""
        fault = self._fault
        if not fault:
            loop = asyncio.get_running_loop()
            work = loop.run_in_executor(None, lambda: load(self._folder)(texts))
            try:
                await asyncio.wait([work], timeout=min(seconds, _MOST_SECONDS))
            finally:
                work.cancel()
            if work.cancelled():
                fault = f"{MODEL} was not ready in time"
            elif error := work.exception():
                fault = self._fault = f"{MODEL} did not load ({type(error).__name__})"
            else:
                return work.result()
        note(f"Approaches are compared by their words, since {fault}.")
        return by_words(texts)


def _weights(folder: Path) -> Path | None:
    places = (folder / "onnx" / "model.onnx", folder / "model.onnx")
    return next(filter(Path.is_file, places), None)


def _unit(vectors: Vectors) -> Vectors:
    return np.asarray(vectors / np.maximum(np.linalg.norm(vectors, axis=1, keepdims=True), 1e-12))
