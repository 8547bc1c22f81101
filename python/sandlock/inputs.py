"""For the consumer of a Gather: what each of its producers wrote."""

from __future__ import annotations

import os
from collections.abc import Iterator, Mapping

# "NAME:DESCRIPTOR,...", which a consumer in any language can read.
VARIABLE = "_SANDLOCK_GATHER"


class Inputs(Mapping[str, str]):
    """Each is read to its end, as UTF-8, when it is first asked for."""

    def __init__(self) -> None:
        self._texts: dict[str, str] = {}

    @property
    def _descriptors(self) -> dict[str, int]:
        pairs = (pair.partition(":") for pair in os.environ.get(VARIABLE, "").split(",") if pair)
        return {name: int(number) for name, _, number in pairs}

    def __getitem__(self, name: str) -> str:
        if name not in self._texts:
            with open(self._descriptors[name], encoding="utf-8") as pipe:
                self._texts[name] = pipe.read()
        return self._texts[name]

    def __contains__(self, name: object) -> bool:
        return name in self._descriptors

    def __iter__(self) -> Iterator[str]:
        return iter(self._descriptors)

    def __len__(self) -> int:
        return len(self._descriptors)


inputs = Inputs()
