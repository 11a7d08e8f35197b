"""Has make build the native files of the wheel. pyproject.toml says the rest."""

import os
import re
import subprocess
import sys
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.errors import CompileError

ADVICE = """Baton did not build. If the output above shows that a program, a header or a library is
missing, run `tools/install python3-dev` in Baton's source folder. It installs the Debian packages
that the build needs."""

# `make wheel` sets it. The README says what these licences mean for users.
CARRIES_LIBRARIES = "BATON_CARRIES_LIBRARIES" in os.environ
CARRIED_LICENCES = (
    "Apache-2.0 AND Apache-2.0 WITH LLVM-exception AND GPL-3.0-or-later AND LGPL-2.1-or-later"
    " AND BSD-2-Clause AND BSD-3-Clause AND MIT AND LicenseRef-see-licenses-folder"
)


class Make(build_ext):
    def run(self) -> None:
        package = Path(self.build_lib, "baton")
        files = "carried-files" if CARRIES_LIBRARIES else "python-wheel-files"
        goal = ["python"] if self.inplace else [files, f"PACKAGE={package}"]
        jobs = len(os.sched_getaffinity(0))
        command = ["make", "--silent", f"-j{jobs}", f"PYTHON={sys.executable}", *goal]
        try:
            subprocess.run(command, check=True)
        except (OSError, subprocess.CalledProcessError) as error:
            raise CompileError(f"{error}\n{ADVICE}") from None


setup(
    version=re.findall(r'BATON_VERSION "(.*)"', Path("api/baton.h").read_text())[0],
    license_expression=CARRIED_LICENCES if CARRIES_LIBRARIES else "Apache-2.0",
    ext_modules=[Extension("baton._native", sources=[], py_limited_api=True)],
    cmdclass={"build_ext": Make},
    options={"bdist_wheel": {"py_limited_api": "cp311"}, "build": {"build_base": "build/wheel"}},
)
