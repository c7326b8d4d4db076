"""`firth demo`: trains on the documentation in Python's standard library, so it needs no download."""

import os
import re
import shlex
import shutil
import sys
import sysconfig
from collections.abc import Iterator
from pathlib import Path

from firth.cli.output import OverwriteFlag, print_table
from firth.utils.errors import FirthError

_QUERY_WORDS = ("tuple", "socket", "integer", "thread", "directory")
_DOCSTRING = re.compile(r'^[ \t]*r?"""(.*?)"""', re.DOTALL | re.MULTILINE)
_EXCLUDED = {
    "site-packages",
    "dist-packages",
    "test",
    "tests",
    "idle_test",
    "encodings",
    "pydoc_data",
    "lib2to3",
}


def _iter_library_sources() -> Iterator[Path]:
    root = Path(sysconfig.get_path("stdlib"))
    for entry in sorted(root.iterdir()):
        if entry.name in _EXCLUDED:
            continue
        if entry.is_dir():
            for path in sorted(entry.rglob("*.py")):
                if _EXCLUDED.isdisjoint(path.relative_to(root).parts):
                    yield path
        elif entry.suffix == ".py":
            yield entry


def _read_library_paragraphs() -> Iterator[str]:
    """Return the distinct paragraphs of the `help` topics and of all docstrings, except doctests."""
    from pydoc_data.topics import topics

    texts = list(topics.values())
    for path in _iter_library_sources():
        texts += _DOCSTRING.findall(path.read_text("utf-8", "replace"))
    paragraphs = (paragraph for text in texts for paragraph in re.split(r"\n\s*\n", text))
    return iter(dict.fromkeys(paragraph for paragraph in paragraphs if ">>>" not in paragraph))


def demo(folder: Path = Path("firth-demo"), /, *, overwrite: OverwriteFlag = False) -> None:
    """Train on the prose in Python's standard library, show some neighbors, and write a page to explore.

    Args:
        folder: The output directory for the model and the page.
    """
    import firth
    from firth.storage.outputs import check_output
    from firth.storage.store import get_output_type
    from firth.visualization.explorer import PAGE_OUTPUT_TYPE

    model_path = folder / "demo.firth"
    page_path = folder / "demo.html"
    try:
        folder.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise FirthError(f"Cannot create {folder}: {error.strerror}. Name another one: firth demo FOLDER") from error
    check_output(model_path, get_output_type(model_path, "word2vec"), overwrite=overwrite)
    check_output(page_path, PAGE_OUTPUT_TYPE, overwrite=overwrite)
    model = firth.Word2Vec(_read_library_paragraphs(), seed=1)
    model.save(model_path, overwrite=overwrite)
    firth.explore(model, title="Python's standard library").save(page_path, overwrite=overwrite)
    print()
    rows = []
    for word in _QUERY_WORDS:
        if word in model.wv:
            neighbors = [str(key) for key, _ in model.wv.most_similar(word, topn=6)]
            rows.append((word, "  ".join(neighbors)))
    print_table(rows, ("word", "its nearest neighbors"))
    print(f"\nOpen {page_path} in a browser for a map of all {len(model.wv):,} words. Then try:\n")
    program = _get_program_command()
    quoted_path = shlex.quote(str(model_path))
    print(f"  {program} similar {quoted_path} unicode")
    print(f"  {program} info {quoted_path}")
    print(f"  {program} train YOUR.txt -o YOUR.firth")


def _get_program_command() -> str:
    """Return a shell command that runs this installation of Firth, which need not be on PATH."""
    script = shutil.which("firth", path=sysconfig.get_path("scripts"))
    if script is None:
        return f"{shlex.quote(sys.executable)} -m firth"
    if shutil.which("firth") == script:
        return "firth"
    return shlex.quote(min(script, os.path.relpath(script), key=len))


COMMANDS = [demo]
