"""Serves a function as a REST route, and has pydantic check its parameters.

A parameter after `request` comes from the path if that names it, from a header if it is marked
`IN_HEADER`, and otherwise from the query. FastAPI does as much, but takes 0.1 s to import.
"""

import inspect
from collections.abc import Awaitable, Callable
from functools import cached_property
from typing import Any, get_origin

from pydantic import BaseModel, ValidationError, create_model
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from howdah_common.errors import UsageError

Handler = Callable[..., Awaitable[Response]]

IN_HEADER = object()


class Operation(Route):
    def __init__(self, method: str, path: str, handler: Handler, status: int) -> None:
        super().__init__(path, self._serve, methods=[method], name=handler.__name__)
        self.method = method
        self.handler = handler
        self.status = status  # Of a success.

    @cached_property
    def parameters(self) -> type[BaseModel]:
        _request, *others = inspect.signature(self.handler).parameters.values()
        fields: dict[str, Any] = {
            other.name: (other.annotation, ... if other.default is other.empty else other.default)
            for other in others
        }
        return create_model(self.name, **fields)

    def place_of(self, name: str) -> tuple[str, str]:
        """Where a parameter comes from, in OpenAPI's words, and its name there."""
        if IN_HEADER in self.parameters.model_fields[name].metadata:
            return "header", name.replace("_", "-")
        return "path" if name in self.param_convertors else "query", name

    async def _serve(self, request: Request) -> Response:
        query, given = request.query_params, {}
        places = {"path": request.path_params, "header": request.headers, "query": query}
        for name, field in self.parameters.model_fields.items():
            place, key = self.place_of(name)
            if key in places[place]:
                is_list = get_origin(field.annotation) is list
                given[name] = query.getlist(key) if is_list else places[place][key]
        try:
            arguments = self.parameters.model_validate(given)
        except ValidationError as error:
            first = error.errors()[0]
            _, key = self.place_of(str(first["loc"][0]))
            raise UsageError(f"{key}: {first['msg']}.") from None
        response = await self.handler(request, **dict(arguments))
        response.status_code = self.status
        return response
