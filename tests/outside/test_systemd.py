"""The example unit, and the daemon's side of what it asks for."""

import signal

import pytest

from product import BATCHD, DATA, PATIENCE, run


@pytest.fixture
def unit(tmp_path):
    unit = tmp_path / "batchd.service"
    unit.write_text((DATA / "batchd.service").read_text().replace("/usr/local/bin/batchd", str(BATCHD)))
    return unit


def test_the_unit_verifies_without_a_warning(unit):
    # An unknown or misspelt setting is only a warning.
    assert "batchd.service" not in run("systemd-analyze", "verify", unit).stderr


def test_systemd_rates_the_unit_as_hardened(unit):
    assert "OK" in run("systemd-analyze", "security", "--offline=true", "--threshold=20", unit).stdout.splitlines()[-1]


def test_the_daemon_is_ready_when_it_says_so_and_says_when_it_stops(daemon):
    assert daemon.request("GET", "/readyz").text == "ready\n"
    daemon.process.terminate()
    assert daemon.notice() == "STOPPING=1"
    assert daemon.process.wait(PATIENCE) == 0


def test_a_reload_publishes(daemon):
    record = daemon.submit({})
    daemon.process.send_signal(signal.SIGHUP)
    batch = daemon.get(f"records/{record['id']}", wait="60s")["batch_id"]
    assert daemon.get(f"batches/{batch}")["trigger"] == "publish"
