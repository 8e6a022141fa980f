"""Answers the Open Inference Protocol's HTTP requests for one model. It knows nothing of Ray or of sockets."""

import re
import zlib
from collections.abc import AsyncIterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import stretto
from stretto.ray._batching import Batcher, most_rows
from stretto.ray._protocol import RequestError, decode_request, describe, encode_json, encode_response
from stretto.ray._workers import expect_stateless

_VERSION = "1"
_JSON_SIZE = "inference-header-content-length"
_MODEL_PATH = re.compile(r"/v2/models/(?P<name>[^/]+)(/versions/(?P<version>[^/]+))?(?P<action>/ready|/infer)?")


@dataclass(frozen=True)
class Settings:
    name: str
    max_batch_size: int | None
    max_request_bytes: int

    def __post_init__(self) -> None:
        if not re.fullmatch(r"\w[\w.-]*", self.name, re.ASCII):
            raise stretto.InvalidArgumentError(f"name must be of letters, digits, _, . and -, not {self.name!r}")
        if self.max_request_bytes < 1 or (self.max_batch_size is not None and self.max_batch_size < 1):
            raise stretto.InvalidArgumentError("max_batch_size and max_request_bytes must be 1 or more")


class Reply(NamedTuple):
    body: bytes
    status: int
    headers: dict[str, str]


def _json_reply(message: Mapping[str, Any], status: int = 200) -> Reply:
    return Reply(encode_json(message), status, {"content-type": "application/json"})


def _size_in(headers: Mapping[str, str], name: str) -> int | None:
    if name in headers and not re.fullmatch("[0-9]{1,18}", headers[name]):
        raise RequestError(f"the header {name} must be a count of bytes")
    return int(headers[name]) if name in headers else None


class Server:
    def __init__(self, engine: stretto.Engine, settings: Settings) -> None:
        self._engine = expect_stateless(engine)
        self._name = settings.name
        self._limit = settings.max_request_bytes
        self._output_names = [port.name for port in engine.outputs]
        self._batcher = Batcher(engine, most_rows(engine, settings.max_batch_size))

    async def answer(self, method: str, path: str, headers: Mapping[str, str], body: AsyncIterable[bytes]) -> Reply:
        """The headers' names are in lower case. The body is read only as far as it is needed."""
        try:
            description = self._description_at(path.removesuffix("/"))
            allowed = "POST" if description is None else "GET"
            if method != allowed:
                reply = _json_reply({"error": f"this path takes {allowed}, not {method}"}, 405)
                return reply._replace(headers=reply.headers | {"allow": allowed})
            return await self._infer(headers, body) if description is None else _json_reply(description)
        except RequestError as error:
            return _json_reply({"error": str(error)}, error.status)
        except stretto.Error as error:
            statuses = {stretto.LimitError: 413, stretto.InternalError: 500}
            return _json_reply({"error": str(error)}, statuses.get(type(error), 400))

    def _description_at(self, path: str) -> dict[str, Any] | None:
        """None for the path of inference."""
        if path == "/v2":
            return {"name": "stretto", "version": stretto.__version__, "extensions": ["binary_tensor_data"]}
        if path in ("/v2/health/live", "/v2/health/ready"):
            return {path.rpartition("/")[2]: True}
        match = _MODEL_PATH.fullmatch(path)
        if match is None:
            raise RequestError(f"there is no such path; the model is at /v2/models/{self._name}", 404)
        if match["name"] != self._name or match["version"] not in (None, _VERSION):
            raise RequestError(f'there is no such model; this server has "{self._name}", in version {_VERSION}', 404)
        if match["action"]:
            return {"name": self._name, "ready": True} if match["action"] == "/ready" else None
        return {
            "name": self._name,
            "versions": [_VERSION],
            "platform": "stretto",
            "inputs": [describe(port) for port in self._engine.inputs],
            "outputs": [describe(port) for port in self._engine.outputs],
        }

    async def _infer(self, headers: Mapping[str, str], body: AsyncIterable[bytes]) -> Reply:
        content = await self._read(headers, body)
        request = decode_request(content, _size_in(headers, _JSON_SIZE), self._output_names, self._limit)
        outputs, requests_in_run = await self._batcher.run(request.inputs)
        fields = {
            "model_name": self._name,
            "model_version": _VERSION,
            "parameters": {"requests_in_run": requests_in_run},
        }
        content, json_size = encode_response(request, outputs, fields)
        if json_size is None:
            return Reply(content, 200, {"content-type": "application/json"})
        return Reply(content, 200, {"content-type": "application/octet-stream", _JSON_SIZE: str(json_size)})

    async def _read(self, headers: Mapping[str, str], body: AsyncIterable[bytes]) -> bytes:
        """The limit holds for what is announced, for what arrives and for what that inflates to."""
        encoding = headers.get("content-encoding", "identity").lower()
        if encoding not in ("identity", "gzip", "deflate"):
            raise RequestError("the content's encoding must be gzip, deflate or none", 415)
        self._expect_within_limit(_size_in(headers, "content-length") or 0)
        pieces, size = [], 0
        async for piece in body:
            self._expect_within_limit(size := size + len(piece))
            pieces.append(piece)
        return b"".join(pieces) if encoding == "identity" else self._inflate(b"".join(pieces))

    def _inflate(self, content: bytes) -> bytes:
        stream = zlib.decompressobj(zlib.MAX_WBITS | 32)  # either header
        try:
            content = stream.decompress(content, self._limit + 1)
        except zlib.error as error:
            raise RequestError(f"the compressed content is damaged: {error}") from None
        self._expect_within_limit(len(content))
        if not stream.eof or stream.unused_data:
            raise RequestError("the compressed content is cut short, or has more after its end")
        return content

    def _expect_within_limit(self, size: int) -> None:
        if size > self._limit:
            raise RequestError(f"the request is larger than the limit of {self._limit} bytes", 413)
