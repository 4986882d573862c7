"""Benchmarks: `suite` is what asv runs, `workloads` what it and the peer table share."""
