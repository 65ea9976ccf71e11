"""The exceptions that tool calls raise."""


class ToolError(Exception):
    """A tool call failed.

    `kind` is "error" when the outcome is known, "unknown" when the call may have
    taken effect, and "denied" when it was not allowed. `tool` is "server.tool".
    """

    __module__ = "sandbox"

    def __init__(self, message: str, *, kind: str = "error", tool: str | None = None) -> None:
        super().__init__(message)
        self.kind = kind
        self.tool = tool


class ToolDenied(ToolError):
    """A tool call was not allowed, and was not sent."""

    __module__ = "sandbox"

    def __init__(self, message: str, *, tool: str | None = None) -> None:
        super().__init__(message, kind="denied", tool=tool)
