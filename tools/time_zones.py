"""Clock arithmetic, which a language model gets wrong around daylight saving."""

from datetime import datetime
from functools import cache
from zoneinfo import ZoneInfo, available_timezones

from pydantic import BaseModel, Field, NaiveDatetime

from azure_functions_agents import ToolError, tool


class Meeting(BaseModel):
    start: NaiveDatetime = Field(description="Local date and time, such as 2030-03-18T15:00.")
    zone: str = Field(description="Where that is: an IANA zone, such as Europe/Oslo.")
    other_zones: list[str] = Field(min_length=1, description="The zones of those who attend.")


@tool(idempotent=True)
def get_time(city: str) -> str:
    """The time now in a large city or an IANA zone."""
    return f"{datetime.now(_zone(city)):%H:%M on %A %Y-%m-%d}"


@tool(schema=Meeting, idempotent=True)
def convert_time(meeting: Meeting) -> dict[str, str]:
    """A meeting's start in other time zones."""
    start = meeting.start.replace(tzinfo=_zone(meeting.zone))
    if start.utcoffset() != start.replace(fold=1).utcoffset():
        raise ToolError(f"the clocks change in {meeting.zone} at that time; choose another")
    return {
        name: f"{start.astimezone(_zone(name)):%A %Y-%m-%d %H:%M}" for name in meeting.other_zones
    }


def _zone(place: str) -> ZoneInfo:
    key = _zone_keys().get(place.strip().lower().replace(" ", "_"))
    if key is None:
        raise ToolError(f"no zone is named {place!r}; give an IANA zone, such as Asia/Kolkata")
    return ZoneInfo(key)


@cache
def _zone_keys() -> dict[str, str]:
    keys = sorted(available_timezones(), reverse=True)
    cities = {key.rpartition("/")[2].lower(): key for key in keys if not key.startswith("Etc/")}
    return cities | {key.lower(): key for key in keys}
