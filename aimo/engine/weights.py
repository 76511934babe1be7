"""Where a model's files are, and reading them into the page cache."""

import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

from aimo.errors import AimoError

_TOKENIZER = ["tokenizer.json", "tokenizer_config.json", "chat_template.jinja"]
_EVERYTHING = ["*.json", "*.jinja", "*.txt", "*.model", "*.safetensors"]
_SUBFOLDERS = ["*/*"]  # gpt-oss keeps two more copies of its weights there


def model_folder(model: str, *, weights: bool = True) -> Path:
    """A local folder as it is; anything else is a Hugging Face name, downloaded once."""
    if (folder := Path(model).expanduser()).is_dir():
        return folder
    from huggingface_hub import snapshot_download

    patterns = _EVERYTHING if weights else _TOKENIZER
    with _explained(model):
        return Path(snapshot_download(model, allow_patterns=patterns, ignore_patterns=_SUBFOLDERS))


def missing_bytes(model: str) -> int:
    """How much `model_folder` would download."""
    if Path(model).expanduser().is_dir():
        return 0
    from huggingface_hub import snapshot_download

    with _explained(model):
        files = snapshot_download(
            model, allow_patterns=_EVERYTHING, ignore_patterns=_SUBFOLDERS, dry_run=True
        )
    return sum(file.file_size or 0 for file in files if file.will_download)


@contextmanager
def _explained(model: str) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError) as error:
        reason = str(error).strip().partition("\n")[0]
        raise AimoError(
            f"The model {model} is not a folder, and did not download from Hugging Face ({reason}) "
            "Set model_path to its folder or its name there."
        ) from None


@contextmanager
def prefetching(folder: Path) -> Iterator[None]:
    """Read the weights meanwhile: on a network disk, many readers beat vLLM's one."""
    done = threading.Event()

    def read(path: Path) -> None:
        buffer = bytearray(1 << 24)
        with path.open("rb", buffering=0) as file:
            while not done.is_set() and file.readinto(buffer):
                pass

    readers = ThreadPoolExecutor(16)
    for path in sorted(folder.glob("*.safetensors")):
        readers.submit(read, path)
    try:
        yield
    finally:
        done.set()
        readers.shutdown(wait=False, cancel_futures=True)
