"""The fork server of a strategy. This module imports little, so that it can start early."""

from __future__ import annotations

from timeboxml.runtime.forking import ForkServer

#: The imputer imports pandas on first use, which would be measured as every pipeline's cost.
_ALSO_PRELOADED = {"dsge": ["pandas"]}


def module_of(strategy: str) -> str:
    return f"timeboxml.strategies.{strategy}"


def fork_server_for(strategy: str) -> ForkServer:
    return ForkServer([module_of(strategy), *_ALSO_PRELOADED.get(strategy, [])])
