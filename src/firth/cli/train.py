"""The commands that train, update and resume models."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Group, Parameter

from firth.cli.corpora import (
    READING_GROUP,
    CorpusPaths,
    check_store_output,
    get_non_default_fields,
    identify_input_files,
    parse_corpus_arguments,
)
from firth.cli.output import OverwriteFlag
from firth.options.reading import GraphOptions, ReadOptions, SourceOptions
from firth.storage.outputs import identify_files
from firth.training.request import FREEZE_MODES, ResumeOptions, RunOptions
from firth.training.settings import Doc2VecSettings, Keywords, Settings, SphericalSettings, Word2VecSettings
from firth.utils.errors import FirthError
from firth.utils.messages import log_info

if TYPE_CHECKING:
    from firth.models.model import Model
    from firth.training.run import ReadyHook, RunInfo

SETTINGS = Parameter(name="*", group=Group("Settings"))
RUNNING = Parameter(name="*", group=Group("Run options"))
Output = Annotated[Path, Parameter(alias="-o", help="The model file to write.")]


def train(
    corpus: CorpusPaths,
    /,
    *,
    output: Output,
    overwrite: OverwriteFlag = False,
    settings: Annotated[Word2VecSettings | None, SETTINGS] = None,
    reading: Annotated[ReadOptions | None, READING_GROUP] = None,
    running: Annotated[RunOptions | None, RUNNING] = None,
) -> None:
    """Learn word vectors with word2vec."""
    _train(settings or Word2VecSettings(), corpus, output, overwrite, reading, running)


def train_spherical(
    corpus: CorpusPaths,
    /,
    *,
    output: Output,
    overwrite: OverwriteFlag = False,
    settings: Annotated[SphericalSettings | None, SETTINGS] = None,
    reading: Annotated[ReadOptions | None, READING_GROUP] = None,
    running: Annotated[RunOptions | None, RUNNING] = None,
) -> None:
    """Learn word and document vectors together, with Spherical Text Embedding."""
    _train(settings or SphericalSettings(), corpus, output, overwrite, reading, running)


def train_doc2vec(
    corpus: CorpusPaths,
    /,
    *,
    output: Output,
    overwrite: OverwriteFlag = False,
    settings: Annotated[Doc2VecSettings | None, SETTINGS] = None,
    reading: Annotated[ReadOptions | None, READING_GROUP] = None,
    running: Annotated[RunOptions | None, RUNNING] = None,
) -> None:
    """Learn vectors for documents, or for tags that they share, with Doc2Vec."""
    _train(settings or Doc2VecSettings(), corpus, output, overwrite, reading, running)


def train_graph(
    edges: Annotated[list[str], Parameter(help="Files with an edge in each row: text, CSV or Parquet.")],
    /,
    *,
    output: Output,
    overwrite: OverwriteFlag = False,
    graph: Annotated[GraphOptions | None, Parameter(name="*", group=Group("The graph and its walks"))] = None,
    settings: Annotated[Word2VecSettings | None, SETTINGS] = None,
    running: Annotated[RunOptions | None, RUNNING] = None,
) -> None:
    """Learn a vector for each node of a graph, from random walks: DeepWalk, or node2vec with --p and --q."""
    _train(settings or Word2VecSettings(), edges, output, overwrite, None, running, graph or GraphOptions())


def _train(
    settings: Settings,
    corpus: list[str],
    output: Path,
    overwrite: bool,
    reading: ReadOptions | None,
    running: RunOptions | None,
    graph: GraphOptions | None = None,
) -> None:
    from firth.models.loading import get_model_class

    source: object
    source, options = _parse_arguments(settings.kind, corpus, output, overwrite, reading, running)
    if graph:
        from firth.corpus import Corpus
        from firth.training.run import open_backend

        if running and running.device == "cuda":
            with open_backend(running, settings):  # an unsupported setting or a missing GPU fails before the walks
                pass
        source = Corpus.from_graph(
            source, seed=settings.seed, workers=settings.workers, **get_non_default_fields(graph)
        )
    model = get_model_class(settings.kind)(**get_non_default_fields(settings), **options)
    _train_and_save(lambda on_ready: model.run_fit(source, output, on_ready), output, overwrite)


def update(
    model: Path,
    corpus: CorpusPaths,
    /,
    *,
    output: Output,
    overwrite: OverwriteFlag = False,
    epochs: int | None = None,
    alpha: float | None = None,
    min_count: int | None = None,
    seed: int | None = None,
    workers: int | None = None,
    previews: bool | None = None,
    rare_counts: bool | None = None,
    reading: Annotated[SourceOptions | None, READING_GROUP] = None,
    running: Annotated[RunOptions | None, RUNNING] = None,
) -> None:
    """Train a model on more text. Existing rows keep their indices, and new words and documents are appended.

    Args:
        model: The model to start from. It changes only if it is also the output.
        epochs: Passes over the new text. By default, chosen from the size of all the text.
        alpha: The learning rate. By default, lower where the new text is a small fraction of all the text.
        min_count: How often a word must occur to be added.
        seed: For a reproducible run.
        workers: The number of threads.
        previews: Store the start of each document. By default, as the model was trained.
        rare_counts: Keep counting the tokens below min_count. By default, as the model was trained.
    """
    from firth.models.loading import load

    settings = {
        "epochs": epochs,
        "alpha": alpha,
        "min_count": min_count,
        "seed": seed,
        "workers": workers,
        "previews": previews,
        "rare_counts": rare_counts,
    }
    loaded = load(model)
    source, options = _parse_arguments(loaded.settings.kind, corpus, output, overwrite, reading, running)
    options |= {name: value for name, value in settings.items() if value is not None}
    _train_and_save(lambda on_ready: loaded.run_update(source, options, output, on_ready), output, overwrite)


def resume(
    folder: Path,
    /,
    *,
    output: Annotated[Path | None, Parameter(alias="-o")] = None,
    overwrite: OverwriteFlag = False,
    running: Annotated[ResumeOptions | None, RUNNING] = None,
) -> None:
    """Finish a run that was started with --checkpoint.

    Args:
        folder: The checkpoint directory.
        output: The model file to write. By default, the one that the run was started for.
    """
    from firth.models.loading import resume_checkpoint
    from firth.training.checkpoint import Checkpoint

    with Checkpoint(folder).lock() as checkpoint:
        target = output or checkpoint.output
        if not target:
            raise FirthError("This run was started from Python. Name the model file to write with -o.")
        if not output and checkpoint.output_has_changed:
            if not checkpoint.finished:
                raise FirthError(f"{target} has been written since this run began. Name the file to write with -o.")
            log_info(f"This run has finished, and {target} is left as it is. To write its result again, use -o.")
            return
        check_store_output(target, checkpoint.get_model_type(), identify_files(*checkpoint.files), overwrite)
        options = running or ResumeOptions()
        _train_and_save(lambda on_ready: resume_checkpoint(checkpoint, options, on_ready=on_ready), target, overwrite)


def _parse_arguments(
    model_type: str,
    corpus: list[str],
    output: Path,
    overwrite: bool,
    reading: SourceOptions | None,
    running: RunOptions | None,
) -> tuple[list[Path], Keywords]:
    """Convert flags to the source and keyword arguments of a model. Fail early if `output` cannot be written."""
    source, options = parse_corpus_arguments(corpus, reading)
    options |= get_non_default_fields(running)
    if "freeze" in options and options["freeze"] not in FREEZE_MODES:
        options["freeze"] = Path(options["freeze"])
    check_store_output(output, model_type, identify_input_files(corpus, reading, running), overwrite)
    return source, options


def _train_and_save(run_training: "Callable[[ReadyHook], Model]", output: Path, overwrite: bool) -> None:
    """Call `run_training`, and save its model. Check the disk space before the first epoch, once the size is known."""
    previous_epochs = 0

    def on_ready(info: "RunInfo") -> None:
        nonlocal previous_epochs
        previous_epochs = len(info.metadata.history)
        check_store_output(output, info.metadata.settings.kind, info.metadata.inputs, overwrite, info.model_bytes)

    model = run_training(on_ready)
    model.save(output, overwrite=overwrite)
    seconds = sum(epoch.seconds for epoch in model.history[previous_epochs:])
    loss = f", to a loss of {model.history[-1].loss:.3f}" if model.history else ""
    log_info(f"Trained in {seconds:.1f} s{loss}. Saved {output}.")


COMMANDS = [train, train_spherical, train_doc2vec, train_graph, update, resume]
