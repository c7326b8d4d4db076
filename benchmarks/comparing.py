"""Measure the false positives and the recall of `compare`: python benchmarks/comparing.py [small] [wiki8]

Each trial splits a corpus's documents into random halves. A null trial compares them unchanged. A swap trial first
swaps ten pairs of words, each with a count of at least 100, in the second half.
"""

from collections import Counter
from pathlib import Path

import numpy as np
from harness import WORKERS, get_corpus_path, print_header, print_row, run_in_subprocess, run_parts, time_call

import firth


def run_trial(path: Path, lines: slice, seed: int, swap_count: int) -> tuple[int, int]:
    """Return the numbers of true positives and false positives."""
    rng = np.random.default_rng(seed)
    corpus = firth.Corpus(path, tokenizer="whitespace")
    document_indices = rng.permutation(np.arange(len(corpus))[lines])
    first, second = (corpus.take(np.sort(half)) for half in np.array_split(document_indices, 2))
    counts = Counter(dict(zip(first.keys, first.counts, strict=True)))
    counts.update(dict(zip(second.keys, second.counts, strict=True)))
    candidates = [key for key, count in counts.items() if count >= 100]
    swapped_keys = rng.choice(candidates, 2 * swap_count, replace=False).tolist()
    replacements = dict(zip(swapped_keys, swapped_keys[::-1], strict=True))
    second.keys = [replacements.get(key, key) for key in second.keys]
    significant_keys = {change.key for change in firth.compare(first, second, workers=WORKERS) if change.significant}
    return len(significant_keys & {*swapped_keys}), len(significant_keys - {*swapped_keys})


def measure_errors(name: str, path: Path, lines: slice, null_trial_count: int, swap_trial_count: int) -> None:
    print_header(name, "Halves with no finding", "Planted words found, of 20", "False findings", "Seconds", "Peak MB")
    clean_count = sum(run_trial(path, lines, seed, 0) == (0, 0) for seed in range(null_trial_count))
    runs = [time_call(run_in_subprocess, run_trial, path, lines, 100 + seed, 10) for seed in range(swap_trial_count)]
    true_positives = ", ".join(str(counts[0]) for _, (counts, _) in runs)
    false_positives = ", ".join(str(counts[1]) for _, (counts, _) in runs)
    seconds, (_, peak_megabytes) = runs[0]
    print_row(
        "",
        f"{clean_count} of {null_trial_count}",
        true_positives,
        false_positives,
        round(seconds),
        round(peak_megabytes),
    )


def measure_small_corpus() -> None:
    measure_errors("Half a million tokens of film reviews", get_corpus_path("movies.txt"), slice(0, None, 3), 20, 5)


def measure_wiki8() -> None:
    measure_errors("wiki8", get_corpus_path("wiki8.txt"), slice(None), 3, 1)


if __name__ == "__main__":
    parts = {"small": measure_small_corpus, "wiki8": measure_wiki8}
    run_parts(parts, __doc__)
