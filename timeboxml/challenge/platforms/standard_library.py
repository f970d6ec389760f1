"""Which modules the standard library of each Python has."""

from __future__ import annotations

import sys
import sysconfig
from pathlib import Path

_ADDED = {
    (3, 0): """
        asyncio builtins concurrent configparser copyreg enum faulthandler html http ipaddress lzma
        pathlib queue reprlib secrets selectors socketserver statistics tkinter tracemalloc typing
        venv xmlrpc zipapp""",
    (3, 7): "contextvars dataclasses",
    (3, 9): "graphlib zoneinfo",
    (3, 11): "tomllib",
    (3, 14): "annotationlib compression",
}
_REMOVED = {
    (3, 0): """
        __builtin__ anydbm BaseHTTPServer commands ConfigParser Cookie cookielib copy_reg cPickle
        cStringIO exceptions future_builtins htmlentitydefs HTMLParser httplib md5 new popen2 Queue
        repr sets sha SimpleHTTPServer SocketServer StringIO thread Tkinter urllib2 urlparse
        UserDict UserList UserString xmlrpclib""",
    (3, 7): "macurl2path",
    (3, 8): "macpath",
    (3, 9): "dummy_threading",
    (3, 10): "formatter parser symbol",
    (3, 11): "binhex",
    (3, 12): "asynchat asyncore distutils imp smtpd",
    (3, 13): """
        aifc audioop cgi cgitb chunk crypt imghdr lib2to3 mailcap nis nntplib ossaudiodev pipes
        sndhdr spwd sunau telnetlib uu xdrlib""",
}
_FIRST = {name: version for version, names in _ADDED.items() for name in names.split()}
_GONE = {name: version for version, names in _REMOVED.items() for name in names.split()}


def is_standard(module: str, version: tuple[int, int]) -> bool:
    """What no release added or removed is looked up in the running Python."""
    if module in _FIRST or module in _GONE:
        return _FIRST.get(module, (0, 0)) <= version < _GONE.get(module, (4, 0))
    library = Path(sysconfig.get_path("stdlib"))
    return module in sys.builtin_module_names or any(
        (folder / module).is_dir() or any(folder.glob(f"{module}.*"))
        for folder in (library, library / "lib-dynload")
    )
