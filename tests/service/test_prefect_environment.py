import stat

from flarecast_ops.service.prefect_environment import build_child_environment, get_password_path


def test_generated_prefect_password_is_private(settings, monkeypatch):
    environment = build_child_environment(settings())
    password = environment["PREFECT_SERVER_API_AUTH_STRING"]
    assert len(password) > 30 and environment["PREFECT_API_AUTH_STRING"] == password
    assert stat.S_IMODE(get_password_path(settings()).stat().st_mode) == 0o600


def test_generated_prefect_password_is_reused(settings):
    assert build_child_environment(settings()) == build_child_environment(settings())


def test_configured_prefect_password_is_used(settings, monkeypatch):
    monkeypatch.setenv("PREFECT_SERVER_API_AUTH_STRING", "me:mine")
    assert build_child_environment(settings())["PREFECT_API_AUTH_STRING"] == "me:mine"


def test_external_prefect_server_keeps_its_settings(settings, monkeypatch):
    monkeypatch.setenv("PREFECT_API_URL", "http://127.0.0.1:9/api")
    environment = build_child_environment(settings())
    assert environment["PREFECT_API_URL"] == "http://127.0.0.1:9/api"
    assert not [name for name in environment if "AUTH_STRING" in name and "PREFECT" in name]


def test_child_environment_has_absolute_paths_and_proxy_exclusions(settings, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("FLARECAST_SITE_DIR", "public")
    monkeypatch.setenv("FLARECAST_BACKUP_DIR", "dumps")
    monkeypatch.setenv("no_proxy", "mirror.example.org")
    environment = build_child_environment(settings())
    assert environment["FLARECAST_SITE_DIR"] == str(tmp_path / "public")
    assert environment["FLARECAST_BACKUP_DIR"] == str(tmp_path / "dumps")
    assert environment["NO_PROXY"].split(",")[:2] == ["mirror.example.org", "127.0.0.1"]
