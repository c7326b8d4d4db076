"""One training run, from a source and options or from a checkpoint, to a `ModelState`.

`train_model` and `resume_training` are the entry points. Each opens a backend, prepares a `Run` and finishes it.
"""

import os
import secrets
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from dataclasses import asdict, dataclass, replace
from typing import NamedTuple, Self, TypeAlias

import numpy as np

from firth.corpus import Corpus
from firth.kernels.weights import remove_padding
from firth.storage.outputs import PathLike, identify_files
from firth.training import initialization, trainer
from firth.training.backend import Backend
from firth.training.checkpoint import STATE_FILE, Checkpoint, Snapshot
from firth.training.gpu.support import check_supported
from firth.training.history import RunState
from firth.training.local import LocalBackend
from firth.training.metadata import build_metadata, make_reader
from firth.training.model_state import ModelMetadata, ModelState
from firth.training.objectives.objective import InitSpec, Objective
from firth.training.request import ResumeOptions, TrainingRequest
from firth.training.settings import Settings
from firth.utils import resources
from firth.utils.errors import FirthError, import_optional
from firth.utils.messages import format_option, log_info


class RunInfo(NamedTuple):
    """What is known about a run once it is prepared, before it trains."""

    metadata: ModelMetadata[Settings]
    model_bytes: int  # the approximate size of the model's file
    corpus: Corpus | None  # None if a checkpoint already holds the final model


ReadyHook: TypeAlias = Callable[[RunInfo], None]  # may raise, to cancel the run
EpochHook: TypeAlias = Callable[[ModelState], object]  # gets a copy of the model so far, and returns True to stop


def train_model(
    source: object,
    request: TrainingRequest,
    *,
    previous: ModelState | None = None,
    template: ModelMetadata | None = None,
    output: PathLike | None = None,
    on_ready: ReadyHook | None = None,
    on_epoch: EpochHook | None = None,
) -> ModelState:
    """Train a new model on `source`, or update `previous`.

    Args:
        source: The corpus, in any form that `Corpus` accepts.
        request: The settings and options.
        previous: The model to update. It is not modified.
        template: For a new model: the metadata whose reader options and tokenizer are the defaults.
        output: The model file that a checkpoint records, for `firth resume` to write.
        on_ready: Called once, before the first epoch.
        on_epoch: Called after each epoch.
    """
    with (
        Checkpoint.create(request.options.checkpoint, output) as checkpoint,
        open_backend(request.options, request.settings) as backend,
    ):
        run = Run.start(backend, request.settings.load_objective(), source, request, checkpoint, previous, template)
        if on_ready:
            on_ready(_describe_run(run))
        return run.finish(on_epoch)


def resume_training(
    checkpoint: Checkpoint,
    settings_class: type[Settings],
    options: ResumeOptions,
    *,
    on_ready: ReadyHook | None = None,
    on_epoch: EpochHook | None = None,
) -> ModelState:
    """Finish the run in `checkpoint`, whose lock the caller holds. The hooks are those of `train_model`."""
    if checkpoint.has_result:
        model_state = checkpoint.load_result(settings_class)
        if on_ready:
            file_bytes = (checkpoint.directory / STATE_FILE).stat().st_size
            on_ready(RunInfo(model_state.metadata, file_bytes, None))
        return model_state
    checkpoint.restrict_access()
    if not (options.device or options.ray):
        options = replace(options, device=checkpoint.device)
    settings = replace(checkpoint.load_settings(settings_class), workers=-1)
    with open_backend(options, settings, checkpoint.nodes) as backend:
        run = Run.resume(backend, settings_class.load_objective(), checkpoint, options)
        if on_ready:
            on_ready(_describe_run(run))
        return run.finish(on_epoch)


@contextmanager
def open_backend(options: ResumeOptions, settings: Settings, node_threads: tuple[int, ...] = ()) -> Iterator[Backend]:
    """Yield the backend that `options` select. `node_threads` are the thread counts of a resumed run's cluster."""
    if options.ray:
        from firth.training.cluster.driver import RayBackend
        from firth.training.cluster.nodes import open_node_pool

        with open_node_pool(options.ray) as nodes:
            yield RayBackend(nodes, settings.workers, node_threads)
    elif options.device == "cuda":
        check_supported(settings)
        import_optional("triton", "gpu")
        import_optional("torch", "gpu")
        from firth.training.gpu.backend import CudaBackend

        yield CudaBackend()
    else:
        yield LocalBackend()


@dataclass
class Run:
    """A run that is ready to train: `start` or `resume` creates it, and its only operation, `finish`, consumes it.

    The caller keeps the backend open and the checkpoint locked until `finish` returns.
    """

    backend: Backend
    objective: Objective[Settings]
    corpus: Corpus
    weights: np.ndarray  # all weights, followed by the workers' scratch rows
    frozen: np.ndarray | None  # a mask of the rows that must not change
    state: RunState
    options: ResumeOptions
    checkpoint: Checkpoint | None
    previous: ModelState[Settings] | None = None  # the model before an update, if it has document vectors to migrate

    @classmethod
    def start(
        cls,
        backend: Backend,
        objective_class: type[Objective],
        source: object,
        request: TrainingRequest,
        checkpoint: Checkpoint | None = None,
        previous: ModelState[Settings] | None = None,
        template: ModelMetadata[Settings] | None = None,
    ) -> Self:
        """Read `source`, initialize the weights and load them into `backend`. See `train_model` for the arguments."""
        options = request.options
        previous_metadata = previous.metadata if previous else None
        initial = initialization.load_initial_vectors(options.initial, request.settings.vector_size)
        if previous_metadata:
            backend.check_capacity(objective_class(previous_metadata).layout)
        corpus = backend.read_corpus(source, make_reader(request, previous_metadata, template))
        metadata = build_metadata(objective_class, corpus, request, previous_metadata)
        key_files = [path for path in (options.vocabulary, options.freeze) if isinstance(path, os.PathLike)]
        inputs = metadata.inputs.union(identify_files(*key_files), *(vectors.inputs for vectors in initial.values()))
        objective = objective_class(replace(metadata, inputs=inputs))
        backend.prepare_task(objective, corpus)

        seed = metadata.settings.seed
        is_seeded = seed is not None  # a seeded run is synchronous, so that it is reproducible
        if seed is None:
            seed = secrets.randbits(63)
        workers, rounds_per_epoch = backend.plan_work(metadata.settings, is_seeded)
        objective = objective.with_workers(workers)
        history = list(metadata.history)
        state = RunState(
            seed, is_seeded, rounds_per_epoch, history=history, nodes=backend.thread_counts, device=backend.device
        )

        weights = backend.allocate_weights(objective, is_seeded)
        start = InitSpec(
            (seed, len(history)), corpus.tokens, bool(corpus.walks), objective.find_empty_documents(corpus)
        )
        pretrained = initialization.initialize_weights(objective, weights, start, previous, initial)
        frozen = initialization.compute_frozen_mask(objective, options.freeze, pretrained)
        is_from_scratch = not (previous or initial)  # then cluster nodes can compute the initial weights themselves
        backend.prepare_training(objective, weights, frozen, state, start if is_from_scratch else None)
        resources.trim_heap()
        if not metadata.documents:
            previous = None
        run = cls(backend, objective, corpus, weights, frozen, state, options, checkpoint, previous)
        if checkpoint:
            checkpoint.start_run(corpus, run._make_snapshot(), previous)
        return run

    @classmethod
    def resume(
        cls, backend: Backend, objective_class: type[Objective], checkpoint: Checkpoint, options: ResumeOptions
    ) -> Self:
        """Load the corpus and the weights of `checkpoint` into `backend`."""
        metadata, saved_weights, frozen, state = checkpoint.load(objective_class)
        backend.check_capacity(objective_class(metadata).layout)
        corpus = checkpoint.load_corpus(metadata.vocabulary, backend.read_corpus)
        inputs = identify_files(*checkpoint.files)
        objective = objective_class(replace(metadata, tokenizer=corpus.tokenizer, inputs=inputs))
        document_count = objective.layout.document_count
        if metadata.documents and not metadata.documents.are_tags and len(corpus) > document_count:
            raise FirthError(
                f"The checkpoint in {checkpoint.directory} is corrupt: it has too few documents, "
                f"{document_count:,} for a corpus of {len(corpus):,}."
            )
        backend.prepare_task(objective, corpus)
        if (backend.thread_counts, backend.device) != (state.nodes, state.device):
            change = _describe_backend_change(state, backend)
            log_info(f"{change}, so its vectors will not be exactly those of an uninterrupted run.")
            workers, rounds_per_epoch = backend.plan_work(replace(objective.settings, workers=-1), state.lockstep)
            objective = objective.with_workers(workers)
            completed = state.done * rounds_per_epoch // state.rounds
            state = replace(
                state, rounds=rounds_per_epoch, done=completed, nodes=backend.thread_counts, device=backend.device
            )
        weights = backend.allocate_weights(objective, state.lockstep)
        weights[: objective.layout.row_count] = saved_weights
        backend.prepare_training(objective, weights, frozen, state, None)
        log_info(f"Resuming at {state.done / state.rounds:.2f} of {objective.settings.epochs} epochs.")
        previous = checkpoint.load_previous_model(metadata)
        return cls(backend, objective, corpus, weights, frozen, state, options, checkpoint, previous)

    def finish(self, on_epoch: EpochHook | None = None) -> ModelState[Settings]:
        """Train to the last epoch, or until `on_epoch` returns True, and turn the weights in place into the model."""
        self._train(on_epoch)
        resources.trim_heap()  # releases the workers' buffers
        weights = self._postprocess(self._model_weights)
        previous = self.previous
        self.previous = None  # its file may be memory-mapped, and the caller may be about to replace it
        extra_arrays = self.objective.finish(weights, self.corpus, previous)
        model_state = self._make_model_state(weights, extra_arrays)
        if self.checkpoint:
            self.checkpoint.save_result(model_state, self.state)
        return model_state

    def _train(self, on_epoch: EpochHook | None) -> None:
        settings = self.objective.settings
        assignments = [f"{name}={value}" for name, value in asdict(settings).items() if value is not None]
        log_info(f"Settings: {', '.join(assignments)}")
        with closing(self.backend), ExitStack() as stack:
            save_if_due = None
            if self.checkpoint:
                save_if_due = stack.enter_context(self.checkpoint.defer_signals(self.options.checkpoint_seconds))

            def should_stop() -> bool:
                if on_epoch is None:
                    return False
                self.backend.synchronize()
                weights = self._postprocess(self._model_weights.copy())
                return bool(on_epoch(self._make_model_state(weights, {})))

            def on_round() -> None:
                if save_if_due:
                    save_if_due(self._save_checkpoint)

            if not self.state.finished:
                trainer.train(self.backend, self.objective.metadata, self.corpus, self.state, should_stop, on_round)
                self.backend.synchronize()
                trainer.check_weights(self._model_weights, settings)
                self.state.finished = True
            self._save_checkpoint()

    @property
    def _model_weights(self) -> np.ndarray:
        """A view of the weights without the workers' scratch rows."""
        return self.weights[: self.objective.layout.row_count]

    def _postprocess(self, weights: np.ndarray) -> np.ndarray:
        """Post-process `weights` in place, and return them without their padding columns."""
        self.objective.postprocess_weights(weights, self.frozen)
        return remove_padding(weights, self.objective.layout.column_count)

    def _make_metadata(self) -> ModelMetadata[Settings]:
        return replace(self.objective.metadata, history=list(self.state.history))

    def _make_model_state(self, weights: np.ndarray, extra_arrays: dict[str, np.ndarray]) -> ModelState[Settings]:
        return ModelState.from_weights(self._make_metadata(), self.objective.split_weights(weights) | extra_arrays)

    def _make_snapshot(self) -> Snapshot:
        trainer.check_weights(self._model_weights, self.objective.settings)
        return Snapshot(self._make_metadata(), self._model_weights, self.frozen, self.state)

    def _save_checkpoint(self) -> None:
        if self.checkpoint:
            self.backend.synchronize()
            self.checkpoint.save(self._make_snapshot())


def _describe_run(run: Run) -> RunInfo:
    return RunInfo(run.objective.metadata, _estimate_model_bytes(run.objective, run.weights), run.corpus)


def _estimate_model_bytes(objective: Objective[Settings], weights: np.ndarray) -> int:
    layout = objective.layout
    documents = objective.metadata.documents
    # Each row has its float32 values and a 4-byte norm.
    total = sum(4 * array.size + 4 * len(array) for array in objective.split_weights(weights).values())
    if objective.settings.has_lexical_part:
        total += 4 * layout.word_count * layout.column_count
    total += 8 * layout.word_count  # the word counts
    keys = list(objective.metadata.vocabulary.keys.order)
    if documents:
        keys += documents.keys.order
        total += sum(map(len, documents.previews or ()))
    key_sample = keys[:: 1 + len(keys) // 1000]
    return total + len(ascii(key_sample)) * len(keys) // len(key_sample)


def _describe_backend_change(state: RunState, backend: Backend) -> str:
    if backend.thread_counts:
        return "The run moves to a cluster"
    if state.nodes:
        return f"Without {format_option('ray')} the run leaves its cluster"
    return f'The run moves from device="{state.device}" to device="{backend.device}"'
