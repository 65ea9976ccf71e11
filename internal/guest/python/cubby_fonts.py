"""Lets matplotlib draw the world's main scripts, whatever font a style asks for."""

import functools
from types import ModuleType
from typing import Any

# DejaVu, the default, has Latin, Greek, Cyrillic, Armenian, Georgian, Hebrew and Arabic.
_FAMILIES = ["DejaVu Sans"] + [
    f"Noto Sans {script}"
    for script in (
        *("CJK SC", "Arabic", "Devanagari", "Bengali", "Gurmukhi", "Gujarati", "Oriya", "Tamil"),
        *("Telugu", "Kannada", "Malayalam", "Sinhala", "Thai", "Khmer", "Myanmar", "Ethiopic"),
    )
]


def add_fallbacks(font_manager: ModuleType) -> None:
    # The public way is rcParams["font.family"], which every theme overwrites.
    find_fonts = font_manager.FontManager._find_fonts_by_props

    @functools.cache
    def fallbacks() -> list[Any]:
        regular = {
            font.name: font_manager.FontPath(font.fname, font.index)
            for font in font_manager.fontManager.ttflist
            if (font.weight, font.style, font.stretch) == (400, "normal", "normal")
        }
        return [regular[family] for family in _FAMILIES if family in regular]

    def find_with_fallbacks(self: Any, prop: Any, fontext: str = "ttf", **options: Any) -> Any:
        found = find_fonts(self, prop, fontext, **options)
        if fontext == "ttf":
            found += [path for path in fallbacks() if path not in found]
        return found

    font_manager.FontManager._find_fonts_by_props = find_with_fallbacks
