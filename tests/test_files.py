import errno
import os
import signal
import threading

import pytest

from pyg_dualgcn.files import atomic, claimed
from tests.graphs import python

KILLED = """
import os, signal, sys
from pathlib import Path
from pyg_dualgcn.files import atomic, claimed
out = Path(sys.argv[1])
with claimed(out), atomic(out / "file") as partial:
    partial.write_text("half")
    os.kill(os.getpid(), signal.SIGKILL)
"""
RIVAL = """
import sys
from pathlib import Path
from pyg_dualgcn.files import claimed
with claimed(Path(sys.argv[1])):
    pass
"""


def contents(folder):
    return sorted(str(path.relative_to(folder)) for path in folder.rglob("*"))


@pytest.mark.parametrize("kind", ["absent", "file", "folder", "made meanwhile"])
def test_one_run_at_a_time_holds_a_place(kind, tmp_path):
    out = tmp_path / "out"
    if kind == "file":
        out.touch()
    if kind == "folder":
        out.mkdir()
    with claimed(out), claimed(tmp_path / "other"):
        if kind == "made meanwhile":
            out.mkdir()
        with pytest.raises(FileExistsError, match="Another run"), claimed(out / ".." / "out"):
            pass
        assert "Another run is writing" in python("-c", RIVAL, out, check=False).stderr
    with claimed(out):
        pass
    assert contents(tmp_path) == ([] if kind == "absent" else ["out"])


def test_claims_never_overlap_though_their_files_come_and_go(tmp_path):
    holders, counts = [], []

    def compete():
        for _ in range(200):
            try:
                with claimed(tmp_path / "out"):
                    holders.append(1)
                    os.listdir(tmp_path)  # noqa: PTH208 (It lets another thread run.)
                    counts.append(len(holders))
                    holders.pop()
            except FileExistsError:
                pass

    threads = [threading.Thread(target=compete) for _ in range(4)]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert set(counts) == {1}


def test_a_killed_run_holds_nothing_and_its_litter_goes(tmp_path):
    out = tmp_path / "out"
    assert python("-c", KILLED, out, check=False).returncode == -signal.SIGKILL
    with claimed(out), atomic(out / "file") as partial:
        assert not partial.exists()
        partial.write_text("whole")
    assert contents(tmp_path) == ["out", "out/file"]


@pytest.mark.parametrize("name", ["file/out", "file/deeper/out"])
def test_a_place_under_a_file_is_refused(name, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(NotADirectoryError, match="cannot be written"), claimed(tmp_path / name):
        pass


def test_only_the_folder_that_is_written_must_be_writable(tmp_path, monkeypatch):
    def guarded(path, *arguments, call=os.open, **options):  # File modes do not stop root.
        if os.path.dirname(path) == str(tmp_path):  # noqa: PTH120
            raise PermissionError(errno.EACCES, "Permission denied")
        return call(path, *arguments, **options)

    (tmp_path / "mounted").mkdir()
    monkeypatch.setattr(os, "open", guarded)
    with claimed(tmp_path / "mounted"):
        pass
    for place in (tmp_path, tmp_path / "new"):
        with pytest.raises(PermissionError, match="cannot be written"), claimed(place):
            pass


def test_two_writers_of_one_file_do_not_mix(tmp_path):
    file = tmp_path / "file.txt"
    with atomic(file) as slow:
        slow.write_text("slow")
        with atomic(file) as quick:
            quick.write_text("quick")
        assert (file.read_text(), quick.suffix) == ("quick", ".txt")
    assert (file.read_text(), contents(tmp_path)) == ("slow", ["file.txt"])
