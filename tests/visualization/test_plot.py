import sys
from itertools import combinations, pairwise
from xml.etree import ElementTree

import numpy as np
import pytest
from matplotlib.figure import Figure
from matplotlib.text import Text

from firth import FirthError, Vectors
from firth.visualization import plot

WORDS = [f"word{row}" for row in (20, 60, 61, 110, 160, 210)]


def get_labels(figure):
    return {text.get_text(): text for text in figure.axes[0].texts if text.get_text()}


def get_tick_labels(axis):
    return [text.get_text() for text in axis.get_ticklabels()]


def compute_cosine(a, b):
    a, b = np.asarray(a, np.float64), np.asarray(b, np.float64)
    return a @ b / np.linalg.norm(a) / np.linalg.norm(b)


@pytest.fixture(scope="module")
def vectors_path(vectors, tmp_path_factory):
    path = tmp_path_factory.mktemp("plots") / "vectors.firth"
    vectors.save(path)
    return path


@pytest.mark.parametrize("case", ["dense clusters", "identical vectors", "pairs"])
def test_labels_do_not_overlap(vectors, case):
    keys = vectors.index_to_key[:100]
    if case == "identical vectors":
        keys = keys[:30]
        vectors = Vectors(keys, np.ones((30, 4)))
    if case == "pairs":
        figure = plot.pairs(vectors, zip(keys[:50], keys[50:], strict=True))
    else:
        figure = plot.words(vectors, keys)
    assert set(get_labels(figure)) == set(map(str, keys))
    for dpi in 72, 200:
        figure.set_dpi(dpi)
        figure.draw_without_rendering()
        boxes = [text.get_window_extent() for text in get_labels(figure).values()]
        assert not any(a.overlaps(b) for a, b in combinations(boxes, 2))
        assert all(figure.bbox.contains(*corner) for box in boxes for corner in (box.min, box.max))


def test_neighborhood_colors_neighbors_by_query(vectors):
    figure = plot.neighborhood(vectors, ["word60", "word160"], topn=4)
    labels = get_labels(figure)
    assert isinstance(figure, Figure)
    assert len(labels) == 10
    assert labels["word60"].get_color() != labels["word160"].get_color()
    for query in "word60", "word160":
        neighbor_colors = {labels[key].get_color() for key, _ in vectors.most_similar(query, topn=4)}
        assert neighbor_colors == {labels[query].get_color()}


def test_pairs_draws_common_offset_horizontally():
    starts = np.random.default_rng(0).normal(size=(4, 10))
    starts /= np.linalg.norm(starts, axis=1, keepdims=True)
    vectors = Vectors(list("abcdABCD"), np.block([[starts, -np.ones((4, 1))], [starts, np.ones((4, 1))]]))
    labels = get_labels(plot.pairs(vectors, dict(zip("abcd", "ABCD", strict=True))))
    for key in "abcd":
        np.testing.assert_allclose(np.subtract(labels[key.upper()].xy, labels[key].xy), [np.sqrt(2), 0], atol=1e-5)


def test_heatmap_shows_cosines(vectors):
    axes = plot.heatmap(vectors, WORDS, WORDS[:2]).axes[0]
    expected = [[compute_cosine(vectors[row], vectors[column]) for column in WORDS[:2]] for row in WORDS]
    np.testing.assert_allclose(axes.images[0].get_array(), expected, atol=1e-6)
    assert get_tick_labels(axes.yaxis) == WORDS
    assert get_tick_labels(axes.xaxis) == WORDS[:2]


def test_axis_sorts_words_by_cosine(vectors):
    axes = plot.axis(vectors, WORDS, ["word62", "word63"], "word111").axes[0]
    left, other, right = (vectors.get_vector(key, norm=True) for key in ("word62", "word63", "word111"))
    expected = sorted((compute_cosine(vectors[key], right - (left + other) / 2), key) for key in WORDS)
    assert get_tick_labels(axes.yaxis) == [key for _, key in expected]
    np.testing.assert_allclose(axes.collections[1].get_offsets()[:, 0], [score for score, _ in expected], atol=1e-6)


def test_loss_plots_history(file_model, file_model_path):
    figure = plot.loss({"_fresh": file_model, "$stored^$": file_model_path})
    expected_points = [[epoch, record.loss] for epoch, record in enumerate(file_model.history, 1)]
    for line in figure.axes[0].lines:
        assert line.get_xydata().tolist() == expected_points
    assert [text.get_text() for text in figure.legends[0].get_texts()] == ["_fresh", "$stored^$"]
    assert figure._repr_png_().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    "make_plot",
    [
        lambda vectors, keys: plot.words(vectors, {key: [key] for key in keys}),
        lambda vectors, keys: plot.neighborhood(vectors, "$x^$", 8),
        lambda vectors, keys: plot.pairs(vectors, pairwise(keys)),
        lambda vectors, keys: plot.heatmap(vectors, keys),
        lambda vectors, keys: plot.axis(vectors, keys, "$x^$", "</script>"),
    ],
)
def test_keys_are_not_parsed_as_markup(vectors, markup_keys, make_plot, tmp_path):
    figure = make_plot(vectors, markup_keys)
    figure.save(tmp_path / "plot.svg")
    assert not any(node.tag.endswith(("script", "img")) for node in ElementTree.parse(tmp_path / "plot.svg").iter())
    key_texts = [text for text in figure.findobj(Text) if text.get_text() in markup_keys]
    assert {text.get_text() for text in key_texts} == set(markup_keys)
    assert not any(text.get_parse_math() for text in key_texts)


@pytest.mark.filterwarnings("error")
def test_labels_are_escaped_and_truncated(tmp_path):
    keys = ["tab\there", "кролик", "long" * 1000, "中"]
    figure = plot.words(Vectors(keys, np.eye(4)), keys)
    figure.save(tmp_path / "plot.png")
    assert list(get_labels(figure))[:3] == ["tab\\there", "кролик", f"{'long' * 7}lon…"]
    assert list(get_labels(figure))[3] in ("中", "\\u4e2d")  # depends on the installed fonts


@pytest.mark.parametrize(
    ("make_plot", "message"),
    [
        (lambda vectors: plot.words(vectors, ["alise"]), "Did you mean 'alice'"),
        (lambda vectors: plot.words(vectors, []), "from 1 to 200 words"),
        (lambda vectors: plot.heatmap(vectors, vectors.index_to_key), "from 1 to 200 words"),
        (lambda vectors: plot.neighborhood(vectors, vectors.index_to_key[:11]), "1 to 10 groups"),
        (lambda vectors: plot.pairs(vectors, ["alice", "word20"]), "Each pair is two words"),
        (lambda vectors: plot.axis(vectors, WORDS, "alice", "alice"), "poles are the same"),
        (lambda vectors: plot.loss(vectors), "no training history"),
        (lambda vectors: plot.words(vectors.with_matrix(0 * vectors.vectors), WORDS), "zero vector"),
    ],
)
def test_plot_rejects_invalid_arguments(vectors, make_plot, message):
    with pytest.raises(FirthError, match=message):
        make_plot(vectors)


@pytest.mark.parametrize(
    ("arguments", "file_name", "signature"),
    [
        (["words", *WORDS], "a.png", b"\x89PNG"),
        (["neighborhood", str(2**60 + 1), "-n", 3], "a.PDF", b"%PDF"),
        (["pairs", *WORDS], "a.svg", b"<?xml"),
        (["heatmap", "alice"], "a.svg", b"<?xml"),
        (["axis", *WORDS, "--left", "alice", "--right", "word99"], "a.pdf", b"%PDF"),
    ],
)
def test_command_writes_each_plot_type(cli, vectors_path, tmp_path, arguments, file_name, signature):
    result = cli("plot", arguments[0], vectors_path, *arguments[1:], "-o", tmp_path / file_name)
    assert result.status == 0, result.err
    assert (tmp_path / file_name).read_bytes().startswith(signature)


def test_loss_command_omits_directories(cli, file_model_path, tmp_path):
    assert cli("plot", "loss", file_model_path, file_model_path, "-o", tmp_path / "a.svg").status == 0
    svg = (tmp_path / "a.svg").read_text()
    assert "2: letters" in svg
    assert "private-" not in svg


@pytest.mark.parametrize(
    ("arguments", "file_name", "message"),
    [
        (["words", "alice"], "a.docx", "End it in .png"),
        (["words", "alise"], "a.png", "Did you mean"),
        (["words", "alice", "--left", "alice"], "a.png", "takes no --left"),
        (["pairs", "alice"], "a.png", "no partner"),
        (["axis", "alice"], "a.png", "both poles"),
    ],
)
def test_failed_command_preserves_existing_file(cli, vectors_path, tmp_path, arguments, file_name, message):
    original_bytes = b"\x89PNG Software\0Firth plot, drawn with Matplotlib"
    (tmp_path / file_name).write_bytes(original_bytes)
    result = cli("plot", arguments[0], vectors_path, *arguments[1:], "-o", tmp_path / file_name)
    assert result.status == 1
    assert message in result.err
    assert (tmp_path / file_name).read_bytes() == original_bytes


def test_missing_matplotlib_error_names_extra(cli, vectors_path, tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    monkeypatch.delitem(sys.modules, "firth.visualization.plot")
    monkeypatch.delattr("firth.visualization.plot")
    assert "[plot]" in cli("plot", "words", vectors_path, "alice", "-o", tmp_path / "a.png").err
