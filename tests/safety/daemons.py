"""One daemon of each kind in this process, so that a test sees both its routes and its answers."""

import http.client
from contextlib import ExitStack, closing
from urllib.parse import urlsplit

from howdah.launch.roles import ROLES
from howdah_blockstore.client import StoreClient
from howdah_common.http.access import Access
from howdah_common.http.daemon import DaemonConfig
from howdah_common.http.serving import DaemonThread, listen, url_of
from howdah_jobtracker.client import JobClient
from tests.waiting import wait_until

ACCESS = Access("a-token-that-no-answer-may-hold")
# Whatever is submitted here, nothing runs.
NO_SLOTS = {
    "mapreduce.tasktracker.map.tasks.maximum": "0",
    "mapreduce.tasktracker.reduce.tasks.maximum": "0",
}


class Daemons(ExitStack):
    def __init__(self, folder):
        super().__init__()
        listeners = {role: self.enter_context(listen()) for role in ROLES}
        self.urls = urls = {role: url_of(listener) for role, listener in listeners.items()}
        masters = {"namenode": urls["namenode"], "jobtracker": urls["jobtracker"]}
        self.daemons = {}
        for role, listener in listeners.items():
            config = DaemonConfig(folder / role, urls[role], ACCESS, NO_SLOTS, **masters)
            self.daemons[role] = ROLES[role].load()(config)
            self.callback(DaemonThread(self.daemons[role], listener).stop)
        self.store = self.enter_context(closing(StoreClient(urls["namenode"], ACCESS)))
        self.jobs = self.enter_context(closing(JobClient(urls["jobtracker"], ACCESS)))
        wait_until(lambda: self.store.report().nodes and not self.store.report().safe_mode)

    def routes(self, role):
        """Each route's methods, by its path."""
        daemon, methods = self.daemons[role], {}
        # The REST API and the dashboard's pages are served by the router's fallback.
        if role == "jobtracker":
            methods["/api/v1/openapi.json"] = {"GET"}
            for path, operations in daemon._api.openapi()["paths"].items():
                methods[path] = set(map(str.upper, operations))
        pages = daemon._dashboard.router.routes if role == "jobtracker" else []
        for route in [*daemon.app.routes, *pages]:
            known = getattr(route, "methods", None) or {"GET"}
            methods.setdefault(route.path_format, set()).update(known - {"HEAD"})
        return {path: sorted(methods[path]) for path in methods}

    def ask(self, role, method, target, body=b"", headers=ACCESS.headers):
        """The status and body of the answer. `target` is sent as it is."""
        address = urlsplit(self.urls[role]).netloc
        with closing(http.client.HTTPConnection(address, timeout=20)) as connection:
            connection.request(method, target, body, headers)
            response = connection.getresponse()
            try:
                return response.status, response.read()
            except http.client.IncompleteRead as cut:
                # WebHDFS cuts a refused read short, for clients that would take it for the file.
                assert response.status >= 400
                return response.status, cut.partial
