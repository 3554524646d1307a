"""The HTTP endpoints of the four steps."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any
from urllib.parse import quote

from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import QueryParams
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.routing import Route

from loadveil.app.forms import FormValues, locate_errors
from loadveil.app.rendering import Renderer, serve_asset
from loadveil.app.steps.protocol import Step, StepInputs
from loadveil.app.steps.reading import SAMPLE_NAME, simulate_sample
from loadveil.app.steps.registry import FIRST_STEP, STEPS
from loadveil.app.uploads import MAX_BYTES
from loadveil.app.workspace import Submission, Workspace
from loadveil.errors import InputError
from loadveil.trace import Trace

MAX_FORM_BYTES = 2**16
QUICK_JOB_S = 0.5
"""A request waits this long for its job, so that quick work needs no progress page."""


def create_application(pages: StepPages, extra_routes: Sequence[Route] = ()) -> Starlette:
    async def show_error(request: Request, error: Exception) -> Response:
        status_code = error.status_code if isinstance(error, HTTPException) else 400
        message = error.detail if isinstance(error, HTTPException) else str(error)
        if isinstance(error, OSError):
            message = f"a file operation failed: {error.strerror}"
        if "text/html" not in request.headers.get("accept", ""):
            return JSONResponse({"error": message}, status_code)
        variables = {"message": message, "is_missing": status_code == 404}
        return pages.renderer.render(request, "error.html", status_code, **variables)

    handlers = dict.fromkeys((HTTPException, InputError, OSError, ClientDisconnect), show_error)
    application = Starlette(
        routes=[*extra_routes, *pages.list_routes()], exception_handlers=handlers
    )
    application.router.redirect_slashes = False  # its redirect would drop the URL prefix
    return application


async def read_form(request: Request) -> FormValues:
    body = b""
    async for chunk in request.stream():
        if len(body := body + chunk) > MAX_FORM_BYTES:
            raise HTTPException(413, f"a form may hold {MAX_FORM_BYTES // 1024} kB")
    return QueryParams(body)


def redirect_to(request: Request, path: str) -> Response:
    return RedirectResponse(f"{request.state.base}/{path}", 303)


def create_download(name: str, content: bytes) -> Response:
    headers = {"Content-Disposition": f"attachment; filename*=UTF-8''{quote(name, safe='')}"}
    return Response(content, headers=headers, media_type="application/octet-stream")


def _get_or_404[Item](items: Mapping[str, Item], key: str) -> Item:
    if key not in items:
        raise HTTPException(404)
    return items[key]


def _get_path(submission: Submission) -> str:
    return f"{submission.step.name}/{submission.id}"


class StepPages:
    """``/STEP/ID`` shows that submission or, with the ID of a reading, the step's form."""

    def __init__(self, workspace: Workspace, renderer: Renderer) -> None:
        self.workspace, self.renderer = workspace, renderer

    def list_routes(self) -> list[Route]:
        return [
            Route("/", self._show_start),
            Route("/static/{name}", serve_asset),
            Route("/sample", self._load_sample, methods=["POST"]),
            Route("/uploads", self._create_upload, methods=["POST"]),
            Route("/uploads/{id}/read", self._read_upload, methods=["POST"]),
            Route("/uploads/{id}/delete", self._delete_upload, methods=["POST"]),
            Route("/uploads/{id}/{kind}", self._save_file, methods=["POST"]),
            Route("/{step}/{id}", self._show_step),
            Route("/{step}/{id}", self._submit_step, methods=["POST"]),
            Route("/{step}/{id}/progress", self._report_progress),
            Route("/{step}/{id}/cancel", self._cancel_job, methods=["POST"]),
            Route("/{step}/{id}/files/{index:int}", self._download_file),
        ]

    def load_generated_home(
        self, request: Request, name: str, generate: Callable[[], Trace], is_simulated: bool = False
    ) -> Response:
        """Start the first step on a trace instead of an uploaded file."""
        upload = self.workspace.create_upload()
        upload.names["meter"].append(name)
        upload.generate_trace, upload.is_simulated = generate, is_simulated
        submission = self.workspace.submit(FIRST_STEP, upload, QueryParams())
        return redirect_to(request, _get_path(submission))

    async def _show_start(self, request: Request) -> Response:
        readings = {
            item.inputs.upload: _get_path(item)
            for item in self.workspace.submissions.values()
            if item.step is FIRST_STEP
        }
        uploads = [(item, readings.get(item)) for item in self.workspace.uploads.values()]
        is_deleted = "deleted" in request.query_params
        return self.renderer.render(request, "start.html", uploads=uploads, is_deleted=is_deleted)

    async def _load_sample(self, request: Request) -> Response:
        return self.load_generated_home(request, SAMPLE_NAME, simulate_sample, is_simulated=True)

    async def _create_upload(self, request: Request) -> Response:
        return JSONResponse({"id": self.workspace.create_upload().id})

    async def _save_file(self, request: Request) -> Response:
        upload = _get_or_404(self.workspace.uploads, request.path_params["id"])
        if (kind := request.path_params["kind"]) not in MAX_BYTES:
            raise HTTPException(404)
        name = await upload.save_file(
            kind,
            request.query_params.get("name", ""),
            request.stream(),
            int(request.headers.get("content-length", 0)),
        )
        return JSONResponse({"name": name})

    async def _read_upload(self, request: Request) -> Response:
        upload = _get_or_404(self.workspace.uploads, request.path_params["id"])
        if not upload.names["meter"]:
            raise InputError("the upload has no file: choose one")
        submission = self.workspace.submit(FIRST_STEP, upload, QueryParams())
        return redirect_to(request, _get_path(submission))

    async def _delete_upload(self, request: Request) -> Response:
        if upload := self.workspace.uploads.get(request.path_params["id"]):
            self.workspace.delete_upload(upload)
        return redirect_to(request, "?deleted")

    def _resolve_path(self, request: Request) -> tuple[Step, Submission]:
        step = _get_or_404(STEPS, request.path_params["step"])
        submission = _get_or_404(self.workspace.submissions, request.path_params["id"])
        if submission.step is not step and (submission.parent or submission.home is None):
            raise HTTPException(404)
        return step, submission

    async def _submit_step(self, request: Request) -> Response:
        values = await read_form(request)
        step, previous = self._resolve_path(request)
        parent = None if step is FIRST_STEP else previous.reading
        submission = self.workspace.submit(step, previous.inputs.upload, values, parent)
        return redirect_to(request, _get_path(submission))

    async def _show_step(self, request: Request) -> Response:
        step, submission = self._resolve_path(request)
        upload, reading = submission.inputs.upload, submission.reading
        variables: dict[str, Any] = {"job": None, "errors": {}}
        if submission.step is step:
            await run_in_threadpool(submission.job.wait, QUICK_JOB_S)
            inputs, variables["job"] = submission.inputs, submission.job.take_snapshot()
        elif step.has_inputs:
            inputs = StepInputs(upload, self.workspace.get_latest_values(upload), reading.home)
        else:
            latest = self.workspace.find_latest(step, reading)
            latest = latest or self.workspace.submit(step, upload, QueryParams(), reading)
            return redirect_to(request, _get_path(latest))
        error = variables["job"] and variables["job"].error
        form = step.build_form(replace(inputs, error=error))
        if error:
            errors = locate_errors(step.reword_error(error), form).items()
            variables["errors"] = {key: upload.remove_directory_name(text) for key, text in errors}
        variables |= {"step": step, "upload": upload, "form": form, "values": inputs.values}
        variables |= {"path": f"{step.name}/{submission.id}", "links": self._list_links(reading)}
        return self.renderer.render(request, "step.html", **variables)

    def _list_links(self, reading: Submission) -> dict[str, str]:
        """Return the path of each step that can be visited."""
        return {
            step.name: f"{step.name}/{(self.workspace.find_latest(step, reading) or reading).id}"
            for step in (STEPS.values() if reading.home else [FIRST_STEP])
        }

    async def _report_progress(self, request: Request) -> Response:
        """Answer a progress poll as soon as the job ends, or after ``QUICK_JOB_S``."""
        job = self._resolve_path(request)[1].job
        await run_in_threadpool(job.wait, QUICK_JOB_S)
        label, share = job.progress
        return JSONResponse({"state": job.state, "label": label, "share": share})

    async def _cancel_job(self, request: Request) -> Response:
        (submission := self._resolve_path(request)[1]).job.cancel()
        return redirect_to(request, _get_path(submission))

    async def _download_file(self, request: Request) -> Response:
        result, index = self._resolve_path(request)[1].job.result, request.path_params["index"]
        if result is None or index >= len(result.downloads):
            raise HTTPException(404)
        download = result.downloads[index]
        return create_download(download.name, await run_in_threadpool(download.load))
