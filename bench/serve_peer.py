"""Serves the HTTP functions of the app in the working folder on the unpatched Python runtime.

There is no Functions host, so the runtime is spared the gRPC call and the FastAPI layer that it
pays for in Azure.
"""

import os
from importlib import import_module
from pathlib import Path

import uvicorn
from starlette.routing import Route, Router

app = import_module("azure_functions_agents").create_function_app(Path.cwd())
routes = [
    Route(f"/{function.get_trigger().route}", function.get_user_function(), methods=["POST"])
    for function in app.get_functions()
    if function.is_http_function()
]
uvicorn.run(
    Router(routes),
    host="127.0.0.1",
    port=int(os.environ["FUNCTIONS_CUSTOMHANDLER_PORT"]),
    log_level="warning",
    access_log=False,
    proxy_headers=False,
    ws="none",
    backlog=4096,
    timeout_keep_alive=120,
)
