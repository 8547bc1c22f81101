"""The Catch2 program, and each fuzz target on its seeds."""

import subprocess

import pytest

from support import BUILD, ROOT

FUZZ = ROOT / "tests/fuzz"


def test_unit_tests():
    done = subprocess.run([BUILD / "tests/unit-tests"], capture_output=True, errors="replace")
    assert done.returncode == 0, done.stdout + done.stderr


@pytest.mark.once
@pytest.mark.parametrize("name", sorted(path.stem for path in FUZZ.glob("*.cpp")))
def test_fuzz_corpus(name):
    seeds = sorted((FUZZ / "corpus" / name).iterdir())
    assert seeds
    done = subprocess.run(
        [BUILD / "tests/fuzz" / name, *seeds], capture_output=True, errors="replace"
    )
    assert done.returncode == 0, done.stderr[-4000:]
