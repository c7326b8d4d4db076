"""`firth stability`: bootstrap intervals for neighbors and similarities."""

from dataclasses import asdict
from itertools import chain
from typing import Annotated

from cyclopts import Group, Parameter

from firth.cli.corpora import READING_GROUP, CorpusPaths, PositiveInt, read_corpus
from firth.cli.loading import resolve_key
from firth.cli.output import JsonFlag, print_json, print_table
from firth.options.reading import ReadOptions
from firth.training.settings import Word2VecSettings
from firth.utils.errors import FirthError


def stability(
    corpus: CorpusPaths,
    /,
    *,
    word: Annotated[list[str] | None, Parameter(alias="-w")] = None,
    pair: list[tuple[str, str]] | None = None,
    runs: int = 20,
    topn: Annotated[PositiveInt, Parameter(alias="-n")] = 10,
    level: float = 0.95,
    passage: int | None = None,
    json: JsonFlag = False,
    settings: Annotated[Word2VecSettings | None, Parameter(name="*", group=Group("Settings"))] = None,
    read_options: Annotated[ReadOptions | None, READING_GROUP] = None,
) -> None:
    """Train on bootstrap samples of a corpus, and show neighbors and similarities with their intervals.

    Args:
        word: Show this word's neighbors. Repeat the flag for several.
        pair: Show the similarity of these two words. Repeat the flag for several.
        runs: The number of models to train.
        topn: The number of neighbors to show for each word.
        level: The fraction of runs that an interval is expected to contain.
        passage: Resample passages of about this many tokens, for a corpus of a few long documents.
    """
    from firth.analysis import Ensemble
    from firth.analysis.bootstrap import Bootstrap
    from firth.analysis.stability import compute_z_score

    if not word and not pair:
        raise FirthError("Say what to measure, as in: --word alice --pair king queen")
    compute_z_score(level)  # validates `level` before the training
    words = word or []
    pairs = pair or []
    settings = settings or Word2VecSettings()
    bootstrap = Bootstrap(read_corpus(corpus, read_options, settings.workers), runs, None, passage, asdict(settings))
    vocabulary = bootstrap.vocabulary
    keys = {}
    for text in chain(words, *pairs):  # an unknown word raises here, before the training
        row = vocabulary.get_row(resolve_key(vocabulary, text))
        keys[text] = vocabulary.index_to_key[row]

    ensemble = Ensemble(bootstrap)
    rankings = {text: ensemble.most_similar(keys[text], topn, level) for text in words}
    similarities = [(keys[a], keys[b], ensemble.similarity(keys[a], keys[b], level)) for a, b in pairs]
    if json:
        neighbors_json = {text: [neighbor._asdict() for neighbor in ranking] for text, ranking in rankings.items()}
        pairs_json = [{"keys": [a, b], **interval._asdict()} for a, b, interval in similarities]
        print_json({"neighbors": neighbors_json, "pairs": pairs_json})
        return
    interval_columns = ("cosine", "low", "high", "runs")
    for index, (text, ranking) in enumerate(rankings.items()):
        if index:
            print()
        rows = [(str(key), *statistics) for key, *statistics in ranking]
        print_table(rows, (f"like {keys[text]}", *interval_columns, f"in top {topn}"))
    if similarities:
        if rankings:
            print()
        print_table([(f"{a} ~ {b}", *interval) for a, b, interval in similarities], ("pair", *interval_columns))


COMMANDS = [stability]
