"""What `Spherical` and `Doc2Vec` share, and Doc2Vec's tags."""

import lzma
from collections import namedtuple
from functools import partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from samples import make_topic_corpus
from sklearn.base import clone
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline

import firth
from firth import Corpus, Doc2Vec, FirthError, Spherical, Vectors
from firth.vectors import duplicates

FAST_SETTINGS = {"vector_size": 24, "epochs": 20, "seed": 1}
LABELS = np.arange(1500) % 8
LETTERS = str.maketrans("0123456789", "abcdefghij")  # so that the words are not taken for ids
Tagged = namedtuple("TaggedDocument", "words tags")
MODEL_FACTORIES = {
    "spherical": Spherical,
    "dbow": Doc2Vec,
    "dbow_words": partial(Doc2Vec, dbow_words=True),
    "dm": partial(Doc2Vec, architecture="dm"),
}


@pytest.fixture(scope="module", params=MODEL_FACTORIES)
def make_model(request):
    return MODEL_FACTORIES[request.param]


@pytest.fixture(scope="module")
def model(make_model):
    return make_model([*make_topic_corpus(), [], ["unheard"]], **FAST_SETTINGS)


@pytest.mark.parametrize("workers", [{"workers": 1}, {"workers": 4, "seed": None}, {"workers": 16}], ids=str)
def test_documents_and_words_learn_topics(make_model, topics, workers, assert_purity, assert_accuracy):
    model = make_model(topics, **FAST_SETTINGS | workers)
    assert_purity(model.wv, 0.9)
    assert_accuracy(model.dv.search(topn=1).rows[:, 0] % 8, LABELS, 0.85)


def test_search_finds_documents_of_the_topic(model):
    for ranking in (
        model.similar_documents(3),
        model.similar_documents(word="t3w1"),
        model.similar_documents(text="t3w1 t3w4"),
    ):
        assert np.mean([key % 8 == 3 for key, _ in ranking]) > 0.8


def test_document_words_are_of_the_topic(model):
    assert model.document_words(3, 1)[0][0].startswith("t3w")


def test_empty_documents_are_zero(model):
    assert np.flatnonzero(model.dv.norms == 0).tolist() == [1500, 1501]


def test_clusters_omit_empty_documents(model):
    assert sum(len(cluster.members) for cluster in model.clusters(8)) == 1500


def test_explorer_includes_documents(model):
    assert '"noun":"documents"' in firth.explore(model, 20, documents=20).html


def test_unknown_document_id_raises(model):
    with pytest.raises(KeyError, match="No document"):
        model.similar_documents("nobody")


def test_query_warns_about_unknown_words(model):
    with pytest.warns(UserWarning, match="does not know 'cofee'") as caught:
        matches = model.similar_documents(text="cofee t3w1")
    assert matches[0][0] % 8 == 3
    assert caught[0].filename == __file__


@given(st.lists(st.lists(st.sampled_from(["the0", "t1w0", "t5w2", "t6w20", "unheard"]), max_size=60), max_size=5))
def test_transform_is_independent_of_the_batch(model, texts):
    for text, vector in zip(texts, model.transform(texts), strict=True):
        assert np.array_equal(model.transform([text])[0], vector)
        assert vector.any() == bool({*text} - {"unheard"})


def test_transform_finds_topics(model, assert_accuracy):
    min_score = 0.6 if getattr(model, "architecture", "") == "dm" else 0.9  # in DM, the window leaves little to explain
    vectors = model.transform(make_topic_corpus(3000, seed=9))
    assert_accuracy(model.dv.search(vectors, 1).rows[:, 0] % 8, np.arange(3000) % 8, min_score)


def test_loaded_model_transforms_identically(model, tmp_path):
    model.save(tmp_path / "m.firth")
    texts = make_topic_corpus(100, seed=9)
    assert np.array_equal(model.transform(texts), firth.load(tmp_path / "m.firth").transform(texts))


def test_model_works_in_a_pipeline(make_model):
    pipeline = make_pipeline(clone(make_model(**FAST_SETTINGS)), LogisticRegression())
    assert cross_val_score(pipeline, list(map(" ".join, make_topic_corpus(900))), LABELS[:900], cv=2).min() > 0.85


def train_on_headlines(company, **options):
    """Return a model and its first 203 texts, of which 200 differ only in one rare word."""
    texts = [f"{company}{index} corp 4th qtr net" for index in range(200)]
    texts += ["corp qtr net", "corp qtr net", "the0 corp qtr net"]
    corpus = [*texts, *map(" ".join, make_topic_corpus(300))]
    return Spherical(corpus, tokenizer="words", seed=1, epochs=5, **options), texts


def test_fingerprints_separate_short_texts():
    model, texts = train_on_headlines("acme")
    for vectors in model.dv.vectors[:203], model.transform(texts):
        assert np.argwhere(np.triu(vectors @ vectors.T, 1) > 0.999).tolist() == [[200, 201]]
    assert np.vecdot(model.transform(texts), model.dv.vectors[:203]).min() > 0.995


def test_fingerprints_do_not_leak_rare_words():
    assert np.array_equal(train_on_headlines("zenith")[0].dv.vectors, train_on_headlines("acme")[0].dv.vectors)


def test_rare_counts_make_fingerprints_reproducible():
    model, texts = train_on_headlines("acme", rare_counts=True)
    assert np.array_equal(model.transform(texts), model.dv.vectors[:203])


@pytest.mark.parametrize(("key_count", "group_count"), [(100, 5), (20, 2)])
def test_small_vocabulary_learns_groups(key_count, group_count, assert_accuracy):
    rng = np.random.default_rng(0)
    group_size = key_count // group_count
    documents = rng.integers(group_count, size=(5000, 1)) * group_size + rng.integers(group_size, size=(5000, 8))
    words = Spherical(documents, seed=1).wv
    groups = np.array(words.index_to_key) // group_size
    assert_accuracy(groups[words.search(topn=1).rows[:, 0]], groups, 0.9)


@pytest.mark.parametrize("make_model", [Spherical, Doc2Vec])
def test_old_documents_match_their_text_after_update(make_model, data, tmp_path):
    paragraphs = [text for text in (data / "text/alice.txt").read_text("utf-8").split("\n\n") if len(text.split()) > 15]
    make_model(paragraphs[:52], seed=1).save(tmp_path / "m.firth")
    model = firth.load(tmp_path / "m.firth").update(paragraphs[52:])
    assert np.mean(model.dv.search(model.transform(paragraphs[:52]), 1).rows[:, 0] == np.arange(52)) > 0.9
    frozen = firth.load(tmp_path / "m.firth").update(paragraphs[52:], freeze="known")
    assert np.array_equal(frozen.dv.vectors[:52], firth.load(tmp_path / "m.firth").dv.vectors)


def test_cranfield_ndcg_exceeds_bm25(data):
    model = Spherical(lzma.decompress((data / "cranfield/documents.txt.xz").read_bytes()).decode().splitlines(), seed=1)
    relevant, discounts = np.zeros((225, 1400)), 1 / np.log2(np.arange(2, 12))
    relevant[tuple(np.loadtxt(data / "cranfield/relevant.tsv", int).T)] = 1
    matches = model.dv.search(model.transform(data / "cranfield/queries.txt")).rows
    gains = np.take_along_axis(relevant, matches, axis=1) @ discounts
    assert np.mean(gains / (-np.sort(-relevant)[:, :10] @ discounts)) > 0.347


@pytest.fixture
def posts(tmp_path):
    texts = [f"Well, {' '.join(words).translate(LETTERS)}!" for words in make_topic_corpus(400)]
    table = pd.DataFrame(
        {
            "id": [f"p{index}" for index in range(400)],
            "author": [f"a{index % 8}" for index in range(400)],
            "text": texts,
        }
    )
    table.to_csv(tmp_path / "posts.csv", index=False)
    return tmp_path / "posts.csv", table


@pytest.fixture(params=["dbow", "dm"])
def settings(request):
    return FAST_SETTINGS | {"architecture": request.param, "workers": 4}


def test_tags_from_a_column(posts, settings):
    path, table = posts
    authors = Doc2Vec(path, column="text", tag_column="author", **settings)
    assert authors.dv.index_to_key == [f"a{index}" for index in range(8)]
    assert authors.similar_documents(text="tdwb tdwc tdwa")[0][0] == "a3"
    assert Doc2Vec(tag_column="author", **settings).fit_transform(table).shape == (400, 24)


def test_tagged_documents_match_id_and_tag_columns(posts, settings, tmp_path):
    _, table = posts
    Corpus(table, id_column="id", tag_column="author").save(tmp_path / "c.firth")
    both = Doc2Vec(tmp_path / "c.firth", **settings)
    tagged = [
        Tagged(words, list(tags)) for words, tags in zip(Corpus(table), table[["id", "author"]].values, strict=True)
    ]
    assert len(both.dv) == 408
    assert np.array_equal(Doc2Vec(tagged, **settings).dv.vectors, both.dv.vectors)


def test_update_trains_old_tags_and_appends_new_ones(posts, settings):
    path, table = posts
    authors = Doc2Vec(path, column="text", tag_column="author", **settings)
    before = authors.dv["a1"]
    authors.update(pd.DataFrame({"text": table["text"][:2], "author": [["a1", "new"], ["a1"]]}))
    assert authors.dv.index_to_key[8:] == ["new"]
    assert not np.array_equal(authors.dv["a1"], before)
    assert authors.transform(["tbwb"]).any()


def test_invalid_tag_usage_raises(posts):
    path, table = posts
    table.loc[2, "author"] = None
    for call, cause in [
        (lambda: Doc2Vec(table, tag_column="author"), "Document 3 has no tag"),
        (lambda: Doc2Vec(path, tag_column="writer"), "no column named 'writer'"),
        (lambda: Spherical(path, tag_column="author"), "only to Doc2Vec"),
        (lambda: Doc2Vec(["a b"] * 9, tag_column="author"), "does not apply"),
        (lambda: Doc2Vec([]), "empty"),
        (lambda: Doc2Vec(architecture="dm", dbow_words=True), "applies only"),
        (lambda: Doc2Vec(path, epochs=1).cv, "dbow_words"),
    ]:
        with pytest.raises(FirthError, match=cause):
            call()


@pytest.mark.parametrize("make_model", [Spherical, Doc2Vec])
def test_previews_keep_original_text(make_model, tmp_path):
    texts = ["Alice,  in WONDERLAND: who's she?", "", "long " * 99, "in who's"]
    (tmp_path / "a.txt").write_text("\n".join(texts))
    for source in texts, tmp_path / "a.txt":
        previews = make_model(source, previews=True, epochs=1).previews
        assert previews == ["Alice, in WONDERLAND: who's she?", "", "long " * 31 + "long…", "in who's"]
    assert make_model(Corpus(texts), previews=True, epochs=1).previews[0] == "alice in wonderland who's she"


@pytest.mark.parametrize("ids", [[], ["--id-column", "id"]])
def test_commands_show_corpus_text(cli, posts, tmp_path, ids):
    path, table = posts
    saved = tmp_path / "m.firth"
    table.loc[399, "text"] = table["text"][5].upper()
    table.to_csv(path, index=False)
    assert cli("train-spherical", path, "-o", saved, *ids, "--seed", 1).status == 0
    result = cli("documents", saved, "--text", f"{table['text'][7]} cofee", "--corpus", path, "--json")
    assert result.json[0]["preview"] == table["text"][7]
    assert "does not know 'cofee'" in result.err
    (copy,) = cli("duplicates", saved, "--min-score", 0.999, "--corpus", path, "--json").json
    assert (copy["preview"], copy["original_preview"]) == (table["text"][399], table["text"][5])
    assert "WELL, T" in cli("duplicates", saved, "--corpus", path).out
    assert cli("duplicates", saved, "--min-score", 1, "-o", "-").out.count("\n") == 2
    for other in table[::-1], table[:-1]:
        other.to_csv(path, index=False)
        assert "in the same order" in cli("documents", saved, "--word", "tbwb", "--corpus", path).err


def test_train_doc2vec_command_learns_tags(cli, posts, tmp_path):
    assert cli("train-doc2vec", posts[0], "--tag-column", "author", "-o", tmp_path / "m.firth").status == 0
    assert cli("documents", tmp_path / "m.firth", "--text", "tcwa tcwb", "--json").json[0]["key"] == "a2"


@given(st.integers(0, 99), st.sampled_from([0.5, 0.95, 1]))
def test_near_duplicates_match_brute_force(seed, min_score):
    rng = np.random.default_rng(seed)
    vectors = Vectors(range(40), rng.normal(size=(25, 3))[rng.integers(25, size=40)] * (rng.random((40, 1)) < 0.9))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(duplicates, "_BLOCK_ROWS", 7)
        matches = vectors.near_duplicates(min_score)
    cosines = np.tril(vectors.get_normed_vectors() @ vectors.get_normed_vectors().T, -1)
    assert [duplicate.key for duplicate in matches] == np.flatnonzero(cosines.max(axis=1) >= min_score - 1e-6).tolist()
    assert all(cosines[key, original] == pytest.approx(cosines[key].max(), abs=1e-5) for key, original, _ in matches)


@pytest.fixture
def vectors():
    return Vectors(list("abcd"), [(1, 0), (0, 2), (3, 4), (2, 0)])


def test_wmdistance_matches_reference_values(vectors):
    assert vectors.wmdistance("a a b", ["c", "d"]) == pytest.approx(0.35988972)
    assert vectors.wmdistance("a", "d") == 0


def test_wmdistance_skips_unknown_words(vectors):
    with pytest.warns(UserWarning, match="'e'"):
        assert vectors.wmdistance("a e", "d") == 0
        assert vectors.wmdistance("e", "d") == np.inf


def test_wmdistance_command_prints_the_distance(cli, vectors, tmp_path):
    vectors.save(tmp_path / "v.firth")
    assert cli("wmdistance", tmp_path / "v.firth", "a a b", "c d").out == "0.3599\n"
