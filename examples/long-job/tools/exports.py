import asyncio
from typing import Any

from azure_functions_agents import workflow_tool


@workflow_tool
async def export_rows(args: dict[str, Any]) -> dict[str, int]:
    """Stands for slow work: a second for each hundred rows."""
    await asyncio.sleep(args["count"] / 100)
    return {"exported": args["count"]}
