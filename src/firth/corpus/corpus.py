"""`Corpus`, the public class for an encoded corpus."""

from collections.abc import Iterable, Iterator
from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from firth.corpus import storage
from firth.corpus.encoded import EncodedCorpus, build_corpus, select_documents, to_id_stream
from firth.corpus.phrase_matching import join_phrases
from firth.corpus.phrases import Phrases
from firth.corpus.reading import describe_corpus, read_corpus
from firth.options.parameters import ReaderParameters, method_signature, reject_unknown_options
from firth.options.reading import (
    GraphOptions,
    ReaderConfig,
)
from firth.readers.arrays import get_mask, iter_values
from firth.storage.outputs import PathLike
from firth.tokenization.tokenizer import Tokenizer
from firth.utils.errors import FirthError
from firth.utils.keys import Key, to_plain_keys
from firth.utils.threads import get_thread_count
from firth.utils.validation import validate_int


@dataclass(frozen=True)
class CorpusParameters(ReaderParameters):
    """The signature of `Corpus`."""

    source: object
    _: KW_ONLY
    phrases: Phrases | bool | None = None
    workers: int | None = None


@dataclass(frozen=True)
class GraphParameters(GraphOptions):
    """The signature of `Corpus.from_graph`."""

    edges: object
    _: KW_ONLY
    seed: int | None = None
    workers: int | None = None


class Corpus(EncodedCorpus):
    """Documents encoded as integer ids, with their vocabulary. Encode once, and train any number of models on it.

    A large corpus is stored in a memory-mapped temporary file. `len`, indexing and iteration give its documents as
    lists of tokens. An option that is None has its default, which `firth.options.reading.CorpusOptions` describes.

    Args:
        source: A file, a directory or a glob; a list of `Path`s; an open file; an iterable of texts or of token
            lists; a table or a column, whole or in chunks; a 2-D integer array; a saved corpus; or another `Corpus`.
        tokenizer: The name of a built-in rule, a function from a text to its tokens, or a model's `Tokenizer`, whose
            phrases are then joined.
        lowercase: Whether to lowercase tokens. By default words are lowercased, and ids are not.
        stop_words: Tokens to remove, or the `Path` of a file that lists them.
        phrases: True to learn and join phrases, or the `Phrases` to join.
        workers: The number of threads. By default one per core.
        document: The unit of a text file that is one document: "line", "paragraph" or "file".
        column: The table column that holds the text or the items.
        id_column: The column of document ids.
        tag_column: The column of tags that documents share, for Doc2Vec.
        tag_prefix: A prefix for each tag, to keep tags distinct from document ids.
        group_by: For an event log, the columns that identify a sequence, such as a customer or a session.
        order_by: For an event log, the time column, followed by any columns that break ties.
        gap: The inactivity that ends a session, such as "30m", a `timedelta` or a number.
        dayfirst: Whether 01/02/2024 is the first of February.
        time_format: The `strptime` format of the times.
        time_unit: The unit of numeric times.
        skip_missing: Skip events that lack a value, instead of raising an error.
        keep_na: Read NA, NULL and similar cells as ids, instead of as missing values.
        format: The file format, if the extension does not declare it.
        encoding: The text encoding. By default UTF-8.
        unicode_errors: The decoding error handler, such as "replace".
        delimiter: The cell delimiter. By default it is detected.
        header: Whether a table has a header row.
        quotes: Whether quotation marks enclose cells.
        decimal: The decimal separator, "." or ",".

    Raises:
        FirthError: If an option is invalid, or `source` cannot be read with these options.

    Example:
        >>> corpus = Corpus(["The cat sat.", "The dog ran."])
        >>> corpus[0]
        ['the', 'cat', 'sat']
        >>> len(corpus), corpus.keys[0]
        (2, 'the')
    """

    @method_signature(CorpusParameters)
    def __init__(
        self, source: object, *, phrases: Phrases | bool | None = None, workers: int | None = None, **options: Any
    ) -> None:
        reject_unknown_options(Corpus.__init__, options)
        encoded = _read_with_phrases(source, None, phrases, workers, **options)
        super().__init__(**encoded.get_fields())

    @classmethod
    def from_reader_config(cls, source: object, reader_config: ReaderConfig, **options: Any) -> Self:
        """Read `source` with the `reader_config` of a previous corpus. `options` override that configuration."""
        encoded = _read_with_phrases(source, reader_config, **options)
        corpus = cls.__new__(cls)  # the public constructor has no parameter for `reader_config`
        EncodedCorpus.__init__(corpus, **encoded.get_fields())
        return corpus

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """Open and validate a saved corpus. The ids of a large one stay on disk.

        Args:
            path: A file written by `save` or `firth encode`.

        Returns:
            The corpus.

        Example:
            >>> corpus = Corpus.load("corpus.firth")
        """
        return cls(storage.load_corpus(path))

    def save(self, path: PathLike, *, overwrite: bool = False) -> None:
        """Write the corpus to one file, atomically.

        Args:
            path: The output file. An existing saved corpus is replaced, unless it is an input of this one.
            overwrite: Also replace a file of another type.

        Example:
            >>> Corpus(["The cat sat."]).save("corpus.firth")
        """
        storage.save_corpus(self, path, overwrite=overwrite)

    @classmethod
    def from_ids(
        cls,
        keys: Iterable[Key],
        ids: ArrayLike,
        offsets: ArrayLike,
        *,
        tokenizer: Tokenizer | None = None,
        document_ids: Iterable[Key] | None = None,
    ) -> Self:
        """Build a corpus from tokens that are already encoded.

        Args:
            keys: The distinct tokens, as strings or integers.
            ids: The tokens of all documents, as indices into `keys`.
            offsets: The document boundaries: document d is `ids[offsets[d]:offsets[d + 1]]`.
            tokenizer: The tokenizer for later queries. By default they are split at whitespace.
            document_ids: A distinct id for each document.

        Returns:
            A corpus whose keys are sorted by descending frequency, without the unused ones.

        Example:
            >>> list(Corpus.from_ids(["a", "b"], [0, 1, 1], [0, 2, 3]))
            [['a', 'b'], ['b']]
        """
        id_array = _to_index_array(ids)
        offset_array = _to_index_array(offsets)
        plain_document_ids = None if document_ids is None else to_plain_keys(list(iter_values(document_ids)))
        unsorted = EncodedCorpus(
            keys=to_plain_keys(list(iter_values(keys))),
            counts=np.zeros(0, np.int64),  # build_corpus computes them
            ids=id_array,
            offsets=offset_array,
            spans=offset_array,
            breaks=np.zeros(0, np.int64),
            document_ids=plain_document_ids,
        )
        storage.validate_corpus(unsorted)
        unsorted.offsets = unsorted.spans = offset_array.astype(np.int64, copy=False)
        corpus = build_corpus(to_id_stream(unsorted), unsorted.keys)
        return cls(replace(corpus, tokenizer=tokenizer or unsorted.tokenizer, document_ids=plain_document_ids))

    @classmethod
    @method_signature(GraphParameters)
    def from_graph(
        cls, edges: object, *, seed: int | None = None, workers: int | None = None, **options: Any
    ) -> "Corpus":
        """Sample random walks on a graph, as in DeepWalk and node2vec.

        Args:
            edges: A file or a table with one edge per row, a list of pairs, a NetworkX graph, an adjacency matrix, or
                a graph file that SciPy or NetworkX reads.
            walks: The number of walks from each node. By default 80, and down to 10 on a large graph.
            length: The number of nodes in a walk.
            p: node2vec's return parameter. A step back to the previous node has the relative weight 1/p.
            q: node2vec's in-out parameter. A step away from the previous node has the relative weight 1/q.
            directed: Follow an edge only from its source to its target.
            weighted: Whether edges have weights. By default this is detected from the columns.
            source: The column of source nodes.
            target: The column of target nodes.
            weight: The column of weights, or the edge attribute of a NetworkX graph.
            bipartite: Whether sources and targets are separate sets of ids. Keys then become COLUMN:ID.
            seed: Makes the walks reproducible, for any number of workers.
            workers: The number of threads. By default one per core.
            format: The file format, if the extension does not declare it.
            skip_missing: Skip edges that lack a value, instead of raising an error.
            keep_na: As for `Corpus`.
            encoding: As for `Corpus`.
            unicode_errors: As for `Corpus`.
            delimiter: As for `Corpus`.
            header: As for `Corpus`.
            quotes: As for `Corpus`.
            decimal: As for `Corpus`.

        Returns:
            A corpus with one document per walk, whose tokens are the nodes.

        Example:
            >>> corpus = Corpus.from_graph([("a", "b"), ("b", "c")], walks=2, length=5, seed=1)
            >>> len(corpus), len(corpus[0])
            (6, 5)
        """
        from firth.corpus.graphs import build_walk_corpus

        reject_unknown_options(Corpus.from_graph, options)
        if seed is not None:
            seed = validate_int(seed, "seed", 0, 2**63 - 1)
        graph_options = GraphOptions(**options)
        corpus = build_walk_corpus(edges, graph_options, seed, workers)
        return cls(replace(corpus, reading=ReaderConfig(graph=graph_options)))

    def take(self, documents: ArrayLike) -> Self:
        """Select documents by index.

        Args:
            documents: The indices, in the order of the result. If any index repeats, the result has no document ids.

        Returns:
            A new corpus, with its keys and counts recomputed.

        Example:
            >>> list(Corpus(["a b", "c", "d"]).take([2, 0]))
            [['d'], ['a', 'b']]
        """
        indices = _to_index_array(documents)
        if indices.ndim != 1 or indices.dtype.kind not in "iu" or ((indices < 0) | (indices >= len(self))).any():
            raise FirthError(f"take needs a list of document indices from 0 to {len(self) - 1}.")
        subset = self.with_tokens(build_corpus(select_documents(self, indices.astype(np.int64)), self.keys))
        subset.document_ids = None
        if self.document_ids and len(np.unique(indices)) == len(indices):
            subset.document_ids = [self.document_ids[index] for index in indices]
        if self.document_tags:
            subset.document_tags = [self.document_tags[index] for index in indices]
        return type(self)(replace(subset, previews=None, files=(), file_starts=[]))

    def __getitem__(self, document: int) -> list[Key]:
        """Return the tokens of one document."""
        index = range(len(self))[document]  # resolves a negative index, and raises IndexError
        ids = self.ids[self.offsets[index] : self.offsets[index + 1]]
        return [self.keys[token_id] for token_id in ids.tolist()]

    def __iter__(self) -> Iterator[list[Key]]:
        return map(self.__getitem__, range(len(self)))

    def __repr__(self) -> str:
        return f"<Corpus of {describe_corpus(self)}>"


def _read_with_phrases(
    source: object,
    reader_config: ReaderConfig | None,
    phrases: Phrases | bool | None = None,
    workers: int | None = None,
    previews: bool = False,
    **options: object,
) -> EncodedCorpus:
    """Encode `source`, and join the phrases of a model's tokenizer or those that `phrases` specifies."""
    if not isinstance(phrases, Phrases | bool | None):
        raise FirthError(f"phrases must be True or a Phrases, not {phrases!r:.60}. Phrases.load opens a saved one.")
    corpus = read_corpus(source, options, get_thread_count(workers), reader_config, previews)
    tokenizer = options.get("tokenizer")
    # Joining the phrases of a tokenizer that has none splits those that an encoded source already has.
    if isinstance(tokenizer, Tokenizer) and (tokenizer.phrases or not phrases):
        corpus = join_phrases(corpus, tokenizer)
    if phrases is True and not corpus.tokenizer.phrases:
        phrases = Phrases(corpus, workers=workers)
    if isinstance(phrases, Phrases):
        if difference := corpus.tokenizer.describe_difference(phrases.tokenizer):
            raise FirthError(
                f"The corpus is split with {difference}, unlike the phrases' text. Read both the same way."
            )
        corpus = join_phrases(corpus, corpus.tokenizer.with_phrases(phrases.tokenizer.phrases))
        corpus.inputs |= phrases.inputs
    return corpus


def _to_index_array(values: ArrayLike) -> np.ndarray:
    """Like `np.asarray`, but an empty list gives int64 instead of float64, and a masked array is an error."""
    if get_mask(values) is not None:
        raise FirthError("ids, offsets and document indices cannot be masked. Pass array.compressed().")
    array = np.asarray(values)
    return array if array.size else array.astype(np.int64)
