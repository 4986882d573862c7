"""Each workload is defined once, here, for asv and for the comparison with peers."""

from . import (
    augment,
    coding,
    decomposition,
    encoding,
    engineering,
    files,
    image,
    pipelines,
    selection,
    startup,
)

_MODULES = (
    decomposition,
    coding,
    files,
    pipelines,
    engineering,
    encoding,
    selection,
    image,
    augment,
    startup,
)

WORKLOADS = {workload.name: workload for module in _MODULES for workload in module.WORKLOADS}
GAUGES = {gauge.name: gauge for module in _MODULES for gauge in getattr(module, "GAUGES", ())}
