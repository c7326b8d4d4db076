import numpy as np
import pytest

from firth import Corpus, FirthError, Spherical, Word2Vec
from firth.training.corpus_stats import CorpusStats
from firth.training.defaults import resolve_settings
from firth.training.sampling import compute_keep_probabilities
from firth.training.settings import Word2VecSettings


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("vector_size", 0), ("vector_size", 2.5), ("vector_size", 10**9), ("vector_size", None), ("window", 0),
        ("window", "wide"), ("negative", 0), ("epochs", 0), ("alpha", -1), ("alpha", float("nan")), ("sample", -1),
        ("sample", float("inf")), ("workers", 0), ("workers", True), ("seed", -1), ("loss", "hs"), ("architecture", 1),
        ("shrink_windows", "no"), ("freeze", "all"), ("callback", 3), ("checkpoint_seconds", -1), ("vocabulary", "a"),
        ("ray", True),
    ],
)  # fmt: skip
def test_invalid_value_raises_with_its_name(name, value):
    with pytest.raises(FirthError, match=name):
        Word2Vec(**{name: value})


@pytest.mark.parametrize(
    ("name", "hint"),
    [
        ("sg", "architecture"), ("hs", "hierarchical"), ("size", "vector_size"), ("iter", "epochs"),
        ("corpus_file", "first argument"), ("windw", "Did you mean window"), ("margin", "no setting"),
    ],
)  # fmt: skip
def test_unknown_name_suggests_replacement(name, hint):
    with pytest.raises(TypeError, match=hint):
        Word2Vec(**{name: 1})


def test_min_alpha_above_alpha_raises():
    with pytest.raises(FirthError, match="min_alpha"):
        Spherical(alpha=0.01, min_alpha=0.1)


def test_numpy_scalars_become_builtin_types():
    settings = Word2VecSettings(window=np.int32(3), alpha=np.float32(0.5), shrink_windows=0)
    assert [type(value) for value in (settings.window, settings.alpha, settings.shrink_windows)] == [int, float, bool]


def make_id_stats(counts):
    return CorpusStats(Corpus([list(range(9))]), counts)


def test_default_epochs_decrease_with_corpus_size():
    zipf = 1 / np.arange(1, 50_001)
    small, large = (
        resolve_settings(Word2VecSettings(), make_id_stats((zipf * tokens / 11).astype(int) + 1))
        for tokens in (1e5, 1e10)
    )
    assert small.epochs > 20 > 3 > large.epochs


def test_explicit_values_override_defaults():
    settings = resolve_settings(
        Word2VecSettings(epochs=7, sample=0, alpha=1e-5, ns_exponent=0), make_id_stats(np.array([9, 5]))
    )
    assert (settings.epochs, settings.sample, settings.alpha, settings.min_alpha, settings.ns_exponent) == (
        7,
        0,
        1e-5,
        1e-5,
        0,
    )


def test_small_uniform_vocabulary_is_not_subsampled():
    counts = np.random.default_rng(0).integers(1000, 3000, 300)
    assert (compute_keep_probabilities(counts, resolve_settings(Word2VecSettings(), make_id_stats(counts))) == 1).all()
