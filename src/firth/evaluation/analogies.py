"""Solving analogies "a is to b as c is to x" in batches.

Both methods score a candidate x by a sum of one term per question word:

    3CosAdd   cos(x, b) - cos(x, a) + cos(x, c)
    3CosMul   log p(x, b) - log(p(x, a) + ε) + log p(x, c),  where p = (1 + cos) / 2

A file has far fewer distinct words than questions, so terms are computed per word, and a question costs one addition.
"""

from itertools import pairwise

import numpy as np

from firth.evaluation.candidates import EvaluationVocabulary
from firth.vectors.geometry import compute_cosmul_factor, iter_row_blocks
from firth.vectors.search import map_parallel

_WORD_BATCH_SIZE = 512  # distinct question words
_CANDIDATE_BATCH_SIZE = 4096
_QUESTION_GROUP_SIZE = 40  # so that a group's scores for one batch of candidates fit in a core's cache


def solve_analogies(vocabulary: EvaluationVocabulary, questions: np.ndarray, method: str) -> np.ndarray:
    """Return the canonical row of each question's best candidate other than a, b and c, or -1 if there is none.

    `questions` holds the vocabulary rows (a, b, c) of each question. `method` is "add" or "mul".
    """
    batches = _split_into_batches(questions)
    results = map_parallel(lambda indices: _solve_batch(vocabulary, questions[indices], method), batches)
    answers = np.empty(len(questions), np.int64)
    for indices, batch_answers in zip(batches, results, strict=True):
        answers[indices] = batch_answers
    return np.where(answers < 0, -1, vocabulary.canonical[answers])


def _split_into_batches(questions: np.ndarray) -> list[np.ndarray]:
    """Return each batch's question indices, sorted so that questions with the same (a, b) are adjacent."""
    batches = []
    distinct_rows = set()
    start = 0
    for stop, question in enumerate(questions.tolist(), 1):
        distinct_rows.update(question)
        is_full = len(distinct_rows) >= _WORD_BATCH_SIZE or stop - start >= 2 * _WORD_BATCH_SIZE
        if is_full or stop == len(questions):
            batches.append(start + np.lexsort(questions[start:stop, :2].T))
            distinct_rows = set()
            start = stop
    return batches


def _solve_batch(vocabulary: EvaluationVocabulary, questions: np.ndarray, method: str) -> np.ndarray:
    word_rows, word_indices = np.unique(questions, return_inverse=True)
    a, b, c = word_indices.reshape(-1, 3).T  # indices into `word_rows`
    word_vectors = vocabulary.get_unit_vectors(word_rows)
    groups = _group_by_pair(a, b)
    answers = np.full(len(questions), -1)
    best_scores = np.full(len(questions), -np.inf, np.float32)
    best_columns = np.empty(len(questions), np.int64)  # within the current batch of candidates
    for candidates in iter_row_blocks(len(vocabulary.canonical), 1, _CANDIDATE_BATCH_SIZE):
        cosines = word_vectors @ vocabulary.vectors.get_unit_vectors(candidates).T  # (word, candidate)
        positive_terms, negative_terms = _compute_terms(cosines, method)

        # No case variant of a question's word can be its answer, and neither can a zero vector.
        canonical_rows = vocabulary.canonical[candidates]
        excluded_columns = np.flatnonzero(np.isin(canonical_rows, word_rows))
        excluded_words = np.searchsorted(word_rows, canonical_rows[excluded_columns])
        positive_terms[excluded_words, excluded_columns] = -np.inf
        negative_terms[excluded_words, excluded_columns] = -np.inf
        positive_terms[:, vocabulary.vectors.norms[candidates] == 0] = -np.inf

        for group_a, group_b, group in groups:
            scores = positive_terms[c[group]]
            scores += positive_terms[group_b] + negative_terms[group_a]
            scores.argmax(axis=1, out=best_columns[group])
        pair_terms = positive_terms[b, best_columns] + negative_terms[a, best_columns]
        max_scores = positive_terms[c, best_columns] + pair_terms
        is_better = max_scores > best_scores
        answers[is_better] = candidates.start + best_columns[is_better]
        best_scores[is_better] = max_scores[is_better]
    return answers


def _group_by_pair(a: np.ndarray, b: np.ndarray) -> list[tuple[int, int, slice]]:
    """Return (a, b, questions) for each group of up to _QUESTION_GROUP_SIZE adjacent questions that share a and b."""
    boundaries = np.flatnonzero((np.diff(a) != 0) | (np.diff(b) != 0)) + 1
    return [
        (a[start], b[start], slice(start + block.start, start + block.stop))
        for start, stop in pairwise([0, *boundaries, len(a)])
        for block in iter_row_blocks(stop - start, 1, _QUESTION_GROUP_SIZE)
    ]


def _compute_terms(cosines: np.ndarray, method: str) -> tuple[np.ndarray, np.ndarray]:
    """Return what each word adds to each candidate's score in the role of b or c, and in the role of a."""
    if method == "add":
        return cosines, -cosines
    with np.errstate(divide="ignore"):
        return np.log(compute_cosmul_factor(cosines[None])), -np.log(
            compute_cosmul_factor(cosines[None], negative=True)
        )
