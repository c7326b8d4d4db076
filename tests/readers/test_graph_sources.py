"""Graphs from tables, matrices, NetworkX and graph files."""

import io
from itertools import pairwise

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import scipy.io
from scipy import sparse

import firth
from firth import Corpus, FirthError

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
KARATE = nx.Graph((u, v, {"weight": weight}) for u, v, weight in nx.karate_club_graph().edges(data="weight"))
MATRIX = nx.to_numpy_array(KARATE, nodelist=range(34))


def generate_walks(edges, **options):
    return Corpus.from_graph(edges, walks=40, length=20, seed=1, **options)


def get_steps(corpus):
    return {(str(u), str(v)) for nodes in corpus for u, v in pairwise(nodes)}


KARATE_STEPS = {(str(u), str(v)) for u, v in KARATE.to_directed().edges}


@pytest.mark.parametrize("source", [MATRIX, MATRIX > 0, pd.DataFrame(MATRIX), nx.to_pandas_adjacency(KARATE)])
def test_square_array_or_frame_is_an_adjacency_matrix(source):
    assert get_steps(generate_walks(source)) == KARATE_STEPS


@pytest.mark.parametrize("layout", [{}, {"index": False}, {"index": False, "header": False}])
def test_advice_for_an_adjacency_matrix_in_csv_works(write, follow_advice, layout):
    path = write("matrix.csv", pd.DataFrame(MATRIX).to_csv(**layout))
    header = {"header": True} if layout == {"index": False} else {}
    assert (
        get_steps(follow_advice(lambda **options: generate_walks(path, **header, **options), format="adjacency"))
        == KARATE_STEPS
    )


@pytest.mark.parametrize(("format", "node_count"), [("adjacency", 3), ("edges", 2)])
def test_three_by_three_array_is_ambiguous(follow_advice, format, node_count):
    array = np.array([[0, 1, 1], [1, 0, 1], [1, 1, 0]])
    assert len(follow_advice(lambda **options: generate_walks(array, **options), format=format).keys) == node_count


@pytest.mark.parametrize("field", ["real", "pattern"])
@pytest.mark.parametrize("name", ["graph.mtx", "graph.txt", None])
def test_matrix_market_equals_scipys_reading(write, field, name):
    scipy.io.mmwrite(stream := io.BytesIO(), sparse.coo_array(MATRIX), field=field)
    expected = generate_walks(scipy.io.mmread(io.BytesIO(stream.getvalue())))
    assert list(generate_walks(write(name, stream.getvalue()) if name else io.BytesIO(stream.getvalue()))) == list(
        expected
    )


@pytest.mark.parametrize("format", ["edgelist", "graphml", "gml", "gexf", "pajek"])
def test_networkx_file_is_recognized_by_its_signature(format):
    getattr(nx, f"write_{format}")(KARATE, "graph")
    assert get_steps(generate_walks("graph")) == KARATE_STEPS


def test_sparse_matrix_file():
    sparse.save_npz("graph.npz", sparse.csr_array(MATRIX))
    assert get_steps(generate_walks("graph.npz")) == KARATE_STEPS


def test_advice_for_an_adjacency_list_works(follow_advice):
    nx.write_adjlist(KARATE, "graph.txt")
    assert (
        get_steps(follow_advice(lambda **options: generate_walks("graph.txt", **options), format="adjlist"))
        == KARATE_STEPS
    )


def test_corrupt_graph_file_is_named(write):
    with pytest.raises(FirthError, match=r"graph\.graphml is not a valid graphml file"):
        generate_walks(write("graph.graphml", "<graphml><node"))


def test_undirected_networkx_graph_keeps_both_directions():
    assert get_steps(generate_walks(KARATE, directed=True)) == KARATE_STEPS


def test_tuple_nodes_become_strings():
    assert set(generate_walks(nx.grid_2d_graph(2, 2)).keys) == {"(0, 0)", "(0, 1)", "(1, 0)", "(1, 1)"}


def test_weight_names_a_networkx_attribute():
    graph = nx.Graph([(0, 1, {"strength": 1}), (1, 2, {"strength": 0})])
    assert set(generate_walks(graph, weight="strength").keys) == {0, 1}


def test_unknown_networkx_attribute_is_an_error():
    with pytest.raises(FirthError, match="No edge has the attribute 'strength'"):
        generate_walks(KARATE, weight="strength")


@pytest.mark.parametrize("extra", [("", ""), (",rating,timestamp", ",5,978300760")])
def test_columns_numbered_from_one_ask_for_bipartite(write, follow_advice, extra):
    path = write("ratings.csv", "user_id,movie_id{0}\n1,1{1}\n1,2{1}\n2,1{1}\n".format(*extra))
    corpus = follow_advice(lambda **options: generate_walks(path, **options), bipartite=True)
    assert set(corpus.keys) == {"user_id:1", "user_id:2", "movie_id:1", "movie_id:2"}


def test_bipartite_false_shares_the_ids(write):
    assert set(generate_walks(write("a.csv", "user,friend\n1,2\n2,3\n"), bipartite=False).keys) == {"1", "2", "3"}


@pytest.mark.parametrize("header", ["source,target", "follower_id,followee_id", "from_user,to_user", "user1,user2"])
def test_related_column_names_share_their_ids(write, header):
    assert set(generate_walks(write("a.csv", f"{header}\n1,2\n2,3\n")).keys) == {"1", "2", "3"}


def test_rectangular_matrix_is_bipartite_on_request(follow_advice):
    corpus = follow_advice(lambda **options: generate_walks(sparse.coo_array(np.ones((1, 2))), **options))
    assert set(corpus.keys) == {"row:0", "column:0", "column:1"}


@pytest.mark.parametrize(
    ("content", "user_options", "columns"),
    [
        ("caller,callee,start,end\nparis,france,10,20\n", {}, ("caller", "callee")),
        ("paris\tcapital_of\tfrance\n", {}, ("1", "3")),
        ("paris\tcapital_of\tfrance\n", {"weighted": False}, ("1", "3")),
        ("subject,predicate,object\nparis,capital_of,france\n", {}, ("subject", "object")),
    ],
)
def test_ambiguous_roles_ask_for_source_and_target(write, follow_advice, content, user_options, columns):
    path = write("edges.txt", content)
    corpus = follow_advice(
        lambda **options: generate_walks(path, **user_options, **options), source=columns[0], target=columns[1]
    )
    assert set(corpus.keys) == {"paris", "france"}


@pytest.mark.parametrize("comment", ["# comment", "%comment", "# two words", "#two words", "#a,b"])
@pytest.mark.parametrize("delimiter", ", \t")
def test_comment_in_the_middle_is_no_edge(write, comment, delimiter):
    path = write("graph.txt", f"1{delimiter}2\n{comment}\n2{delimiter}3\n")
    assert set(generate_walks(path).keys) == {"1", "2", "3"}


def test_hashtags_are_nodes(write):
    assert set(generate_walks(write("graph.txt", "#nlp #ai\n#ai #ml\n")).keys) == {"#nlp", "#ai", "#ml"}


def test_weight_with_a_thousands_separator(write, follow_advice):
    path = write("a.csv", 'source,target,weight\na,b,"1,200"\nb,c,950\n')
    expected = generate_walks([("a", "b", 1200), ("b", "c", 950)])
    assert list(follow_advice(lambda **options: generate_walks(path, **options))) == list(expected)


def test_advice_for_an_invalid_byte_is_accepted(write, follow_advice):
    path = write("graph.txt", b"a b\nb caf\xe9\n")
    assert len(follow_advice(lambda **options: generate_walks(path, **options)).keys) == 3


def test_update_walks_new_edges_with_the_models_options(write, cli):
    write("graph.txt", "a b 1\nb c 2\nc a 1\n"), write("new.txt", "c d 0.5\nd a 1.5\na c 1\n")
    cli("train-graph", "graph.txt", "--walks", 7, "--length", 5, "--directed", "--sample", 0, "-o", "graph.firth")
    assert cli("update", "graph.firth", "new.txt", "-o", "graph.firth").status == 0
    model = firth.load("graph.firth")
    assert (set(model.wv), model.corpus["tokens"]) == (set("abcd"), 2 * 3 * 7 * 5)


def test_update_of_a_graph_model_takes_lists_as_walks():
    model = firth.Word2Vec(generate_walks(KARATE), epochs=1, min_count=1)
    assert model.update([[0, 1, 99, 1]]).corpus["documents"] == 34 * 40 + 1


def test_update_reads_an_edges_file_for_a_model_without_graph_options(write):
    model = firth.Word2Vec([["a", "b", "c"]] * 9, sample=0, epochs=1)
    assert set(model.update(write("new.edges", "c d 0.5\nd a 1.5\n")).wv) == set("abcd")


def test_comment_above_numeric_edges_is_no_header(write):
    assert set(generate_walks(write("graph.txt", "%sym unweighted\n1 2\n2 3\n")).keys) == {"1", "2", "3"}


def test_tuple_nodes_in_a_list_of_edges_are_an_error():
    with pytest.raises(FirthError, match="must be a string or a number"):
        generate_walks([((0, 0), (0, 1))])


def test_pajek_vertices_with_one_label_are_rejected(write):
    path = write("g.net", '*Vertices 4\n1 "Smith"\n2 "Lee"\n3 "Smith"\n4 "Kim"\n*Edges\n1 2\n3 4\n')
    with pytest.raises(FirthError, match="declares 4 vertices, but has 3 distinct labels"):
        generate_walks(path)


@pytest.mark.parametrize(("name", "text"), [("g.csv", "a,b,New York\n"), ("g.tsv", "a\tb\tNew York\n")])
def test_file_name_declares_the_delimiter_of_an_adjacency_list(write, name, text):
    assert set(generate_walks(write(name, text), format="adjlist").keys) == {"a", "b", "New York"}


def test_other_delimiter_is_advised(write, follow_advice):
    path = write("ratings.dat", "1::10\n2::10\n")
    corpus = follow_advice(lambda **options: generate_walks(path, **options), delimiter="::")
    assert set(corpus.keys) == {"1", "2", "10"}


def test_ids_written_as_floats_in_one_column_are_reported(write):
    with pytest.warns(UserWarning, match="final .0"):
        generate_walks(write("g.csv", "source,target\n1,2.0\n2,3.0\n3,1.0\n"))


def test_decimal_comma_in_a_weight_asks_for_its_meaning(write, follow_advice):
    path = write("g.txt", "a b 0,5\nb c 1,5\nc a 2,5\n")
    assert set(follow_advice(lambda **options: generate_walks(path, **options), decimal=",").keys) == {"a", "b", "c"}


@pytest.mark.parametrize("format", [None, "adjlist", "edges"])
@pytest.mark.parametrize(
    "header",
    ["digraph G {", "graph{", 'strict graph "my graph"\n{', "// generated\n/* by\nhand */ DiGraph {", "\ufeffgraph {"],
)
def test_dot_file_is_rejected(write, header, format):
    with pytest.raises(FirthError, match=r"g\.txt is a Graphviz DOT file"):
        generate_walks(write("g.txt", f"{header}\n  a -> b;\n  b -> c;\n}}\n"), format=format)


@pytest.mark.parametrize("text", ["graph tree\n", "graph tree {}\n", "graph tree {'weight': 4}\n"])
def test_node_named_graph_is_not_a_dot_header(write, text):
    assert set(generate_walks(write("g.txt", text), header=False).keys) == {"graph", "tree"}


@pytest.mark.parametrize("format", ["gml", "graphml", "pajek", "edgelist"])
def test_other_format_declared_as_adjlist_is_rejected(format):
    getattr(nx, f"write_{format}")(nx.path_graph(3), "g.txt")
    with pytest.raises(FirthError, match=f"is in the {format} format, not an adjacency list"):
        generate_walks("g.txt", format="adjlist")
