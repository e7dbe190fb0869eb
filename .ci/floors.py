"""Writes each dependency in setup.cfg, pinned to its stated floor, to the file that is named."""

import configparser
import sys
from pathlib import Path

setup = configparser.ConfigParser()
setup.read(Path(__file__).parents[1] / "setup.cfg")
for_users = [needs for extra, needs in setup["options.extras_require"].items() if extra != "test"]
requirements = "".join([setup["options"]["install_requires"], *for_users]).split()
if floorless := [requirement for requirement in requirements if ">=" not in requirement]:
    sys.exit(f"setup.cfg states no floor for {', '.join(floorless)}.")
Path(sys.argv[1]).write_text("\n".join(requirements).replace(">=", "=="))
