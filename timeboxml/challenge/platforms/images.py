"""The platforms' Docker images: their Python, and what can be imported in them.

Each image lists what its Dockerfile in codalab/codalab-dockers installs, by the name under which
it is imported. `_BRINGS` adds what comes with that.
"""

from __future__ import annotations

import sys
from dataclasses import dataclass, replace

from timeboxml.challenge.platforms.rules import CODALAB
from timeboxml.challenge.platforms.standard_library import is_standard

LEGACY = "codalab/codalab-legacy"
#: No recipe has these, and no submission would be asked to supply a module of such a name.
FAMOUS_LIBRARIES = ("lightgbm", "xgboost", "catboost", "autogluon", "flaml", "autosklearn")

_STACK = "pip Cython numpy scipy sklearn pandas yaml"
_GPU = f"{_STACK} matplotlib seaborn imutils cv2 torch tensorflow tqdm psutil h5py jupyter"
_BRINGS = {
    "pip": "setuptools wheel distutils",
    "Cython": "cython pyximport",
    "sklearn": "joblib threadpoolctl",
    "pandas": "dateutil pytz six",
    "numba": "llvmlite",
    "matplotlib": "mpl_toolkits pylab PIL cycler kiwisolver pyparsing packaging",
    "tensorflow": "tensorboard absl google grpc h5py wrapt termcolor",
    "jupyter": """
        IPython ipykernel ipywidgets jinja2 jsonschema markupsafe nbconvert nbformat notebook
        pygments requests tornado traitlets zmq urllib3 certifi idna attr decorator bs4 cffi""",
    # Anaconda.
    "conda": """
        jupyter matplotlib numba psutil pkg_resources astropy babel bitarray bokeh boto boto3
        bottleneck chardet click cloudpickle colorama cryptography cytoolz dask distributed docutils
        filelock flask fsspec future gensim gevent greenlet h5py html5lib imageio jedi lxml markdown
        mkl mock more_itertools mpmath msgpack networkx nltk nose numexpr openpyxl past patsy plotly
        ply pycurl pytest pywt regex scrapy seaborn skimage sortedcontainers sphinx sqlalchemy
        statsmodels sympy tables tabulate toml toolz tqdm typing_extensions werkzeug xarray xlrd
        xlsxwriter xlwt""",
}


@dataclass(frozen=True)
class Image:
    name: str
    #: Its Python 3. None if it has none, or if nothing is known of the image.
    python: tuple[int, int] | None = None
    packages: frozenset[str] = frozenset()
    #: Whether the command `python` starts Python 2.7.
    python_2: bool = False
    #: If it stands for any one of several images, those.
    choices: tuple[Image, ...] = ()

    @property
    def known(self) -> bool:
        return bool(self.python or self.python_2)

    def has(self, module: str) -> bool:
        if self.choices:
            return all(image.has(module) for image in self.choices)
        versions = [self.python, self.python_2 and (2, 7), not self.known and sys.version_info[:2]]
        return module in self.packages or any(is_standard(module, v) for v in versions if v)


def _with_dependencies(names: str) -> frozenset[str]:
    brought = (_with_dependencies(_BRINGS.get(name, "")) for name in names.split())
    return frozenset(names.split()).union(*brought)


def _legacy(tag: str, python: tuple[int, int] | None, installed: str) -> Image:
    return Image(f"{LEGACY}:{tag}", python, _with_dependencies(installed), tag in ("py2", "py3"))


_BY_TAG = {
    "py2": _legacy("py2", None, f"conda {_STACK} theano nibabel medpy pycocotools"),
    "py3": _legacy("py3", (3, 6), f"conda {_STACK} theano"),
    "py37": _legacy("py37", (3, 7), f"conda {_STACK} theano imutils tensorflow"),
    "py39": _legacy("py39", (3, 9), f"conda {_STACK} theano imutils tensorflow keras"),
    "py312": _legacy("py312", (3, 12), f"{_STACK} imutils numba matplotlib psutil"),
    "gpu": _legacy("gpu", (3, 6), f"{_GPU} theano future pkg_resources typing_extensions"),
    "gpu310": _legacy(
        "gpu310", (3, 10), f"{_GPU} keras filelock fsspec networkx sympy typing_extensions"
    ),
}
#: What a submission is judged by when no bundle names an image.
USUAL_IMAGES = Image("the usual images", (3, 9), choices=(_BY_TAG["py39"], _BY_TAG["py312"]))


def find_image(name: str | None, platform: str) -> Image:
    """The image that a bundle gets if it names this one, or none."""
    name = name or f"{LEGACY}:{'latest' if platform == CODALAB else 'py37'}"
    repository, _, tag = name.removeprefix("docker.io/").partition(":")
    known = _BY_TAG.get("py39" if tag in ("", "latest") else tag)
    if repository == LEGACY and known:
        return replace(known, name=name)
    return Image(name, packages=_BY_TAG["py312"].packages)
