"""What callers sign in with: an OpenID Connect issuer, Easy Auth's header and a back end's."""

import base64
import json
import time
from functools import cache
from typing import Any

import jwt
from cryptography.hazmat.primitives.asymmetric import ec, ed25519, rsa

from support.loopback import LoopbackServer, Reply, Request, json_reply

Headers = dict[str, str]

AUDIENCE = "api://agents"
TRUSTED_HEADER = {"mode": "function", "trust_user_header": True}


@cache
def private_key(name: str) -> Any:
    """One key for each name. Names that start with `ec` and `ed` get keys of those kinds."""
    if name.startswith("ec"):
        return ec.generate_private_key(ec.SECP256R1())
    if name.startswith("ed"):
        return ed25519.Ed25519PrivateKey.generate()
    return rsa.generate_private_key(65537, 2048)


def algorithm_of(name: str) -> str:
    return {"ec": "ES256", "ed": "EdDSA"}.get(name[:2], "RS256")


def public_jwk(name: str, **more: Any) -> dict[str, Any]:
    kind = jwt.get_algorithm_by_name(algorithm_of(name))
    return {**kind.to_jwk(private_key(name).public_key(), as_dict=True), "kid": name, **more}


class Issuer(LoopbackServer):
    """Publishes `keys`, unless it is `down`. `requests` holds the paths that were asked for."""

    def __init__(self) -> None:
        self.keys: list[Any] = [public_jwk("first")]
        self.down = False
        self.requests: list[str] = []

    def answer(self, request: Request) -> Reply:
        self.requests.append(request.path)
        document = {
            "/.well-known/openid-configuration": {
                "issuer": self.url,
                "jwks_uri": f"{self.url}/keys",
            },
            "/keys": {"keys": self.keys},
        }.get(request.path)
        return json_reply(500 if self.down else 200 if document else 404, document)

    def auth(self, **options: Any) -> dict[str, Any]:
        """An `http_auth` that accepts this issuer's tokens."""
        return {"mode": "jwt", "jwt": {"issuer": self.url, "audience": [AUDIENCE], **options}}

    def claims(self, **changes: Any) -> dict[str, Any]:
        """Those of a valid token. A change to None removes a claim."""
        valid = {"iss": self.url, "aud": AUDIENCE, "sub": "user-1", "exp": int(time.time()) + 900}
        return {name: value for name, value in (valid | changes).items() if value is not None}

    def token(
        self, key: str = "first", header: dict[str, Any] | None = None, **changes: Any
    ) -> str:
        header = {"kid": key, "alg": algorithm_of(key)} | (header or {})
        header = {name: value for name, value in header.items() if value is not None}
        payload = json.dumps(self.claims(**changes)).encode()
        return jwt.PyJWS().encode(payload, private_key(key), header["alg"], header)


def bearer(token: str) -> Headers:
    return {"authorization": f"Bearer {token}"}


def principal(*claims: tuple[str, str], **members: Any) -> Headers:
    """The header that Easy Auth adds."""
    listed = {"claims": [{"typ": name, "val": value} for name, value in claims]} if claims else {}
    text = json.dumps({"auth_typ": "aad", **listed, **members})
    return {"x-ms-client-principal": base64.b64encode(text.encode()).decode()}


def user(name: str, *roles: str, tenant: str = "") -> Headers:
    """What a back end sends under `TRUSTED_HEADER`."""
    return {
        "x-agenthost-user": name,
        "x-agenthost-roles": ", ".join(roles),
        "x-agenthost-tenant": tenant,
    }


def chat_api(auth: Any) -> dict[str, Any]:
    """The front matter of a chat agent with this `http_auth`."""
    return {"builtin_endpoints": {"chat_api": True, "http_auth": auth}}
