import numpy as np
import pytest
from samples import compute_purity, make_topic_corpus

import firth

MIN_MARGIN_OVER_CONTROL = 0.25  # a control scores about 1 / group_count, which is at most 0.5


@pytest.fixture(scope="session")
def topics():
    return firth.Corpus(make_topic_corpus())


@pytest.fixture
def text_file(tmp_path):
    path = tmp_path / "topics.txt"
    path.write_text("".join(" ".join(document) + "\n" for document in make_topic_corpus()))
    return path


@pytest.fixture(scope="session")
def assert_purity():
    """`assert_purity(vectors, minimum)` also requires a margin over a control: the same vectors with shuffled rows."""

    def check(vectors, minimum):
        control = firth.Vectors(vectors.index_to_key, np.random.default_rng(0).permutation(vectors.vectors))
        purity = compute_purity(vectors)
        assert purity > minimum
        assert purity - compute_purity(control) > MIN_MARGIN_OVER_CONTROL

    return check


@pytest.fixture(scope="session")
def assert_accuracy():
    """`assert_accuracy(predicted, expected, minimum)` also requires a margin over a control with shuffled labels."""

    def check(predicted, expected, minimum):
        accuracy = np.mean(predicted == expected)
        control_accuracy = np.mean(predicted == np.random.default_rng(0).permutation(expected))
        assert accuracy > minimum
        assert accuracy - control_accuracy > MIN_MARGIN_OVER_CONTROL

    return check
