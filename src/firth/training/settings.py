"""The settings of each model type: their defaults, their validation and the help text of their flags.

None means "choose a value from the corpus". A trained model's settings hold the chosen values. Shared code never tests
the model type: it reads the class attributes and properties of `Settings`, which each model type overrides.
"""

import math
from collections.abc import Iterable, Mapping
from dataclasses import Field, dataclass, fields
from pkgutil import resolve_name
from typing import Any, ClassVar, Literal, Self, TypeAlias, TypeVar, get_args

from firth.options.reading import MAX_NGRAM_LENGTH
from firth.utils.errors import FirthError
from firth.utils.gensim_hints import get_hint
from firth.utils.validation import validate_choice, validate_float, validate_int

MAX_WINDOW_RADIUS = 5_000
MAX_WORKERS = 1_024
DEFAULT_NGRAM_LENGTHS = (3, 6)  # in characters
POSITIONAL_SETTINGS = ("dropout", "position_rate", "blend")
SUBWORD_SETTINGS = ("own_share", "own_scale")

Keywords: TypeAlias = dict[str, Any]  # keyword arguments, which the dataclass that receives them validates


@dataclass(frozen=True, kw_only=True)
class Settings:
    """The settings that all model types share."""

    kind: ClassVar[str]  # the model type, as stored in files
    objective_path: ClassVar[str]  # "module:class" of the `Objective`. It imports Numba, so only training loads it
    takes_tags: ClassVar[bool] = False
    fixed_settings: ClassVar[tuple[str, ...]] = ("vector_size",)  # an update cannot change these
    # The inclusive range of each numeric setting. If the minimum is an int, the setting must be an integer.
    limits: ClassVar[dict[str, tuple[float, float]]] = {
        "vector_size": (1, 10_000),
        "window": (1, MAX_WINDOW_RADIUS),
        "negative": (1, 1_000),
        "ns_exponent": (-10.0, 10.0),
        "sample": (0.0, math.inf),
        "min_count": (0, math.inf),
        "max_vocabulary": (2, math.inf),
        "epochs": (1, 100_000),
        "alpha": (1e-9, 1e6),
        "min_alpha": (0.0, 1e6),
        "seed": (0, 2**63 - 1),
        "workers": (-1, MAX_WORKERS),
    }

    vector_size: int = 100
    """The number of dimensions of each vector."""
    window: int | Literal["all"] | None = None
    """The number of context words on each side: 5, or more with position weights. "all" is the whole document."""
    shrink_windows: bool = True
    """Sample each window's radius from 1 to `window`, so that nearby words have more weight."""
    negative: int | None = None
    """Negative samples per positive pair: 10, or 12 with position weights."""
    ns_exponent: float | None = None
    """Negative samples are drawn in proportion to their count to this power: 0.75 or 0.5, depending on the model."""
    shared_negatives: bool = True
    """Share negative samples among many pairs, which is several times faster. Otherwise each pair draws its own."""
    sample: float | None = None
    """Subsample words whose relative frequency is above this; 0 keeps all. By default, chosen from the corpus."""
    subsampling: Literal["word2vec", "paper"] = "word2vec"
    """Keep a word of frequency f with probability √(sample/f) + sample/f, as gensim does, or the paper's
    √(sample/f)."""
    min_count: int = 5
    """Ignore words that occur fewer times than this."""
    max_vocabulary: int | None = None
    """Keep only this many of the most frequent words."""
    epochs: int | None = None
    """Passes over the corpus. By default, more for a small corpus and fewer for a large one."""
    alpha: float | None = None
    """The initial learning rate. By default, chosen from the other settings."""
    min_alpha: float | None = None
    """The final learning rate. By default 0.0001, or alpha if that is lower."""
    seed: int | None = None
    """With a seed, the same input, settings and workers give identical vectors."""
    workers: int = -1
    """The number of threads; on a cluster, of all nodes. -1 is every available core that the corpus can keep busy."""
    rare_counts: bool = False
    """Save hashes and counts of the ignored tokens, for later updates to add to. A short token can be guessed."""

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            is_unset = value is None and field.default is None
            if not is_unset:
                object.__setattr__(self, field.name, self._validate_field(field, value))
        if self.workers == 0:
            raise FirthError("workers must be at least 1, or -1 for every core.")
        if self.alpha is not None and self.min_alpha is not None and self.min_alpha > self.alpha:
            raise FirthError(f"min_alpha ({self.min_alpha}) must not be above alpha ({self.alpha}).")

    def _validate_field(self, field: Field, value: object) -> object:
        """Return `value` as a built-in Python type, or raise FirthError if `field` does not allow it."""
        name = field.name
        if name not in self.limits:
            return validate_choice(value, name, _get_choices(field))
        if name == "window" and value == "all":
            return value
        if name == "negative" and value == 0:
            raise FirthError('negative must be 1 or more. For hierarchical softmax, use loss="hierarchical".')
        minimum, maximum = self.limits[name]
        validate = validate_int if isinstance(minimum, int) else validate_float
        return validate(value, name, minimum, maximum)

    @classmethod
    def from_keywords(cls, keywords: Keywords, ignored: tuple[str, ...] = ()) -> Self:
        """Build the settings from `keywords`. A name that is neither a setting nor in `ignored` is an error."""
        names = [field.name for field in fields(cls)]
        for name in keywords:
            if name not in names and name not in ignored:
                raise _make_unknown_setting_error(name, [*names, *ignored])
        return cls(**{name: value for name, value in keywords.items() if name in names})

    @classmethod
    def load_objective(cls) -> Any:
        """Import and return the model type's subclass of `Objective`."""
        return resolve_name(cls.objective_path)

    @property
    def architecture_name(self) -> str | None:
        """The name that selects the update kernel. A model type with several architectures overrides it."""
        return self.kind

    @property
    def trains_inputs(self) -> bool:
        """Whether words have input rows, and are not only prediction targets."""
        return True

    @property
    def position_count(self) -> int:
        """The number of window positions that have learned weights."""
        return 0

    @property
    def ngram_lengths(self) -> tuple[int, int] | None:
        """The minimum and maximum length of the character n-grams, if the model has subwords."""
        return None

    @property
    def keeps_previews(self) -> bool:
        """Whether the model stores the first characters of each document."""
        return False

    @property
    def has_lexical_part(self) -> bool:
        """Whether document vectors include a bag-of-words component."""
        return False

    def get_weight_names(self) -> set[str]:
        """Return the stored names of the arrays that a model with these settings learns."""
        return {"vectors", "contexts"}

    def get_inherited_settings(self, overrides: Mapping[str, object]) -> Keywords:
        """Return the values that an update with `overrides` inherits. It chooses the other defaults again."""
        return {name: getattr(self, name) for name in (*self.fixed_settings, "rare_counts")}

    def get_differences(self, other: Self) -> Keywords:
        """Return the settings whose values differ from those in `other`."""
        return {name: value for name, value in vars(self).items() if value != getattr(other, name)}

    def check_resolved(self) -> None:
        """Raise FirthError if a setting lacks the value that training would have chosen."""
        self._require_values(["window", "negative", "ns_exponent", "sample", "epochs", "alpha", "min_alpha"])
        if self.workers < 1:
            raise FirthError(f"its settings have workers={self.workers}, and a trained model has at least 1.")

    def _require_values(self, names: Iterable[str]) -> None:
        missing = [name for name in names if getattr(self, name) is None]
        if missing:
            raise FirthError(f"its settings have no value for {', '.join(missing)}.")


SettingsT = TypeVar("SettingsT", bound=Settings)


@dataclass(frozen=True, kw_only=True)
class Word2VecSettings(Settings):
    kind = "word2vec"
    objective_path = "firth.training.objectives.word2vec:Word2VecObjective"
    fixed_settings = (*Settings.fixed_settings, "architecture", "loss", "subwords")
    limits = Settings.limits | {
        "dropout": (0.0, 0.9),
        "position_rate": (0.0, 1.0),
        "blend": (0.0, 1.0),
        "own_share": (0.0, 1.0),
        "own_scale": (0.0, 1.0),
    }

    architecture: Literal["skipgram", "cbow", "positional"] | None = None
    """Predict a word from each context word, from their mean, or from their mean under learned position weights.
    By default positional for natural language, and skipgram for ids."""
    loss: Literal["negative", "hierarchical", "nce", "softmax"] | None = None
    """Negative sampling, hierarchical softmax, noise-contrastive estimation or full softmax. By default negative,
    or nce where skip-gram is chosen for subwords."""
    dropout: float | None = None
    """With position weights: the probability of dropping each word of a window."""
    position_rate: float | None = None
    """With position weights: their learning rate, as a fraction of alpha."""
    blend: float | None = None
    """With position weights: the weight with which a word's context vector is added to its vector after training."""
    subwords: bool | tuple[int, int] = False
    """Compose words from their character n-grams, so that unseen words get a vector too. These have 3 to 6
    characters, or the two lengths that you give, as in: --subwords 4 5"""
    own_share: float | None = None
    """With subwords: the weight of a word's own row in its vector. At 0 it counts as one n-gram, as in fastText."""
    own_scale: float | None = None
    """With subwords: a word's own row is multiplied by this after training, which brings its inflections closer."""

    def __post_init__(self) -> None:
        super().__post_init__()
        positional = [name for name in POSITIONAL_SETTINGS if getattr(self, name) is not None]
        if positional and self.architecture not in (None, "positional"):
            raise FirthError(f'{positional[0]} applies only to architecture="positional". Leave it out.')
        for name in SUBWORD_SETTINGS:
            if not self.subwords and getattr(self, name) is not None:
                raise FirthError(f"{name} applies only with subwords. Leave it out.")
        if (positional or self.architecture == "positional") and not self.allows_positions:
            raise FirthError('Position weights need loss="negative" and an integer window.')

    def _validate_field(self, field: Field, value: object) -> object:
        if field.name == "subwords":
            return _validate_ngram_lengths(value)
        return super()._validate_field(field, value)

    @property
    def architecture_name(self) -> str | None:
        return self.architecture

    @property
    def allows_positions(self) -> bool:
        return self.loss in (None, "negative") and self.window != "all"

    @property
    def position_count(self) -> int:
        if self.architecture == "positional" and isinstance(self.window, int):
            return 2 * self.window
        return 0

    @property
    def ngram_lengths(self) -> tuple[int, int] | None:
        return self.subwords if isinstance(self.subwords, tuple) else None

    def get_weight_names(self) -> set[str]:
        names = {"vectors"}
        if self.loss != "hierarchical":  # whose output rows belong to tree nodes, and are not stored
            names.add("contexts")
        if self.loss == "nce":
            names.add("biases")
        if self.architecture == "positional":
            names.add("positions")
        if self.subwords:
            names.add("ngrams")
        return names

    def get_inherited_settings(self, overrides: Mapping[str, object]) -> Keywords:
        # own_scale and blend are post-processing steps, which an update must not apply a second time.
        inherited = super().get_inherited_settings(overrides) | {"own_scale": None}
        if self.architecture == "positional":
            if overrides.get("window") == "all":
                raise FirthError('This model has position weights, so its window cannot be "all". Pass an integer.')
            inherited["blend"] = None
        return inherited

    def check_resolved(self) -> None:
        super().check_resolved()
        self._require_values(["architecture", "loss"])
        if self.position_count:
            self._require_values(POSITIONAL_SETTINGS)
        if self.subwords:
            self._require_values(SUBWORD_SETTINGS)


@dataclass(frozen=True, kw_only=True)
class DocumentSettings(Settings):
    """The settings that all models with document vectors share."""

    min_count: int = 2
    """Ignore words that occur fewer times than this. It is low because rare words identify a document."""
    previews: bool = False
    """Store the start of each document, to show with search results. Anyone who has the model can read them."""

    @property
    def keeps_previews(self) -> bool:
        return self.previews

    def get_weight_names(self) -> set[str]:
        return super().get_weight_names() | {"documents"}

    def get_inherited_settings(self, overrides: Mapping[str, object]) -> Keywords:
        return super().get_inherited_settings(overrides) | {"previews": self.previews}


DocumentSettingsT = TypeVar("DocumentSettingsT", bound=DocumentSettings)


@dataclass(frozen=True, kw_only=True)
class SphericalSettings(DocumentSettings):
    kind = "spherical"
    objective_path = "firth.training.objectives.spherical:SphericalObjective"
    fixed_settings = (*Settings.fixed_settings, "rule", "lexical_weight")
    limits = Settings.limits | {"margin": (1e-9, 4.0), "document_weight": (1e-9, 100.0), "lexical_weight": (0.0, 100.0)}

    window: int | Literal["all"] = 5
    """The number of context words on each side. "all" makes each document one unordered context."""
    negative: int = 2
    """Negative samples per positive pair."""
    margin: float = 0.5
    """The margin by which a positive pair's cosine should exceed a negative pair's."""
    rule: Literal["paper", "program"] = "paper"
    """The update rule of the paper, or that of its authors' program."""
    refit: bool = True
    """After training, infer each document's vector again from the final word vectors. This removes much noise."""
    document_weight: float | None = None
    """The weight of a word's document, relative to one context word: 1, or less for a small vocabulary."""
    lexical_weight: float | None = None
    """The weight of a document's exact words, relative to its topic. More suits search, and less suits clustering.
    By default 1.5; or 0 with the program's rule or without refit."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.lexical_weight and not self.refit:
            raise FirthError("lexical_weight applies only with refit. Leave it out.")

    @property
    def has_lexical_part(self) -> bool:
        return bool(self.lexical_weight)

    def get_inherited_settings(self, overrides: Mapping[str, object]) -> Keywords:
        # In files that predate lexical_weight it is None, which would select the default.
        return super().get_inherited_settings(overrides) | {"lexical_weight": self.lexical_weight or 0}

    def check_resolved(self) -> None:
        super().check_resolved()
        self._require_values(["document_weight"])


@dataclass(frozen=True, kw_only=True)
class Doc2VecSettings(DocumentSettings):
    kind = "doc2vec"
    objective_path = "firth.training.objectives.doc2vec:Doc2VecObjective"
    takes_tags = True
    fixed_settings = (*Settings.fixed_settings, "architecture", "dbow_words")
    loss: ClassVar[str] = "negative"  # read by the update kernels that Doc2Vec shares with word2vec

    architecture: Literal["dbow", "dm"] = "dbow"
    """Predict a document's words from its vector alone, or from the mean of that vector and the context words."""
    dbow_words: bool = False
    """With DBOW: also train word vectors, by skip-gram. It takes several times as long."""
    window: int = 5
    """With DM or dbow_words: the number of context words on each side."""
    negative: int = 5
    """Negative samples per predicted word."""

    def __post_init__(self) -> None:
        super().__post_init__()
        validate_int(self.window, "window")  # rejects "all"
        if self.dbow_words and self.architecture == "dm":
            raise FirthError('dbow_words applies only to architecture="dbow". Leave it out.')

    @property
    def architecture_name(self) -> str | None:
        return self.architecture

    @property
    def trains_inputs(self) -> bool:
        return self.architecture == "dm" or self.dbow_words

    def get_weight_names(self) -> set[str]:
        names = super().get_weight_names()
        return names if self.trains_inputs else names - {"contexts"}


class UnknownSettingError(FirthError, TypeError):
    """A keyword argument that the model type does not accept."""


def _make_unknown_setting_error(name: str, known_names: list[str]) -> UnknownSettingError:
    from difflib import get_close_matches

    hint = get_hint("setting", name)
    if hint:
        return UnknownSettingError(f"{name} is gensim's name. In Firth, use {hint}.")
    matches = get_close_matches(name, known_names, 1)
    suggestion = f" Did you mean {matches[0]}?" if matches else ""
    return UnknownSettingError(f"There is no setting {name!r}.{suggestion}")


def _get_choices(field: Field) -> tuple[object, ...]:
    """Return the allowed values of a field whose type is `bool` or a `Literal`, with or without `| None`."""
    members = get_args(field.type)
    if type(None) in members:
        members = get_args(members[0])
    return members or (True, False)


def _validate_ngram_lengths(subwords: object) -> bool | tuple[int, int]:
    """Return the minimum and maximum n-gram length that `subwords` selects, or False for no subwords."""
    if subwords is None or isinstance(subwords, bool):
        return DEFAULT_NGRAM_LENGTHS if subwords else False
    if not isinstance(subwords, tuple | list) or len(subwords) != 2:
        raise FirthError(
            f"subwords must be True, or the minimum and maximum length, such as (3, 6), not {subwords!r:.40}."
        )
    min_length = validate_int(subwords[0], "The minimum length of subwords", 1, MAX_NGRAM_LENGTH)
    max_length = validate_int(subwords[1], "The maximum length of subwords", min_length, MAX_NGRAM_LENGTH)
    return min_length, max_length
