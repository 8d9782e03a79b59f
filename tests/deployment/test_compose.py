import json
import os
import re
import subprocess
from pathlib import Path

from cattree_service.settings import Settings
from tests.support.nginx import SHIPPED
from tests.support.programs import find_program

ROOT = Path(__file__).parents[2]
SECRETS = {"POSTGRES_PASSWORD": "one", "STORAGE_SECRET": "two", "CATTREE_API_KEYS": "three"}


def compose_config(secrets):
    command = [find_program("docker-compose"), "--env-file", os.devnull, "config", "--format=json"]
    return subprocess.run(command, cwd=ROOT, env=secrets, capture_output=True, text=True)


def test_compose_accepts_the_file_and_its_settings_suit_the_gateway():
    result = compose_config(SECRETS)
    assert result.returncode == 0, result.stderr
    services = json.loads(result.stdout)["services"]
    assert [name for name, service in services.items() if "ports" in service] == ["gateway"]

    nginx = SHIPPED.read_text()
    assert set(re.findall(r"server ([\w-]+):8000", nginx)) == {"api-1", "api-2"} < set(services)
    given = {
        name.removeprefix("CATTREE_").lower(): value
        for name, value in services["api-1"]["environment"].items()
        if name.startswith("CATTREE_")
    }
    settings = Settings(**given)
    assert settings.max_wait < int(re.search(r"proxy_read_timeout (\d+)s", nginx)[1])


def test_no_secret_has_a_default():
    for name in SECRETS:
        result = compose_config({key: value for key, value in SECRETS.items() if key != name})
        assert result.returncode != 0
        assert name in result.stderr


def test_the_manual_lists_every_setting():
    manual = (ROOT / "docs" / "deployment.md").read_text()
    assert [name for name in Settings.model_fields if f"`{name.upper()}`" not in manual] == []
