from itertools import product

import numpy as np
import pytest
import reference
from samples import get_outputs, sample_batch, select_minibatch, start_run, train_batch

from firth import Spherical
from firth.kernels.batch import CENTER, FIRST, RADIUS, STOP

# Many words that occur once, so that a minibatch rarely draws the same negative twice.
CORPUS = [list(range(45)), *([word] for word in range(45, 4000))]


def iter_triplets(batch, minibatch):
    """Yield (anchor, positive, negative) for each triplet of `minibatch`. The anchor None is the document."""
    rows, labels = get_outputs(batch, minibatch)
    window = batch.windows[minibatch].tolist()
    for (offset, positive), negative in product(enumerate(rows[labels > 0]), rows[labels < 0]):
        for index in range(window[FIRST], window[STOP]):
            if 0 < abs(index - window[CENTER] - offset) <= window[RADIUS] and negative not in (
                positive,
                batch.target_rows[index],
            ):
                yield int(batch.inputs[index]), positive, negative
        if negative != positive:
            yield None, positive, negative


@pytest.mark.parametrize("rule", ["paper", "program"])
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"vector_size": 3, "margin": 0.15},
        {"window": 20, "shrink_windows": False, "vector_size": 33},
        {"negative": 7, "document_weight": 2.5},
        {"shared_negatives": False, "negative": 3},
    ],
    ids=str,
)
def test_update_matches_reference(rule, settings):
    run = start_run(Spherical, CORPUS, rule=rule, **settings)
    context = run.backend.context
    resolved = run.objective.settings
    learning_rate = 0.01
    batch = sample_batch(run)
    checked_count = 0
    weight = resolved.document_weight
    margin = resolved.margin
    for minibatch in [*range(12), len(batch.windows) - 1]:
        rows = get_outputs(batch, minibatch)[0]
        if len(set(rows)) < len(rows):
            continue
        expected = run.weights.astype(np.float64)
        document = batch.documents[minibatch]
        triplets = list(iter_triplets(batch, minibatch))
        if rule == "paper":
            quadruples = [(*triplet, document) for triplet in triplets if triplet[0] is not None or minibatch > 12]
            expected_loss = sum(
                reference.compute_paper_loss(expected, *quadruple, margin, weight) for quadruple in quadruples
            )
            reference.apply_paper_update(
                expected, quadruples, margin, learning_rate * context.kernel.params.weight, weight
            )
        else:
            weighted = [(document, q, n, weight) if a is None else (a, q, n, 1) for a, q, n in triplets]
            expected_loss = reference.apply_program_update(
                expected, weighted, margin, learning_rate * context.kernel.params.weight
            )
        stats = train_batch(run, select_minibatch(batch, minibatch), learning_rate)
        np.testing.assert_allclose(run.weights, expected, atol=2e-6)
        assert stats.loss == pytest.approx(expected_loss * context.kernel.params.weight, rel=1e-4, abs=1e-5)
        checked_count += expected_loss > 0
    assert checked_count >= 5


def test_split_window_pairs_token_with_document_once():
    run = start_run(
        Spherical, [list(range(10))], rule="program", shared_negatives=False, window=2, shrink_windows=False
    )
    stats = train_batch(run, sample_batch(run))
    assert stats.examples == (10 * 4 - 6) + 10


def test_reference_gradient_matches_finite_differences():
    rng = np.random.default_rng(0)
    weights = reference.normalize(rng.normal(size=(6, 5)))
    quadruples = [(0, 1, 2, 3), (4, 1, 5, 3)]
    gradient = reference.compute_paper_gradient(weights, quadruples, 4)
    for row, x in enumerate(weights):
        direction = rng.normal(size=5)
        direction -= (direction @ x) * x

        def loss(distance, row=row, x=x, direction=direction):
            perturbed = weights.copy()
            perturbed[row] = reference.normalize(x + distance * direction)
            return sum(reference.compute_paper_loss(perturbed, *quadruple, 4) for quadruple in quadruples)

        tangent = gradient[row] - (x @ gradient[row]) * x
        assert tangent @ direction == pytest.approx((loss(1e-6) - loss(-1e-6)) / 2e-6, abs=1e-7)
        assert abs(tangent @ direction) > 1e-3
