"""Drawing the user's own text, such as run names, in matplotlib."""

import contextlib
import functools
from typing import Any

from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.text import Text

from a3c.reporting.text import one_line

_CODE_POINT = "<U+"
NO_FONT_NOTE = (
    "No installed font has some characters of the labels, so the figure shows their code points. "
    "Install a font that has them, such as Noto Sans CJK."
)


def literal(label: object) -> str:
    """Escape a label, so that matplotlib draws it as it is written.

    A $ does not start mathematics, a leading _ does not hide a legend entry, and a character that
    no installed font has becomes its code point.
    """
    chars = (c if _family_with(c) else f"{_CODE_POINT}{ord(c):04X}>" for c in one_line(str(label)))
    return "\u200b" * str(label).startswith("_") + "".join(chars).replace("$", r"\$")


def add_fallback_fonts(figure: Figure) -> None:
    """Give each text of a finished figure the fonts that its characters need."""
    for text in _texts(figure):
        needed = {_family_with(c) for c in text.get_text() if not c.isascii()} - {None}
        text.set_fontfamily([*text.get_fontfamily(), *sorted(map(str, needed))])


def lacks_a_font(figure: Figure) -> bool:
    return any(_CODE_POINT in text.get_text() for text in _texts(figure))


def _texts(figure: Figure) -> list[Any]:
    return figure.findobj(Text)


@functools.cache
def _family_with(char: str) -> str | None:
    """The name of an installed font that has this character, by preference the default font."""
    if char.isascii() or _has(font_manager.findfont(font_manager.FontProperties()), char):
        return "sans-serif"
    # matplotlib's Last Resort font has a placeholder for every character.
    fonts = (x for x in font_manager.fontManager.ttflist if "Last Resort" not in x.name)
    return next((x.name for x in fonts if x.style == "normal" and _has(x.fname, char)), None)


def _has(path: str, char: str) -> bool:
    with contextlib.suppress(OSError, RuntimeError):  # a font was removed, or cannot be loaded
        return bool(font_manager.get_font(path).get_char_index(ord(char)))
    return False
