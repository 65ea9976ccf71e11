"""Run by every Python process in a sandbox, so that scripts draw charts as cells do."""

from types import ModuleType

from cubby_hooks import after_import


def _add_fallback_fonts(font_manager: ModuleType) -> None:
    import cubby_fonts

    cubby_fonts.add_fallbacks(font_manager)


after_import("matplotlib.font_manager", _add_fallback_fonts)
