"""What presets, --explain and learn cost."""

from bench.harness import Bench, timed

FILES = 2000


def measure(bench: Bench) -> None:
    run = (bench.sandlock, "run", "-w", bench.folder)
    starts = {
        "-p python": timed(*run, "-p", "python", "--", "/bin/true"),
        "no profile": timed(*run, "--", "/bin/true"),
    }
    bench.compare("Start-up with a preset", starts, against="no profile", rounds=200)

    files = [bench.folder / f"file-{number}" for number in range(FILES)]
    for file in files:
        file.touch()
    reads = {
        "--explain": timed(*run, "--explain", "--quiet", "--", "/bin/cat", *files),
        "learn": timed(bench.sandlock, "learn", "--", "/bin/cat", *files),
        "run": timed(*run, "--", "/bin/cat", *files),
    }
    bench.compare(f"Opening {FILES} files", reads, against="run", rounds=20)
    for file in files:
        file.unlink()
