import re


def test_every_subcommand_has_help_and_is_in_the_manual(guard):
    listing = guard.cli("--help").stdout.split("Subcommands:\n")[1].split("\n\n")[0]
    names = re.findall(r"^  (\w+)", listing, re.MULTILINE)
    assert "report" in names
    manual = "".join(page.read_text() for page in (guard.root / "docs").glob("*.md"))
    for name in names:
        result = guard.cli(name, "--help")
        assert result.returncode == 0
        assert f"gpuguard {name}" in result.stdout
        assert f"gpuguard {name}" in manual
