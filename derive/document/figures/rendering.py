"""Deterministic, thread-safe rendering of Matplotlib figures as SVG, PDF or PNG."""

import io
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from importlib.util import find_spec
from pathlib import Path

lazy import numpy as np
lazy from matplotlib import font_manager, style
lazy from matplotlib.figure import Figure as Canvas

from derive.document.blocks import DrawFunction
from derive.document.template_paths import BUILTIN_TEMPLATE_DIRECTORY, validate_template_path
from derive.errors import InputError

_STYLE_FILE = "figure.mplstyle"
_FONT_SUBDIRECTORIES = {"matplotlib": "mpl-data/fonts/ttf", "pylopdf_fonts_zh_cn": ""}  # by package
_CHINESE_FONTS = ("Noto Sans SC", "Noto Sans CJK SC", "Noto Sans CJK JP", "Microsoft YaHei", "PingFang SC", "SimHei")
_UNDATED_METADATA = {"svg": dict.fromkeys(("Date", "Creator", "Format", "Type")), "pdf": {"CreationDate": None}}

# Matplotlib reads its settings and fonts from globals while it creates and draws artists, and has no per-figure style.
_MATPLOTLIB_LOCK = threading.RLock()


def render_figure(
    draw: DrawFunction, size: tuple[float, float], format: str, id_salt: str, template_directory: Path | None = None
) -> bytes:
    """Return what `draw` plots on a figure of `size` inches, encoded in `format`.

    `id_salt` keeps the element ids of an SVG distinct from others on its page. A style file in `template_directory`
    overrides the built-in one.
    """
    with _apply_style(id_salt, template_directory), warnings.catch_warnings(), np.errstate(all="ignore"):
        if format == "svg":  # the viewer draws the glyphs
            warnings.filterwarnings("ignore", "Glyph .* missing from font")
        canvas = Canvas(figsize=size, layout="constrained")
        draw(canvas)
        output = io.BytesIO()
        try:
            canvas.savefig(output, format=format, metadata=_UNDATED_METADATA.get(format))
        except (ValueError, OverflowError) as error:  # Matplotlib cannot place ticks near the largest float
            raise InputError(f"a figure cannot be drawn: {error}", "Rescale its values to below 1e300.") from None
    return output.getvalue()


def find_font_directories() -> list[Path]:
    """Return the font directories of Matplotlib and, if it is installed, of the pdf extra."""
    return [
        Path(spec.origin).parent / subdirectory
        for package, subdirectory in _FONT_SUBDIRECTORIES.items()
        if (spec := find_spec(package)) and spec.origin
    ]


@contextmanager
def _apply_style(id_salt: str, template_directory: Path | None) -> Iterator[None]:
    """Hold the Matplotlib lock with the figure style and fonts applied, and restore the previous ones on exit.

    A style file in `template_directory` overrides the built-in one, and `id_salt` seeds the SVG ids.
    """
    style_files = [BUILTIN_TEMPLATE_DIRECTORY / _STYLE_FILE]
    if template_directory and (template_directory / _STYLE_FILE).is_file():
        style_files.append(validate_template_path(template_directory / _STYLE_FILE, template_directory))
    with _MATPLOTLIB_LOCK:
        manager = font_manager.fontManager
        original_fonts = manager.ttflist
        manager.ttflist = [*original_fonts, *_load_bundled_fonts()]
        try:
            installed = set(manager.get_font_names())
            chinese_fonts = [name for name in _CHINESE_FONTS if name in installed]
            settings = {
                "font.family": ["DejaVu Sans", *chinese_fonts[:1], "sans-serif"],
                "svg.hashsalt": id_salt,
                "svg.fonttype": "none",
            }
            with style.context(["default", settings, *style_files]):
                yield
        finally:
            manager.ttflist = original_fonts


@cache
def _load_bundled_fonts() -> list[font_manager.FontEntry]:
    """Return the Chinese fonts of the pdf extra, if it is installed."""
    paths = (path for directory in find_font_directories() for path in sorted(directory.glob("NotoSansSC-*")))
    return [font_manager.ttfFontProperty(font_manager.get_font(path)) for path in paths]
