"""Where tokens come from: a managed-identity endpoint and the Azure CLI, both fake."""

import json
import shlex
import time
from pathlib import Path

import jwt

from support.loopback import LoopbackServer, Reply, Request, json_reply

SIGNING_KEY = "nobody checks the signature of these tokens"


def bearer(headers: dict[str, str]) -> tuple[str, str]:
    """(resource, client id) of the managed-identity token that a request carried."""
    token = headers["authorization"].removeprefix("Bearer ")
    claims = jwt.decode(token, SIGNING_KEY, ["HS256"], options={"verify_aud": False})
    return claims["aud"], claims["appid"]


class ManagedIdentity(LoopbackServer):
    """App Service's token endpoint. Its tokens pass Azurite's `--oauth basic`."""

    secret = "identity-header-secret"

    def __init__(self) -> None:
        self.issued: list[tuple[str, str]] = []  # (resource, client id or "system")
        self.lifetime = 3600
        self.refusing = False

    @property
    def settings(self) -> dict[str, str]:
        return {"IDENTITY_ENDPOINT": f"{self.url}/msi/token", "IDENTITY_HEADER": self.secret}

    def answer(self, request: Request) -> Reply:
        if self.refusing or request.headers.get("x-identity-header") != self.secret:
            return json_reply(400, {"statusCode": 400, "message": "No such managed identity."})
        resource, client = request.query["resource"], request.query.get("client_id", "system")
        self.issued.append((resource, client))
        now = int(time.time())
        claims = {"aud": resource, "appid": client, "iss": "https://sts.windows.net/test/"}
        claims |= {"iat": now - 60, "nbf": now - 60, "exp": now + self.lifetime}
        token = {"access_token": jwt.encode(claims, SIGNING_KEY), "token_type": "Bearer"}
        return json_reply(200, token | {"expires_on": str(claims["exp"]), "resource": resource})


class AzureCli:
    """`az` and `azd` in a folder for the front of PATH. They hide the developer's own."""

    token = "token-from-az"

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._log = folder / "calls"
        folder.mkdir()
        self._log.touch()
        for name in ("az", "azd"):
            self._install(name, "echo 'Not signed in.' >&2; exit 1")

    def sign_in(self) -> None:
        expiry = int(time.time()) + 3600
        reply = json.dumps({"accessToken": self.token, "expires_on": expiry, "tokenType": "Bearer"})
        self._install(
            "az", f'echo "$*" >> {shlex.quote(str(self._log))}; echo {shlex.quote(reply)}'
        )

    @property
    def calls(self) -> list[str]:
        """The arguments of each call since `sign_in`."""
        return self._log.read_text().splitlines()

    def _install(self, name: str, script: str) -> None:
        (self.folder / name).write_text(f"#!/bin/sh\n{script}\n")
        (self.folder / name).chmod(0o755)
