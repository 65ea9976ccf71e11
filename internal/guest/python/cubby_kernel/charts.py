"""Sends matplotlib's figures as images, each once. Nothing here imports matplotlib first."""

import io
import sys
from types import ModuleType
from typing import Any

from IPython.core.display_functions import publish_display_data

from cubby_hooks import after_import

BACKEND = "module://cubby_kernel.backend"


def install() -> None:
    def choose_backend(matplotlib: ModuleType) -> None:
        matplotlib.rcParams["backend"] = BACKEND

    # MPLBACKEND would reach child processes too, which have no channel.
    after_import("matplotlib", choose_backend)


def render(figure: Any) -> bytes:
    image = io.BytesIO()
    figure.savefig(image, format="png", bbox_inches="tight", pil_kwargs={"compress_level": 3})
    return image.getvalue()


def show(figure: Any) -> None:
    if figure.axes or figure.images or figure.texts or figure.artists or figure.subfigs:
        publish_display_data({"image/png": render(figure), "text/plain": repr(figure)})


def show_all() -> list[Any]:
    """Show and close the open figures, and return them."""
    figures = _open_figures()
    close_all()
    for figure in figures:
        show(figure)
    return figures


def show_for(value: object) -> bool:
    """End a cell's drawing. Return whether its value is only a handle on a chart."""
    shown = show_all()
    figure_module = sys.modules.get("matplotlib.figure")
    if figure_module and isinstance(value, figure_module.Figure):
        if value not in shown:
            show(value)
        return True
    return bool(shown) and _is_handle(value)


def close_all() -> None:
    if _open_figures():
        sys.modules["matplotlib._pylab_helpers"].Gcf.destroy_all()


def _open_figures() -> list[Any]:
    helpers = sys.modules.get("matplotlib._pylab_helpers")
    if helpers is None or not helpers.Gcf.figs:
        return []
    return [manager.canvas.figure for _, manager in sorted(helpers.Gcf.figs.items())]


def _is_handle(value: Any, depth: int = 0) -> bool:
    if type(value).__module__.startswith(("matplotlib.", "mpl_toolkits.", "seaborn.")):
        return True
    if type(value).__name__ == "ndarray" and value.dtype.kind == "O":
        value = list(value.flat[:1])
    # Lists of lines, and tuples that end in patches, as hist() returns.
    if isinstance(value, list | tuple) and value and depth < 2:
        return _is_handle(value[-1], depth + 1)
    return False
