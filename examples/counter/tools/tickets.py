from typing import Any

from azure_functions_agents import ToolContext, workflow_tool


@workflow_tool
def next_number(args: dict[str, Any], context: ToolContext) -> int:
    """Counts once for each task, however often a crash makes it run."""
    number: int = context.shared.update("tickets", lambda last: (last or 0) + 1)
    return number
