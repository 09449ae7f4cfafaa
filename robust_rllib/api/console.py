"""What the functions and the commands show: no secret, and users' labels as plain text."""

import contextlib
import traceback
from collections.abc import Iterator
from typing import Any

from rich.console import Console
from rich.text import Text

from robust_rllib.errors import InputError
from robust_rllib.spec.secrets import scrubbed

LOG_WIDTH = 200


class _Console(Console):
    def render_str(self, text: str, **options: Any) -> Text:
        return super().render_str(scrubbed(text), **options)


def new_console(stderr: bool = False) -> Console:
    """Users' labels pass through it, so nothing is read as markup; commands are never broken across lines."""
    console = _Console(stderr=stderr, markup=False, emoji=False, highlight=False, soft_wrap=True, force_jupyter=False)
    if not console.is_terminal:
        console.width = LOG_WIDTH
    return console


class Shown:
    """A function's result, which prints as the command's output."""

    def show(self, console: Console) -> None:
        raise NotImplementedError

    def __repr__(self) -> str:
        console = new_console()
        with console.capture() as output:
            self.show(console)
        return Text.from_ansi(output.get()).plain


@contextlib.contextmanager
def without_secrets() -> Iterator[None]:
    """A notebook keeps the errors that it shows, and an error often quotes the keys that it came from."""
    try:
        yield
    except InputError as error:
        if scrubbed(shown := "".join(traceback.format_exception(error))) == shown:
            raise
        raise InputError(scrubbed(str(error))) from None
