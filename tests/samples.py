"""Small corpora with a known structure, and helpers that inspect a training run."""

import numpy as np

from firth.kernels.batch import CENTER, CENTERS, FIRST, STOP
from firth.kernels.buffers import Job
from firth.training.local import LocalBackend
from firth.training.request import TrainingRequest
from firth.training.run import Run
from firth.training.updates.base import LossStats

TOPIC_COUNT, WORDS_PER_TOPIC = 8, 25


def make_topic_corpus(documents=1500, length=16, seed=0, first_topic=0):
    """Document d mostly has the words of topic d % 8, which are named like t3w12, among a few common ones."""
    rng = np.random.default_rng(seed)
    weights = 1 / np.arange(2, WORDS_PER_TOPIC + 2)
    words = rng.choice(WORDS_PER_TOPIC, (documents, length), p=weights / weights.sum())
    common = rng.random((documents, length)) < 0.25
    return [
        [
            f"the{word % 3}" if is_common else f"t{first_topic + d % TOPIC_COUNT}w{word}"
            for word, is_common in zip(*row, strict=True)
        ]
        for d, row in enumerate(zip(words, common, strict=True))
    ]


STEMS = "blork crand dwimp floog grunt hasp jibb klemm marv nuzz plox quarn ritz skoll trev vusk".split()  # noqa: SIM905
ENDINGS = ("", "ed", "ing", "er", "ers", "ly")


def make_inflected_corpus(documents=1200, seed=0):
    """Document d has forms of the four stems of topic d % 4. No stem ever takes the ending "ish"."""
    rng = np.random.default_rng(seed)
    stems, endings = rng.integers(4, size=(documents, 12)), rng.integers(len(ENDINGS), size=(documents, 12))
    return [
        [STEMS[4 * (d % 4) + stem] + ENDINGS[ending] for stem, ending in zip(*row, strict=True)]
        for d, row in enumerate(zip(stems, endings, strict=True))
    ]


def get_stem_topic(word):
    return next(index // 4 for index, stem in enumerate(STEMS) if word.startswith(stem))


def compute_purity(vectors):
    """Return the fraction of topic words' five nearest neighbors that have the same topic; 1/8 for random vectors."""
    words = [key for key in vectors.index_to_key if "w" in key]
    rankings = zip(words, vectors.neighbors(words, 5), strict=True)
    return np.mean([other.split("w")[0] == word.split("w")[0] for word, ranking in rankings for other, _ in ranking])


def start_run(model_class, corpus, backend=None, **settings):
    options = {"min_count": 1, "sample": 0, "workers": 1, "seed": 0} | settings
    return Run.start(
        backend or LocalBackend(),
        model_class.load_objective(),
        corpus,
        TrainingRequest.from_keywords(model_class.settings_class, options),
    )


def make_corpus_job(run):
    return Job(np.array([[0, len(run.corpus.ids)]]), 1, (0.0, 0.0))


def sample_batch(run, job=None):
    return run.backend.context.sample_batch(job or make_corpus_job(run))


def train_batch(run, batch, learning_rate=0.0, weights=None):
    """Apply the run's update kernel to `weights`, by default those of the run."""
    kernel = run.backend.context.kernel
    weights = run.weights if weights is None else weights
    arguments = kernel.get_params(), kernel.create_scratch(), (float(learning_rate),) * 2
    return LossStats(*kernel.get_train_function()(weights, batch, *arguments), 0)


def select_minibatch(batch, minibatch):
    selection = slice(minibatch, minibatch + 1)
    windows = np.ascontiguousarray(batch.windows[minibatch :: len(batch.bounds)])  # shared CBOW has several
    return batch._replace(windows=windows, bounds=batch.bounds[selection], documents=batch.documents[selection])


def list_pairs(window):
    """The positions of each input and positive sample."""
    first, stop, center, center_count = window[[FIRST, STOP, CENTER, CENTERS]].tolist()
    return [
        (index, positive)
        for positive in range(center, center + center_count)
        for index in range(first, stop)
        if index != positive
    ]


def get_outputs(batch, minibatch):
    """A minibatch's output rows and their labels, without padding."""
    rows, labels = (array[slice(*batch.bounds[minibatch])] for array in (batch.outputs, batch.labels))
    return rows[labels != 0].astype(int), labels[labels != 0].astype(int)


def get_kernel_name(run):
    return type(run.backend.context.kernel).__name__
