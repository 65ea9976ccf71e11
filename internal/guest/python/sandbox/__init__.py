"""What code in a Cubby sandbox can ask of the world outside it.

Each MCP server's tools are functions under /mnt/servers:

    from servers.crm import list_deals
"""

from sandbox._errors import ToolDenied, ToolError
from sandbox._log import log
from sandbox._remote import remote
from sandbox._search import search_tools
from sandbox.wrapping import call_tool

__all__ = ["ToolDenied", "ToolError", "call_tool", "log", "remote", "search_tools"]
