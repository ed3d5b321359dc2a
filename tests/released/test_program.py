import pytest

from tests.released import program, second_program, third_program


@pytest.mark.parametrize(
    "released", [program, second_program, third_program], ids=["fbaeff8", "c434e83", "a608424"]
)
def test_a_program_for_a_release_still_runs(released, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    released.main(tmp_path)
    assert (tmp_path / "new.csv").exists()
