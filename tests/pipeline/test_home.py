from pipeline.home import cache_home, data_home


def test_the_data_folder_is_the_chosen_one(monkeypatch, tmp_path):
    monkeypatch.setenv("CUTLINE_DATA", str(tmp_path))
    assert data_home() == tmp_path


def test_the_data_folder_is_not_in_the_cache(monkeypatch, tmp_path):
    for name in ("CUTLINE_DATA", "CUTLINE_CACHE", "XDG_DATA_HOME", "XDG_CACHE_HOME"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HOME", str(tmp_path))
    assert data_home().is_relative_to(tmp_path)
    assert data_home().name == "cutline"
    assert not data_home().is_relative_to(cache_home().parent)
