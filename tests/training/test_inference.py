import numpy as np
import pytest
import reference
from samples import make_topic_corpus

from firth import Doc2Vec, Spherical
from firth.training.inference import doc2vec
from firth.training.inference.encoder import NEGATIVE_POOL_SIZE, NEGATIVE_REUSE_LAG, NEGATIVES_PER_UPDATE
from firth.training.inference.spherical import EPOCHS, LEARNING_RATE
from firth.training.sampling import compute_negative_sampling_probabilities


def fit_reference_vector(words, rows, probabilities, margin):
    """A document's vector by the program's step for the anchor alone, in float64."""
    negative_pool = np.random.RandomState(0).choice(len(words), NEGATIVE_POOL_SIZE, p=probabilities)
    a, visits = reference.normalize((words[rows] - probabilities @ words).sum(axis=0)), list(rows) * EPOCHS
    for visit, row in enumerate(visits):
        q, learning_rate, delta = words[row], LEARNING_RATE * (1 - (visit + 1) / (len(visits) + 1)), 0
        for n in words[negative_pool[visit + NEGATIVE_REUSE_LAG * np.arange(NEGATIVES_PER_UPDATE)]]:
            f, h = a @ q, a @ n
            delta += (f - h < margin) * (1 - f + h) * (q - n - (f - h) * a)
        a = reference.normalize(a + learning_rate * delta)
    return a


@pytest.mark.parametrize("size", [5, 32, 70])
def test_spherical_inference_matches_reference(size):
    model = Spherical(make_topic_corpus(200), vector_size=size, sample=0, lexical_weight=0, epochs=3, seed=1, workers=1)
    words, probabilities = (
        model.wv.vectors.astype(np.float64),
        compute_negative_sampling_probabilities(model.wv.counts, model.settings),
    )
    documents = [[word for word in document if word in model.wv] for document in make_topic_corpus(5, seed=9)]
    for document, vector in zip(documents, model.transform(documents), strict=True):
        rows = [model.wv.get_index(word) for word in document]
        np.testing.assert_allclose(
            vector, fit_reference_vector(words, rows, probabilities, model.settings.margin), atol=1e-4
        )
        assert abs(vector - reference.normalize((words[rows] - probabilities @ words).sum(axis=0))).max() > 1e-3


def test_lexical_component_matches_reference():
    documents = make_topic_corpus(300, length=50)
    model, plain = (Spherical(documents, vector_size=20, epochs=3, seed=1, lexical_weight=w) for w in (1.5, 0))
    counts = np.array([[document.count(word) for word in model.wv] for document in documents], float)
    document_counts = (counts > 0).sum(axis=0)
    weights = np.log(301 / (document_counts + 0.5)) * np.sqrt(counts.sum(axis=0) / document_counts)
    bags = reference.normalize((counts > 0) * (1 + np.log(counts.clip(1))) * weights)
    values, axes = np.linalg.eigh(plain.dv.vectors.T.astype(float) @ plain.dv.vectors)
    whitened = reference.normalize(plain.dv.vectors @ (axes * values.clip(values[-1] / 15**2) ** -0.15 @ axes.T))
    values, axes = np.linalg.eigh((sums := bags.T @ whitened).T @ sums)
    lexical = sums @ (axes * values.clip(values[-1] / 1000) ** -0.5 @ axes.T)
    np.testing.assert_allclose(model.dv.vectors, reference.normalize(whitened + 1.5 * bags @ lexical), atol=1e-4)


@pytest.mark.parametrize("architecture", ["dbow", "dm"])
def test_doc2vec_inference_matches_reference(architecture):
    settings = {"vector_size": 20, "sample": 0, "epochs": 9, "window": 2, "shrink_windows": False, "seed": 1}
    model = Doc2Vec(make_topic_corpus(300), architecture=architecture, **settings)
    outputs = (model.cv if architecture == "dm" else model.wv).vectors.astype(np.float64)
    negatives = np.random.RandomState(0).choice(
        len(outputs), NEGATIVE_POOL_SIZE, p=compute_negative_sampling_probabilities(model.wv.counts, model.settings)
    )
    document = [word for word in make_topic_corpus(1, 60, seed=9)[0] if word in model.wv]
    rows = model.wv.get_rows(document)
    vector = np.zeros(20)
    for minibatch, index in enumerate(list(range(len(rows))) * doc2vec.EPOCHS):
        context_rows = [
            rows[other] for other in range(len(rows)) if 0 < abs(other - index) <= 2 and architecture == "dm"
        ]
        drawn = negatives[minibatch + NEGATIVE_REUSE_LAG * np.arange(NEGATIVES_PER_UPDATE)]
        labels = np.array([1, *(drawn != rows[index]) * -1.0])
        gradient = reference.compute_logistic_loss(
            np.mean([vector, *model.wv.vectors[context_rows]], axis=0), outputs[[rows[index], *drawn]], labels
        )[1]
        vector -= doc2vec.LEARNING_RATE * (1 - minibatch / (len(rows) * doc2vec.EPOCHS)) * gradient
    np.testing.assert_allclose(model.transform([document])[0], vector, atol=1e-3)
