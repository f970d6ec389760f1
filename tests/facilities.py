"""What only some operating systems offer: marks that skip a test without it, and ways around it."""

import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

WINDOWS = sys.platform == "win32"
LINUX = sys.platform == "linux"


def needs(facility, present):
    """Return the mark that skips a test where the named facility is missing."""
    return pytest.mark.skipif(not present, reason=f"needs {facility}")


def _can_make_symlinks():
    with tempfile.TemporaryDirectory() as folder:
        link = Path(folder, "link")
        with suppress(OSError):  # Windows asks for a privilege.
            link.symlink_to("target")
        return link.is_symlink()


needs_symlinks = needs("symbolic links", _can_make_symlinks())
needs_signals = needs("POSIX signals", hasattr(signal, "SIGKILL"))
needs_permissions = needs("POSIX owners and permission bits", hasattr(os, "chown"))
needs_device_files = needs("FIFOs and /dev", hasattr(os, "mkfifo"))
needs_file_size_limit = needs("a limit on the size of files (RLIMIT_FSIZE)", not WINDOWS)
needs_file_locks = needs("Windows' locking of open files", WINDOWS)
BROWSER = next(filter(None, map(shutil.which, ("google-chrome", "chromium"))), None)
needs_browser = needs("Chromium or Chrome on the PATH", BROWSER)


def skip_where_dask_cannot_start():
    """On Windows, Dask samples the clock until half of its readings are equal. Wine's never are."""
    samples = WINDOWS and sys.version_info < (3, 13)
    if samples and all(len({time.time() for _ in range(10)}) > 2 for _ in range(100)):
        pytest.skip("needs Windows' coarse clock, without which Dask never starts")


@contextmanager
def open_in_excel(path):
    """Hold a file as Excel does: locked on Windows, and elsewhere only marked, if a workbook."""
    if WINDOWS:
        import _winapi as api

        access, others_may_read = api.GENERIC_READ | api.GENERIC_WRITE, 1
        handle = api.CreateFile(str(path), access, others_may_read, 0, api.OPEN_EXISTING, 0, 0)
        try:
            yield
        finally:
            api.CloseHandle(handle)
    else:
        (mark := path.with_name(f"~${path.name}")).touch()
        try:
            yield
        finally:
            mark.unlink()


def onnx_session(model):
    """Return a session of onnxruntime on one thread. Skip the test where that has no wheels."""
    runtime = pytest.importorskip("onnxruntime", reason="needs onnxruntime")
    options = runtime.SessionOptions()
    options.intra_op_num_threads = 1
    options.log_severity_level = 4  # Its errors are raised too.
    return runtime.InferenceSession(model, options)


@contextmanager
def files_of_at_most(size):
    """Make larger writes fail as on a full disk, in this process and in those that it starts."""
    import resource

    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (size, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


#: Options of `Popen` for a process that is to get `press_ctrl_c`. The key reaches every process
#: of a console or process group, which must not include the tests.
OWN_CONSOLE = (
    {"creationflags": subprocess.CREATE_NO_WINDOW} if WINDOWS else {"start_new_session": True}
)
#: Only a process that is attached to a Windows console can send Ctrl-C to it.
_PRESS = """
import ctypes, sys
kernel = ctypes.windll.kernel32
kernel.FreeConsole()
assert kernel.AttachConsole(int(sys.argv[1])) and kernel.SetConsoleCtrlHandler(None, True)
assert kernel.GenerateConsoleCtrlEvent(0, 0)
"""


def press_ctrl_c(process):
    """Interrupt a process that was started with `OWN_CONSOLE`, as the keyboard does."""
    if WINDOWS:
        subprocess.run([sys.executable, "-c", _PRESS, str(process.pid)], check=True)
    else:
        os.killpg(process.pid, signal.SIGINT)
