"""The structure of a symbol's text: `W^(2)_1,3` has the stem W, the layer 2 and the indices (1, 3).

The text is the symbol's identity, because users refer to parameters by it. Only this module parses or builds it.
"""

import re
from functools import lru_cache
from typing import NamedTuple

_SYMBOL_TEXT = re.compile(
    r"(?P<stem>.+?)(?:\^\((?P<layer>\d{1,3})\)(?:_(?P<label>.*\D.*?))??)?(?:_(?P<indices>\d{1,3}(?:,\d{1,3})*))?",
    re.DOTALL,
)
_SUPERSCRIPT_LABEL = re.compile(r"(?<=.)\^(\([A-Za-z]+\)|[A-Za-z]+)(?=_|$)")


class SubscriptedName(NamedTuple):
    """A parsed symbol text. `label` is a non-numeric subscript after the layer, as in `W^(1)_out`."""

    stem: str
    indices: tuple[int, ...] = ()
    layer: int | None = None
    label: str = ""


@lru_cache(maxsize=4096)
def parse_subscripts(text: str) -> SubscriptedName:
    """Split `text` into its stem, superscript layer number and numeric subscripts."""
    match = _SYMBOL_TEXT.fullmatch(text)
    if match is None:
        return SubscriptedName(text)
    indices = tuple(map(int, match["indices"].split(","))) if match["indices"] else ()
    layer = int(match["layer"]) if match["layer"] else None
    return SubscriptedName(match["stem"], indices, layer, match["label"] or "")


def split_superscript_label(text: str) -> tuple[str, str] | None:
    """Return `text` without its superscript of letters, and that label: `("mu_1", "phi")` for `mu^phi_1`."""
    match = _SUPERSCRIPT_LABEL.search(text)
    return match and (text[: match.start()] + text[match.end() :], match[1])


def format_symbol_text(name: SubscriptedName) -> str:
    """Return the symbol text for `name`. This is the inverse of `parse_subscripts`."""
    text = name.stem
    if name.layer is not None:
        text += f"^({name.layer})"
    if name.label:
        text += f"_{name.label}"
    if name.indices:
        text += "_" + ",".join(map(str, name.indices))
    return text
