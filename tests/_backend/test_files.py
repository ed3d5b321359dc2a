import errno
import os
import signal
import threading
from pathlib import Path

import pytest

from pyg_dualgcn._backend.files import atomic, check_distinct, claimed, write_together
from tests.graphs import python

KILLED = """
import os, signal, sys
from pathlib import Path
from pyg_dualgcn._backend.files import atomic, claimed
out = Path(sys.argv[1])
with claimed(out), atomic(out / "file") as partial:
    partial.write_text("half")
    os.kill(os.getpid(), signal.SIGKILL)
"""
RIVAL = """
import sys
from pathlib import Path
from pyg_dualgcn._backend.files import claimed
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


@pytest.mark.filterwarnings("ignore:flock")
@pytest.mark.parametrize("code", [errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP])
def test_a_file_system_without_locks_is_written_to(code, tmp_path, monkeypatch):
    def refuse(*_):
        raise OSError(code, os.strerror(code))

    monkeypatch.setattr(pytest.importorskip("fcntl"), "flock", refuse)
    with claimed(tmp_path / "out"), atomic(tmp_path / "out" / "file") as partial:
        partial.write_text("whole")
    assert contents(tmp_path) == ["out", "out/file"]
    if code != errno.ENOSYS:  # There filelock has a lock of its own, in some versions.
        with atomic(tmp_path / "file") as one, atomic(tmp_path / "file") as other:
            assert one != other
            one.touch()
            other.touch()


@pytest.mark.parametrize("failing", range(5))
def test_files_are_replaced_together_or_not_at_all(failing, tmp_path, monkeypatch):
    """Two old files are moved aside and three new ones in, and one of those moves fails."""
    paths, moves, states = [tmp_path / name for name in "abc"], [], []

    def replace(self, target, move=Path.replace):
        moves.append(min(self.name, target.name, key=len))
        states.append({path.read_text() for path in paths if path.exists()})
        if len(moves) == failing + 1:
            raise PermissionError(errno.EACCES, "It is open", str(self))
        return move(self, target)

    write_together(dict.fromkeys(paths[:2], lambda path: path.write_text("old")))
    monkeypatch.setattr(Path, "replace", replace)
    writers = dict.fromkeys(paths, lambda path: path.write_text("new"))
    with pytest.raises(PermissionError, match="close it") as raised:
        write_together(writers)
    assert str(raised.value).startswith(f"{tmp_path / moves[failing]} cannot be written (It is")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"a": "old", "b": "old"}
    write_together(writers)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["new"] * 3
    assert {"old", "new"} not in states


def test_a_failed_write_names_its_file(tmp_path):
    def write(path):
        with atomic(path):
            raise OSError(errno.ENOSPC, "No space left")

    with pytest.raises(OSError, match="No space") as raised:
        write_together({tmp_path / "model": write})
    assert str(raised.value) == f"{tmp_path / 'model'} cannot be written (No space left)"
    assert raised.value.errno == errno.ENOSPC and contents(tmp_path) == []


@pytest.mark.parametrize("name", ["in/n.csv", "new/../in/n.csv", "soft", "hard", "linked/n.csv"])
def test_an_output_is_no_input_and_no_other_output(name, tmp_path):
    given = tmp_path / "in" / "n.csv"
    given.parent.mkdir()
    given.touch()
    (tmp_path / "soft").symlink_to(given)
    (tmp_path / "hard").hardlink_to(given)
    (tmp_path / "linked").symlink_to(given.parent)
    with pytest.raises(ValueError, match="is the input"):
        check_distinct([tmp_path / name], [given])
    with pytest.raises(ValueError, match="share a place"):
        check_distinct([tmp_path / name, given], [])
    for clash in ("linked/new.csv", "in/NEW.csv", "in/new.csv/inner.csv"):
        with pytest.raises(ValueError, match="share a place"):
            check_distinct([tmp_path / "in/new.csv", tmp_path / clash], [])
    check_distinct([tmp_path / "in/new.csv", tmp_path / "n.csv"], [given])
