import json

import numpy as np
import pytest

import firth
from firth import FirthError, Vectors
from firth.cli import run

# Forty words in order along an arc, so that the ten nearest of w20 are w15 to w25.
ARC = Vectors([f"w{index}" for index in range(40)], [(np.cos(index / 20), np.sin(index / 20)) for index in range(40)])


@pytest.mark.parametrize(
    "text",
    [
        "w20 w15 w25 w26 gone\nw0 w1\nw5 gone\ngone w1\n",
        'Word,Related\nW20,"w15, w25, w26, gone"\n\nw0,w1,,\nw5,gone\ngone,w1\n',
        "w20\tw15\nw20\tw25\nw20\tw26\nw0\tw1\nw5\tgone\ngone\tw1\n",
        "w20: w15, w25, w26\nw0 => w1\nw5, gone\ngone\tw1 w2\n",
        "related,word\nw15,w20\nw25,W20\nw1,w0\ngone,w5\nw1,gone\n",
        'w20,w15,w25,"w16, or not"\nw0,w1\nw5,gone\n"gone,w2",w1\n',
        "My list\nw20;w15;w25;w26\nw0;w1\nw5;gone\ngone;w1\n",
    ],
)
def test_score_is_precision_at_ten(tmp_path, text):
    (path := tmp_path / "related.txt").write_text(text)
    (score,) = firth.evaluate(ARC, related=path)
    assert (score.measure, score.score, score.covered, score.total) == ("neighbours", 3 / 20, 2, 4)


@pytest.mark.parametrize(("text", "cause"), [("w1\nw2\n", "no line"), ("w1 w2 0.5\n", "rated"), ("a b\n", "knows")])
def test_unusable_file_raises(tmp_path, text, cause):
    (path := tmp_path / "related.txt").write_text(text)
    with pytest.raises(FirthError, match=cause):
        firth.evaluate(ARC, related=path)


def test_command_needs_no_other_file(tmp_path, capsys):
    ARC.save(tmp_path / "arc.firth")
    (tmp_path / "related.txt").write_text("w0 w1 w2\n")
    run(["evaluate", str(tmp_path / "arc.firth"), "--related", str(tmp_path / "related.txt"), "--json"])
    assert json.loads(capsys.readouterr().out)[0]["score"] == 0.2
