import pickle

import pandas as pd
import pytest
from samples import make_topic_corpus

from firth import FirthError, Spherical

pytestmark = pytest.mark.usefixtures("working_directory")
QUICK = {"vector_size": 4, "epochs": 1, "seed": 1, "min_count": 1, "sample": 0}


def test_scikit_learns_contract():
    from sklearn import base, compose, config_context, exceptions, pipeline, preprocessing

    texts = pd.Series(list(map(" ".join, make_topic_corpus(40))), index=range(100, 140), name="text")
    with pytest.raises(exceptions.NotFittedError, match="not trained yet") as caught:
        Spherical().transform(texts)
    assert isinstance(caught.value, FirthError)
    assert isinstance(pickle.loads(pickle.dumps(caught.value)), exceptions.NotFittedError)
    steps = base.clone(
        pipeline.make_pipeline(Spherical(**QUICK), preprocessing.Normalizer()).set_output(transform="pandas")
    )
    for frame in steps.fit_transform(texts), steps[0].transform(texts):
        assert (list(frame), list(frame.index)) == ([f"spherical{at}" for at in range(4)], list(texts.index))
    columns = compose.make_column_transformer((Spherical(**QUICK), "text")).set_output(transform="pandas")
    assert columns.fit_transform(texts.to_frame()).shape == (40, 4)
    with config_context(transform_output="pandas"):
        assert isinstance(Spherical(**QUICK).fit_transform(texts), pd.DataFrame)
