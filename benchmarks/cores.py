"""Speed and quality on 1, 2, 4 and so on up to all cores, seeded and unseeded: python benchmarks/cores.py

It needs no external data, and takes two or three minutes. The corpus is synthetic, and times exclude reading it.
"""

from harness import print_header, print_row, time_call
from synthetic import compute_purity, write_topic_corpus

import firth
from firth.utils.resources import get_core_count

TOKEN_COUNT = 15_000_000
SETTINGS = {"window": 5, "negative": 5, "sample": 1e-3, "alpha": 0.025, "epochs": 3}
MODELS = {"Skip-gram": {"architecture": "skipgram"}, "Position weights": {"architecture": "positional", "alpha": 0.05}}

if __name__ == "__main__":
    corpus = firth.Corpus(write_topic_corpus(100_000, 1000, TOKEN_COUNT), tokenizer="whitespace")
    worker_counts = sorted({2**power for power in range(get_core_count().bit_length())} | {get_core_count()})
    for name, settings in MODELS.items():
        for workers, seed in (1, None), (2, None), (2, 1):  # compile the kernels before timing
            firth.Word2Vec(corpus.take(range(1000)), **SETTINGS | settings, workers=workers, seed=seed)
        print_header(f"{name}: cores", "Million tokens a second", "Speed-up", "Purity", "Seeded", "Speed-up", "Purity")
        baseline_seconds = None
        for workers in worker_counts:
            cells = []
            for seed in None, 1:
                seconds, model = time_call(firth.Word2Vec, corpus, **SETTINGS | settings, workers=workers, seed=seed)
                baseline_seconds = baseline_seconds or seconds  # the first run: one core, unseeded
                throughput = len(corpus.ids) * SETTINGS["epochs"] / seconds / 1e6
                cells += [f"{throughput:.1f}", f"{baseline_seconds / seconds:.1f}×", compute_purity(model.wv)]
            print_row(workers, *cells)
