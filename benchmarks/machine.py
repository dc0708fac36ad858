"""The hardware and library versions on which the measurements were made."""

import platform
from contextlib import suppress
from importlib import metadata

import psutil


def describe_versions(*packages: str) -> str:
    versions = [f"Python {platform.python_version()}"]
    for package in ("numpy", "pandas", *packages):
        with suppress(metadata.PackageNotFoundError):
            versions.append(f"{package} {metadata.version(package)}")
    return ", ".join(versions)


def describe_machine(*packages: str) -> str:
    hardware = f"{psutil.cpu_count()} cores, {psutil.virtual_memory().total / 1e9:.0f} GB"
    return f"{platform.system()} {platform.machine()}, {hardware}; {describe_versions('glmkit', *packages)}"
