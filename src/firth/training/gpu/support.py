"""The settings that the GPU supports. This module imports neither PyTorch nor Triton."""

from firth.training.settings import Settings, Word2VecSettings
from firth.utils.errors import FirthError
from firth.utils.messages import format_option

MAX_WINDOW = 24  # so that a span has at most 64 tokens, and a window mask fits in 64 bits
CPU_ADVICE = f"train with {format_option('device', 'cpu')}"


def check_supported(settings: Settings) -> None:
    """Raise FirthError for an unsupported setting. For a setting that is None, `defaults` chooses a supported value."""
    unsupported = _find_unsupported(settings)
    if unsupported:
        raise FirthError(f'device="cuda" does not support {unsupported}. For that, {CPU_ADVICE}.')


def _find_unsupported(settings: Settings) -> str | None:
    if not isinstance(settings, Word2VecSettings):
        return type(settings).__name__.removesuffix("Settings")
    if settings.subwords:
        return "subwords"
    if settings.loss not in (None, "negative"):
        return f'loss="{settings.loss}"'
    if not settings.shared_negatives:
        return "shared_negatives=False"
    if settings.window == "all":
        return 'window="all"'
    if isinstance(settings.window, int) and settings.window > MAX_WINDOW:
        return f"window={settings.window}, which is above {MAX_WINDOW}"
    return None
