"""The IPython shell, which supplies magics, `!cmd` and `display`."""

import atexit
import base64
import builtins
import subprocess
import sys
from typing import Any

from IPython.core.display import DisplayObject
from IPython.core.displaypub import DisplayPublisher
from IPython.core.interactiveshell import InteractiveShell
from traitlets.config import Config

from cubby_kernel import charts, values
from cubby_kernel.channel import DISPLAY, channel, encode

MAX_DISPLAY_BYTES = 8 << 20
_MAX_PLAIN_TEXT_BYTES = 64 << 10
_IMAGE_METHODS = ("_repr_png_", "_repr_jpeg_", "_repr_svg_")
_OTHER_METHODS = ("_repr_mimebundle_", "_repr_html_", "_repr_markdown_")


class Publisher(DisplayPublisher):
    def publish(self, data: dict[str, Any], *_args: Any, **_options: Any) -> None:
        bundle = {
            mime: base64.b64encode(part).decode() if isinstance(part, bytes) else part
            for mime, part in data.items()
        }
        if isinstance(text := bundle.get("text/plain"), str):
            bundle["text/plain"] = values.clip(text, _MAX_PLAIN_TEXT_BYTES)[0]
        payload = encode(values.as_json(bundle))
        if len(payload) > MAX_DISPLAY_BYTES:
            channel.dropped_displays += 1
            print("A display of more than 8 MiB was left out; save it to a file.", file=sys.stderr)
            return
        sys.stdout.flush()
        channel.emit(DISPLAY, payload)

    def clear_output(self, wait: bool = False) -> None:
        """Do nothing: what was sent cannot be taken back."""


class Shell(InteractiveShell):
    # pandas looks for this to tell a notebook from a terminal, where it would hide columns.
    kernel = None
    display_formatter: Any  # IPython declares it optional

    def system(self, cmd: str) -> None:
        sys.stdout.flush()
        command = self.var_expand(cmd, depth=1)  # type: ignore[no-untyped-call]
        self.user_ns["_exit_code"] = subprocess.call(["/bin/bash", "-c", command])

    def enable_gui(self, gui: str | None = None) -> None:
        """Do nothing: there is no screen."""

    def enable_matplotlib(self, gui: str | None = None) -> tuple[str, str]:
        """Accept `%matplotlib inline`, which is how charts work anyway."""
        return "inline", charts.BACKEND

    def showtraceback(self, *_args: Any, **_options: Any) -> None:
        """Fail the cell, where a magic such as %time would print the error and go on."""
        if (error := sys.exception()) is not None:
            raise error

    def display_if_visual(self, value: object) -> None:
        """Display a last expression whose text would say nothing, such as a picture."""
        kind = type(value)
        if kind.__module__ == "builtins":
            return
        methods: tuple[str, ...] = _IMAGE_METHODS
        if kind.__repr__ is object.__repr__:
            methods += _OTHER_METHODS
        if isinstance(value, DisplayObject) or any(hasattr(kind, name) for name in methods):
            bundle, _ = self.display_formatter.format(value)
            if isinstance(value, DisplayObject) or _is_visual(bundle, methods):
                self.display_pub.publish(bundle)


def _is_visual(bundle: dict[str, Any], methods: tuple[str, ...]) -> bool:
    if methods == _IMAGE_METHODS:
        return any(mime.startswith("image/") for mime in bundle)
    return len(bundle) > 1


def make_shell() -> Shell:
    config = Config()
    config.HistoryManager.enabled = False
    shell = Shell.instance(config=config, display_pub_class=Publisher, colors="nocolor")
    shell.display_formatter.formatters["image/png"].for_type_by_name(
        "matplotlib.figure", "Figure", charts.render
    )
    for name in ("exit", "quit"):
        shell.user_ns.pop(name, None)
        setattr(builtins, name, sys.exit)
    vars(builtins)["get_ipython"] = shell.get_ipython
    sys.excepthook = sys.__excepthook__
    atexit.unregister(shell.atexit_operations)
    return shell
