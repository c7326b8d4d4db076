import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import firth
from firth import Spherical, Vectors

pytestmark = pytest.mark.usefixtures("working_directory")
QUICK = {"vector_size": 4, "epochs": 1, "seed": 1, "min_count": 1, "sample": 0}


def test_explorer_strips_directories_only_from_file_paths(write):
    keys = ["/shop/index.html", "/blog/index.html"]
    by_url = Spherical(pd.DataFrame({"url": keys, "text": ["a b", "b c"]}), id_column="url", **QUICK)
    for shown in Vectors(keys, np.eye(2)), by_url:
        assert json.dumps(keys, separators=(",", ":")) in firth.explore(shown).html
    files = Spherical([write("private/a.txt", "a b"), write("private/b.txt", "b c")], document="file", **QUICK)
    files.save("m"), files.dv.save("dv"), Path("private").rename("moved")
    assert all("private" not in firth.explore(shown).html.partition('"maps"')[2][:999] for shown in ("m", "dv"))
