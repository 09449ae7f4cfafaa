"""An audit from a file to a folder, which is what `robust-rllib audit` does."""

from dataclasses import replace
from pathlib import Path

from robust_rllib.audit.auditing import run_audit
from robust_rllib.audit.logs.files import open_log
from robust_rllib.audit.logs.minari_datasets import ROLES
from robust_rllib.audit.logs.roles import Request
from robust_rllib.audit.output.folder import PAGE, TO_CHECK, Folder
from robust_rllib.audit.output.next_step import in_a_shell
from robust_rllib.audit.output.verdict import summary_of, verdict_lines
from robust_rllib.audit.to_check import TRUE_REWARD
from robust_rllib.errors import InputError, suggest
from robust_rllib.reporting.text import plain


def _arguments(log: Path, output: Path, request: Request, skip_lines: int) -> list[str]:
    """Those that repeat the command. With a filled-in list, the random rows are known, and need no vouching for."""
    words = [str(log)]
    for name, value in (vars(request) | {"trusted_random": False, "skip_lines": skip_lines, "output": output}).items():
        for each in value if isinstance(value, list | tuple) else [value] if value else []:
            flag = f"--{name.replace('_', '-')}"
            words += [f"{flag}={each}"] if str(each).startswith("-") else [flag, str(each)]
    return words


def audit_file(log: Path, output: Path, request: Request, skip_lines: int) -> list[str]:
    """Returns the lines to print, of which the first is the headline.

    A Minari dataset supplies the roles that `request` leaves empty. Its `trusted` are names of columns or of files.
    """
    arguments = _arguments(log, output, request, skip_lines)
    if log.is_dir():
        request = replace(request, **{role: each for role, each in ROLES.items() if not getattr(request, role)})
    if not (request.reward and request.observations):
        raise InputError("name the log's columns, as in --reward reward --observations 'obs_*' --actions 'action_*'.")
    try:
        opened = open_log(log, request.reward, skip_lines)
        names = list(map(str, request.trusted))
        files = {name: Path(name).expanduser() for name in names if name not in opened.columns}
        for name, file in files.items():
            if not file.is_file():
                nearest = plain(suggest(name, opened.columns))
                raise InputError(f"--trusted {name} is neither a file nor a column of {opened.name}. {nearest}")
        folder = Folder(output, [log, *files.values()])
        sources = [open_log(files[name], TRUE_REWARD) if name in files else name for name in names]
        result = run_audit(opened, replace(request, trusted=sources))
        summary, next_step = summary_of(result), in_a_shell(result, output / TO_CHECK, arguments, folder.keeps_list)
        folder.write(result, summary, next_step)
    except OSError as error:
        raise InputError(f"{error}. Check that the log is whole and readable, and that --output is writable.") from None
    kept = [f"Note: {TO_CHECK} is kept as you filled it in. Another --output gets further rows."] * folder.keeps_list
    return [*verdict_lines(summary, next_step, kept), f"Page: {output / PAGE}"]
