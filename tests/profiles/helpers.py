"""What the tests of profiles, presets and learning share."""

import os
import subprocess
from pathlib import Path

import tomllib


def put(path, text="", mode=0o644):
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    path.chmod(mode)
    return path


def profile_folder():
    config = os.environ.get("XDG_CONFIG_HOME") or Path.home() / ".config"
    return Path(config) / "sandlock/profiles"


def save(name, text):
    return put(profile_folder() / f"{name}.toml", text)


def effective(sandlock, *arguments, **options):
    """The profile that these options add up to."""
    return tomllib.loads(
        sandlock("profile", "show", "--resolved", *arguments, **options).ok().stdout
    )


def bare(*argv, **options):
    return subprocess.run([str(word) for word in argv], check=True, capture_output=True, **options)
