"""The platforms' Docker images: their Python, and what can be imported in them.

The lists follow the recipes in codalab/codalab-dockers, with what those packages bring.
"""

from __future__ import annotations

import sys
import sysconfig
from dataclasses import dataclass, replace
from pathlib import Path

from timeboxml.challenge.platforms.rules import CODALAB

LEGACY = "codalab/codalab-legacy"
#: No recipe has these, and no submission would be asked to supply a module of such a name.
FAMOUS_LIBRARIES = ("lightgbm", "xgboost", "catboost", "autogluon", "flaml", "autosklearn")

_SCIENCE = """
    numpy scipy sklearn pandas joblib threadpoolctl yaml dateutil pytz six psutil matplotlib
    mpl_toolkits pylab PIL cycler kiwisolver pyparsing packaging Cython cython pip setuptools
    pkg_resources wheel imutils"""
_NUMBA = " numba llvmlite"
_JUPYTER = """
    IPython ipykernel ipywidgets jinja2 jsonschema markupsafe nbconvert nbformat notebook pygments
    requests tornado traitlets zmq urllib3 certifi idna attr decorator bs4 cffi"""
_TENSORFLOW = " tensorflow tensorboard keras absl google grpc h5py wrapt termcolor theano"
_GPU = " torch cv2 seaborn tqdm typing_extensions networkx sympy filelock fsspec"
_ANACONDA = """
    astropy babel bitarray bokeh boto boto3 bottleneck chardet click cloudpickle colorama conda
    cryptography cytoolz dask distributed docutils filelock flask fsspec future gensim gevent
    greenlet h5py html5lib imageio jedi lxml markdown mkl mock more_itertools mpmath msgpack
    networkx nltk nose numexpr openpyxl past patsy plotly ply pycurl pytest pywt regex scrapy
    seaborn skimage sortedcontainers sphinx sqlalchemy statsmodels sympy tables tabulate toml toolz
    tqdm typing_extensions werkzeug xarray xlrd xlsxwriter xlwt"""
#: The standard library changes with Python, and only the running one's can be listed.
_OTHER_STANDARD_MODULES = """
    aifc asynchat asyncore audioop cgi cgitb chunk crypt distutils imghdr imp lib2to3 pipes sndhdr
    telnetlib tomllib uu"""
_PYTHON_2_MODULES = """
    __builtin__ ConfigParser cPickle cStringIO commands copy_reg exceptions HTMLParser httplib md5
    Queue sets StringIO thread urllib2 urlparse UserDict"""
_CONDA = _SCIENCE + _NUMBA + _JUPYTER + _ANACONDA


@dataclass(frozen=True)
class Image:
    name: str
    #: Its Python 3. None if it has none, or if nothing is known of the image.
    python: tuple[int, int] | None = None
    packages: frozenset[str] = frozenset()
    #: Whether the command `python` starts Python 2.7.
    python_2: bool = False
    #: What it may or may not have.
    doubtful: frozenset[str] = frozenset()

    @property
    def known(self) -> bool:
        return bool(self.python or self.python_2)

    def has(self, module: str) -> bool:
        return module in self.packages or _is_standard(module)


def _legacy(tag: str, python: tuple[int, int] | None, packages: str) -> Image:
    python_2 = "cPickle" in packages
    return Image(f"{LEGACY}:{tag}", python, frozenset(packages.split()), python_2)


_BY_TAG = {
    "py2": _legacy("py2", None, _CONDA + _PYTHON_2_MODULES),
    "py3": _legacy("py3", (3, 6), _CONDA + _PYTHON_2_MODULES + " theano"),
    "py37": _legacy("py37", (3, 7), _CONDA + _TENSORFLOW),
    "py39": _legacy("py39", (3, 9), _CONDA + _TENSORFLOW),
    "py312": _legacy("py312", (3, 12), _SCIENCE + _NUMBA),
    "gpu": _legacy("gpu", (3, 6), _SCIENCE + _JUPYTER + _TENSORFLOW + _GPU),
    "gpu310": _legacy("gpu310", (3, 10), _SCIENCE + _JUPYTER + _TENSORFLOW + _GPU),
}
#: What a submission is judged by when no bundle names an image.
USUAL_IMAGES = Image(
    "the usual images",
    (3, 9),
    _BY_TAG["py39"].packages & _BY_TAG["py312"].packages,
    doubtful=_BY_TAG["py39"].packages,
)


def find_image(name: str | None, platform: str) -> Image:
    """The image that a bundle gets if it names this one, or none."""
    name = name or f"{LEGACY}:{'latest' if platform == CODALAB else 'py37'}"
    repository, _, tag = name.removeprefix("docker.io/").partition(":")
    known = _BY_TAG.get("py39" if tag in ("", "latest") else tag)
    if repository == LEGACY and known:
        return replace(known, name=name)
    return Image(name, packages=frozenset(_SCIENCE.split()))


def _is_standard(name: str) -> bool:
    if name in (*sys.builtin_module_names, *_OTHER_STANDARD_MODULES.split()):
        return True
    library = Path(sysconfig.get_path("stdlib"))
    folders = (library, library / "lib-dynload")
    return any((folder / name).is_dir() or any(folder.glob(f"{name}.*")) for folder in folders)
