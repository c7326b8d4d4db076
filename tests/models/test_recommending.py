import json
import tracemalloc
from collections import Counter
from itertools import pairwise

import numpy as np
import pandas as pd
import pytest

import firth
from firth import FirthError, Vectors, Word2Vec
from firth.analysis import counting, next_item
from firth.corpus.events import read_events
from firth.models import recommending
from firth.options.reading import SourceOptions

COLUMNS = {"column": "item", "group_by": "user", "order_by": "time"}
FLAGS = ["--column", "item", "--group-by", "user", "--order-by", "time", "--seed", 1, "--vector-size", 16]


@pytest.fixture(scope="module")
def log():
    """Each user buys six of the ten items of one aisle. Low numbers are more popular."""
    rng = np.random.default_rng(0)
    items = 10 * rng.integers(20, size=(2000, 1)) + (rng.random((2000, 10)) * np.arange(1, 11)).argsort()[:, :6]
    table = pd.DataFrame({"user": np.arange(12_000) // 6, "time": np.arange(12_000), "item": items.ravel()})
    return table.sample(frac=1, random_state=0)


@pytest.fixture(scope="module")
def model(log):
    return Word2Vec(log, **COLUMNS, vector_size=16, seed=1)


def get_keys(ranking):
    return [key for key, _ in ranking]


def test_scores_match_the_formula(model):
    words, contexts, counts = model.wv.vectors.astype(float), model.cv.vectors, model.wv.counts
    history = np.average(model.wv[[3, 51, 52]], axis=0, weights=[0.25, 0.5, 1])
    centered = words - words.mean(axis=0)
    norms = np.linalg.norm(centered, axis=1)
    similarities = centered @ (history - words.mean(axis=0)) / norms / norms.mean()
    scores = (
        contexts @ history
        + recommending.SIMILARITY_WEIGHT * similarities
        + (0.75 + recommending.LOG_COUNT_WEIGHT) * np.log(counts)
    )
    ranking = model.recommend([3, "51", 52], 999, recency=0.5)
    assert len(ranking) == 197
    assert not {3, 51, 52} & {*get_keys(ranking)}
    assert np.ptp([score - scores[model.wv.get_index(key)] for key, score in ranking]) < 1e-3


def test_recency_weights_recent_items(model):
    assert {key // 10 for key in get_keys(model.recommend([3, 4, 51], 3))} == {5}
    assert {key // 10 for key in get_keys(model.recommend([3, 4, 5, 51], 3, recency=1))} == {0}


def test_popularity_weights_frequent_items(model):
    assert get_keys(model.recommend([51], 1)) == [50]
    assert get_keys(model.recommend([51], 1, popularity=-2)) != [50]


def test_repeats_allows_history_items(model):
    assert get_keys(model.recommend([50, 55], 1, repeats=True))[0] in (50, 51)


def test_allow_and_deny_filter_items(model):
    assert get_keys(model.recommend(51, allow=[7, 51, 53, 54], deny=[54])) == [53, 7]


def test_unknown_history_returns_popular_items(model):
    with pytest.warns(UserWarning, match="merely popular") as caught:
        ranking = model.recommend(["unheard"])
    assert np.mean([key % 10 for key in get_keys(ranking)]) < 3
    assert len(caught) == 1


@pytest.mark.parametrize(
    ("history", "known"), [([3, "unheard", 52], [3, 52]), ([[3], ["unheard"]], [[3], []])], ids=["single", "batch"]
)
def test_unknown_items_are_skipped_with_a_warning(model, history, known):
    with pytest.warns(UserWarning, match="Skipped items that have no vector: 'unheard'"):
        ranking = model.recommend(history)
    assert ranking == model.recommend(known)


def test_batch_matches_single_histories(model):
    histories = [[index % 200, 7 * index % 200][: index % 3] for index in range(300)]
    batch_rankings = model.recommend(histories, 5, deny=[[index % 200 + 1] for index in range(300)])
    assert list(map(get_keys, batch_rankings)) == [
        get_keys(model.recommend(history, 5, deny=[index % 200 + 1])) for index, history in enumerate(histories)
    ]
    assert model.recommend(np.array([[1, 2], [3, 4]])) == model.recommend([[1, 2], [3, 4]])


@pytest.mark.parametrize("settings", [{"loss": "nce"}, {"loss": "softmax"}, {"architecture": "positional"}], ids=str)
def test_other_losses_and_architectures_recommend(log, settings):
    assert get_keys(Word2Vec(log, **COLUMNS, **settings, vector_size=16, epochs=20).recommend([52], 1))[0] // 10 == 5


def test_hierarchical_softmax_raises(log):
    with pytest.raises(FirthError, match="context vectors"):
        Word2Vec(log, **COLUMNS, loss="hierarchical", epochs=1).recommend([1])


def test_holdout_is_excluded_from_training_and_tuning(log, monkeypatch):
    late = log.assign(item=np.where(log["time"] >= 10_800, log["item"] + 1000, log["item"]))
    trained = []
    monkeypatch.setattr(
        next_item, "Word2Vec", lambda *corpus, **options: trained.extend(corpus) or Word2Vec(*corpus, **options)
    )
    report = firth.evaluate_recommendations(late, **COLUMNS, tune=60, epochs=1, vector_size=4, alpha=0.05)
    assert len(trained) > 3
    assert max(max(corpus.keys) for corpus in trained) < 1000
    assert [len(corpus.ids) for corpus in (trained[0], trained[-1])] == [9_720, 10_800]
    assert (report.cases, report.scores["model"].hit_rate.mean, report.scores["counting"].hit_rate.mean) == (1000, 0, 0)


def test_evaluate_command_reports_baselines(cli, log, tmp_path):
    log.to_csv(tmp_path / "log.csv")
    scores = cli("evaluate-recommendations", tmp_path / "log.csv", *FLAGS, "-n", 4, "--json").json["scores"]
    rates = {name: score["hit_rate"] for name, score in scores.items()}
    assert rates["popularity"]["high"] < 0.1
    assert min(rates["model"]["low"], rates["counting"]["low"]) > 0.7
    assert 0.01 < rates["model"]["high"] - rates["model"]["mean"] < 0.05


def test_evaluate_command_reports_tuned_options(cli, log, tmp_path):
    log.to_csv(tmp_path / "log.csv")
    assert "--recency" in cli("evaluate-recommendations", tmp_path / "log.csv", *FLAGS, "--tune", 0.01).out


@pytest.fixture
def saved(model, tmp_path):
    model.save(tmp_path / "m.firth")
    return tmp_path / "m.firth"


@pytest.fixture
def names(tmp_path):
    path = tmp_path / "names.csv"
    path.write_text('Item;Price;Name\n50;1;"=Mug; red"\n51;2;Plate\n999;3;Gone\n')
    return path


def test_names_appear_in_results(cli, saved, names):
    assert cli("recommend", saved, 52, "--names", names, "--json").json[0]["title"] in ("=Mug; red", "Plate")
    assert "Plate" in cli("similar", saved, 52, "--names", names).out
    assert ",'=Mug; red" in cli("neighbors", saved, "--names", names, "-o", "-").out


def test_names_appear_in_exports(cli, model, saved, names, tmp_path):
    for name in "v.csv", "v.parquet", "v.firth":
        for _ in range(2):
            assert cli("export", saved, tmp_path / name, "--names", names).status == 0
        assert np.array_equal(Vectors.load(tmp_path / name).vectors, model.wv.vectors)
    assert (
        Vectors.load(tmp_path / "v.firth").names == {50: "=Mug; red", 51: "Plate"} == model.wv.with_names(names).names
    )
    assert "Plate" in pd.read_parquet(tmp_path / "v.parquet")["title"].tolist()


def test_names_appear_in_the_explorer(model):
    assert "Plate" in firth.explore(model.wv.with_names({51: "Plate"})).html


def test_names_without_a_known_key_raise(model):
    with pytest.raises(FirthError, match="None of these names"):
        model.wv.with_names({"x": "y"})


def test_recommend_command_reads_histories(cli, log, saved, names, tmp_path):
    log[log["user"] < 3].to_csv(tmp_path / "some.csv")
    cli(
        "recommend",
        saved,
        "--histories",
        tmp_path / "some.csv",
        "-o",
        tmp_path / "next.jsonl",
        "-n",
        2,
        "--names",
        names,
    )
    assert [json.loads(line)["key"] for line in (tmp_path / "next.jsonl").read_text().splitlines()] == list("001122")


@pytest.mark.parametrize("above", ["Our products,\n,\n", "sep=,\n"])
def test_names_file_may_have_a_title(above, tmp_path):
    path = tmp_path / "names.csv"
    path.write_text(f"{above}item,name\na,Apple\nb,Pear\n")
    assert firth.Vectors(["a", "b"], np.eye(2)).with_names(path).names == {"a": "Apple", "b": "Pear"}


@pytest.fixture(scope="module")
def shop_model(tmp_path_factory):
    path = tmp_path_factory.mktemp("shop") / "log.csv"
    path.write_text("user,item\n" + "".join(f"{index // 3},X{index % 7}\n" for index in range(300)))
    return firth.Word2Vec(path, group_by="user")


def test_commands_accept_encoding(cli, shop_model, tmp_path):
    path = tmp_path / "shop.firth"
    shop_model.save(path)
    names = tmp_path / "names.csv"
    names.write_text("".join(f"X{index};Café {index}\n" for index in range(7)), "cp1252")
    for command in "recommend", "similar":
        assert "Café" in cli(command, path, "X1", "--names", names, "--encoding", "cp1252").out
    assert cli("explore", path, "-o", tmp_path / "page.html", "--names", names, "--encoding", "cp1252").status == 0


def test_recommend_command_accepts_group_by(cli, shop_model, tmp_path):
    path = tmp_path / "shop.firth"
    shop_model.save(path)
    other = tmp_path / "other.csv"
    other.write_text("visitor,item\na,X1\nb,X2\n")
    assert "2 histories" in cli("recommend", path, "--histories", other, "--group-by", "visitor", "-o", "-").err


def test_unknown_item_warning_suggests_other_case(shop_model):
    with pytest.warns(UserWarning, match="merely popular.*'X1'"):
        shop_model.recommend(["x1"])


def test_path_as_allow_string_raises(shop_model, text_file):
    with pytest.raises(firth.FirthError, match="is a file"):
        shop_model.recommend(["X1"], allow=str(text_file))


def generate_log(event_count, item_count, session_length):
    items = np.random.default_rng(0).integers(item_count, size=event_count)
    times = np.random.default_rng(1).permutation(event_count)
    return pd.DataFrame({"user": np.arange(event_count) // session_length, "time": times, "item": items})


def compute_counting_scores(events, history, recency):
    scores = Counter()
    for age, item in enumerate(reversed(history[-counting.LAST_ITEMS :])):
        weights = Counter()
        for start, stop in pairwise(events.offsets.tolist()):
            sequence = events.items[start:stop].tolist()
            for center in (index for index, other in enumerate(sequence) if other == item):
                for index, neighbor in enumerate(sequence):
                    if 0 < abs(index - center) <= counting.MAX_DISTANCE:
                        weights[neighbor] += 1 / abs(index - center)
        scores.update({neighbor: recency**age * weight / weights.total() for neighbor, weight in weights.items()})
    return {item: score for item, score in scores.items() if item not in history}


@pytest.mark.parametrize("session_length", [1, 3, 25, 600])
def test_counting_ranks_by_its_formula(monkeypatch, session_length):
    monkeypatch.setattr(counting, "_POSITION_BATCH_SIZE", 4)
    monkeypatch.setattr(counting, "MIN_CACHED_PAIRS", 0)
    events = read_events(generate_log(600, 80, session_length), SourceOptions(**COLUMNS))
    baseline = counting.Counting(events)
    for length in [*range(1, 9)] * 2:  # the second pass finds some items cached
        history = list(range(7 * length, 8 * length))
        expected = compute_counting_scores(events, history, 0.5)
        scores = [expected.get(item, 0) for item in baseline.recommend(history, 10, 0.5)]
        assert scores == pytest.approx([*sorted(expected.values(), reverse=True), *[0] * 10][:10])


@pytest.mark.parametrize("session_length", [40, 50_000], ids=["many_sessions", "one_session"])
def test_evaluation_memory_is_bounded_per_event(log, monkeypatch, session_length):
    """700 MB for two million events is 350 bytes for each."""
    monkeypatch.setattr(counting, "MIN_CACHED_PAIRS", 0)  # as in a log of that size, where it has no effect
    options = COLUMNS | {"epochs": 1, "vector_size": 4, "holdout": 0.02}
    firth.evaluate_recommendations(log, **options)  # imports and compiles
    events = generate_log(50_000, 3000, session_length)
    tracemalloc.start()
    try:
        firth.evaluate_recommendations(events, **options)
        peak_bytes = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak_bytes < 350 * len(events)


def test_evaluation_looks_up_only_items_that_have_a_vector(log, monkeypatch):
    """A failed lookup tries other key variants, and long histories would repeat that millions of times."""
    requested = set()
    find_history_rows = recommending.find_history_rows

    def record_items(words, histories):
        requested.update(*histories)
        return find_history_rows(words, histories)

    monkeypatch.setattr(recommending, "find_history_rows", record_items)
    events = log.assign(item=np.where(log["time"] >= 11_400, log["item"] + 1000, log["item"]))
    report = firth.evaluate_recommendations(events, **COLUMNS, epochs=1, vector_size=4)
    assert requested
    assert requested <= set(report.model.wv)
