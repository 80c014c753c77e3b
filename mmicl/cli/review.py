"""``mmicl review``."""

import logging
import shlex
import socket
import threading
import webbrowser
from contextlib import ExitStack, suppress
from pathlib import Path

from filelock import FileLock, Timeout
from werkzeug.serving import make_server

from mmicl.errors import UserError
from mmicl.review.server import HOST, create_app
from mmicl.review.state import Review


def review_run(folder: Path, *, port: int, open_browser: bool) -> None:
    """Serve the page until Ctrl-C. See ``mmicl review --help``."""
    review = Review(folder)
    if not any(Path(photo.path).is_file() for photo in review.run.photos):
        raise UserError(
            f"The run's photos are no longer in {review.run.command['photos']}. Put them back, or run `mmicl fit` on "
            f"their new folder with --out {shlex.quote(str(folder))} --overwrite."
        )
    with ExitStack() as stack:
        try:
            stack.enter_context(FileLock(folder / "work" / "review.lock", blocking=False))
        except Timeout:
            raise UserError(f"Another `mmicl review` has {folder} open. Use its page, or stop it first.") from None
        try:  # werkzeug would end the process on a port that is taken
            listener = stack.enter_context(socket.create_server((HOST, port)))
        except OSError:
            raise UserError(f"Port {port} is taken or not allowed. Choose another, or leave --port out.") from None
        logging.getLogger("werkzeug").setLevel(logging.WARNING)  # or it prints each request
        server = make_server(HOST, port, create_app(review), threaded=True, fd=listener.fileno())
        url = f"http://{HOST}:{listener.getsockname()[1]}/"
        print(f"Review at {url}\nEach edit is saved to {review.corrections.path}. Ctrl-C stops.", flush=True)
        if open_browser:  # a browser in the terminal would not return
            threading.Thread(target=webbrowser.open, args=(url,), daemon=True).start()
        with suppress(KeyboardInterrupt):
            server.serve_forever()
        if review.training:
            review.training.stop()
