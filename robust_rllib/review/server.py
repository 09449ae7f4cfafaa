"""The page's web server. It listens on loopback, and answers only the page itself."""

import base64
import logging
import queue
import socket
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, Literal

from flask import Flask, Response, abort, request
from pydantic import BaseModel, FiniteFloat, ValidationError
from werkzeug.exceptions import HTTPException
from werkzeug.serving import make_server

from robust_rllib.errors import InputError
from robust_rllib.reporting.text import plain
from robust_rllib.review.films import Film, film
from robust_rllib.review.inbox import NEEDS, Inbox, Item, what_is_asked, where_it_happened
from robust_rllib.review.replay import Replayer
from robust_rllib.review.written import read_answers
from robust_rllib.spec.secrets import scrubbed
from robust_rllib.store.checks import AnswerConflict

HOST = "127.0.0.1"
MAX_LISTED = 100  # earlier answers; a search finds the rest
_AHEAD = 4  # questions that the page is told of, so that it can fetch their pictures early
_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; script-src 'self'; style-src 'self'; connect-src 'self'; "
    "img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Cross-Origin-Opener-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
    "Cache-Control": "no-store",
}


class _Change(BaseModel, extra="forbid"):
    action: Literal["answer", "skip", "reopen"]
    text: str = ""
    #: The answer that the page showed, if there was one.
    seen: FiniteFloat | None = None


def _summary(item: Item) -> dict[str, Any]:
    history = [vars(change) | {"reviewer": plain(change.reviewer)} for change in item.history]
    state = {"open": item.is_open, "answer": item.answer, "history": history}
    return {"key": item.key, "id": item.id, "trial": item.trial_title, **state}


def _details(inbox: Inbox, item: Item) -> dict[str, Any]:
    """The reading, and why it was chosen, would sway an answer. So they are sent only once there is one."""
    question = inbox.question(item)
    hidden = {} if item.answer is None or question.pay else {"reading": question.reading, "why": plain(question.why)}
    return _summary(item) | {
        "asks": what_is_asked(question),
        "kind": "pay" if question.pay else "episode" if question.step is None else "step",
        "env": plain(scrubbed(item.environment.env)),
        "where": where_it_happened(item, question),
        "need": NEEDS[item.need],
        **hidden,
    }


def _state(inbox: Inbox, words: list[str]) -> dict[str, Any]:
    items = inbox.items()
    left = [item.key for item in items if item.is_open]

    def matches(item: Item) -> bool:
        answer = "skipped" if item.answer is None else f"{item.answer:g}"
        text = f"{item.id} {item.trial_title} {item.history[-1].reviewer} {answer}".lower()
        return all(word in text for word in words)

    found = sorted(
        (item for item in items if not item.is_open and matches(item)), key=lambda item: -item.history[-1].at
    )
    return {
        "experiment": plain(inbox.experiment.name),
        "left": len(left),
        "total": len(items),
        "next": left[:_AHEAD],
        "status": list(map(plain, inbox.status(items))),
        "problems": list(map(plain, inbox.problems)),
        "earlier": list(map(_summary, found[:MAX_LISTED])),
        "unlisted": len(found[MAX_LISTED:]),
    }


def _film_json(shown: Film) -> dict[str, Any]:
    start = f"data:image/{'jpeg' if shown.before_and_after else 'png'};base64,"
    frames = [vars(each) | {"image": start + base64.b64encode(each.image).decode()} for each in shown.frames]
    return vars(shown) | {"frames": frames}


def application(inbox: Inbox, reviewer: str, draw: Callable[[Item], Film]) -> Flask:
    """The page and what it asks for. `draw` is called from the thread of a request."""
    app = Flask(__name__)
    # Another site's name can be made to resolve to this machine. Any port is allowed, for a tunnel.
    app.config.update(TRUSTED_HOSTS=[HOST, "localhost"], MAX_CONTENT_LENGTH=10_000)

    @app.before_request
    def refuse_other_origins() -> None:
        own, headers = f"http://{request.host}", request.headers
        origin = headers.get("Origin", own if request.method == "GET" else None)
        if origin != own or headers.get("Sec-Fetch-Site", "none") not in ("none", "same-origin"):
            abort(403, "Only the review page may use this server. Paste its address into the browser.")

    @app.after_request
    def add_headers(response: Response) -> Response:
        response.headers.update(_HEADERS)
        return response

    @app.errorhandler(HTTPException)
    def refused(error: HTTPException) -> Any:
        return {"error": error.description}, error.code

    @app.errorhandler(InputError)
    @app.errorhandler(OSError)
    def failed(error: Exception) -> Any:
        return {"error": plain(scrubbed(str(error)))}, 400 if isinstance(error, InputError) else 503

    @app.get("/")
    def page() -> Response:
        return app.send_static_file("index.html")

    @app.get("/state")
    def state() -> dict[str, Any]:
        return _state(inbox, request.args.get("find", "").lower().split()) | {"reviewer": plain(reviewer)}

    @app.get("/questions/<key>")
    def question(key: str) -> dict[str, Any]:
        return _details(inbox, inbox.item(key))

    @app.get("/films/<key>")
    def pictures(key: str) -> dict[str, Any]:
        return _film_json(draw(inbox.item(key)))

    @app.post("/questions/<key>")
    def change(key: str) -> dict[str, Any]:
        try:
            wanted = _Change.model_validate(request.get_json())
        except ValidationError:
            abort(400, "That is not a change to an answer.")
        item = inbox.item(key)
        checks, seen, value = inbox.checks(item.trial.id), {item.id: wanted.seen}, None
        if (
            wanted.action == "answer"
            and (value := read_answers({item.id: wanted.text}, "The box").get(item.id)) is None
        ):
            raise InputError("Type a number, such as 0.5.")
        try:
            if wanted.action == "reopen":
                checks.reopen(item.id, reviewer, seen)
            else:
                checks.answer(item.id, value, reviewer, seen)
        except AnswerConflict as conflict:
            return {"conflict": plain(conflict), "now": _summary(inbox.item(key))}
        return {"before": _summary(item), "now": _details(inbox, inbox.item(key))}

    return app


def serve(inbox: Inbox, reviewer: str, port: int, announce: Callable[[str], None]) -> None:
    """Serves the page until a KeyboardInterrupt. `announce` is given its address. Port 0 is any that is free.

    The calling thread draws every picture: an OpenGL context belongs to one thread, and on macOS to the main one.
    """
    jobs: queue.SimpleQueue[tuple[Item, Future[Film]]] = queue.SimpleQueue()

    def draw(item: Item) -> Film:
        jobs.put((item, result := Future[Film]()))
        return result.result()

    try:
        listener = socket.create_server((HOST, port))
    except OSError as error:
        raise InputError(f"port {port} cannot be used ({error.strerror}). Give another --port, or none.") from None
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    with listener, Replayer() as replayer:
        server = make_server(HOST, port, application(inbox, reviewer, draw), threaded=True, fd=listener.fileno())
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            announce(f"http://{HOST}:{listener.getsockname()[1]}/")
            while True:
                item, result = jobs.get()
                try:
                    result.set_result(film(inbox.question(item), item.environment, replayer))
                except Exception as error:  # the request raises it
                    result.set_exception(error)
        finally:
            server.shutdown()
