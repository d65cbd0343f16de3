import signal
import subprocess
from types import SimpleNamespace

import pytest

from conformer_asr.recipe.template import init_recipe
from support import AWKWARD_NAME, ROOT, run

# A shell starts background jobs with Ctrl-C ignored, which the commands that tests interrupt would inherit.
signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(scope="session")
def rknn_python():
    """The toolkit's Python, or None where it cannot be installed."""
    result = subprocess.run([ROOT / "utils/setup_rknn.sh"], stdout=subprocess.PIPE, text=True)
    return result.stdout.strip() if result.returncode == 0 else None


@pytest.fixture(scope="session")
def demo(tmp_path_factory, rknn_python):
    """A plain ./run.sh, in a folder with an awkward name. Tests leave its outputs as they are."""
    folder = tmp_path_factory.mktemp("demo") / AWKWARD_NAME
    init_recipe(folder)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("RKNN_PYTHON", rknn_python or "none")
        output = run(folder / "run.sh")
    return SimpleNamespace(folder=folder, output=output, data=folder / "data/demo", exp=folder / "exp/demo/default")


@pytest.fixture
def recipe(tmp_path):
    init_recipe(tmp_path / "recipe")
    return tmp_path / "recipe"
