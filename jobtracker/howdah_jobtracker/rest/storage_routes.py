"""The REST API's routes for the cluster's health and its files."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from pydantic import ConfigDict

from howdah_blockstore.client_protocol import Report, Search
from howdah_common.http.replies import reply
from howdah_engine.protocol.previews import Preview
from howdah_jobtracker.resources import API, Page
from howdah_jobtracker.state.queries import Queries
from howdah_jobtracker.storage import health
from howdah_jobtracker.storage.browsing import FileList, Storage
from howdah_jobtracker.storage.replicas import FileReplicas

File = Annotated[str, Query(description="A file in the block store.")]
FileOrTable = Annotated[str, Query(description="A file in the block store, or a Delta table.")]


class FileFilters(Search):
    model_config = ConfigDict(defer_build=False)  # FastAPI warns of parameters that are built late.


def storage_routes(queries: Queries, storage: Storage) -> APIRouter:
    routes = APIRouter(prefix=API)

    @routes.get("/health", response_model=Page[health.Notice])
    async def get_health(request: Request) -> Response:
        """What is wrong with the cluster, and what to do. It is empty if all is well."""
        _, notices = await health.of_store(storage)
        notices += health.of_trackers(queries.trackers())
        return reply(request, Page[health.Notice](items=notices))

    @routes.get("/storage", response_model=Report)
    async def get_storage(request: Request) -> Response:
        """The block store's space, blocks and DataNodes."""
        return reply(request, await storage.report())

    @routes.get("/files", response_model=FileList)
    async def list_files(request: Request, asked: Annotated[FileFilters, Query()]) -> Response:
        """A folder's entries that match all that is given, by name."""
        return reply(request, await storage.search(asked))

    @routes.get("/files/preview", response_model=Preview)
    async def get_file_preview(request: Request, path: FileOrTable) -> Response:
        """A file's first lines, or the columns and first rows of a file or a table."""
        return reply(request, await storage.preview(path))

    @routes.get("/files/replicas", response_model=FileReplicas)
    async def get_file_replicas(request: Request, path: File) -> Response:
        """Whether a file can be read, and which nodes hold its blocks."""
        return reply(request, await storage.replicas(path))

    return routes
