"""Dispatch of a source to the reader that encodes it: a saved corpus, an event log, or documents."""

import os
import time
from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import chain, repeat
from typing import Any

import numpy as np

from firth.corpus import blocks, sequences, storage
from firth.corpus.encoded import EncodedCorpus
from firth.corpus.texts import encode_texts
from firth.options.reading import DEFAULTS, EVENT_OPTIONS, ReaderConfig, SourceOptions
from firth.readers import arrays, files
from firth.readers.documents import Documents
from firth.readers.key_lists import load_keys
from firth.readers.previews import collect_previews
from firth.readers.prose import Prose
from firth.tokenization.rules import PROSE_RULES
from firth.tokenization.tokenizer import Tokenizer
from firth.utils.errors import FirthError
from firth.utils.keys import Key
from firth.utils.messages import format_option, log_info, log_warning

TOKENIZER_OPTIONS = ("tokenizer", "lowercase", "stop_words")
_TABLE_ATTRIBUTES = ("columns", "fetchmany", "to_batches", "iter_batches")
# Prose has digits in a few percent of its tokens, and punctuation before about a sixth.
_MAX_DIGIT_FRACTION, _MAX_BREAK_FRACTION, _SAMPLED_KEYS = 0.4, 0.35, 2_000


def read_corpus(
    source: object,
    options: Mapping[str, Any],
    threads: int,
    previous: ReaderConfig | None = None,
    previews: bool = False,
) -> EncodedCorpus:
    """Encode `source` without joining phrases. A `Tokenizer` in `options` is a trained model's."""
    tokenizer_options = {name: options[name] for name in TOKENIZER_OPTIONS if options.get(name) is not None}
    user_options = {name: value for name, value in options.items() if name not in TOKENIZER_OPTIONS}
    tokenizer = _make_tokenizer(**tokenizer_options)
    has_model_tokenizer = isinstance(tokenizer_options.get("tokenizer"), Tokenizer)
    if saved := storage.get_saved_path(source):
        source = storage.load_corpus(saved)
    if isinstance(source, EncodedCorpus):
        _check_encoded_options(
            source,
            tokenizer if has_model_tokenizer else None,
            {} if has_model_tokenizer else tokenizer_options,
            user_options,
        )
        return source

    start_time = time.perf_counter()
    source = arrays.to_ndarray(source)
    if is_event_log(source, user_options, previous):
        from firth.corpus.events import read_events

        events = read_events(source, replace((previous or ReaderConfig()).options, **user_options))
        corpus = events.encode(tokenizer.stop_words)
        corpus.tokenizer = (
            tokenizer if has_model_tokenizer else _make_pretokenized_tokenizer(tokenizer, tokenizer_options)
        )
        corpus.is_pretokenized = has_model_tokenizer
    else:
        corpus = _read_documents(source, user_options, previous, tokenizer, tokenizer_options, threads, previews)
    if not has_model_tokenizer:
        log_info(f"Read {describe_corpus(corpus)} in {time.perf_counter() - start_time:.1f} s.")
    return corpus


def is_event_log(source: object, user_options: dict[str, Any], previous: ReaderConfig | None) -> bool:
    """Whether event options are set, or `previous` has them and `source` is a table."""
    if any(user_options.get(name) is not None for name in EVENT_OPTIONS):
        return True
    if not (previous and (previous.options.group_by or previous.options.order_by)) or user_options.keys() & {
        *EVENT_OPTIONS
    }:
        return False
    if source_files := files.expand_source(source):
        return (user_options.get("format") or files.get_format(source_files[0]) or previous.options.format) != "text"
    first = source[0] if isinstance(source, list) and source else source
    return (
        isinstance(first, Mapping)
        or hasattr(first, "_asdict")
        or any(hasattr(first, name) for name in _TABLE_ATTRIBUTES)
    )


def is_graph(source: object, user_options: Mapping[str, Any], previous: ReaderConfig) -> bool:
    """Whether a model of walks receives more edges. Lists of tokens, encoded corpora and format="text" are walks."""
    if user_options.get("format") == "text" or storage.get_saved_path(source):
        return False
    source_files = files.expand_source(source)
    if previous.graph is None:  # a stored model may not record its graph's options
        return "tokenizer" in user_options and any(
            files.get_suffix(file) in files.GRAPH_SUFFIXES for file in source_files
        )
    is_edge_list = isinstance(source, list) and all(type(item) is tuple and len(item) < 4 for item in source)
    return (
        bool(source_files)
        or is_edge_list
        or any(hasattr(source, name) for name in (*_TABLE_ATTRIBUTES, "tocoo", "adjacency"))
    )


def _read_documents(
    source: object,
    user_options: dict[str, Any],
    previous: ReaderConfig | None,
    tokenizer: Tokenizer,
    tokenizer_options: dict[str, Any],
    threads: int,
    keeps_previews: bool,
) -> EncodedCorpus:
    has_model_tokenizer = isinstance(tokenizer_options.get("tokenizer"), Tokenizer)
    # Only with the default tokenizer is it undecided whether texts are prose or lists of ids.
    language = tokenizer.rule in PROSE_RULES if "tokenizer" in tokenizer_options else None
    documents = Documents(source, user_options, previous, language=language, verbatim=bool(tokenizer.function))
    if isinstance(source, np.ndarray) and source.ndim == 2 and source.dtype.kind in "iu":
        documents.check_options()
        corpus, is_pretokenized = sequences.encode_rows(source, tokenizer.stop_words), True
    else:
        previews = list[str]() if keeps_previews else None
        corpus, is_pretokenized = _encode_documents(documents, tokenizer, threads, previews)
        corpus.previews = previews
    corpus.tokenizer = (
        _make_pretokenized_tokenizer(tokenizer, tokenizer_options)
        if is_pretokenized and not has_model_tokenizer
        else tokenizer
    )
    corpus.document_ids, corpus.document_tags = documents.get_ids(len(corpus)), documents.get_tags(len(corpus))
    corpus.files, corpus.inputs = documents.paths, documents.inputs
    corpus.is_pretokenized = is_pretokenized and has_model_tokenizer
    corpus.reading, corpus.file_starts = documents.get_reading(), documents.get_file_starts(len(corpus))
    if not (is_pretokenized or tokenizer_options.keys() & {"tokenizer", "stop_words"}):
        _warn_unless_prose(corpus)
    if not (has_model_tokenizer or corpus.keys):
        raise _make_empty_corpus_error(documents, corpus)
    return corpus


def _make_tokenizer(tokenizer: Any = "words", lowercase: bool | None = None, stop_words: object = None) -> Tokenizer:
    if isinstance(tokenizer, Tokenizer):
        if lowercase is not None or stop_words is not None:
            raise FirthError("A model's tokenizer has its own lowercase and stop_words. Leave them out.")
        return tokenizer.with_phrases(())
    return Tokenizer(
        tokenizer, lowercase=lowercase, stop_words=[] if stop_words is None else load_stop_words(stop_words)
    )


def load_stop_words(stop_words: object) -> list[Key]:
    """Return the stop words of a list or a file."""
    if isinstance(stop_words, str):
        hint = "pathlib.Path(name)" if os.path.isfile(stop_words) else '["the", "a"]'  # noqa: PTH113 (never raises)
        raise FirthError(f"stop_words must be a list or a path, such as {hint}. Firth has no built-in lists.")
    words = load_keys(stop_words)
    if isinstance(stop_words, os.PathLike):  # published lists may have commas, or Snowball's comments after a bar
        parts = (line.partition("|")[0].split(",") if len(line) > 1 else [line] for line in words)
        words = [word.strip() for part in parts for word in part if word.strip()]
    return words


def _make_pretokenized_tokenizer(tokenizer: Tokenizer, tokenizer_options: dict[str, Any]) -> Tokenizer:
    """Return the tokenizer to store with a pretokenized corpus, whose tokens are never altered."""
    if tokenizer_options.get("lowercase") or tokenizer_options.get("tokenizer") in PROSE_RULES:
        name = "lowercase" if tokenizer_options.get("lowercase") else f"The tokenizer {tokenizer.rule}"
        raise FirthError(f"{name} applies only to texts, and this corpus is already split into tokens. Leave it out.")
    return tokenizer if "tokenizer" in tokenizer_options else Tokenizer("tokens", stop_words=tokenizer.stop_words)


def _check_encoded_options(
    corpus: EncodedCorpus, model: Tokenizer | None, tokenizer_options: dict[str, Any], user_options: dict[str, Any]
) -> None:
    """Raise unless the options equal those with which `corpus` was encoded."""
    stored = corpus.tokenizer
    stored_options: dict[str, Any] = {
        "tokenizer": stored.function or stored.rule,
        "lowercase": stored.lowercase,
        "stop_words": stored.stop_words,
    }
    if difference := stored.describe_difference(model or _make_tokenizer(**stored_options | tokenizer_options)):
        raise FirthError(f"The corpus is already split, with {difference}. Read it again from its text.")
    if (
        other := SourceOptions(**user_options).get_given().items()
        - (DEFAULTS | corpus.reading.options.get_given()).items()
    ):
        raise FirthError(
            f"The corpus is already read, so {min(other)[0]} cannot apply. Leave it out, or pass its text."
        )


def _encode_documents(
    documents: Documents, tokenizer: Tokenizer, threads: int, previews: list[str] | None
) -> tuple[EncodedCorpus, bool]:
    """Return the corpus, and whether it came as tokens. Each document's preview is appended to `previews`."""
    split = tokenizer.function or (tokenizer.split if tokenizer.rule == "items" else None)
    first, items = _peek_document(documents.texts() if split else iter(documents))
    items = items if previews is None else collect_previews(items, previews)
    if not isinstance(first, str | Prose):
        return sequences.encode_sequences(items, tokenizer.stop_words), True
    if split:
        stop_words = tokenizer.stop_words if tokenizer.function else [""]
        return sequences.encode_sequences(sequences.split_texts(items, split), stop_words), False
    return encode_texts(blocks.iter_text_blocks(items, tokenizer.rule), tokenizer, threads), False


def _warn_unless_prose(corpus: EncodedCorpus) -> None:
    """Logs and code have the same statistics as ids and lists of items, so this cannot be an error."""
    step = 1 + len(corpus.keys) // _SAMPLED_KEYS
    has_digit = [any(map(str.isdigit, key)) for key in corpus.keys[::step]]
    if corpus.keys and np.average(has_digit, weights=corpus.counts[::step]) > _MAX_DIGIT_FRACTION:
        advice = f"keep ids unchanged, use {format_option('tokenizer', 'commas')}"
    elif len(corpus.breaks) > _MAX_BREAK_FRACTION * max(corpus.tokens, 20):
        advice = f"keep the items of lists whole, use {format_option('tokenizer', 'items')}"
    else:
        return
    log_warning(f"This text is unlike prose, but was lowercased and split at spaces and punctuation. To {advice}.")


def _peek_document(documents: Iterator[object]) -> tuple[object, Iterator[object]]:
    """Return the first document that is not missing, and an iterator over all of them."""
    missing_count = 0
    for document in documents:
        if not arrays.is_missing(document):
            return document, chain(repeat(None, missing_count), [document], documents)
        missing_count += 1
    return "", repeat(None, missing_count)


def _make_empty_corpus_error(documents: Documents, corpus: EncodedCorpus) -> FirthError:
    name = files.get_display_name(documents.files[0]) if len(documents.files) == 1 else "The corpus"
    if len(corpus):
        return FirthError(f"{name} has no words in it: every document is empty, or only punctuation and stop words.")
    return FirthError(f"{name} is empty." + ("" if documents.paths else " Was it an iterator that is used up?"))


def describe_corpus(corpus: EncodedCorpus) -> str:
    return f"{len(corpus):,} documents, {corpus.tokens:,} tokens, {len(corpus.keys):,} distinct"
