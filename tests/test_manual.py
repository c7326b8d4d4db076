"""The code in the README, the docs and the examples runs, links resolve, and the reference is complete."""

import csv
import gzip
import re
import runpy
import shlex
import shutil
import sys
from dataclasses import fields
from pathlib import Path

import pytest
from samples import make_topic_corpus

import firth
from firth.cli import COMMANDS
from firth.training.settings import Doc2VecSettings, SphericalSettings, Word2VecSettings

ROOT = Path(__file__).parent.parent
DOCS = ROOT / "docs"
DOC_PAGES = sorted(DOCS.glob("*.md"))
ROOT_PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md"]

# These pages train on alice.txt and more.txt. The others need the files and models of `example_inputs`.
SELF_CONTAINED_PAGES = ("index", "tutorial", "training", "subwords", "documents", "long-runs", "format")
DEPENDENT_PAGES = ("corpora", "phrases", "vectors", "evaluation", "pictures", "comparing", "events", "graphs")


def read_doc(name):
    return (DOCS / f"{name}.md").read_text("utf-8")


def list_code_blocks(markdown):
    """Return (language, code) for each fenced block that declares a language."""
    return re.findall(r"```(\w+)\n(.*?)```", markdown, re.DOTALL)


def list_anchors(page):
    headings = re.findall(r"^#+ (.*)", page.read_text("utf-8"), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def run_firth_commands(script, cli):
    for line in script.splitlines():
        if line.startswith("firth "):
            result = cli(*shlex.split(line, comments=True)[1:])
            assert result.status == 0, result.err


def run_page(page, cli, namespace):
    blocks = list_code_blocks(page.read_text("utf-8"))
    assert any(language == "python" for language, _ in blocks)
    for language, code in blocks:
        if language == "sh":
            run_firth_commands(code, cli)
        elif language == "python" and "torch." not in code:  # the `test` extra does not install PyTorch
            exec(code, namespace)


@pytest.mark.parametrize(
    "page", [ROOT / "README.md", *(DOCS / f"{name}.md" for name in SELF_CONTAINED_PAGES)], ids=lambda page: page.name
)
def test_self_contained_page_runs(page, data, cli, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(data / "text/alice.txt", "alice.txt")
    excerpt = Path("alice.txt").read_text("utf-8")[:60_000]
    Path("more.txt").write_text(excerpt.replace("Rabbit", "Badger"), "utf-8")
    run_page(page, cli, {})


def copy_first_lines(source, target, line_count):
    lines = source.read_text("utf-8").splitlines()
    target.write_text("\n".join(lines[:line_count]), "utf-8")


@pytest.fixture(scope="module")
def example_inputs(data, unpacked, tmp_path_factory):
    """A directory with the files that DEPENDENT_PAGES read, and a model whose vocabulary covers their queries."""
    directory = tmp_path_factory.mktemp("example_inputs")
    wikipedia = unpacked("text/wikipedia-raw.txt")
    model = firth.Word2Vec(wikipedia, min_count=2, epochs=1, vector_size=16)
    model.wv.save(directory / "glove.txt.gz", "glove")
    model.save(directory / "old.firth")

    alice = (data / "text/alice.txt").read_text("utf-8")
    prose = alice[:40_000] + "\n\nKing, queen; New York; Bank of England.\n" * 9
    (directory / "books").mkdir()
    (directory / "books/alice.txt").write_text(prose, "utf-8")
    (directory / "corpus.txt").write_text(prose, "utf-8")
    paragraphs = wikipedia.read_text("utf-8").splitlines()
    (directory / "early.txt").write_text("\n".join(paragraphs[::40]), "utf-8")
    (directory / "late.txt").write_text("\n".join(paragraphs[5::40]), "utf-8")

    (directory / "news/2020").mkdir(parents=True)
    (directory / "news/2020/a.jsonl.gz").write_bytes(gzip.compress(b'{"body": "the cat sat"}\n' * 99))
    (directory / "reviews.csv").write_text("id,review\n1,a fine film\n2,a dull film\n")
    (directory / "items.csv").write_text("item,name\n85123A,A white heart\n")
    copy_first_lines(unpacked("sessions/retail.csv"), directory / "sales.csv", 9000)
    copy_first_lines(unpacked("graphs/blogcatalog.edges"), directory / "graph.edges", 200)
    shutil.copy(data / "eval/questions-words.txt", directory)
    shutil.copy(data / "eval/wordsim353-as-published.csv", directory / "wordsim353.csv")
    return directory, model


@pytest.mark.parametrize("name", DEPENDENT_PAGES)
def test_dependent_page_runs(name, example_inputs, cli, monkeypatch):
    directory, model = example_inputs
    monkeypatch.chdir(directory)
    models = dict.fromkeys(("model", "old", "new", "model_1950", "model_1990", "model_2020"), model)
    run_page(DOCS / f"{name}.md", cli, {"firth": firth, **models})


def test_tutorial_output_matches_sampler(capsys):
    blocks = [code for _, code in list_code_blocks(read_doc("tutorial"))]
    exec(blocks[0], {})
    assert capsys.readouterr().out == blocks[1]


@pytest.mark.parametrize("page", ROOT_PAGES + DOC_PAGES, ids=lambda page: page.name)
def test_relative_links_resolve(page):
    for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            assert anchor in list_anchors(target)


def test_site_navigation_lists_every_page():
    navigation = (ROOT / "mkdocs.yml").read_text("utf-8").partition("\nnav:")[2]
    assert sorted(re.findall(r"[\w-]+\.md", navigation)) == sorted(page.name for page in DOC_PAGES)


def test_reference_lists_every_command():
    reference = read_doc("reference")
    names = [command.__name__.replace("_", "-") for command in COMMANDS]
    assert [name for name in names if f"`firth {name} " not in reference] == []


@pytest.mark.parametrize(("page", "template"), [("reference", "`{}"), ("api", "::: firth.{}\n")])
def test_page_lists_every_public_name(page, template):
    text = read_doc(page)
    assert [name for name in firth.__all__ if template.format(name) not in text] == []


def test_every_public_name_has_docstring():
    assert [name for name in firth.__all__ if not getattr(firth, name).__doc__] == []


@pytest.mark.parametrize("settings_class", [Word2VecSettings, SphericalSettings, Doc2VecSettings])
def test_guides_list_every_setting(settings_class):
    guides = read_doc("training") + read_doc("documents")
    assert [field.name for field in fields(settings_class) if f"`{field.name}`" not in guides] == []


@pytest.fixture
def run_example(capsys, monkeypatch, tmp_path):
    """`run_example(name, *arguments)` runs a script of examples/ in a temporary directory and returns its output."""

    def run_script(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        runpy.run_path(str(ROOT / "examples" / name))
        return capsys.readouterr().out

    monkeypatch.chdir(tmp_path)
    return run_script


def write_corpus(name, documents):
    Path(name).write_text("\n".join(map(" ".join, documents)))
    return name


def test_sessions_example_predicts_next_item(run_example):
    hit_percentage = re.search(r"model: .* in (\d+)% of cases", run_example("sessions.py"))[1]
    assert int(hit_percentage) >= 60


def test_graph_example_recovers_communities(run_example):
    percentage = run_example("graph_walks.py").partition("%")[0]
    assert int(percentage) >= 85


def test_reviews_example_returns_rows_of_query_topic(run_example):
    rows = [(5, " ".join(document)) for document in make_topic_corpus()]
    with Path("reviews.csv").open("w", newline="") as file:
        csv.writer(file, delimiter=";").writerows([("Stars", "Review"), *rows])
    output = run_example("reviews.py", "reviews.csv", "review", "t3w1 t3w2")
    topics = [int(row) % 8 for row in re.findall(r"row (\d+)", output)]
    assert topics == [3, 3, 3]


def test_two_periods_example_finds_swapped_words(run_example):
    swaps = {"t1w3": "t5w3", "t5w3": "t1w3"}
    later_documents = [[swaps.get(word, word) for word in document] for document in make_topic_corpus(2000, seed=1)]
    earlier_path = write_corpus("earlier.txt", make_topic_corpus(2000))
    later_path = write_corpus("later.txt", later_documents)
    output = run_example("two_periods.py", earlier_path, later_path)
    assert {line.split("'")[1] for line in output.splitlines()} == set(swaps)


def test_spacy_example_exports_pipeline(run_example):
    pytest.importorskip("spacy")
    output = run_example("to_spacy.py", write_corpus("corpus.txt", make_topic_corpus()), "pipeline")
    assert output.endswith("True\n")
