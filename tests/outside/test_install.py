"""`cargo install` of the last commit gives a binary that needs nothing from the checkout."""

import shutil
import tarfile

import pytest

from product import ROOT, TARGET, run

# The checkout's dependencies are reused. A setting of its own keeps cargo from taking the
# checkout's build of batchd for the package's, or the other way round.
BUILD = ["--debug", "--locked", "--target-dir", TARGET, "--config", "profile.dev.package.batchd.strip=true"]
BUILD_SECONDS = 1800


@pytest.fixture(autouse=True)
def checkouts_binary():
    """Installing replaces the binary in the target directory, which the other checks run."""
    yield
    run("cargo", "build", cwd=ROOT, timeout=BUILD_SECONDS)


def from_git(clone):
    return ["--git", clone.as_uri()]


def from_package(clone):
    run("cargo", "package", "--no-verify", "--locked", "--target-dir", clone / "target", cwd=clone)
    [crate] = clone.glob("target/package/*.crate")
    with tarfile.open(crate) as archive:
        archive.extractall(clone / "unpacked", filter="data")
    package = clone / "unpacked" / crate.stem
    # A package's files are all dated long ago, so an earlier run's build would pass for theirs.
    (package / "src/lib.rs").touch()
    return ["--path", package]


@pytest.mark.parametrize("source", [from_git, from_package])
def test_an_installed_binary_runs_the_demo_and_serves(source, tmp_path, serve, profile):
    clone, binary = tmp_path / "clone", tmp_path / "bin/batchd"
    run("git", "clone", ROOT, clone)
    run("git", "switch", "-C", "installed", cwd=clone)
    built = run("cargo", "install", "--root", tmp_path, *BUILD, *source(clone), cwd=tmp_path, timeout=BUILD_SECONDS)
    assert "Compiling batchd" in built.stderr
    shutil.rmtree(clone)

    assert "The counts agree" in run(binary, "demo", cwd=tmp_path).stdout
    daemon = serve(profile, binary=binary)
    assert daemon.settle({})["status"] == "delivered"
    assert "<title>batchd</title>" in daemon.request("GET", "/").text
