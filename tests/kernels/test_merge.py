"""The merge rule, and the stages that apply it to synchronous replicas, against a float64 reference."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import sample_batch, start_run

from firth import Word2Vec
from firth.kernels.batch import CENTER, FIRST, STOP
from firth.kernels.buffers import BufferOverflowError, Job, view_batch
from firth.kernels.curvature import DIRECTIONS, INPUT_ROLE, OUTPUT_ROLE, POSITION_ROLE
from firth.kernels.merge import add_merged_deltas
from firth.training.executors.merging import OVERSHOOT, compute_curvature_factor, estimate_merge_rule
from firth.training.executors.synchronous import SynchronousExecutor

WORD_COUNT = 150
COLUMN_SCALES = np.array([9, 3, 1] + [0.2] * 13)


def start_random_run(architecture):
    tokens = np.random.default_rng(0).permutation(np.arange(6000) % WORD_COUNT)[None]
    run = start_run(Word2Vec, tokens, vector_size=16, architecture=architecture, window=3)
    run.weights[:] = np.random.default_rng(0).normal(0.5, 1, run.weights.shape)
    return run


@pytest.fixture(scope="module")
def positional_run():
    return start_random_run("positional")


def merge_row(delta, step_sizes, role, curvature):
    """Return the merged value of the summed `delta` of replicas with these `step_sizes`."""
    step_sizes = np.array(step_sizes, np.float64)

    def compute_scale(eigenvalue, overshoot):
        if np.count_nonzero(step_sizes) < 2:
            return 1
        replica_count = step_sizes.sum() ** 2 / np.square(step_sizes).sum()
        exponent = eigenvalue * step_sizes.sum()
        return min(1, overshoot * -np.expm1(-exponent) / (replica_count * -np.expm1(-exponent / replica_count)))

    directions = curvature.directions[role * (DIRECTIONS + 1) :][:DIRECTIONS]
    components = [(delta @ direction) * direction for direction in directions]
    scales = [compute_scale(eigenvalue, OVERSHOOT[0]) for eigenvalue in curvature.eigenvalues[role, :DIRECTIONS]]
    remainder_scale = compute_scale(curvature.eigenvalues[role, DIRECTIONS], OVERSHOOT[1])
    return np.dot(scales, components) + remainder_scale * (delta - sum(components))


def get_role(row):
    return [INPUT_ROLE, OUTPUT_ROLE, POSITION_ROLE][min(2, row // WORD_COUNT)]


@given(replica_count=st.integers(1, 9), step_size=st.sampled_from([0, 1e-3, 0.3, 100]), seed=st.integers(0, 99))
def test_merge_rule_matches_reference(positional_run, replica_count, step_size, seed):
    rule = estimate_merge_rule(positional_run.backend.context, positional_run.weights, sample_batch(positional_run))
    rng = np.random.default_rng(seed)
    weights, deltas = rng.normal(size=(2, positional_run.objective.layout.row_count, 16)).astype(np.float32)
    step_sizes = step_size * rng.random((len(weights), replica_count))
    expected = weights + [
        merge_row(deltas[row], step_sizes[row], get_role(row), rule.curvature) for row in range(len(weights))
    ]
    step_sums = np.column_stack([step_sizes.sum(axis=1), np.square(step_sizes).sum(axis=1)])
    add_merged_deltas(weights, deltas, step_sums, np.tile(OVERSHOOT, (len(weights), 1)), rule)
    np.testing.assert_allclose(weights, expected, atol=1e-5)


def load_job(worker, job):
    try:
        for function, arguments in worker.get_stages_before():
            function(worker.buffers, job, *arguments)
    except BufferOverflowError:
        worker.grow_buffers()
        load_job(worker, job)


def list_accessed_rows(batch):
    return np.concatenate([batch.inputs, batch.target_rows, batch.outputs, batch.positions])


@given(worker_count=st.integers(2, 9), token_count=st.integers(2, 300), loss=st.sampled_from([1.0, 1e4]))
def test_synchronous_round_matches_reference(positional_run, worker_count, token_count, loss):
    context = positional_run.backend.context
    weights = positional_run.weights.copy()
    executor = SynchronousExecutor(context, weights, worker_count)
    jobs = [Job(np.array([[0, token_count]]) + 500 * index, index, (0.1, 0.1)) for index in range(worker_count)]
    rng = np.random.default_rng(0)
    deltas = np.zeros(weights.shape)
    step_sizes = np.zeros((len(weights), worker_count))
    for index, (worker, job) in enumerate(zip(executor._workers, jobs, strict=True)):
        load_job(worker, job)
        shared_rows = list_accessed_rows(context.sample_batch(job))
        np.testing.assert_array_equal(
            worker.weights[list_accessed_rows(view_batch(worker.buffers))], weights[shared_rows]
        )
        rows, counts = np.unique(shared_rows, return_counts=True)
        worker.weights[: len(rows)] += rng.normal(0, 0.1, (len(rows), 16))
        deltas[rows] += worker.weights[: len(rows)] - weights[rows]
        is_output = rows // WORD_COUNT == 1
        step_sizes[rows, index] = counts / np.where(is_output, counts[is_output].sum(), counts[~is_output].sum())
        step_sizes[context.layout.positions, index] = context.kernel.position_step_fractions
    step_sizes *= compute_curvature_factor(context) * loss * 0.1

    def merge_job(worker, job):
        [(function, arguments)] = worker.get_stages_after()
        function(worker.buffers, job, loss, *arguments)

    with ThreadPoolExecutor(worker_count) as pool:
        list(pool.map(merge_job, executor._workers, jobs))
    curvature = executor._workers[0]._merge.rule.curvature
    merged = [merge_row(deltas[row], step_sizes[row], get_role(row), curvature) for row in range(len(weights))]
    np.testing.assert_allclose(weights, positional_run.weights + merged, atol=1e-5)


def list_score_gradients(weights, batch, role):
    """Return ∂score/∂row of positional CBOW, for each window against one of the batch's outputs."""
    output_rows = np.resize(batch.outputs[: batch.bounds[-1, 1]], len(batch.windows))
    gradients = []
    for (first, center, stop), output in zip(
        batch.windows[:, [FIRST, CENTER, STOP]].tolist(), weights[output_rows], strict=True
    ):
        tokens = np.array([token for token in range(first, stop) if token != center])
        words = weights[batch.inputs[tokens]]
        positions = weights[batch.positions[tokens - center + 3 - (tokens > center)]]
        choices = {
            INPUT_ROLE: positions[center % len(tokens)] * output,
            OUTPUT_ROLE: (positions * words).mean(axis=0),
            POSITION_ROLE: words.mean(axis=0) * output,
        }
        gradients.append(choices[role])
    return np.array(gradients)


@pytest.mark.parametrize("role", [INPUT_ROLE, OUTPUT_ROLE, POSITION_ROLE])
def test_positional_curvature_matches_leading_eigenvector_of_hessian(positional_run, role):
    context = positional_run.backend.context
    batch = sample_batch(positional_run)
    weights = np.random.default_rng(0).normal(1, 0.2, positional_run.weights.shape).astype(np.float32)
    for rows, shift in (context.layout.inputs, 0), (context.layout.outputs, 1), (context.layout.positions, 2):
        weights[rows] *= np.roll(COLUMN_SCALES, shift)
    curvature = estimate_merge_rule(context, weights, batch).curvature
    gradients = list_score_gradients(weights, batch, role)
    eigenvalues, eigenvectors = np.linalg.eigh(gradients.T @ gradients / len(gradients))
    words_per_window = 4 if role == INPUT_ROLE else 1
    assert curvature.eigenvalues[role, 0] == pytest.approx(words_per_window * eigenvalues[-1], rel=0.15)
    assert abs(curvature.directions[role * (DIRECTIONS + 1)] @ eigenvectors[:, -1]) > 0.99


def test_skipgram_curvature_matches_leading_eigenvectors_of_opposite_rows():
    run = start_random_run("skipgram")
    layout = run.objective.layout
    weights = np.random.default_rng(0).choice(np.float32([-1, 1]), run.weights.shape)
    weights[layout.inputs] *= COLUMN_SCALES
    weights[layout.outputs] *= COLUMN_SCALES[::-1]
    curvature = estimate_merge_rule(run.backend.context, weights, sample_batch(run)).curvature
    for role, opposite_rows in (INPUT_ROLE, weights[layout.outputs]), (OUTPUT_ROLE, weights[layout.inputs]):
        eigenvalues, eigenvectors = np.linalg.eigh(opposite_rows.T @ opposite_rows / WORD_COUNT)
        np.testing.assert_allclose(curvature.eigenvalues[role], eigenvalues[::-1][: DIRECTIONS + 1], rtol=0.15)
        assert abs(curvature.directions[role * (DIRECTIONS + 1)] @ eigenvectors[:, -1]) > 0.99
