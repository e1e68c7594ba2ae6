"""The dashboard's routes, and the pages that belong to no one subject."""

from urllib.parse import parse_qsl

from fastapi import FastAPI
from starlette.requests import Request
from starlette.responses import RedirectResponse, Response
from starlette.routing import Mount, Route, Router
from starlette.staticfiles import StaticFiles

from howdah_common.errors import HowdahError, Unauthorized
from howdah_common.http.replies import read_body
from howdah_jobtracker.dashboard.cluster_pages import ClusterPages
from howdah_jobtracker.dashboard.job_pages import JobPages
from howdah_jobtracker.dashboard.rendering import FOLDER, Renderer, link
from howdah_jobtracker.dashboard.storage_pages import StoragePages
from howdah_jobtracker.rest.sign_in import SIGN_IN_PATH, Sessions
from howdah_jobtracker.service import JobService

MAX_SIGN_IN_BYTES = 16 << 10


class Dashboard:
    def __init__(self, api: FastAPI, service: JobService, sessions: Sessions) -> None:
        config = service.config
        self._api = api
        self._sessions = sessions
        self._renderer = renderer = Renderer(sessions.are_needed, config.namenode is not None)
        self._storage = storage = StoragePages(config, renderer)
        cluster, jobs = ClusterPages(service, storage, renderer), JobPages(service, renderer)
        routes = [
            Route("/", cluster.overview),
            Route("/jobs", cluster.jobs),
            Route("/jobs/{job_id}", jobs.job),
            Route("/jobs/{job_id}/attempts", jobs.attempts),
            Route("/attempts/{attempt_id}", jobs.attempt),
            Route("/storage", storage.overview),
            Route("/files", storage.browse),
            Route("/download", storage.download),
            Route("/rest", self._reference),
            Route(SIGN_IN_PATH, self._sign_in, methods=["GET", "POST"]),
            Route("/signout", self._sign_out, methods=["POST"]),
            Mount("/static", StaticFiles(directory=FOLDER / "static")),
        ]
        self.router = Router(routes, redirect_slashes=False)

    def close(self) -> None:
        self._storage.close()

    def error_page(self, request: Request, error: HowdahError) -> Response:
        if isinstance(error, Unauthorized):
            target = link(request.scope["path"], path=request.query_params.get("path"))
            return self._sign_in_page("", target, error.status)
        return self._renderer.render("error", error.status, error=error)

    async def _reference(self, request: Request) -> Response:
        return await self._renderer.page("rest", api=self._api.openapi())

    async def _sign_in(self, request: Request) -> Response:
        if request.method == "POST":
            body = await read_body(request, MAX_SIGN_IN_BYTES)
            form = dict(parse_qsl(body.decode(errors="replace")))
            is_welcome = self._sessions.accepts_token(form.get("token", "").strip())
            problem = "That is not this cluster's token."
        else:
            form = dict(request.query_params)
            is_welcome = self._sessions.redeem(form.get("ticket", "")) or (
                self._sessions.allow(request) or not self._sessions.are_needed
            )
            problem = "That link has been used, or has expired." if "ticket" in form else ""
        target = _local(form.get("next", ""))
        if not is_welcome:
            return self._sign_in_page(problem, target, 401 if problem else 200)
        response = RedirectResponse(target, 303)
        if request.method == "POST" or "ticket" in form:
            self._sessions.begin(request, response)
        return response

    async def _sign_out(self, request: Request) -> Response:
        response = RedirectResponse(SIGN_IN_PATH, 303)
        self._sessions.end(response)
        return response

    def _sign_in_page(self, problem: str, target: str, status: int) -> Response:
        return self._renderer.render("signin", status, problem=problem, target=target)


def _local(target: str) -> str:
    """`target` if it is a page of this site, so that no link can lead elsewhere through here."""
    is_local = target.startswith("/") and target[1:2] not in ("/", "\\") and target.isprintable()
    return target if is_local else "/"
