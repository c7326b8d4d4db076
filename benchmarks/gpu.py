"""Speed and quality on wiki8, on the GPU and on the CPU: python benchmarks/gpu.py [cuda] [cpu]

It needs the `gpu` and `cluster` extras. The times are those of training from the encoded corpus, in a warm process.
"""

import os
import sys
from statistics import median
from tempfile import TemporaryDirectory

from defaults import ENGLISH_DATASETS, METRIC_NAMES, compute_scores
from harness import REFERENCE_SETTINGS, get_corpus_path, print_header, print_row, time_call

import firth
from firth.utils.resources import get_core_count

MODELS = {
    "Skip-gram": REFERENCE_SETTINGS | {"architecture": "skipgram", "alpha": 0.025},
    "CBOW": REFERENCE_SETTINGS | {"architecture": "cbow", "alpha": 0.05},
    "Position weights": {},
}
RUN_COUNTS = {"cuda": 3, "cpu": 1}
CPU_WORKERS = min(8, get_core_count())


def measure_models(corpus: firth.Corpus, device: str) -> None:
    """Print a table with the median time and the mean scores of each model."""
    options = {"device": device, "workers": CPU_WORKERS}
    label = "GPU" if device == "cuda" else f"{CPU_WORKERS} cores"
    print_header(label, "First call", "Seconds", "Million tokens a second", *METRIC_NAMES)
    for name, settings in MODELS.items():
        first_seconds, _ = time_call(firth.Word2Vec, corpus, **settings, **options)
        times = []
        run_scores = []
        for _ in range(RUN_COUNTS[device]):
            seconds, model = time_call(firth.Word2Vec, corpus, **settings, **options)
            times.append(seconds)
            run_scores.append(compute_scores(model.wv, ENGLISH_DATASETS))
        throughput = corpus.tokens * model.epochs / median(times) / 1e6
        mean_scores = [sum(values) / len(values) for values in zip(*run_scores, strict=True)]
        print_row(name, f"{first_seconds:.1f}", f"{median(times):.2f}", round(throughput), *mean_scores)


def main(devices: list[str]) -> None:
    if not set(devices) <= RUN_COUNTS.keys():
        sys.exit(__doc__)
    corpus = firth.Corpus(get_corpus_path("wiki8.txt"))
    with TemporaryDirectory() as cache_directory:
        os.environ["TRITON_CACHE_DIR"] = cache_directory  # so that the first calls include compilation
        for device in devices:
            measure_models(corpus, device)


if __name__ == "__main__":
    main(sys.argv[1:] or list(RUN_COUNTS))
