"""Where telemetry goes: an OTLP receiver, and a stand-in for Application Insights."""

import gzip
import json
import ssl
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from opentelemetry.proto.collector.metrics.v1.metrics_service_pb2 import ExportMetricsServiceRequest
from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import ExportTraceServiceRequest

from support.azurite import write_certificate
from support.loopback import LoopbackServer, Reply, Request, json_reply
from support.process import eventually

Json = dict[str, Any]


@dataclass
class Span:
    name: str
    trace: str
    id: str
    parent: str
    attributes: Json
    events: list[str]
    failed: bool
    scope: str
    resource: Json

    @property
    def traceparent(self) -> str:
        return f"00-{self.trace}-{self.id}-01"

    def under(self, prefix: str) -> Json:
        pairs = self.attributes.items()
        return {key.removeprefix(prefix): value for key, value in pairs if key.startswith(prefix)}


def plain(attributes: Iterable[Any]) -> Json:
    pairs = [(it.key, getattr(it.value, it.value.WhichOneof("value"))) for it in attributes]
    assert len(dict(pairs)) == len(pairs), f"an attribute is set twice: {pairs}"
    return dict(pairs)


class Collector(LoopbackServer):
    """Takes OTLP over HTTP, and decodes it with OpenTelemetry's own package."""

    def __init__(self) -> None:
        self.requests: list[Request] = []
        self.status = 200

    def answer(self, request: Request) -> Reply:
        self.requests.append(request)
        return Reply(self.status, b"", {"content-type": "application/x-protobuf"})

    def _bodies(self, path: str) -> list[bytes]:
        return [request.content for request in self.requests if request.path == path]

    def spans(self) -> list[Span]:
        """In the order in which they ended."""
        return [
            Span(
                span.name,
                span.trace_id.hex(),
                span.span_id.hex(),
                span.parent_span_id.hex(),
                plain(span.attributes),
                [event.name for event in span.events],
                span.status.code == span.status.STATUS_CODE_ERROR,
                scope.scope.name,
                plain(resource.resource.attributes),
            )
            for body in self._bodies("/v1/traces")
            for resource in ExportTraceServiceRequest.FromString(body).resource_spans
            for scope in resource.scope_spans
            for span in scope.spans
        ]

    def named(self, name: str, count: int = 1) -> list[Span]:
        """Waits for `count` spans of this name."""

        def found() -> list[Span]:
            return [span for span in self.spans() if span.name == name]

        eventually(lambda: len(found()) >= count, f"{count} of the span {name!r}")
        return found()

    def one(self, name: str) -> Span:
        [span] = self.named(name)
        return span

    def tree(self, root: Span) -> Any:
        children = [self.tree(span) for span in self.spans() if span.parent == root.id]
        return {root.name: children} if children else root.name

    def metrics(self) -> dict[str, int]:
        """Each counter's total and each histogram's count, in the last export."""
        return {
            metric.name: sum(point.as_int for point in metric.sum.data_points)
            + sum(point.count for point in metric.histogram.data_points)
            for body in self._bodies("/v1/metrics")[-1:]
            for resource in ExportMetricsServiceRequest.FromString(body).resource_metrics
            for scope in resource.scope_metrics
            for metric in scope.metrics
        }


class Insights(LoopbackServer):
    """The ingestion endpoint, over TLS. It accepts every item."""

    key = "00000000-0000-4000-8000-00000000000a"

    def __init__(self, folder: Path) -> None:
        self.requests: list[Request] = []
        self.items: list[Json] = []
        self.certificate = folder / "certificate.pem"
        write_certificate(self.certificate, folder / "key.pem")
        self.tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.tls.load_cert_chain(self.certificate, folder / "key.pem")

    @property
    def settings(self) -> dict[str, str]:
        connection = f"InstrumentationKey={self.key}; IngestionEndpoint={self.url}/;"
        return {
            "APPLICATIONINSIGHTS_CONNECTION_STRING": connection,
            "SSL_CERT_FILE": str(self.certificate),
        }

    def answer(self, request: Request) -> Reply:
        self.requests.append(request)
        self.items += (items := json.loads(gzip.decompress(request.content)))
        count = len(items)
        return json_reply(200, {"itemsReceived": count, "itemsAccepted": count, "errors": []})

    def of_type(self, kind: str) -> list[Json]:
        return [item for item in self.items if item["data"]["baseType"] == kind]
