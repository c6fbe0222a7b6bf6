from azure_functions_agents import tool


@tool
def add(a: int, b: int) -> int:
    """Adds two whole numbers."""
    return a + b
