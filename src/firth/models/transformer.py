"""The scikit-learn transformer interface. scikit-learn is optional, and is imported only on demand."""

import sys
from functools import cache
from typing import TYPE_CHECKING, Literal, Self

import numpy as np

from firth.models.model import Model, NoVectorsError
from firth.training.settings import SettingsT
from firth.utils.errors import import_optional
from firth.utils.validation import validate_choice

if TYPE_CHECKING:
    from sklearn.utils import Tags


class Transformer(Model[SettingsT]):
    def set_output(self, *, transform: Literal["default", "pandas", "polars"] | None = None) -> Self:
        """Select the return type of `transform` and `fit_transform`: a data frame, or by "default" an array."""
        if transform is not None:
            container = validate_choice(transform, "transform", ("default", "pandas", "polars"))
            self._sklearn_output_config = {"transform": container}  # scikit-learn's `clone` copies this attribute
        return self

    def get_feature_names_out(self, input_features: object = None) -> np.ndarray:
        """Return the names of the output columns, such as "spherical0". `input_features` is ignored."""
        self._check_fitted()
        return np.array([f"{self.settings.kind}{column}" for column in range(self.wv.vector_size)], object)

    def _get_output_container(self) -> str:
        """Return the choice of `set_output` or, without one, of scikit-learn's global configuration."""
        if "_sklearn_output_config" in vars(self):
            return self._sklearn_output_config["transform"]
        sklearn = sys.modules.get("sklearn")
        return sklearn.get_config()["transform_output"] if sklearn else "default"

    def _wrap_output(self, matrix: np.ndarray, texts: object) -> object:
        """Return `matrix` in the selected container. A pandas frame gets the index of `texts`, if that has one."""
        container = self._get_output_container()
        if container == "default":
            return matrix
        columns = self.get_feature_names_out().tolist()
        if container == "polars":
            return import_optional("polars", "polars").DataFrame(matrix, schema=columns, orient="row")
        pandas = import_optional("pandas", "pandas")
        index = texts.index if hasattr(texts, "iloc") and hasattr(texts, "index") else None
        return pandas.DataFrame(matrix, columns=columns, index=index)

    def _check_fitted(self) -> None:
        try:
            _ = self.state
        except NoVectorsError as error:
            raise _get_not_fitted_error_class()(*error.args) from None

    def __sklearn_is_fitted__(self) -> bool:
        return self.trained

    def __sklearn_tags__(self) -> "Tags":
        from sklearn.utils import InputTags, Tags, TargetTags, TransformerTags

        input_tags = InputTags(two_d_array=False, string=True)
        return Tags(None, TargetTags(required=False), transformer_tags=TransformerTags([]), input_tags=input_tags)


@cache
def _get_not_fitted_error_class() -> type[Exception]:
    """Return a `NoVectorsError` class that is also scikit-learn's `NotFittedError`, if that is installed."""
    try:
        from sklearn.exceptions import NotFittedError
    except ImportError:
        return NoVectorsError
    # joblib's workers pickle their exceptions, and a class that is created at run time cannot be pickled.
    members = {"__reduce__": lambda error: (NotFittedError, error.args)}
    return type("NotFittedError", (NoVectorsError, NotFittedError), members)
