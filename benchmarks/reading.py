"""Time reading and phrases against gensim, with peak memory.

    python benchmarks/reading.py [read] [raw] [lists] [phrases]

Each job runs in a new process, and Firth uses two threads. For both libraries, times exclude imports and a warm-up call
on a tiny corpus. For reading, gensim only counts the vocabulary.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

from harness import (
    WORKERS,
    get_corpus_path,
    get_data_path,
    get_temp_directory,
    print_header,
    print_row,
    run_in_subprocess,
    run_parts,
    time_median,
)

import firth

Job = Callable[[Any], None]


def read_with_firth(source: Any) -> None:
    firth.Corpus(source, workers=WORKERS)


def read_with_gensim(source: Any) -> None:
    from gensim.models import Word2Vec

    arguments = {"corpus_file": str(source)} if isinstance(source, Path) else {"corpus_iterable": source}
    Word2Vec(vector_size=1, workers=WORKERS).build_vocab(**arguments)


def tokenize_with_gensim(path: Path) -> None:
    from gensim.utils import simple_preprocess

    with path.open(encoding="utf-8") as lines:
        read_with_gensim(map(simple_preprocess, lines))


def merge_phrases_with_firth(path: Path) -> None:
    corpus = firth.Corpus(path, workers=WORKERS)
    firth.Corpus(corpus, phrases=firth.Phrases(corpus, max_length=2, workers=WORKERS))


def merge_phrases_with_gensim(path: Path) -> None:
    from gensim.models import Phrases, word2vec

    documents = word2vec.LineSentence(str(path))
    for _ in Phrases(documents, scoring="npmi", threshold=0.5).freeze()[documents]:
        pass


def read_token_lists(path: Path) -> list[list[str]]:
    with path.open(encoding="utf-8") as lines:
        return [line.split() for line in lines]


def time_job(job: Job, path: Path, prepare: Callable[[Path], Any]) -> float:
    warm_up_path = Path(get_temp_directory().name, "few.txt")
    warm_up_path.write_text("".join(f"new york {index}\n" for index in range(50)))
    job(prepare(warm_up_path))
    return time_median(partial(job, prepare(path)))[0]


def compare_with_gensim(
    title: str, corpus_name: str, firth_job: Job, gensim_job: Job, prepare: Callable[[Path], Any] = Path
) -> None:
    print_header(title, "Firth, s", "Peak MB", "gensim, s", "Peak MB", "Speed-up", "MB/s")
    for path in get_corpus_path(corpus_name), get_data_path("text/alice.txt"):
        firth_seconds, firth_megabytes = run_in_subprocess(time_job, firth_job, path, prepare)
        peer_seconds, peer_megabytes = run_in_subprocess(time_job, gensim_job, path, prepare)
        speed_cells = f"{peer_seconds / firth_seconds:.1f}×", f"{path.stat().st_size / 1e6 / firth_seconds:.0f}"
        print_row(
            path.stem, firth_seconds, f"{firth_megabytes:,.0f}", peer_seconds, f"{peer_megabytes:,.0f}", *speed_cells
        )


PARTS = {
    "read": partial(compare_with_gensim, "Text to ids", "wiki8.txt", read_with_firth, read_with_gensim),
    "raw": partial(
        compare_with_gensim, "Raw text to ids", "text/wikipedia-raw.txt", read_with_firth, tokenize_with_gensim
    ),
    "lists": partial(
        compare_with_gensim,
        "Token lists to ids",
        "wiki8.txt",
        read_with_firth,
        read_with_gensim,
        prepare=read_token_lists,
    ),
    "phrases": partial(
        compare_with_gensim,
        "Read, learn and join two-word phrases",
        "wiki8.txt",
        merge_phrases_with_firth,
        merge_phrases_with_gensim,
    ),
}

if __name__ == "__main__":
    run_parts(PARTS, __doc__)
