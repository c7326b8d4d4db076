"""Delta quantization, compared with float64."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from firth.kernels.deltas import QuantizedDeltas, add_quantized_deltas, rebase_rows


@given(
    seed=st.integers(0, 99), stride=st.sampled_from([16, 112]), size=st.sampled_from([1e-3, 1, 1e6]), unit=st.booleans()
)
def test_quantized_deltas_round_trip_within_half_a_level(seed, stride, size, unit):
    rng = np.random.default_rng(seed)
    base = rng.normal(size=(40, stride)).astype(np.float32)
    weights = base + (rng.normal(0, size, base.shape) * (rng.random((40, 1)) < 0.6)).astype(np.float32)
    rows = np.arange(0, 40, 2, dtype=np.uint32)
    delta = weights.astype(np.float64) - base
    quantized = QuantizedDeltas.from_weights(weights, base, rows)
    changed_rows = rows[quantized.indices]
    dequantized = quantized.codes * quantized.scales[:, None].astype(np.float64)
    assert changed_rows.tolist() == [row for row in rows if delta[row].any()]
    assert (
        abs(dequantized - delta[changed_rows]) <= 0.501 / 127 * abs(delta[changed_rows]).max(axis=1, keepdims=True)
    ).all()

    def scaled(matrix):
        return matrix / np.linalg.norm(matrix, axis=1, keepdims=True) if unit else matrix

    add_quantized_deltas(weights, changed_rows, quantized, -1)
    local_delta = weights[changed_rows].astype(np.float64) - base[changed_rows]
    expected_base = scaled(base[changed_rows] + dequantized)
    np.testing.assert_allclose(local_delta, delta[changed_rows] - dequantized, atol=1e-6 * (1 + size))
    rebase_rows(weights, base, changed_rows, quantized, unit, np.empty((1, stride), np.float32))
    np.testing.assert_allclose(base[changed_rows], expected_base, atol=1e-5 * (1 + size * (not unit)))
    np.testing.assert_allclose(
        weights[changed_rows], scaled(expected_base + local_delta), atol=1e-5 * (1 + size * (not unit))
    )
