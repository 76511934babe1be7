"""Finds a model's files, and reads its weights into the page cache."""

import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path


def model_folder(model: str, *, weights: bool = True) -> Path:
    """Returns the model's folder. A name that is no folder is downloaded from Hugging Face."""
    if (folder := Path(model).expanduser()).is_dir():
        return folder
    from aimo.serving.download import download

    return download(model, weights=weights)


@contextmanager
def prefetching(folder: Path) -> Iterator[Callable[[], bool]]:
    """Reads the weights in background threads, which on a network disk is faster than vLLM.

    Yields a function that says whether the reading goes on.
    """
    done = threading.Event()

    def read(path: Path) -> None:
        buffer = bytearray(1 << 24)
        with path.open("rb", buffering=0) as file:
            while not done.is_set() and file.readinto(buffer):
                pass

    readers = ThreadPoolExecutor(16)
    reads = [readers.submit(read, path) for path in sorted(folder.glob("*.safetensors"))]
    try:
        yield lambda: not all(each.done() for each in reads)
    finally:
        done.set()
        readers.shutdown(wait=False, cancel_futures=True)
