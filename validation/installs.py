"""Install regcv outside the checkout, from a wheel and from a git URL, and run the example.

    python validation/installs.py [--newest PYTHON]

The git install takes the last commit, not the working tree. It is then run once more with nowhere
to keep the compiled kernels, as in a read-only install. Last, the tests are run with every
dependency at the lowest version that pyproject.toml allows, and with the latest versions under
PYTHON, the newest interpreter at hand.
"""

import argparse
import os
import re
import shutil
import subprocess
import sys
import tomllib
import venv
from pathlib import Path
from tempfile import TemporaryDirectory

ROOT = Path(__file__).resolve().parents[1]

parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
parser.add_argument("--newest", metavar="PYTHON", default=sys.executable)
newest = parser.parse_args().newest

with TemporaryDirectory() as folder:

    def run(*command, env=None):
        return subprocess.check_output(command, cwd=folder, env=env, text=True)

    run(sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", ROOT)
    shutil.copy(ROOT / "docs" / "example.py", folder)
    report = "import example; example.cv_ols(example.formula, example.data).report('report.html')"
    for name, source in {
        "wheel": next(Path(folder).glob("*.whl")),
        "git": f"git+{ROOT.as_uri()}",
    }.items():
        venv.create(Path(folder, name), with_pip=True)
        python = Path(folder, name, "bin", "python")
        run(python, "-m", "pip", "install", "-q", source)
        printed = run(python, "-c", report)
        assert "Overfit:" in printed, printed
        assert "Cross-validated lasso" in printed, printed
        print(f"From {name}: the example runs and a report is written.")

    # Permissions do not bind root, but nobody can make a folder where a file is.
    (cache,) = Path(folder, name).glob("lib/*/site-packages/regcv/solvers/paths/__pycache__")
    shutil.rmtree(cache)
    cache.touch()
    nowhere = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(cache))
    assert run(python, "-c", report, env=os.environ | nowhere) == printed
    print("With nowhere to write: the same output.")

    needs = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    lowest = [re.sub(r">=([\d.]+).*", r"==\1.*", need) for need in needs]
    for name, (interpreter, pins) in {
        "lowest": (sys.executable, lowest),
        "newest": (newest, []),
    }.items():
        run(interpreter, "-m", "venv", name)
        python = Path(folder, name, "bin", "python")
        run(python, "-m", "pip", "install", "-q", "-e", f"{ROOT}[test]", *pins)
        tested = subprocess.run(
            [python, "-m", "pytest", "-q", "-n", "2"], cwd=ROOT, text=True, capture_output=True
        )
        assert not tested.returncode, tested.stdout
        print(f"{run(python, '-V').strip()}, {name} versions: {tested.stdout.splitlines()[-1]}")
