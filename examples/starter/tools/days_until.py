from datetime import date

from azure_functions_agents import tool


@tool(idempotent=True)
def days_until(day: date) -> int:
    """How many days there are from today to a date."""
    return (day - date.today()).days
