"""Writer of a blank spaCy pipeline that holds vectors."""

import json
import shutil
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING

from firth.storage.outputs import FileIdentities, OutputType, atomic_write, is_standard_output
from firth.utils.errors import FirthError
from firth.utils.messages import format_option

if TYPE_CHECKING:
    from spacy.language import Language

_SIGNATURE = {"description": "Vectors exported by Firth", "components": []}
_PIPELINE_FILE = OutputType("a file of a spaCy pipeline", lambda _: True)  # `write` checks the directory as a whole


def write(directory: Path, nlp: "Language", inputs: FileIdentities, overwrite: bool) -> None:
    if is_standard_output(directory) or directory.is_file():
        raise FirthError(f"A spaCy pipeline needs a directory, which {directory} is not. Choose another name.")
    if directory.exists() and any(directory.iterdir()) and not (overwrite or _is_export(directory)):
        raise FirthError(
            f"{directory} is not empty and holds no pipeline that Firth exported, so it is left as it is. "
            f"Choose another name, or use {format_option('overwrite', True)}."
        )
    nlp.meta["description"] = _SIGNATURE["description"]
    with TemporaryDirectory(prefix="firth-") as staging, ExitStack() as stack:  # nothing is replaced before the end
        nlp.to_disk(staging)
        for source in filter(Path.is_file, Path(staging).rglob("*")):
            target = directory / source.relative_to(staging)
            target.parent.mkdir(parents=True, exist_ok=True)
            temp_path = stack.enter_context(atomic_write(target, _PIPELINE_FILE, inputs))
            shutil.copyfile(source, temp_path)


def _is_export(directory: Path) -> bool:
    try:
        metadata = json.loads((directory / "meta.json").read_bytes())
    except (OSError, ValueError):
        return False
    return isinstance(metadata, dict) and all(metadata.get(name) == value for name, value in _SIGNATURE.items())
