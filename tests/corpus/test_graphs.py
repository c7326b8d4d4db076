from collections import Counter

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, stats

from firth import Corpus, FirthError, Word2Vec

EDGES = [
    (0, 1, 1.0),
    (0, 2, 3.0),
    (1, 2, 2.0),
    (1, 3, 0.5),
    (2, 3, 1.0),
    (3, 4, 4.0),
    (4, 0, 1.0),
    (2, 1, 1.0),
    (1, 1, 1.0),
]
FRAME = pd.DataFrame(EDGES, columns=["source", "target", "weight"])
LINES = "".join(f"{a} {b} {weight}\n" for a, b, weight in EDGES)


@pytest.mark.parametrize(("p", "q"), [(1, 1), (0.25, 2), (4, 0.25), (0.01, 1), (300, 300), (1, 0.01)])
@pytest.mark.parametrize("weighted", [True, False])
@pytest.mark.parametrize("directed", [True, False])
def test_steps_follow_the_formula_of_node2vec(p, q, weighted, directed):
    weights = sparse.coo_array((FRAME["weight"], (FRAME["source"], FRAME["target"]))).toarray()
    weights = weights if directed else weights + weights.T - np.diag(weights.diagonal())
    weights = weights if weighted else 1.0 * (weights > 0)
    corpus = Corpus.from_graph(FRAME, walks=600, length=30, p=p, q=q, weighted=weighted, directed=directed, seed=1)
    nodes = np.array(corpus.keys)[corpus.ids].reshape(-1, 30)
    observed = np.zeros((5, 5, 5))
    np.add.at(observed, (nodes[:, :-2], nodes[:, 1:-1], nodes[:, 2:]), 1)
    biases = np.where(np.eye(5), 1 / p, np.where(weights > 0, 1, 1 / q))  # by the node before, and the next
    biased_weights = biases[:, None, :] * weights[None]
    expected = biased_weights / biased_weights.sum(axis=2, keepdims=True) * observed.sum(axis=2, keepdims=True)
    assert not observed[expected == 0].any()
    is_large = expected > 5
    statistic = ((observed - expected)[is_large] ** 2 / expected[is_large]).sum()
    degrees_of_freedom = is_large.sum() - is_large.any(axis=2).sum() + 3
    assert stats.chi2.sf(statistic, degrees_of_freedom) > 1e-3
    assert Counter(nodes[:, 0].tolist()) == dict.fromkeys(range(5), 600)


def sample_walks(source, **options):
    return [list(map(str, walk)) for walk in Corpus.from_graph(source, walks=3, length=9, p=0.5, seed=1, **options)]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.edges", LINES),
        ("a.txt", "# Nodes: 5\n% from to\n" + LINES.replace(" ", "  \t", 2) + "\n# the end\n"),
        ("a.csv", FRAME.to_csv()),
        (
            "a.csv",
            "\ufeffMy graph\r\n"
            + FRAME.to_csv(sep=";", decimal=",", index=False, header=["A", "B", "Weight"])
            + ";;\n",
        ),
        ("a.csv", FRAME[["weight", "target", "source"]].to_csv(index=False)),
        ("a.tsv", LINES.replace(" ", "\t")),
        ("a.parquet", FRAME.to_parquet()),
        ("a.jsonl", FRAME.to_json(orient="records", lines=True)),
    ],
    ids=range(8),
)
def test_any_file_gives_the_same_walks(tmp_path, name, content):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    assert sample_walks(tmp_path / name) == sample_walks(FRAME)


def test_walks_are_independent_of_container():
    matrix = sparse.csr_array((FRAME["weight"], (FRAME["source"], FRAME["target"])))
    assert sample_walks(EDGES) == sample_walks(np.array(EDGES)) == sample_walks(matrix) == sample_walks(FRAME)


def test_walks_depend_on_the_seed_but_not_the_worker_count():
    serial, parallel = (Corpus.from_graph(EDGES, walks=2000, seed=1, workers=count).ids for count in (1, 2))
    assert np.array_equal(serial, parallel)
    assert not np.array_equal(serial, Corpus.from_graph(EDGES, walks=2000, seed=2).ids)


def test_dead_ends_and_isolated_nodes_are_reported():
    matrix = sparse.coo_array(([1, 1, 0, 1], ([0, 1, 3, 4], [1, 2, 0, 4])), (6, 6))
    with pytest.warns(UserWarning) as caught:
        corpus = Corpus.from_graph(matrix, walks=1, directed=True)
    assert list(corpus) == [[0, 1, 2], [1, 2], [2]]
    assert len(Word2Vec(corpus).wv) == 3
    assert [str(warning.message)[:18] for warning in caught] == ["3 nodes, such as 3", "1 nodes, such as 2"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("1 2 1\n# c\n2 3 -1\n3 4 1\n", "line 3: the weight '-1'"),
        ("1 2 1\n2 3 1\n3 4\n", "line 3 has 2 cells"),
        ("1 2\n2 3\n\n4\n", "line 4 has 1 cells"),
        ("1 2\n2 3\n3 4 5 6\n", "line 3 has 4 cells"),
        ("1 2 1700000000\n2 3 1700000001\n", "looks like times"),
        ("user,friend\n" + "".join(f"{a},{b}\n" for a in "abcd" for b in "abcd"), "--header"),
        ("a\nb\n", "columns of nodes"),
        ("1 1\n", "two different nodes"),
    ],
)
def test_errors_name_their_line(tmp_path, content, cause):
    (tmp_path / "graph").write_text(content)
    with pytest.raises(FirthError, match=cause):
        Corpus.from_graph(tmp_path / "graph")


@pytest.fixture
def communities(tmp_path):
    random = np.random.default_rng(0)
    sources = np.arange(200).repeat(6)
    edges = np.column_stack([sources, sources // 50 * 50 + random.integers(50, size=len(sources))])
    np.savetxt(tmp_path / "graph.edges", np.vstack([edges, random.integers(200, size=(60, 2))]), "%d")
    return tmp_path / "graph.edges"


def test_train_graph_recovers_communities(cli, communities, tmp_path):
    assert cli("train-graph", communities, "-o", tmp_path / "g.firth", "--q", 2, "--seed", 1).status == 0
    assert {int(hit["key"]) // 50 for hit in cli("similar", tmp_path / "g.firth", 70, "--json").json["70"]} == {1}


def test_train_graph_cannot_overwrite_its_input(cli, communities):
    assert "also an input" in cli("train-graph", communities, "-o", communities).err


@pytest.mark.parametrize("weight", ["", " 0.5", " 1"])
def test_edge_list_is_not_trained_as_sentences(communities, weight):
    communities.write_text(communities.read_text().replace("\n", f"{weight}\n"))
    with pytest.raises(FirthError, match="from_graph"):
        Word2Vec(communities)
    with pytest.warns(UserWarning, match="from_graph"):
        assert Word2Vec(communities, format="text", tokenizer="whitespace", epochs=1).trained


@pytest.mark.parametrize("above", ["A report,,\n,,\n", "Nodes,,Values\n"])
def test_title_above_the_header_changes_nothing(above, tmp_path):
    table = "source,target,weight\na,b,1\nb,c,9\nc,a,1\nc,d,2\n"
    (clean := tmp_path / "clean.csv").write_text(table)
    (with_title := tmp_path / "with_title.csv").write_text(above + table)
    assert list(Corpus.from_graph(with_title, walks=3, seed=1)) == list(Corpus.from_graph(clean, walks=3, seed=1))


def test_edge_id_column_and_blank_rows_are_skipped():
    pandas = pytest.importorskip("pandas")
    table = pandas.DataFrame({"Id": [7, None, 8], "Person A": ["ann", None, "bob"], "Person B": ["bob", None, "cyd"]})
    assert sorted(Corpus.from_graph(table).keys) == ["ann", "bob", "cyd"]
