"""Token lists that pandas, NumPy, R, JSON or a database serialized as text, such as "['AB-1', 'AB-2']"."""

import ast
import json
import re
import warnings
from contextlib import suppress

from firth.utils.errors import FirthError
from firth.utils.keys import Key
from firth.utils.messages import format_option, format_value

# A colon after a string marks a dictionary.
_QUOTED = r"""'(?:[^'\\]|\\.)*+'(?!:)|"(?:[^"\\]|\\.)*+["](?!:)"""
_BARE = r"""[^\s,'"\[\]{}()]++"""
_ITEM = re.compile(rf"np\.\w+\(({_QUOTED}|{_BARE})\)|({_QUOTED}|{_BARE}(?: ++{_BARE})*+)")  # may contain spaces
_NUMBERS = re.compile(r"[\s\d-]+")  # NumPy separates them by spaces alone
_LIST = re.compile(rf"\s*(?:c\(|array\(\[|[\[{{(])((?:[\s,]|{_ITEM.pattern})*+)[\]}})](?:(?:, dtype=[^,]*)?\))?\s*")
_CERTAIN = re.compile(r"""\s*(?:['"]|np\.|-?\d+[\s,]+-?\d|[^,.!?]++,|[^\s,]++,)""")


def are_token_lists(texts: list[str]) -> bool:
    """Whether all non-empty `texts` are lists, and one cannot be a remark in brackets such as "[deleted]"."""
    matches = [_LIST.fullmatch(text) for text in texts if text.strip()]
    return all(matches) and any(match and _CERTAIN.match(match[1]) for match in matches)


def parse_token_list(text: str, location: str) -> list[Key]:
    match = _LIST.fullmatch(text.strip() or "[]")
    if match and re.search(r"(?:^|\s)\.\.\.,?\s", re.sub(_QUOTED, "''", match[1])):
        raise FirthError(
            f"{location}, {format_value(text)}, is a list that NumPy truncated. Save the table as Parquet."
        )
    with suppress(ValueError, SyntaxError):  # an invalid escape
        if match and _NUMBERS.fullmatch(match[1]):
            return list(map(_parse_token, match[1].split()))
        if match:
            return [_parse_token("".join(groups)) for groups in _ITEM.findall(match[1])]
    raise FirthError(
        f"{location}, {format_value(text)}, is not a list of tokens, unlike the documents before it. "
        f"To read them all as text, use {format_option('tokenizer', 'words')}."
    )


def _parse_token(item: str) -> Key:
    if item[0] not in "'\"":
        return int(item) if re.fullmatch("0|-?[1-9][0-9]{0,30}", item) else item
    if "\\" not in item:
        return item[1:-1]
    with suppress(ValueError):
        return json.loads(item)
    with warnings.catch_warnings(action="ignore"):
        return ast.literal_eval(item)
