import numpy as np
import pytest

from firth.training.sampling import compute_keep_probabilities
from firth.training.settings import Word2VecSettings


@pytest.mark.parametrize("sample", [100, 1, 1e-3])
def test_keep_probabilities_match_gensim(sample):
    gensim_model = pytest.importorskip("gensim.models").Word2Vec(sample=sample, min_count=1)
    gensim_model.build_vocab([["a"] * 1000 + ["b"] * 300 + ["c"] * 2])
    probabilities = compute_keep_probabilities(np.array([1000, 300, 2]), Word2VecSettings(sample=sample))
    np.testing.assert_allclose(probabilities, gensim_model.wv.expandos["sample_int"] / 2**32, atol=1e-6)
