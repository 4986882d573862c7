"""Every workload's time, peak memory and error, and every gauge, for asv."""

from .workloads import GAUGES, WORKLOADS

# Under this an error is rounding, and its changes are not regressions.
ERROR_FLOOR = 1e-12


class Speed:
    params = [name for name, workload in WORKLOADS.items() if workload.tracked]
    param_names = ["workload"]

    def setup(self, name):
        self.call = WORKLOADS[name].ours(WORKLOADS[name].data())
        self.call()  # compilation is timed apart, by the start-up workloads

    def time_call(self, name):
        self.call()

    def peakmem_call(self, name):
        self.call()


class Accuracy:
    params = [name for name, workload in WORKLOADS.items() if workload.error and workload.tracked]
    param_names = ["workload"]
    unit = "relative error"

    def track_error(self, name):
        workload = WORKLOADS[name]
        data = workload.data()
        return max(workload.error(data)(workload.ours(data)()), ERROR_FLOOR)


class Gauges:
    params = [name for name, gauge in GAUGES.items() if gauge.tracked]
    param_names = ["gauge"]

    def track_value(self, name):
        return GAUGES[name].measure()
