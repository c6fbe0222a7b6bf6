from azure_functions_agents import ToolContext, tool


@tool(idempotent=True)
def note_problem(order_id: str, problem: str, context: ToolContext) -> dict[str, str]:
    """Records what is wrong with an order, and gives all problems of this conversation."""
    problems: dict[str, str] = context.state.setdefault("problems", {})
    problems[order_id] = problem
    return problems
