"""The manual's profiles and commands. Every `sh` block is run; the README's `cargo` commands are CI itself."""

import re
import shlex
import shutil
import socket

import pytest

from product import BATCHD, DATA, ENV, ROOT, run

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
TUTORIAL = ROOT / "docs/first-profile.md"


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(), re.MULTILINE | re.DOTALL)


def script(page):
    return "".join(block for block in blocks(page, "sh") if not block.startswith("cargo "))


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return f"127.0.0.1:{listener.getsockname()[1]}"


def shell(text, directory, **variables):
    """`|| true` stands after commands that exit 1 for a bad row; any other failure must show."""
    text = text.replace("|| true", "|| test $? = 1")
    env = {name: value for name, value in ENV.items() if not name.startswith(("BATCHD_", "XDG_"))}
    env |= {"PATH": f"{BATCHD.parent}:{ENV['PATH']}", "HOME": str(directory)} | variables
    return run(
        "bash", "-ec", f"trap 'kill $(jobs -p) 2> /dev/null || true' EXIT\n{text}", cwd=directory, env=env
    ).stdout


def test_the_tutorial_runs_from_top_to_bottom(tmp_path):
    vendor, daemon = free_address(), free_address()
    profile = shutil.copytree(DATA, tmp_path / "data") / "five9.yaml"
    profile.write_text(profile.read_text().replace("127.0.0.1:9000", vendor))
    text = script(TUTORIAL).replace("127.0.0.1:7420", daemon)
    text = text.replace("batchd simulate", f"batchd simulate --listen {vendor}")
    printed = shell(text.replace("batchd serve", f"batchd serve --listen {daemon}"), tmp_path)
    assert '"status":"delivered"' in printed
    assert (tmp_path / "results.csv").read_text().count(",delivered,") == 10


@pytest.mark.parametrize("page", [page for page in PAGES if page != TUTORIAL and script(page)], ids=lambda it: it.name)
def test_a_pages_commands_run_against_the_example_profile(page, serve, five9_profile, tmp_path):
    daemon, directory = serve(five9_profile), tmp_path / "work"
    shutil.copytree(DATA, directory / "data")
    text = script(page).replace("http://127.0.0.1:7420", daemon.url)
    assert shell(text, directory, BATCHD_DATA_DIR=str(daemon.data_dir))


@pytest.mark.parametrize("page", PAGES, ids=lambda it: it.name)
def test_a_pages_profiles_commands_flags_and_links_exist(page, tmp_path):
    for profile in blocks(page, "yaml"):
        if profile.startswith("connections:"):
            (tmp_path / "profile.yaml").write_text(profile)
            run(BATCHD, "check", tmp_path / "profile.yaml")
    text = page.read_text()
    for command in re.findall(r"`batchd ([a-z][^`]*)`", text):
        name, *rest = shlex.split(command)
        usage = run(BATCHD, name, "--help").stdout
        assert [flag for flag in rest if flag.startswith("--") and flag not in usage] == []
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
