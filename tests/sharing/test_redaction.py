"""What is taken out of a bundle."""

from pathlib import Path

import pytest

from robust_rllib.sharing.redaction import MachinePaths, may_hold_a_secret, source_without_secrets


@pytest.mark.parametrize(
    "line",
    [
        'API_KEY = "{}"',
        "client = connect(host, password='{}')",
        'headers = {{"Authorization": "{}"}}',
        'def make(token: str | None = "{}"): pass',
        'os.environ["WANDB_API_KEY"] = "{}"',
        'key = os.environ.get("PLANT_TOKEN", "{}")',
        'URL = "postgresql://plant:{}@db/x"',
        'get(f"https://{{host}}/x?api_key={}&a=1")',
        "# curl -H 'X: Bearer {}'",
        'connect("host=db user=me password={}")',
        'connect("""host=db\npassword={}""")',
        'headers = {{"X-Login": "Basic {}"}}',
        "# it's token={}",
    ],
)
def test_a_secret_in_source_is_masked(line):
    assert source_without_secrets(line.format("s3cr3t-value")) == line.format("***")


@pytest.mark.parametrize(
    "line",
    [
        "connect(token=self.token, password=password)",
        'token = os.environ["PLANT_TOKEN"]',
        'get(f"https://{user}:{password}@host/x?token={token}")',
        'pad_token = "<pad>"',
        '"""Basic implementation of a tank."""',
        'connect("host=db password=" + given + " port=1", token=token)',
        'connect("pwd=%s" % given, f"pwd={given}")',
        'headers = {"Authorization": f"Bearer {token}"}',
    ],
)
def test_code_that_only_handles_a_secret_stays(line):
    assert source_without_secrets(line) == line


def test_a_data_file_that_mentions_a_secret_counts_as_holding_one():
    assert may_hold_a_secret(b"user,password\nplant,x\n") and may_hold_a_secret(b'{"apiKey": 1}')
    assert not may_hold_a_secret(b"step,reward\n1,2e-3\n") and not may_hold_a_secret(b"\0 pwd \xff")


def test_a_folder_gets_one_stand_in_and_what_is_no_path_stays(tmp_path):
    project, data = tmp_path / "my project", tmp_path / "data"
    kept = [
        "/arm/torque",
        "/dev/ttyUSB0",
        "https://example.org/tmp/a/b",
        "a/tmp/b/c",
        "ALE/Pong-v5",
        f"{project}2"[-8:],
    ]
    named = [f"{project}/robot.xml", f"{data}/a.csv", f"{data}/deeper/b.csv", "/cluster-only/me/c.csv"]
    paths = MachinePaths([str(project)], kept + named[1:], named[3:])
    assert paths.relative(kept) == paths.masked(kept) == kept
    robot, first, second, remote = paths.relative(named)
    assert robot == "./robot.xml" and second == first.replace("a.csv", "deeper/b.csv")
    assert Path(first).parts[0] == Path(remote).parts[0] == "files" and len(Path(remote).parts) == 3
    assert all(each.startswith("***") for each in paths.masked(named))
    assert str(Path.home()) not in paths.masked(f"cannot open '{Path.home()}/x'")
