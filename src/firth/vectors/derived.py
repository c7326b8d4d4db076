"""Transformations that derive new vectors or matrices from `Vectors`, without modifying the original."""

from collections.abc import Callable, Iterable, Mapping
from dataclasses import KW_ONLY, dataclass
from functools import cache
from itertools import chain, compress, islice
from typing import Literal, NamedTuple, Self

import numpy as np

from firth.options.parameters import SourceParameters, method_signature
from firth.readers.arrays import to_token_list
from firth.utils.errors import FirthError
from firth.utils.keys import Key
from firth.utils.messages import log_warning
from firth.utils.validation import validate_choice, validate_float, validate_int
from firth.vectors import geometry
from firth.vectors.index import Keys
from firth.vectors.lookup import Lookup, to_key_list

Weighting = Literal["plain", "frequency", "rank"]
_TEXT_BATCH_SIZE = 1024


class Embedding(NamedTuple):
    """Weights for an embedding layer."""

    matrix: np.ndarray  # a writable, contiguous float32 copy
    key_to_index: dict[Key, int]  # includes the padding and unknown keys
    missing: list[Key]  # the keys that had no vector


@dataclass(frozen=True)
class MeanParameters(SourceParameters):
    """The signature of `mean_vectors`."""

    texts: object
    weighting: Weighting = "plain"
    _: KW_ONLY
    smoothing: float = 1e-3
    norm: bool = False


class Derived(Lookup):
    """The transformation methods of `Vectors`."""

    def subset(self, keys: Iterable[Key], *, skip_unknown: bool = False) -> Self:
        """Select vectors by key.

        Args:
            keys: The keys to keep. Repeated keys are kept once.
            skip_unknown: Omit keys that have no vector, instead of raising KeyError.

        Returns:
            New vectors, in the order of `keys`.

        Example:
            >>> animals = vectors.subset(["cat", "dog"])
        """
        key_list = to_key_list(keys)
        extended = self.with_composed_keys(key_list)
        rows = extended.get_rows(key_list, skip_unknown=skip_unknown).tolist()
        return extended._select_rows(list(dict.fromkeys(rows)))

    def head(self, count: int | None) -> Self:
        """Select the leading rows, which for words are the most frequent.

        Args:
            count: The maximum number of rows, or None for all.

        Returns:
            Vectors that share this matrix and its subwords.

        Example:
            >>> frequent = vectors.head(10_000)
        """
        if count is None or validate_int(count, "count") >= len(self):
            return self
        result = self._select_rows(slice(count))
        result.subwords = self.subwords
        return result

    def plus(self, other: Lookup) -> Self:
        """Add two sets of vectors row by row.

        Args:
            other: Vectors with the same keys in the same order.

        Returns:
            The sums, without subwords.

        Example:
            >>> combined = model.wv.plus(model.cv)
        """
        if other.index_to_key != self.index_to_key:
            raise FirthError("Only vectors that have the same keys, in the same order, can be added.")
        self.validate()
        other.validate()
        result = self.with_matrix(self.vectors + other.vectors)
        result.inputs = self.inputs | other.inputs
        if self.subwords or other.subwords:
            log_warning("The sum of two sets of vectors has only the known words, and not the n-grams.")
        return result

    def normalized(self) -> Self:
        """Scale every row to norm 1.

        Returns:
            New vectors. Zero rows stay zero, and words composed from n-grams keep their direction.

        Example:
            >>> vectors.normalized().save("unit.npy")
        """
        result = self.with_matrix(self.get_normed_vectors())
        if self.subwords:
            # No n-gram matrix gives every composed word norm 1, so scale all n-grams by the median factor.
            median_norm = float(np.median(geometry.replace_zeros(self.norms)))
            result.subwords = self.subwords.map_rows(lambda rows: rows / median_norm)
            log_warning(
                "Unknown words keep their direction, but their norm is not exactly 1. Use get_vector(key, norm=True)."
            )
        return result

    def centered(self) -> Self:
        """Subtract the mean of the nonzero rows.

        Returns:
            New vectors. Zero rows stay zero.

        Example:
            >>> matches = vectors.centered().most_similar("cat")
        """
        return self.all_but_the_top(0)

    def all_but_the_top(self, components: int | None = None) -> Self:
        """Subtract the mean and the leading principal components, which mostly encode word frequency.

        Args:
            components: The number of components to remove. The default is one per 100 dimensions, as Mu and
                Viswanath (2018) recommend.

        Returns:
            New vectors. Zero rows stay zero.

        Example:
            >>> isotropic = vectors.all_but_the_top(2)
        """
        if components is None:
            components = max(1, round(self.vector_size / 100))
        if validate_int(components, "components") >= self.vector_size:
            raise FirthError(f"components={components} must be less than vector_size={self.vector_size}.")
        mean = self._compute_mean()
        axes = np.empty((self.vector_size, 0))
        if components and len(self):
            scatter = np.zeros((self.vector_size, self.vector_size))
            for block in geometry.iter_row_blocks(len(self), self.vector_size):
                centered = (self.vectors[block] - mean) * (self.norms[block] > 0)[:, None]
                scatter += centered.T @ centered
            axes = np.linalg.eigh(scatter).eigenvectors[:, -components:]
        return self.apply_transform(lambda rows: (rows - mean) - (rows - mean) @ axes @ axes.T)

    def apply_transform(self, transform: Callable[[np.ndarray], np.ndarray]) -> Self:
        """Apply an affine `transform` to the nonzero rows and to the n-grams, and return new vectors."""
        self.validate()
        matrix = np.empty(self.vectors.shape, np.float32)
        for block in geometry.iter_row_blocks(len(self), self.vector_size):
            matrix[block] = transform(self.vectors[block]) * (self.norms[block] > 0)[:, None]
        result = self.with_matrix(matrix)
        if self.subwords:
            result.subwords = self.subwords.map_rows(transform)
        return result

    def _compute_mean(self) -> np.ndarray:
        """Return the float64 mean of the nonzero rows."""
        self.validate()
        return self.vectors.sum(axis=0, dtype=np.float64) / max(1, np.count_nonzero(self.norms))

    @method_signature(MeanParameters)
    def mean_vectors(
        self,
        texts: object,
        weighting: Weighting = MeanParameters.weighting,
        *,
        smoothing: float = MeanParameters.smoothing,
        norm: bool = MeanParameters.norm,
        **reading: object,
    ) -> np.ndarray:
        """Embed each text as the weighted mean of its words' vectors.

        Args:
            texts: Strings, which are split by the tokenizer or else at whitespace; lists of keys; or a table or an
                array of either.
            weighting: "plain" weights all words equally. "frequency" weights a word of probability p by
                smoothing / (smoothing + p), as in Arora, Liang and Ma (2017). "rank" estimates p from the row index
                by Zipf's law, for frequency-sorted files that have no counts.
            smoothing: The constant in that formula.
            norm: Scale each mean to norm 1.
            **reading: The fields of `SourceOptions`, such as `column`.

        Returns:
            A float32 matrix with one row per text. The row is zero if no word of the text has a vector.

        Example:
            >>> features = vectors.mean_vectors(["a black cat", "a small dog"], "frequency")
        """
        if isinstance(texts, str):
            raise FirthError("mean_vectors takes a list of texts. For one text, write mean_vectors([text])[0].")
        self.validate()
        from firth.readers.documents import Documents

        row_weights = self._compute_row_weights(weighting, smoothing)
        key_to_index = self.key_to_index
        find_cached = cache(self.find)
        is_prose = getattr(self.tokenizer, "rule", None) in ("words", "social")
        documents = Documents(texts, reading, language=is_prose or None)

        def sum_known_words(text: object) -> tuple[np.ndarray, float, list[Key]]:
            """Return the weighted sum of the in-vocabulary tokens, their total weight, and the other tokens."""
            tokens = (self.tokenizer or str.split)(text) if isinstance(text, str) else to_token_list(text)
            try:
                token_rows = [key_to_index[token] if token in key_to_index else find_cached(token) for token in tokens]
            except TypeError as error:
                raise FirthError(f"A key is a string or an integer ({error}). Are the lists nested?") from error
            rows = np.array([row for row in token_rows if row is not None], np.int64)
            weights = row_weights[rows]
            total = np.zeros(self.vector_size)
            for block in geometry.iter_row_blocks(len(rows), self.vector_size):
                total += weights[block] @ self.lazy_matrix[rows[block]]
            return total, weights.sum(), [token for token, row in zip(tokens, token_rows, strict=True) if row is None]

        def compute_means(batch: list[object]) -> np.ndarray:
            text_sums, text_weights, unknown_tokens = zip(*map(sum_known_words, batch), strict=True)
            sums = np.array(text_sums)
            total_weights = np.array(text_weights)
            if self.subwords:  # an out-of-vocabulary word has probability 0, and therefore weight 1
                composed = self.gather(list(chain.from_iterable(unknown_tokens)), skip_unknown=True)
                text_indices = np.arange(len(batch)).repeat(list(map(len, unknown_tokens)))
                np.add.at(sums, text_indices, composed.matrix)
                np.add.at(total_weights, text_indices, composed.has_vector)
            return (sums / geometry.replace_zeros(total_weights)[:, None]).astype(np.float32)

        stream = documents.texts()
        batch_means = [np.zeros((0, self.vector_size), np.float32)]
        while batch := list(islice(stream, _TEXT_BATCH_SIZE)):
            batch_means.append(compute_means(batch))
        means = np.concatenate(batch_means)
        return geometry.normalize_rows(means) if norm else means

    def _compute_row_weights(self, weighting: str, smoothing: float) -> np.ndarray:
        if validate_choice(weighting, "weighting", Weighting) == "plain":
            return np.broadcast_to(np.float32(1), len(self))
        if validate_float(smoothing, "smoothing") <= 0:
            raise FirthError(f"smoothing must be above 0, not {smoothing}.")
        counts = 1 / np.arange(1, len(self) + 1) if weighting == "rank" else self.counts
        if counts is None:
            raise FirthError('These vectors have no counts. If frequent words come first, use weighting="rank".')
        probabilities = counts / (counts.sum() or 1)
        return (smoothing / (smoothing + probabilities)).astype(np.float32)

    def embedding_matrix(
        self,
        keys: Iterable[Key] | None = None,
        *,
        padding: Key | None = None,
        unknown: Key | None = None,
        missing: Literal["mean", "zero", "error"] = "mean",
    ) -> Embedding:
        """Build the weights for `torch.nn.Embedding.from_pretrained` or `keras.layers.Embedding`.

        Args:
            keys: The keys in row order, or a mapping from key to row index. By default, all keys.
            padding: The key of a zero row. It comes first unless `keys` lists it.
            unknown: The key of a row that holds the mean vector. It comes next unless `keys` lists it.
            missing: For a key that has no vector, use the mean vector, use zeros, or raise KeyError.

        Returns:
            A named tuple of `matrix`, `key_to_index` and the `missing` keys.

        Example:
            >>> matrix, key_to_index, missing = vectors.embedding_matrix(["cat", "dog"], padding="<pad>")
        """
        validate_choice(missing, "missing", ("mean", "zero", "error"))
        special_keys = [key for key in (padding, unknown) if key is not None]
        key_to_index = _assign_rows(self.index_to_key if keys is None else keys, special_keys)
        mean = self._compute_mean()
        words = [key for key in key_to_index if key not in special_keys]
        gathered = self.gather(words, skip_unknown=missing != "error")
        gathered.matrix[~gathered.has_vector] = mean if missing == "mean" else 0
        matrix = np.zeros((len(key_to_index), self.vector_size), np.float32)
        matrix[[key_to_index[word] for word in words]] = gathered.matrix
        if unknown is not None and unknown != padding:
            matrix[key_to_index[unknown]] = mean
        return Embedding(matrix, key_to_index, list(compress(words, ~gathered.has_vector)))


def _assign_rows(keys: Iterable[Key], special_keys: list[Key]) -> dict[Key, int]:
    """Number the special keys that `keys` lacks, and then `keys`. A mapping must agree with that numbering."""
    ordered_keys = sorted(keys, key=keys.__getitem__) if isinstance(keys, Mapping) else Keys(keys).order
    leading_keys = [key for key in special_keys if key not in ordered_keys]
    key_to_index = Keys(leading_keys + ordered_keys).get_index()
    if isinstance(keys, Mapping) and not keys.items() <= key_to_index.items():
        raise FirthError(
            f"The mapping must use the rows 0 to {len(key_to_index) - 1} once each, "
            "except that the first rows are reserved for padding and unknown keys that it does not list."
        )
    return key_to_index
