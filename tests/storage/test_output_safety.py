"""Writers never destroy an input or a file of another type, and a failed write changes nothing."""

import subprocess
import sys
from pathlib import Path

import pytest

import firth
from firth import Corpus, FirthError, Phrases, Vectors, Word2Vec
from firth.storage import outputs

pytestmark = pytest.mark.usefixtures("working_directory")
TRAINING_OPTIONS = {"vector_size": 8, "epochs": 2, "seed": 1}
ANY_OUTPUT_TYPE = outputs.OutputType("a test", lambda _: True)
WRITERS = {
    "model": lambda model, path: model.save(path),
    "vectors": lambda model, path: model.wv.save(path, "firth"),
    "corpus": lambda model, path: Corpus([["a"]]).save(path),
    "phrases": lambda model, path: Phrases([["a"]]).save(path),
    "page": lambda model, path: firth.explore(model, 5, documents=0).save(path),
    "word2vec": lambda model, path: model.wv.save(path, "word2vec"),
    "parquet": lambda model, path: model.wv.save(path, "parquet"),
    "csv": lambda model, path: model.wv.save(path, "csv"),
}
VECTOR_FORMATS = {"vectors", "word2vec", "parquet", "csv"}


def read_all_files():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def run_python(code, **options):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, **options)


def test_save_rejects_input_file(text_path, saved_model):
    Corpus(text_path).save("c.firth")
    saved_model.wv.save("v.txt")
    Phrases(text_path).save("p.firth")
    Path("link").symlink_to("v.txt")
    before = read_all_files()
    for save in (
        lambda: Word2Vec(text_path, **TRAINING_OPTIONS).save(text_path),
        lambda: Word2Vec(text_path.open(), **TRAINING_OPTIONS).wv.head(3).save(text_path, "glove"),
        lambda: Corpus(text_path).save(text_path),
        lambda: Corpus.load("c.firth").take([0]).save("c.firth"),
        lambda: Phrases.load("p.firth").save("p.firth"),
        lambda: Vectors.load("link", limit=3).centered().save("v.txt"),
        lambda: Word2Vec(text_path, initial="m.firth", **TRAINING_OPTIONS).save("m.firth"),
        lambda: Word2Vec(text_path, initial="v.txt", **TRAINING_OPTIONS).wv.save("v.txt"),
        lambda: saved_model.embed(text_path).save(text_path, "glove"),
    ):
        with pytest.raises(FirthError, match="also an input"):
            save()
    assert read_all_files() == before


@pytest.mark.parametrize(
    "line",
    [
        "explore m.firth -o text8",
        "explore m.firth -o b.firth",
        "export m.firth b.firth",
        "export m.firth text8 --format word2vec",
        "export m.firth weights.csv",
        "export m.firth text8 --format projector",
        "embed m.firth text8 -o b.firth",
        "neighbors m.firth -o weights.csv",
        "cluster m.firth -k 2 -o weights.csv",
        "compare m.firth b.firth -o weights.csv",
        "plot words m.firth the0 the1 -o paper.pdf",
        "encode weights.csv -o b.firth",
        "train weights.csv -o text8",
    ],
)
def test_command_preserves_file_of_other_type(write, saved_model, run, line):
    saved_model.save("b.firth")
    write("weights.csv", "id,text\n1,a b\n")
    write("paper.pdf", "%PDF-1.7\n")
    before = read_all_files()
    result = run(line)
    assert (result.status, result.err.count("firth: "), read_all_files()) == (1, 1, before)


@pytest.mark.parametrize("first", WRITERS)
def test_writer_replaces_only_same_file_type(saved_model, first):
    for second, write in WRITERS.items():
        WRITERS[first](saved_model, second)
        before = Path(second).read_bytes()
        if first == second or {first, second} <= VECTOR_FORMATS:
            write(saved_model, second)
            continue
        with pytest.raises(FirthError, match=r"left as it is. Choose another name, or use --overwrite"):
            write(saved_model, second)
        assert Path(second).read_bytes() == before
        Path(second).unlink()
        write(saved_model, second)


@pytest.mark.parametrize(
    "content",
    ["1 2 3\n4 5 6\n", "good\t0.5\nbad\t-0.5\n", "city,lat,lon\nrome,41.9,12.5\n", "id,text,x1,x2\n1,hi,.5,.5\n"],
)
def test_numeric_table_is_not_recognized_as_vector_export(write, saved_model, content):
    with pytest.raises(FirthError, match="not recognized as a vector export"):
        saved_model.wv.save(write("old.txt", content))


@pytest.mark.parametrize(
    "line",
    [
        *(f"neighbors m.firth -o n.{suffix}" for suffix in ("csv", "tsv.gz", "jsonl", "parquet")),
        *(f"plot words m.firth the0 the1 -o p.{suffix}" for suffix in ("png", "svg", "pdf")),
        *(f"export m.firth v.{suffix}" for suffix in ("npy", "zip", "bin.zst", "tsv", "csv --no-write-header")),
        "export m.firth v --format matrix",
        "export m.firth logs --format projector",
        "cluster m.firth -k 2 -o c.csv",
        "update m.firth text8 -o m.firth",
    ],
)
def test_command_replaces_its_previous_output(saved_model, run, line):
    for _ in range(2):
        result = run(line)
        assert result.status == 0, result.err


def test_empty_file_is_replaced(write, saved_model):
    saved_model.save(write("empty", ""))
    assert len(firth.load("empty").dv) == 200


def test_failed_write_preserves_existing_file(write):
    write("existing", "old")
    before = read_all_files()
    with pytest.raises(FirthError, match="No space"), outputs.atomic_write("existing", ANY_OUTPUT_TYPE) as temp_path:
        temp_path.write_text("partial")
        raise OSError(28, "No space left on device")
    assert read_all_files() == before


def test_atomic_write_preserves_mode_and_symlink(write):
    target = write("file", "old")
    target.chmod(0o600)
    mode = target.stat().st_mode
    link = Path("link")
    link.symlink_to(target)
    with outputs.atomic_write(link, ANY_OUTPUT_TYPE) as temp_path:
        temp_path.write_text("new")
    assert (link.is_symlink(), target.read_text(), target.stat().st_mode) == (True, "new", mode)


def test_save_removes_only_stale_temp_files(saved_model):
    script = "import os, firth; os.fsync = lambda _: os.kill(os.getpid(), 15); firth.load('m.firth').save('a')"
    assert run_python(script).returncode == -15
    assert list(Path().glob(".firth-draft-*"))
    with outputs.atomic_write("live", ANY_OUTPUT_TYPE) as temp_path:
        temp_path.write_text("complete")
        saved_model.wv.save("v.txt")
    assert sorted(path.name for path in Path().iterdir()) == ["live", "m.firth", "text8", "v.txt"]
    assert Path("live").read_text() == "complete"
