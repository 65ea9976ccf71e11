"""The name under which code asks for other machines."""

from typing import NoReturn


def remote(*args: object, **options: object) -> NoReturn:
    """Raise RuntimeError: this release runs all code in the one sandbox."""
    raise RuntimeError(
        "remote execution is not available in this release; "
        "call the function directly, or use concurrent.futures inside this sandbox"
    )
