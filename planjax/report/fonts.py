"""Finding installed fonts for the characters that Matplotlib's own font lacks."""

import functools

from matplotlib import font_manager, ft2font
from matplotlib.figure import Figure
from matplotlib.text import Text


@functools.cache
def _characters(path: str) -> frozenset[int]:
    try:
        font = ft2font.FT2Font(path)
    except OSError, RuntimeError:  # a damaged font, or one of pictures
        return frozenset()
    placeholders = "lastresort" in font.family_name.lower().replace(" ", "")
    return frozenset(font.get_charmap() if font.scalable and not placeholders else ())


@functools.cache
def _installed() -> list[str]:
    # Matplotlib's own list is a cache, which misses a font installed on our advice.
    return sorted(
        font_manager.findSystemFonts(), key=lambda path: ("sans" not in path.lower(), path)
    )


@functools.cache
def _family(path: str) -> str:
    font_manager.fontManager.addfont(path)
    return ft2font.FT2Font(path).family_name


def cover(figure: Figure) -> list[str]:
    """Give each text the fonts that it needs. Returns a note if some character has none."""
    undrawn = []
    for text in figure.findobj(Text):
        if text.get_text().isascii():
            continue
        lacking = {ord(character) for character in text.get_text() if character.isprintable()}
        lacking -= _characters(font_manager.findfont(text.get_fontproperties()))
        for path in _installed() if lacking else ():
            if lacking & _characters(path):
                text.set_fontfamily([*text.get_fontfamily(), _family(path)])
                if not (lacking := lacking - _characters(path)):
                    break
        undrawn += [character for character in text.get_text() if ord(character) in lacking]
    if not undrawn:
        return []
    advice = "install one that has (Noto Sans CJK, for Chinese and Japanese), or use --rename"
    characters = "".join(sorted(set(undrawn))[:20])
    return [f"no installed font has {characters}, so figures show boxes; {advice}"]
