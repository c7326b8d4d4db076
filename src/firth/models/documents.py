"""The methods of models with document vectors: inference, search, near-duplicates and clustering."""

from collections.abc import Iterable
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any, Unpack
from weakref import WeakKeyDictionary

import numpy as np

from firth.models.transformer import Transformer
from firth.options.parameters import SourceParameters, method_signature
from firth.options.reading import SOURCE_OPTIONS
from firth.training.settings import DocumentSettingsT, Keywords
from firth.utils.errors import FirthError, UnknownKeyError
from firth.utils.messages import format_list, log_warning
from firth.vectors import Key, Vectors
from firth.vectors.filters import Filters
from firth.vectors.index import Keys
from firth.vectors.keywords import expand_keywords
from firth.vectors.queries import Ranking

if TYPE_CHECKING:
    from firth.corpus import Corpus
    from firth.models.clustering import Cluster
    from firth.training.inference.encoder import Encoder
    from firth.training.run import RunInfo
    from firth.vectors.duplicates import Duplicate

# Each model's encoder. It is cached outside the model, so that copies and pickles do not contain it.
_encoders: "WeakKeyDictionary[DocumentModel, Encoder]" = WeakKeyDictionary()

# `texts` accepts a corpus without ids only if a sample of its documents encodes to about the stored vectors.
_MAX_COMPARED_TEXTS = 20
_MIN_MEDIAN_COSINE = 0.6  # for the right texts it is 0.99, or about 0.85 after an update


@dataclass(frozen=True)
class InferenceParameters(SourceParameters):
    """The signature of `transform` and `embed`."""

    texts: object
    _: KW_ONLY
    workers: int | None = None


@dataclass(frozen=True)
class TextsParameters(SourceParameters):
    """The signature of `texts`."""

    documents: Iterable[Key]
    corpus: object


class DocumentModel(Transformer[DocumentSettingsT]):
    @property
    def dv(self) -> Vectors:
        """The document vectors in input order, keyed by id, index or tag. A document with no known word is zero."""
        return self.state.vector_sets["documents"]

    @property
    def previews(self) -> list[str]:
        """The start of each document. The strings are empty unless the model was trained with previews=True."""
        documents = self.state.metadata.documents
        if documents and documents.previews:
            return documents.previews
        return [""] * len(self.dv)

    # Inference

    @method_signature(InferenceParameters)
    def transform(self, texts: object, **reading: object) -> Any:
        """Infer a vector for each new document, independently of the others. The model does not change.

        Args:
            texts: A corpus, in any form that `fit` accepts.
            **reading: `workers`, and fields of `SourceOptions` that override the model's own.

        Returns:
            An array with one row per document, or the data frame that `set_output` selects. A document with no known
            word is zero.

        Example:
            >>> model.transform(["a fine film", "a dull film"]).shape
            (2, 100)
        """
        _, matrix = self._encode(texts, {"id_column": None} | reading)
        return self._wrap_output(matrix, texts)

    def fit_transform(self, texts: object, y: object = None) -> Any:
        """Train on `texts`, and return one vector per document, as `transform` does. `y` is ignored."""
        from firth.corpus import Corpus

        tagged_corpus = None

        def keep_tagged_corpus(info: "RunInfo") -> None:
            # With tags, `dv` has no row per document, and `texts` may be an iterator that cannot be read again.
            nonlocal tagged_corpus
            assert info.metadata.documents and info.corpus is not None
            if info.metadata.documents.are_tags:
                tagged_corpus = Corpus(info.corpus.load_complete())

        self.run_fit(texts, on_ready=keep_tagged_corpus)
        if tagged_corpus is None:
            return self._wrap_output(self.dv.vectors.copy(), texts)
        _, matrix = self._encode(tagged_corpus, {})
        return self._wrap_output(matrix, texts)

    @method_signature(InferenceParameters)
    def embed(self, texts: object, **reading: object) -> Vectors:
        """Infer vectors like `transform`, and return them with their keys.

        Args:
            texts: A corpus, in any form that `fit` accepts. A table's ids are read from the model's `id_column`.
            **reading: `workers`, and fields of `SourceOptions` that override the model's own.

        Returns:
            Vectors keyed by document id or, without ids, by index.

        Example:
            >>> model.embed("new.csv").save("new.parquet")
        """
        corpus, matrix = self._encode(texts, reading)
        keys = Keys(corpus.document_ids or range(len(corpus)))
        return Vectors.from_unique_keys(
            keys, matrix, inputs=corpus.inputs | self.wv.inputs, keys_are_paths=corpus.has_path_ids
        )

    def _encode(self, texts: object, options: Keywords, is_query: bool = False) -> "tuple[Corpus, np.ndarray]":
        """Read `texts` with the model's tokenizer, and return the corpus and its document vectors."""
        from firth.corpus import Corpus

        self._check_fitted()
        unsupported = options.keys() - {*SOURCE_OPTIONS, "workers"}
        if unsupported:
            raise FirthError(f"New documents use the model's tokenizer, and take no option {min(unsupported)}.")
        options = {"tag_column": None} | options
        corpus = Corpus.from_reader_config(texts, self.state.metadata.reading, tokenizer=self.wv.tokenizer, **options)
        return corpus, self._get_encoder().encode(corpus, options.get("workers"), fingerprints=not is_query)

    def _get_encoder(self) -> "Encoder":
        encoder = _encoders.get(self)
        if encoder is None or encoder.result is not self.state:  # the model may have been trained again
            encoder = self.settings_class.load_objective().encoder_class(self.state)
            _encoders[self] = encoder
        return encoder

    # Search

    @expand_keywords
    def similar_documents(
        self,
        document: Key | None = None,
        *,
        word: Key | None = None,
        text: str | Iterable[Key] | None = None,
        topn: int = 10,
        **filters: Unpack[Filters],
    ) -> Ranking:
        """Find the documents nearest to a query, which is exactly one of `document`, `word` and `text`.

        Args:
            document: The id of one of the model's documents.
            word: A word of the vocabulary.
            text: A new text, or its tokens.
            topn: The number of documents to return.
            **filters: `allow`, `deny`, `restrict_vocab` and `min_score`, as in `Vectors.most_similar`.

        Returns:
            A list of (id, cosine), nearest first.

        Example:
            >>> model.similar_documents(text="a fine film", topn=3)
        """
        if sum(query is not None for query in (document, word, text)) != 1:
            raise FirthError("Search by exactly one of document, word and text.")
        if document is not None:
            self._get_document_vector(document)  # only for its error messages
            return self.dv.most_similar(document, topn=topn, **filters)
        vector = self._encode_query(text) if word is None else self._encode_word(self.wv.get_row(word))
        return self.dv.similar_by_vector(vector, topn, **filters)

    def _encode_word(self, row: int) -> np.ndarray:
        """Return the query vector of the word in `row`: by default, that of a document with only this word."""
        return self._encode_query([self.wv.index_to_key[row]])

    def _encode_query(self, text: object) -> np.ndarray:
        corpus, (vector,) = self._encode([text], {}, is_query=True)
        if not vector.any():
            raise FirthError(f"The model knows no word of {text!r:.60}.")
        unknown = [word for word in dict.fromkeys(corpus[0]) if self.wv.find(word) is None]
        if unknown:
            log_warning(f"The model does not know {format_list(unknown)}, so the search uses only the other words.")
        return vector

    @expand_keywords
    def document_words(self, document: Key, topn: int = 10, **filters: Unpack[Filters]) -> Ranking:
        """Find the words nearest to a document.

        Args:
            document: The id of one of the model's documents.
            topn: The number of words to return.
            **filters: `allow`, `deny`, `restrict_vocab` and `min_score`, as in `Vectors.most_similar`.

        Returns:
            A list of (word, cosine), nearest first.

        Example:
            >>> model.document_words(0, topn=5)
        """
        return self.wv.similar_by_vector(self._get_document_vector(document), topn, **filters)

    def _get_document_vector(self, document: Key) -> np.ndarray:
        row = self.dv.find(document)
        if row is None:
            raise UnknownKeyError(
                f"No document has the id {document!r:.60}. The first is {self.dv.index_to_key[0]!r:.60}. "
                "To search for words, pass them as text."
            )
        vector = self.dv.vectors[row]
        if not vector.any():
            raise FirthError(f"Document {document!r} has no known word, so its vector is zero.")
        return vector

    def near_duplicates(self, min_score: float = 0.95) -> "list[Duplicate]":
        """Find the documents that nearly repeat an earlier one.

        Args:
            min_score: The minimum cosine of a duplicate with its original.

        Returns:
            A list of (the duplicate's id, the earlier document's id, their cosine).

        Example:
            >>> model.near_duplicates(0.98)
        """
        return self.dv.near_duplicates(min_score)

    def clusters(self, count: int, topn: int = 10, seed: int = 0) -> "list[Cluster]":
        """Cluster the documents by spherical k-means. A document with no known word is in no cluster.

        Args:
            count: The number of clusters.
            topn: The number of representative words and documents of each cluster.
            seed: The seed of the initial centroids.

        Returns:
            The clusters, largest first, each with its `members`, `words` and `documents`.

        Example:
            >>> [cluster.words[0] for cluster in model.clusters(20)]
        """
        from firth.models.clustering import cluster_documents

        return cluster_documents(self.dv, self.wv, count, topn, seed)

    # Source texts

    @method_signature(TextsParameters)
    def texts(self, documents: Iterable[Key], corpus: object, **reading: object) -> list[str]:
        """Read the full text of some documents from the training corpus.

        Args:
            documents: The ids of the documents.
            corpus: The source that the model was trained on, followed by those of any updates.
            **reading: Fields of `SourceOptions` that override the model's own.

        Returns:
            One text for each of `documents`.

        Example:
            >>> model.texts([0, 7], "reviews.csv")
        """
        from firth.models.texts import read_texts

        rows = self.dv.get_rows(documents).tolist()
        return read_texts(self.state.metadata, rows, corpus, reading, self._matches_vectors)

    @property
    def _has_inferred_documents(self) -> bool:
        """Whether `dv` holds the vectors that `transform` gives the training texts."""
        return False

    def _matches_vectors(self, texts_by_row: dict[int, object]) -> bool:
        """Return whether the texts encode to about the vectors in their rows; or True if that cannot be tested."""
        if not (texts_by_row and self._has_inferred_documents) or self.state.metadata.tokenizer.rule == "custom":
            return True
        rows = list(texts_by_row)[:_MAX_COMPARED_TEXTS]
        inferred = self.embed([texts_by_row[row] for row in rows]).vectors
        cosines = np.vecdot(inferred, self.dv.get_unit_vectors(np.array(rows)))
        cosines[self.dv.norms[rows] == 0] = 1  # an empty document is no evidence of a mismatch
        return bool(np.median(cosines) > _MIN_MEDIAN_COSINE)
