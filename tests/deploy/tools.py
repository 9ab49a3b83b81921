"""The programs that tests/install-tools.sh provides, and the files that they check."""

import os
import shutil
import subprocess
from pathlib import Path

import yaml

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"


def program(name):
    path = shutil.which(name, path=f"{ROOT / '.tools/bin'}{os.pathsep}{os.environ['PATH']}")
    assert path, f"{name} is missing: run tests/install-tools.sh"
    return path


def run(name, *arguments, **options):
    """What the program printed. It must succeed."""
    done = subprocess.run([program(name), *map(str, arguments)], capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def load(path):
    return yaml.safe_load((DEPLOY / path).read_text())


def alert_rules():
    return [rule for group in load("prometheus/rules.yaml")["groups"] for rule in group["rules"]]
