import numpy as np
import pandas as pd
import pytest
from samples import make_topic_corpus
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline

import firth
from firth import FirthError, Spherical

FAST_SETTINGS = {"vector_size": 24, "epochs": 8}
LABELS = np.arange(1500) % 8
LABEL_NAMES = [f"Topic{label}" for label in LABELS]


@pytest.fixture(scope="module")
def model(topics):
    return Spherical(topics, seed=1, **FAST_SETTINGS)


@pytest.mark.parametrize("rule", ["paper", "program"])
@pytest.mark.parametrize(
    "execution", [{"workers": 1}, {"workers": 4}, {"workers": 8, "seed": 1}, {"workers": 40, "seed": 1}], ids=str
)
def test_both_rules_learn_unit_vectors(topics, rule, execution, assert_purity, assert_accuracy):
    model = Spherical(topics, rule=rule, refit=False, vector_size=24, epochs=20, **execution)
    assert_purity(model.wv, 0.95)
    assert_accuracy(model.dv.search(topn=1).rows[:, 0] % 8, LABELS, 0.97)
    for vectors in model.wv, model.cv, model.dv:
        np.testing.assert_allclose(np.linalg.norm(vectors.vectors, axis=1), 1, atol=1e-4)


def test_refit_documents_equal_transform(model):
    assert np.array_equal(model.transform(make_topic_corpus()), model.dv.vectors)


def test_refit_changes_only_documents(topics, model):
    joint = Spherical(topics, seed=1, refit=False, **FAST_SETTINGS)
    assert np.array_equal(joint.wv.vectors, model.wv.vectors)
    assert not np.array_equal(joint.dv.vectors, model.dv.vectors)


def test_seed_makes_training_reproducible(topics):
    first, second = (Spherical(topics, seed=1, workers=2, **FAST_SETTINGS) for _ in range(2))
    assert np.array_equal(first.dv.vectors, second.dv.vectors)


def test_short_documents_train_next_to_a_long_one():
    long = [token for document in make_topic_corpus(2000) for token in document]
    model = Spherical(
        [long, *([f"t{topic}w{n}" for n in range(1, 9)] for topic in (1, 2, 3))], workers=2, vector_size=24
    )
    assert [model.document_words(n, 1)[0][0][:2] for n in (1, 2, 3)] == ["t1", "t2", "t3"]


def test_fully_subsampled_document_gets_a_vector():
    model = Spherical([*make_topic_corpus(), *[["t1w0"]] * 20], sample=2e-5, epochs=8, vector_size=24, seed=1)
    rows = model.dv.vectors[-20:]
    assert (rows @ model.wv["t1w0"] > rows @ model.wv["t2w0"]).all()


def test_empty_documents_keep_rows_and_are_not_returned():
    model = Spherical([[], *make_topic_corpus(300), ["unheard"], None], **FAST_SETTINGS)
    assert len(model.dv) == 303
    assert np.flatnonzero(~model.dv.vectors.any(axis=1)).tolist() == [0, 301, 302]
    assert len(model.similar_documents(1, topn=999)) == 299
    assert sum(len(cluster.members) for cluster in model.clusters(8)) == 300
    with pytest.raises(FirthError, match="no known word"):
        model.similar_documents(0)


def test_single_document_trains():
    model = Spherical([make_topic_corpus(1, 400)[0]], **FAST_SETTINGS)
    assert model.similar_documents(0) == []
    assert np.linalg.norm(model.dv[0]) == pytest.approx(1, abs=1e-4)


def test_documents_keep_unique_ids():
    table = pd.DataFrame({"text": map(" ".join, make_topic_corpus(200)), "name": [f"doc-{n}" for n in range(200)]})
    model = Spherical(table, id_column="name", **FAST_SETTINGS)
    assert model.dv.index_to_key == table["name"].tolist()
    with pytest.raises(FirthError, match="already has a document with the id 'doc-0'"):
        model.update(table, id_column="name")
    with pytest.raises(FirthError, match="doc-0"):
        Spherical(pd.concat([table, table]), id_column="name")


def test_search_by_document_word_and_text(model):
    for ranking in (
        model.similar_documents(3),
        model.similar_documents(word="t3w1"),
        model.similar_documents(text="t3w1 t3w4"),
    ):
        assert {key % 8 for key, _ in ranking} == {3}


def test_document_words_are_of_the_topic(model):
    assert all(word.startswith("t3w") for word, _ in model.document_words(3, 5))


def test_invalid_query_raises(model):
    with pytest.raises(FirthError, match="knows no word"):
        model.similar_documents(text="unheard of")
    with pytest.raises(FirthError, match="exactly one"):
        model.similar_documents(3, word="t3w1")


def test_transform_finds_topics(model, assert_accuracy):
    before = model.wv.vectors.copy()
    vectors = model.transform(make_topic_corpus(400, seed=9))
    assert_accuracy(model.dv.search(vectors, 1).rows[:, 0] % 8, LABELS[:400], 0.97)
    np.testing.assert_allclose(np.linalg.norm(vectors, axis=1), 1, atol=1e-5)
    assert np.array_equal(model.wv.vectors, before)


def test_transform_is_independent_of_order_and_saving(model, tmp_path):
    texts = make_topic_corpus(6000, seed=3)
    model.save(tmp_path / "m.firth")
    assert np.array_equal(model.transform(texts)[::-1], firth.load(tmp_path / "m.firth").transform(texts[::-1]))


def test_clusters_match_topics(model):
    clusters = model.clusters(8, topn=4)
    assert sorted(member for cluster in clusters for member in cluster.members) == list(range(1500))
    for members, words, documents in clusters:
        topic = np.bincount(np.array(members) % 8).argmax()
        assert np.mean(np.array(members) % 8 == topic) > 0.95
        assert {word[:2] for word, _ in words} == {f"t{topic}"}
        assert {key for key, _ in documents} <= set(members)


def test_more_clusters_than_documents_raises(model):
    with pytest.raises(FirthError, match="from 1 to 1,500"):
        model.clusters(2000)


def test_model_works_in_grid_search():
    texts = np.array([" ".join(document) for document in make_topic_corpus(600)])
    pipeline = make_pipeline(Spherical(tokenizer="whitespace", **FAST_SETTINGS), LogisticRegression())
    assert cross_val_score(pipeline, texts, LABELS[:600], cv=3).min() > 0.95
    search = GridSearchCV(pipeline, {"spherical__vector_size": [1, 16]}, cv=2).fit(pd.Series(texts), LABELS[:600])
    assert search.best_estimator_[0].dv.vector_size == 16


def test_evaluation_scores_true_labels_high(model):
    scores = firth.evaluate_documents(model, LABELS, train=1000)
    assert min(scores["knn"].values()) > 0.97
    assert min(scores[method]["nmi"] for method in ("kmeans", "spherical_kmeans")) > 0.85
    assert scores["kmeans"]["mi"] == pytest.approx(scores["kmeans"]["nmi"] * np.log(8), rel=0.03)


def test_evaluation_scores_random_labels_low(model):
    scores = firth.evaluate_documents(model.dv.vectors, np.random.default_rng(0).permutation(LABELS))
    assert scores["knn"]["micro_f1"] < 0.18
    assert abs(scores["kmeans"]["ari"]) < 0.01
    assert scores["kmeans"]["purity"] < 0.2


def test_label_file_tolerates_title_case_and_whitespace(model, tmp_path):
    path = tmp_path / "labels"
    path.write_bytes(
        (
            "\ufeffMy labels\r\n\r\nlabel\r\n" + "\r\n".join([LABEL_NAMES[0].upper(), *LABEL_NAMES[1:]]) + " \r\n\r\n"
        ).encode()
    )
    assert firth.evaluate_documents(model, path) == firth.evaluate_documents(model, LABEL_NAMES)


def test_label_file_with_empty_line_raises(model, tmp_path):
    path = tmp_path / "labels"
    path.write_text("\n".join(["label", *LABEL_NAMES[:9], "", *LABEL_NAMES[10:]]))
    with pytest.raises(FirthError, match="Line 11 is empty"):
        firth.evaluate_documents(model, path)


def test_label_file_with_wrong_length_raises(model, tmp_path):
    path = tmp_path / "labels"
    for labels in LABEL_NAMES[1:], [*LABEL_NAMES, LABEL_NAMES[0]]:
        path.write_text("\n".join(labels))
        with pytest.raises(FirthError, match=f"{len(labels):,} labels for 1,500 documents"):
            firth.evaluate_documents(model, path)
