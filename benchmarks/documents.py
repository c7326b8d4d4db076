"""Compare Firth's document vectors with gensim's Doc2Vec, LSA, TF-IDF and BM25, on two threads.

    python benchmarks/documents.py [news] [doc2vec] [movies] [short] [search] [linear] [words]

Times cover reading the text file and training. NMI scores k-means clusters. F1 is the macro F1 of a 3-nearest-neighbor
classifier: on the standard split for 20 Newsgroups, and leave-one-out for the other corpora.
"""

from pathlib import Path
from typing import Any

import numpy as np
from gensim.models import Doc2Vec
from harness import (
    WORKERS,
    compute_word_scores,
    get_corpus_path,
    get_data_path,
    get_temp_directory,
    print_header,
    print_row,
    run_parts,
    time_call,
)
from sklearn.decomposition import TruncatedSVD
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.metrics import f1_score
from sklearn.preprocessing import normalize
from sklearn.svm import LinearSVC

import firth

NEWS_TRAIN_COUNT = 11_314
AUTHOR_SETTINGS = {
    "rule": "program",
    "margin": 0.15,
    "negative": 2,
    "alpha": 0.04,
    "window": 10,
    "sample": 1e-3,
    "epochs": 10,
}
AUTHOR_SETTINGS |= {"min_count": 5}


def train_spherical(path: Path, **settings: Any) -> np.ndarray:
    return firth.Spherical(path, workers=WORKERS, **settings).dv.vectors


def write_shuffled(lines: list[str]) -> tuple[Path, np.ndarray]:
    """Write the nonempty lines in random order. gensim trains in file order, which leaks the labels if sorted."""
    order = np.random.default_rng(0).permutation(np.flatnonzero([bool(line.strip()) for line in lines]))
    path = Path(get_temp_directory().name, "shuffled.txt")
    path.write_text("\n".join(lines[line] for line in order), "utf-8")
    return path, order


def train_gensim_doc2vec(path: Path, seed: int = 1, dm: int = 0) -> Doc2Vec:
    return Doc2Vec(corpus_file=str(path), dm=dm, vector_size=100, epochs=10, workers=WORKERS, seed=seed)


def time_gensim_dbow(lines: list[str], seed: int = 1) -> tuple[float, np.ndarray]:
    path, order = write_shuffled(lines)
    vectors = np.zeros((len(lines), 100), np.float32)
    seconds, model = time_call(train_gensim_doc2vec, path, seed)
    vectors[order] = model.dv.vectors[: len(order)]
    return seconds, vectors


def compute_lsa(lines: list[str]) -> np.ndarray:
    tfidf = TfidfVectorizer(sublinear_tf=True, min_df=2, stop_words="english").fit_transform(lines)
    return TruncatedSVD(100, random_state=0).fit_transform(tfidf)


def compute_document_scores(vectors: np.ndarray, corpus: str) -> list[float]:
    train_count = NEWS_TRAIN_COUNT if corpus == "news20" else None
    results = firth.evaluate_documents(vectors, get_data_path(f"{corpus}.labels"), train=train_count)
    return [results["kmeans"]["nmi"], results["knn"]["macro_f1"]]


def read_lines(corpus: str) -> list[str]:
    return get_corpus_path(f"{corpus}.txt").read_text("utf-8").removesuffix("\n").split("\n")


def compare_models(title: str, corpus: str, lines: list[str], variants: dict[str, dict[str, Any]]) -> None:
    path = Path(get_temp_directory().name, "compared.txt")
    path.write_text("\n".join(lines) + "\n", "utf-8")
    print_header(title, "Seconds", "NMI", "F1")

    def print_result(name: str, seconds: float, vectors: np.ndarray) -> None:
        print_row(name, f"{seconds:.1f}", *compute_document_scores(vectors, corpus))

    print_result("Firth's defaults", *time_call(train_spherical, path))
    print_result("gensim's DBOW", *time_gensim_dbow(lines))
    print_result("Firth's Doc2Vec", *time_call(lambda: firth.Doc2Vec(path, workers=WORKERS).dv.vectors))
    for name, settings in variants.items():
        print_result(name, *time_call(train_spherical, path, **settings))
    print_result("LSA", *time_call(compute_lsa, lines))


def measure_news() -> None:
    variants = {
        "Firth, the authors' settings": AUTHOR_SETTINGS,
        "The same without `refit`": AUTHOR_SETTINGS | {"refit": False},
    }
    compare_models("20 Newsgroups", "news20", read_lines("news20"), variants)


def measure_movies() -> None:
    compare_models("Movie reviews", "movies", read_lines("movies"), {})


def measure_short_documents() -> None:
    prefixes = [" ".join(line.split()[:25]) for line in read_lines("news20")]
    compare_models(
        "The first 25 tokens of each post", "news20", prefixes, {"`lexical_weight=0`": {"lexical_weight": 0}}
    )


def measure_doc2vec() -> None:
    """Train both with gensim's default settings, and time inference on every third post of the test split."""
    lines = read_lines("news20")
    settings = {"sample": 1e-3, "min_count": 5, "epochs": 10, "alpha": 0.025}
    path, order = write_shuffled(lines)
    test_documents = [line.split() for line in lines[NEWS_TRAIN_COUNT::3]]
    print_header(
        "Mode",
        "gensim, s",
        "Firth, s",
        "Speed-up",
        "F1: gensim",
        "Firth",
        "`infer_vector`, s",
        "`transform`, s",
        "Speed-up",
    )
    for dm, mode in enumerate(("dbow", "dm")):
        firth_seconds, model = time_call(
            firth.Doc2Vec, path, architecture=mode, tokenizer="whitespace", workers=WORKERS, **settings
        )
        peer_seconds, peer_model = time_call(train_gensim_doc2vec, path, dm=dm)
        results = []
        for vectors in peer_model.dv.vectors, model.dv.vectors:
            unshuffled = np.zeros((len(lines), 100), np.float32)
            unshuffled[order] = vectors[: len(order)]
            results.append(compute_document_scores(unshuffled, "news20")[1])
        model.transform(test_documents[:1])
        infer_seconds, _ = time_call(list, map(peer_model.infer_vector, test_documents))
        transform_seconds, _ = time_call(model.transform, test_documents)
        print_row(
            mode,
            f"{peer_seconds:.1f}",
            f"{firth_seconds:.1f}",
            f"{peer_seconds / firth_seconds:.1f}×",
            *results,
            f"{infer_seconds:.1f}",
            f"{transform_seconds:.2f}",
            f"{infer_seconds / transform_seconds:.1f}×",
        )


def compute_retrieval_scores(texts: list[str], queries: list[str], stop_words: str | None) -> dict[str, np.ndarray]:
    """Return each retrieval method's scores, as a matrix of queries by documents."""
    tfidf = TfidfVectorizer(sublinear_tf=True, stop_words=stop_words).fit(texts)
    document_tfidf = tfidf.transform(texts)
    query_tfidf = tfidf.transform(queries)
    counter = CountVectorizer(stop_words=stop_words)
    svd = TruncatedSVD(100, random_state=0).fit(document_tfidf)
    counts = counter.fit_transform(texts).tocoo()
    # BM25 with k1 = 1.2 and b = 0.75.
    document_frequencies = np.bincount(counts.col)
    document_lengths = np.bincount(counts.row, counts.data, len(texts))
    denominators = counts.data + 1.2 * (0.25 + 0.75 * document_lengths[counts.row] / document_lengths.mean())
    idf = np.log1p((len(texts) - document_frequencies + 0.5) / (document_frequencies + 0.5))
    counts.data = idf[counts.col] * counts.data / denominators
    results = {
        "TF-IDF": (query_tfidf @ document_tfidf.T).toarray(),
        "BM25": (counter.transform(queries) @ counts.T).toarray(),
        "LSA": svd.transform(query_tfidf) @ normalize(svd.transform(document_tfidf)).T,
    }
    for name, model in {
        "`Spherical`": firth.Spherical(texts),
        "`Spherical`, `lexical_weight=0`": firth.Spherical(texts, lexical_weight=0),
        "`Doc2Vec`": firth.Doc2Vec(texts),
    }.items():
        results[name] = model.transform(queries) @ model.dv.get_normed_vectors().T
    return results


def measure_search() -> None:
    discounts = 1 / np.log2(np.arange(2, 12))
    relevant = np.zeros((225, 1400))  # queries by documents
    relevant[tuple(np.loadtxt(get_data_path("cranfield/relevant.tsv"), int).T)] = 1
    cranfield_queries = get_data_path("cranfield/queries.txt").read_text().splitlines()
    cranfield_scores = compute_retrieval_scores(read_lines("cranfield/documents"), cranfield_queries, "english")
    sentences = sorted(
        {text for line in read_lines("text/wikipedia-raw") for text in line.split(". ") if 5 < text.count(" ") < 12}
    )
    rng = np.random.default_rng(0)
    sentence_queries = [" ".join(rng.choice(text.split(), 3, replace=False)) for text in sentences[::10]]
    sentence_scores = compute_retrieval_scores(sentences, sentence_queries, None)
    print_header("Method", "Cranfield, NDCG at 10", f"One of {len(sentences):,} sentences, by three of its words")
    for name in cranfield_scores:
        dcg = np.take_along_axis(relevant, np.argsort(-cranfield_scores[name])[:, :10], axis=1) @ discounts
        ideal_dcg = -np.sort(-relevant)[:, :10] @ discounts
        target_scores = sentence_scores[name][:, ::10].diagonal()
        ranks = (sentence_scores[name] >= target_scores[:, None]).sum(axis=1)
        print_row(name, float(np.mean(dcg / ideal_dcg)), float(np.mean(ranks <= 10)))
    prefixes = [line.split()[:8] for line in read_lines("news20")]
    pairs = firth.Spherical(prefixes).near_duplicates(0.999)
    identical_fraction = np.mean([sorted(prefixes[pair.key]) == sorted(prefixes[pair.original]) for pair in pairs])
    description = "pairs above 0.999 among the posts' first eight words"
    print(f"\nOf {len(pairs):,} {description}, {identical_fraction:.1%} have the same words.")


def measure_linear_classifier() -> None:
    lines = read_lines("news20")
    labels = get_data_path("news20.labels").read_text().split()
    features = {
        "TF-IDF": TfidfVectorizer(sublinear_tf=True).fit_transform(lines),
        "LSA": normalize(compute_lsa(lines)),
        "`Spherical`": firth.Spherical(lines).dv.vectors,
    }
    print_header("A linear classifier on 20 Newsgroups", "F1")
    for name, rows in features.items():
        predictions = (
            LinearSVC().fit(rows[:NEWS_TRAIN_COUNT], labels[:NEWS_TRAIN_COUNT]).predict(rows[NEWS_TRAIN_COUNT:])
        )
        print_row(name, f1_score(labels[NEWS_TRAIN_COUNT:], predictions, average="macro"))


def measure_word_vectors() -> None:
    seconds, model = time_call(firth.Spherical, get_corpus_path("wiki8.txt"), workers=WORKERS)
    print_header("Words on wiki8, Firth's defaults", "Seconds", "Analogies", "MEN")
    print_row("Spherical, u", f"{seconds:.1f}", *compute_word_scores(model.wv))
    print_row("Spherical, u + v", f"{seconds:.1f}", *compute_word_scores(model.combined()))


if __name__ == "__main__":
    parts = {
        "news": measure_news,
        "doc2vec": measure_doc2vec,
        "movies": measure_movies,
        "short": measure_short_documents,
        "search": measure_search,
        "linear": measure_linear_classifier,
        "words": measure_word_vectors,
    }
    run_parts(parts, __doc__)
