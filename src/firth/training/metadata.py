"""Prepares a run's metadata: reads the corpus, selects the vocabulary and resolves the settings."""

from dataclasses import asdict, replace
from typing import NamedTuple

from firth.corpus import Corpus
from firth.corpus.reading import TOKENIZER_OPTIONS, is_graph
from firth.options.reading import GraphOptions, ReaderConfig
from firth.training import defaults
from firth.training.composer import select_ngrams
from firth.training.corpus_stats import CorpusStats
from firth.training.model_state import ModelMetadata, UserOptions
from firth.training.objectives.objective import Objective
from firth.training.request import READER_OPTIONS, TrainingRequest
from firth.training.settings import DEFAULT_NGRAM_LENGTHS, Keywords, Settings, SettingsT
from firth.training.vocabulary import Vocabulary, match_key_types
from firth.utils.errors import FirthError
from firth.utils.keys import Key
from firth.utils.messages import log_info

_FIXED_OPTIONS = ("phrases", "vocabulary", *TOKENIZER_OPTIONS)  # they define the keys, so an update cannot change them


def get_update_options(previous: ModelMetadata[SettingsT], overrides: Keywords) -> Keywords:
    """Return the keyword arguments of an update: the model's original settings, with `overrides` applied."""
    fixed_names = (*previous.settings.fixed_settings, *_FIXED_OPTIONS)
    _check_unchanged(previous, overrides, fixed_names)
    inapplicable = overrides.keys() & {"min_count", "max_vocabulary"}
    if previous.user_options.closed and inapplicable:
        raise FirthError(f"This model's vocabulary was given and never grows, so {min(inapplicable)} cannot apply.")
    keywords = previous.user_options.settings | previous.settings.get_inherited_settings(overrides)
    # The window is not chosen again, because each position weight belongs to one offset in it.
    keywords["window"] = previous.user_options.settings.get("window") or previous.settings.window
    keywords["min_alpha"] = None
    return keywords | {name: value for name, value in overrides.items() if name not in fixed_names}


def _check_unchanged(previous: ModelMetadata[SettingsT], overrides: Keywords, names: tuple[str, ...]) -> None:
    """Raise FirthError if `overrides` gives any of `names` a value other than the model's."""
    current = asdict(previous.settings)
    current["tokenizer"] = previous.tokenizer.rule
    current["lowercase"] = previous.tokenizer.lowercase
    for name in names:
        value = overrides.get(name)
        if name == "subwords" and value is True:
            value = DEFAULT_NGRAM_LENGTHS
        if value is not None and (name not in current or value != current[name]):
            raise FirthError(f"An update cannot change {name}. Train a new model, with initial= to keep the vectors.")


class CorpusReader(NamedTuple):
    """Reads a run's source, on this machine or on a cluster node."""

    reading: ReaderConfig  # of a previous corpus; it supplies the options that `options` lacks
    options: Keywords
    model_keys: list[Key] | None = None  # a model's keys. The corpus's ids are converted to their type, int or str
    must_be_rereadable: bool = False  # whether resuming from a checkpoint must be able to read the source again
    seed: int | None = None  # for the random walks, if the source is a graph

    def read(self, source: object) -> Corpus:
        if is_graph(source, self.options, self.reading):
            return self.convert_key_types(self._read_graph(source))
        return self.convert_key_types(Corpus.from_reader_config(source, self.reading, **self.options))

    def _read_graph(self, source: object) -> Corpus:
        graph_options = asdict(self.reading.graph or GraphOptions())
        for name, value in self.options.items():
            if name in graph_options and value is not None:
                graph_options[name] = value
        return Corpus.from_graph(source, seed=self.seed, workers=self.options.get("workers"), **graph_options)

    def convert_key_types(self, corpus: Corpus) -> Corpus:
        """Convert the keys of `corpus`, in place, to the type of the model's keys, and return it."""
        if self.model_keys:
            corpus.keys = match_key_types(corpus.keys, self.model_keys)
        return corpus


def make_reader(
    request: TrainingRequest, previous: ModelMetadata[Settings] | None, template: ModelMetadata[Settings] | None
) -> CorpusReader:
    """Return the reader for `request`.

    An update reads with the options and the tokenizer of the `previous` model. Fitting a loaded model from scratch
    uses those of its file, `template`, unless `request` overrides them.
    """
    settings = request.settings
    options = {name: value for name, value in request.keywords.items() if name in READER_OPTIONS}
    if options.get("tag_column") and not settings.takes_tags:
        raise FirthError("tag_column applies only to Doc2Vec. Leave it out.")
    options["workers"] = None if request.options.ray else settings.workers
    options["previews"] = settings.keeps_previews
    config = ReaderConfig()
    model_keys = None
    if previous:
        options["tokenizer"] = previous.tokenizer
        config = previous.reading
        model_keys = previous.vocabulary.keys.order
    elif template:
        overrides_tokenizer = any(name in options for name in TOKENIZER_OPTIONS)
        if template.tokenizer.rule != "tokens" and not overrides_tokenizer:
            replaces_phrases = template.user_options.phrases or "phrases" in options
            options["tokenizer"] = template.tokenizer.with_phrases(()) if replaces_phrases else template.tokenizer
        options.setdefault("phrases", template.user_options.phrases)
        config = template.reading
    return CorpusReader(config, options, model_keys, request.options.checkpoint is not None, settings.seed)


def build_metadata(
    objective_class: type[Objective[Settings]],
    corpus: Corpus,
    request: TrainingRequest,
    previous: ModelMetadata[Settings] | None,
) -> ModelMetadata[Settings]:
    """Return the metadata of a model to train on `corpus`: a new model, or an update of `previous`."""
    settings = request.settings
    objective_class.check_corpus(corpus, is_window_default=settings.window is None and not previous)
    if corpus.walks and "min_count" not in request.keywords:  # every node needs a vector
        settings = replace(settings, min_count=1)
    if previous:
        user_options = previous.user_options
        vocabulary = previous.vocabulary.grow(corpus, settings, user_options.closed)
    else:
        fixed_keys = request.options.vocabulary
        learns_phrases = request.keywords.get("phrases") is True
        user_options = UserOptions(asdict(settings), learns_phrases, closed=fixed_keys is not None)
        vocabulary = Vocabulary.select(corpus, settings, fixed_keys)
    totals = _compute_totals(corpus, vocabulary, settings.min_count, previous)

    new_fraction = 1.0 if "alpha" in request.overridden else corpus.tokens / totals["tokens"]
    is_continued = previous is not None or request.options.initial is not None
    resolved = defaults.resolve_settings(
        settings, CorpusStats(corpus.get_sample(), vocabulary.counts), new_fraction, is_continued
    )
    documents = objective_class.list_documents(corpus, vocabulary, settings, previous.documents if previous else None)
    ngram_lengths = resolved.ngram_lengths
    return ModelMetadata(
        resolved,
        user_options,
        vocabulary,
        corpus.tokenizer,
        previous.reading if previous else corpus.reading,
        totals,
        list(previous.history) if previous else [],
        documents,
        corpus.inputs | previous.inputs if previous else corpus.inputs,
        select_ngrams(vocabulary.keys.order, ngram_lengths) if ngram_lengths else None,
    )


def _compute_totals(
    corpus: Corpus, vocabulary: Vocabulary, min_count: int, previous: ModelMetadata[Settings] | None
) -> dict[str, int]:
    """Log the vocabulary's size, and return the counts of documents, tokens and dropped tokens over all training."""
    dropped_count = int(corpus.counts[vocabulary.rows < 0].sum())
    dropped_fraction = dropped_count / max(1, corpus.tokens)
    new_words = f" ({len(vocabulary) - len(previous.vocabulary):,} new)" if previous else ""
    log_info(f"Vocabulary: {len(vocabulary):,} words{new_words}, which drops {dropped_fraction:.1%} of the tokens.")
    if dropped_count == corpus.tokens:
        raise FirthError(
            "There is nothing to learn from: no word of this corpus is in the model's vocabulary, "
            f"and none reaches min_count={min_count}."
        )
    totals = {"documents": len(corpus), "tokens": corpus.tokens, "dropped": dropped_count}
    if previous:
        return {name: count + previous.totals[name] for name, count in totals.items()}
    return totals
