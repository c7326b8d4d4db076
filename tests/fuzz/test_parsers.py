import gzip

import numpy as np
import pandas as pd
import pytest

from firth import Corpus, Vectors, Word2Vec
from firth.evaluation import datasets
from firth.evaluation.labels import read_labels
from firth.readers.key_lists import load_keys

FRAME = pd.DataFrame({"id": ["a", "b", "c"], "text": ['Good,\n"very" café', None, "bad; sad 😀"]})
PROSE = "The café sat, #tag İ.\r\n\r\n我们是学生 a well-known dog ran\n".encode()
CORPORA = [
    ("a.txt", PROSE, {"phrases": True}),
    ("a.txt", PROSE, {"tokenizer": "social", "document": "paragraph", "unicode_errors": "replace"}),
    ("a.txt.gz", gzip.compress(PROSE, mtime=0), {"tokenizer": "whitespace"}),
    ("a.txt", b'oat milk,"rye, bread",tea\na|b\n', {"tokenizer": "items"}),
    ("a.txt", b"['a', \"b\\n\", np.int64(3)]\n[1 2]\n{x,y}\n", {}),
    ("a.csv", FRAME.to_csv().encode() + b'3,d,"\\"x\\""\n', {"id_column": "id"}),
    ("a", FRAME.to_csv(sep="\t", header=False).encode(), {"header": False, "column": "3"}),
    ("a.jsonl", FRAME.to_json(orient="records", lines=True).encode(), {"id_column": "id"}),
    ("a.parquet", FRAME.to_parquet(), {}),
    ("a", b"<!DOCTYPE html><script>a<b</script><p class='x'>Hi &amp; <b>bye</b></p><!-- c -->", {}),
    ("a", b'<doc id="1" url="x">\nSome text\n</doc>\n', {}),
    ("a.conllu", b"# c\n1-2\tZum\t_\t_\t_\t_\t_\t_\t_\t_\n1\tZu\t_\t_\t_\t_\t_\t_\t_\t_\n\n", {}),
]
VECTOR_TABLES = [
    b"Our vectors\n\n,word,x0,x1\n0,a,0.5,0.25\n1,b,-1.5,7e-1\n2,c,1,2\n",
    b'id;count;embedding\n7;5;"[0.5, 0.25]"\n8;3;"[1, 2]"\n',
    b"word\t0\t1\na\t0.5\t0.25\nb\t1.5\t2\n",
]
KEY_LIST = 'word,count\n"a, b",5\ncafé,3\n7,1\n'.encode()
EVENT_LOG = 'user,time,item\nu,{},"a, b"\nv,{},7\n'
EVENT_TIMES = [("1", "2.5"), ("2024-01-31 10:00", "2024-02-01T11:00Z"), ("31/1/24 9pm", "1 Feb 2024")]
DATASETS = [
    b"Ratings;;\nWord 1;Word 2;Human (mean);n\ncat;dog;7,5;1\nsun;moon;2;4\n;;\n",
    b"# c\ncat dog 1.5\nsun moon 2\n",
    b": family\nman king woman queen\n: grammar\ngo went see saw\n",
    b",type,word1,word2,word3,target\n0,1,man,king,woman,queen\n1,2,go,went,see,saw\n",
]


@pytest.mark.parametrize(("name", "content", "options"), CORPORA, ids=range(len(CORPORA)))
def test_corrupt_corpus_has_consistent_counts(write_variants, try_call, name, content, options):
    for path in write_variants(name, content, 60):
        if corpus := try_call(lambda path=path: Corpus(path, workers=1, **options)):
            assert sum(map(len, corpus)) == corpus.counts.sum() and len(set(corpus.keys)) == len(corpus.keys)


def check_vectors(path, try_call, original=None, **options):
    if (vectors := try_call(lambda: Vectors.load(path, **options))) is not None:
        assert np.isfinite(vectors.vectors).all() and len(vectors.neighbors()) == len(vectors)
        if original is not None:  # the format has a checksum
            assert np.array_equal(vectors.vectors, original.vectors)


@pytest.mark.parametrize(
    "name",
    [
        "v.txt",
        "v.bin",
        "v.glove",
        "v.csv",
        "v.tsv",
        "v.npy",
        "v.matrix",
        "v.parquet",
        "v.zip",
        "v.bin.zst",
        "v.txt.gz",
        "v.firth",
    ],
)
def test_corrupt_vector_file_gives_valid_vectors(write_variants, try_call, tmp_path, name):
    original = Vectors(["a", "café", "7", "d"], np.random.default_rng(0).normal(size=(4, 3)), counts=[9, 5, 2, 1])
    original.save(tmp_path / name, name[2:] if name in ("v.glove", "v.matrix") else None)
    for path in write_variants(name, (tmp_path / name).read_bytes(), 100):
        check_vectors(path, try_call, original if name.endswith(("zip", "zst", "gz", "firth")) else None)


@pytest.mark.parametrize(
    "name",
    [
        *(
            f"fasttext/{name}"
            for name in ("crime-and-punishment.bin", "supervised.bin", "floret.bin", "lee_fasttext.bin")
        ),
        *(f"gensim/{name}" for name in ("w2v.kv", "ft.kv", "d2v.model", "w2v_1.0.1.mdl", "w2v_3.4.0.mdl")),
    ],
)
def test_corrupt_third_party_model_gives_finite_vectors(write_variants, try_call, data, name):
    for path in write_variants("model", (data / "vectors" / name).read_bytes(), 60):
        if (vectors := try_call(lambda path=path: Vectors.load(path))) is not None:
            for query in (lambda t=vectors: t["unseenword"], lambda t=vectors: t.get_normed_vectors()):
                assert (result := try_call(query)) is None or np.isfinite(result).all()


@pytest.mark.parametrize("format", ["firth", "fasttext-binary"])
def test_corrupt_subword_file_gives_valid_cosines(write_variants, try_call, tmp_path, format):
    Word2Vec([["walk", "talk", "café"]] * 9, subwords=(4, 4), vector_size=2).wv.save(tmp_path / "v", format)
    for path in write_variants("v", (tmp_path / "v").read_bytes(), 200):
        result = try_call(lambda path=path: Vectors.load(path).most_similar("stalk"))
        assert result is None or all(abs(cosine) <= 1.001 for _, cosine in result)


@pytest.mark.parametrize("content", VECTOR_TABLES, ids=range(len(VECTOR_TABLES)))
def test_corrupt_vector_table_gives_valid_vectors(write_variants, try_call, content):
    for path in write_variants("v", content, 150):
        check_vectors(path, try_call)


@pytest.mark.parametrize("content", DATASETS, ids=range(len(DATASETS)))
def test_corrupt_dataset_has_consistent_rows(write_variants, try_call, content):
    for path in write_variants("set", content, 300):
        if dataset := try_call(lambda path=path: datasets.read_dataset(path)):
            assert {*map(len, dataset.words)} == {4 if dataset.ratings is None else 2}
            assert (
                len(dataset.words) == len(dataset.ratings or dataset.sections)
                and np.isfinite(dataset.ratings or 0).all()
            )


@pytest.mark.parametrize("name", ["keys.txt", "keys.csv"])
def test_corrupt_key_list_has_no_empty_key(write_variants, try_call, name):
    for path in write_variants(name, KEY_LIST, 100):
        assert all(try_call(lambda path=path: load_keys(path)) or ())


@pytest.mark.parametrize("name", ["keys.txt", "keys.csv"])
def test_corrupt_label_file_has_no_empty_label(write_variants, try_call, name):
    for path in write_variants(name, KEY_LIST, 100):
        assert all(try_call(lambda path=path: read_labels(path, 3)) or ())


@pytest.mark.parametrize("name", ["keys.txt", "keys.csv"])
def test_corrupt_keys_file_gives_valid_vectors(write_variants, try_call, tmp_path, name):
    np.save(tmp_path / "m.npy", np.eye(3))
    for path in write_variants(name, KEY_LIST, 100):
        check_vectors(tmp_path / "m.npy", try_call, keys_file=path)


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("times", EVENT_TIMES)
def test_corrupt_event_log_has_no_empty_sequence(write_variants, try_call, times):
    for path in write_variants("log.csv", EVENT_LOG.format(*times).encode(), 80):
        corpus = try_call(
            lambda path=path: Corpus(path, column="item", group_by="user", order_by="time", dayfirst=True)
        )
        assert corpus is None or all(map(len, corpus))


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("times", EVENT_TIMES)
def test_corrupt_names_table_gives_names(write_variants, try_call, times):
    vectors = Vectors(["u", "v"], np.eye(2))
    for path in write_variants("names.csv", EVENT_LOG.format(*times).encode(), 80):
        named = try_call(lambda path=path: vectors.with_names(path))
        assert named is None or named.names


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_corrupt_edge_list_has_several_nodes(write_variants, try_call):
    for path in write_variants("graph", b"# c\nsource target weight\na b 1\nb c 2\nc 7 0.5\n", 160):
        corpus = try_call(lambda path=path: Corpus.from_graph(path, walks=1, q=2))
        assert corpus is None or len(corpus.keys) > 1
