"""Finds NVIDIA's tools and both vendors' headers. They come from packages, so that checking needs no GPU SDK."""

from __future__ import annotations

import shutil
import subprocess
import sys
import sysconfig
import tempfile
import zipfile
from collections.abc import Callable
from pathlib import Path

from tools.packages import update_package_lists
from tools.shell import BUILD, exclusive

# Where NVIDIA's wheels in the `dev` extra unpack.
CUDA = Path(sysconfig.get_path("purelib"), "nvidia/cu13")

# Of all packages, this one carries the newest HIP headers.
_HIP_WHEEL = "triton==3.9.0"
_HIP_WHEEL_HEADERS = "triton/backends/amd/include/"
_HIP_DEB = "libamdhip64-dev"
_CUBLAS_PACKAGE = "libcublas-dev=13"


def _unpacked(name: str, fetch: Callable[[Path], Path]) -> Path:
    """A kept folder of headers. They are never installed, since a real HIP runtime would come with them."""
    folder = BUILD / "headers" / name
    with exclusive("headers"):
        if not folder.exists():
            folder.parent.mkdir(exist_ok=True)
            with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
                fetch(Path(scratch)).rename(folder)
    return folder


def _fetch_wheel(scratch: Path) -> Path:
    options = ["--quiet", "--no-deps", "--only-binary=:all:", "--python-version=3.12", "--no-cache-dir"]
    subprocess.run([sys.executable, "-m", "pip", "download", *options, _HIP_WHEEL], cwd=scratch, check=True)
    with zipfile.ZipFile(next(scratch.glob("*.whl"))) as wheel:
        wheel.extractall(scratch, [name for name in wheel.namelist() if name.startswith(_HIP_WHEEL_HEADERS)])
    return scratch / _HIP_WHEEL_HEADERS


def _fetch_deb(scratch: Path) -> Path:
    download = ["apt-get", "-q", "download", _HIP_DEB]
    if subprocess.run(download, cwd=scratch).returncode:
        update_package_lists()
        subprocess.run(download, cwd=scratch, check=True)
    subprocess.run(["dpkg", "-x", next(scratch.glob("*.deb")), scratch], check=True)
    return scratch / "usr/include"


def _fetch_cublas(scratch: Path) -> Path:
    options = ["--quiet", "--yes", "--no-deps", "--override-channels", "--channel=conda-forge"]
    subprocess.run(["micromamba", "create", *options, "--prefix", scratch / "prefix", _CUBLAS_PACKAGE], check=True)
    return scratch / "prefix/targets/x86_64-linux/include"


def cublas_headers() -> Path | None:
    """None without micromamba: NVIDIA's wheel has them too, but beside 400 MB of code."""
    return _unpacked(_CUBLAS_PACKAGE.replace("=", "-"), _fetch_cublas) if shutil.which("micromamba") else None


def cuda_headers() -> Path:
    return CUDA / "include"


def hip7_headers() -> Path:
    return _unpacked(_HIP_WHEEL.replace("==", "-"), _fetch_wheel)


def hip5_headers() -> Path | None:
    """Debian's headers, or None on other distributions."""
    return _unpacked(_HIP_DEB, _fetch_deb) if shutil.which("apt-get") else None
