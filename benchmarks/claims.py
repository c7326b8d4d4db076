"""Rerun the comparisons of the word2vec papers and of Spherical Text Embedding on a corpus, with three seeds.

    python benchmarks/claims.py CORPUS [LABELLED.txt LABELS]

Words are scored on the sets in FIRTH_DATA/eval. Each cell is the mean, and half the range, of the three runs. The
documents of LABELLED.txt, one on each line, are scored against LABELS.
"""

import sys
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from documents import time_gensim_dbow
from harness import REFERENCE_SETTINGS, WORKERS, compute_word_scores, print_header, print_row, time_call, warm_up
from scipy import sparse
from sklearn.decomposition import LatentDirichletAllocation, TruncatedSVD
from sklearn.feature_extraction.text import TfidfTransformer

import firth

SEEDS = 1, 2, 3
BASE_SETTINGS = REFERENCE_SETTINGS | {"architecture": "skipgram", "alpha": 0.05, "sample": 1e-4, "workers": WORKERS}
VARIANTS: dict[str, dict[str, Any]] = {
    "Skip-gram": {},
    "CBOW": {"architecture": "cbow"},
    "NCE": {"loss": "nce"},
    "Hierarchical softmax": {"loss": "hierarchical", "alpha": 0.025},
    "10 negatives": {"negative": 10},
    "No subsampling": {"sample": 0},
    "Noise exponent 1": {"ns_exponent": 1},
    "Noise exponent 0": {"ns_exponent": 0},
    "Window 2": {"window": 2},
    "Window 10": {"window": 10},
}
SMALL_VOCABULARY_SETTINGS = BASE_SETTINGS | {"max_vocabulary": 2_000, "epochs": 1, "architecture": "cbow"}
SIMILARITY_DATASETS = "wordsim353", "rw2034"
STOP_WORD_COUNT = 100  # LSA and LDA conventionally exclude the most frequent words


def print_summary(name: str, runs: list[list[float]]) -> None:
    seconds, *scores = np.array(runs).T
    print_row(name, f"{seconds.mean():.1f}", *(f"{score.mean():.3f} ± {np.ptp(score) / 2:.3f}" for score in scores))


def measure_word_model(
    name: str, train: Callable[..., Any], datasets: tuple[str, ...] = SIMILARITY_DATASETS, combined: bool = False
) -> None:
    runs = [time_call(train, seed=seed) for seed in SEEDS]
    print_summary(
        name, [[seconds, *compute_word_scores(getattr(model, "wv", model), *datasets)] for seconds, model in runs]
    )
    if combined:
        print_summary(
            f"{name}, W + C", [[seconds, *compute_word_scores(model.combined(), *datasets)] for seconds, model in runs]
        )


def train_topic_vectors(corpus: firth.Corpus, factorize: Callable[[Any, int], np.ndarray], seed: int) -> firth.Vectors:
    """Return word vectors from a factorization of the document-term count matrix."""
    vocabulary_slice = slice(STOP_WORD_COUNT, np.count_nonzero(corpus.counts >= BASE_SETTINGS["min_count"]))
    counts = sparse.csr_array((np.ones(len(corpus.ids), np.float32), corpus.ids.copy(), corpus.offsets.copy()))
    counts.sum_duplicates()
    return firth.Vectors(corpus.keys[vocabulary_slice], factorize(counts[:, vocabulary_slice], seed).T)


def fit_lsa(counts: Any, seed: int) -> np.ndarray:
    tfidf = TfidfTransformer(sublinear_tf=True).fit_transform(counts)
    return TruncatedSVD(100, random_state=seed).fit(tfidf).components_


def fit_lda(counts: Any, seed: int) -> np.ndarray:
    """Return the square roots of the topic-word counts, after subtracting the prior."""
    model = LatentDirichletAllocation(100, n_jobs=WORKERS, random_state=seed).fit(counts)
    return np.sqrt(np.maximum(model.components_ - model.topic_word_prior_, 0))


def compare_word_models(corpus: firth.Corpus) -> None:
    columns = "Seconds", "Analogies", "MEN", "WordSim-353", "Rare Words"
    print_header("word2vec", *columns)
    for name, settings in VARIANTS.items():
        measure_word_model(
            name, partial(firth.Word2Vec, corpus, **BASE_SETTINGS | settings), combined=name in ("Skip-gram", "CBOW")
        )
    print_header("CBOW on the 2,000 most frequent words", *columns[:3])
    for loss in "negative", "nce", "hierarchical", "softmax":
        measure_word_model(loss, partial(firth.Word2Vec, corpus, loss=loss, **SMALL_VOCABULARY_SETTINGS), datasets=())
    print_header("Models", *columns)
    skipgram = partial(firth.Word2Vec, corpus, architecture="skipgram", workers=WORKERS)
    measure_word_model("Skip-gram, Firth's defaults", skipgram, combined=True)
    measure_word_model("Spherical, Firth's defaults", partial(firth.Spherical, corpus, workers=WORKERS), combined=True)
    for name, method in ("LSA", fit_lsa), ("LDA", fit_lda):
        measure_word_model(name, partial(train_topic_vectors, corpus, method))


def compare_document_models(path: str, labels: str) -> None:
    lines = Path(path).read_text("utf-8").removesuffix("\n").split("\n")
    corpus = firth.Corpus(path)

    def average_word_vectors(seed: int) -> np.ndarray:
        return firth.Word2Vec(corpus, architecture="skipgram", seed=seed, workers=WORKERS).wv.mean_vectors(lines)

    methods: dict[str, Callable[[int], tuple[float, Any]]] = {
        "Spherical, Firth's defaults": lambda seed: time_call(firth.Spherical, corpus, seed=seed, workers=WORKERS),
        "Doc2Vec": partial(time_gensim_dbow, lines),
        "Mean of skip-gram vectors": partial(time_call, average_word_vectors),
    }
    print_header("Documents", "Seconds", "NMI", "F1")
    for name, method in methods.items():
        results = ((seconds, firth.evaluate_documents(vectors, labels)) for seconds, vectors in map(method, SEEDS))
        print_summary(
            name, [[seconds, result["kmeans"]["nmi"], result["knn"]["macro_f1"]] for seconds, result in results]
        )


if __name__ == "__main__":
    if len(sys.argv) not in (2, 4):
        sys.exit(__doc__)
    warm_up()
    compare_word_models(firth.Corpus(sys.argv[1]))
    if sys.argv[2:]:
        compare_document_models(*sys.argv[2:])
