"""Start the page as a user does, and make HTTP requests to it."""

import html
import json
import os
import re
import signal
import subprocess
import sys
from contextlib import closing, contextmanager
from http.client import HTTPConnection, HTTPMessage
from typing import NamedTuple
from urllib.parse import quote, urlencode, urlsplit


class Reply(NamedTuple):
    status: int
    headers: HTTPMessage
    body: bytes

    @property
    def errors(self):
        """The page's error messages, by the name of their field."""
        pattern = r'id="field-([\w.-]+)-help">\s*<p class="field-error" role="alert">(.*?)</p>'
        return {key: html.unescape(text) for key, text in re.findall(pattern, self.body.decode())}

    @property
    def text(self):
        return html.unescape(self.body.decode())


class AppClient:
    """A path without a leading slash counts from ``url``."""

    def __init__(self, url, process=None, directory=None):
        self.url, self.process, self.directory = url, process, directory
        self.port, self.base = urlsplit(url).port, urlsplit(url).path

    def request(self, path="", body=None, headers=()):
        with closing(HTTPConnection("127.0.0.1", self.port, timeout=240)) as connection:
            path = path if path.startswith("/") else self.base + path
            connection.request("GET" if body is None else "POST", path, body, dict(headers))
            reply = connection.getresponse()
            return Reply(reply.status, reply.headers, reply.read())

    def submit(self, path, **values):
        """Post a form, wait for any job, and return the resulting path and page."""
        path = self.request(path, urlencode(values, doseq=True)).headers["location"]
        while b"data-progress" in (reply := self.request(path)).body:
            self.request(f"{path}/progress")
        return path, reply

    def upload(self, files):
        upload_id = json.loads(self.request("uploads", b"").body)["id"]
        for name, content in files.items():
            assert (
                self.request(f"uploads/{upload_id}/meter?name={quote(name)}", content).status == 200
            )
        return upload_id

    def read_home(self, file):
        """Return the IDs of the upload and of its reading."""
        upload_id = self.upload({file.name: file.read_bytes()})
        path, _ = self.submit(f"uploads/{upload_id}/read")
        return upload_id, self.submit(path, tz="Europe/London")[0].rpartition("/")[2]


@contextmanager
def start_app(directory, arguments=("app", "--no-browser"), **environment):
    """``directory`` becomes the temporary directory, so it holds the uploads."""
    command = [sys.executable, "-m", "loadveil", *map(str, arguments)]
    environment = os.environ | {"TMPDIR": str(directory)} | environment
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as process:
        try:
            yield AppClient(re.search(r"http\S+", process.stdout.readline())[0], process, directory)
        finally:
            process.terminate()
    assert process.returncode == -signal.SIGKILL or not list(directory.glob("loadveil-app-*"))
