"""Which names and texts are secrets, and how they are found in other text."""

import json
import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from urllib.parse import quote, quote_plus, unquote

MASK = "***"
# With a number after it, it stands for a swept secret in a name.
SWEPT_MASK = "masked-"

# These match a name in lower case, with `_` between its words.
_OWNER_OF_A_KEY = (
    "api|access|secret|private|auth|app|application|client|consumer|account|service|subscription|license|licence|"
    "signing|encryption|ssh|aws|openai|anthropic|wandb|hf"
)
_SECRET_ANYWHERE = re.compile(
    rf"(^|_)(({_OWNER_OF_A_KEY})_?keys?|(api|access|auth|bearer|refresh|session)_?tokens?|client_?secret)(_|$)"
    r"|(apikey|passwords?|passwd|passphrase|credentials?)(_|$)"
)
_SECRET_AT_THE_END = re.compile(
    r"(token|secrets?|(^|_)(auth|authorization|authorisation|bearer|cookies?|jwt|pwd|webhook(_url)?)"
    r"|(^|_)(db|user|admin|proxy|smtp)_?pass)(_(value|string|str|header|json))?$"
)
# Such as `max_token`, and the special tokens of a language model.
_NO_SECRET = re.compile(r"(^|_)(max|min|num|n|per|pad|eos|bos|unk|sep|cls|mask|start|end|stop|action)_token$")
_ABOUT_A_SECRET = re.compile(
    r"(^|_)(file|filename|path|dir|env|var|variable|name|user|username|host|port|region|project|type|mode|method|"
    r"scheme|length|len|size|count)$"
)

_IN_A_URL = re.compile(r"://(?:[^\s/:@]{0,200}:(?!\d+/)([^\s/]{1,999}|[^\s@]{1,200}+)|([\w-]{16,999}))@")
_NAME = re.compile(r"(?<![\w-])[\w-]{2,64}+")
_ASSIGNMENT = re.compile(r"""["']?(\s?=\s?|:\s?|\s)["']?(?:(?:Bearer|Basic|Token)\s)?([^\s"'&;,(){}\[\]]{1,9999})""")
# What follows a secret's name in the name of a swept env or agent, and in a `repr`.
_NO_VALUE = re.compile(rf"({SWEPT_MASK}\d+|(?i:true|false|null|none)|\d{{1,3}}(\.\d+)?)([/:.]|-[\w.]+=|$)")
_SHORTEST_FOUND = 4
_SHORTEST_DISTINCTIVE = 6
_LONGEST_WORD = 11


def _words(name: str) -> str:
    """Turns `X-ApiKey2` into `x_api_key`."""
    spaced = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])", "_", name)
    return "_".join(re.findall(r"[a-z]+", spaced.lower()))


@lru_cache(maxsize=10_000)
def is_secret_name(name: str) -> bool:
    """Whether what stands under this name is a secret. `api_key` is one, and `key` and `max_tokens` are not."""
    words = _words(name)
    if is_about_a_secret(name) or _NO_SECRET.search(words):
        return False
    return bool(_SECRET_ANYWHERE.search(words) or _SECRET_AT_THE_END.search(words))


def is_about_a_secret(name: str) -> bool:
    """Whether a name is that of something which goes with a secret, such as `password_file` or `user`."""
    return bool(_ABOUT_A_SECRET.search(_words(name)))


@lru_cache(maxsize=10_000)
def secrets_in(text: str) -> tuple[str, ...]:
    """The secrets that a text gives away by its form: a URL's password, `token=...`, `--token ...` or `Bearer ...`."""
    found = secrets_in_urls(text)
    position = 0
    while name := _NAME.search(text, position):
        position = name.end()
        assignment = _ASSIGNMENT.match(text, position) if is_secret_name(name[0]) else None
        if assignment and _is_given_away(name[0], assignment[1].strip(), assignment[2]):
            found.append(assignment[2])
            position = assignment.end()
    return tuple(value for value in dict.fromkeys(found) if value != MASK)


def _is_given_away(name: str, sign: str, value: str) -> bool:
    if _NO_VALUE.match(value):
        return False
    if sign == "=" or name.startswith("--"):
        return True
    # Prose has "token: expired" and "the password is wrong".
    return (sign == ":" or name == "Bearer") and is_distinctive(value.rstrip(".!?"))


def secrets_in_urls(text: str) -> list[str]:
    """Each password, and each token that stands in the user's place."""
    found = _IN_A_URL.findall(text) if "@" in text else []
    return [password or token for password, token in found if password != MASK]


def is_distinctive(value: str) -> bool:
    """Whether a value is unlikely to stand in other text by chance, as a short word or a number may."""
    if value.isalpha() or value.replace(".", "", 1).isdigit():
        return len(value) > _LONGEST_WORD
    return len(value) >= _SHORTEST_DISTINCTIVE and can_be_found(value)


def can_be_found(value: str) -> bool:
    """Whether a value can be told from other text at all. `password: password` cannot be told from its own key."""
    return len(value) >= _SHORTEST_FOUND and value not in ("password", "secret", "token", "api_key", "access_token")


def spellings(value: str) -> set[str]:
    """A value as it stands in plain text, in a URL, in JSON and in a `repr`."""
    return {value, quote(value, safe=""), quote_plus(value), unquote(value), json.dumps(value)[1:-1], repr(value)[1:-1]}


class ValueFinder:
    """Finds known values in text: a distinctive one anywhere, and any other as a whole word."""

    def __init__(self, labels: Mapping[str, str]) -> None:
        """:param labels: what stands for each value"""
        self._labels = {value: label for value, label in labels.items() if can_be_found(value)}
        patterns = [
            re.escape(value) if is_distinctive(value) else rf"(?<!\w){re.escape(value)}(?!\w)"
            for value in sorted(self._labels, key=len, reverse=True)
        ]
        self._pattern = re.compile(f"({'|'.join(patterns) or '(?!)'})")

    def __bool__(self) -> bool:
        return bool(self._labels)

    def split(self, text: str) -> list[str]:
        """The text between the values at even places, and each value's label at the odd place in between."""
        parts = self._pattern.split(text) if self._labels else [text]
        parts[1::2] = [self._labels[value] for value in parts[1::2]]
        return parts


@lru_cache(maxsize=100)
def _masking_finder(secrets: frozenset[str]) -> ValueFinder:
    return ValueFinder({spelling: MASK for secret in secrets for spelling in spellings(secret)})


def mask_known(text: str, secrets: Iterable[str]) -> str:
    """The text with a mask in place of each of these secrets."""
    return "".join(_masking_finder(frozenset(secrets)).split(text))


def mask(text: str, secrets: Iterable[str] = ()) -> str:
    """The text without these secrets, and without those that its own form gives away."""
    text = mask_known(text, secrets)
    for value in sorted(secrets_in(text), key=len, reverse=True):
        text = re.sub(rf"""(?<=[\s:=/"']){re.escape(value)}(?![\w-])""", MASK, text)
    return text
