"""Usage: gather.py FOLDER CONDA_PREFIX COMPILER...

Gathers what the Python package takes from others: libdw and what it needs into
FOLDER/lib, libiberty into FOLDER/static, and all the licences into FOLDER/licenses. Prints the
folders of any headers that the compiler would not find by itself. An empty CONDA_PREFIX stands for
this system's packages.
"""

from __future__ import annotations

import re
import shutil
import sys
from pathlib import Path

from origins import Conda, Debian, Failure, Origin, Package, output_of

# With Debian's package for each.
HEADERS = {
    "spdlog/logger.h": "libspdlog-dev",
    "fmt/core.h": "libfmt-dev",
    "CLI/CLI.hpp": "libcli11-dev",
    "nlohmann/json.hpp": "nlohmann-json3-dev",
    "elfutils/libdw.h": "libdw-dev",
    "gelf.h": "libelf-dev",
}
LIBRARIES = {"libdw.so.1": "libdw1", "libelf.so.1": "libelf1"}
GLIBC = re.compile(r"(ld-linux.*|lib(c|dl|m|pthread|rt))\.so\.\d+")

ADVICE = """Install them, and run pip again:
  Debian, Ubuntu  apt-get install libspdlog-dev libcli11-dev nlohmann-json3-dev libdw-dev
  Fedora, RHEL    dnf install spdlog-devel cli11-devel json-devel elfutils-devel
  conda           conda install -c conda-forge spdlog cli11 nlohmann_json elfutils
                  and give pip -Csetup-args=-Dconda_prefix=$CONDA_PREFIX
A wheel needs none of this."""


def missing_headers(compiler: list[str], folders: list[Path]) -> list[str]:
    probe = "".join(f'#if !__has_include(<{name}>)\n"{name}"\n#endif\n' for name in HEADERS)
    # Some builds of spdlog have their own copy of fmt.
    probe += '#if __has_include(<spdlog/fmt/bundled/core.h>)\n"bundled"\n#endif\n'
    flags = [f"-isystem{folder}" for folder in folders]
    words = re.findall(r'"(.+)"', output_of([*compiler, *flags, "-E", "-P", "-xc++", "-"], probe))
    return [w for w in words if w in HEADERS and not (w == "fmt/core.h" and "bundled" in words)]


def with_dependencies(origin: Origin, names: list[str]) -> dict[str, Path]:
    files: dict[str, Path] = {}
    waiting = names.copy()
    while waiting:
        name = waiting.pop()
        if name in files or GLIBC.fullmatch(name):
            continue
        file = origin.library(name)
        if file is None:
            raise Failure(f"{name} is missing")
        files[name] = file
        waiting += output_of(["patchelf", "--print-needed", file]).split()
    return files


def private_name(name: str) -> str:
    return re.sub(r"lib(.+?)\.so.*", r"libgpuguard-\1.so", name)


def exports_of(file: Path) -> list[str]:
    listing = output_of(["nm", "--dynamic", "--defined-only", file])
    return re.findall(r"^\w+ [BDRTWi] (?!_init$|_fini$|_end$|_edata$|__bss)(\w+)", listing, re.M)


def bundle(files: dict[str, Path], folder: Path) -> None:
    """Under names of their own, so that they and the host's copies never bind to each other."""
    names = {name for file in files.values() for name in exports_of(file)}
    renaming = folder.parent / "symbols.map"
    renaming.write_text("".join(f"{name} bundled_{name}\n" for name in sorted(names)))
    needs = [word for name in files for word in ("--replace-needed", name, private_name(name))]
    for name, file in files.items():
        copy = folder / private_name(name)
        shutil.copyfile(file, copy)
        copy.chmod(0o755)
        # patchelf can damage a file when it makes several kinds of change at once.
        for change in (
            ["--set-soname", copy.name],
            needs,
            ["--force-rpath", "--set-rpath", "$ORIGIN"],
            ["--rename-dynamic-symbols", str(renaming)],
        ):
            output_of(["patchelf", *change, copy])


def gather_libiberty(folder: Path) -> Package | None:
    """From Debian whatever the origin of the rest, since conda-forge has none."""
    origin = Debian(folder / "apt")
    try:
        origin.fetch([] if origin.library("libiberty.a") else ["libiberty-dev"])
    except Failure as error:
        print(f"libiberty could not be fetched: {error}", file=sys.stderr)
    archive = origin.library("libiberty.a")
    if archive is None:
        return None
    shutil.copyfile(archive, folder / "static" / archive.name)
    return origin.package_of(archive)


def copy_licences(owners: list[Package | None], folder: Path) -> None:
    packages = {package.name: package for package in filter(None, owners)}
    lines = [
        "gpuguard contains code from these packages, each under the licence in its folder here.",
        "The files lib/libgpuguard-*.so are their libraries, changed only in file and symbol names",
        "and search path. Without those files, gpuguard uses the system's libdw.",
        "",
    ]
    for name, package in sorted(packages.items()):
        (folder / name).mkdir()
        for text in package.licences:
            shutil.copyfile(text, folder / name / text.name)
        lines.append(f"{name}: {package.source}")
    (folder / "NOTICE").write_text("\n".join(lines) + "\n")


def gather(folder: Path, prefix: str, compiler: list[str]) -> None:
    for part in ("lib", "static", "licenses"):
        shutil.rmtree(folder / part, ignore_errors=True)
        (folder / part).mkdir(parents=True)
    origin = Conda(Path(prefix)) if prefix else Debian(folder / "apt")
    wanted = [HEADERS[name] for name in missing_headers(compiler, origin.include_folders())]
    wanted += [package for name, package in LIBRARIES.items() if origin.library(name) is None]
    trouble = ""
    try:
        origin.fetch(wanted)
    except Failure as error:
        trouble = f"They could not be fetched: {error}\n"
    if missing := missing_headers(compiler, origin.include_folders()):
        raise Failure(f"gpuguard needs these headers: {', '.join(missing)}.\n{trouble}{ADVICE}")

    files: dict[str, Path] = {}
    try:
        files = with_dependencies(origin, ["libdw.so.1"])
    except Failure as error:
        print(f"libdw.so.1 is not bundled, so the system's is used: {error}", file=sys.stderr)
    bundle(files, folder / "lib")
    headers = [file for file in map(origin.header, HEADERS) if file is not None]
    owners = [origin.package_of(file) for file in (*files.values(), *headers)]
    copy_licences([*owners, gather_libiberty(folder)], folder / "licenses")
    print(*origin.include_folders(), sep="\n")


if __name__ == "__main__":
    try:
        gather(Path(sys.argv[1]), sys.argv[2], sys.argv[3:])
    except Failure as failure:
        sys.exit(str(failure))
