"""How a model stores, inherits and rejects options."""

import numpy as np
import pandas as pd
import pytest
from samples import make_topic_corpus

import firth
from firth import Corpus, FirthError, Spherical, Vectors, Word2Vec

pytestmark = pytest.mark.usefixtures("working_directory")
FAST_SETTINGS = {"vector_size": 8, "epochs": 1, "seed": 1, "min_count": 1}
FLAGS = "--vector-size 8 --epochs 1 --seed 1 --min-count 1"
LABELED_ROWS = "fig plum\t1\nplum fig fig\t0\n"


@pytest.mark.parametrize("name", ["a.tsv", "a.txt", "a"])
def test_headerless_table_options_are_reused(write, run, name):
    write(name, LABELED_ROWS)
    write("lines.txt", "fig, plum\nplum\nfig\n")
    run(f"train-spherical {name} --no-header --column 1 -o m {FLAGS}")
    run(f"encode {name} --no-header --column 1 -o c")
    run(f"train-spherical c -o through-corpus {FLAGS}")
    for model in "m", "through-corpus":
        assert "with column=1, header=False" in run(f"update {model} {name} -o updated").err
        assert sorted(firth.load("updated").wv) == sorted(firth.load(model).fit(name).wv) == ["fig", "plum"]
        assert np.array_equal(firth.load(model).transform(name), firth.load(model).dv.vectors)
    assert np.array_equal(*(firth.load("m").transform(texts) for texts in ("lines.txt", ["fig, plum", "plum", "fig"])))


@pytest.mark.parametrize(
    ("name", "content", "options"),
    [
        ("a.txt", "café au lait\n".encode("cp1252"), {"encoding": "cp1252"}),
        ("a.txt", b"caf\xe9 au lait\n", {"unicode_errors": "replace"}),
        ("a.tsv", 'id\ttext\n1\t"café au lait\n', {"quotes": False}),
        ("a.csv", "A-1,B-2,C-3\n", {"format": "text", "tokenizer": "commas"}),
        ("a.dat", '{"body": "café au lait"}\n', {"format": "jsonl", "column": "body"}),
        ("a.txt", "id;body\n1;café au lait\n", {"column": "body"}),
        (
            "a.txt",
            "The Café\nau lait\n\nau Lait\n",
            {"document": "paragraph", "lowercase": False, "stop_words": ["the"]},
        ),
    ],
)
def test_model_stores_every_reader_option(write, name, content, options):
    for source, overrides in (write(name, content), options), (Corpus(name, **options), {}):
        model = Spherical(source, sample=0, **FAST_SETTINGS, **overrides)
        model.save("m")
        assert np.array_equal(firth.load("m").transform(name), model.dv.vectors)
        assert list(firth.load("m").update(name).wv) == list(model.wv)
        assert np.array_equal(firth.load("m").fit(name).wv.vectors, model.wv.vectors)


def test_explicit_option_overrides_stored_option(write, run):
    write("a.tsv", LABELED_ROWS * 9)
    write("b.csv", "text,label\nfig,1\nplum,0\n" + "fig,1\nplum,0\n" * 8)
    run(f"train-spherical a.tsv --no-header --column 1 -o m {FLAGS}")
    assert "Wrote 18 rows" in run("embed m b.csv --header --column text -o b.npy").err
    for labels in "a.tsv --column 2", "b.csv --header --column label":
        assert run(f"evaluate-documents m {labels} --json").json["classes"] == 2


def test_loaded_model_learns_phrases_again():
    Word2Vec(["new york, a", "b, c"] * 9, phrases=True, sample=0, **FAST_SETTINGS).save("m")
    assert "san_jose" in firth.load("m").fit(["san jose, x", "y, z"] * 9).wv


def test_supplied_vocabulary_never_grows():
    keys = Corpus(make_topic_corpus()).keys[:50]
    model = Word2Vec(make_topic_corpus(), vocabulary=pd.DataFrame({"key": keys}), **FAST_SETTINGS)
    model.save("m")
    for instance in (
        model.update(make_topic_corpus()),
        firth.load("m").update(make_topic_corpus()),
        firth.load("m").fit(make_topic_corpus()),
    ):
        assert sorted(instance.wv) == sorted(keys)
    with pytest.raises(FirthError, match="never grows, so min_count cannot apply"):
        model.update(make_topic_corpus(), min_count=2)


@pytest.mark.parametrize("name", ["window", "column", "checkpoint", "sg", "settings"])
def test_assigning_a_setting_raises(saved_model, name):
    with pytest.raises(AttributeError):
        setattr(saved_model, name, 2)


def test_set_params_applies_to_fit_and_update(text_path):
    model = Word2Vec(text_path, **FAST_SETTINGS)
    with pytest.raises(FirthError, match=r"model.set_params\(window=...\)"):
        model.window = 2
    assert np.array_equal(
        model.set_params(window=2).fit(text_path).wv.vectors, Word2Vec(text_path, window=2, **FAST_SETTINGS).wv.vectors
    )
    assert model.set_params(window=3).update(text_path).window == 3


@pytest.mark.parametrize("model_class", [Word2Vec, Spherical])
def test_initial_context_vectors_can_be_frozen(text_path, model_class):
    first = model_class(text_path, **FAST_SETTINGS)
    first.save("m")
    for initial in first, "m":
        second = model_class(text_path, initial=initial, freeze="cv", **FAST_SETTINGS)
        assert np.array_equal(second.cv.vectors, first.cv.vectors)
        assert not np.array_equal(second.wv.vectors, first.wv.vectors)
    with pytest.raises(FirthError, match="a model that has context vectors"):
        model_class(text_path, initial=first.wv, freeze="cv", **FAST_SETTINGS)


@pytest.mark.parametrize(
    "call",
    [
        lambda: Corpus(["a b"], column="text"),
        lambda: Corpus(["a b"], document="paragraph"),
        lambda: Corpus(["a b"], encoding="cp1252"),
        lambda: Corpus(["a b"], format="csv"),
        lambda: Corpus([["A"]], lowercase=True),
        lambda: Corpus([["A"]], tokenizer="social"),
        lambda: Corpus(["A"], tokenizer=str.split, lowercase=True),
        lambda: Corpus(np.eye(2, dtype=int), column="1"),
        lambda: Corpus(pd.DataFrame({"text": ["a"]}), header=False),
        lambda: Corpus(pd.DataFrame({"text": ["a"]}), document="file"),
        lambda: Corpus("text8", quotes=False),
        lambda: Corpus(Corpus("text8"), document="file"),
        lambda: Corpus(Corpus("text8"), stop_words=["the0"]),
        lambda: Corpus(Corpus("text8"), lowercase=False),
        lambda: Word2Vec("text8", checkpoint_seconds=5),
        lambda: firth.load("m.firth").update("text8", stop_words=["a"]),
        lambda: firth.load("m.firth").transform(["a"], lowercase=False),
        lambda: Vectors.load("m.firth", encoding="latin-1"),
        lambda: Vectors.load("m.firth").save("v.parquet", replace_spaces="_"),
        lambda: Vectors.load("m.firth").save("v.bin", write_header=False),
        lambda: Vectors.load("m.firth").most_similar("the0", topn=None, deny=["the1"]),
        lambda: firth.evaluate_documents("m.firth", [0, 1] * 100, header=False),
    ],
)
def test_inapplicable_option_raises(saved_model, call):
    with pytest.raises(FirthError, match=r"appl(y|ies)|already split|cannot change|no option"):
        call()
