"""Similarity queries. A method that has the same name as in gensim returns the same result."""

import math
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain, islice
from typing import Unpack, overload

import numpy as np
from numpy.typing import ArrayLike

from firth.readers.arrays import get_column_names, iter_values, to_ndarray
from firth.utils.errors import FirthError
from firth.utils.keys import Key, is_key
from firth.utils.messages import format_value
from firth.utils.ragged import RaggedArray
from firth.utils.validation import validate_choice, validate_float, validate_int
from firth.vectors import geometry, quantization, search
from firth.vectors.derived import Derived
from firth.vectors.duplicates import Duplicate, find_near_duplicates
from firth.vectors.filters import (
    Filters,
    compute_allowed_mask,
    get_min_score,
    get_row_limit,
    reject_result_filters,
    split_filters,
)
from firth.vectors.keywords import expand_keywords
from firth.vectors.lookup import to_float32, to_key_list
from firth.vectors.search import Matches

Ranking = list[tuple[Key, float]]  # (key, score) pairs, best first
Term = Key | np.ndarray
Terms = Term | Iterable[Term | tuple[Term, float]] | None
_RESULT_BATCH_SIZE = 1 << 17


class Queries(Derived):
    """The query methods of `Vectors`."""

    def similarity(self, w1: Key, w2: Key) -> float:
        """Compute the cosine similarity of two keys.

        Args:
            w1: The first key.
            w2: The second key.

        Returns:
            A number from -1 to 1, or 0 if either vector is zero.

        Example:
            >>> cosine = vectors.similarity("cat", "dog")
        """
        cosine = float(self.look_up(w1).unit_vector @ self.look_up(w2).unit_vector)
        return min(1.0, max(-1.0, cosine))

    @overload
    def most_similar(
        self, positive: Terms = None, negative: Terms = None, topn: int = 10, **filters: Unpack[Filters]
    ) -> Ranking: ...
    @overload
    def most_similar(
        self, positive: Terms = None, negative: Terms = None, *, topn: None, **filters: Unpack[Filters]
    ) -> np.ndarray: ...
    @expand_keywords
    def most_similar(
        self, positive: Terms = None, negative: Terms = None, topn: int | None = 10, **filters: Unpack[Filters]
    ) -> Ranking | np.ndarray:
        """Find the keys nearest to the sum of the positive terms minus the negative terms.

        Args:
            positive: A term or a list of terms. A term is a key, a vector, or a pair of either and a weight.
            negative: The terms to subtract. As in gensim, an explicit weight is used as is, and not negated.
            topn: The maximum number of results, or None for the cosine of every row.
            **filters: `restrict_vocab` searches only that many leading rows; `allow` and `deny` list the keys that
                may and may not be returned; `min_score` is the lowest score to return.

        Returns:
            (key, cosine) pairs, best first, without the query's own keys. With `topn=None`, an array in row order.

        Example:
            >>> matches = vectors.most_similar(["king", "woman"], ["man"], topn=3)
        """
        query_rows: list[int] = []
        terms = self._resolve_terms(positive, query_rows) + self._resolve_terms(negative, query_rows, -1)
        if not terms:
            raise FirthError("positive and negative are empty. Pass at least one key or vector.")
        query = np.zeros(self.vector_size)
        for vector, weight in terms:
            query += np.multiply(vector, weight, dtype=np.float64)
        norm = math.sqrt(query @ query)
        scores = self._compute_cosines((query / (norm or 1)).astype(np.float32), filters)
        if topn is None:
            reject_result_filters(filters)
            return scores
        return self._rank_scores(scores, topn if norm else 0, query_rows, filters)

    @overload
    def most_similar_cosmul(
        self, positive: Terms = None, negative: Terms = None, topn: int = 10, **filters: Unpack[Filters]
    ) -> Ranking: ...
    @overload
    def most_similar_cosmul(
        self, positive: Terms = None, negative: Terms = None, *, topn: None, **filters: Unpack[Filters]
    ) -> np.ndarray: ...
    @expand_keywords
    def most_similar_cosmul(
        self, positive: Terms = None, negative: Terms = None, topn: int | None = 10, **filters: Unpack[Filters]
    ) -> Ranking | np.ndarray:
        """Like `most_similar`, but multiply and divide the similarities (3CosMul), so that no term dominates.

        Args:
            positive: The keys or vectors whose similarities form the numerator. Weights are not supported.
            negative: The keys or vectors whose similarities form the denominator.
            topn: The maximum number of results, or None for the score of every row.
            **filters: As in `most_similar`.

        Returns:
            (key, score) pairs, best first. With `topn=None`, an array in row order.

        Example:
            >>> matches = vectors.most_similar_cosmul(["king", "woman"], ["man"])
        """
        query_rows: list[int] = []
        positive_terms = self._resolve_terms(positive, query_rows)
        terms = positive_terms + self._resolve_terms(negative, query_rows)
        if not positive_terms or any(weight != 1 for _, weight in terms):
            raise FirthError("most_similar_cosmul needs at least one positive term, and takes no weights.")
        queries = geometry.normalize_rows(np.array([vector for vector, _ in terms]))
        cosines = np.array([self._compute_cosines(query, filters) for query in queries])
        scores = geometry.compute_cosmul_factor(cosines[: len(positive_terms)])
        scores /= geometry.compute_cosmul_factor(cosines[len(positive_terms) :], negative=True)
        if topn is None:
            reject_result_filters(filters)
            return scores
        return self._rank_scores(scores, topn if queries.any() else 0, query_rows, filters)

    @expand_keywords
    def similar_by_vector(self, vector: ArrayLike, topn: int = 10, **filters: Unpack[Filters]) -> Ranking:
        """Find the keys nearest to a vector.

        Args:
            vector: `vector_size` numbers.
            topn: The maximum number of results.
            **filters: As in `most_similar`.

        Returns:
            (key, cosine) pairs, best first. The list is empty for a zero vector.

        Example:
            >>> matches = vectors.similar_by_vector(vectors["cat"] + vectors["dog"])
        """
        return self.most_similar(to_float32(vector, "vector"), topn=topn, **filters)

    @expand_keywords
    def analogy(
        self, a: Key, b: Key, c: Key, topn: int = 10, *, method: str = "add", **filters: Unpack[Filters]
    ) -> Ranking:
        """Solve "a is to b as c is to what?".

        Args:
            a: The first key of the example pair.
            b: The second key of the example pair.
            c: The first key of the pair to complete.
            topn: The maximum number of results.
            method: "add" for 3CosAdd, or "mul" for 3CosMul.
            **filters: As in `most_similar`.

        Returns:
            (key, score) pairs, best first, without `a`, `b` and `c`.

        Example:
            >>> matches = vectors.analogy("man", "king", "woman")
        """
        if validate_choice(method, "method", ("add", "mul")) == "add":
            return self.most_similar([b, c], [a], topn, **filters)
        return self.most_similar_cosmul([b, c], [a], topn, **filters)

    @expand_keywords
    def likely_contexts(self, key: Key, contexts: "Queries", topn: int = 10, **filters: Unpack[Filters]) -> Ranking:
        """Find the words that co-occur with `key`, as opposed to the words that can substitute for it.

        Args:
            key: The target word.
            contexts: The same model's context vectors.
            topn: The maximum number of results.
            **filters: As in `most_similar`.

        Returns:
            (key, score) pairs, best first. The score is σ(context · target): the model's probability that the
            pair comes from the corpus and is not a negative sample.

        Example:
            >>> matches = model.wv.likely_contexts("coffee", model.cv)
        """
        if not isinstance(contexts, Queries):
            raise FirthError("This needs context vectors, and a model trained with hierarchical softmax has none.")
        contexts.validate()
        target = self.look_up(key)
        query = contexts._validate_query(target.vector, 1)
        excluded_rows = contexts.get_rows([self.index_to_key[row] for row in target.rows], skip_unknown=True).tolist()
        logits = quantization.compute_dot_products(contexts.lazy_matrix, query, get_row_limit(contexts, filters))
        # Rank the logits, because the sigmoid rounds all large ones to the same value.
        logit_filters = filters | {"min_score": None}
        ranking = contexts._rank_scores(logits, topn if query.any() else 0, excluded_rows, logit_filters)
        probabilities = [(context, (1 + math.tanh(logit / 2)) / 2) for context, logit in ranking]
        return [(context, score) for context, score in probabilities if score >= get_min_score(filters)]

    def doesnt_match(self, words: Iterable[Key]) -> Key:
        """Find the outlier among some keys.

        Args:
            words: The keys to compare. Those without a vector are ignored.

        Returns:
            The key with the lowest cosine to the mean of the keys' unit vectors.

        Example:
            >>> outlier = vectors.doesnt_match(["breakfast", "lunch", "cereal", "dinner"])
        """
        keys = to_key_list(words)
        known = self.subset(keys, skip_unknown=True)
        if not len(known):
            raise FirthError("None of the keys has a vector.")
        rows = known.get_rows(keys, skip_unknown=True)
        unit_vectors = known.get_unit_vectors(rows)
        scores = unit_vectors @ unit_vectors.mean(axis=0)
        return known.index_to_key[rows[scores.argmin()]]

    def wmdistance(self, document1: str | Iterable[Key], document2: str | Iterable[Key]) -> float:
        """Compute the Word Mover's Distance between two documents. This needs the `wmd` extra.

        Args:
            document1: A text or a list of words. Words without a vector are ignored, with a warning.
            document2: The other text or list of words.

        Returns:
            A distance from 0 to 2, or infinity if a document has no word with a vector.

        Example:
            >>> distance = vectors.wmdistance("the president speaks", "the leader talks")
        """
        from firth.vectors.transport import compute_word_movers_distance

        return compute_word_movers_distance(self, document1, document2)

    def near_duplicates(self, min_score: float = 0.95) -> list[Duplicate]:
        """Find the rows that are nearly parallel to a previous row.

        Args:
            min_score: The lowest cosine that counts as a duplicate.

        Returns:
            One (key, original, score) tuple for each duplicate, where `original` is the nearest previous key.

        Example:
            >>> duplicates = model.dv.near_duplicates(0.98)
        """
        return list(find_near_duplicates(self, validate_float(min_score, "min_score", -1, 1)))

    @expand_keywords
    def neighbors(
        self, keys: Iterable[Key] | np.ndarray | None = None, topn: int = 10, **filters: Unpack[Filters]
    ) -> list[Ranking]:
        """Run `most_similar` for many queries in batches, which is much faster than a loop.

        Args:
            keys: Keys, or a matrix with one query vector per row. By default, every key.
            topn: The maximum number of results for each query.
            **filters: As in `most_similar`. `allow` and `deny` also accept one list for each query.

        Returns:
            For each query, its (key, cosine) pairs, best first.

        Example:
            >>> cat_matches, dog_matches = vectors.neighbors(["cat", "dog"], topn=5)
        """
        return list(self.iter_neighbors(keys, topn, **filters))

    @expand_keywords
    def iter_neighbors(
        self, keys: Iterable[Key] | np.ndarray | None = None, topn: int = 10, **filters: Unpack[Filters]
    ) -> Iterator[Ranking]:
        """Run `neighbors` lazily, so that the results need not fit in memory.

        Args:
            keys: Keys, or a matrix with one query vector per row. By default, every key.
            topn: The maximum number of results for each query.
            **filters: As in `neighbors`.

        Returns:
            An iterator that yields each query's (key, cosine) pairs.

        Example:
            >>> for key, matches in zip(vectors, vectors.iter_neighbors(topn=5)):
            ...     print(key, matches)
        """
        return chain.from_iterable(map(self.to_rankings, self._search_batches(keys, topn, filters)))

    def to_rankings(self, batch: Matches) -> list[Ranking]:
        """Convert arrays of row indices and scores to lists of (key, score) pairs, without the padding."""
        is_result = batch.rows >= 0
        keys = map(self.index_to_key.__getitem__, batch.rows[is_result].tolist())
        pairs = zip(keys, batch.scores[is_result].tolist(), strict=True)
        return [list(islice(pairs, count)) for count in is_result.sum(axis=1).tolist()]

    @expand_keywords
    def search(
        self, keys: Iterable[Key] | np.ndarray | None = None, topn: int = 10, **filters: Unpack[Filters]
    ) -> Matches:
        """Run `neighbors`, and return arrays instead of lists.

        Args:
            keys: Keys, or a matrix with one query vector per row. By default, every key.
            topn: The maximum number of results for each query.
            **filters: As in `neighbors`.

        Returns:
            The arrays `rows` and `scores`, with one row per query and at most `topn` columns, padded with -1 and -inf.

        Example:
            >>> rows, scores = vectors.search(["cat", "dog"], topn=5)
        """
        rows, scores = zip(*self._search_batches(keys, topn, filters), strict=True)
        return Matches(np.concatenate(rows), np.concatenate(scores))

    def _search_batches(
        self, keys: Iterable[Key] | np.ndarray | None, topn: int, filters: Filters
    ) -> Iterator[Matches]:
        """Validate the arguments immediately, and search lazily."""
        # `queries` holds vectors, or the indices of rows, which are then read one batch at a time.
        if getattr(keys, "ndim", 1) == 2 and len(get_column_names(keys) or ()) != 1:
            queries = self._validate_query(to_ndarray(keys), 2)
            query_rows = np.full(len(queries), -1)
        elif self.subwords and keys is not None:
            queries, query_rows, _ = self.gather(keys)
        else:
            query_rows = np.arange(len(self)) if keys is None else self.get_rows(keys)
            queries = query_rows

        def get_queries(batch: slice) -> np.ndarray:
            return (
                geometry.normalize_rows(queries[batch]) if queries.ndim == 2 else self.get_unit_vectors(queries[batch])
            )

        has_row = query_rows >= 0
        excluded = RaggedArray(query_rows[has_row], has_row.astype(np.int64))
        return self.iter_top_matches(get_queries, excluded, topn, filters)

    def iter_top_matches(
        self,
        get_queries: Callable[[slice], np.ndarray],
        excluded: RaggedArray,
        topn: int,
        filters: Filters,
        offsets: np.ndarray | None = None,
    ) -> Iterator[Matches]:
        """Search lazily, one batch of queries at a time.

        Args:
            get_queries: Returns the query vectors for a slice of query indices.
            excluded: For each query, the rows that it must not return.
            topn: The maximum number of results for each query.
            filters: Further restrictions on the results.
            offsets: If given, a score is the dot product plus the row's offset. Otherwise it is the cosine, and
                the queries must be unit vectors.
        """
        self.validate()
        query_count = len(excluded.counts)
        shared_filters, allowed_rows, denied_rows = split_filters(self, filters, query_count)
        norms = self.norms if offsets is None else np.ones(len(self), np.float32)
        candidate_rows = np.flatnonzero(compute_allowed_mask(self, shared_filters))
        all_candidates = search.SearchSpace(self.lazy_matrix, norms, candidate_rows, offsets)
        topn = min(validate_int(topn, "topn"), len(candidate_rows))
        min_score = get_min_score(filters)
        if denied_rows:
            excluded = excluded.concatenate_rows(RaggedArray.from_rows(denied_rows))
        excluded_starts = np.concatenate([[0], excluded.counts.cumsum()])

        def search_batch(batch: slice) -> Matches:
            queries = get_queries(batch)
            candidates = all_candidates
            if allowed_rows:
                candidates = candidates._replace(rows=np.intersect1d(candidate_rows, allowed_rows[batch.start]))
            batch_excluded = RaggedArray(excluded.items[excluded_starts[batch.start] :], excluded.counts[batch])
            matches = search.find_nearest(queries, candidates, topn, min_score, batch_excluded)
            if offsets is None:
                is_zero_query = ~queries.any(axis=1)
                matches.rows[is_zero_query] = -1
                matches.scores[is_zero_query] = -np.inf
                np.clip(matches.scores, -1, 1, out=matches.scores, where=matches.rows >= 0)
            return matches

        # Queries with their own allow lists have different candidates, so each is a batch of one.
        batch_size = 1 if allowed_rows else _RESULT_BATCH_SIZE
        batches = list(geometry.iter_row_blocks(query_count, max(topn, self.vector_size // 32), batch_size))
        return map(search_batch, batches or [slice(0, 0)])

    def _resolve_terms(
        self, terms: Terms, query_rows: list[int], default_weight: float = 1
    ) -> list[tuple[np.ndarray, float]]:
        """Return each term's vector and weight. A key gives its unit vector, and appends its row to `query_rows`."""
        if terms is None:
            return []
        is_vector = isinstance(terms, np.ndarray) and terms.ndim == 1 and terms.dtype.kind in "fiu"
        is_single_term = is_vector or isinstance(terms, str) or not isinstance(terms, Iterable)
        items: object = [terms] if is_single_term else terms
        resolved = []
        for term in items if type(items) is list else iter_values(items):
            weight = default_weight
            if isinstance(term, tuple | list) and len(term) == 2:
                weight = validate_float(term[1], "A weight")
                term = term[0]
            if is_key(term):
                entry = self.look_up(term)
                query_rows.extend(entry.rows)
                resolved.append((entry.unit_vector, weight))
            elif isinstance(term, np.ndarray):
                resolved.append((self._validate_query(term, 1), weight))
            else:
                raise FirthError(
                    f"A term is a key, a NumPy vector, or a pair of either and a weight; not {format_value(term)}."
                )
        return resolved

    def _validate_query(self, values: np.ndarray, ndim: int) -> np.ndarray:
        values = to_float32(values, "A query")
        if values.ndim != ndim or values.shape[-1] != self.vector_size:
            raise FirthError(f"A query vector must have {self.vector_size} numbers, not shape {values.shape}.")
        if not np.isfinite(values).all():
            raise FirthError("A query vector holds NaN or infinity.")
        return values

    @cached_property
    def _nonzero_norms(self) -> np.ndarray:
        return geometry.replace_zeros(self.norms)

    @cached_property
    def _zero_rows(self) -> np.ndarray:
        return np.flatnonzero(self.norms == 0)

    def _compute_cosines(self, unit_query: np.ndarray, filters: Filters) -> np.ndarray:
        row_limit = get_row_limit(self, filters)
        scores = quantization.compute_dot_products(self.lazy_matrix, unit_query, row_limit)
        scores /= self._nonzero_norms[:row_limit]
        max_score = scores.max(initial=0)
        if self._pending_check:
            # Validate the file only on signs of corruption: zeroed rows score 0, and garbled rows above 1 or NaN.
            has_unexpected_zeros = np.count_nonzero(scores) + len(self._zero_rows) < row_limit
            if has_unexpected_zeros or not max_score <= 1.001:
                self.validate()
        if not max_score <= 1:  # rounding error
            np.minimum(scores, 1, out=scores)
        return scores

    def _rank_scores(self, scores: np.ndarray, topn: int, excluded_rows: Sequence[int], filters: Filters) -> Ranking:
        """Return the `topn` best results, given one score per row. `scores` is modified."""
        if len(self._zero_rows) or filters.keys() & {"allow", "deny"}:
            scores[~compute_allowed_mask(self, filters)] = -np.inf
        for row in excluded_rows:
            scores[row : row + 1] = -np.inf  # a slice, because the row may lie beyond restrict_vocab
        rows = search.find_top_indices(scores, validate_int(topn, "topn"))
        min_score = get_min_score(filters)
        keys = self.index_to_key
        pairs = zip(rows.tolist(), scores[rows].tolist(), strict=True)
        return [(keys[row], score) for row, score in pairs if score >= min_score]
