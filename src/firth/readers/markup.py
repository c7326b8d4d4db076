"""Removal of markup: inline tags and terminal codes in any text, and the HTML, WikiExtractor and CoNLL-U formats."""

import re
from collections.abc import Callable, Iterable, Iterator
from html import unescape
from html.parser import HTMLParser

from firth.readers.files import split_lines
from firth.utils.errors import FirthError

SIGNATURES = {
    "html": re.compile(r"\s*(<\?xml[^>]*>\s*)?<(!doctype html|html[\s>])", re.IGNORECASE),
    "wiki": re.compile(r'<doc id="[^"\n]*" [^\n]*url='),
    "conllu": re.compile(r"# (sent_id =|newdoc\b|global\.columns =)"),
}
_BLOCK_TAGS = "article|blockquote|body|br|d[dt]|div|h[1-6r]|li|[ou]l|p|pre|section|table|t[dhr]|title"
_INLINE_TAGS = "[abiu]|em|span|strong|su[bp]|small|font|mark|code"
_TAG_NAMES = f"{_BLOCK_TAGS}|{_INLINE_TAGS}|html|head|img|meta"
_MAX_MARKUP_LENGTH = 2_000
_ATTRIBUTES = r"""(?: +[\w-]{1,30}=(?:"[^"<>\n]{0,180}"|'[^'<>\n]{0,180}'|[^\s"'<>]{1,180})){1,8}"""
_BARE_TAG_NAMES = "[abipu]|blockquote|br|d[dt]|div|em|h[1-6r]|li|[ou]l|pre|span|strong|t[dhr]"
# Any other tag is kept, because <body>, List<B> and <anna@example.com> also occur as text.
_TAG = re.compile(rf"<(?:(?i:/(?:{_TAG_NAMES})|br)|{_BARE_TAG_NAMES}|(?:{_TAG_NAMES}){_ATTRIBUTES}) ?/?>")
_CONTENT_ATTRIBUTE = re.compile(r""" (?:alt|title|href|src|content)=("[^"]*"|'[^']*'|[^\s>]*)""")
_ENTITY = re.compile(
    r"&(?:amp|[lg]t|quot|apos|nbsp|[lr][sd]quo|[mn]dash|hellip|szlig|\w(?:acute|grave|uml|circ|tilde|cedil)"
    r"|#(?!0*1[03];)[0-9]{2,6}|#x(?!0*[aAdD];)[0-9a-fA-F]{2,5});"
)
_TERMINAL_CODE = re.compile(r"\x1b\[[0-9;?]{0,40}[A-Za-z]")
# A tag leaves its link and its description, as Markdown's [description](link) does.
_REPLACEMENTS: list[tuple[str, re.Pattern[str], Callable[[re.Match[str]], str]]] = [
    ("\x1b", _TERMINAL_CODE, lambda match: ""),
    ("<", _TAG, lambda match: " ".join(["", *_CONTENT_ATTRIBUTE.findall(match[0]), ""])),
    ("&", _ENTITY, lambda match: unescape(match[0])),
]
_UNFINISHED = re.compile(r"(?:<[^<>\n]*|&#?\w{0,8}|\x1b[\[0-9;?]{0,41})\Z")


def remove_markup(text: str) -> tuple[str, int]:
    """Return `text` without common HTML tags, entities and terminal codes, and their number. Lines are preserved."""
    total = 0
    for start, pattern, replace in _REPLACEMENTS:
        if start in text:
            text, count = pattern.subn(replace, text)
            total += count
    return text, total


def align_chunks(chunks: Iterable[str]) -> Iterator[str]:
    """Yield the same text in chunks that do not end inside any markup."""
    pending = ""
    for chunk in chunks:
        text = pending + chunk
        unfinished = _UNFINISHED.search(text, max(0, len(text) - _MAX_MARKUP_LENGTH))
        pending = unfinished[0] if unfinished else ""
        yield text[: len(text) - len(pending)]
    yield pending


class _TextExtractor(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.fragments: list[str] = []
        self._is_hidden = self._is_in_block = False

    def handle_starttag(self, tag: str, attributes: object = None) -> None:
        self._is_hidden = tag in ("script", "style")
        if re.fullmatch(_BLOCK_TAGS, tag):
            self.fragments.append("\n\n" * self._is_in_block)
            self._is_in_block = False
        elif not re.fullmatch(_INLINE_TAGS, tag):
            self.fragments.append(" " * self._is_in_block)

    def handle_endtag(self, tag: str) -> None:
        self.handle_starttag(tag)
        self._is_hidden = False

    def handle_data(self, data: str) -> None:
        if not self._is_hidden and (self._is_in_block or data.strip()):
            self.fragments.append(data.replace("\n", " "))
            self._is_in_block = True


def extract_html(chunks: Iterable[str]) -> Iterator[str]:
    """Yield a paragraph for each block element, without scripts and styles."""
    parser = _TextExtractor()
    try:
        for chunk in chunks:
            parser.feed(chunk)
            yield "".join(parser.fragments)
            parser.fragments.clear()
        parser.close()
    except AssertionError as error:  # raised for a malformed <![ section
        raise FirthError(f"The HTML cannot be parsed: {error}.") from error
    yield "".join(parser.fragments)


def extract_wiki(chunks: Iterable[str]) -> Iterator[str]:
    return (line for line in split_lines(chunks) if not line.startswith(("<doc id=", "</doc>")))


def extract_conllu(chunks: Iterable[str]) -> Iterator[str]:
    """Yield a paragraph of surface forms for each sentence."""
    words: list[str] = []
    last_id = 0
    for line in split_lines(chunks):
        word_id, _, rest = line.partition("\t")
        if not line.strip() and words:
            yield " ".join(words) + "\n\n"
            words, last_id = [], 0
        elif (ids := re.fullmatch(r"([0-9]{1,9})(?:-([0-9]{1,9}))?", word_id)) and int(ids[1]) > last_id:
            words.append(rest.partition("\t")[0])
            last_id = int(ids[2] or ids[1])  # "1-2 zum" covers the words "1 zu" and "2 dem" that follow it
    yield " ".join(words)


EXTRACTORS: dict[str, Callable[[Iterable[str]], Iterator[str]]]
EXTRACTORS = {"html": extract_html, "wiki": extract_wiki, "conllu": extract_conllu}
