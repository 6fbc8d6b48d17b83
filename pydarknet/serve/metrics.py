"""Counts and timings, for Prometheus."""

import time

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from pydarknet.serve.service import Service


class MetricsMiddleware:
    """Counts and times requests by route. Counting by path would let a client create any number of labels."""

    def __init__(self, app: ASGIApp, service: Service, registry: CollectorRegistry) -> None:
        self._app = app
        self._requests = Counter("pydarknet_requests", "Requests answered", ["route", "status"], registry=registry)
        self._seconds = Histogram(
            "pydarknet_request_seconds", "Time until the response starts", ["route"], registry=registry
        )
        active = Gauge("pydarknet_requests_in_hand", "Requests that are waiting or running", registry=registry)
        active.set_function(lambda: service.active_requests)
        ProcessCollector(registry=registry)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        start = time.perf_counter()

        async def count_and_send(message: Message) -> None:
            if message["type"] == "http.response.start":
                route = getattr(scope.get("route"), "path", "other")
                self._requests.labels(route, message["status"]).inc()
                self._seconds.labels(route).observe(time.perf_counter() - start)
            await send(message)

        await self._app(scope, receive, count_and_send)
