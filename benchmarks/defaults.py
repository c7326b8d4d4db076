"""Compare default word vectors with skip-gram and with gensim.

python benchmarks/defaults.py [english] [german]
"""

import lzma
from functools import cache
from itertools import islice
from pathlib import Path

import numpy as np
from harness import (
    WORKERS,
    get_corpus_path,
    get_data_path,
    get_temp_directory,
    print_header,
    print_row,
    run_in_subprocess,
    run_parts,
    time_call,
)

import firth

RUN_COUNT = 3
QUERY_COUNT = 500
ENGLISH_DATASETS = [
    f"eval/{name}" for name in ("questions-words.txt", "msr.txt", "men3000.tsv", "wordsim353.tsv", "rw2034.tsv")
]
ENGLISH_DATASETS += ["eval/simlex999.tsv"]
METRIC_NAMES = "Neighbours", "Google", "MSR", "MEN", "WordSim", "Rare Words", "SimLex"
GERMAN_DATASETS = [f"german/{name}.txt" for name in ("analogies", "simlex999", "wordsim353")]
PROGRAMS = {"Firth": {}, "Firth's skip-gram": {"architecture": "skipgram"}, "gensim": None}  # None selects gensim


def train_vectors(corpus: Path, output: Path, settings: dict | None) -> None:
    if settings is None:
        from gensim.models import Word2Vec

        Word2Vec(corpus_file=str(corpus), workers=WORKERS).wv.save_word2vec_format(str(output), binary=True)
    else:
        firth.Word2Vec(corpus, workers=WORKERS, **settings).wv.save(output)


@cache
def load_wordnet() -> dict[str, tuple[set[str], set[str]]]:
    """Map each word to its lemmas, and to its senses plus their closely related senses."""
    with lzma.open(get_data_path("eval/wordnet.tsv.xz"), "rt", encoding="utf-8") as lines:
        records = [line.rstrip("\n").split("\t") for line in lines]
    return {word: (set(query_lemmas.split()), set(senses.split())) for word, query_lemmas, senses in records}


def compute_wordnet_precision(vectors: firth.Vectors) -> float:
    """Return precision@10 of frequent content words' neighbors against WordNet, ignoring forms of the same lemma."""
    from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

    entries = load_wordnet()
    words = [word for word in vectors.index_to_key if word in entries and word not in ENGLISH_STOP_WORDS][:QUERY_COUNT]
    hits = []
    for word, ranking in zip(words, vectors.neighbors(words, 29), strict=True):
        query_lemmas, senses = entries[word]
        neighbor_entries = [entries.get(key, (set(), set())) for key, _ in ranking]
        neighbor_senses = (other for lemmas, other in neighbor_entries if lemmas.isdisjoint(query_lemmas))
        hits += [not senses.isdisjoint(other) for other in islice(neighbor_senses, 10)]
    return float(np.mean(hits))


def compute_scores(vectors: firth.Vectors, files: list[str]) -> list[float]:
    """Return the score on each of `files`, after WordNet precision for English. Analogies use the top 30,000 words."""
    results = [compute_wordnet_precision(vectors)] if files[0].startswith("eval") else []
    for name in files:
        is_analogy_set = any(marker in name for marker in ("questions", "msr", "analogies"))
        vocabulary_limit = 30_000 if is_analogy_set else None
        results.append(firth.evaluate(vectors, get_data_path(name), restrict_vocab=vocabulary_limit)[0].score)
    return results


def compare_programs(title: str, corpus: Path, files: list[str], run_count: int = 1) -> None:
    """Train every program on the same tokens. Only Firth's defaults are repeated `run_count` times."""
    tokens_path = Path(get_temp_directory().name, "tokens.txt")
    output = Path(get_temp_directory().name, "vectors.bin")
    tokens_path.write_text("\n".join(map(" ".join, firth.Corpus(corpus))), "utf-8")
    for program, settings in PROGRAMS.items():
        results = []
        for _ in range(run_count if program == "Firth" else 1):
            seconds, (_, peak_megabytes) = time_call(
                run_in_subprocess, train_vectors, tokens_path if settings is None else corpus, output, settings
            )
            results.append([seconds, peak_megabytes, *compute_scores(firth.Vectors.load(output), files)])
        seconds, peak_megabytes, *means = np.mean(results, axis=0).tolist()
        print_row(title, program, f"{seconds:.1f}", round(peak_megabytes), *means)


def measure_english() -> None:
    wiki = get_corpus_path("wiki8.txt")
    sample_path = Path(get_temp_directory().name, "start.txt")
    sample_path.write_text("".join(wiki.read_text("utf-8").splitlines(keepends=True)[:1000]), "utf-8")
    print_header("Corpus", "Program", "Seconds", "Peak MB", *METRIC_NAMES)
    compare_programs("Emma", get_corpus_path("text/emma.txt"), ENGLISH_DATASETS, RUN_COUNT)
    compare_programs("A million tokens of wiki8", sample_path, ENGLISH_DATASETS, RUN_COUNT)
    compare_programs("wiki8", wiki, ENGLISH_DATASETS, RUN_COUNT)
    compare_programs("Movie reviews", get_corpus_path("movies.txt"), ENGLISH_DATASETS)


def measure_german() -> None:
    print_header("Corpus", "Program", "Seconds", "Peak MB", "Analogies", "SimLex", "WordSim")
    compare_programs("German novels", get_corpus_path("german/novels.txt"), GERMAN_DATASETS)


if __name__ == "__main__":
    run_parts({"english": measure_english, "german": measure_german}, __doc__)
