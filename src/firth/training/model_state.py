"""A trained model's metadata and weights, and their conversion to and from file entries. It does not import Numba."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from typing import Generic, NamedTuple, Self

import numpy as np

from firth.options.reading import ReaderConfig
from firth.storage.outputs import NO_INPUTS, FileIdentities
from firth.storage.schema import LEXICAL_ENTRIES, WEIGHT_ENTRIES
from firth.storage.store import Store
from firth.tokenization.tokenizer import Tokenizer
from firth.training.history import Epoch
from firth.training.settings import Keywords, Settings, SettingsT
from firth.training.vocabulary import Vocabulary
from firth.utils.errors import FirthError
from firth.utils.messages import log_info
from firth.vectors import Vectors
from firth.vectors.index import Keys
from firth.vectors.ngrams import Ngrams
from firth.vectors.subwords import Subwords, load_ngrams, serialize_ngrams

_KEYED_WEIGHTS = ("vectors", "contexts", "documents", "ngrams")  # wrapped in wv, cv, dv and wv.subwords


class UserOptions(NamedTuple):
    """The arguments of a model's first training, which updates and new fits start from. The names are stored."""

    settings: Keywords  # with None for each value that was chosen from the corpus
    phrases: bool  # whether phrases were learned
    closed: bool  # whether the user supplied the vocabulary, which then never grows


class DocumentList(NamedTuple):
    """The keys of a model's document vectors, in row order."""

    keys: Keys
    are_files: bool  # whether the keys are paths
    previews: list[str] | None
    are_tags: bool = False  # whether the keys are tags, which documents may share


@dataclass(frozen=True)
class ModelMetadata(Generic[SettingsT]):
    """Everything in a model except its weights."""

    settings: SettingsT  # with the chosen values in place of None
    user_options: UserOptions
    vocabulary: Vocabulary
    tokenizer: Tokenizer
    reading: ReaderConfig
    totals: dict[str, int]  # the counts of "documents", "tokens" and "dropped" tokens, over all training
    history: list[Epoch]
    documents: DocumentList | None = None
    inputs: FileIdentities = NO_INPUTS  # the source files, which saving must not overwrite
    ngrams: Ngrams | None = None

    def prune_for_storage(self, previews: bool | None = None, rare_counts: bool | None = None) -> Self:
        """Return a copy to store, without the corpus data that the settings do not allow in a file.

        By default a file has no document text, and no tokens or phrases that lack a vector. An argument that is not
        None overrides the setting of the same name.
        """
        arguments = {"previews": previews, "rare_counts": rare_counts}
        overrides = {name: value for name, value in arguments.items() if value is not None}
        settings = type(self.settings).from_keywords(asdict(self.settings) | overrides)
        user_options = self.user_options._replace(settings=self.user_options.settings | overrides)
        redacted = replace(self, settings=settings, user_options=user_options)
        if not settings.rare_counts:
            redacted = replace(redacted, vocabulary=self.vocabulary.without_rare(), tokenizer=self.restrict_tokenizer())
        if self.documents and not settings.keeps_previews:
            return replace(redacted, documents=self.documents._replace(previews=None))
        if self.documents and self.documents.previews is None:
            raise FirthError("This model has no previews to keep. Train it with previews=True.")
        return redacted

    def prune_for_nodes(self) -> Self:
        """Return a copy to send to cluster nodes, without the large parts that the update kernels do not read."""
        documents = self.documents._replace(previews=None) if self.documents else None
        vocabulary = self.vocabulary.without_rare()
        if not self.ngrams:
            vocabulary.keys = Keys([])
        return replace(self, vocabulary=vocabulary, documents=documents, inputs=NO_INPUTS)

    def restrict_tokenizer(self) -> Tokenizer:
        """Return a tokenizer that joins only the phrases in the vocabulary. Other phrases stay separate words."""
        if not self.tokenizer.phrases:
            return self.tokenizer
        return self.tokenizer.restrict_phrases(self.vocabulary.keys.get_index())

    def log_unsaved_previews(self) -> None:
        """Tell the user if the model has previews that its settings would omit from a file."""
        if self.documents and self.documents.previews and not self.settings.keeps_previews:
            log_info(
                "This model's previews are not saved again, unless you ask with --previews (in Python, previews=True)."
            )

    def to_entries(self) -> Keywords:
        """Return the file entries of the metadata. An entry that is None is not written."""
        entries: Keywords = {
            "keys": self.vocabulary.keys.order,
            "counts": self.vocabulary.counts,
            "rare": self.vocabulary.rare_counts if len(self.vocabulary.rare_counts) else None,
            "tokenizer": self.tokenizer.to_json(),
            "reading": self.reading.to_json(),
            "settings": asdict(self.settings),
            "asked": self.user_options._asdict(),
            "history": [epoch._asdict() for epoch in self.history],
            "corpus": self.totals,
        }
        if self.documents:
            entries["documents.keys"] = self.documents.keys.order
            entries["documents.files"] = self.documents.are_files
            entries["previews"] = self.documents.previews
            entries["documents.tags"] = self.documents.are_tags or None
        if self.ngrams:
            entries |= serialize_ngrams(self.ngrams)
        return entries

    @classmethod
    def from_store(cls, file: Store, settings_class: type[SettingsT]) -> Self:
        """Read and validate the metadata. Call this inside `file.checking()`, which reports errors as corruption."""
        settings = settings_class.from_keywords(file["settings"])
        user_options = UserOptions(**file["asked"])
        settings.check_resolved()
        settings_class.from_keywords(user_options.settings)  # only to validate them
        vocabulary = Vocabulary.from_arrays(Keys.from_validated(file["keys"]), file["counts"], file.get("rare"))
        documents = _read_documents(file)
        if ("documents" in settings.get_weight_names()) != (documents is not None):
            state = "present" if documents else "missing"
            raise ValueError(f"its entry 'documents.keys' is {state}, which is invalid for a {settings.kind} model")
        tokenizer = Tokenizer.from_json(file["tokenizer"])
        config = ReaderConfig.from_json(file["reading"])
        history = [Epoch(**epoch) for epoch in file["history"]]
        ngrams = load_ngrams(file)
        has_ngrams = ngrams is not None and ngrams.hashes is not None
        if has_ngrams != (settings.ngram_lengths is not None):
            state = "present" if has_ngrams else "missing"
            raise ValueError(f"its n-gram hashes are {state}, and its settings have subwords={settings.ngram_lengths}")
        totals = file["corpus"]
        return cls(settings, user_options, vocabulary, tokenizer, config, totals, history, documents, ngrams=ngrams)


def _read_documents(file: Store) -> DocumentList | None:
    if "documents.keys" not in file:
        return None
    return DocumentList(
        Keys.from_validated(file["documents.keys"]),
        file.get("documents.files", False),
        file.get("previews"),
        file.get("documents.tags", False),
    )


@dataclass(frozen=True)
class ModelState(Generic[SettingsT]):
    """A trained model's metadata and weights. The weights are indexed by their stored names."""

    metadata: ModelMetadata[SettingsT]
    vector_sets: dict[str, Vectors]  # "vectors" and, if the model has them, "contexts" and "documents"
    arrays: dict[str, np.ndarray]  # the weights that have no keys, such as "positions" and "biases"

    @classmethod
    def from_weights(cls, metadata: ModelMetadata[SettingsT], weights: Mapping[str, np.ndarray]) -> Self:
        """Wrap `weights` without copying them."""
        vocabulary = metadata.vocabulary
        words = Vectors.from_unique_keys(vocabulary.keys, weights["vectors"], vocabulary.counts, inputs=metadata.inputs)
        words = words.set_tokenizer_factory(metadata.restrict_tokenizer)
        words.subwords = Subwords(metadata.ngrams, weights["ngrams"]) if metadata.ngrams else None
        vectors_by_name = {"vectors": words}
        if "contexts" in weights:
            vectors_by_name["contexts"] = words.with_matrix(weights["contexts"])
        documents = metadata.documents
        if documents:
            vectors_by_name["documents"] = Vectors.from_unique_keys(
                documents.keys, weights["documents"], inputs=metadata.inputs, keys_are_paths=documents.are_files
            )
        arrays = {name: array for name, array in weights.items() if name not in _KEYED_WEIGHTS}
        return cls(metadata, vectors_by_name, arrays)

    def to_entries(self, previews: bool | None = None, rare_counts: bool | None = None) -> Keywords:
        """Return all file entries of the model. An argument that is not None overrides the setting of that name."""
        entries = self.metadata.prune_for_storage(previews, rare_counts).to_entries()
        for name, vectors in self.vector_sets.items():
            entries |= vectors.serialize_matrix_entries(name)
        return entries | self.arrays

    @classmethod
    def from_store(cls, file: Store, settings_class: type[SettingsT]) -> Self:
        """Open a stored model. Its matrices are memory-mapped, and their checksums are verified on first use."""
        with file.report_corruption():
            metadata = ModelMetadata.from_store(file, settings_class)
            settings = metadata.settings
            _check_weight_entries(file, settings)
            weights = {}
            verifiers = {}
            for name in settings.get_weight_names():
                weights[name], verifiers[name] = file.get_unverified(name)
            weights |= {name: file[name] for name in LEXICAL_ENTRIES if name in file}
            state = cls.from_weights(replace(metadata, inputs=file.inputs), weights)
            subwords = state.vector_sets["vectors"].subwords
            if subwords:
                subwords.attach_checksum(verifiers["ngrams"])
            for name, vectors in state.vector_sets.items():
                vectors.attach_store(file, name, verifiers[name])
                if vectors.vector_size != settings.vector_size:
                    raise ValueError(
                        f"its entry {name!r} has {vectors.vector_size} columns, and vector_size={settings.vector_size}"
                    )
        # Only the vectors list the file as an input, so the model itself may be saved over it.
        return replace(state, metadata=metadata)

    def __getstate__(self) -> dict[str, object]:
        """Keep the same corpus data out of a pickle, such as joblib's of a pipeline, as out of a file."""
        return vars(self) | {"metadata": self.metadata.prune_for_storage()}


def _check_weight_entries(file: Store, settings: Settings) -> None:
    """Raise ValueError unless `file` has exactly the weights that `settings` require."""
    actual = sorted(name for name in file if name in WEIGHT_ENTRIES)
    expected = sorted(settings.get_weight_names())
    if actual != expected:
        raise ValueError(f"its weights are {actual}, and its settings require {expected}")
    if "positions" in file and len(file["positions"]) != settings.position_count:
        raise ValueError(
            f"it has {len(file['positions'])} position weights, "
            f"and window={settings.window} requires {settings.position_count}"
        )
    actual = sorted(name for name in file if name in LEXICAL_ENTRIES)
    expected = sorted(LEXICAL_ENTRIES) if settings.has_lexical_part else []
    if actual and actual != expected:
        raise ValueError(f"its lexical entries are {actual}, and its settings require {expected}")
