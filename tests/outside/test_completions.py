"""Each shell loads its completion script."""

import pytest

from product import BATCHD, ENV, run


@pytest.mark.parametrize(
    ("shell", "script", "expected"),
    [
        (
            "bash",
            "source ./script; COMP_WORDS=(batchd dash); COMP_CWORD=1; _batchd batchd dash batchd; echo $COMPREPLY",
            "dashboard",
        ),
        ("zsh", "autoload compinit; compinit -uD; source ./script; echo $_comps[batchd]", "_batchd"),
        ("fish", "source ./script; complete -C 'batchd serve --prof'", "--profile"),
    ],
    ids=["bash", "zsh", "fish"],
)
def test_completions_load(shell, script, expected, tmp_path):
    (tmp_path / "script").write_text(run(BATCHD, "completions", shell).stdout)
    ended = run(shell, "-c", script, cwd=tmp_path, env=ENV | {"HOME": str(tmp_path)})
    assert (ended.stdout.split()[:1], ended.stderr) == ([expected], "")
