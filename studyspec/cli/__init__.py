"""The command line: one command a file.

Exit 0: no unwaived error. 1: at least one. 2: the command could not proceed.
"""

import atexit
import gc
import os
import signal
import sys
import traceback
from io import TextIOWrapper
from pathlib import Path
from threading import Event

from studyspec.addresses import public_text
from studyspec.errors import StudyspecError


def main(arguments: list[str] | None = None) -> None:
    """Without ``arguments`` it is the whole process."""
    interrupted = _own_the_process() if arguments is None else Event()
    try:
        from studyspec.cli.app import app  # here, so that Ctrl-C during the imports is caught too

        if arguments is None:
            gc.freeze()
            gc.set_threshold(*gc.get_threshold()[:2], 200)  # later imports would set off full collections
            gc.enable()
        app(arguments, prog_name="studyspec")
    except (Exception, KeyboardInterrupt) as error:
        if isinstance(error, KeyboardInterrupt) or interrupted.is_set():
            sys.exit(130)
        if os.environ.get("STUDYSPEC_DEBUG"):
            print(public_text(traceback.format_exc()), file=sys.stderr)
        print(f"error: {public_text(_explain(error), Path.cwd())}", file=sys.stderr)
        sys.exit(2)


def _own_the_process() -> Event:
    """The event is set by Ctrl-C, which some libraries pass on as an error of their own."""
    interrupted = Event()

    def interrupt(*_: object) -> None:
        interrupted.set()
        raise KeyboardInterrupt

    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:  # a background job ignores it
        signal.signal(signal.SIGINT, interrupt)
    gc.disable()  # until the commands are imported, which makes many objects and no garbage
    atexit.register(gc.freeze)  # collecting the libraries' objects at exit is a sixth of a short run
    if isinstance(sys.stdout, TextIOWrapper):  # a pipe on Windows may have no way to write an arrow
        sys.stdout.reconfigure(errors="backslashreplace")
    return interrupted


def _explain(error: Exception) -> str:
    if isinstance(error, StudyspecError):
        return str(error)
    if isinstance(error, OSError):
        return f"{error.filename}: {error.strerror}" if error.filename else str(error)
    if isinstance(error, MemoryError):
        return "Out of memory. Try smaller patches, fewer features or fewer terms."
    return (
        f"a fault in studyspec itself: {error!r}. Set STUDYSPEC_DEBUG=1 to see where, and please report it."
    )
