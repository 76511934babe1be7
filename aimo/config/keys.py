"""Finds API keys, tokens and passwords in text, so that none is published."""

import re

# These are keys wherever they stand. Each pattern's group is the secret part.
_SHAPES = [
    re.compile(pattern)
    for pattern in (
        r"\b((?:hf|gsk|gh[opsu])_[A-Za-z0-9]{16,}|(?:KGAT_|sk-|nvapi-|xai-|AIza)[\w-]{12,})",
        r"\b((?:hf_|sk-)(?=[\w-]*\d)[\w-]{6,})",
        r"\b(?=\d*[a-f])(?=[a-f]*\d)([0-9a-f]{32})\b",  # a key from kaggle.json
        r"\bBearer +([\w.~+/=-]{12,}|(?=[\w-]*\d)[\w-]{6,})",
        r"""://[^\s/:'"]*:(?![{$<]|%s)([^\s'"]+)@""",
        r"""https?://([^\s/:@'"{$<]+)@""",
        r"""(?i)[?&][\w-]*(?:key|token|secret|password)=([^\s&'"{$<]+)""",
    )
]
# Any value under one of these names is a key.
_KEY_NAME = re.compile(
    r"(?i)(?:(?:api|access|auth|bearer|hf|hub|kaggle|openai|private|secret)[-_ ]?(?:key|token)"
    r"|pass(?:word|wd|phrase)|secret|authorization)$"
)
# Under one of these, such as SORT_KEY or stop_token, only a value that looks random is.
_VAGUE_NAME = re.compile(r"(?i)(?:key|token|auth|credentials?|(?<![a-z])(?:pass|pwd?))$")
# Under one of these, any word of eight characters or more is.
_BARE_NAME = re.compile(r"_*(?:(?:MY|OLD|SERVER|VLLM)_)?(?:KEY|TOKEN)")
_RANDOM = re.compile(r"(?=.*\d)(?=.*[A-Za-z])[\w.+/=-]{6,}|[\w-]{16,}")
_PLACEHOLDER = re.compile(
    r"(?i:empty|none|null|dummy|unused|not-needed|optional|required|bearer|key|token|x+"
    r"|your[\w -]*)|\W*|[<${].*|[\w-]*\.{2,}|[A-Z_]+_(?:KEY|TOKEN|SECRET|PASSWORD)"
)
_NAMED_VALUE = re.compile(
    r"""(?<![\w-])(?P<name>[\w-]{1,80})['"\]]*"""
    r"""(?=(?P<link> *[:=,] *| +(?:is |was )?)(?P<quote>['"]?)"""
    r"""(?P<value>[^\s'",;()\[\]]+)(?P<after>.?))"""
)


def keys_in_text(text: str, *, comment: bool = False) -> list[str]:
    """Return the keys in a text. A comment is searched more strictly than a prompt or a message."""
    found = [match[1] for shape in _SHAPES for match in shape.finditer(text)]
    for match in _NAMED_VALUE.finditer(text):
        name, link, value = match["name"], match["link"].strip(), match["value"].removesuffix(".")
        if match["after"] in ("(", "["):  # code, such as os.environ[...]
            continue
        is_flag = name.startswith("--") and len(value) >= 6  # not the next word of a sentence
        is_last = link in (":", "=") and not match["after"]
        is_assigned = bool(link and match["quote"]) or is_last or match["link"] == "="
        if is_flag or (is_assigned and (comment or "_" in name)):
            found += [value] * is_key(name, value)
        elif re.search(r"\d", value) and len(value) >= (7 if comment else 20):
            found += [value] * bool(is_key(name, value) and _RANDOM.fullmatch(value))
    return [key for key in found if not _PLACEHOLDER.fullmatch(key)]


def holds_key(value: object, name: str = "") -> bool:
    """Whether a JSON value, which stands under this name, holds a key at any depth."""
    if isinstance(value, dict):
        return any(keys_in_text(key) or holds_key(each, key) for key, each in value.items())
    if isinstance(value, list):
        return any(holds_key(each, name) for each in value)
    return isinstance(value, str) and (is_key(name, value) or bool(keys_in_text(value)))


def is_key_name(name: str) -> bool:
    """Whether a variable with this name may hold a key."""
    return bool(_KEY_NAME.search(name) or _VAGUE_NAME.search(name))


def redact(text: str, *known: str) -> str:
    """Replace the known keys in a message, and any others that it holds, with asterisks."""
    for key in sorted({*known, *keys_in_text(text)}, key=len, reverse=True):
        text = text.replace(key, "***")
    return text


def is_key(name: str, value: str) -> bool:
    """Whether this value, under this name, is a key."""
    if _PLACEHOLDER.fullmatch(value.strip()):
        return False
    if _BARE_NAME.fullmatch(name) and re.fullmatch(r"\S{8,}", value):
        return True
    return bool(_KEY_NAME.search(name) or (is_key_name(name) and _RANDOM.fullmatch(value)))
