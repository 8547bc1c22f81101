"""git, npm and pip under -p project, beside bare runs. Their sources are made here."""

import json
import shutil
import subprocess
import zipfile
from pathlib import Path

from bench.harness import Bench, Contender, timed
from bench.project import make_repository

PACKAGES = 20
MODULES = 50
NPM = ("npm", "--offline", "--no-audit", "--no-fund", "--no-update-notifier", "--loglevel=error")


def make_npm_project(folder: Path) -> None:
    dependencies = {}
    for number in range(PACKAGES):
        name, source = f"made{number}", folder / "package"
        source.mkdir()
        (source / "package.json").write_text(json.dumps({"name": name, "version": "1.0.0"}))
        for module in range(MODULES):
            (source / f"m{module}.js").write_text(f"module.exports = {module};\n")
        pack = ["tar", "-czf", f"{name}.tgz", "--remove-files", "package"]
        subprocess.run(pack, cwd=folder, check=True)
        dependencies[name] = f"file:{name}.tgz"
    (folder / "package.json").write_text(json.dumps({"dependencies": dependencies}))
    subprocess.run([*NPM, "install", "--package-lock-only", "--silent"], cwd=folder, check=True)


def make_wheel(folder: Path, name: str) -> Path:
    path, about = folder / f"{name}-1-py3-none-any.whl", f"{name}-1.dist-info"
    with zipfile.ZipFile(path, "w") as wheel:
        for module in range(MODULES):
            wheel.writestr(f"{name}/m{module}.py", f"value = {module}\n")
        wheel.writestr(f"{about}/METADATA", f"Metadata-Version: 2.1\nName: {name}\nVersion: 1\n")
        wheel.writestr(f"{about}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr(f"{about}/RECORD", "")
    return path


def making(target: Path, *argv: object) -> Contender:
    timer = timed(*argv)

    def sample() -> float:
        taken = timer()
        shutil.rmtree(target)
        return taken

    return sample


def measure(bench: Bench) -> None:
    folder, origin = bench.folder, bench.folder / "origin"
    subprocess.run(["git", "init", "-q"], check=True)
    make_repository(origin, 5000)
    author = ["-c", "user.name=bench", "-c", "user.email=bench@example.com"]
    subprocess.run(["git", "-C", origin, *author, "commit", "-qm", "Start"], check=True)
    make_npm_project(folder)
    wheels = [make_wheel(folder, f"made{number}") for number in range(PACKAGES)]
    pip = ["/usr/bin/python3", "-Im", "pip", "--disable-pip-version-check", "install", "--no-index"]
    for title, presets, target, argv in (
        ("git clone", [], "copy", ["git", "clone", f"file://{origin}", "copy"]),
        ("npm ci", ["-p", "node"], "node_modules", [*NPM, "ci"]),
        ("pip install", ["-p", "python"], "venv", [*pip, "--prefix", "venv", *wheels]),
    ):
        inside = [bench.sandlock, "run", "-p", "project", *presets, "--"]
        contenders = {
            "sandlock": making(folder / target, *inside, *argv),
            "bare": making(folder / target, *argv),
        }
        bench.compare(f"`{title}`, -p project", contenders, against="bare", rounds=30, at_most=1.1)
