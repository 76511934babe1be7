"""Downloads the files that `hf://datasets/OWNER/NAME[@REVISION][/PATH]` stands for."""

import re
from collections.abc import Iterable
from pathlib import Path, PurePosixPath
from typing import Any
from urllib.parse import unquote

from aimo.datasets.errors import MAX_BYTES, TOO_LARGE, FileError

_ADDRESS = re.compile(
    r"hf:/+datasets/(?P<repository>[^/@]+/[^/@]+)"  # pathlib makes one slash of two
    r"(?:@(?P<revision>refs/(?:convert|pr)/[^/]+|[^/]+))?(?:/(?P<path>.*))?"
)
_SUFFIXES = (".parquet", ".jsonl", ".ndjson", ".json", ".csv", ".tsv")  # in order of preference
_NOT_DATA = re.compile(r"(?:^|/)(?:\.|(?:dataset_(?:infos?|dict)|state|config)\.json$)")
_SHARD = re.compile(r"[-_]\d+-of-\d+(?:-[0-9a-f]+)?$|(?:/|[-_](?=0\d{3}))\d{4,}$")
_TEST = re.compile(r"(?i)(?<![a-z])test(?:ing)?(?![a-z])")
_TIMEOUT = 30  # seconds


def download(address: str) -> list[Path]:
    """The local copies of one file, or of every shard of one split."""
    if not (parts := _ADDRESS.fullmatch(address)):
        raise FileError("write hf://datasets/OWNER/NAME, and then @REVISION or /PATH if needed.")
    repository, path = parts["repository"], (parts["path"] or "").strip("/")
    revision = unquote(parts["revision"]) if parts["revision"] else None
    try:
        return _download(repository, revision, path)
    except FileError:
        raise
    except Exception as error:  # noqa: BLE001 (the library's HTTP client differs between versions)
        status = getattr(getattr(error, "response", None), "status_code", None)
        reason = str(error).strip().partition("\n")[0].rstrip(".") or type(error).__name__
        advice = " Check its name; a private or gated one needs HF_TOKEN." * (
            status in (401, 403, 404)
        )
        raise FileError(f"it did not download from Hugging Face ({reason}).{advice}") from None


def _download(repository: str, revision: str | None, path: str) -> list[Path]:
    from huggingface_hub import dataset_info, hf_hub_download

    where: dict[str, Any] = {"repo_type": "dataset", "revision": revision}
    if path.endswith((*_SUFFIXES, ".pq", ".txt")):  # offline, the library answers from its cache
        sizes = {path: hf_hub_download(repository, path, dry_run=True, **where).file_size}
    else:
        info = dataset_info(repository, revision=revision, files_metadata=True, timeout=_TIMEOUT)
        sizes = {file.rfilename: file.size or 0 for file in info.siblings or ()}
    names = [path] if path in sizes else choose_split(sizes, path)
    if sum(sizes[name] for name in names) > MAX_BYTES:
        raise FileError(TOO_LARGE)
    return [Path(hf_hub_download(repository, name, **where)) for name in names]


def choose_split(files: Iterable[str], path: str) -> list[str]:
    """The shards of the split that `path` names, or else of the only split or test split in it."""
    splits: dict[str, dict[str, list[str]]] = {}
    for name in sorted(files):
        suffix = PurePosixPath(name).suffix
        if suffix in _SUFFIXES and not _NOT_DATA.search(name):
            split = _SHARD.sub("", name.removesuffix(suffix))
            splits.setdefault(split, {}).setdefault(suffix, []).append(name)
    inside = [split for split in splits if not path or f"/{path}/" in f"/{split}/"]
    tests = [split for split in inside if _TEST.search(split)]
    choices = [path] if path in splits else tests or inside
    if len(choices) == 1:
        formats = splits[choices[0]]
        return formats[min(formats, key=_SUFFIXES.index)]
    if not splits:
        raise FileError("it has no Parquet, JSON, CSV or TSV file.")
    cause = "it has several splits" if choices else f"it has no file or split {path!r}"
    offered = [f"/{split}" for split in choices or splits]
    shown = ", ".join(offered[:30]) + (", …" if offered[30:] else "")
    raise FileError(f"{cause}. After the data set's name, put one of: {shown}")
