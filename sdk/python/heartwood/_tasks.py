"""Submits tasks and waits for them, through the gateway's JSON over HTTP."""

from __future__ import annotations

import base64
import http.client
import json
import math
import os
import ssl
import time
import uuid
from collections.abc import Callable
from datetime import timedelta
from typing import Any

from ._arguments import seconds_in, text_in
from ._errors import HeartwoodError, TaskFailed, not_supervised

POOLS = "heartwood.pool.v1.PoolService"
SUPERVISOR = "heartwood.supervisor.v1.SupervisorService"
MAX_AMOUNT = 1e12
MAX_DATA_BYTES = 4 * 1024 * 1024
# How long the gateway or the pool-manager may stay away before a call fails.
PATIENCE_SECONDS = 60
RETRY_SECONDS = 0.1
ANSWER_SECONDS = 15
LONGEST_POLL_SECONDS = 20
ENDS = ("TASK_STATE_SUCCEEDED", "TASK_STATE_DEAD", "TASK_STATE_CANCELLED")


def _encode(payload: Any) -> dict[str, str]:
    if isinstance(payload, (bytes, bytearray, memoryview)):
        data = bytes(payload)
        encoded = {"raw": base64.b64encode(data).decode()}
    else:
        encoded = {"json": json.dumps(payload, allow_nan=False, ensure_ascii=False, separators=(",", ":"))}
        data = encoded["json"].encode()
    if len(data) > MAX_DATA_BYTES:
        message = f"the payload is {len(data)} bytes, and the limit is {MAX_DATA_BYTES}"
        raise HeartwoodError(message, "PAYLOAD_TOO_LARGE")
    return encoded


def _decode(data: dict[str, str]) -> Any:
    return base64.b64decode(data["raw"]) if "raw" in data else json.loads(data.get("json", "null"))


def _refusal(response: http.client.HTTPResponse, body: bytes) -> HeartwoodError:
    try:
        message = json.loads(body)["message"]
    except (ValueError, KeyError, TypeError):
        message = f"the gateway answered {response.status} {response.reason}"
    return HeartwoodError(message, response.getheader("heartwood-reason", ""))


class Tasks:
    """Calls ride out a restart of the gateway or the pool-manager, and queue nothing twice.

    In a child or a task, the defaults reach its own instance. Elsewhere, give the instance's HOST:PORT and a
    token. Any number of threads may share one.
    """

    def __init__(self, address: str | None = None, token: str | None = None) -> None:
        self._address = address or os.environ.get("HEARTWOOD_ADDRESS")
        self._token = token or os.environ.get("HEARTWOOD_TOKEN", "")
        self._tls: ssl.SSLContext | None = None
        if "HEARTWOOD_TLS_CA" in os.environ or "HEARTWOOD_TLS_CERT" in os.environ:
            self._tls = ssl.create_default_context(cafile=os.environ.get("HEARTWOOD_TLS_CA") or None)
            if os.environ.get("HEARTWOOD_TLS_CERT"):
                self._tls.load_cert_chain(
                    os.environ["HEARTWOOD_TLS_CERT"], os.environ.get("HEARTWOOD_TLS_KEY")
                )

    def submit(
        self,
        pool: str,
        name: str,
        payload: Any = None,
        *,
        priority: int = 0,
        key: str | None = None,
        group: str | None = None,
        delay: float | timedelta = 0,
    ) -> str:
        """The task's id, once it is on disk. A payload is bytes, or anything that JSON can hold."""
        task = {
            "name": text_in("name", name),
            "payload": _encode(payload),
            "priority": priority,
            "key": "" if key is None else text_in("key", key),
            "group": "" if group is None else text_in("group", group),
            "delay": f"{seconds_in('delay', delay):.3f}s",
        }
        # With a request id, a call that is repeated queues nothing twice.
        request = {"pool": text_in("pool", pool), "tasks": [task], "request_id": str(uuid.uuid4())}
        return str(self._call(f"{POOLS}/SubmitTasks", lambda _: request)["ids"][0])

    def result(self, id: str, *, timeout: float | timedelta | None = None) -> Any:
        """The task's result, once it has succeeded. Raises TaskFailed if it does not.

        After `timeout` it raises TimeoutError, and the task carries on.
        """
        text_in("a task's id", id)
        deadline = math.inf if timeout is None else time.monotonic() + seconds_in("timeout", timeout)
        while True:
            task = self._call(f"{POOLS}/GetTask", lambda wait: {"id": id, "wait": f"{wait:.3f}s"}, deadline)[
                "task"
            ]
            if task["state"] == "TASK_STATE_SUCCEEDED":
                return _decode(task.get("result", {}))
            if task["state"] in ENDS:
                raise TaskFailed(task)
            if time.monotonic() >= deadline:
                raise TimeoutError(f"task {id} has not ended in time")

    def run(
        self,
        pool: str,
        name: str,
        payload: Any = None,
        *,
        priority: int = 0,
        key: str | None = None,
        group: str | None = None,
        delay: float | timedelta = 0,
        timeout: float | timedelta | None = None,
    ) -> Any:
        """`submit`, and then `result`."""
        if timeout is not None:
            seconds_in("timeout", timeout)
        id = self.submit(pool, name, payload, priority=priority, key=key, group=group, delay=delay)
        return self.result(id, timeout=timeout)

    def _report_spend(self, meter: str, amount: float, id: str | None) -> None:
        if isinstance(amount, (bool, str, bytes)):
            raise TypeError(f"an amount must be a number, not {amount!r:.200}")
        if not 0 <= float(amount) <= MAX_AMOUNT:
            raise ValueError(f"an amount must be a number from 0 to 1e12, not {amount!r}")
        # With an id, a call that is repeated counts nothing twice.
        own_id = str(uuid.uuid4()) if id is None else text_in("id", id)
        request = {"meter": text_in("meter", meter), "amount": float(amount), "id": own_id}
        if self._address:
            self._call(f"{SUPERVISOR}/ReportSpend", lambda _: request)

    def _before_request(self) -> float:
        """Returns the longest that the request may be held back for."""
        return LONGEST_POLL_SECONDS

    def _call(
        self,
        method: str,
        request_for: Callable[[float], object],
        deadline: float = math.inf,
        answer_seconds: float = ANSWER_SECONDS,
    ) -> Any:
        """`request_for` is given the seconds for which the answer may be held back."""
        if not self._address:
            raise not_supervised("a task")
        give_up_at = math.inf
        while True:
            wait = max(min(self._before_request(), LONGEST_POLL_SECONDS, deadline - time.monotonic()), 0)
            try:
                response, body = self._post(self._address, method, request_for(wait), wait + answer_seconds)
            except (ssl.SSLCertVerificationError, http.client.InvalidURL) as error:
                raise HeartwoodError(f"{self._address} cannot be called: {error}", "UNREACHABLE") from error
            # A gateway that stops while it answers leaves a body that is cut short, which is no OSError.
            except (OSError, http.client.HTTPException) as error:
                failure = HeartwoodError(f"{self._address} does not answer: {error}", "UNREACHABLE")
            else:
                if response.status == 200:
                    return json.loads(body)
                failure = _refusal(response, body)
                if response.status not in (503, 504) or failure.reason == "SHUTTING_DOWN":
                    raise failure
            if time.monotonic() >= deadline:
                raise TimeoutError(str(failure)) from failure
            give_up_at = min(give_up_at, time.monotonic() + PATIENCE_SECONDS)
            if time.monotonic() >= give_up_at:
                raise failure
            time.sleep(RETRY_SECONDS)

    def _post(
        self, address: str, method: str, request: object, timeout: float
    ) -> tuple[http.client.HTTPResponse, bytes]:
        # Unlike urllib, http.client never sends the token to a proxy that the environment names.
        connection = (
            http.client.HTTPSConnection(address, timeout=timeout, context=self._tls)
            if self._tls
            else http.client.HTTPConnection(address, timeout=timeout)
        )
        try:
            connection.request(
                "POST",
                f"/{method}",
                json.dumps(request, ensure_ascii=False).encode(),
                {"content-type": "application/json", "authorization": f"Bearer {self._token}"},
            )
            response = connection.getresponse()
            return response, response.read()
        finally:
            connection.close()
