"""The real server on a loopback port: in a thread, or as `kernelgauge serve` in a process."""

import subprocess
import threading
from contextlib import closing, contextmanager

import httpx

from tests.support.commands import KERNELGAUGE

PROJECT = "kernels"


class Server:
    """`get`, `post` and the like take paths under the project; `http` takes any path."""

    def __init__(self, url, database_url, database=None, process=None):
        self.url = url
        self.database_url = database_url
        self.database = database
        self.process = process
        self.http = httpx.Client(base_url=url, timeout=120)
        self.project = httpx.Client(base_url=f"{url}/api/v1/projects/{PROJECT}", timeout=120)
        self.get, self.post, self.put = self.project.get, self.project.post, self.project.put
        self.patch, self.delete = self.project.patch, self.project.delete

    def close(self):
        self.http.close()
        self.project.close()

    def store(self, *documents):
        """Post each run and wait for its analysis."""
        for document in documents:
            response = self.post("/runs", params={"wait": True}, json=document)
            assert response.status_code == 201, response.text

    def json(self, path, **params):
        response = self.get(path, params=params)
        assert response.status_code == 200, response.text
        return response.json()

    def items(self, path, **params):
        return self.json(path, **{"limit": 1000, **params})["items"]

    def token(self, role, **scope):
        from kernelgauge_service.catalog.access import create_token

        with self.database.write() as connection:
            return create_token(connection, role, **scope)

    def bearer(self, role, **scope):
        return {"Authorization": f"Bearer {self.token(role, **scope)}"}


@contextmanager
def server_in_thread(database_url, **options):
    from kernelgauge_dashboard.server import build_server, listen, url_of
    from tests.support.quick_server import QuickServer, open_quickly

    with closing(open_quickly(database_url)) as database, listen(database, "127.0.0.1", 0) as listener:
        uvicorn = QuickServer(build_server(database, **options).config)
        thread = threading.Thread(target=uvicorn.run, args=([listener],), daemon=True)
        thread.start()
        try:
            with closing(Server(url_of(listener), database_url, database)) as server:
                server.http.get("/healthz").raise_for_status()
                yield server
        finally:
            uvicorn.stopping.set()
            thread.join()


@contextmanager
def server_in_process(database_url, *flags, command=KERNELGAUGE, log=subprocess.DEVNULL, **options):
    arguments = [*command, "serve", "--db", database_url, "--port", "0", *flags]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=log, text=True, **options) as process:
        try:
            first_line = process.stdout.readline()
            assert first_line.startswith("Serving"), f"the server exited with {process.wait()}"
            with closing(Server(first_line.split()[-1], database_url, process=process)) as server:
                server.http.get("/healthz").raise_for_status()
                yield server
        finally:
            process.terminate()
