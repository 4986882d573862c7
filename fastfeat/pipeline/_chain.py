"""Fitting and applying steps, one upon the lazy result of another, in the fewest passes."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from fastfeat._base import Transformer
from fastfeat._config import memory_limit
from fastfeat._passes import require_many_passes, write_rows
from fastfeat.exceptions import BadCellError
from fastfeat.io._scan import open_source
from fastfeat.io._source import Source, Wanted
from fastfeat.linalg._fusion import Fused
from fastfeat.pipeline._foreign import Foreign
from fastfeat.stats._known import Known
from fastfeat.stats._scatter import matrix_work_bytes

# Above these widths, a covariance of columns that a selector may yet drop costs more than another pass.
_SHARED_WIDTH_IN_MEMORY, _SHARED_WIDTH = 128, 1024


class Link(NamedTuple):
    step: Transformer
    params: dict[str, Any]  # of its `fit`

    @property
    def needs(self) -> set[str]:
        return set() if self.params else self.step._needs()


def fit_chain(links: Sequence[Link], source: Source, y: Any, then_transform: bool) -> tuple[int, Source]:
    """Fit every step. Return the latest result that is at hand, and the number of steps behind it."""
    at_hand = 0, source
    if len(links) > 1 and _plan(links, source)[1] < len(links):
        require_many_passes(source, "Fitting these steps")
    known: Known | None = None
    for position, link in enumerate(links):
        source = open_source(source, link.step._wanted(False))
        if link.needs and not (known and known.covers(link.needs)):
            known = _shared_pass(links[position:], source, y)
        step, later = link.step, links[position + 1 :]
        if isinstance(step, Foreign):
            result = step.fit_on(source, y, link.params, for_result=then_transform or bool(later))
        else:
            source.known, result = known if link.needs else None, None
            try:
                step.fit(source, y, **link.params)
            finally:
                source.known = None
        known = known.through(step._block_transform()) if known and later and step._affine else None
        if later and not result:
            source = step._transformed(source)
            result = None if known and later[0].needs and known.covers(later[0].needs) else _held(source)
        if result:
            at_hand = position + 1, (source := result)
    return at_hand


def _plan(links: Sequence[Link], source: Source) -> tuple[set[str], int]:
    """Return the summaries of `source` that serve the most leading steps, and how many they serve."""
    width, limit = source.columns.width, _SHARED_WIDTH_IN_MEMORY if source.in_memory else _SHARED_WIDTH
    square_pays = source.one_pass or width <= min(limit, source.n_rows or width)
    needs: set[str] = set()
    n_served, mixed = 0, False
    for link in links if source.schema is None else ():
        own = link.needs
        if mixed:
            own |= {
                "within" if need == "classes" else "scatter"
                for need in own & {"classes", "columns", "target"}
            }
        too_dear = own & {"scatter", "within"} and not (
            square_pays and matrix_work_bytes(width) <= memory_limit()
        )
        if too_dear or (mixed and "range" in own):
            break
        needs, n_served, mixed = needs | own, n_served + bool(own), mixed or link.step._affine == "matrix"
        if not link.step._affine:
            break
    return needs, n_served


def _shared_pass(links: Sequence[Link], source: Source, y: Any) -> Known | None:
    needs, n_served = _plan(links, source)
    try:
        return Known.of_source(source, y, needs) if n_served > 1 else None
    except BadCellError:
        if source.one_pass or not links[0].step.__sklearn_tags__().input_tags.allow_nan:
            raise
        source.will_reread()
        return None  # a step may drop that column before one that cannot take it


def _held(source: Source) -> Source | None:
    """Work out a result once if its input is in memory and it fits there too, rather than in every later pass."""
    if not source.in_memory or source.side or 4 * (source.n_rows or 0) * source.row_bytes > memory_limit():
        return None
    rows = write_rows(source, None)
    table = open_source(rows, Wanted(records=source.schema is not None, sparse=True))
    table.columns, table.dtype, table.block_rows = source.columns, source.dtype, source.block_rows
    return table


def _stages(
    steps: Sequence[Transformer], source: Source
) -> Iterator[tuple[Transformer, Fused | None, Source]]:
    """Yield each step with its input. A run of affine steps around a matrix counts as its last, fused."""
    while steps:
        source, length = steps[0]._open_fitted(source), 0
        while source.schema is None and length < len(steps) and steps[length]._affine:
            length += 1
        fuses = length > 1 and any(step._affine == "matrix" for step in steps[:length])
        run, steps = (steps[:length], steps[length:]) if fuses else (steps[:1], steps[1:])
        fused = Fused([step._block_transform() for step in run]) if fuses else None
        yield run[-1], fused, source
        if steps:
            source = run[-1]._transformed(source, fused)


def transformed(steps: Sequence[Transformer], source: Source) -> Source:
    *_, (step, fused, source) = _stages(steps, source)
    return step._transformed(source, fused)


def transform_chain(steps: Sequence[Transformer], source: Source, original: Any, out: Any) -> Any:
    *_, (step, fused, source) = _stages(steps, source)
    return step._transform(source, original, out, fused)
