from collections import namedtuple

import numpy as np
import pytest
import reference
from samples import make_topic_corpus, sample_batch, select_minibatch, start_run, train_batch

from firth import Doc2Vec
from firth.kernels.batch import CENTER, DOCUMENT, FIRST, STOP, TAGS

Tagged = namedtuple("TaggedDocument", "words tags")
MODES = [{}, {"dbow_words": True}, {"architecture": "dm"}]


def iter_examples(batch, minibatch):
    """Yield the input rows and the positive row of each window of `minibatch`."""
    for window in batch.windows[minibatch :: len(batch.bounds)].tolist():
        words = [batch.inputs[index] for index in range(window[FIRST], window[STOP]) if index != window[CENTER]]
        tags = batch.documents[window[DOCUMENT] :][: window[TAGS]]
        yield [*words, *tags], batch.target_rows[window[CENTER]]


@pytest.mark.parametrize("mode", MODES, ids=str)
def test_planned_examples_match_paper(mode):
    documents = [Tagged(["a", "b", "c"], ["x", "y"]), Tagged(["b"], ["x"])]
    run = start_run(Doc2Vec, documents, window=1, **mode)
    words = run.objective.metadata.vocabulary.keys.order
    names = [*words, *words, "x", "y"]
    batch = sample_batch(run)
    examples = (example for minibatch in range(len(batch.bounds)) for example in iter_examples(batch, minibatch))
    formatted = sorted("".join(names[row] for row in inputs) + ">" + names[positive] for inputs, positive in examples)
    dbow = ["x>a", "x>b", "x>c", "y>a", "y>b", "y>c", "x>b"]
    if "dbow_words" in mode:
        dbow += ["b>a", "a>b", "c>b", "b>c"]
    assert formatted == sorted(["bxy>a", "acxy>b", "bxy>c", "x>b"] if "architecture" in mode else dbow)


@pytest.mark.parametrize("size", [5, 70])
@pytest.mark.parametrize("mode", MODES, ids=str)
def test_update_matches_reference(mode, size):
    documents = [
        Tagged(words, [index, f"topic{index % 8}"][: 1 + index % 2])
        for index, words in enumerate(make_topic_corpus(60))
    ]
    run = start_run(Doc2Vec, documents, vector_size=size, max_vocabulary=90, **mode)
    batch = sample_batch(run)
    weights = run.weights
    weights[:, :size] = np.random.default_rng(0).normal(0, size**-0.5, (len(weights), size))
    for minibatch in range(0, len(batch.bounds), 17):
        negatives, labels = (part[slice(*batch.bounds[minibatch])] for part in (batch.outputs, batch.labels))
        examples = [
            (rows, [positive, *negatives], [1, *labels * (negatives != positive)])
            for rows, positive in iter_examples(batch, minibatch)
        ]
        expected = weights.astype(np.float64)
        loss = reference.apply_word2vec_update(expected, examples, reference.compute_logistic_loss, 0.01)
        single_minibatch = select_minibatch(batch, minibatch)._replace(documents=batch.documents)
        assert train_batch(run, single_minibatch, 0.01).loss == pytest.approx(loss, 1e-3)
        np.testing.assert_allclose(weights, expected, atol=2e-4)
