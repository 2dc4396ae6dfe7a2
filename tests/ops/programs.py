"""Outside programs that these tests use where they are installed."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"


def find(program):
    give_up = pytest.fail if os.getenv("REQUIRE_PROGRAMS") else pytest.skip
    return shutil.which(program) or give_up(f"{program} is not installed")


def run(program, *arguments, stdin=""):
    """The output of a program that must succeed."""
    done = subprocess.run([find(program), *arguments], input=stdin, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout
