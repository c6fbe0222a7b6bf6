"""A Python tool with a side effect that a test can count."""

import json

from support.app import App

SOURCE = '''
import os
import time
from pathlib import Path

from azure_functions_agents import tool

FOLDER = Path({folder!r})


@tool
def send_mail(to: str, slowly: bool = False) -> str:
    """Sends a mail."""
    with (FOLDER / "sent").open("a") as sent:
        sent.write(to + os.linesep)
    while slowly and not (FOLDER / "released").exists():
        time.sleep(0.01)
    return f"sent to {{to}}"
'''


def mail(to: str, slowly: bool = False) -> str:
    """The script of a call of `send_mail`. A slow one sends, and returns once it is released."""
    return "@call send_mail " + json.dumps({"to": to} | ({"slowly": True} if slowly else {}))


class Mailer:
    """Gives the app the tool `send_mail`."""

    def __init__(self, app: App) -> None:
        self._folder = app.scratch / "mail"
        self._folder.mkdir()
        (self._folder / "sent").touch()
        app.write("tools/send_mail.py", SOURCE.format(folder=str(self._folder)))

    @property
    def sent(self) -> list[str]:
        return (self._folder / "sent").read_text().split()

    def release(self) -> None:
        (self._folder / "released").touch()
