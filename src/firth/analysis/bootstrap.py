"""Training models on bootstrap samples of the documents of one encoded corpus."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict
from typing import Any

import numpy as np

from firth.corpus import Corpus
from firth.models.model import Model
from firth.models.word2vec import Word2Vec
from firth.training.request import READER_OPTIONS
from firth.training.vocabulary import Vocabulary
from firth.utils.errors import FirthError
from firth.utils.messages import log_info, suppress_output
from firth.utils.resources import get_memory_limit
from firth.utils.validation import validate_int
from firth.vectors import Vectors

_MIN_DOCUMENTS = 20
_MAX_MEMORY_FRACTION = 0.8  # for the float32 vectors of all runs


class Bootstrap:
    """An iterable that trains one model per item, each on documents drawn with replacement. See `Stability`.

    The constructor reads the corpus and validates the arguments, but trains nothing.

    Attributes:
        vocabulary: The keys that all runs share, with placeholder vectors. It serves key lookups before training.
    """

    def __init__(
        self,
        source: object,
        runs: int,
        model_class: type[Model] | None,
        passage: int | None,
        options: Mapping[str, Any],
    ) -> None:
        self._run_count = validate_int(runs, "runs", 2, 1_000)
        self._model_class = model_class or Word2Vec
        if not isinstance(self._model_class, type):
            raise FirthError(f"model must be the class firth.Word2Vec or firth.Spherical, not {model_class!r:.60}.")
        self._settings = self._model_class(**options).settings
        if "checkpoint" in options:
            raise FirthError("Stability takes no checkpoint: a checkpoint directory holds one run, not several.")
        if passage is not None:
            passage = validate_int(passage, "passage", 2, 10**9)
        self._model_options = dict(options)
        read_options = {name: self._model_options.pop(name) for name in READER_OPTIONS if name in options}
        allowed_keys = self._model_options.pop("vocabulary", None)

        corpus = Corpus(source, workers=self._settings.workers, **read_options)
        # Selected from the whole corpus: a word near min_count would otherwise occur only in runs that oversample it.
        keys = Vocabulary.select(corpus, self._settings, allowed_keys).keys.order
        self.vocabulary = Vectors(keys, np.ones((len(keys), 1)), tokenizer=corpus.tokenizer)
        self._documents = _split_for_resampling(corpus, passage)
        required_bytes = 4 * runs * len(keys) * self._settings.vector_size
        if required_bytes > _MAX_MEMORY_FRACTION * get_memory_limit():
            raise FirthError(
                f"{runs:,} runs would take {required_bytes / 1e9:,.0f} GB of memory. Lower runs, or set max_vocabulary."
            )

    def __iter__(self) -> Iterator[Vectors]:
        rng = np.random.default_rng(self._settings.seed)
        options = dict(self._model_options)
        document_count = len(self._documents)
        for run_index in range(self._run_count):
            log_info(f"Run {run_index + 1} of {self._run_count}")
            sample = self._documents.take(rng.integers(document_count, size=document_count))
            options["seed"] = int(rng.integers(2**63))
            with suppress_output(run_index > 0):  # later runs would repeat the first run's log messages
                model = self._model_class(sample, vocabulary=self.vocabulary, **options)
            options |= asdict(model.settings)  # later runs reuse the data-dependent defaults of the first
            yield model.wv.with_matrix(model.wv.vectors.copy())  # a view would keep all training weights alive


def _split_for_resampling(corpus: Corpus, passage: int | None) -> Corpus:
    """Return a corpus of the resampling units: nonempty documents, or passages of up to `passage` tokens."""
    offsets = np.unique(corpus.spans)  # in hard-wrapped prose, a span is a paragraph rather than a line
    if passage is not None:
        offsets = split_into_passages(offsets, passage)
    validate_document_count("this corpus", offsets, _MIN_DOCUMENTS, passage)
    if np.array_equal(offsets, corpus.offsets):
        return corpus
    return Corpus.from_ids(corpus.keys, corpus.ids, offsets, tokenizer=corpus.tokenizer)


def split_into_passages(offsets: np.ndarray, max_length: int) -> np.ndarray:
    """Return token offsets that split each document of `offsets` evenly into passages of up to `max_length` tokens."""
    lengths = np.diff(offsets)
    passage_counts = -(-lengths // max_length)  # ceiling division
    documents = np.repeat(np.arange(len(lengths)), passage_counts)  # the document of each passage
    first_passages = np.cumsum(passage_counts) - passage_counts
    index_in_document = np.arange(len(documents)) - first_passages[documents]
    starts = offsets[documents] + index_in_document * lengths[documents] // passage_counts[documents]
    return np.append(starts, offsets[-1])


def validate_document_count(name: str, offsets: np.ndarray, min_count: int, passage: int | None) -> None:
    """Raise unless the effective sample size (Kish) of the documents, weighted by length, is at least `min_count`.

    Resamples of a few documents are nearly identical, so they would understate the variance of any result.
    """
    token_count = offsets[-1] - offsets[0]
    fractions = np.diff(offsets) / token_count
    effective_count = round(1 / (fractions @ fractions))
    if effective_count >= min_count:
        return
    unit = "passage" if passage else "document"
    if effective_count > 1:
        unit += "s"
    suggested = min(1000, max(2, token_count // (2 * min_count)))
    raise FirthError(
        f"Most of {name} lies in about {effective_count} {unit}, and resampling needs {min_count} or more. "
        f"Resample shorter passages, with --passage {suggested} (in Python, passage={suggested}), or give more text."
    )
