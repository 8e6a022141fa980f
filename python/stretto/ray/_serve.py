"""Puts the inference server on Ray Serve."""

from collections.abc import Mapping
from typing import Any

import stretto
from stretto.ray._server import Server, Settings
from stretto.ray._workers import Loader, Model, import_ray, loader_of, resources_of

# A replica can join only the requests that Ray lets it hold: enough for the batch that runs, and for the next.
_LEAST_ONGOING = 64
# Ray's proxy holds the bodies of those that wait for a replica, and answers 503 to any more.
_MOST_QUEUED = 256


class _Replica:
    def __init__(self, load: Loader, settings: Settings) -> None:
        self._server = Server(load(), settings)

    async def __call__(self, request: Any) -> Any:
        from starlette.responses import Response

        path = request.scope["path"].removeprefix(request.scope.get("root_path", ""))
        return Response(*await self._server.answer(request.method, path, request.headers, request.stream()))


def deployment(
    model: Model,
    name: str = "model",
    *,
    replicas: int = 1,
    threads: int = 1,
    max_batch_size: int | None = None,
    max_request_bytes: int = 64 << 20,
    deployment_options: Mapping[str, Any] | None = None,
    **options: Any,
) -> Any:
    """An application for `ray.serve.run` that speaks the Open Inference Protocol.

    Args:
        model: An engine, a model's bytes, or a path that is the same on every node.
        name: The model's, as in /v2/models/NAME/infer.
        replicas: How many processes hold an engine. Each reserves `threads` cores, and on `cuda` a GPU.
        threads: How many threads each run may use.
        max_batch_size: The most rows to join into one run; giving it says that the rows of the first axis are
            independent. By default 32 if the file names that axis as a batch, and otherwise 1.
        max_request_bytes: A larger request, before or after decompression, gets the status 413.
        deployment_options: Those of `ray.serve.deployment`, which replace the ones that follow from the above.
        options: Those of `stretto.load`.
    """
    settings = Settings(name, max_batch_size, max_request_bytes)
    load = loader_of(model, options | {"threads": threads})
    chosen = {
        "name": name,
        "num_replicas": replicas,
        "ray_actor_options": resources_of(load),
        "max_ongoing_requests": max(_LEAST_ONGOING, 2 * (max_batch_size or 0)),
        "max_queued_requests": _MOST_QUEUED,
    }
    return import_ray("ray.serve").deployment(_Replica, **chosen | dict(deployment_options or {})).bind(load, settings)


def serve(model: Model, name: str = "model", *, host: str = "127.0.0.1", port: int = 8000, **options: Any) -> str:
    """Deploys the model on the current Ray cluster, in place of any that this function deployed before.

    It returns the server's URL once that answers, and `ray.serve.shutdown()` ends it. The server has no
    authentication, so it listens on loopback unless `host` says otherwise. The options are those of `deployment`.
    """
    application = deployment(model, name, **options)
    ray_serve = import_ray("ray.serve")
    ray_serve.start(proxy_location="HeadOnly", http_options={"host": host, "port": port})
    # Where Serve runs already, it only logs that it ignores the address. It has no public way to ask for that.
    actual = import_ray("ray.serve.context")._get_global_client().http_config
    if (actual.host, actual.port) != (host, port):
        raise stretto.InvalidArgumentError(
            f"Ray Serve listens on {actual.host}, port {actual.port}; name those, or call ray.serve.shutdown() first"
        )
    ray_serve.run(application, name="stretto", route_prefix="/")
    return f"http://{f'[{host}]' if ':' in host else host}:{port}"
