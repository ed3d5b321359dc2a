from tests.released import program


def test_a_program_for_the_first_release_still_runs(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    program.main(tmp_path)
    assert (tmp_path / "new.csv").exists()
