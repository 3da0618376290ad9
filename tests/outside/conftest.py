"""Checks of batchd against outside programs. `.ci/run` installs those and runs these."""

import re
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest

from product import BATCHD, DATA, Daemon
from vendor import Vendor


@pytest.fixture
def cleanup():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def serve(tmp_path, cleanup):
    def start(profile, *flags, **options):
        daemon = Daemon(tmp_path, profile, *flags, **options)
        cleanup.callback(daemon.stop)
        daemon.await_ready()
        return daemon

    return start


@pytest.fixture
def vendor(cleanup):
    vendor = Vendor()
    cleanup.callback(vendor.stop)
    return vendor


@pytest.fixture
def profile(vendor):
    return Path(__file__).with_name("profile.yaml").read_text().replace("VENDOR", vendor.url)


@pytest.fixture
def daemon(serve, profile):
    return serve(profile)


@pytest.fixture
def busy(daemon):
    """Gives the daemon one of everything, and returns their ids by kind."""
    delivered, failed = daemon.settle([{"phone": "2025550100"}, {"phone": "none"}])
    execution = daemon.post("flows/onboard/executions", "{}", flush="true", wait="60s")
    job = daemon.post("jobs", "phone,list\n2025550101,fair\n2025550102,fair\n", target="add_lead", name="fair.csv")[
        "job"
    ]
    daemon.get(f"jobs/{job['id']}", wait="60s")
    return {
        "delivered": delivered["id"],
        "failed": failed["id"],
        "pending": daemon.submit({"list": "autumn"})["id"],
        "batch": delivered["batch_id"],
        "execution": execution["id"],
        "job": job["id"],
    }


@pytest.fixture
def five9_profile(cleanup):
    """The example profile, pointed at a running simulator."""
    command = [BATCHD, "simulate", "--listen", "127.0.0.1:0"]
    simulator = cleanup.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE, text=True))
    cleanup.callback(simulator.kill)
    url = re.search(r"http://\S+", simulator.stdout.readline())[0]
    return (DATA / "five9.yaml").read_text().replace("http://127.0.0.1:9000", url)
