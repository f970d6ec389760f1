"""The entry point. Each command's module is imported only when it runs, so --help is instant."""

from __future__ import annotations

import importlib
import io
import signal
import sys
from collections.abc import Sequence

from timeboxml.cli.parser import build_parser
from timeboxml.errors import InputError, one_line
from timeboxml.runtime.clock import process_start

INTERRUPTED_EXIT = 130


def main(arguments: Sequence[str] | None = None) -> int:
    started = process_start()
    given = build_parser().parse_args(arguments)
    given.started = started
    if isinstance(sys.stdout, io.TextIOWrapper):  # A column's name may not fit the locale.
        sys.stdout.reconfigure(errors="backslashreplace")
    module, function = given.handler
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        return int(getattr(importlib.import_module(f"timeboxml.cli.{module}"), function)(given))
    except (InputError, OSError) as error:
        print(f"error: {one_line(error)}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        print("interrupted; what was finished is kept", file=sys.stderr)
        return INTERRUPTED_EXIT
