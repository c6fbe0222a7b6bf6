from typing import Any

from azure_functions_agents import ToolContext, workflow_tool

NEXT = {"ordered": "packed", "packed": "shipped", "shipped": "delivered"}


@workflow_tool
def track(args: dict[str, Any], context: ToolContext) -> dict[str, str]:
    """Stands for a carrier's API: the parcel is one stage further at each call."""
    context.state["stage"] = NEXT.get(context.state.get("stage", "ordered"), "delivered")
    return {"parcel": args["parcel"], "stage": context.state["stage"]}
