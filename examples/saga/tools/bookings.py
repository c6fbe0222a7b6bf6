from typing import Any

from azure_functions_agents import ToolContext, WorkflowTerminalError, workflow_tool


@workflow_tool
def book(args: dict[str, Any], context: ToolContext) -> str:
    """Stands for a booking. A real service would get the key, so that a retry books nothing."""
    return f"{args['what']}-{context.idempotency_key[:8]}"


@workflow_tool
def cancel(args: dict[str, Any]) -> str:
    """Stands for its cancellation."""
    return f"cancelled {args['booking']}"


@workflow_tool
def charge(args: dict[str, Any]) -> str:
    """Stands for a payment, which the card `expired` fails."""
    if args["card"] == "expired":
        raise WorkflowTerminalError("card_declined", "the card has expired")
    return "paid"
