"""Lockstep, driven through its command line."""

import json
import os
import subprocess
from collections.abc import Mapping
from pathlib import Path
from typing import Any

# Keys of the run file, dotted. Their values are written as JSON, which for these is also TOML.
Settings = Mapping[str, Any]


def lockstep(*arguments: str | Path) -> bytes:
    """Runs a command that must succeed, and returns its standard output."""
    command = [os.environ["LOCKSTEP_BINARY"], *arguments]
    result = subprocess.run(command, capture_output=True, timeout=300)
    assert result.returncode == 0, f"exit code {result.returncode}: {result.stderr.decode()}"
    return result.stdout


class Run:
    """A run file in `folder`, and the run's own folder beside it."""

    def __init__(self, folder: Path, settings: Settings) -> None:
        self.file = folder / "run.toml"
        self.dir = folder / "run"
        keys = {**settings, "output.dir": self.dir}
        self.file.write_text("".join(f"{key} = {json.dumps(keys[key], default=str)}\n" for key in keys))

    def train(self) -> list[dict[str, float]]:
        """Returns each step's metrics."""
        lockstep("train", self.file)
        return [json.loads(line) for line in (self.dir / "metrics.jsonl").read_text().splitlines()]

    def export(self, dtype: str = "fp32") -> Path:
        folder = self.dir.with_name("export")
        lockstep("export", self.dir, folder, "--dtype", dtype)
        return folder
