"""The figure class that every plot returns, and the literal rendering of keys as labels."""

from collections.abc import Iterable, Sequence
from io import BytesIO
from pathlib import Path
from typing import Any

from matplotlib import font_manager, rc_context, rcParams
from matplotlib.axes import Axes
from matplotlib.backends.backend_agg import FigureCanvasAgg
from matplotlib.figure import Figure
from matplotlib.layout_engine import ConstrainedLayoutEngine

from firth.storage.outputs import OutputType, PathLike, atomic_write
from firth.utils.errors import FirthError
from firth.utils.messages import escape_control, log_info

COLORS = ("#2f66c9", "#d9730d", "#26904d", "#cf3b3d", "#8455c7", "#12929f", "#c9479a", "#85830f", "#8d5835", "#546d85")
TEXT_COLOR = "#1d2433"
LINE_COLOR = "#aab1bf"
_SUFFIXES = (".png", ".svg", ".pdf")
_MAX_LABEL_LENGTH = 32
_CREATOR = "Firth plot, drawn with Matplotlib"  # stored in each file's metadata, to recognize it before overwriting
_MATPLOTLIB_PDF_HEADER = b"%PDF-1.4\n%\xac\xdc \xab\xba"

ArtistProperties = dict[str, Any]  # keyword arguments for Matplotlib


def _is_firth_plot(path: Path) -> bool:
    """Search the metadata for `_CREATOR`. Metadata is at the start of a PNG or SVG file, but at the end of a PDF."""
    with path.open("rb") as file:
        header = file.read(1024)
        if header.startswith(_MATPLOTLIB_PDF_HEADER):
            return f"/Creator ({_CREATOR})".encode() in file.read()
    return f"Software\0{_CREATOR}".encode() in header or f"<dc:title>{_CREATOR}<".encode() in header


PLOT_OUTPUT_TYPE = OutputType("a Firth plot", _is_firth_plot)


class Plot(Figure):
    """A Matplotlib figure that renders in a notebook. pyplot does not track it, so it needs no closing."""

    def save(self, path: PathLike, dpi: int = 200, *, overwrite: bool = False) -> None:
        """Write the figure to a file, atomically.

        Args:
            path: The output file. Its suffix selects the format: .png, .svg or .pdf.
            dpi: The resolution, in dots per inch.
            overwrite: Replace an existing file even if it is not a Firth plot.

        Example:
            >>> firth.plot.loss(model).save("loss.png", dpi=300)
        """
        validate_image_suffix(path)
        creator_field = "Software" if Path(path).suffix.lower() == ".png" else "Creator"
        truetype_fonts = rc_context({"pdf.fonttype": 42})  # journals reject the default, Type 3
        with atomic_write(path, PLOT_OUTPUT_TYPE, overwrite=overwrite) as temp_path, truetype_fonts:
            self.savefig(temp_path, dpi=dpi, metadata={creator_field: _CREATOR})

    def _repr_png_(self) -> bytes:
        buffer = BytesIO()
        self.savefig(buffer, format="png")
        return buffer.getvalue()


def validate_image_suffix(path: PathLike) -> None:
    if Path(path).suffix.lower() not in _SUFFIXES:
        raise FirthError(f"Cannot infer an image format from the file name {path}. End it in {', '.join(_SUFFIXES)}.")


def create_figure(width: float, height: float, compress: bool = False) -> tuple[Plot, Axes]:
    """Return a figure of `width` by `height` inches, and its single, frameless axes."""
    figure = Plot((width, height), layout=ConstrainedLayoutEngine(h_pad=0.12, w_pad=0.12, compress=compress))
    FigureCanvasAgg(figure)  # attaches itself to the figure
    axes = figure.add_subplot()
    axes.spines[:].set_visible(False)
    axes.tick_params(length=0, colors=TEXT_COLOR)
    return figure, axes


class LabelFormatter:
    """Formats keys as literal text. `style` disables math parsing, and selects fonts that cover their characters."""

    def __init__(self, keys: Iterable[object]) -> None:
        characters = {character for key in keys for character in escape_control(key)[:_MAX_LABEL_LENGTH]}
        families, self._missing_characters = _find_fonts(characters)
        self.style: ArtistProperties = {"parse_math": False, "usetex": False, "fontfamily": families}
        if self._missing_characters:
            log_info(
                f"No installed font has a glyph for {min(self._missing_characters)!r}, so such characters are shown "
                "as escape sequences. Install the Noto fonts."
            )

    def format_key(self, key: object) -> str:
        """Escape the characters that have no glyph, and truncate to `_MAX_LABEL_LENGTH`."""
        characters = escape_control(key)[: _MAX_LABEL_LENGTH + 1]
        label = "".join(ascii(char)[1:-1] if char in self._missing_characters else char for char in characters)
        return label if len(label) <= _MAX_LABEL_LENGTH else f"{label[: _MAX_LABEL_LENGTH - 1]}…"

    def format_keys(self, keys: Iterable[object]) -> list[str]:
        return [self.format_key(key) for key in keys]

    def add_legend(self, axes: Axes, handles: Sequence[Any], names: Iterable[object]) -> None:
        """`handles` are artists or errorbar containers. Matplotlib accepts both, but its type stubs only artists."""
        legend = axes.figure.legend(handles, self.format_keys(names), loc="outside right upper", frameon=False)
        for text in legend.get_texts():
            text.set(**self.style)


def _find_fonts(characters: set[str]) -> tuple[list[str], set[str]]:
    """Return the default font families plus fallbacks that cover `characters`, and the characters left uncovered."""
    families = list(rcParams["font.family"])
    default_font_path = font_manager.findfont(font_manager.FontProperties())
    missing = characters - _read_font_characters(default_font_path)
    if not missing:
        return families, missing
    # Scan the system: Matplotlib's cached font list would omit a font installed in response to the warning.
    for path in sorted(font_manager.findSystemFonts(), key=lambda path: ("Sans" not in path, path)):
        covered = missing & _read_font_characters(path)
        if covered:
            font_manager.fontManager.addfont(path)
            families.append(font_manager.get_font(path).family_name)
            missing -= covered
        if not missing:
            break
    return families, missing


def _read_font_characters(path: str) -> set[str]:
    try:
        font = font_manager.get_font(path)
    except (OSError, RuntimeError):  # a corrupt font, or a bitmap font such as emoji
        return set()
    if not font.scalable or "LastResort" in font.postscript_name:  # Last Resort has only placeholder glyphs
        return set()
    return set(map(chr, font.get_charmap()))
