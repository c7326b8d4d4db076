"""Commands that visualize a model: the explorer page, and static plots."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal

from cyclopts import Parameter

from firth.cli.loading import DEFAULT_VECTOR_OPTIONS, VectorFlags, load_vectors, read_known_keys, resolve_key
from firth.cli.output import OverwriteFlag
from firth.options.vectors import NAME_OPTIONS, VectorOptions
from firth.storage.header import read_file_type
from firth.storage.outputs import check_output, identify_files
from firth.utils.errors import FirthError
from firth.utils.messages import log_info

Output = Annotated[Path, Parameter(alias="-o")]
PlotType = Literal["words", "neighborhood", "pairs", "heatmap", "axis", "loss"]


def explore(
    model: Path,
    /,
    *,
    output: Output,
    overwrite: OverwriteFlag = False,
    words: int = 10_000,
    documents: int = 3_000,
    previews: bool | None = None,
    corpus: list[Path] | None = None,
    title: str | None = None,
    vector_options: VectorFlags = DEFAULT_VECTOR_OPTIONS,
) -> None:
    """Write a web page with a map of a model, search and analogies. It is one file, and works offline.

    Args:
        model: A model, or a vector file in any supported format.
        output: The .html file to write.
        words: How many of the most frequent words to show.
        documents: How many of the model's documents or tags to show.
        previews: Show a preview of each document. By default, if the model was trained with --previews.
        corpus: Put documents' texts in the page, from the corpus that the model was trained on. Repeat for several.
        title: The page's heading. By default, the model's name.
    """
    from firth.cli.corpora import identify_input_files
    from firth.visualization.explorer import PAGE_OUTPUT_TYPE, build_page
    from firth.visualization.training_metadata import get_training_metadata

    if vector_options.use == "documents":
        raise FirthError("The page already shows a model's documents. Omit --use documents.")
    check_output(
        output,
        PAGE_OUTPUT_TYPE,
        identify_files(model) | identify_input_files(corpus or [], vector_options),
        overwrite=overwrite,
    )
    names = vector_options.names
    name_options = vector_options.get_decoding_options()
    if names is not None:  # the page applies the names itself, because they may refer to documents rather than words
        overrides: dict[str, Any] = {"names": None, "name_columns": None}
        if read_file_type(model):  # a Firth file takes no decoding options, so they were meant for the names only
            overrides |= {name: getattr(VectorOptions, name) for name in NAME_OPTIONS}
        vector_options = replace(vector_options, **overrides)
    vectors = load_vectors(model, vector_options)
    training = get_training_metadata(model)
    page = build_page(vectors, training, words, documents, previews, corpus, names, title or model.stem, name_options)
    page.save(output, overwrite=overwrite)
    log_info(f"Wrote {output}. Open it in a browser.")


def plot(
    kind: PlotType,
    model: Path,
    /,
    *words: str,
    output: Output,
    overwrite: OverwriteFlag = False,
    keys: Path | None = None,
    topn: Annotated[int | None, Parameter(alias="-n")] = None,
    left: list[str] | None = None,
    right: list[str] | None = None,
    vector_options: VectorFlags = DEFAULT_VECTOR_OPTIONS,
) -> None:
    """Draw some words, or the loss, as a PNG, SVG or PDF file.

    ```
    firth plot words MODEL cat dog red blue -o words.png
    firth plot neighborhood MODEL rabbit queen -o near.png
    firth plot pairs MODEL france paris italy rome -o arrows.svg
    firth plot heatmap MODEL cat dog red blue -o cosines.pdf
    firth plot axis MODEL nurse pilot --left he --right she -o axis.png
    firth plot loss MODEL OTHER_MODEL -o loss.png
    ```

    Args:
        kind: What to draw.
        model: A model, or a vector file in any supported format.
        words: The words to draw. For loss, further models.
        output: A .png, .svg or .pdf file.
        keys: A file of more words to draw, one on each line.
        topn: For neighborhood, how many neighbors each word gets. By default 15.
        left: For axis, a word of the left pole. Repeat the flag for several.
        right: For axis, a word of the right pole.
    """
    from firth.visualization import plot as plots

    if topn and kind != "neighborhood":
        raise FirthError(f"firth plot {kind} takes no --topn.")
    if keys and kind in ("pairs", "loss"):
        raise FirthError(f"firth plot {kind} takes no --keys.")
    if (left or right) and kind != "axis":
        raise FirthError(f"firth plot {kind} takes no --left or --right.")
    if kind == "axis" and not (left and right):
        raise FirthError("An axis needs both poles, as in: --left man --right woman")
    if kind == "pairs" and len(words) % 2:
        raise FirthError(f"Pairs take an even number of words, but {words[-1]!r} has no partner.")
    models = [model, *map(Path, words)] if kind == "loss" else [model]
    plots.validate_image_suffix(output)
    inputs = identify_files(*models, keys, vector_options.keys_file, vector_options.names)
    check_output(output, plots.PLOT_OUTPUT_TYPE, inputs, overwrite=overwrite)

    if kind == "loss":
        figure = plots.loss(_label_models(models) if words else model)
    else:
        vectors = load_vectors(model, vector_options)
        plotted_keys = [resolve_key(vectors, word) for word in words]
        plotted_keys += read_known_keys(vectors, keys, compose=True) or []
        match kind:
            case "words":
                figure = plots.words(vectors, plotted_keys)
            case "neighborhood" if topn is None:
                figure = plots.neighborhood(vectors, plotted_keys)
            case "neighborhood" if topn is not None:
                figure = plots.neighborhood(vectors, plotted_keys, topn)
            case "pairs":
                figure = plots.pairs(vectors, zip(plotted_keys[::2], plotted_keys[1::2], strict=True))
            case "heatmap":
                figure = plots.heatmap(vectors, plotted_keys)
            case "axis":
                left_keys = [resolve_key(vectors, word) for word in left or ()]
                right_keys = [resolve_key(vectors, word) for word in right or ()]
                figure = plots.axis(vectors, plotted_keys, left_keys, right_keys)
    figure.save(output, overwrite=overwrite)
    log_info(f"Wrote {output}.")


def _label_models(paths: list[Path]) -> dict[str, Path]:
    """Map a unique legend label to each path. Labels omit the directory, because plots get shared."""
    if len({path.stem for path in paths}) == len(paths):
        return {path.stem: path for path in paths}
    return {f"{index + 1}: {path.stem}": path for index, path in enumerate(paths)}


COMMANDS = [explore, plot]
