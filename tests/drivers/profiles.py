"""Small profiles for tests."""

import json

from nnconv.spec.drivers.profile import driver_of


def only(*names, api_level=30, **entries):
    """A profile with no limits on `names`."""
    return {"api_level": api_level, "operations": {name: {} for name in names} | entries}


def driver(*names, **more):
    return driver_of(only(*names, **more), "npu")


def written(path, profile):
    path.write_text(json.dumps(profile))
    return path
