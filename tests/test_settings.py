import pytest

from flarecast_ops.errors import UsageError


def test_environment_overrides_the_settings_file(settings, monkeypatch):
    settings().home.mkdir()
    (settings().home / "settings.env").write_text(
        "FLARECAST_PREFECT_PORT=4300\nFLARECAST_WARNING_LEVEL_M=0.2\n"
    )
    monkeypatch.setenv("FLARECAST_PREFECT_PORT", "4400")
    assert (settings().prefect_port, settings().warning_rule.probability_thresholds) == (
        4400,
        {"M": 0.2},
    )


@pytest.mark.parametrize("password", ["my@hunter2", "1/hunter2", "a@hunter2/b", "hunter2@"])
def test_unescaped_database_password_is_rejected_without_echoing_it(
    settings, monkeypatch, password
):
    monkeypatch.setenv("FLARECAST_DATABASE_URL", f"postgresql://me:{password}@127.0.0.1/x")
    with pytest.raises(UsageError, match="%40") as raised:
        settings()
    assert "hunter2" not in str(raised.value)


def test_misspelt_variable_is_rejected_with_a_suggestion(settings, monkeypatch):
    monkeypatch.setenv("FLARECAST_SMPT_URL", "smtp://127.0.0.1")
    with pytest.raises(UsageError, match=r"FLARECAST_SMPT_URL .* FLARECAST_SMTP_URL"):
        settings()


def test_misspelt_name_in_the_settings_file_is_rejected_with_a_suggestion(settings):
    settings().home.mkdir()
    (settings().home / "settings.env").write_text("FLARECAST_WEBPORT=80\n")
    with pytest.raises(UsageError, match=r"FLARECAST_WEBPORT .*settings.env.* FLARECAST_WEB_PORT"):
        settings()


def test_unrelated_variable_only_logs_a_warning(settings, monkeypatch, caplog):
    monkeypatch.setenv("FLARECAST_SERVICE_HOST", "127.0.0.1")  # as Kubernetes sets it
    assert settings().web_host == "127.0.0.1"
    assert "no setting FLARECAST_SERVICE_HOST" in caplog.text
