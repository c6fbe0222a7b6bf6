import asyncio

from azure_functions_agents import tool


@tool
async def pause(seconds: float) -> str:
    """Waits for that many seconds."""
    await asyncio.sleep(seconds)
    return "paused"
