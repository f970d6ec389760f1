import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path

import pytest

from timeboxml.data.atomic import check_writable, remove_partials, replacing, write_text
from timeboxml.errors import InputError

NOBODY = 65534


@contextmanager
def unprivileged():
    user = os.geteuid()
    os.seteuid(user or NOBODY)
    try:
        yield
    finally:
        os.seteuid(user)


def child(code, *words, **options):
    start = "import os, sys, pathlib; from timeboxml.data.atomic import *\n"
    root = Path(__file__).parents[2]
    return subprocess.run([sys.executable, "-c", start + code, *words], cwd=root, **options)


def test_of_two_writers_at_once_the_last_wins_whole(tmp_path):
    with replacing(tmp_path / "p") as first:
        first.write(b"first")
        first.flush()
        write_text(tmp_path / "p", "the second")
        assert (tmp_path / "p").read_text() == "the second"
    assert [path.read_text() for path in tmp_path.iterdir()] == ["first"]


def test_a_failure_keeps_the_old_file(tmp_path):
    write_text(tmp_path / "p", "old")
    with pytest.raises(ZeroDivisionError), replacing(tmp_path / "p") as file:
        file.write(b"%d" % (1 / 0))
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize("mode", [0o600, 0o664, 0o755])
def test_a_link_is_followed_and_the_mode_holds_while_writing_and_after(tmp_path, mode):
    target, link = tmp_path / "target", tmp_path / "link"
    link.symlink_to("target")
    write_text(link, "old")
    target.chmod(mode)
    owner = os.geteuid() or NOBODY
    os.chown(target, owner, -1)
    with replacing(link) as file:
        assert os.fstat(file.fileno()).st_mode & 0o777 == mode
        file.write(b"new")
    assert link.is_symlink() and target.read_text() == "new"
    assert (target.stat().st_mode & 0o777, target.stat().st_uid) == (mode, owner)


def test_a_new_file_has_the_usual_mode_and_may_have_the_longest_name(tmp_path):
    (tmp_path / "usual").touch()
    write_text(path := tmp_path / ("é" * 127), "new")
    assert path.stat().st_mode == (tmp_path / "usual").stat().st_mode


def test_a_pipe_is_written_to(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    check_writable(pipe)
    with ThreadPoolExecutor() as pool:
        received = pool.submit(pipe.read_text)
        write_text(pipe, "rows")
    assert received.result() == "rows" and pipe.is_fifo()


def test_standard_output_that_appends_to_a_file_keeps_what_it_held(tmp_path):
    (log := tmp_path / "log").write_text("old ")
    with log.open("a") as file:
        child("write_text(pathlib.Path('/dev/stdout'), 'new')", stdout=file, check=True)
    assert log.read_text() == "old new"


def test_what_a_killed_writer_left_is_removed(tmp_path):
    child("with replacing(pathlib.Path(sys.argv[1])): os._exit(0)", tmp_path / "[p]", check=True)
    assert len(list(tmp_path.iterdir())) == 1
    remove_partials(tmp_path / "[p]")
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("name", [".", "input", "twin", "input/below", "loop", "astray", "n" * 300])
def test_an_output_that_cannot_be_is_refused(tmp_path, name):
    (tmp_path / "input").touch()
    os.link(tmp_path / "input", tmp_path / "twin")
    (tmp_path / "loop").symlink_to("loop")
    (tmp_path / "astray").symlink_to("no/folder")
    with pytest.raises(InputError, match="give another file"):
        check_writable(tmp_path / name, tmp_path / "input")


def test_write_protection_is_found_and_the_check_leaves_no_file():
    with unprivileged(), tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "locked").mkdir(0o555)
        (folder / "kept").touch(0o444)
        check_writable(folder / "new" / "p")
        assert not list((folder / "new").iterdir())
        for path in (folder / "locked" / "p", folder / "kept"):
            with pytest.raises(InputError, match="Permission denied"):
                check_writable(path)
            with pytest.raises(PermissionError, match=path.name):
                write_text(path, "new")
