"""Where third-party files come from, and whose they are: a conda environment, or Debian."""

from __future__ import annotations

import json
import os
import platform
import re
import shutil
import subprocess
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

COMMON_LICENCES = Path("/usr/share/common-licenses")


class Failure(Exception):
    pass


def output_of(command: Sequence[str | Path], stdin: str = "", cwd: Path | None = None) -> str:
    try:
        result = subprocess.run(
            command,
            input=stdin,
            cwd=cwd,
            env={**os.environ, "LC_ALL": "C"},
            capture_output=True,
            text=True,
            check=False,
        )
    except OSError as error:
        raise Failure(f"cannot run {command[0]}: {error.strerror}") from error
    if result.returncode:
        raise Failure(f"{command[0]} failed: {result.stderr.strip()}")
    return result.stdout


def existing(paths: Iterable[Path]) -> list[Path]:
    return [path for path in paths if path.exists()]


def first(paths: Iterable[Path]) -> Path | None:
    return next(iter(existing(paths)), None)


@dataclass
class Package:
    name: str
    source: str  # Its version, and where to get the source.
    licences: list[Path]


class Origin(Protocol):
    def include_folders(self) -> list[Path]:
        """Those that the compiler has to be told of."""

    def header(self, name: str) -> Path | None: ...

    def library(self, name: str) -> Path | None: ...

    def package_of(self, file: Path) -> Package | None: ...

    def fetch(self, debian_packages: list[str]) -> None:
        """Makes their files available, without installing anything."""


class Conda:
    def __init__(self, prefix: Path) -> None:
        self.prefix = prefix
        self.records = [json.loads(file.read_bytes()) for file in prefix.glob("conda-meta/*.json")]
        if not self.records:
            raise Failure(f"{prefix} is not a conda environment")

    def include_folders(self) -> list[Path]:
        return [self.prefix / "include"]

    def header(self, name: str) -> Path | None:
        return first([self.prefix / "include" / name])

    def library(self, name: str) -> Path | None:
        return first([self.prefix / "lib" / name])

    def package_of(self, file: Path) -> Package | None:
        name = str(file.relative_to(self.prefix))
        record = next((record for record in self.records if name in record["files"]), None)
        if record is None:
            return None
        info = Path(record["extracted_package_dir"]) / "info"
        licences = [text for text in info.glob("licenses/**/*") if text.is_file()]
        if not licences:
            raise Failure(f"the licence of {record['name']} is gone from {info}; install it again")
        # The LGPL is only a list of additions to the GPL.
        if "GPL-3" in record.get("license", ""):
            licences += existing([COMMON_LICENCES / "GPL-3"])
        about = json.loads((info / "about.json").read_bytes())
        source = f"{record['version']} (conda build {record['build']}), from {about.get('home')}"
        return Package(record["name"], source, licences)

    def fetch(self, debian_packages: list[str]) -> None:
        if debian_packages:
            raise Failure(f"they are not in {self.prefix}, which is left as it is")


class Debian:
    """The system's packages, and others unpacked into `folder`. Elsewhere it has no files."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.is_debian = bool(shutil.which("dpkg-query") and shutil.which("apt-get"))

    def roots(self) -> list[Path]:
        return [*sorted(self.folder.glob("unpacked/*")), Path("/")] if self.is_debian else []

    def include_folders(self) -> list[Path]:
        return existing(root / "usr/include" for root in self.roots()[:-1])

    def header(self, name: str) -> Path | None:
        return first(root / "usr/include" / name for root in self.roots())

    def library(self, name: str) -> Path | None:
        place = f"lib/{platform.machine()}-linux-gnu/{name}"
        return first(root / usr / place for root in self.roots() for usr in ("usr", ""))

    def package_of(self, file: Path) -> Package | None:
        root = next(root for root in self.roots() if root in file.parents)
        if root == Path("/"):
            try:
                # The package may know the file by its path from before /usr was merged.
                pattern = "*/" + str(file.relative_to("/usr" if file.parts[1] == "usr" else "/"))
                owner = output_of(["dpkg-query", "--search", pattern]).split(": ")[0]
            except Failure:
                return None
            name = owner.split(":")[0]
            version = output_of(["dpkg-query", "--show", "--showformat=${Version}", owner])
        else:
            name, version = root.name.replace("%3a", ":").split("_")[:2]
        licences = existing([root / "usr/share/doc" / name / "copyright"])
        text = "".join(file.read_text(errors="replace") for file in licences)
        cited = set(re.findall(r"common-licenses/([\w.-]*\w)", text))
        licences += existing(COMMON_LICENCES / name for name in sorted(cited))
        return Package(name, f"{version}; apt-get source {name}", licences)

    def fetch(self, debian_packages: list[str]) -> None:
        if not debian_packages:
            return
        if not self.is_debian:
            raise Failure("this system has no apt")
        downloads = self.folder / "downloads"
        downloads.mkdir(parents=True, exist_ok=True)
        try:
            self.download(debian_packages, [], downloads)
        except Failure:
            # The system's lists are stale or, as in most containers, missing.
            self.download(debian_packages, self.own_lists(), downloads)
        for archive in downloads.glob("*.deb"):
            root = self.folder / "unpacked" / archive.stem
            root.mkdir(parents=True, exist_ok=True)
            output_of(["dpkg-deb", "--extract", archive, root])

    def own_lists(self) -> list[str]:
        """Fetches package lists without needing root, and returns apt's options for them."""
        lists = self.folder / "lists"
        (lists / "partial").mkdir(parents=True, exist_ok=True)
        settings = self.folder / "apt.conf"
        settings.write_text(
            f'Dir::State::Lists "{lists}";\nDir::Cache "{self.folder}";\n'
            "#clear APT::Update::Pre-Invoke;\n#clear APT::Update::Post-Invoke;\n"
            "#clear APT::Update::Post-Invoke-Success;\n"
        )
        options = ["-c", str(settings)]
        output_of(["apt-get", *options, "update"])
        return options

    @staticmethod
    def download(packages: list[str], options: list[str], folder: Path) -> None:
        # Debian 13 and Ubuntu 24.04 renamed many libraries.
        known = output_of(["apt-cache", *options, "pkgnames", "lib"]).split()
        names = [f"{name}t64" if f"{name}t64" in known else name for name in packages]
        output_of(["apt-get", *options, "download", *names], cwd=folder)
