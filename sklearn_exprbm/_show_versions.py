"""A report of how the package was built and what it runs on."""

import platform
from importlib.metadata import version

from threadpoolctl import threadpool_info

from ._engine.cpu.runtime import available, chosen, count_threads, kernels
from ._version import __version__


def show_versions() -> None:
    """Print the versions, OpenMP, threads, instruction set and BLAS in use.

    Examples
    --------
    >>> import sklearn_exprbm
    >>> sklearn_exprbm.show_versions()  # doctest: +ELLIPSIS
    sklearn-exprbm: ...
    """
    engine = kernels()
    libraries = [
        f"{pool['internal_api']} {pool['version']} ({pool.get('architecture', 'any')})"
        for pool in threadpool_info()
        if pool["user_api"] == "blas"
    ]
    facts = {
        "sklearn-exprbm": __version__,
        "Python": f"{platform.python_version()} on {platform.platform()}",
        **{name: version(name) for name in ("scikit-learn", "numpy", "scipy")},
        "OpenMP": f"yes ({engine.OPENMP})" if engine.OPENMP else "no",
        "threads": count_threads(None),
        "instruction set": f"{chosen()} (available: {', '.join(available())})",
        "dense products": "SciPy's BLAS" if engine.USES_BLAS else "built-in kernel",
        "BLAS": ", ".join(libraries) or "not known to threadpoolctl",
    }
    for name, value in facts.items():
        print(f"{name}: {value}")
