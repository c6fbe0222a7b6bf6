"""A stand-in for a shop's order system: `ORDERS_KEY=... python orders.py [PORT]`.

It believes whoever holds its key about who the customer is, and forgets refunds when it stops.
"""

import hmac
import json
import os
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import unquote

Order = dict[str, str]

KEY = os.environ["ORDERS_KEY"].encode()
ORDERS: dict[str, dict[str, Order]] = {
    "alice": {
        "A-100": {"item": "Kettle", "total": "39.00 EUR", "status": "delivered"},
        "A-101": {"item": "Teapot", "total": "24.50 EUR", "status": "shipped"},
    },
    "bob": {"B-200": {"item": "Desk lamp", "total": "58.00 EUR", "status": "delivered"}},
}


def answer(method: str, steps: list[str], body: bytes) -> tuple[int, object]:
    match method, steps:
        case "GET", ["customers", customer, "orders"]:
            return 200, ORDERS.get(customer, {})
        case "GET", ["customers", customer, "orders", order] if order in ORDERS.get(customer, {}):
            return 200, ORDERS[customer][order]
        case "POST", ["customers", customer, "orders", order, "refund"]:
            if order in ORDERS.get(customer, {}):
                return refund(ORDERS[customer][order], body)
    return 404, {"error": "no such order"}


def refund(order: Order, body: bytes) -> tuple[int, object]:
    if order["status"] == "refunded":
        return 409, {"error": "already refunded"}
    try:
        reason = str(json.loads(body)["reason"])
    except (ValueError, KeyError, TypeError):
        return 400, {"error": "the body needs a reason"}
    order.update(status="refunded", reason=reason)
    return 200, order


class Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        if not hmac.compare_digest(self.headers.get("X-Api-Key", "").encode(), KEY):
            self.reply(401, {"error": "wrong key"})
            return
        # Split first, so that an escaped slash stays inside its value.
        steps = [unquote(step) for step in self.path.split("/")[1:]]
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.reply(*answer(self.command, steps, body))

    do_POST = do_GET

    def reply(self, status: int, value: object) -> None:
        content = json.dumps(value).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(content)))
        self.end_headers()
        self.wfile.write(content)


if __name__ == "__main__":
    server = HTTPServer(("127.0.0.1", int(sys.argv[1]) if sys.argv[1:] else 8081), Handler)
    print(f"Orders at http://127.0.0.1:{server.server_port}/", flush=True)
    server.serve_forever()
