"""Opening a saved model."""

import os

from regcv.api.families import FAMILIES
from regcv.model.model import Model
from regcv.model.saved import read_model


def load(path: str | os.PathLike[str]) -> Model:
    """Open a model that a result's ``save`` wrote, in this or any earlier release.

    The model has ``formula``, ``params``, ``scores`` and ``predict``. No code in the file is run,
    apart from a fixed list of formula functions such as ``np.log`` and ``bs``.

    Examples
    --------
    >>> import tempfile
    >>> data = {"x": [1, 2, 3, 4, 5, 6], "y": [1.2, 1.9, 3.2, 3.8, 5.1, 6.3]}
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     model = load(cv_ols("y ~ x", data, cv="loo").save(f"{folder}/model.json"))
    >>> print(f"{model.predict({'x': 7}).item():.2f}")
    7.15
    """
    return read_model(path, FAMILIES.values())
