"""Runs the batchd binary as a user would."""

import json
import os
import socket
import subprocess
import tempfile
from pathlib import Path

import requests

ROOT = Path(__file__).resolve().parents[2]
DATA = ROOT / "data"
TARGET = ROOT / os.environ.get("CARGO_TARGET_DIR", "target")
BATCHD = Path(os.environ.get("BATCHD", TARGET / "debug/batchd"))
TOKEN = "admin-token"
SUBMIT_TOKEN = "submit-token"
ENV = os.environ | {
    "BATCHD_TOKEN": TOKEN,
    "BATCHD_SUBMIT_TOKEN": SUBMIT_TOKEN,
    "FIVE9_PASSWORD": "rehearsal",
    "CRM_TOKEN": "crm-token",
}
# Seconds after which a wait is taken for a hang.
PATIENCE = 120


def run(*command, status=0, **options):
    """Runs a program, requires that exit status, and returns what it printed."""
    options = {"env": ENV, "timeout": PATIENCE} | options
    ended = subprocess.run(command, capture_output=True, text=True, check=False, **options)
    assert ended.returncode == status, ended.stdout + ended.stderr
    return ended


class Daemon:
    """`batchd serve` on a free port. It is ready when it says so over NOTIFY_SOCKET, as under systemd."""

    def __init__(self, directory, profile, *flags, binary=BATCHD):
        self.binary, self.data_dir, self.profile = binary, directory / "data", directory / "profile.yaml"
        self.profile.write_text(profile)
        # A socket's path must be short, and a test's own directory may not be.
        self.socket_dir = tempfile.TemporaryDirectory()
        self.notices = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
        self.notices.bind(f"{self.socket_dir.name}/notify")
        self.notices.settimeout(PATIENCE)
        self.process = subprocess.Popen(
            [
                binary,
                "serve",
                "--profile",
                self.profile,
                "--data-dir",
                self.data_dir,
                "--listen",
                "127.0.0.1:0",
                *flags,
            ],
            env=ENV | {"NOTIFY_SOCKET": self.notices.getsockname()},
            cwd=directory,
        )

    def await_ready(self):
        assert self.notice() == "READY=1"
        self.link = self.command("dashboard").strip()
        self.url = self.link.split("/#")[0]

    def notice(self):
        return self.notices.recv(4096).decode().strip()

    def stop(self):
        self.process.kill()
        self.process.wait()
        self.notices.close()
        self.socket_dir.cleanup()

    def command(self, *arguments, status=0):
        return run(self.binary, *arguments, "--data-dir", self.data_dir, status=status).stdout

    def request(self, method, path, body=None, **query):
        headers = {"Authorization": f"Bearer {TOKEN}"}
        reply = requests.request(
            method, self.url + path, params=query, data=body, headers=headers, timeout=2 * PATIENCE
        )
        assert reply.ok, reply.text
        return reply

    def get(self, path, **query):
        return self.request("GET", f"/v1/{path}", **query).json()

    def post(self, path, body=None, **query):
        return self.request("POST", f"/v1/{path}", body, **query).json()

    def submit(self, inputs, task="add_lead", **query):
        return self.post(f"tasks/{task}/records", json.dumps(inputs), **query)

    def settle(self, inputs, task="add_lead"):
        """Submits, flushes, and returns the final results."""
        return self.submit(inputs, task, flush="true", wait=f"{PATIENCE}s")
