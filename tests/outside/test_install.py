"""`cargo install` of the last commit gives a binary that needs nothing from the checkout."""

import shutil
import tarfile

import pytest

from product import ROOT, TARGET, run

# Dependencies are built once for both sources, and the binary of the other checks is left alone.
BUILD = ["--locked", "--target-dir", TARGET / "install"]
BUILD_SECONDS = 1800


def from_git(clone):
    return ["--git", clone.as_uri()]


def from_package(clone):
    run("cargo", "package", "--no-verify", "--locked", "--target-dir", clone / "target", cwd=clone)
    [crate] = clone.glob("target/package/*.crate")
    with tarfile.open(crate) as archive:
        archive.extractall(clone / "unpacked", filter="data")
    return ["--path", clone / "unpacked" / crate.stem]


@pytest.mark.parametrize("source", [from_git, from_package])
def test_an_installed_binary_runs_the_demo_and_serves(source, tmp_path, serve, profile):
    clone, binary = tmp_path / "clone", tmp_path / "bin/batchd"
    run("git", "clone", ROOT, clone)
    run("git", "switch", "-C", "installed", cwd=clone)
    run("cargo", "install", "--debug", "--root", tmp_path, *BUILD, *source(clone), cwd=tmp_path, timeout=BUILD_SECONDS)
    shutil.rmtree(clone)

    assert "delivered" in run(binary, "demo", cwd=tmp_path).stdout
    daemon = serve(profile, binary=binary)
    assert daemon.settle({})["status"] == "delivered"
    assert "<title>batchd</title>" in daemon.request("GET", "/").text
