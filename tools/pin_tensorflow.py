"""Tells scikit-build-core what a wheel requires: the very TensorFlow that it is built against."""

from typing import Any

from packaging.version import Version

from tools import find_tensorflow

_OLDEST = "2.20"


class Provider:
    def build_state(self, state: str) -> None:
        self._is_sdist = state == "sdist"

    def get_requires_for_dynamic_metadata(self, _: Any) -> list[str]:
        """What to add to the isolated build: a TensorFlow, unless the user has one."""
        return [] if find_tensorflow.find() else [f"tensorflow>={_OLDEST}"]

    def dynamic_metadata(self, settings: dict[str, Any], _: Any) -> dict[str, list[str]]:
        tensorflow = f"tensorflow>={_OLDEST}" if self._is_sdist else _pin()
        return {"dependencies": [tensorflow, *settings["others"]]}

    def dynamic_wheel(self, _: Any) -> dict[str, bool]:
        return {"dependencies": True}


def _pin() -> str:
    found = find_tensorflow.find()
    if not found:
        raise SystemExit("tfops is built against TensorFlow: install tensorflow or tensorflow-cpu")
    if Version(found.version).release < Version(_OLDEST).release:
        raise SystemExit(
            f"tfops needs TensorFlow {_OLDEST} or later, and this environment has {found.name} "
            f"{found.version}. Upgrade it first, or install tfops in a new environment."
        )
    return f"{found.name}=={found.version}"
