"""The built-in tokenization rules.

A rule returns the tokens of a text in order, with the sentinels PUNCTUATION and NEWLINE at the positions of those
characters. Every rule but "items" treats whitespace-separated pre-tokens independently, so a corpus reader can cache
its result for each distinct pre-token.
"""

import re
import string
import unicodedata
from collections.abc import Callable
from itertools import filterfalse

from icu4py.breakers import WordBreaker

from firth.utils.errors import FirthError
from firth.utils.messages import format_option

PUNCTUATION = ""
NEWLINE = "\n"
TRAILING_PUNCTUATION = b'!"),.:;?]'  # at the end of a pre-token, these are never part of a word

_BOUNDARY = "\v"  # replaces spaces: ICU always breaks on both sides of it, unlike a space
_INVISIBLE = "\u00ad\u200e\u200f\u202a\u202b\u202c\u202d\u202e\u2060\u2066\u2067\u2068\u2069\ufeff"
_SPACES = "\t\f\r\x1c\x1d\x1e\x1f \x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000" + "".join(map(chr, range(8192, 8204)))
# NFKC is applied only to ligatures and wide or narrow forms: it would also alter Thai, and merge "™" into a word.
_COMPATIBILITY_FORMS = map(chr, [*range(0xFB00, 0xFB07), *range(0xFF01, 0xFFA0)])
_REPLACEMENTS = {
    "’": "'",
    **dict.fromkeys(_INVISIBLE, ""),
    **dict.fromkeys(_SPACES, _BOUNDARY),
    **{variant: unicodedata.normalize("NFKC", variant) for variant in _COMPATIBILITY_FORMS},
}
_REPLACEABLE = re.compile(f"[{re.escape(''.join(_REPLACEMENTS))}]")
_NORMALIZED_ASCII = (string.ascii_lowercase + string.digits + string.whitespace).encode()
_ALPHANUMERIC = re.compile(r"[^\W_]")
_SEPARATORS = str.maketrans(dict.fromkeys(',;|"', " "))
_PRETOKEN = re.compile(r"\S+|\n")
_EMOJI = re.compile("[\u231a-\u23ff\u2600-\u27bf\u2b00-\u2b55\U0001f000-\U0001faff]|.\ufe0f")


def split_words(text: str) -> list[str]:
    """Split at Unicode word boundaries, with dictionaries for scripts that have no spaces. Tokens are in NFC."""
    return _replace_symbols(_segment_text(text), lambda _: PUNCTUATION)


def split_social(text: str) -> list[str]:
    """Like `split_words`, but keep #hashtags, @names and emoji as tokens."""
    segments: list[str] = [_BOUNDARY, _BOUNDARY]  # padding, for the two segments of lookbehind
    for segment in _segment_text(text):
        has_prefix = segments[-1] in ("#", "@")
        if has_prefix and is_word(segment) and not segments[-2][-1].isalnum():  # not in "me@example.com"
            segments[-1] += segment
        else:
            segments.append(segment)
    return _replace_symbols(segments, _normalize_emoji)


def _normalize_emoji(symbol: str) -> str:
    """Remove U+FE0F, which only selects color, from an emoji. Any other symbol becomes PUNCTUATION."""
    return symbol.replace("\ufe0f", "") if _EMOJI.match(symbol) else PUNCTUATION


def _segment_text(text: str) -> list[str]:
    """Normalize `text`, and split it with ICU into words, symbols and _BOUNDARY."""
    text = _REPLACEABLE.sub(lambda match: _REPLACEMENTS[match[0]], text)
    try:
        return list(WordBreaker(unicodedata.normalize("NFC", text), "root"))
    except UnicodeEncodeError as error:
        raise make_surrogate_error(error) from error


def _replace_symbols(segments: list[str], replace_symbol: Callable[[str], str]) -> list[str]:
    """Drop _BOUNDARY, strip underscores from the ends of words, and apply `replace_symbol` to all but NEWLINE."""
    # This is the slowest step of reading raw text, so Python code runs only per distinct non-alphanumeric segment.
    replacements = {
        segment: segment.strip("_") if is_word(segment) else replace_symbol(segment)
        for segment in set(filterfalse(str.isalnum, segments))
    }
    replacements[NEWLINE] = NEWLINE
    if _BOUNDARY in replacements:
        segments = list(filter(_BOUNDARY.__ne__, segments))
    return list(map(replacements.get, segments, segments))


def split_whitespace(text: str) -> list[str]:
    """Split at whitespace, with no normalization."""
    return _PRETOKEN.findall(text)


def split_commas(text: str) -> list[str]:
    """Split at commas, semicolons, vertical bars, double quotes and whitespace, with no normalization."""
    return split_whitespace(text.translate(_SEPARATORS))


def split_items(text: str) -> list[str]:
    """Split `text` as one CSV row, whose cells may contain spaces.

    The delimiter is the first of tab, "|" and ";" to occur outside quotes, and otherwise a comma.
    """
    line = text.replace("\r", " ").replace("\n", " ")
    outside_quotes = re.sub('"[^"]*"', "", line) if '"' in line else line
    delimiter = next((candidate for candidate in "\t|;" if candidate in outside_quotes), ",")
    cells = re.findall(rf' *"((?:[^"]|"")*+)" *(?=[{delimiter}]|$)|([^{delimiter}]+)', line)
    items = [(unquoted or quoted.replace('""', '"')).strip() for quoted, unquoted in cells]
    return list(filter(None, items))


def make_surrogate_error(error: UnicodeEncodeError) -> FirthError:
    context = error.object[max(0, error.start - 20) : error.end + 20]
    return FirthError(
        f"The text near {context!r} is not valid Unicode: it has half of a surrogate pair. "
        f"To read past that, use {format_option('unicode_errors', 'replace')}."
    )


def is_word(token: str) -> bool:
    """Whether `token` contains a letter or a digit."""
    return bool(_ALPHANUMERIC.search(token))


def is_normalized_ascii(text: str) -> bool:
    """Whether `text` has only a-z, digits and whitespace, so that no rule would alter any of its pre-tokens."""
    return text.isascii() and not text.encode().translate(None, _NORMALIZED_ASCII)


RULES: dict[str, Callable[[str], list[str]]] = {
    "words": split_words,
    "social": split_social,
    "whitespace": split_whitespace,
    "commas": split_commas,
    "items": split_items,
    "tokens": split_whitespace,
}
PROSE_RULES = ("words", "social")  # the other rules are for ids
