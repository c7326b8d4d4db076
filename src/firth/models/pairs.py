"""Lists skip-gram's training examples, as the trainer's own sampler draws them."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from firth.kernels.batch import CENTER, CENTERS, FIRST, STOP, Batch
from firth.kernels.buffers import Job
from firth.models.word2vec import Word2Vec, Word2VecParameters
from firth.options.parameters import function_signature
from firth.training.local import LocalBackend
from firth.training.request import TrainingRequest
from firth.training.run import Run
from firth.training.worker_context import WorkerContext
from firth.utils.errors import FirthError
from firth.vectors import Key

JOB_TOKENS = 10_000


class Pair(NamedTuple):
    target: Key
    context: Key
    """A word near the target: the positive sample, for which training raises σ(w·c)."""
    noise: list[Key]
    """The negative samples, for which it lowers σ(w·c). Their weights add up to `negative`."""


@function_signature(Word2VecParameters, show_defaults=False)
def training_pairs(corpus: object, **settings: object) -> Iterator[Pair]:
    """Iterate over the skip-gram examples of one epoch, in corpus order.

    Args:
        corpus: A corpus, in any form that `Word2Vec` accepts.
        **settings: Those of `Word2Vec`, except that no word is dropped unless `min_count` or `sample` is passed.

    Returns:
        An iterator of (target, context, noise), where noise lists the negative samples.

    Example:
        >>> list(firth.training_pairs(["the quick brown fox"], window=1, seed=1))
    """
    architecture = settings.pop("architecture", None) or "skipgram"
    if architecture != "skipgram" or settings.get("loss") in ("hierarchical", "softmax"):
        raise FirthError('training_pairs applies only to architecture="skipgram" with loss="negative" or "nce".')
    defaults = {"architecture": architecture, "min_count": 1, "sample": 0, "vector_size": 1, "workers": 1}
    request = TrainingRequest.from_keywords(Word2Vec.settings_class, defaults | settings)
    backend = LocalBackend()
    run = Run.start(backend, Word2Vec.load_objective(), corpus, request)
    return _iter_pairs(run, backend.context)


def _iter_pairs(run: Run, context: WorkerContext) -> Iterator[Pair]:
    keys = run.objective.metadata.vocabulary.keys.order
    token_count = len(run.corpus.ids)
    for start in range(0, token_count, JOB_TOKENS):
        token_ranges = np.array([[start, min(token_count, start + JOB_TOKENS)]])
        seed = run.state.seed // 4 + start  # the division keeps the sum within int64
        batch = context.sample_batch(Job(token_ranges, seed, (0.0, 0.0)))
        yield from _iter_batch_pairs(batch, context.layout.output_offset, keys)


def _iter_batch_pairs(batch: Batch, output_offset: int, keys: list[Key]) -> Iterator[Pair]:
    token_words = batch.inputs.tolist()
    output_words = (batch.outputs - output_offset).tolist()
    for window, (first_output, output_stop) in zip(batch.windows.tolist(), batch.bounds.tolist(), strict=True):
        negatives = [output_words[index] for index in range(first_output, output_stop) if batch.labels[index] < 0]
        for center in range(window[CENTER], window[CENTER] + window[CENTERS]):
            for position in range(window[FIRST], window[STOP]):
                if position == center:
                    continue
                target = token_words[position]
                positive = token_words[center]
                negative_keys = [keys[word] for word in negatives if word not in (target, positive)]
                yield Pair(keys[target], keys[positive], negative_keys)
