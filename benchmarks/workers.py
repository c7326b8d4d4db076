"""Many workers on few cores: python benchmarks/workers.py [cost] [stability]

cost        The processor time of 16 workers relative to one, seeded and unseeded.
stability   The first epoch's loss with the default settings, for 2 to 64 workers. A diverging run stops with an error.
"""

import time
from statistics import median

from harness import REFERENCE_SETTINGS, get_corpus_path, print_header, print_row, run_parts

import firth

MODELS = {
    "Skip-gram": (firth.Word2Vec, "wiki8.txt", REFERENCE_SETTINGS | {"architecture": "skipgram", "alpha": 0.025}),
    "CBOW": (firth.Word2Vec, "wiki8.txt", REFERENCE_SETTINGS | {"architecture": "cbow", "alpha": 0.05}),
    "Default": (firth.Word2Vec, "wiki8.txt", {}),
    "Subwords": (firth.Word2Vec, "wiki8.txt", {"subwords": True}),
    "Spherical": (firth.Spherical, "news20.txt", {}),
}
WORKER_COUNTS = (*range(2, 17), 24, 32, 64)
REPEAT_COUNT = 3


def time_second_epoch(model_class, corpus, **options):
    """Return the processor seconds of the second epoch, which excludes compilation."""
    clocks = []

    def record_clocks(model):
        clocks.append(time.process_time())
        return len(clocks) == 2

    model_class(corpus, callback=record_clocks, **options)
    return clocks[1] - clocks[0]


def measure_cost():
    print_header("Model", "One worker, s", "16 workers", "16 seeded workers")
    for name, (model_class, file_name, settings) in MODELS.items():
        corpus = firth.Corpus(get_corpus_path(file_name))
        repeats = []
        for _ in range(REPEAT_COUNT):
            serial, hogwild, seeded = (
                time_second_epoch(model_class, corpus, workers=workers, seed=seed, **settings)
                for workers, seed in ((1, None), (16, None), (16, 1))
            )
            repeats.append([serial, hogwild / serial, seeded / serial])
        print_row(name, *map(median, zip(*repeats, strict=True)))


def measure_stability():
    for file_name in "wiki8.txt", "german/novels.txt":
        corpus = firth.Corpus(get_corpus_path(file_name))
        print_header(f"{file_name}: workers", "Unseeded", "Seeded")
        for workers in WORKER_COUNTS:
            models = (firth.Word2Vec(corpus, workers=workers, seed=seed, callback=lambda _: True) for seed in (None, 1))
            print_row(workers, *(model.history[0].loss for model in models))


if __name__ == "__main__":
    run_parts({"cost": measure_cost, "stability": measure_stability}, __doc__)
