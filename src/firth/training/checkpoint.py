"""A checkpoint directory: a run's encoded corpus, written once, and its latest state, replaced atomically.

When the run completes, the final model replaces the state, and the corpus is deleted. All files are owner-only.
"""

import os
import shlex
import signal
import stat
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Self, TypedDict

import numpy as np

from firth.options.reading import ReaderConfig
from firth.storage import store
from firth.storage.outputs import PathLike, check_output, identify_files
from firth.tokenization.tokenizer import Tokenizer
from firth.training.history import RunState
from firth.training.model_state import ModelMetadata, ModelState
from firth.training.settings import Settings
from firth.training.vocabulary import Vocabulary
from firth.utils.errors import FirthError
from firth.utils.locks import try_lock
from firth.utils.messages import log_info, log_warning
from firth.utils.streams import compute_digest

if TYPE_CHECKING:
    from firth.corpus import Corpus
    from firth.training.metadata import CorpusReader
    from firth.training.objectives.objective import Objective

STATE_FILE = "checkpoint.firth"
CORPUS_FILE = "checkpoint-corpus.firth"
PREVIOUS_MODEL_FILE = "checkpoint-earlier.firth"  # the model that is being updated, if it has document vectors
_DATA_FILES = STATE_FILE, CORPUS_FILE, PREVIOUS_MODEL_FILE
_LOCK_FILE = ".checkpoint.lock"
_MAX_DEFERRED_INTERRUPTS = 2  # one more Ctrl-C aborts without saving


class Snapshot(NamedTuple):
    """A run between two rounds."""

    metadata: ModelMetadata
    weights: np.ndarray  # the weight matrix, with padding and without scratch rows
    frozen: np.ndarray | None  # a boolean mask of its rows
    state: RunState


class _RunRecord(TypedDict, total=False):
    """The "run" entry of the state file."""

    kind: str  # the model type
    output: str | None  # the path of the model file, if a command started the run
    replaces: list[int] | None  # the size and modification time of `output` when the run began
    files: dict[str, str]  # the digest of each source file, by path
    corpus: str  # the digest of CORPUS_FILE
    standing: dict[str, Any]  # the scalar fields of `RunState`


class Checkpoint:
    """Reads and writes one checkpoint directory. Reading needs no lock.

    A new run calls `create`, then `start_run`. A resumed run calls `lock`, then `load` and `load_corpus`. Either then
    calls `save` any number of times, and `save_result` at the end.
    """

    def __init__(self, directory: PathLike) -> None:
        self.directory = Path(directory).expanduser()
        self._state_path = self.directory / STATE_FILE
        self._corpus_path = self.directory / CORPUS_FILE
        self._previous_model_path = self.directory / PREVIOUS_MODEL_FILE

    @cached_property
    def _run(self) -> _RunRecord:
        return self._open_state()["run"]

    @cached_property
    def _sharded_source(self) -> dict[str, Any] | None:
        """If cluster nodes read the corpus, so that there is no CORPUS_FILE: its file names and reader settings."""
        return self._open_state().get("files")

    @property
    def _has_state(self) -> bool:
        """An empty state file is the placeholder of a run that was killed in `start_run`."""
        return self._state_path.is_file() and self._state_path.stat().st_size > 0

    def _open_state(self) -> store.Store:
        if not self._has_state:
            raise FirthError(f"There is no checkpoint in {self.directory}.")
        return store.Store(self._state_path, "checkpoint")

    def get_model_type(self) -> str:
        """Return the model type."""
        return self._run["kind"]

    @property
    def finished(self) -> bool:
        """Whether the last epoch has ended. Postprocessing, which needs the corpus, may still be pending."""
        return self._run["standing"]["finished"]

    @property
    def has_result(self) -> bool:
        """Whether the run has completed, so that the checkpoint holds the final model and needs no corpus."""
        return "vectors" in self._open_state()

    @property
    def nodes(self) -> tuple[int, ...]:
        """The thread count of each cluster node; empty without a cluster."""
        return tuple(self._open_state().get("nodes", ()))

    @property
    def device(self) -> Literal["cpu", "cuda"]:
        return self._open_state().get("device", "cpu")

    @property
    def output(self) -> Path | None:
        """The path to save the model to, if a command started the run."""
        output = self._run["output"]
        return Path(output) if output else None

    @property
    def output_has_changed(self) -> bool:
        """Whether `output` was created or modified after the run began."""
        return _get_file_version(self.output) not in (None, self._run["replaces"])

    @property
    def files(self) -> list[Path]:
        """The checkpoint's files and the source files, none of which an output may overwrite."""
        source_names = self._sharded_source["names"] if self._sharded_source else self._run["files"]
        return [self._state_path, self._corpus_path, self._previous_model_path, *map(Path, source_names)]

    @property
    def _resume_hint(self) -> str:
        hint = f"continue it with: firth resume {shlex.quote(str(self.directory))}"
        return f"{hint} --ray ADDRESS" if self.nodes else hint

    @contextmanager
    def lock(self) -> Iterator[Self]:
        """Lock the directory against other runs, or fail at once if one holds the lock."""
        if not self.directory.is_dir():
            raise FirthError(f"There is no checkpoint in {self.directory}.")
        with ExitStack() as stack:
            try:
                is_acquired = stack.enter_context(try_lock(self.directory / _LOCK_FILE))
            except OSError as error:
                raise FirthError(f"Cannot keep checkpoints in {self.directory}: {error.strerror}.") from error
            if not is_acquired:
                raise FirthError(
                    f"Another run is using {self.directory}. Wait for it to end, or choose another directory."
                )
            if self._has_state and self.has_result:  # the run may have been killed in `save_result`
                self._delete_inputs()
            yield self

    @classmethod
    @contextmanager
    def create(cls, directory: PathLike | None, output: PathLike | None) -> Iterator[Self | None]:
        """Create and lock `directory` for a run that saves its model to `output`. Yield None if `directory` is None.

        The directory must be writable, and must not contain an unfinished run.
        """
        if directory is None:
            yield None
            return
        checkpoint = cls(directory)
        output_path = Path(output).expanduser().resolve() if output else None
        if output_path in [(checkpoint.directory / name).resolve() for name in _DATA_FILES]:
            raise FirthError(f"{output} belongs to the checkpoint. Choose another output.")
        try:
            checkpoint.directory.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise FirthError(f"Cannot keep checkpoints in {directory}: {error.strerror}.") from error
        with checkpoint.lock():
            checkpoint._check_writable(0)
            if checkpoint._has_state and not checkpoint.finished:
                raise FirthError(
                    f"{directory} holds an unfinished run. Choose another directory, or {checkpoint._resume_hint}"
                )
            checkpoint._run = {
                "output": str(output_path) if output_path else None,
                "replaces": _get_file_version(output_path),
            }
            yield checkpoint

    def _check_writable(self, byte_count: int) -> None:
        check_output(self._state_path, store.get_output_type(STATE_FILE, "checkpoint"), size=byte_count)

    def start_run(self, corpus: "Corpus", snapshot: Snapshot, previous_model: ModelState | None) -> None:
        """Replace the directory's contents with a new run's inputs and its initial `snapshot`."""
        check_output(self._corpus_path, store.get_output_type(self._corpus_path, "corpus"), corpus.inputs)
        self._state_path.unlink(missing_ok=True)
        self._previous_model_path.unlink(missing_ok=True)
        self._run["kind"] = snapshot.metadata.settings.kind
        self._run["files"] = corpus.compute_file_digests()
        self._sharded_source = None
        try:
            self._save_inputs(corpus, previous_model)
            self.save(snapshot)
        except BaseException:  # without a state, nothing can resume from these files
            self._state_path.unlink(missing_ok=True)
            self._delete_inputs()
            raise
        self._check_writable(self._state_path.stat().st_size)  # an atomic replacement needs space for a second copy

    def _save_inputs(self, corpus: "Corpus", previous_model: ModelState | None) -> None:
        if corpus.is_local:
            _make_private(self._corpus_path)
            corpus.save(self._corpus_path)
            self._run["corpus"] = compute_digest(self._corpus_path)
        else:
            self._corpus_path.unlink(missing_ok=True)
            self._run["corpus"] = ""
            self._sharded_source = {
                "names": [str(file.absolute()) for file in corpus.files],
                "tokenizer": corpus.tokenizer.to_json(),
                "reading": corpus.reading.to_json(),
            }
        if previous_model:
            _make_private(self._previous_model_path)
            model_type = previous_model.metadata.settings.kind
            store.write(self._previous_model_path, model_type, previous_model.to_entries(previews=False))

    def _delete_inputs(self) -> None:
        for path in self._corpus_path, self._previous_model_path:
            try:
                path.unlink(missing_ok=True)
            except OSError as error:  # Windows cannot delete a file that is memory-mapped
                log_warning(
                    f"Cannot delete {path}, which the checkpoint no longer needs: {error.strerror}. Delete it later."
                )

    def restrict_access(self) -> None:
        """Make the existing files owner-only. A copy of a checkpoint, or one from an older release, may not be."""
        for name in _DATA_FILES:
            if (self.directory / name).exists():
                _make_private(self.directory / name)

    def verify(self) -> None:
        """Check the checksums of the state, and of the corpus if the run still needs it."""
        self._open_state().verify()
        if not self.has_result and not self._sharded_source:
            self._load_corpus_file()

    def load_corpus(self, vocabulary: Vocabulary, read: "Callable[[list[Path], CorpusReader], Corpus]") -> "Corpus":
        """Load the run's corpus, or `read` its source files if the checkpoint has no copy. Set `vocabulary.rows`."""
        corpus = self._read_source_files(vocabulary, read) if self._sharded_source else self._load_corpus_file()
        vocabulary.rows = vocabulary.keys.find_exact_rows(corpus.keys)
        return corpus

    def _load_corpus_file(self) -> "Corpus":
        """The source files may have been deleted since the run began, but not modified."""
        from firth.corpus import Corpus

        for name, digest in self._run["files"].items():
            if os.path.isfile(name) and compute_digest(Path(name)) != digest:  # noqa: PTH113 (never raises)
                raise _make_changed_file_error(name)
        if not self._corpus_path.is_file() or compute_digest(self._corpus_path) != self._run["corpus"]:
            raise FirthError(f"The checkpoint's corpus, {self._corpus_path}, is missing, corrupt or changed.")
        return Corpus.load(self._corpus_path)

    def _read_source_files(
        self, vocabulary: Vocabulary, read: "Callable[[list[Path], CorpusReader], Corpus]"
    ) -> "Corpus":
        from firth.training.metadata import CorpusReader

        source = self._sharded_source
        assert source
        with self._open_state().report_corruption():
            reader_config = ReaderConfig.from_json(source["reading"])
            tokenizer = Tokenizer.from_json(source["tokenizer"])
            reader = CorpusReader(
                reader_config, {"tokenizer": tokenizer}, vocabulary.keys.order, must_be_rereadable=True
            )
        for name in source["names"]:
            if not os.path.isfile(name):  # noqa: PTH113 (never raises)
                raise FirthError(f"This checkpoint has no copy of its corpus, and needs {name}. Restore that file.")
        corpus = read([Path(name) for name in source["names"]], reader)
        corpus.is_pretokenized = False
        for name, digest in sorted(corpus.compute_file_digests().items()):
            if self._run["files"].get(name) != digest:
                raise _make_changed_file_error(name)
        return corpus

    def load_previous_model(self, metadata: ModelMetadata) -> ModelState | None:
        """Load the model that the run updates, if `start_run` stored one."""
        if not self._previous_model_path.is_file():
            return None
        file = store.Store(self._previous_model_path, metadata.settings.kind)
        return ModelState.from_store(file, type(metadata.settings))

    def save(self, snapshot: Snapshot) -> None:
        entries = snapshot.metadata.prune_for_storage().to_entries() | {
            "table": snapshot.weights,
            "frozen": snapshot.frozen,
        }
        self._write_state(entries, snapshot.state)

    def save_result(self, result: ModelState, state: RunState) -> None:
        """Replace the state with the final model, and only then delete the files that postprocessing needed."""
        self._write_state(result.to_entries(), state)
        self._delete_inputs()

    def _write_state(self, entries: dict[str, object], state: RunState) -> None:
        state_fields = asdict(state)
        for name in "history", "device", "nodes":  # these have top-level entries
            del state_fields[name]
        self._run["standing"] = state_fields
        entries["run"] = self._run
        entries["device"] = None if state.device == "cpu" else state.device  # None omits an entry
        entries["nodes"] = list(state.nodes) or None
        entries["files"] = self._sharded_source
        _make_private(self._state_path)
        store.write(self._state_path, "checkpoint", entries)

    def load_result(self, settings_class: type[Settings]) -> ModelState:
        """Load the final model. This requires `has_result`."""
        result = ModelState.from_store(self._open_state(), settings_class)
        metadata = replace(result.metadata, inputs=identify_files(*self.files))
        return replace(result, metadata=metadata)

    def load_settings(self, settings_class: type[Settings]) -> Settings:
        file = self._open_state()
        with file.report_corruption():
            return settings_class.from_keywords(file["settings"])

    def load_state(self, metadata: ModelMetadata) -> RunState:
        state_fields = self._open_state()["run"]["standing"]
        return RunState(**state_fields, history=metadata.history, nodes=self.nodes, device=self.device)

    def load(self, objective_class: "type[Objective]") -> Snapshot:
        """Load and validate the latest snapshot. This requires that `has_result` is False."""
        file = self._open_state()
        with file.report_corruption():  # reports a ValueError as a corrupt file
            metadata = ModelMetadata.from_store(file, objective_class.settings_class)
            state = self.load_state(metadata)
            weights = file["table"]
            expected_shape = objective_class(metadata).layout.shape
            if weights.shape != expected_shape:
                raise ValueError(
                    f"its weights have shape {weights.shape}, but its keys and settings require {expected_shape}"
                )
            _validate_progress(state, metadata.settings.epochs, metadata.totals["tokens"])
            frozen = np.array(file["frozen"]) if "frozen" in file else None
            return Snapshot(metadata, weights, frozen, state)

    @contextmanager
    def defer_signals(self, interval_seconds: float) -> Iterator[Callable[[Callable[[], None]], None]]:
        """Defer SIGINT and SIGTERM, because the weights are inconsistent during a round. Yield `between_rounds(save)`.

        That function calls `save` every `interval_seconds`. After a signal, it calls `save` and then ends the run.
        """
        received_signals: list[int] = []
        last_save_time = time.monotonic()

        def between_rounds(save: Callable[[], None]) -> None:
            nonlocal last_save_time
            should_stop = bool(received_signals)  # read once: a signal during `save` is handled after the next round
            if should_stop or time.monotonic() - last_save_time >= interval_seconds:
                save()
                last_save_time = time.monotonic()
            if should_stop:
                message = f"Stopped and saved. You can {self._resume_hint}"
                if received_signals[0] == signal.SIGINT:
                    raise KeyboardInterrupt(message)
                log_info(message)
                raise SystemExit(128 + received_signals[0])

        def record_signal(signal_number: int, _frame: object) -> None:
            received_signals.append(signal_number)
            if received_signals.count(signal.SIGINT) > _MAX_DEFERRED_INTERRUPTS:
                raise KeyboardInterrupt

        previous_handlers = {}
        if threading.current_thread() is threading.main_thread():  # no other thread may install handlers
            for signal_number in signal.SIGINT, signal.SIGTERM:
                previous_handlers[signal_number] = signal.signal(signal_number, record_signal)
        try:
            yield between_rounds
        finally:
            for signal_number, handler in previous_handlers.items():
                signal.signal(signal_number, handler or signal.SIG_DFL)
        if received_signals:  # arrived after the last round
            signal.raise_signal(received_signals[0])


def _validate_progress(state: RunState, epochs: int, token_count: int) -> None:
    if not 0 < state.rounds <= token_count:
        raise ValueError(f"rounds_per_epoch={state.rounds} is not between 1 and token_count={token_count}")
    total_rounds = state.rounds * epochs
    schedule = f"total_rounds={total_rounds} (rounds_per_epoch={state.rounds}, epochs={epochs})"
    if state.done > total_rounds:
        raise ValueError(f"completed_rounds={state.done} exceeds {schedule}")
    if state.done == total_rounds and not state.finished:
        raise ValueError(f"finished=False, but completed_rounds={state.done} equals {schedule}")


def _make_private(path: Path) -> None:
    """Give `path` an owner-only mode, creating it empty if necessary. An atomic write then preserves that mode."""
    try:
        if not path.exists():
            path.touch(0o600)
        mode = stat.S_IMODE(path.stat().st_mode)
        if mode & 0o077:
            path.chmod(mode & 0o700)
    except OSError as error:
        raise FirthError(f"Cannot restrict {path} to its owner: {error.strerror}.") from error


def _make_changed_file_error(name: str) -> FirthError:
    return FirthError(f"The corpus has changed since this run began: {name} differs. Restore it, or start again.")


def _get_file_version(path: Path | None) -> list[int] | None:
    """Return the file's size and modification time, or None if it does not exist."""
    if path is None or not os.path.exists(path):  # noqa: PTH110 (never raises)
        return None
    status = path.stat()
    return [status.st_size, status.st_mtime_ns]
