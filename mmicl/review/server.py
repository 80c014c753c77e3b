"""The page's routes. It answers only to itself, on this machine."""

import io
from collections.abc import Callable
from functools import wraps

from flask import Flask, Response, abort, jsonify, request
from PIL import Image
from werkzeug.exceptions import HTTPException

from mmicl.errors import UserError
from mmicl.io.images import read_photo

from .state import Review, StaleError

HOST = "127.0.0.1"
SIDES = dict(thumb=160, small=640, screen=2048, full=8192)  # the longest that a picture is sent
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def _jpeg(path: str, side: int) -> bytes:
    """Upright and in 8 bits, as the model saw it. A browser would show some formats otherwise, and some not at all."""
    picture, content = Image.fromarray(read_photo(path, side).pixels[:, :, ::-1]), io.BytesIO()
    picture.thumbnail((side, side))
    picture.save(content, "JPEG", quality=90)
    return content.getvalue()


def _refuse_other_sites() -> None:
    """Another site may link to the page, and do no more."""
    own = request.host_url.rstrip("/")
    foreign = request.headers.get("Sec-Fetch-Site", "none") not in ("same-origin", "none") and request.path != "/"
    if foreign or request.headers.get("Origin", own) != own:
        abort(403, "Only the review page itself may ask this.")


def _finish(response: Response) -> Response:
    response.headers.update(HEADERS)
    response.headers.setdefault("Cache-Control", "no-store")
    if request.path.endswith(".js") and response.status_code == 200:
        response.mimetype = "text/javascript"  # Windows' registry may say otherwise
    return response


def _error(error: Exception) -> tuple[Response, int]:
    if isinstance(error, HTTPException):
        return jsonify(error=error.description), error.code or 500
    return jsonify(error=str(error)), 409 if isinstance(error, StaleError) else 400


def _sent(**kinds: type | tuple[type, ...]) -> list:
    """These fields of the request's JSON. A form of another site cannot send JSON."""
    body = request.get_json()
    if not isinstance(body, dict) or not all(key in body and isinstance(body[key], kinds[key]) for key in kinds):
        abort(400, f"The request needs {', '.join(kinds) or 'an object'}.")
    return [body[key] for key in kinds]


def create_app(review: Review) -> Flask:
    app = Flask(__name__)
    app.config.update(TRUSTED_HOSTS=[HOST, "localhost"], MAX_CONTENT_LENGTH=16 << 20)
    app.before_request(_refuse_other_sites)
    app.after_request(_finish)
    for kind in (HTTPException, UserError, OSError):
        app.register_error_handler(kind, _error)

    def api(method: str, rule: str) -> Callable[[Callable], None]:
        def register(view: Callable) -> None:
            @wraps(view)
            def locked(**values: object) -> Response:
                with review.lock:
                    return jsonify(view(**values))

            app.add_url_rule(f"/api/{rule}", view_func=locked, methods=[method])

        return register

    def check(stamp: str, index: int) -> None:
        """A photo's number holds for one run."""
        if stamp != review.run.stamp:
            raise StaleError("The model was trained again. Reload the page.")
        if index >= len(review.run.photos):
            abort(404)

    @app.get("/")
    def page() -> Response:
        return app.send_static_file("index.html")

    @app.get(f"/pictures/<stamp>/<int:index>/<any({', '.join(SIDES)}):size>")
    def picture(stamp: str, index: int, size: str) -> Response:
        with review.lock:
            check(stamp, index)
            path = review.run.photos[index].path
        caching = {"Cache-Control": "private, max-age=3600"}
        return Response(_jpeg(path, SIDES[size]), headers=caching, mimetype="image/jpeg")

    @api("GET", "summary")
    def summary() -> dict:
        return review.summary()

    @api("GET", "queue/<kind>")
    def queue(kind: str) -> list[dict]:
        start = max(request.args.get("start", 0, int), 0)
        return review.queue(kind, only=request.args.get("only") or None, text=request.args.get("text", ""), start=start)

    @api("GET", "photos/<stamp>/<int:index>")
    def photo(stamp: str, index: int) -> dict:
        check(stamp, index)
        return review.photo(index)

    @api("POST", "edit")
    def edit() -> dict:
        saved = review.save(*_sent(name=str, edit=(dict, type(None)), base=(dict, type(None))))
        return review.summary() | dict(saved=saved)

    @api("POST", "answer")
    def answer() -> dict:
        review.answer(*_sent(stamp=str, place=int, right=(bool, type(None))))
        return review.summary()

    @api("GET", "training")
    def training() -> dict:
        status = review.training.status() if review.training else dict(state="idle")
        return status | dict(comparison=review.comparison if status["state"] == "done" else None)

    @api("POST", "training")
    def train() -> dict:
        if _sent(run=bool)[0]:
            review.train()
        elif review.training:
            review.training.stop()
        return {}

    return app
