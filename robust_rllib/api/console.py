"""Where the functions and the commands print."""

from typing import Any

from rich.console import Console
from rich.text import Text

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
