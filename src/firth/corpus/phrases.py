# mypy: disable-error-code="assignment"
"""`Phrases`, the public class for learning collocations such as "new york"."""

from collections.abc import Iterable, Iterator
from dataclasses import KW_ONLY, dataclass
from typing import Any, Self

import numpy as np

from firth.corpus.phrase_scoring import Phrase, learn_phrases
from firth.corpus.reading import read_corpus
from firth.options.parameters import ReaderParameters, method_signature, reject_unknown_options
from firth.options.reading import CORPUS_OPTIONS, PhraseOptions
from firth.storage import store
from firth.storage.outputs import PathLike
from firth.tokenization.tokenizer import Tokenizer
from firth.utils.messages import log_info
from firth.utils.threads import get_thread_count


@dataclass(frozen=True)
class PhrasesParameters(ReaderParameters, PhraseOptions):
    """The signature of `Phrases`."""

    source: object
    _: KW_ONLY
    connector_words: Iterable[str] = ()
    workers: int | None = None


class Phrases:
    """Learns the phrases of a corpus: word sequences that co-occur more often than independent words would.

    Iteration gives each phrase's `tokens`, `key`, `count` and `score`, by descending score.

    Args:
        source: Any source that `Corpus` accepts.
        max_length: The maximum number of words in a phrase, not counting connector words.
        min_count: The minimum number of occurrences of a phrase.
        scoring: "npmi" for normalized pointwise mutual information, or "mikolov" for word2phrase's score.
        threshold: The score that a phrase must exceed. By default 0.5 for "npmi", and 100 for "mikolov".
        connector_words: Words such as "of" that may occur inside a phrase, but not at its start or end.
        workers: The number of threads. By default one per core.
        **options: The reader options of `Corpus`, such as `tokenizer` and `column`.

    Example:
        >>> phrases = Phrases(["New York", "a city", "a town"] * 5)
        >>> phrases.apply("I love New York")
        ['i', 'love', 'new_york']
    """

    @method_signature(PhrasesParameters)
    def __init__(self, source: object, *, workers: int | None = None, **options: Any) -> None:
        reject_unknown_options(Phrases.__init__, options)
        reader_options = {name: options.pop(name) for name in CORPUS_OPTIONS if name in options}
        connector_words = options.pop("connector_words", ())
        if not isinstance(connector_words, str):  # PhraseOptions rejects a string
            connector_words = list(connector_words)
        phrase_options = PhraseOptions(connector_words=connector_words, **options)
        thread_count = get_thread_count(workers)
        corpus = read_corpus(source, reader_options, thread_count)
        self._phrases = learn_phrases(corpus, phrase_options, thread_count)
        self.inputs = corpus.inputs
        self.tokenizer = corpus.tokenizer.with_phrases(phrase.tokens for phrase in self._phrases)
        log_info(f"Found {len(self):,} phrases with {phrase_options.scoring} above {phrase_options.cutoff:g}.")

    def apply(self, document: str | Iterable[str]) -> list[str]:
        """Join the phrases in one document, by greedy longest match from the left.

        Args:
            document: A list of tokens, or a text, which is tokenized as the corpus was.

        Returns:
            The tokens, with the words of each phrase joined by "_".

        Example:
            >>> phrases.apply(["in", "new", "york"])
            ['in', 'new_york']
        """
        return self.tokenizer(document) if isinstance(document, str) else self.tokenizer.join(document)

    def __iter__(self) -> Iterator[Phrase]:
        return iter(self._phrases)

    def __len__(self) -> int:
        return len(self._phrases)

    def __contains__(self, phrase: str | Iterable[str]) -> bool:
        """Whether a text or a list of tokens, such as "New York", is one phrase."""
        tokens = self.tokenizer.with_phrases(())(phrase) if isinstance(phrase, str) else list(phrase)
        return len(tokens) > 1 and len(self.apply(tokens)) == 1

    def __repr__(self) -> str:
        return f"<{len(self):,} Phrases>"

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write the phrases to one file, atomically.

        Args:
            path: The output file. An existing phrases file is replaced, but never an input.
            overwrite: Also replace a file of another type.

        Example:
            >>> phrases.save("phrases.firth")
        """
        counts = np.array([phrase.count for phrase in self], np.int64)
        scores = np.array([phrase.score for phrase in self], np.float64)
        entries = {"tokenizer": self.tokenizer.to_json(), "counts": counts, "scores": scores}
        store.write(path, "phrases", entries, self.inputs, overwrite=overwrite)

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """Open saved phrases.

        Args:
            path: A file written by `save` or `firth phrases -o`.

        Returns:
            The phrases, with the tokenizer of their corpus.

        Example:
            >>> corpus = Corpus(["New York"], phrases=Phrases.load("phrases.firth"))
        """
        file = store.Store(path, "phrases")
        phrases = cls.__new__(cls)  # the constructor would learn from a corpus
        phrases.inputs = file.inputs
        with file.report_corruption():
            phrases.tokenizer = Tokenizer.from_json(file["tokenizer"])
            rows = zip(phrases.tokenizer.phrases, file["counts"].tolist(), file["scores"].tolist(), strict=True)
            phrases._phrases = [Phrase(tokens, count, score) for tokens, count, score in rows]
        return phrases
