"""/openapi.json against the daemon that serves it."""

import sys
from pathlib import Path

import schemathesis

from product import ENV, TOKEN, run


def test_schemathesis_finds_no_difference(daemon, busy, tmp_path):
    daemon.settle({"phone": "none"})
    ids = {kind.upper(): value for kind, value in busy.items()} | {
        "QUEUE": daemon.get("queues")["queues"][0]["id"],
        "RESULTS_CURSOR": daemon.get("results", limit=1)["next"],
        "LETTERS_CURSOR": daemon.get("dead-letters", limit=1)["next"],
    }
    config = Path(__file__).with_name("schemathesis.toml")
    command = [sys.executable, "-m", "schemathesis.cli", "--config-file", config, "run", f"{daemon.url}/openapi.json"]
    report = run(*command, cwd=tmp_path, env=ENV | ids, timeout=1200).stdout
    routes = sum(map(len, daemon.request("GET", "/openapi.json").json()["paths"].values()))
    # All but the backup and the description itself.
    assert f"Tested: {routes - 2}\n" in report, report


def test_a_backup_is_answered_as_described(daemon, tmp_path):
    headers = {"Authorization": f"Bearer {TOKEN}"}
    backup = schemathesis.openapi.from_url(f"{daemon.url}/openapi.json", headers=headers)["/v1/backup"]["POST"]
    for status in [200, 409]:
        reply = backup.Case(query={"to": str(tmp_path / "backup")}).call(headers=headers)
        assert reply.status_code == status
        backup.validate_response(reply)
