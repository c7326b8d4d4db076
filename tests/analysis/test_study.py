"""`compare` on corpora: it detects changes of meaning, but not noise, frequency changes or bursty words."""

import csv

import numpy as np
import pytest
from samples import make_topic_corpus

import firth
from firth import FirthError

OPTIONS = {"vector_size": 16, "epochs": 3, "runs": 2, "seed": 1, "workers": 1}
FLAGS = [f"--{name.replace('_', '-')}={value}" for name, value in OPTIONS.items()]
SWAPS = {"t1w3": "t5w3", "t5w3": "t1w3"}  # tNwM is word M of topic N


def make_period(seed, replacements=None):
    replacements = replacements or {}
    return [[replacements.get(word, word) for word in document] for document in make_topic_corpus(2400, seed=seed)]


def get_significant_keys(changes):
    return {change.key for change in changes if change.significant}


@pytest.fixture(scope="module")
def periods():
    return {"early": make_period(0), "middle": make_period(1), "late": make_period(2, SWAPS)}


@pytest.fixture(scope="module")
def comparison(periods):
    return firth.compare(periods, **OPTIONS)


@pytest.fixture(scope="module")
def period_paths(periods, tmp_path_factory):
    directory = tmp_path_factory.mktemp("periods")
    paths = [directory / f"{year}.txt" for year in (1950, 1980, 2020)]
    for path, documents in zip(paths, periods.values(), strict=True):
        path.write_text("\n".join(map(" ".join, documents)))
    return paths


@pytest.mark.parametrize("seed", range(3))
def test_samples_of_one_distribution_have_no_significant_change(seed):
    changes = firth.compare(make_period(seed), make_period(seed + 10), **OPTIONS)
    assert len(changes) == 30
    assert changes.tested > 150
    assert not get_significant_keys(changes)


def test_only_swapped_words_are_significant(comparison):
    assert get_significant_keys(comparison) == set(SWAPS)


def test_mapping_keys_name_the_periods(comparison):
    assert comparison.names == ["early", "middle", "late"]


def test_change_identifies_the_period(comparison):
    change = comparison.change("t1w3")
    assert change.between[1] == 2
    assert change.q < 0.05
    assert change.distance > 0.5


def test_neighbors_follow_the_swap(comparison):
    topics = [{key[:2] for key, _ in ranking} for ranking in comparison.neighbors("t1w3", 3)]
    assert topics == [{"t1"}, {"t1"}, {"t5"}]


def test_similarity_drops_after_the_swap(comparison):
    before, _, after = comparison.similarity("t1w3", "t1w0")
    assert before.low > 0.7
    assert after.low < after.mean < after.high < 0.5


def test_frequency_change_is_not_significant(periods):
    rng = np.random.default_rng(0)
    subsampled = [
        [word for word in document if not word.endswith("w0") or rng.random() < 0.06] for document in periods["middle"]
    ]
    changes = firth.compare(periods["early"], subsampled + subsampled[3::8], topn=None, **OPTIONS)
    first_count, second_count = changes.change("t2w0").counts
    assert first_count > 10 * second_count > 100
    assert not get_significant_keys(changes)


def test_word_of_few_documents_is_not_tested():
    first = make_period(0)
    second = make_period(1)
    for documents, topic in [(first, 1), (second, 5)]:
        for index in (100, 900, 1700):
            documents[index] = [word for document in documents[topic::8][:8] for word in (*document[:4], "burst")]
    with pytest.warns(UserWarning, match="too few documents"):
        [change] = firth.compare(first, second, words="burst", **OPTIONS)
    assert change.counts == (24, 24)
    assert not change.significant
    assert change.q is None


def test_seed_reproduces_the_result(periods, comparison):
    assert firth.compare(periods, **OPTIONS) == comparison


def test_compare_rejects_single_document_period(periods):
    single_document = [word for document in periods["early"] for word in document]
    with pytest.raises(FirthError, match=r"Most of period 2 lies in about 1 document.*passage=1000"):
        firth.compare(periods["early"], [single_document])


def test_compare_rejects_disjoint_vocabularies(periods):
    with pytest.raises(FirthError, match="shares too little vocabulary"):
        firth.compare(periods["early"], make_topic_corpus(2400, first_topic=8))


def test_compare_rejects_corpus_with_model(periods, simulate_model):
    with pytest.raises(FirthError, match="some are corpora"):
        firth.compare(periods["early"], simulate_model(1))


def test_compare_rejects_different_tokenizers():
    with pytest.raises(FirthError, match="lowercase"):
        firth.compare(firth.Corpus(["a b"]), firth.Corpus(["a b"], lowercase=False))


def test_compare_rejects_unknown_word_before_training(periods):
    with pytest.raises(KeyError, match="nowhere"):
        firth.compare(periods["early"], periods["early"], words=["nowhere"], epochs=100_000)


def test_command_reports_absence_of_changes(period_paths, cli):
    stdout = cli("compare", *period_paths[:2], *FLAGS).out
    assert stdout.endswith("nothing stands out at a false discovery rate of 0.05.\n")


def test_command_writes_table_csv_and_plots(period_paths, cli, tmp_path):
    csv_path = tmp_path / "changes.csv"
    neighbors_path = tmp_path / "neighbors.svg"
    timeline_path = tmp_path / "timeline.pdf"
    outputs = ["-o", csv_path, "--plot-neighbors", neighbors_path, "--plot-timeline", timeline_path]
    stdout = cli("compare", *period_paths, *FLAGS, *outputs).out
    assert "2 stand out" in stdout
    assert stdout.count("yes (q") == stdout.count(" 2020 ") == 2
    with csv_path.open(newline="") as file:
        assert {(row["key"], row["significant"]) for row in csv.DictReader(file)} == {(key, "True") for key in SWAPS}
    assert neighbors_path.stat().st_size > 1000
    assert timeline_path.stat().st_size > 1000


def test_command_suggests_word_flag(period_paths, cli):
    assert "--word cloud" in cli("compare", *period_paths[:2], "cloud").err


def test_periods_plot_shows_each_period_and_significance(comparison):
    [axes] = firth.plot.periods(comparison, "t1w3", 4).axes
    assert set(comparison.names) < {text.get_text() for text in axes.texts}
    assert len(axes.texts) == 3 * (4 + 2)
    assert "a significant change" in axes.get_title("left")


def test_timeline_plot_shows_similarities_and_significance(comparison):
    [axes] = firth.plot.timeline(comparison, "t2w3", ["t2w0", "t5w0"]).axes
    means = [interval.mean for interval in comparison.similarity("t2w3", "t5w0")]
    assert axes.containers[1].lines[0].get_ydata().tolist() == pytest.approx(means)
    assert "no significant change" in axes.get_title("left")


def test_timeline_plot_rejects_model_comparison():
    with pytest.raises(FirthError, match="for corpora"):
        firth.plot.timeline([], "t2w3")
