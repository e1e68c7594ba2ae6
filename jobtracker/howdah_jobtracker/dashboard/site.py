"""The dashboard's routes, and the pages that belong to no one subject."""

import logging
from urllib.parse import parse_qsl, quote, urlsplit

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
from howdah_jobtracker.rest.sign_in import SIGN_IN_PATH, SIGN_OUT_PATH, Sessions
from howdah_jobtracker.service import JobService
from howdah_jobtracker.storage.browsing import Storage

MAX_SIGN_IN_BYTES = 16 << 10

# An embedded cluster's daemons are silenced, and this one reaches its user.
client_log = logging.getLogger("howdah")


class Dashboard:
    def __init__(
        self, api: FastAPI, service: JobService, sessions: Sessions, storage: Storage
    ) -> None:
        self._config = config = service.config
        self._api = api
        self._sessions = sessions
        self._renderer = renderer = Renderer(sessions.are_needed, config.namenode is not None)
        cluster, jobs = (
            ClusterPages(service, storage, renderer),
            JobPages(service, storage, renderer),
        )
        store = StoragePages(config, storage, renderer)
        routes = [
            Route("/", cluster.overview),
            Route("/jobs", cluster.jobs),
            Route("/jobs/{job_id}", jobs.job),
            Route("/jobs/{job_id}/attempts", jobs.attempts),
            Route("/attempts/{attempt_id}", jobs.attempt),
            Route("/storage", store.overview),
            Route("/files", store.browse),
            Route("/download", store.download),
            Route("/rest", self._reference),
            Route(SIGN_IN_PATH, self._sign_in, methods=["GET", "POST"]),
            Route(SIGN_OUT_PATH, self._sign_out, methods=["GET", "POST"]),
            Mount("/static", StaticFiles(directory=FOLDER / "static")),
        ]
        self.router = Router(routes, redirect_slashes=False)

    def error_page(self, request: Request, error: HowdahError) -> Response:
        path, query = quote(request.scope["path"]), request.scope["query_string"].decode("latin-1")
        here = _local(f"{path}?{query}" if query else path) if request.method == "GET" else "/"
        is_download = path == "/download"
        if not isinstance(error, Unauthorized):
            # A download is not asked for again by itself, since the whole file would come.
            retry = here if is_download else ""
            return self._renderer.render("error", error.status, error=error, retry=retry)
        # A download alone would leave the sign-in page on the screen.
        target = f"/files?{query}&download=1" if is_download else here
        return self._sign_in_page("", target, error.status)

    async def _reference(self, request: Request) -> Response:
        site = str(request.base_url).rstrip("/")
        return await self._renderer.page("rest", api=self._api.openapi(), site=site)

    async def _sign_in(self, request: Request) -> Response:
        if request.method == "POST":
            body = await read_body(request, MAX_SIGN_IN_BYTES)
            form = dict(parse_qsl(body.decode(errors="replace")))
            is_new = self._sessions.accepts_token(form.get("token", "").strip())
            problem = "That is not this cluster's token."
        else:
            form = dict(request.query_params)
            is_new = self._sessions.redeem(form.get("ticket", ""))
            problem = "That link has been used, or has expired." if "ticket" in form else ""
        target = _local(form.get("next", ""))
        if self._sessions.are_needed and not (is_new or self._sessions.allow(request)):
            return self._sign_in_page(problem, target, 401 if problem else 200)
        response = RedirectResponse(target, 303)
        if is_new:  # One session must not give rise to another, which would outlive it.
            self._sessions.begin(request, response)
        return response

    async def _sign_out(self, request: Request) -> Response:
        if request.method == "GET":  # Anybody's link could do that.
            return RedirectResponse("/", 303)
        left = urlsplit(request.headers.get("referer", ""))
        target = _local(f"{left.path}?{left.query}".rstrip("?"))
        response = RedirectResponse(link(SIGN_IN_PATH, next=target), 303)
        if await self._sessions.end(request, response) and not self._config.namenode:
            # Nobody knows this cluster's token, so only a new link leads back in.
            path = f"{(await self._sessions.new_link()).path}&next={quote(target)}"
            client_log.warning("Signed out. Dashboard: %s%s", self._config.url, path)
        return response

    def _sign_in_page(self, problem: str, target: str, status: int) -> Response:
        return self._renderer.render("signin", status, problem=problem, target=target)


def _local(target: str) -> str:
    """`target` if it is a page of this site, so that no link can lead elsewhere through here."""
    is_local = target.startswith("/") and target[1:2] not in ("/", "\\") and target.isprintable()
    return target if is_local else "/"
